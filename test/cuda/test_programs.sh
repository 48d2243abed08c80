#!/usr/bin/env bash
# Other people's programs on CUDA memory: ucx_perftest, PyTorch and CuPy; and
# the example. All but the example need a GPU.
# SPDX-License-Identifier: BSD-3-Clause

# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

script=$(dirname "$0")/frameworks.py

# Succeeds if a command does, and the plugin's counters show that it copied.
copies() {
    local output
    output=$(UCX_VK_RDMA_PRINT_COUNTERS=y "$@" 2>&1) &&
        grep -q 'stream' <<<"$output" && return
    printf '%s\n' "$output"
    return 1
}

# The same, if they show that it did not.
leaves() {
    local output
    output=$(UCX_VK_RDMA_PRINT_COUNTERS=y "$@" 2>&1) &&
        ! grep -q 'stream' <<<"$output" && return
    printf '%s\n' "$output"
    return 1
}

perftest() {
    vkrdma-run --cuda ucx_perftest -l -t tag_lat -m "$1" -s 1048576 -n 20 -w 2
}

# They need the CUDA runtime that UCX was built with.
stock_hooks_load() {
    local hooks
    hooks=$(dirname "$(command -v ucx_info)")/../lib/ucx/libucm_cuda.so.0
    [[ -e $hooks ]] && ! grep -q 'not found' <<<"$(ldd "$hooks")"
}

# framework_check NAME MODULE COMMAND...
framework_check() {
    if [[ -n ${CUDA_DOUBLE:-} ]]; then
        tap_skip "$1" "needs a GPU"
    elif ! python3 -c 'import importlib.util, sys
sys.exit(importlib.util.find_spec(sys.argv[1]) is None)' "$2"; then
        tap_skip "$1" "$2 is not installed"
    else
        tap_check "$1" "${@:3}" python3 "$script" "$2"
    fi
}

if command -v sparse >/dev/null; then
    tap_check "the sparse array example" \
        copies mpirun -n 2 vkrdma-run --cuda sparse
else
    tap_skip "the sparse array example" "it is not built"
fi

if [[ -n ${CUDA_DOUBLE:-} ]]; then
    tap_skip "ucx_perftest" "its CUDA allocator needs the CUDA runtime"
else
    tap_check "ucx_perftest -m cuda" copies perftest cuda
    tap_check "ucx_perftest -m cuda-managed" perftest cuda-managed
fi

framework_check "PyTorch" torch copies mpirun -n 2 vkrdma-run --cuda
framework_check "PyTorch with expandable segments" torch copies \
    env PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True \
    mpirun -n 2 vkrdma-run --cuda
framework_check "CuPy" cupy copies mpirun -n 2 vkrdma-run --cuda
if stock_hooks_load; then
    beside=(leaves mpirun -n 2 vkrdma-run)
    framework_check "PyTorch beside the stock transports" torch "${beside[@]}"
    PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True framework_check \
        "PyTorch with expandable segments, beside them" torch "${beside[@]}"
    framework_check "CuPy beside the stock transports" cupy "${beside[@]}"
else
    tap_skip "beside the stock transports" "UCX's CUDA hooks do not load"
fi
tap_done
