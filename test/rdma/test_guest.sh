#!/bin/sh
# contrib/guest itself: arguments, files, output and status come through.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

guest=$VKRDMA_SRCDIR/contrib/guest
why=$("$guest" --setup 2>&1) || tap_skip_all "$(echo "$why" | tail -n 1)"

# shellcheck disable=SC2016  # it must not be expanded anywhere
awkward='a  "b" $HOME `id` \ ,*;'"'
c"
mkdir 'work, dir' && cd 'work, dir' || exit
# shellcheck disable=SC2016  # the guest's shell expands it
TEXT=$awkward "$guest" --as-is sh -c 'printf "[%s]" "$@"; sleep 999 &
    printf %s "$TEXT" >/dev/stderr; ls /sys/class/infiniband /sys/class/net >file
    exit 42' sh "$awkward" '' >out 2>err
status=$?

tap_check "the status returns" [ $status = 42 ]
tap_check "arguments stay intact" [ "$(cat out)" = "[$awkward][]" ]
tap_check "the environment stays intact" [ "$(cat err)" = "$awkward" ]
tap_check "files are shared, and the network is not" \
    [ "$(grep -v : file | xargs)" = "rxe0 rxe1 lo veth0 veth1" ]
tap_done
