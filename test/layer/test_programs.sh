#!/usr/bin/env bash
# test_programs.sh idle|refusals|ggml|wgpu: whole programs under the layer.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/layer/expect.sh"

# Without libvkrdma, the layer has no way to open a device or a CUDA context.
loads_nothing_else() {
    expect 0 '/libvkrdma_layer\.so' -- "$@" idle hold 1 >/dev/null &&
        ! grep -E '/lib(vkrdma|uc[mpst])\.so' output
}

keeps_fds() {
    ulimit -n 256 && expect 0 '/libvkrdma_layer\.so' -- \
        vkrdma-run --layer idle hold 400 >/dev/null
}

test_idle() {
    local manifests=$VKRDMA_PREFIX/share/vulkan/explicit_layer.d
    tap_check "a program that sends nothing loads only the layer" \
        loads_nothing_else vkrdma-run --layer
    tap_check "the layer can be turned on by its name" loads_nothing_else env \
        "VK_ADD_LAYER_PATH=$manifests" VK_INSTANCE_LAYERS=VK_LAYER_VKRDMA_memory
    tap_check "VK_LAYER_PATH does not hide it" loads_nothing_else \
        env -u VK_INSTANCE_LAYERS VK_LAYER_PATH=/nonexistent vkrdma-run --layer
    tap_check "more allocations than fds leave the program fds" keeps_fds
    if type -P vkrdma-train >/dev/null; then
        tap_check "a program that attaches its own device still works" \
            expect 0 '^check:  passed' -- mpirun -n 2 vkrdma-run --layer \
            vkrdma-train --mib=2 --steps=2
    fi
}

# refusing WHAT COMMAND...: see refuse.c.
refusing() {
    REFUSE=$1 VK_INSTANCE_LAYERS=VK_LAYER_VKRDMA_refuse \
        VK_ADD_LAYER_PATH=$VKRDMA_TESTDIR/layer/refuse.json \
        expect 0 "^# refused: $1" '^ok 1' -- "${@:2}" >/dev/null ||
        { cat output && false; }
}

# refused CALL TEXT: the program works on such a driver, and learns the cause.
refused() {
    refusing "$1" under 1 test_lookup "--refused=$2"
}

test_refusals() {
    tap_check "a refused instance is made as asked" refused instance 'Vulkan 1.1'
    tap_check "so is a device" refused device 'refused the extensions'
    tap_check "so is a buffer" refused buffer 'shares no buffer'
    tap_check "so is an image, and its memory" refused image 'seemed to be for'
    tap_check "so is memory" refused memory 'refused to allocate'
    FAULTS_GPU=discrete tap_check "a buffer may keep its memory types" refusing \
        mappable "$VKRDMA_TESTDIR/doubles/with-faults" under 1 test_lookup --narrow
}

# ggml RANKS OPTION...
ggml() {
    mpirun -n "$1" vkrdma-run --layer vkrdma-ggml --decode --tokens=64 --steps=1 \
        "${@:2}"
}

test_ggml() {
    type -P vkrdma-ggml >/dev/null || tap_skip_all "this build has no ggml"
    ldd "$(type -P vkrdma-ggml)" | grep -q 'libggml.*not found' &&
        tap_skip_all "ggml's libraries are not installed"
    export GGML_VK_VISIBLE_DEVICES=0 # Or it passes over lavapipe
    tap_check "two ranks sum their tensors" expect 0 '^check:  passed' \
        '^moved: .* 0 bytes through the host' '^summed: 1048576 bytes in place, 0 ' \
        -- ggml 2
    tap_check "three ranks, staged by hand" expect 0 '^check:  passed' \
        'staged by hand' -- ggml 3 --staged
    tap_check "each of two ranks computes the whole block" expect 0 \
        '^check:  passed' 'with no exchange' -- ggml 2 --no-exchange
    tap_check "without the layer, it names the cure" \
        expect 1 'vkrdma-run --layer' -- mpirun -n 1 vkrdma-run vkrdma-ggml
}

test_wgpu() {
    tap_check "a shader's buffer goes round two ranks" expect 0 '^check:  passed' \
        '^moved:  8388608 bytes' -- mpirun -n 2 vkrdma-run --layer python3 \
        "$VKRDMA_TESTDIR/layer/ring.py"
}

# Open MPI itself leaks in many places.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
"test_$1"
tap_done
