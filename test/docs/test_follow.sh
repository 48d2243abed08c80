#!/usr/bin/env bash
# test_follow.sh PAGE: saves a page's programs and runs its commands as printed.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"
# shellcheck source=test/install/installed.sh
. "$VKRDMA_SRCDIR/test/install/installed.sh"

page=$1
here=$VKRDMA_TESTDIR/docs

# read_page PAGE
read_page() {
    awk -f "$here/steps.awk" "$VKRDMA_SRCDIR/docs/$1"
}

# The app.c of a page that prints none: it calls MPI, Vulkan and UCP.
write_app() {
    mkdir tutorial && (cd tutorial && read_page tutorial.md) &&
        cat tutorial/fill.c - >app.c <<'END'
#include <ucp/api/ucp.h>
const char *version(void) { return ucp_get_version_string(); }
END
}

# The second node is this one, reached as by ssh: with an empty environment.
pretend_two_nodes() {
    cat >remote-shell <<'END'
#!/bin/sh
shift
exec env -i HOME="$HOME" PATH=/usr/bin:/bin sh -c "$*"
END
    chmod +x remote-shell
    export PRTE_MCA_plm_ssh_agent=$PWD/remote-shell node1=localhost node2=127.0.0.2
}

# follow STEP: it succeeds, prints what the page expects, and warns of nothing.
follow() {
    local output status
    output=$(bash -e "$1.sh" 2>&1)
    status=$?
    echo "$output"
    ((status == 0)) && grep -qEf "$1.expected" <<<"$output" &&
        ! grep -qE 'UCX +(ERROR|WARN)|warning:' <<<"$output"
}

# run_ucp_program SOURCE
run_ucp_program() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs vkrdma ucx)
    cc -I. "$1" -o program "${flags[@]}" && vkrdma-run ./program | grep ', 0 wrong'
}

# The page allows this one memory type in place of none.
an_unknown_type_works() {
    local type='param.memory_type = UCS_MEMORY_TYPE_UNKNOWN;'
    type+=' param.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;'
    sed "s/ucp_request_param_t param = {};/& $type/" pair.c >unknown.c &&
        ! cmp -s pair.c unknown.c && run_ucp_program unknown.c
}

the_key_serves_a_put() {
    awk -f "$here/fragments.awk" "$VKRDMA_SRCDIR/docs/ucp.md" >/dev/null &&
        sed 's/UCP_FEATURE_TAG/& | UCP_FEATURE_RMA/; /^int main/,$d' pair.c >pair.h &&
        run_ucp_program "$here/put.c"
}

[ "$page" = ucp.md ] || type -P mpicc vkrdma-heat >/dev/null ||
    tap_skip_all "this build has no MPI"

export UCX_NET_DEVICES=lo
use_installed "$VKRDMA_LIBDIR"
pretend_two_nodes
write_app
read_page "$page"
for step in step-*.sh; do
    line=${step//[^0-9]/}
    tap_check "the commands at $page:$((10#${line:-0})) work" follow "${step%.sh}"
done
if [ "$page" = ucp.md ]; then
    tap_check "UCS_MEMORY_TYPE_UNKNOWN is as good as no type" an_unknown_type_works
    tap_check "a key that is packed as printed serves a put" the_key_serves_a_put
fi
tap_done
