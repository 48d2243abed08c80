# Buffers that another library has made, under the Vulkan layer.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import contextlib
import ctypes
import math
import operator
import weakref
from collections.abc import Iterable, Iterator
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from typing import NoReturn

import numpy
from numpy.typing import DTypeLike

from . import _array, _library

_STORAGE_BUFFER = 0x20  # Of VkBufferUsageFlagBits
_CAPTURE_MAX = 1 << 16


class _Captured(ctypes.Structure):
    _fields_ = [
        ("address", c_void_p),
        ("size", c_uint64),
        ("device", c_void_p),
        ("usage", c_uint),
    ]


class _Borrowed(_array._Memory):
    """Memory that its own library frees. Only its CUDA views end with this."""

    def __init__(self, address: int, length: int) -> None:
        self._address = address
        self._length = length
        self._opened = []
        self._release = _array._release_with(self, 0, self._opened)
        self.exports = weakref.WeakSet()


@dataclass(frozen=True)
class Buffer:
    """Bytes of a VkBuffer. They last until its library frees their memory."""

    address: int  #: For UCX, MPI and libvkrdma, and never for the CPU
    size: int

    def array(
        self,
        dtype: DTypeLike = numpy.uint8,
        shape: int | Iterable[int] | None = None,
        *,
        offset: int = 0,
    ) -> _array.Array:
        """The bytes from ``offset`` on as an array; by default, all that fit."""
        element, offset = numpy.dtype(dtype), operator.index(offset)
        _array._require_number(element)
        if shape is None:
            shape = (self.size - offset) // element.itemsize
        sizes = _array._sizes(shape)
        end = offset + math.prod(sizes) * element.itemsize
        if min((offset, *sizes)) < 0 or end > self.size:
            raise ValueError(
                f"shape {sizes} of {element} at offset {offset} "
                f"does not lie within the buffer's {self.size} bytes"
            )
        return _array.Array(_Borrowed(self.address, self.size), offset, sizes, element)

    def __reduce__(self) -> NoReturn:
        raise TypeError("the buffer is on the GPU: pass its array() to Send, not send")


def _handle(value: int, what: str) -> c_void_p:
    return c_void_p(_library.unsigned(value, c_size_t, what))


@contextlib.contextmanager
def capture(usage: int = _STORAGE_BUFFER) -> Iterator[list[Buffer]]:
    """Find the buffers that this thread creates in a ``with`` block.

    The list is filled at the block's end, oldest first, with those that are
    alive and have all the ``VkBufferUsageFlags`` of ``usage``.
    """
    buffers: list[Buffer] = []
    flags = c_uint(_library.unsigned(usage, c_uint, "the usage"))
    _library.call("vkrdma_vk_capture_begin", flags)
    try:
        yield buffers
    except BaseException:
        _library.call("vkrdma_vk_capture_end", None, c_size_t(0), None)
        raise
    found, count = (_Captured * _CAPTURE_MAX)(), c_size_t()
    _library.call("vkrdma_vk_capture_end", found, c_size_t(len(found)), byref(count))
    buffers.extend(Buffer(one.address, one.size) for one in found[: count.value])


def buffer_address(device: int, buffer: int) -> int:
    """The address of the first byte of a ``VkBuffer`` of a ``VkDevice``."""
    address = c_void_p()
    handles = _handle(device, "the device"), _handle(buffer, "the buffer")
    _library.call("vkrdma_vk_buffer_address", *handles, byref(address))
    return address.value or 0


def translate(device_address: int, device: int = 0) -> int:
    """The address of the byte that has a ``VkDeviceAddress``, on any device."""
    address = c_void_p()
    wanted = c_uint64(_library.unsigned(device_address, c_size_t, "the device address"))
    _library.call("vkrdma_vk_translate", _handle(device, "the device"), wanted, byref(address))
    return address.value or 0
