#!/usr/bin/env bash
# configure refuses what cannot work, and builds without the optional parts.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

srcdir=$(sed -n 's/^abs_top_srcdir = //p' "$VKRDMA_BUILDDIR/Makefile")
[ ! -e "$srcdir/config.status" ] || tap_skip_all "the build is in the source tree"

# The options of the build under test tell where its dependencies are.
options=()
eval "options=($("$VKRDMA_BUILDDIR/config.status" --config))"

configure() {
    "$srcdir/configure" --config-cache "${options[@]}" --prefix="$PWD/prefix" \
        CFLAGS=-O0 "$@" >output 2>&1
}

# refuses PATTERN ARGUMENT...
refuses() {
    ! configure "${@:2}" && grep "error: .*$1" output
}

leaves_out_optional_parts() {
    configure --without-cuda --without-mpi --without-python --without-verbs \
        --without-ompi-src &&
        [ "$(grep -cE '^  (CUDA|Open MPI|MPICH|Python|RDMA verbs) +left out on request' output)" = 5 ]
}

works_without_them() {
    MAKEFLAGS='' make -s -j2 install >output 2>&1 || { tail output && return 1; }
    prefix/bin/vkrdma-run ucx_info -d | grep 'Transport: vk_rdma' &&
        ! find prefix -name '*.py' -o -name '*mpi*.so' | grep . &&
        ! grep -rlE 'libmpi\.so\.40|cuPointerGetAttributes|ibv_open_device' \
            prefix/{bin,lib*}
}

mkdir -p other/src/uct/base
touch other/src/uct/base/uct_md.h
printf 'define([ucx_ver_%s], %d)\n' major 1 minor 17 patch 0 >other/configure.ac

tap_check "optional parts can be left out" leaves_out_optional_parts
tap_check "the rest builds, installs and loads" works_without_them
tap_check "the source of another UCX is refused" \
    refuses 'holds UCX 1.17.0, but the installed UCX is' --with-ucx-src="$PWD/other"
tap_check "a directory that is not UCX's source is refused" \
    refuses 'no UCX source tree' --with-ucx-src="$PWD"
tap_check "a prefix without UCX is refused" refuses 'no UCX with headers' --with-ucx="$PWD"
tap_done
