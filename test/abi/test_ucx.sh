#!/usr/bin/env bash
# config/ucx-abi says the same as UCX's own internal headers.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

abi=$VKRDMA_SRCDIR/config/ucx-abi

# Print a variable of the build's top Makefile.
make_value() {
    MAKEFLAGS='' make -s --no-print-directory -C "$VKRDMA_BUILDDIR" value \
        --eval "value: ; @echo \$($1)" top_builddir="$VKRDMA_BUILDDIR"
}

read -ra real < <(make_value UCX_SRC_CPPFLAGS)
read -ra flags < <(make_value UCX_CPPFLAGS)
flags+=(-D_GNU_SOURCE -DHAVE_CONFIG_H -include config.h -include stdio.h)
[ "$(make_value UCX_SRC)" != no ] || tap_skip_all "needs UCX's source (UCX_SRC)"
[ -n "$(make_value UCX_HAS_ABI)" ] || tap_skip_all "config/ucx-abi omits this UCX"

# probe COLUMN OUTPUT FLAG...: run main.c after that column of headers.txt.
probe() {
    awk -v n="$1" '!/^#/ { print "#include <" $n ">" }' "$abi/headers.txt" |
        cat - main.c >probe.c &&
        "${CC:-cc}" "${flags[@]}" "${@:3}" -o probe probe.c && ./probe >"$2"
}

# agrees DIR [FLAG...]: with a copy of the declarations there.
agrees() {
    local flags=("${flags[@]}" "${@:2}")
    awk '!/^#/ { print "#include <" $2 ">" }' "$abi/headers.txt" |
        "${CC:-cc}" -E "${flags[@]}" -I"$1" - |
        awk -v headers='^ucx_abi' -f "$(dirname "$0")/declarations.awk" >main.c &&
        probe 2 ours -I"$1" && probe 1 theirs "${real[@]}" &&
        diff ours theirs && wc -l <ours
}

# notices SED-SCRIPT
notices() {
    rm -rf wrong && cp -r "$abi" wrong && chmod -R u+w wrong &&
        sed -i "$1" wrong/*.h && ! agrees wrong >/dev/null 2>&1
}

tap_check "layouts, constants and prototypes agree" agrees "$abi"
tap_check "they agree where UCX has assertions" agrees "$abi" -DENABLE_ASSERT=1
tap_check "they agree where UCX has statistics" agrees "$abi" -DENABLE_STATS=1
tap_check "a shifted member would be noticed" notices 's/other_name\[16/&0/'
tap_check "a wrong constant would be noticed" notices 's/OP_LAST *= /&1/'
tap_check "a wrong prototype would be noticed" notices 's/^void uct_tl_register/int uct_tl_register/'
tap_done
