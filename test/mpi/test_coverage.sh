#!/bin/sh
# No call of mpi.h that takes a buffer is missing from the wrappers, and no
# wrapper from the tests.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

# Their pointers are attributes, results, or addresses that are never read.
no_buffer='^MPI_(T_.*|.*_attr|Attr_.*|.*[kK]eyval.*|Alloc_mem|Free_mem|Address'
no_buffer="$no_buffer|Get_address|Buffer_detach|Grequest_start|Register_datarep"
no_buffer="$no_buffer|Win_(allocate.*|detach|shared_query))$"

# symbols OPTION FILE...
symbols() {
    nm -D "$@" | sed -n 's/.* \(MPI_[A-Za-z_]*\).*/\1/p' | sort -u
}

# all_in SUBSET SET: prints what is missing.
all_in() {
    [ "$(wc -l <"$1")" -gt 100 ] && ! comm -23 "$1" "$2" | grep .
}

symbols --defined-only "$VKRDMA_LIBDIR/libvkrdma_mpi.so.0" >wrapped
symbols --undefined-only "$VKRDMA_TESTDIR/mpi/test_calls" \
    "$VKRDMA_TESTDIR/mpi/test_edges" "$VKRDMA_TESTDIR/tools/unlinked" >tested
echo '#include <mpi.h>' >header.c
mpicc -E header.c | tr '\n' ' ' |
    grep -oE '\bMPI_[A-Za-z_]+ *\([^)]*void *\*' | sed 's/ *(.*//' |
    grep -vE "$no_buffer" | sort -u >declared

tap_check 'every call that takes a buffer is wrapped' all_in declared wrapped
tap_check 'every wrapped call is tested' all_in wrapped tested
tap_done
