#!/bin/sh
# vkrdma-info: on this machine, or in the guest with the double $RDMA_DOUBLE.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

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
        has 'No NIC: ' 'verify: nothing to verify'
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

# verify_passes ROUTE
verify_passes() {
    report 0 vkrdma-info --verify &&
        has "to NICs $1" "$1 verified: rxe0 copied .* verified: rxe1 copied" \
            'verify: passed (2 copies exact, 0 failed)'
}

a_refusal_names_its_nic() {
    export NIC_DOUBLE_REFUSE_SIZE=0x400000 NIC_DOUBLE_REFUSE_DEVICE=rxe1
    report 0 vkrdma-info --json --verify &&
        has '"route": "staged"' '"rxe0", "refusal": null, "verified": true' \
            '"rxe1", "refusal": "rxe1 refused[^"]*UCX_NET_DEVICES"' &&
        report 0 env UCX_NET_DEVICES=rxe0:1 vkrdma-info &&
        has 'no: UCX_NET_DEVICES leaves it out' 'to NICs vulkan-dmabuf'
}

the_trial_asks_what_ucx_asks() {
    report 0 env NIC_DOUBLE_NO_ATOMICS=gpu vkrdma-info &&
        has 'to NICs staged' 'rxe0 refused to register the dma-buf' &&
        report 0 env NIC_DOUBLE_NO_ATOMICS=all vkrdma-info &&
        has 'to NICs vulkan-dmabuf' &&
        report 0 env NIC_DOUBLE_NO_ATOMICS=early vkrdma-info &&
        has 'to NICs staged' 'no dma-buf support that UCX detects'
}

ucx_settings_are_obeyed() {
    report 0 env UCX_TLS=^ib vkrdma-info &&
        has 'no: UCX_TLS has no RDMA' 'vulkan-dmabuf offered by the GPU' &&
        report 0 env UCX_IB_GPU_DIRECT_RDMA=n vkrdma-info &&
        has 'to NICs staged' 'rxe0: UCX_IB_GPU_DIRECT_RDMA is off'
}

verify_finds_wrong_bytes() {
    report 1 env NIC_DOUBLE_MISPLACE=1 vkrdma-info --verify &&
        has 'FAILED: the copy by rxe0: wrong bytes' 'verify: failed'
}

plain_nics_are_explained() {
    report 1 vkrdma-info --verify &&
        has 'to NICs staged' 'to rxe1: it has no dma-buf support' \
            'verify: nothing to verify'
}

case ${RDMA_DOUBLE:-} in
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
    tap_check "verify passes by vulkan-dmabuf" verify_passes vulkan-dmabuf
    tap_check a_refusal_names_its_nic a_refusal_names_its_nic
    tap_check the_trial_asks_what_ucx_asks the_trial_asks_what_ucx_asks
    tap_check ucx_settings_are_obeyed ucx_settings_are_obeyed
    tap_check verify_finds_wrong_bytes verify_finds_wrong_bytes
    ;;
*)
    tap_check "verify passes by rdma-address" verify_passes rdma-address
    ;;
esac
tap_done
