# shellcheck shell=bash
# Makes the Soft-RoCE guest from Debian 12's packages: QEMU, a kernel, an
# initial RAM disk, and the one lavapipe that exports real dma-bufs. The
# packages are only unpacked, so this needs no root and installs nothing.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=contrib/lib/build.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib/build.sh"
# shellcheck source=contrib/lib/apt.sh
. "$root/contrib/lib/apt.sh"

image=$deps/guest
image_libdir=usr/lib/x86_64-linux-gnu
image_packages=(qemu-system-x86 busybox-static iproute2
    {mesa-vulkan-drivers,libdrm2,libdrm-amdgpu1,libdrm-common}/bookworm-backports)
image_modules=(virtio_pci virtio_console 9pnet_virtio 9p crc32_generic
    ib_uverbs rdma_ucm rdma_rxe veth)

# image_apt PROGRAM ARGUMENT...
image_apt() {
    private_apt "$image/apt" "$1" -o APT::Default-Release=bookworm "${@:2}"
}

# image_download MIRROR
image_download() {
    local kernel
    private_apt_init "$image/apt" "$1" amd64 bookworm{,-backports} || return
    image_apt apt-get update &&
        image_apt apt-get install --yes --download-only \
            --no-install-recommends "${image_packages[@]}" &&
        kernel=$(image_apt apt-cache depends \
            linux-image-amd64/bookworm-backports |
            awk '$1 == "Depends:" { print $2; exit }') &&
        image_apt apt-get download "$kernel"
}

image_unpack() {
    local package
    for package in "$image"/apt/archives/*.deb; do
        dpkg-deb -x "$package" "$image/root" || return
    done
    dpkg-deb -x "$image"/apt/linux-image-*.deb "$image/kernel" &&
        mv "$image"/kernel/boot/vmlinuz-* "$image/vmlinuz" &&
        ln -s ../seabios/{bios-256k.bin,vgabios.bin} \
            "$image/root/usr/share/qemu/"
}

# image_run PROGRAM ARGUMENT...: on the unpacked libraries, whatever the host's.
image_run() {
    exec env -u LD_PRELOAD -u LD_LIBRARY_PATH \
        "$image/root/${image_libdir#usr/}/ld-linux-x86-64.so.2" --library-path \
        "$image/root/$image_libdir:$image/root/${image_libdir#usr/}" "$@"
}

# image_libraries PROGRAM: print the path of each library that it loads.
image_libraries() {
    (image_run --list "$1") | sed -n 's/^.* => \(.*\) (0x[0-9a-f]*)$/\1/p'
}

# Lavapipe loads into the host's programs, so it keeps their C and C++ runtime.
image_link_lavapipe() {
    local driver=$image/root/$image_libdir/libvulkan_lvp.so library
    mkdir "$image/lavapipe" && ln -sr "$driver" "$image/lavapipe" || return
    while IFS= read -r library; do
        case ${library##*/} in
        libc.so* | libm.so* | libstdc++.so* | libgcc_s.so* | ld-*) ;;
        *) ln -sr "$library" "$image/lavapipe/${library##*/}" || return ;;
        esac
    done < <(image_libraries "$driver")
}

# image_add_module DIR NAME: put it in the RAM disk after those that it needs.
image_add_module() {
    local file other
    file=$(find "$1" -name "${2//[-_]/[-_]}.ko.xz")
    # No file means that it is built in
    [ -n "$file" ] && ! [ -e "modules/$2.ko" ] || return 0
    bin/busybox xzcat "$file" >"modules/$2.ko" || return
    for other in $(tr '\0' '\n' <"modules/$2.ko" | sed -n 's/^depends=//p' |
        tr ',-' ' _'); do
        image_add_module "$1" "$other" || return
    done
    echo "$2.ko" >>modules/order
}

# The RAM disk holds what runs before the host's files are in reach.
image_make_ramdisk() {
    local name library
    mkdir -p "$image"/ramdisk/{bin,lib,lib64,modules,dev,proc,sys,host,job} &&
        cd "$image/ramdisk" &&
        cp "$root/contrib/guest.d/init" . &&
        cp "$image"/root/{bin/{busybox,ip},usr/bin/rdma} bin &&
        cp "$image/root/${image_libdir#usr/}/ld-linux-x86-64.so.2" lib64 ||
        return
    for name in ip rdma; do
        while IFS= read -r library; do
            cp -f "$library" lib || return
        done < <(image_libraries "bin/$name")
    done
    for name in "${image_modules[@]}"; do
        image_add_module "$image/kernel" "$name" || return
    done
    find . | bin/busybox cpio -o -H newc -R 0:0 >"$image/ramdisk.cpio"
}

image_make() {
    rm -rf "$image" && image_download "$1" && image_unpack &&
        image_link_lavapipe && image_make_ramdisk &&
        rm -rf "$image"/{apt,kernel,ramdisk}
}

# Make the image unless it is there. On failure, says why.
setup_image() {
    local key mirror
    key=$(cat "$root"/contrib/guest.d/* | digest)
    has_stamp "$image.stamp" "$key" && return
    mirror=${VKRDMA_DEBIAN_MIRROR:-$(debian_mirror)}
    if [ "$(uname -m)" != x86_64 ]; then
        note "the guest runs the host's programs, and needs an x86-64 host"
    elif ! type -P apt-get >/dev/null ||
        ! [ -f /usr/share/keyrings/debian-archive-keyring.gpg ]; then
        note "the guest is made from Debian's packages: install apt and" \
            "debian-archive-keyring"
    elif [ -z "$mirror" ]; then
        note "apt knows no Debian mirror for the guest's packages: set" \
            "VKRDMA_DEBIAN_MIRROR"
    else
        once "$image.stamp" "$key" logged "$image.log" \
            "making the guest from Debian's packages" image_make "$mirror"
        return
    fi
    return 1
}
