# The public names of the Python module.
# SPDX-License-Identifier: BSD-3-Clause
"""Arrays in Vulkan device memory, for mpi4py under vkrdma-run."""

from ._array import Array, CudaView, empty, from_numpy, full
from ._layer import Buffer, buffer_address, capture, translate
from ._library import Counter, Error, Gpu, MemoryInfo, counters, gpus, query, version
from ._sequence import Sequence

__all__ = [
    "Array",
    "Buffer",
    "Counter",
    "CudaView",
    "Error",
    "Gpu",
    "MemoryInfo",
    "Sequence",
    "buffer_address",
    "capture",
    "counters",
    "empty",
    "from_numpy",
    "full",
    "gpus",
    "query",
    "translate",
    "version",
]
