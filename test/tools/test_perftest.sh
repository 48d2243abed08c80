#!/usr/bin/env bash
# Stock ucx_perftest as server and client. Usage: test_perftest.sh [MEMORY-TYPE]
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

memory=${1:-ze-device}
launch=(vkrdma-run)
[ "$memory" = ze-device ] || launch+=(--cuda)
export UCX_TLS=sm,self,vk_rdma${VKRDMA_TEST_STOCK+,cuda_copy,cuda_ipc}
export UCX_PROTO_INFO=y
# UCX's own allocator needs the CUDA runtime, which the double cannot serve
[ -z "${CUDA_DOUBLE:-}" ] || export UCX_MODULES=^cuda
# Ten ports of its own, beside its neighbours in tests.list and other runs
port=$((20000 + $$ % 100 * 100 + ${VKRDMA_TEST_INDEX:-0} % 10 * 10))

is_listening() {
    grep -Eqs ":$(printf %04X "$port") 0+:0000 0A" /proc/net/tcp /proc/net/tcp6
}

# pair ARGUMENT...: prints what the server and the client say.
pair() {
    local server status tries=200
    local command=(timeout 60 "${launch[@]}" ucx_perftest -p "$port" -n 20 -w 2
        -m "$memory" "$@")
    "${command[@]}" >server.log 2>&1 &
    server=$!
    until is_listening || ((--tries == 0)); do
        sleep 0.05
    done
    "${command[@]}" 127.0.0.1
    status=$?
    ((status == 0)) || kill "$server" 2>/dev/null
    wait "$server" || status=1
    cat server.log
    return "$status"
}

# perftest NAME PATTERN ARGUMENT...
perftest() {
    port=$((port + 1))
    tap_check "$1, $memory" expect 0 '^Final: +20 ' "$2" -- pair "${@:3}"
}

if [ "$memory" != ze-device ] &&
    ! "${launch[@]}" ucx_info -d | grep -q "memory types:.* $memory ("; then
    tap_skip_all "there is no CUDA driver"
fi

# Managed memory has no route to a peer
route='zero-copy.*vk_rdma/peer'
[ "$memory" != cuda-managed ] || route=$memory
for test in tag_lat tag_bw ucp_put_bw ucp_get; do
    perftest "$test" "$route" -t "$test" -s 1048576
done
perftest "tag_lat of 8 bytes" "$memory" -t tag_lat -s 8

if [ "$memory" != cuda-managed ]; then
    uct=(-x vk_rdma -d peer)
    perftest "UCT put_bw" put "${uct[@]}" -t put_bw -D zcopy -s 65536
    perftest "UCT put_lat" put "${uct[@]}" -t put_lat -D zcopy -s 8
    perftest "UCT get" get "${uct[@]}" -t get -D zcopy -s 65536
fi
tap_done
