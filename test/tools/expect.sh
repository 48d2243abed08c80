# shellcheck shell=bash
# Checks on a command's status and output, for the tests of the tools.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

export UCX_NET_DEVICES=lo UCX_WARN_INVALID_CONFIG=n

# expect STATUS PATTERN... -- COMMAND...: each extended regular expression
# matches a line of the output, which is printed and kept in the file "output".
expect() {
    local expected=$1 patterns=() pattern status
    shift
    while [ "$1" != -- ]; do
        patterns+=("$1")
        shift
    done
    shift
    "$@" >output 2>&1
    status=$?
    cat output
    if [ "$status" != "$expected" ]; then
        echo "the status is $status, not $expected"
        return 1
    fi
    for pattern in "${patterns[@]}"; do
        grep -aEq -- "$pattern" output || {
            echo "no line matches: $pattern"
            return 1
        }
    done
}

# with_bad_sends HOW COMMAND...: see bad_send.c.
with_bad_sends() {
    LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}bad_send.so BAD_SEND=$1 \
        LD_LIBRARY_PATH=$VKRDMA_TESTDIR/tools${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        "${@:2}"
}
