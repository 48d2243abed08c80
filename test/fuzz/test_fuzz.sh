#!/usr/bin/env bash
# A short, seeded run of each libFuzzer target.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

for target in fuzz_key fuzz_handover; do
    if command -v "$target" >/dev/null; then
        tap_check "$target" "$target" -seed=1 -runs=500000 -max_len=256 \
            -len_control=0 -use_value_profile=1 -verbosity=0
    else
        tap_skip "$target" "the compiler has no libFuzzer: build with CC=clang"
    fi
done
tap_done
