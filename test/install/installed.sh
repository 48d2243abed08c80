# shellcheck shell=bash
# Uses an installed vk_rdma as a program outside the project would.
# SPDX-License-Identifier: BSD-3-Clause

# use_installed LIBDIR: point pkg-config there. The tree may have been staged
# or moved, so its .pc file is given the prefix that it has now.
use_installed() {
    mkdir -p pkgconfig
    # shellcheck disable=SC2016  # these are variables of pkg-config
    {
        echo "root=$VKRDMA_PREFIX"
        sed '/^prefix=/d; s/[$]{prefix}/${root}/' "$1/pkgconfig/vkrdma.pc"
    } >pkgconfig/vkrdma.pc
    export PKG_CONFIG_PATH=$PWD/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}
