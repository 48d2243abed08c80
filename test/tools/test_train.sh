#!/usr/bin/env bash
# vkrdma-train on 1 to 3 ranks, in both of its forms.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

# run RANKS OPTION...
run() {
    mpirun -n "$1" vkrdma-run vkrdma-train --mib=3 --steps=4 "${@:2}"
}

for ranks in 1 2 3; do
    tap_check "$ranks ranks" expect 0 '^device: .' '^check:  passed' \
        "^time: .* on $ranks ranks, a gradient of 3 MiB in device memory" -- \
        run "$ranks"
    tap_check "$ranks ranks, staged by hand" expect 0 '^check:  passed' \
        '^moved:  0 bytes device to device, 0 ' '^time: .*staged by hand' -- \
        run "$ranks" --staged
done
UCX_VK_RDMA_PEER=n tap_check "2 ranks, staged by UCX" \
    expect 0 '^check:  passed' '^moved:  0 bytes device to device' -- run 2
tap_check "its check notices lost bytes" expect 1 '^check:  FAILED' -- \
    with_bad_sends short run 2 --staged
for option in --mib=0 --steps=2x --fast; do
    tap_check "$option is refused" expect 2 'usage: train' -- run 1 "$option"
done
tap_done
