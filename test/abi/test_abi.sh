#!/usr/bin/env bash
# A program built against an earlier release keeps working.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"
# shellcheck source=test/install/installed.sh
. "$VKRDMA_SRCDIR/test/install/installed.sh"

here=$(dirname "$0")
use_installed "$VKRDMA_LIBDIR"
include=$(pkg-config --variable=includedir vkrdma)

# missing_from FILE OTHER: fails with the lines of OTHER that FILE lacks.
missing_from() {
    [ -s "$1" ] && [ -s "$2" ] && ! grep -vxFf "$1" "$2"
}

exports_what_it_declares() {
    diff <(sed -n 's/^[^ ]* function [^(]*[ *]\([a-z_0-9]*\)(.*/\1/p' actual | sort) \
        <(sed -n 's/^library symbol \([^@]*\).*/\1/p' actual | sort)
}

# compiles_alone HEADER COMPILER FLAG...
compiles_alone() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs vkrdma vulkan ompi-c)
    printf '#include <%s>\nint main(void) { return !vkrdma_version(); }\n' "$1" |
        "${@:2}" -Wall -Wextra -Werror -fsyntax-only - "${flags[@]}" \
            -Wno-unused-command-line-argument \
            ${CUDA_INCLUDE:+-isystem "$CUDA_INCLUDE"}
}

links_from_cxx() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs vkrdma)
    printf '#include <vkrdma.h>\nint main() { return !vkrdma_version(); }\n' |
        "${CXX:-c++}" -x c++ - -o program "${flags[@]}" && ./program
}

# check_cxx NAME COMMAND...
check_cxx() {
    if type -P "${CXX:-c++}" >/dev/null; then
        tap_check "$@"
    else
        tap_skip "$1" "there is no C++ compiler"
    fi
}

needs_no_driver() {
    objdump -p "$VKRDMA_LIBDIR/libvkrdma.so" >headers &&
        ! grep -E 'NEEDED +lib(vulkan|cuda|ibverbs|uct|ucp)\.' headers
}

pkg-config --exists ompi-c || tap_skip_all "vkrdma_mpi.h needs Open MPI's header"
"$here/dump-abi" >actual || exit
if [ -f "$include/vkrdma_cuda.h" ]; then
    cp "$here/abi.txt" promised
else
    grep -vE '^vkrdma_cuda\.h|symbol vkrdma_(cuda_|sequence_.*_stream)' \
        "$here/abi.txt" >promised
fi

tap_check "all that abi.txt promises is unchanged" missing_from actual promised
tap_check "abi.txt lists every addition (see dump-abi)" missing_from promised actual
tap_check "the library exports just what the headers declare" exports_what_it_declares
tap_check "the library links no driver and no UCT" needs_no_driver
for header in "$include"/vkrdma*.h; do
    header=${header##*/}
    tap_check "$header compiles as C99" compiles_alone "$header" "${CC:-cc}" -x c -std=c99
    check_cxx "$header compiles as C++11" \
        compiles_alone "$header" "${CXX:-c++}" -x c++ -std=c++11
done
check_cxx "a C++ program links and runs" links_from_cxx
tap_done
