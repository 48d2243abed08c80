#!/usr/bin/env bash
# vkrdma-bench: its rows, its verdicts and its refusals. No figure is judged.
# Usage: test_bench.sh [collectives]
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

type -P vkrdma-bench >/dev/null || tap_skip_all "vkrdma-bench was not built"

bench() {
    vkrdma-bench --time=0.002 --csv='a run.csv' "$@"
}

# has_rows ROW...: the CSV has exactly these, in its first four columns.
has_rows() {
    diff <(tail -n +2 'a run.csv' | cut -d, -f1-4 | sort) \
        <(printf '%s\n' "$@" | sort)
}

writes_every_row() {
    expect 0 '^latency in us, vulkan memory on .' '^Cliffs' '^vk_rdma against its rivals' -- \
        bench -b latency,bandwidth -m 'host,vulkan*' -s 1,4K,3145733 || return
    has_rows {latency,bandwidth},{host\,{vk_rdma,stock,floor},vulkan\,{vk_rdma,staged,floor},vulkan+host\,{vk_rdma,staged}},{1,4096,3145733}
}

rows_make_sense() {
    awk -F, '
        NR == 1 { bad = !/^benchmark,memory,contender,bytes,median,unit,/; next }
        $6 != ($1 == "latency" ? "us" : "GB/s") || $9 < 3 ||
        !(0 < $7 && $7 <= $5 && $5 <= $8) { print "odd row: " $0; bad = 1 }
        $2 == "vulkan" && $3 == "vk_rdma" && $4 > 1e6 && ($10 !~ /peer/ || $10 ~ /staged/) ||
        $2 == "host" && $3 != "floor" && $10 != "" { print "odd route: " $0; bad = 1 }
        END { exit bad || NR < 2 }' 'a run.csv'
}

draws_plots() {
    python3 "$VKRDMA_SRCDIR/examples/bench/plot.py" 'a run.csv' 'the plots' &&
        grep -q 'staged by hand' 'the plots/latency-vulkan.svg' &&
        expect 1 'not a row' -- python3 "$VKRDMA_SRCDIR/examples/bench/plot.py" \
            <(printf 'a,b\n1,2\n') 'the plots'
}

measures_costs() {
    expect 0 -- bench -b rate,first-use,registration,startup -c vk_rdma \
        -m host,vulkan -s 64 &&
        has_rows {rate\,{host,vulkan},{first-use,registration}\,vulkan},vk_rdma,64 \
            startup,host,vk_rdma,0
}

measures_cuda() {
    expect 0 -- "$VKRDMA_TESTDIR/doubles/with-cuda" vkrdma-bench -t 0.002 \
        -o 'a run.csv' -b latency -c vk_rdma,floor -s 64K \
        -m cuda-malloc,cuda-vmm,cuda-managed+host &&
        has_rows latency,cuda-{malloc,vmm},{vk_rdma,floor},65536 \
            latency,cuda-managed+host,vk_rdma,65536
}

quick_yields_to_options() {
    expect 0 -- bench -b latency -s 8 --quick -c staged &&
        has_rows latency,vulkan,staged,8
}

keeps_results() {
    echo earlier >'a run.csv'
    expect 1 'nothing was measured' -- bench -m host -c staged &&
        test "$(cat 'a run.csv')" = earlier
}

outlives_rival() {
    expect 0 'stock FAILED on host, at latency of 1 KiB: a worker died' -- \
        with_bad_sends crash bench -b latency -m host -c stock,floor -s 1K &&
        has_rows latency,host,floor,1024
}

# collectives_have_rows RANKS: the sizes do not divide by the ranks.
collectives_have_rows() {
    expect 0 "^alltoall in us, vulkan memory on .*, $1 rank" -- \
        bench -b 'all*,iallreduce,bcast' -m vulkan -n "$1" -s 1,4K,4200004 &&
        has_rows {allreduce,iallreduce,alltoall,allgather,bcast},vulkan,{vk_rdma,staged},{1,4096,4200004} &&
        ! tail -n +2 'a run.csv' | grep -v ",us,.*,$1\$"
}

messages_have_rows() {
    expect 0 '^vector-8 in us, vulkan memory' -- \
        bench -b 'send,vector-*,tcp' -m vulkan -s 12,1M &&
        has_rows {send,vector-{8,256,4k},tcp},vulkan,{vk_rdma,staged},{12,1048576} &&
        grep -q '^send,vulkan,vk_rdma,1048576,.*peer' 'a run.csv' &&
        ! grep '^tcp,.*peer' 'a run.csv'
}

# UCC's CUDA modules cannot work on the double, where they load at all.
collectives_on_cuda() {
    expect 0 '(skipped allreduce for ucc|ucc FAILED) on cuda-malloc' -- \
        "$VKRDMA_TESTDIR/doubles/with-cuda" --double vkrdma-bench -t 0.002 \
        -o 'a run.csv' -b allreduce -m cuda-malloc -s 64K &&
        has_rows allreduce,cuda-malloc,{vk_rdma,staged},65536
}

# Under vkrdma-run, which turns UCC off. Open MPI is to keep one call from UCC.
ucc_has_only_its_own_rows() {
    OMPI_MCA_coll_ucc_cts=barrier,allreduce,iallreduce \
        expect 0 'skipped alltoall for ucc on host: Open MPI ran it without UCC' -- \
        vkrdma-run vkrdma-bench -t 0.002 -o 'a run.csv' \
        -b '*allreduce,alltoall' -m host -c ucc -s 4K &&
        has_rows {allreduce,iallreduce},host,ucc,4096
}

check_collectives() {
    local ranks
    for ranks in 1 3; do
        tap_check "the collectives on $ranks ranks" collectives_have_rows "$ranks"
    done
    tap_check "messages, with datatypes and over TCP" messages_have_rows
    if [ -e "$VKRDMA_PREFIX/include/vkrdma_cuda.h" ]; then
        tap_check "a collective on CUDA memory that UCC cannot reduce" collectives_on_cuda
    else
        tap_skip "a collective on CUDA memory" "this build has no CUDA support"
    fi
    if compgen -G "$(dirname "$(type -P mpirun)")/../lib/ucc/*.so" >/dev/null; then
        tap_check "UCC has a row only where it has run" ucc_has_only_its_own_rows
    else
        tap_skip "UCC has a row only where it has run" "UCC's modules are not installed"
    fi
    tap_check "lost bytes fail a collective" expect 1 'FAILED.*wrong bytes on rank' -- \
        with_bad_sends short bench -b bcast -m vulkan -c staged -s 1K
    tap_check "a rank's crash is reported" expect 1 'FAILED.*a rank died' -- \
        with_bad_sends crash bench -b bcast -m host -c vk_rdma -s 4K
    tap_check "a rank that hangs is given up" expect 1 'FAILED.*--timeout allows more' -- \
        with_bad_sends hang bench -b bcast -m host -c vk_rdma -s 4K --timeout=3
    tap_check "without mpirun the run goes on" \
        expect 0 'skipped MPI.s calls.*not on PATH' '^latency in us' -- \
        env PATH=/nonexistent "$(type -P vkrdma-bench)" -b latency,bcast -m host -s 8
}

if [ "${1:-}" = collectives ]; then
    [ -e "$VKRDMA_LIBDIR/vkrdma/vkrdma-bench-mpi" ] || tap_skip_all "this build has no MPI"
    check_collectives
    tap_done
    exit
fi

tap_check "every contender has a row at every size" writes_every_row
tap_check "the rows hold units, spread and routes" rows_make_sense
if [ -d "${VKRDMA_SRCDIR:-}" ] && python3 -c 'import matplotlib' 2>/dev/null; then
    tap_check "the plots are drawn from them" draws_plots
else
    tap_skip "the plots are drawn from them" "needs the source tree and matplotlib"
fi
tap_check "rate, first use, registration and start-up" measures_costs
if [ -e "$VKRDMA_PREFIX/include/vkrdma_cuda.h" ]; then
    tap_check "CUDA memory is measured" measures_cuda
else
    tap_skip "CUDA memory is measured" "this build has no CUDA support"
fi
tap_check "--quick works under vkrdma-run too" expect 0 '^bandwidth in GB/s' -- \
    vkrdma-run vkrdma-bench --quick -t 0.002 -s 8,4K
tap_check "--quick yields to options before and after it" quick_yields_to_options
tap_check "the CSV may be a pipe" expect 0 '^latency,host,floor,8,' -- sh -c \
    'vkrdma-bench -b latency -m host -c floor -s 8 -o /dev/stdout | cat'
tap_check "a floor that takes long is waited for" expect 0 -- \
    vkrdma-bench -b latency -m vulkan -c floor -s 4M -t 1.2 --timeout=1.5
for contender in vk_rdma staged; do
    tap_check "lost bytes fail $contender" expect 1 'FAILED.*wrong bytes' -- \
        with_bad_sends short bench -b latency -m vulkan -c "$contender" -s 1K
done
tap_check "a rival's crash is reported and the run goes on" outlives_rival
tap_check "an absent driver is reported and the run goes on" \
    expect 0 'skipped.*no Vulkan driver' '^latency in us, host' -- \
    env VK_DRIVER_FILES=/nonexistent vkrdma-bench -b latency -m host,vulkan -s 8
tap_check "an empty run is an error, and keeps earlier results" keeps_results
tap_check "unwritable tables are an error" expect 1 'cannot write' -- sh -c \
    'vkrdma-bench -b latency -m host -c floor -s 8 >/dev/full'
tap_check "an unwritable CSV is an error" expect 1 'cannot create' -- \
    vkrdma-bench -o /nonexistent/x.csv
for option in -bspeed -mgpu '-c,' -s0 -s3G -s8:4 -s8:16:32 -sinf -s8x -t0 -tnan \
    -n0 -n65 -n2x --gpus=0 --gpus=0,x --fast extra; do
    tap_check "$option is refused" expect 2 '^vkrdma-bench: ' -- vkrdma-bench "$option"
done
tap_done
