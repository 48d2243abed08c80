#!/bin/sh
# No call of mpi.h that takes a buffer is missing from the wrappers and the
# coll component, and the tests run each of theirs on GPU memory.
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

# spy PROGRAM ARGUMENT...: adds to "ran" what it runs on GPU memory (spy.c).
spy() {
    rm -f spy.* && touch spy.0
    with-ranks 2 "$@" >log 2>&1 || { cat log && return 1; }
    cat spy.* >>ran
}

all_run() {
    spy spied_calls --brief --types=3 &&
        spy spied_edges --only='unsupported_buffers*' || return
    # MPI_Buffer_attach is wrapped to refuse GPU memory. The calls that spawn
    # are not of calls.def, and tools/mistakes sums GPU buffers with a child.
    sed 's/^refused \(MPI_Buffer_attach\)$/\1/' ran | sort -u >covered
    grep -v '^MPI_Comm_spawn' wrapped >wanted
    all_in wanted covered
}

host_runs_do_not_count() {
    rm -f ran
    spy spied_calls --host --types=1 --only='@(Send|Put)/*' && ! grep . ran
}

# The spy has a function for each collective of the component's.
symbols --defined-only "$VKRDMA_LIBDIR/libvkrdma_mpi.so.0" \
    "$VKRDMA_TESTDIR/mpi/spied_calls" >wrapped
echo '#include <mpi.h>' >header.c
mpicc -E header.c | tr '\n' ' ' |
    grep -oE '\bMPI_[A-Za-z_]+ *\([^)]*void *\*' | sed 's/ *(.*//' |
    grep -vE "$no_buffer" | sort -u >declared

tap_check 'every call that takes a buffer is wrapped' all_in declared wrapped
if [ -e "$VKRDMA_TESTDIR/tools/unlinked" ]; then
    symbols --undefined-only "$VKRDMA_TESTDIR/mpi/test_calls" \
        "$VKRDMA_TESTDIR/mpi/test_edges" "$VKRDMA_TESTDIR/tools/unlinked" >tested
    tap_check 'every wrapped call is tested' all_in wrapped tested
else
    tap_skip 'every wrapped call is tested' 'the suite "tools" is not built'
fi
tap_check 'every wrapped call runs on GPU memory' all_run
tap_check 'a run on host memory would not count' host_runs_do_not_count
tap_done
