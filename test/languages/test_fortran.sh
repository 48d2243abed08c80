#!/usr/bin/env bash
# The Fortran module and its example.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_SRCDIR/test/tools/expect.sh"
# shellcheck source=test/install/installed.sh
. "$VKRDMA_SRCDIR/test/install/installed.sh"

for tool in cmake gfortran mpifort; do
    type -P "$tool" >/dev/null || tap_skip_all "needs $tool"
done
use_installed "$VKRDMA_LIBDIR"
here=$VKRDMA_SRCDIR/test/languages
module=$(pkg-config --variable=fortran_module vkrdma)
read -ra libraries < <(pkg-config --libs vkrdma)

builds_example() {
    cmake -S "$VKRDMA_SRCDIR/examples/fortran" -B example \
        "-DCMAKE_PREFIX_PATH=$VKRDMA_PREFIX" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_Fortran_COMPILER=gfortran && cmake --build example
}

# copies_sections OPTION...
copies_sections() {
    gfortran -std=f2018 -Wall -Wextra -Werror "$@" -c "$module" &&
        gfortran "$@" -o sections "$here/sections.f90" vkrdma.o "${libraries[@]}" &&
        expect 1 '^all passed' 'ERROR STOP vk_rdma: vkrdma_copy failed' \
            'shapes of the two sides differ' -- ./sections && ! grep ^failed output
}

names_the_mistake() {
    mpifort -o mistake "$module" "$here/mistake.f90" "${libraries[@]}" &&
        ! mpirun -n 1 vkrdma-run ./mistake >output 2>&1 &&
        grep 'the CPU has touched a Vulkan address.*section such as a(1,:)' output
}

tap_check "the example builds with CMake" builds_example
for ranks in 2 3; do
    tap_check "it runs on $ranks ranks, from device to device" \
        expect 0 '^moved:  [1-9][0-9]* bytes' '^check:  passed' -- \
        mpirun -n "$ranks" vkrdma-run example/halo
done
tap_check "sections are copied, with run-time checks" copies_sections -O0 -fcheck=all
tap_check "sections are copied, optimised" copies_sections -O2
tap_check "a section that is given to MPI is named" names_the_mistake
tap_done
