# The public names of the Python module.
# SPDX-License-Identifier: BSD-3-Clause
"""Arrays in Vulkan device memory, for mpi4py under vkrdma-run."""

from ._array import Array, CudaView, empty, from_numpy, full
from ._library import Counter, Error, Gpu, MemoryInfo, counters, gpus, query, version
from ._sequence import Sequence

__all__ = [
    "Array",
    "Counter",
    "CudaView",
    "Error",
    "Gpu",
    "MemoryInfo",
    "Sequence",
    "counters",
    "empty",
    "from_numpy",
    "full",
    "gpus",
    "query",
    "version",
]
