#!/usr/bin/env bash
# The frame streamer, by the peer route and over TCP.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

type -P vkrdma-frames >/dev/null || tap_skip_all "vkrdma-frames was not built"
export UCX_NET_DEVICES=lo UCX_VK_RDMA_PRINT_COUNTERS=y

tap_check "frames go from GPU to GPU" \
    expect 0 '^check:  passed' ': peer +[0-9]+ operations +36864000 bytes' -- \
    vkrdma-run vkrdma-frames 40
UCX_TLS=tcp,self,vk_rdma UCX_VK_RDMA_PEER=n tap_check "frames go over TCP" \
    expect 0 '^check:  passed' ': staged +[0-9]+ operations +36864000 bytes' -- \
    vkrdma-run vkrdma-frames 40
tap_check "a bad count is refused" expect 2 'usage: frames' -- vkrdma-frames 5
tap_done
