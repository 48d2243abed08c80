#!/usr/bin/env bash
# A program keeps its own UCX and its own MPI, whichever vk_rdma was built with.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"
# shellcheck source=test/install/installed.sh
. "$VKRDMA_SRCDIR/test/install/installed.sh"

use_installed "$VKRDMA_LIBDIR"
read -ra flags < <(pkg-config --cflags --libs vkrdma)
ucx=$(pkg-config --variable=libdir ucx)
other=$PWD/other

# Another installation: a copy of UCX, and an "MPI" on it that prints which of
# UCX's and our libraries the process has.
mkdir other
cp -L "$ucx"/libuc[mpst].so.0 other
echo 'int other_mpi(void);' >other/mpi.h
cat >mpi.c <<'END'
#include <stdlib.h>
int ucp_get_version_string(void);
int other_mpi(void)
{
    ucp_get_version_string();
    return system("grep -o '/.*/libuc.*' /proc/$PPID/maps | sort -u");
}
END
"${CC:-cc}" -shared -fPIC mpi.c -o other/libmpi.so.12 other/libucp.so.0 \
    -Wl,-soname,libmpi.so.12,-rpath,"$other" &&
    ln -s libmpi.so.12 other/libmpi.so || exit
printf '#include <mpi.h>\nint main(void) { return other_mpi(); }\n' >plain.c
cat >linked.c <<'END'
#include <mpi.h>
#include <vkrdma.h>
int main(void) { return !ucs_status_string(UCS_OK) || !vkrdma_version() || other_mpi(); }
END

# build PROGRAM FLAG...: as mpicc does, with its own flags last.
build() {
    "${CC:-cc}" -Werror=implicit-function-declaration "$1.c" -o "$1" "${@:2}" \
        -I"$other" -L"$other" -lmpi -Wl,-rpath,"$other"
}

runs_on_the_other() {
    vkrdma-run "./$1" | tee libraries && grep -q libuct_vkrdma libraries &&
        [ "$(grep -c "^$other/libuc[mpst]\." libraries)" = 4 ] &&
        ! grep -v -e "^$other/" -e libuct_vkrdma libraries
}

build plain || exit
tap_check "the launcher brings no UCX of its own" runs_on_the_other plain
tap_check "pkg-config's flags leave mpicc its own MPI" build linked "${flags[@]}"
tap_check "a linked program is not given parts of two" runs_on_the_other linked
tap_done
