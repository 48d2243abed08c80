#!/bin/sh
# The preloaded library and the component, where they must stay out of the way.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

export UCX_NET_DEVICES=lo
library=$VKRDMA_LIBDIR/libvkrdma_mpi.so.0

loads_nothing_else() {
    LD_BIND_NOW=1 LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$library \
        cat /proc/self/maps >maps &&
        grep -q libvkrdma_mpi maps && ! grep -E 'libmpi|libopen-pal|libuc' maps
}

# UCX tries its hook of mremap before our constructor has run.
memory_events_still_work() {
    UCX_MEM_LOG_LEVEL=debug vkrdma-run ucx_info -p -u t >events 2>&1 &&
        grep -q 'hook for mremap' events && ! grep 'missing.*events' events
}

calls_pass_without_the_component() {
    OMPI_MCA_accelerator=null mpirun -n 1 vkrdma-run \
        test_calls --host --only='Allreduce/*' | grep -x '1\.\.3'
}

refuses_another_series() {
    mpirun -n 1 env \
        LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}$VKRDMA_TESTDIR/mpi/other_mpi.so" \
        vkrdma-run test_calls --host --only='Allreduce/*' >out 2>&1 &&
        grep 'built for Open MPI 5.0, and Open MPI v6.0.0 is of another' out
}

tap_check 'a program without MPI loads nothing else' loads_nothing_else
tap_check "UCX's memory events still work" memory_events_still_work
tap_check 'calls pass through without the component' \
    calls_pass_without_the_component
tap_check 'another series is refused, and host buffers still work' \
    refuses_another_series
tap_done
