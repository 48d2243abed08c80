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


def test_the_driver_reads_a_view() -> None:
    array = on_cuda(HOST)
    view, row = array[5].cuda(), numpy.empty_like(HOST[5])
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    kind, ordinal = view.__dlpack_device__()
    assert kind == 2
    assert not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal)
    assert not driver.cuCtxSetCurrent(context)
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


main(globals(), comm)
