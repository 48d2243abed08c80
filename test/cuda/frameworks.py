# Two ranks exchange PyTorch tensors or CuPy arrays through mpi4py.
# Usage: frameworks.py torch|cupy
# SPDX-License-Identifier: BSD-3-Clause

import importlib
import sys
from typing import Any

MPI = importlib.import_module("mpi4py.MPI")
framework = importlib.import_module(sys.argv[1])
is_torch = sys.argv[1] == "torch"
world = MPI.COMM_WORLD


def numbers(start: int, count: int) -> Any:
    """Consecutive integers on the GPU, once it has written them."""
    if is_torch:
        array = framework.arange(start, start + count, device="cuda")
        framework.cuda.synchronize()
    else:
        array = framework.arange(start, start + count)
        framework.cuda.Device().synchronize()
    return array


def release_cached_memory() -> None:
    if is_torch:
        framework.cuda.empty_cache()
    else:
        framework.get_default_memory_pool().free_all_blocks()


def exchange(count: int, salt: int) -> None:
    peer = 1 - world.rank
    sent = numbers(salt + 1000 * world.rank, count + 1)
    received = numbers(-count - 1, count + 1)
    world.Sendrecv(sent[1:], peer, recvbuf=received[:-1], source=peer)
    if not bool((received[:-1] == numbers(salt + 1000 * peer + 1, count)).all()):
        sys.exit(f"{count} numbers arrived wrong")
    if int(received[-1]) != -1:
        sys.exit(f"the number after {count} others was overwritten")


# The largest spans several handles of an expandable segment.
for salt, count in enumerate([1, 1001, 300_001, 9_000_001] * 2):
    exchange(count, salt)
    release_cached_memory()
