# DLPack capsules for device memory.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import ctypes
from typing import Any

import numpy
from numpy.typing import NDArray

CPU = 1
CUDA = 2
VULKAN = 7

_VERSIONED_HEADER_SIZE = 32  # What DLManagedTensorVersioned has before its tensor
_FLAGS_OFFSET = 24
_FLAG_IS_COPIED = 2

_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
    ]


def capsule_of_copy(host: NDArray[Any], versioned: bool) -> object:
    """For an array that has been made for the consumer alone."""
    if not versioned:
        return host.__dlpack__()
    capsule = host.__dlpack__(max_version=(1, 0))
    flags = _get_pointer(capsule, b"dltensor_versioned") + _FLAGS_OFFSET
    ctypes.c_uint64.from_address(flags).value |= _FLAG_IS_COPIED
    return capsule


class Export:
    """Lives, and keeps ``owner`` alive, until the capsule's consumer is done."""

    def __init__(
        self, owner: object, address: int, shape: tuple[int, ...], dtype: numpy.dtype[Any]
    ) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": dtype.str,
        }

    def capsule(self, device: tuple[int, int], versioned: bool) -> object:
        """Have NumPy make the capsule, from an array that is never read.

        A capsule needs a deleter in C: it may run while an exception is
        pending or after the interpreter has gone, when no callback can.
        """
        array = numpy.asarray(self)
        if versioned:
            # Before NumPy 2.1 this is a TypeError, and the consumer asks again
            capsule = array.__dlpack__(max_version=(1, 0))
            tensor = _get_pointer(capsule, b"dltensor_versioned") + _VERSIONED_HEADER_SIZE
        else:
            capsule = array.__dlpack__()
            tensor = _get_pointer(capsule, b"dltensor")
        head = _TensorHead.from_address(tensor)
        head.device_type, head.device_id = device
        return capsule
