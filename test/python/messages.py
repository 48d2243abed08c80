# Arrays through mpi4py, which loads MPI only when it is imported.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

from typing import Any

import numpy
from mpi4py import MPI
from numpy.typing import NDArray
from tap import main, raises

import vkrdma

comm: Any = MPI.COMM_WORLD
other = 1 - comm.rank


def pattern(rank: int, count: int = 1000) -> NDArray[numpy.float32]:
    return numpy.arange(count, dtype=numpy.float32) + 7 * rank


def moved(counter: str) -> int:
    comm.Barrier()
    return int(comm.allreduce(vkrdma.counters()[counter].bytes))


def test_a_large_message_is_zero_copy() -> None:
    array = vkrdma.from_numpy(pattern(comm.rank, 1 << 20))
    peer, staged = moved("peer"), moved("staged")
    if comm.rank == 0:
        comm.Send(array, 1)
    else:
        comm.Recv(array, 0)
    assert (moved("peer") - peer, moved("staged") - staged) == (array.nbytes, 0)
    assert numpy.array_equal(array.to_numpy(), pattern(0, 1 << 20))


def test_a_dtype_is_sent_or_refused_at_once() -> None:
    for code in "?" + numpy.typecodes["AllInteger"] + numpy.typecodes["AllFloat"]:
        if code in "gG":
            with raises(TypeError, "convert it to"):
                vkrdma.empty(5, code)
            continue
        rows = numpy.array([[1, 0, 1], [0, 1, 1]], code)
        array = vkrdma.from_numpy(rows[comm.rank])
        # Open MPI may have no datatype for float16, in host memory either
        buffer = [array, MPI.BYTE] if code == "e" else array
        comm.Sendrecv_replace(buffer, other, source=other)
        assert numpy.array_equal(array.to_numpy(), rows[other]), code


def test_slices_and_host_arrays_mix() -> None:
    array, host = vkrdma.from_numpy(pattern(comm.rank)), numpy.zeros(10, "f4")
    comm.Sendrecv(array[990:], other, recvbuf=host, source=other)
    assert numpy.array_equal(host, pattern(other)[990:])


def test_reductions_reach_the_wrappers() -> None:
    array, total = vkrdma.from_numpy(pattern(comm.rank)), vkrdma.empty(1000, "f4")
    comm.Iallreduce(array, total).Wait()
    assert numpy.array_equal(total.to_numpy(), pattern(0) + pattern(1))
    comm.Allreduce(MPI.IN_PLACE, array, op=MPI.MAX)
    assert numpy.array_equal(array.to_numpy(), pattern(1))


def test_a_column_is_a_datatype() -> None:
    expected = pattern(comm.rank).reshape(100, 10)
    grid = vkrdma.from_numpy(expected)
    column = MPI.FLOAT.Create_vector(100, 1, 10).Commit()
    comm.Sendrecv_replace([grid, 1, column], other, source=other)
    column.Free()
    expected[:, 0] = pattern(other)[::10]
    assert numpy.array_equal(grid.to_numpy(), expected)


def test_an_array_is_a_window() -> None:
    array: Any = vkrdma.from_numpy(pattern(comm.rank))
    ones: Any = vkrdma.from_numpy(numpy.ones(1000, "f4"))
    window = MPI.Win.Create(array, comm=comm)
    window.Fence()
    window.Accumulate(ones, other)
    window.Fence()
    window.Free()
    assert numpy.array_equal(array.to_numpy(), pattern(comm.rank) + 1)


def test_an_overrun_is_an_mpi_error() -> None:
    array = vkrdma.empty(10, "f4")
    column = MPI.FLOAT.Create_vector(4, 1, 4).Commit()
    with raises(MPI.Exception, "MPI_Send: .*past the end"):
        comm.Send([array, 1, column], other)
    column.Free()


main(globals(), comm)
