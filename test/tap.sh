# shellcheck shell=sh
# TAP output for tests that are shell scripts.
# SPDX-License-Identifier: BSD-3-Clause

tap_count=0

# tap_check NAME COMMAND...: the case passes if COMMAND succeeds. It runs in a
# subshell, and its output becomes comments.
tap_check() {
    tap_count=$((tap_count + 1))
    tap_name=$1
    shift
    tap_result=ok
    tap_output=$("$@" 2>&1) || tap_result='not ok'
    echo "$tap_result $tap_count - $tap_name"
    [ -z "$tap_output" ] || printf '%s\n' "$tap_output" | sed 's/^/# /'
}

# tap_skip NAME REASON
tap_skip() {
    tap_count=$((tap_count + 1))
    echo "ok $tap_count - $1 # SKIP $2"
}

# tap_skip_all REASON: ends the script.
tap_skip_all() {
    echo "1..0 # SKIP $1"
    exit 0
}

# The script's last command; without it the test fails.
tap_done() {
    echo "1..$tap_count"
}
