#!/usr/bin/env bash
# find_package(vkrdma), on a tree that has moved.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_SRCDIR/test/tools/expect.sh"

for tool in cmake mpicc; do
    type -P "$tool" >/dev/null || tap_skip_all "needs $tool"
done
unset CMAKE_PREFIX_PATH
VULKAN_SDK=$(pkg-config --variable=prefix vulkan)
export VULKAN_SDK
moved="$PWD/moved tree"
version=$(cat "$VKRDMA_SRCDIR/VERSION")
major=${version%%.*}

move_tree() {
    local lib=${VKRDMA_LIBDIR#"$VKRDMA_PREFIX"/}
    mkdir -p "$moved/bin" "$moved/$lib" "$moved/share" &&
        cp -a "$VKRDMA_PREFIX/bin/vkrdma-run" "$moved/bin" &&
        cp -a "$VKRDMA_PREFIX/include" "$moved" &&
        cp -a "$VKRDMA_PREFIX/share/vulkan" "$moved/share" &&
        cp -a "$VKRDMA_LIBDIR"/{libvkrdma*,vkrdma,cmake} "$moved/$lib"
}

builds() {
    cmake -S "$VKRDMA_SRCDIR/examples/cmake" -B sum "-DCMAKE_PREFIX_PATH=$moved" \
        -DCMAKE_C_FLAGS='-Wall -Wextra -Werror' && cmake --build sum &&
        ldd sum/sum | grep -F "$moved/" && ! grep -rIF "$VKRDMA_PREFIX/lib" sum
}

# sums PREFIX...: what comes before the program.
sums() {
    expect 0 '^summed: [1-9][0-9]* bytes' '^check:  passed' -- \
        mpirun -n 2 "$@" sum/sum && ! grep WARN output
}

# finds STATUS PATTERN ARGUMENTS: those of find_package.
finds() {
    rm -rf probe && mkdir probe || return
    cat >probe/CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.19)
project(probe NONE)
find_package(vkrdma $3 REQUIRED NO_SYSTEM_ENVIRONMENT_PATH)
find_package(vkrdma)
get_target_property(launcher vkrdma::run IMPORTED_LOCATION)
message("found \${vkrdma_VERSION} with \${launcher}")
EOF
    expect "$1" "$2" -- cmake -S probe -B probe/build \
        "-Dvkrdma_DIR=$(dirname "$(find "$moved" -name vkrdma-config.cmake)")"
}

tap_check "the tree is copied" move_tree
tap_check "the example builds, and uses only the copy" builds
tap_check "it runs on two ranks under the layer, and sums on the device" \
    sums "$moved/bin/vkrdma-run" --layer
tap_check "it needs no launcher" sums env \
    "VK_ADD_LAYER_PATH=$moved/share/vulkan/explicit_layer.d:${VK_ADD_LAYER_PATH:-}" \
    "VK_INSTANCE_LAYERS=VK_LAYER_VKRDMA_memory:${VK_INSTANCE_LAYERS:-}"
tap_check "the exact version is found, with its launcher" \
    finds 0 "^found $version with $moved/bin/vkrdma-run" "$version EXACT"
tap_check "a range that holds it is served" finds 0 ^found "0.1...<$((major + 1))"
tap_check "a range below it is refused" finds 1 'version range' "0.1...<$major"
tap_check "a later version is refused" finds 1 'requested version' "$major.999"
tap_check "an earlier major version is refused" \
    finds 1 'requested version' "$((major - 1)).1"
tap_check "Fortran is refused without that language" \
    finds 1 'enable_language' 'COMPONENTS Fortran'
tap_done
