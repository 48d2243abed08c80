# MPI's persistent requests in the order of a CUDA stream.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import importlib
import math
import time
import weakref
from ctypes import byref, c_double, c_size_t, c_uint, c_void_p
from typing import TYPE_CHECKING, Any

from . import _library

if TYPE_CHECKING:
    from typing_extensions import Self

_WAIT_SLICE = 0.1  # Seconds between looks for Ctrl-C


def _stream_handle(stream: Any) -> c_void_p:
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise TypeError("expected a stream of PyTorch or CuPy, or a CUstream as an int")
    return c_void_p(_library.unsigned(handle, c_size_t, "the stream"))


def _destroy(handle: c_void_p, used: dict[int, object]) -> None:
    _library.sequence_destroy(handle)
    used.clear()


class Sequence:
    """Steps that a thread of the library runs, while Python goes on.

    Record steps, and then :meth:`submit` them. The sequence keeps the streams
    and requests that it is given until it is closed.
    """

    def __init__(self) -> None:
        self._handle = c_void_p()
        self._used: dict[int, object] = {}
        _library.call("vkrdma_sequence_create", byref(self._handle))
        self._close = weakref.finalize(self, _destroy, self._handle, self._used)

    def _call(self, name: str, *arguments: object) -> bool:
        if not self._close.alive:
            raise ValueError("the sequence has been closed")
        return _library.call(f"vkrdma_sequence_{name}", self._handle, *arguments)

    def wait_stream(self, stream: Any) -> None:
        """Wait for the work that the stream has been given by :meth:`submit`."""
        self._call("wait_stream", _stream_handle(stream))
        self._used[id(stream)] = stream

    def start(self, *requests: Any) -> None:
        """Start persistent requests of mpi4py, such as those of ``Send_init``."""
        mpi = importlib.import_module("mpi4py.MPI")
        if not all(isinstance(one, mpi.Prequest) and one for one in requests):
            raise TypeError("expected persistent requests, such as Send_init gives")
        for request in requests:
            self._call("start_mpi", c_void_p(mpi._addressof(request)))
            self._used[id(request)] = request

    def wait_operations(self) -> None:
        """Wait for the requests that have been started."""
        self._call("wait_operations")

    def release_stream(self, stream: Any) -> None:
        """Wait for the requests, and let the work after :meth:`submit` run."""
        self._call("release_stream", _stream_handle(stream))
        self._used[id(stream)] = stream

    def submit(self, times: int = 1) -> None:
        """Run the newly recorded steps, or else the last ones again."""
        self._call("submit", c_uint(_library.unsigned(times, c_uint, "the count")))

    def synchronize(self, timeout: float = math.inf) -> bool:
        """Wait for all submitted steps. False if the seconds have run out."""
        deadline = time.monotonic() + timeout
        while not self._call("synchronize", c_double(min(timeout, _WAIT_SLICE))):
            timeout = deadline - time.monotonic()
            if timeout <= 0:
                return False
        return True

    def close(self) -> None:
        """Drop the pending steps and release the streams. It may be called twice."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None and self._close.alive:
                self.synchronize()
        finally:
            self.close()
