#!/bin/sh
# The check of includes accepts the sources, and refuses what it is for.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the functions are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

layers=$VKRDMA_SRCDIR/contrib/lib/layers

# refused FILE HEADER MESSAGE
refused() {
    rm -rf src && cp -RL --no-preserve=mode "$VKRDMA_SRCDIR/src" src || return
    echo "#include \"$2\"" >>"src/$1"
    ! "$layers" src 2>output && grep "$3" output
}

tap_check "the sources pass" "$layers" "$VKRDMA_SRCDIR/src"
tap_check "an upward include is refused" \
    refused vkrdma/mem/arena.c copy/tune.h 'does not lie below'
tap_check "one driver may not include the other" \
    refused vkrdma/cuda/open.c vulkan/plan.h 'does not lie below'
tap_check "a circle is refused" refused vkrdma/copy/view.c copy/choose.h loop
tap_done
