# The Python module's look-ups under the layer.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import contextlib
import ctypes
import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy
from tap import main, raises

import vkrdma

SIZE = 4096
BYTES = numpy.arange(SIZE).astype(numpy.uint8)
library = ctypes.CDLL(str(Path(__file__).with_name("handles.so")))


@contextlib.contextmanager
def opened() -> Iterator[tuple[vkrdma.Buffer, list[int]]]:
    """The capture begins before Vulkan does, and leaves the staging buffer out."""
    handles = (ctypes.c_uint64 * 3)()
    with vkrdma.capture() as captured:
        library.handles_open(ctypes.c_size_t(SIZE), handles)
    try:
        (buffer,) = captured
        yield buffer, list(handles)
    finally:
        library.handles_close()


def test_the_three_ways_agree() -> None:
    with opened() as (buffer, (device, handle, device_address)):
        assert buffer.size == SIZE
        assert vkrdma.buffer_address(device, handle) == buffer.address
        assert vkrdma.translate(device_address + 5) == buffer.address + 5
        assert vkrdma.translate(device_address, device) == buffer.address
        with raises(vkrdma.Error, "vkrdma_vk_translate failed"):
            vkrdma.translate(device_address + SIZE)
        with raises(ValueError, "out of range"):
            vkrdma.buffer_address(device, -1)


def test_an_array_is_a_view_that_frees_nothing() -> None:
    with opened() as (buffer, _):
        with buffer.array(numpy.uint16, (4, 8), offset=64) as part:
            assert part.to_numpy().tobytes() == BYTES[64:128].tobytes()
            part.copy_from(numpy.zeros((4, 8), numpy.uint16))
        expected = BYTES.copy()
        expected[64:128] = 0
        assert numpy.array_equal(buffer.array().to_numpy(), expected)


def test_an_array_must_fit() -> None:
    with opened() as (buffer, _):
        for shape, offset in ((SIZE, 1), (-1, 0), (1, -1), (None, SIZE + 1)):
            with raises(ValueError, "does not lie within"):
                buffer.array(numpy.uint8, shape, offset=offset)
        with raises(TypeError, "not a native number"):
            buffer.array(object)
        with raises(TypeError, "no GPU has the dtype"):
            buffer.array(numpy.longdouble)
        with raises(TypeError, "on the GPU"):
            pickle.dumps(buffer)


def test_an_array_is_refused_once_its_memory_is_freed() -> None:
    with opened() as (buffer, _):
        array = buffer.array()
    with raises(vkrdma.Error, "vkrdma_memcpy failed"):
        array.to_numpy()


def test_an_exception_ends_the_capture() -> None:
    with raises(KeyError, "mine"), vkrdma.capture():
        raise KeyError("mine")
    with opened() as (buffer, _):
        assert buffer.size == SIZE


main(globals())
