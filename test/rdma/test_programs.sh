#!/bin/sh
# examples/heat and stock ucx_perftest between the guest's two NICs.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

case $RDMA_DOUBLE in
dmabuf) route=vulkan-dmabuf ;;
*) route=rdma-address ;;
esac
export UCX_TLS=rc_verbs,ud_verbs,self,vk_rdma UCX_VK_RDMA_PEER=n

packets() {
    cat /sys/class/infiniband/rxe1/ports/1/hw_counters/rcvd_pkts
}

# Eight halos of 32 KiB reach each rank, in packets of 4 KiB.
heat_sends_halos_from_device_memory() {
    before=$(packets)
    set -- vkrdma-run vkrdma-heat --steps=8
    mpirun -n 1 env UCX_NET_DEVICES=rxe0:1 "$@" : \
        -n 1 env UCX_NET_DEVICES=rxe1:1 "$@" >heat.log 2>&1
    status=$?
    cat heat.log
    [ $status = 0 ] && grep -q '^check: *passed' heat.log &&
        grep -q "$route to a NIC" heat.log &&
        grep -q ' 0 bytes device to device, 0 bytes through the host' heat.log &&
        ! grep -q 'UCX  *\(ERROR\|WARN\)' heat.log &&
        [ $(($(packets) - before)) -gt 64 ]
}

# Three tests of four messages of 1 MiB, in packets of 4 KiB. Only the single
# bytes with which ucx_perftest signals may be staged.
perftest_copies_nothing() {
    printf '%s -t %s\n' tag tag_bw put ucp_put_bw get ucp_get >tests.txt
    set -- vkrdma-run ucx_perftest -b tests.txt -m ze-device -s 1048576 -n 3 -w 1 -f
    before=$(packets)
    export UCX_VK_RDMA_PRINT_COUNTERS=y
    UCX_NET_DEVICES=rxe1:1 "$@" >server.log 2>&1 &
    server=$!
    # Its port, 13337, in the state LISTEN
    until grep -q ':3419 [0:]* 0A' /proc/net/tcp; do
        kill -0 $server || break
        sleep 0.2
    done
    UCX_NET_DEVICES=rxe0:1 "$@" 127.0.0.1 >client.log 2>&1 && wait $server
    status=$?
    cat server.log client.log
    [ $status = 0 ] && grep -q "$route" server.log &&
        grep -q "$route" client.log &&
        ! grep -q 'UCX  *\(ERROR\|WARN\)' server.log client.log &&
        awk '$2 == "staged" && $3 != $5 { exit 1 }' server.log client.log &&
        [ $(($(packets) - before)) -gt $((2 * 4 * 256)) ]
}

tap_check "heat by $route" heat_sends_halos_from_device_memory
tap_check "ucx_perftest by $route" perftest_copies_nothing
tap_done
