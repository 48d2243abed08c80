#!/usr/bin/env bash
# The installed tree is complete, can move, and can be removed.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"
# shellcheck source=test/install/installed.sh
. "$VKRDMA_SRCDIR/test/install/installed.sh"

stage=$PWD/stage

staged() {
    MAKEFLAGS='' make -s -C "$VKRDMA_BUILDDIR" DESTDIR="$stage" "$1" >make.log 2>&1 ||
        { tail make.log && false; }
}

installs_under_destdir() {
    local name
    staged install || return
    for name in vkrdma-run vkrdma.h vkrdma.pc libvkrdma.so.0 libuct_vkrdma.so.0 \
        vkrdma.f90 vkrdma-config.cmake; do
        find "$stage" -name "$name" | grep . || return
    done
    ! find "$stage" -name run-tests | grep .
}

# The loader's trace shows that the original tree takes no part.
works_after_a_move() {
    local moved="$PWD/moved tree"
    cp -a "$(dirname "$(find "$stage" -name vkrdma-run -type f)")/.." "$moved" &&
        LD_DEBUG=libs "$moved/bin/vkrdma-run" ucx_info -d >devices 2>trace &&
        grep 'Transport: vk_rdma' devices &&
        grep "calling init: $moved/.*libvkrdma\.so" trace &&
        ! grep 'calling init: .*vkrdma[^/]*$' trace | grep -vF "$moved/"
}

uninstalls_everything() {
    staged uninstall && ! find "$stage" ! -type d | grep .
}

tap_check "make install obeys DESTDIR and leaves the tests out" installs_under_destdir
tap_check "the tree works after a move to a path with a space" works_after_a_move
tap_check "make uninstall leaves no file" uninstalls_everything
if type -P mpicc >/dev/null && type -P glslangValidator >/dev/null; then
    use_installed "$VKRDMA_LIBDIR"
    tap_check "heat builds with pkg-config and runs under mpirun" \
        "$VKRDMA_SRCDIR/test/install/try-heat" "$VKRDMA_SRCDIR/examples"
else
    tap_skip "heat builds with pkg-config" "needs mpicc and glslangValidator"
fi
tap_done
