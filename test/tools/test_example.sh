#!/usr/bin/env bash
# An example on 1 to 4 ranks. Usage: test_example.sh PROGRAM [--ordered]
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

program=$1
# The default threshold follows from timings, and the route is asserted
export UCX_RNDV_THRESH=16K

# run RANKS ARGUMENT...
run() {
    mpirun -n "$1" vkrdma-run "$program" "${@:2}"
}

is_whole_picture() {
    local width height
    read -r width height < <(head -n 2 "$1" | tail -n 1)
    test "$(tail -n +4 "$1" | wc -c)" = $((3 * width * height))
}

# passes RANKS MOVED [OPTION]: the picture must be that of the first run.
passes() {
    rm -f 'a picture.ppm'
    expect 0 '^device: .' '^route: ' "^moved:  $2" '^check:  passed' -- \
        run "$1" "${@:3}" 'a picture.ppm' || return
    [ -e first.ppm ] || cp 'a picture.ppm' first.ppm
    is_whole_picture first.ppm &&
        cmp first.ppm 'a picture.ppm'
}

tap_check "1 rank" passes 1 ''
if [ "${2:-}" = --ordered ]; then
    tap_check "3 ranks" passes 3 '[1-9][0-9]* bytes device to device' --ordered
    tap_check "4 ranks" passes 4 '' --ordered
    tap_check "tiles of one row" expect 0 '^check:  passed' -- \
        run 2 --ordered --width=130 --height=2 --steps=9
    tap_done
    exit
fi

for ranks in 2 3 4; do
    tap_check "$ranks ranks" passes "$ranks" '[1-9][0-9]* bytes device to device'
done
if [ "$program" = vkrdma-heat ]; then
    tap_check "4 ranks, staged by hand" \
        passes 4 '0 bytes device to device, 0 ' --staged
    tap_check "3 ranks that exchange only columns" passes 3 '' --across=3
    tap_check "the shaders alone are timed" \
        expect 0 'halos not exchanged' -- run 2 --no-exchange
fi
UCX_VK_RDMA_PEER=n tap_check "2 ranks, staged by UCX" \
    passes 2 '0 bytes device to device, [1-9]'
tap_check "its check notices lost bytes" expect 1 '^check:  FAILED' -- \
    with_bad_sends short run 2
tap_done
