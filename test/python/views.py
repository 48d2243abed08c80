# PyTorch and CuPy view an array through DLPack, and MPI moves what they wrote.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import ctypes
import gc
import importlib
from typing import Any

import numpy
from mpi4py import MPI
from tap import Skip, main, raises

import vkrdma

comm: Any = MPI.COMM_WORLD
HOST = numpy.arange(1 << 20, dtype="f4").reshape(1024, 1024)
STEPS = 100


def need(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Skip(f"{name} is not installed") from None


def on_cuda(host: Any) -> vkrdma.Array:
    array = vkrdma.from_numpy(host)
    try:
        array.cuda()
    except vkrdma.Error:
        raise Skip(f"{array.query().gpu_name} gives no CUDA pointer") from None
    return array


def check_view(module: Any, synchronize: Any) -> None:
    array = on_cuda(HOST)
    view = module.from_dlpack(array[2:].cuda())
    view += comm.rank + 1
    synchronize()
    comm.Sendrecv_replace(array, 1 - comm.rank, source=1 - comm.rank)
    assert numpy.array_equal(array[:2].to_numpy(), HOST[:2])
    assert numpy.array_equal(array[2:].to_numpy(), HOST[2:] + 2 - comm.rank)
    with raises(BufferError, "in use"):
        array.free()
    del array
    gc.collect()
    assert float(view[-1, -1]) == HOST[-1, -1] + 2 - comm.rank


def open_driver(view: vkrdma.CudaView) -> ctypes.CDLL:
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    kind, ordinal = view.__dlpack_device__()
    assert kind == 2
    assert not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal)
    assert not driver.cuCtxSetCurrent(context)
    return driver


def test_the_driver_reads_a_view() -> None:
    array = on_cuda(HOST)
    view, row = array[5].cuda(), numpy.empty_like(HOST[5])
    driver = open_driver(view)
    assert not driver.cuMemcpyDtoH_v2(
        ctypes.c_void_p(row.ctypes.data),
        ctypes.c_uint64(view.pointer),
        ctypes.c_size_t(row.nbytes),
    )
    assert numpy.array_equal(row, HOST[5])


def test_pytorch_shares_the_memory() -> None:
    torch = need("torch")
    check_view(torch, torch.cuda.synchronize)


def test_cupy_shares_the_memory() -> None:
    cupy = need("cupy")
    check_view(cupy, lambda: cupy.cuda.Device().synchronize())


def run_in_order(stream: Any, write: Any, keep: Any, sent: Any, received: Any) -> None:
    """Each step writes a row, swaps it with the peer, and keeps what has come."""
    peer = 1 - comm.rank
    requests = comm.Recv_init(received, peer), comm.Send_init(sent, peer)
    with vkrdma.Sequence() as sequence:
        sequence.wait_stream(stream)
        sequence.start(*requests)
        sequence.release_stream(stream)
        for step in range(STEPS):
            write(step)
            sequence.submit()
            keep(step)
    for request in requests:
        request.Free()


def test_a_sequence_follows_a_stream() -> None:
    rows, kept = on_cuda(HOST + comm.rank), on_cuda(HOST * 0)
    sent, received = on_cuda(HOST[0]), on_cuda(HOST[0])
    driver, stream = open_driver(sent.cuda()), ctypes.c_void_p()
    assert not driver.cuStreamCreate(ctypes.byref(stream), 1)

    def copy(dst: vkrdma.Array, src: vkrdma.Array) -> None:
        pointers = (ctypes.c_uint64(array.cuda().pointer) for array in (dst, src))
        assert not driver.cuMemcpyAsync(*pointers, ctypes.c_size_t(src.nbytes), stream)

    run_in_order(
        stream.value,
        lambda step: copy(sent, rows[step]),
        lambda step: copy(kept[step], received),
        sent,
        received,
    )
    assert not driver.cuCtxSynchronize()
    assert numpy.array_equal(kept[:STEPS].to_numpy(), HOST[:STEPS] + 1 - comm.rank)


def check_order(module: Any, stream: Any, on_host: Any) -> None:
    """A framework's own arrays, and then views of Vulkan memory."""
    rows, kept = (module.from_dlpack(on_cuda(HOST + comm.rank).cuda()) for _ in "ab")
    own = rows[:2] * 0
    arrays = on_cuda(HOST[:2])
    for buffers, views in (own, own), (arrays, module.from_dlpack(arrays.cuda())):
        kept[:] = 0
        run_in_order(
            stream,
            lambda step, views=views: views.__setitem__(0, rows[step]),
            lambda step, views=views: kept.__setitem__(step, views[1]),
            buffers[0],
            buffers[1],
        )
        assert numpy.array_equal(on_host(kept[:STEPS]), HOST[:STEPS] + 1 - comm.rank)


def test_a_sequence_follows_pytorch() -> None:
    torch = need("torch")
    check_order(torch, torch.cuda.current_stream(), lambda tensor: tensor.cpu().numpy())


def test_a_sequence_follows_cupy() -> None:
    cupy = need("cupy")
    check_order(cupy, cupy.cuda.get_current_stream(), cupy.asnumpy)


def test_a_sequence_refuses_what_it_cannot_run() -> None:
    with vkrdma.Sequence() as sequence:
        with raises(TypeError, "persistent"):
            sequence.start(MPI.REQUEST_NULL)
        with raises(TypeError, "stream"):
            sequence.wait_stream("main")
        request = comm.Recv_init(numpy.empty(1), comm.rank)
        sequence.start(request)
        sequence.submit()
        assert not sequence.synchronize(0.15)
        comm.Send(numpy.ones(1), comm.rank)
    request.Free()
    with raises(ValueError, "closed"):
        sequence.submit()


main(globals(), comm)
