#!/usr/bin/env bash
# Whole programs under MPICH, and how the launcher recognises it.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_SRCDIR/test/tools/expect.sh"
# shellcheck source=test/install/installed.sh
. "$VKRDMA_SRCDIR/test/install/installed.sh"

# Their pointers are attributes, results, or addresses that are never read.
no_buffer='^MPI_(T_.*|.*_attr|Attr_.*|.*[kK]eyval.*|Alloc_mem|Free_mem|Address'
no_buffer+='|Get_address|.*_detach.*|Grequest_start|Register_datarep.*|Abi_.*'
no_buffer+='|Win_(allocate.*|shared_query.*))$'

every_call_is_wrapped() {
    nm -D --defined-only "$VKRDMA_LIBDIR/libvkrdma_mpich.so.0" |
        awk '{ print $3 }' | sort -u >wrapped
    mpicc -E -x c - <<<'#include <mpi.h>' | tr '\n' ' ' |
        grep -oE '\bint MPI_[A-Za-z_]+ *\([^)]*void *\*' |
        sed 's/^int //; s/ *(.*//' | grep -vE "$no_buffer" | sort -u >declared
    [ "$(wc -l <declared)" -gt 200 ] && ! comm -23 declared wrapped | grep .
}

# preloads LIBRARY COMMAND...: and no other for MPI.
preloads() {
    test "$("${@:2}" printenv LD_PRELOAD | grep -o 'libvkrdma_mpi[a-z]*')" = "$1"
}

build_heat() {
    local examples=$VKRDMA_SRCDIR/examples flags
    read -ra flags < <(pkg-config --cflags --libs vkrdma vulkan)
    glslangValidator -V --vn heat_comp -o heat.comp.h "$examples/heat/heat.comp" &&
        mpicc -O1 -I. -o heat "$examples"/heat/*.c "$examples"/common/*.c \
            "${flags[@]}" -lm &&
        ldd heat | grep -F "$MPICH_PREFIX/lib/libmpi.so.12"
}

# heat_passes MOVED [OPTION...]
heat_passes() {
    UCX_RNDV_THRESH=16K expect 0 "^moved:  $1" '^check:  passed' -- \
        mpiexec -n 2 vkrdma-run ./heat "${@:2}"
}

bare_mpich_is_named() {
    ! timeout 60 mpiexec -n 2 ./heat >output 2>&1 &&
        grep 'MPICH cannot take GPU buffers.*vkrdma-run' output
}

tap_check "every call that takes a buffer is wrapped" every_call_is_wrapped
tap_check "MPICH's mpiexec is recognised" \
    preloads libvkrdma_mpich mpiexec -n 1 vkrdma-run
tap_check "--mpi overrides that" \
    preloads libvkrdma_mpi mpiexec -n 1 vkrdma-run --mpi=openmpi
tap_check "an inner launcher replaces the library" \
    preloads libvkrdma_mpich vkrdma-run vkrdma-run --mpi=mpich
tap_check "a program that links MPICH is recognised without mpiexec" \
    expect 0 '^ok 1 - Allreduce' -- vkrdma-run test_calls --only='Allreduce/b*'
tap_check "an unknown MPI is refused" \
    expect 125 'write --mpi=openmpi or --mpi=mpich' -- vkrdma-run --mpi=other true
tap_check "a program of Open MPI's is not run as MPICH's" \
    expect 125 'name its MPI with vkrdma-run --mpi' -- \
    vkrdma-run --mpi=mpich vkrdma-heat

use_installed "$VKRDMA_LIBDIR"
tap_check "heat builds with MPICH's mpicc" build_heat
direct='[1-9][0-9]* bytes device to device'
tap_check "heat sends its halos from device to device" heat_passes "$direct"
tap_check "heat exchanges columns" heat_passes '' --across=2
# The validation layer cannot check a submission while a sequence signals.
VK_INSTANCE_LAYERS='' tap_check "heat runs in the GPU's order" \
    heat_passes "$direct" --ordered
MPIR_CVAR_NOLOCAL=0 tap_check "heat is staged with MPICH's shared memory on" \
    heat_passes '0 bytes device to device'
tap_check "without the launcher, the cause is named" bare_mpich_is_named
tap_done
