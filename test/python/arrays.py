# The Python module in one process, without MPI.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import gc
import pickle
from typing import Any

import numpy
from tap import main, raises

import vkrdma


def is_freed(address: int) -> bool:
    try:
        vkrdma.query(address)
    except vkrdma.Error:
        return True
    return False


def test_every_dtype_and_shape_comes_back() -> None:
    random = numpy.random.default_rng(1)
    for dtype in "?", "u1", "i2", "i4", "u8", "f2", "f4", "f8", "c16":
        for shape in (), (0,), (1,), (3, 0), (7, 5, 3), (300_001,):
            host = numpy.asarray(random.integers(0, 100, shape)).astype(dtype)
            back = vkrdma.from_numpy(host).to_numpy()
            assert back.dtype == host.dtype and numpy.array_equal(back, host)


def test_strided_and_converted_sources_are_copied_by_value() -> None:
    host = numpy.arange(24, dtype="i4").reshape(4, 6).T[::-1]
    array = vkrdma.empty(host.shape, "f8")
    array.copy_from(host)
    assert numpy.array_equal(array.to_numpy(), host)


def test_integers_are_converted_if_they_fit() -> None:
    array = vkrdma.empty(numpy.array([2]), "u1")
    array.copy_from([1, 255])
    for values in [1, 256], [-1, 0], numpy.array([1 << 63, 0], "u8"):
        with raises(OverflowError, "does not fit uint8"):
            array.copy_from(values)
    assert array.to_numpy().tolist() == [1, 255]


def test_slices_share_the_memory() -> None:
    host = numpy.arange(40, dtype="i2").reshape(8, 5)
    array = vkrdma.from_numpy(host)
    array[1:3].copy_from(array[-2:])
    array[4][1:].copy_from([9, 9, 9, 9])
    host[1:3], host[4, 1:] = host[-2:], 9
    assert numpy.array_equal(array.to_numpy(numpy.empty_like(host)), host)
    assert array[8:99].shape == (0, 5)


def test_a_query_names_the_memory_and_its_routes() -> None:
    array = vkrdma.empty(1000, "u1")
    info = vkrdma.query(array[500:].address)
    (default,) = [gpu for gpu in vkrdma.gpus() if gpu.is_default]
    assert info == array.query()
    assert (info.kind, info.base, info.length) == ("vulkan", array.address, 1000)
    assert (info.gpu_name, info.gpu_uuid) == (default.name, default.uuid)
    assert info.peer_route == "fd"
    assert info.route is not None and info.route not in dict(info.refusals)
    assert vkrdma.empty(1, gpu=default.index).query().gpu_uuid == default.uuid
    assert vkrdma.query(numpy.empty(1).ctypes.data) == vkrdma.MemoryInfo("host")


def test_memory_is_freed_with_its_last_user() -> None:
    array = vkrdma.empty(100)
    address, part = array.address, array[10:]
    capsule = part.__dlpack__()
    with raises(BufferError, "in use"):
        array.free()
    del array, part
    gc.collect()
    assert not is_freed(address)
    del capsule
    assert is_freed(address)


def test_a_freed_array_cannot_be_used() -> None:
    with vkrdma.empty(4) as array:
        address, part = array.address, array[1:]
    array.free()
    assert is_freed(address)
    for use in part.to_numpy, part.__dlpack__, part.query, part.cuda:
        with raises(ValueError, "freed"):
            use()


def test_bad_input_is_refused_and_writes_nothing() -> None:
    host = numpy.arange(6, dtype="i4")
    array = vkrdma.from_numpy(host)
    with raises(ValueError, r"expected shape \(6,\)"):
        array.copy_from(host[1:])
    with raises(TypeError, "same_kind"):
        array.copy_from(host * 0.5)
    with raises(ValueError, "contiguous"):
        array.to_numpy(numpy.empty(12, "i4")[::2])
    with raises(ValueError, "contiguous"):
        array[::2]
    with raises(IndexError, r"index 6 .* shape \(6,\)"):
        array[6]
    wrong: Any
    for wrong in (0, 1), ..., True, 0.5:
        with raises(TypeError, "one integer or slice"):
            array[wrong]
    for wrong in [0] * 6, array:
        with raises(TypeError, "must be a NumPy array"):
            array.to_numpy(wrong)
    with raises(vkrdma.Error, "vkrdma_memcpy"):
        array[1:].copy_from(array[:-1])
    assert numpy.array_equal(array.to_numpy(), host)


def test_bad_allocations_are_refused() -> None:
    with raises(ValueError, "negative"):
        vkrdma.empty((-2, -2))
    with raises(ValueError, "out of range"):
        vkrdma.empty((1 << 32, 1 << 32), "u1")
    with raises(TypeError, "dtype object"):
        vkrdma.empty(1, object)
    with raises(vkrdma.Error, "vkrdma_alloc"):
        vkrdma.empty(1, gpu=len(vkrdma.gpus()))
    with raises(vkrdma.Error, "vkrdma_alloc"):
        vkrdma.empty(1 << 50)


def test_the_cpu_is_kept_off_the_address() -> None:
    array = vkrdma.empty(4)
    with raises(TypeError, "to_numpy"):
        numpy.asarray(array)
    with raises(TypeError, "Send"):
        pickle.dumps(array)
    with raises(Exception, "to_numpy|[Uu]nsupported device"):
        numpy.from_dlpack(array)


def test_no_answer_is_given_without_the_values() -> None:
    zeros = numpy.zeros(4)
    a: Any = vkrdma.from_numpy(zeros)
    b = vkrdma.from_numpy(zeros)
    for question in (
        lambda: a == b,
        lambda: a != b,
        lambda: a[0] == 0,
        lambda: 0 == a[0],
        lambda: zeros == a,
        lambda: 0 in a,
        lambda: bool(a[:1]),
        lambda: any(a),
    ):
        with raises(TypeError, "to_numpy"):
            question()
    assert {a: "a", b: "b"}[b] == "b"


main(globals())
