#!/usr/bin/env bash
# The test runner counts every way of failing as a failure.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

mkdir -p top/{suite,bin,lib}
cp "$VKRDMA_TESTDIR"/{run-tests,tap.awk} top

# judges "PASSED FAILED SKIPPED" COMMAND [OPTION...]
judges() {
    local p f s status
    read -r p f s <<<"$1"
    echo "one 2 rig $2" >top/suite/tests.list
    top/run-tests "${@:3}" >output 2>&1
    status=$?
    [ "$(tail -n 1 output)" = "$p passed, $f failed, $s skipped" ] &&
        [ "$status" = $((f > 0)) ]
}

good='echo 1..1; echo ok 1'
skip='echo 1..1; echo "ok 1 - a # SKIP why"'
tap_check "a pass" judges "1 0 0" "$good"
tap_check "a failed case" judges "0 1 0" 'echo 1..1; echo not ok 1'
tap_check "a skip" judges "0 0 1" "$skip"
tap_check "a skip is printed with its reason" grep -q 'skip a: why' output
tap_check "a skip where the tag is required" judges "0 1 0" "$skip" --require=rig
tap_check "a missing plan" judges "1 1 0" 'echo ok 1'
tap_check "fewer cases than planned" judges "1 1 0" 'echo 1..2; echo ok 1'
tap_check "no case" judges "0 1 0" 'echo 1..0'
tap_check "a bad exit status" judges "1 1 0" "$good; exit 3"
tap_check "a crash" judges "1 1 0" "$good; kill -SEGV \$\$"
tap_check "a hang" judges "1 1 0" "$good; sleep 30"
tap_check "a validation message" judges "1 1 0" "$good; echo 'Validation Error: x'"
tap_check "a sanitizer report" judges "1 1 0" "$good; echo 'ERROR: LeakSanitizer'"
install /dev/null top/suite/test_forgotten
tap_check "a test that is not listed" judges "1 1 0" "$good"
tap_done
