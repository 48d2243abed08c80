# The Python module in one process, without MPI.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import gc
import pickle
from typing import Any

import numpy
from tap import Skip, main, raises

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


def test_reshape_shares_the_memory() -> None:
    host = numpy.arange(24, dtype="i2").reshape(4, 6)
    array = vkrdma.from_numpy(host)
    shape: tuple[int, ...]
    for shape in (24,), (2, -1, 3), (-1,), (1, 24, 1):
        for view in array.reshape(shape), array.reshape(*shape):
            expected = host.reshape(shape)
            assert (view.size, view.ndim, view.address) == (24, len(shape), array.address)
            assert numpy.array_equal(view.to_numpy(), expected)
    assert numpy.array_equal(array[1:3].reshape(3, 4).to_numpy(), host[1:3].reshape(3, 4))
    scalar = array[1][2:3].reshape(())
    assert (scalar.size, scalar.ndim, scalar.to_numpy().item()) == (1, 0, 8)
    for shape in (25,), (5, -1), (-1, -1), (-4, -6), (0, -1), (-1, -2, -12):
        with raises(ValueError, "size 24 cannot have the shape"):
            array.reshape(shape)


def test_fill_sets_every_element_and_no_other() -> None:
    for dtype, value in ("?", True), ("u1", 200), ("f4", 0.5), ("c16", 1 - 2j):
        for size in 0, 1, 77, 1_300_003:
            array = vkrdma.from_numpy(numpy.zeros(size + 2, dtype))
            array[1:-1].fill(value)
            expected = numpy.zeros(size + 2, dtype)
            expected[1:-1] = value
            assert numpy.array_equal(array.to_numpy(), expected)
    assert vkrdma.full((2, 2), 1.5).to_numpy().tolist() == [[1.5, 1.5]] * 2
    array = vkrdma.full(3, 7, "u1")
    with raises(OverflowError, "does not fit"):
        array.fill(300)
    with raises(TypeError, "cast"):
        array.fill(0.5)
    with raises(ValueError, "scalar"):
        array.fill([1, 2, 3])
    assert array.to_numpy().tolist() == [7, 7, 7]


def test_dlpack_copies_to_the_host_on_request() -> None:
    if numpy.lib.NumpyVersion(numpy.__version__) < "2.1.0":
        raise Skip("from_dlpack takes a device only from NumPy 2.1")
    host = numpy.arange(12, dtype="f4").reshape(3, 4)
    array = vkrdma.from_numpy(host)
    copy: Any = numpy.from_dlpack(array[1:], device="cpu", copy=True)
    copy += 1
    assert numpy.array_equal(array.to_numpy(), host)
    with raises(BufferError, "only to the host"):
        numpy.from_dlpack(array, device="cpu", copy=False)
    with raises(BufferError, "only to the host"):
        array.__dlpack__(copy=True)
    array.free()
    assert copy.dtype == host.dtype and numpy.array_equal(copy, host[1:] + 1)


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
