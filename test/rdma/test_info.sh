#!/bin/sh
# vkrdma-info: on this machine, or in the guest with the double $RDMA_DOUBLE.
# Usage: test_info.sh [CASE...]
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

doubles=$VKRDMA_TESTDIR/doubles

# report STATUS COMMAND...: it must end so; its output is kept on one line.
report() {
    expected=$1
    shift
    "$@" >report.txt
    status=$?
    text=$(tr -s ' \n' ' ' <report.txt)
    [ $status = "$expected" ] || {
        echo "status $status: $text"
        return 1
    }
}

has() {
    for pattern; do
        echo "$text" | grep -q -e "$pattern" || {
            echo "no '$pattern' in: $text"
            return 1
        }
    done
}

each_route_has_a_verdict() {
    report 0 vkrdma-info &&
        has 'GPU 0: ' 'VK_KHR_external_memory_fd: yes' \
            'VK_NV_external_memory_rdma: \(yes\|no\)' \
            'cuda-dmabuf \(no: \|yes\|offered\)' \
            'vulkan-dmabuf \(no: \|yes\|offered\)' \
            'rdma-address \(no: \|yes\|offered\)'
}

json_is_valid_beside_the_log() {
    UCX_LOG_LEVEL=debug report 0 vkrdma-info --json 2>log.txt &&
        grep -q DIAG log.txt && python3 -c '
import json
gpu = json.load(open("report.txt"))["gpus"][0]
assert gpu["extensions"]["VK_KHR_external_memory_fd"] is True
assert len(gpu["uuid"]) == 36 and len(gpu["routes"]) == 3
assert gpu["route"] == "staged" or not gpu["routes"][gpu["route"]]["refusal"]'
}

verify_needs_a_nic() {
    report 1 env UCX_TLS=sm,vk_rdma vkrdma-info --verify &&
        has 'No NIC: ' 'Not tried: this node has no RDMA NIC' \
            'verify: nothing to verify'
}

no_driver_is_explained() {
    report 0 env -u VK_ADD_DRIVER_FILES VK_DRIVER_FILES=/nonexistent \
        CUDA_VISIBLE_DEVICES= vkrdma-info && has 'No GPU: install'
}

bad_input_is_named() {
    report 2 vkrdma-info --verfy 2>log.txt && grep -q "'--verfy'" log.txt &&
        report 1 env UCX_VK_RDMA_ROUTES=fast vkrdma-info 2>log.txt &&
        grep -q ROUTES log.txt &&
        report 1 env UCX_VK_RDMA_DEVICE=99 vkrdma-info 2>log.txt &&
        has 'GPU 0: ' && grep -q DEVICE=99 log.txt
}

# verify STATUS NIC [WRAPPER...]: one short link, since the guest is slow.
verify() {
    wanted=$1 nic=$2
    shift 2
    report "$wanted" "$@" vkrdma-info --verify --max-size=256K --timeout=600 \
        --device="$nic"
}

# is_direct [DIRECTION]
is_direct() {
    for call in send put get; do
        has "$call ${1:+$1 }exact to 256 KiB; direct from [^;]*; [0-9]* MB/s, host" ||
            return
    done
}

received_by() {
    cat "/sys/class/infiniband/$1/ports/1/hw_counters/rcvd_pkts"
}

# Each row of UCX's table for a call on GPU memory that has no upper bound. The
# table for fast completion serves no large message, since the flag is cleared.
ucx_chose_zero_copy() {
    awk -F '|' '
        { process = $1; sub(/^[^ ]*/, "", process) }
        /cfg#| by ucp_/ { titles[process] = $0 }
        { title = titles[process] }
        title ~ /(tag_send|put)\* from ze-device|get\* into ze-device/ &&
            $2 ~ /\.\.inf/ {
            print title; print
            if ($3 !~ /zero-copy/ || $3 ~ /copy-(in|out)/ || $4 !~ /rc_verbs\/rxe/)
                bad = 1
            sends += title ~ /ucp_tag_send/
            puts += title ~ /ucp_put/
            gets += title ~ /ucp_get/
        }
        END { exit bad || !sends || !puts || !gets }' log.txt
}

passes_in_video_memory() {
    verify 0 rxe1 env UCX_PROTO_INFO=y "$doubles/with-gpu" radv 2>log.txt &&
        has 'through rxe1:1' 'source [^;]*; in video memory' \
            'target [^;]*; in video memory' 'transport rc_verbs' \
            "a shader's fill" 'verify: passed' \
            'vulkan-dmabuf verified: rxe0 copied .* verified: rxe1 copied' &&
        is_direct && ucx_chose_zero_copy
}

# Each direction has nine messages of 256 KiB, in packets of 4 KiB.
passes_between_two_ranks() {
    first=$(received_by rxe0) second=$(received_by rxe1)
    verify 0 rxe1 mpirun -n 1 vkrdma-info --verify --timeout=600 --device=rxe0 \
        : -n 1 &&
        has 'rank 0 rxe0:1 on .* rank 1 rxe1:1 on' 'verify: passed' &&
        is_direct '0 to 1' && is_direct '1 to 0' &&
        [ $(($(received_by rxe0) - first)) -gt $((9 * 64)) ] &&
        [ $(($(received_by rxe1) - second)) -gt $((9 * 64)) ]
}

passes_with_cuda_memory() {
    report 0 env -u VK_ADD_DRIVER_FILES VK_DRIVER_FILES=/nonexistent \
        "$doubles/with-cuda" --double vkrdma-run \
        vkrdma-info --verify --max-size=256K --timeout=600 &&
        has 'Link: cuda-malloc memory through rxe0:1.* result passed Link' \
            'Link: cuda-malloc memory through rxe1:1.* verify: passed' \
            'the driver does not tell where it lies' && is_direct
}

compression_fails_it() {
    verify 1 rxe0 env FAULTS_COMPRESS=all "$doubles/with-gpu" radv &&
        has 'of zeros from GPU to GPU memory by send, [0-9]* bytes came out wrong' \
            "The NIC reads the source GPU's memory wrongly" \
            'the GPU compresses this memory' \
            'cure Set UCX_VK_RDMA_ROUTES=staged' 'verify: failed'
}

a_nic_that_would_move_memory_is_staged() {
    verify 1 rxe0 env FAULTS_NO_P2P=all "$doubles/with-gpu" radv &&
        has 'source [^;]*; in video memory' 'get exact to 256 KiB; staged' \
            'cause .* rxe0 moved a probe buffer' 'verify: staged'
}

a_move_that_the_library_missed_is_found() {
    verify 1 rxe0 env FAULTS_NO_P2P=large "$doubles/with-gpu" radv &&
        has 'source [^;]*; MOVED' 'cause The driver moved' 'verify: moved'
}

passes_by_rdma_address() {
    verify 0 rxe0 &&
        has 'to NICs rdma-address' 'rdma-address verified: rxe0 copied' \
            'verify: passed' && is_direct
}

a_refusal_names_its_nic() {
    export NIC_DOUBLE_REFUSE_SIZE=0x400000 NIC_DOUBLE_REFUSE_DEVICE=rxe1
    report 0 vkrdma-info --json &&
        has '"route": "staged"' '"rxe0", "refusal": null' \
            '"rxe1", "refusal": "rxe1 refused[^"]*UCX_NET_DEVICES"' &&
        report 0 env UCX_NET_DEVICES=rxe0:1 vkrdma-info &&
        has 'no: UCX_NET_DEVICES leaves it out' 'to NICs vulkan-dmabuf'
}

the_trial_asks_what_ucx_asks() {
    report 0 env NIC_DOUBLE_NO_ATOMICS=gpu vkrdma-info &&
        has 'to NICs staged' 'rxe0 refused to register the dma-buf' &&
        report 0 env NIC_DOUBLE_NO_ATOMICS=all vkrdma-info &&
        has 'to NICs vulkan-dmabuf'
}

ucx_settings_are_obeyed() {
    report 0 env UCX_TLS=^ib vkrdma-info &&
        has 'no: UCX_TLS has no RDMA' 'vulkan-dmabuf offered by the GPU' &&
        report 0 env UCX_IB_GPU_DIRECT_RDMA=n vkrdma-info &&
        has 'to NICs staged' 'rxe0: UCX_IB_GPU_DIRECT_RDMA is off'
}

verify_finds_wrong_bytes() {
    verify 1 rxe0 env NIC_DOUBLE_MISPLACE=1 &&
        has 'FAILED: the copy by rxe0: wrong bytes' 'verify: failed'
}

plain_nics_are_explained() {
    verify 1 rxe0 &&
        has 'to NICs staged' 'to rxe1: it has no dma-buf support' \
            'send exact to 256 KiB; staged' \
            'cause UCX gives no GPU memory to rxe0:1' 'verify: staged'
}

for name; do
    tap_check "$name" "$name"
done

case ${1:+named}${RDMA_DOUBLE:-} in
named*) ;;
'')
    for name in each_route_has_a_verdict json_is_valid_beside_the_log \
        verify_needs_a_nic no_driver_is_explained bad_input_is_named; do
        tap_check $name $name
    done
    ;;
none)
    tap_check plain_nics_are_explained plain_nics_are_explained
    ;;
dmabuf)
    tap_check a_refusal_names_its_nic a_refusal_names_its_nic
    tap_check the_trial_asks_what_ucx_asks the_trial_asks_what_ucx_asks
    tap_check ucx_settings_are_obeyed ucx_settings_are_obeyed
    tap_check verify_finds_wrong_bytes verify_finds_wrong_bytes
    ;;
*)
    tap_check passes_by_rdma_address passes_by_rdma_address
    ;;
esac
tap_done
