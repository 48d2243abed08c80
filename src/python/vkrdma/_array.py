# Arrays in Vulkan device memory.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _dlpack, _library

if TYPE_CHECKING:
    from typing_extensions import Self

_FILL_PIECE = 1 << 20


def _sizes(shape: int | Iterable[int]) -> tuple[int, ...]:
    listed: Any = shape if numpy.iterable(shape) else [shape]
    return tuple(map(operator.index, listed))


def _require_number(element: numpy.dtype[Any]) -> None:
    if element.kind not in "biufc" or not element.isnative:
        raise TypeError(f"the dtype {element} is not a native number or bool")
    if element.char in "gG":  # DLPack cannot describe it, so mpi4py cannot send it
        raise TypeError(f"no GPU has the dtype {element}: convert it to float64 or complex128")


def _release(address: int, opened: list[tuple[int, int]]) -> None:
    _library.free(address)
    for pointer, _ in opened:
        _library.cuda_close(pointer)


def _convert(source: ArrayLike, dtype: numpy.dtype[Any]) -> NDArray[Any]:
    """NumPy's rule for integers goes by their types, and lets values wrap."""
    host = numpy.asarray(source)
    if host.dtype.kind not in "iu" or dtype.kind not in "iu":
        return host.astype(dtype, order="C", casting="same_kind", copy=False)
    if host.size and not numpy.can_cast(host.dtype, dtype):
        limits = numpy.iinfo(dtype)
        if int(host.min()) < limits.min or int(host.max()) > limits.max:
            raise OverflowError(f"the source has a value that does not fit {dtype}")
    return host.astype(dtype, order="C", copy=False)


def _release_with(owner: object, address: int, opened: list[tuple[int, int]]) -> Any:
    finalizer: Any = weakref.finalize(owner, _release, address, opened)
    finalizer.atexit = False  # MPI may be finalised later still
    return finalizer


class _Memory:
    """An allocation, which an array and its slices share."""

    def __init__(self, length: int, gpu: int | None) -> None:
        self._length = max(length, 1)
        self._address = _library.alloc(self._length, gpu)
        self._opened: list[tuple[int, int]] = []
        self._release = _release_with(self, self._address, self._opened)
        self.exports: weakref.WeakSet[_dlpack.Export] = weakref.WeakSet()

    @property
    def address(self) -> int:
        if not self._release.alive:
            raise ValueError("the array has been freed")
        return self._address

    def cuda(self) -> tuple[int, int]:
        """The CUDA pointer, and the ordinal of its device."""
        address = self.address
        if not self._opened:
            self._opened.append(_library.cuda_open(address, self._length))
        return self._opened[0]

    def free(self) -> None:
        if self.exports:
            raise BufferError("the array is in use through DLPack: delete its views")
        self._release()


class _OnGpu:
    """Refuses what NumPy would answer from the values. Python's own answers go
    by identity and length, and would be wrong without a word."""

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("the array is on the GPU: use to_numpy()")

    __array__ = __bool__ = __contains__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


class _Exporter(_OnGpu):
    """The DLPack protocol, for an array as one kind of device sees it."""

    def _view(self) -> tuple[Array, int]:
        """The array, and its address on that device."""
        raise NotImplementedError

    def __dlpack_device__(self) -> tuple[int, int]:
        raise NotImplementedError

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        # The library's copies have ended when they return: no stream need wait
        device = self.__dlpack_device__()
        target = device if dl_device is None else tuple(dl_device)
        versioned = max_version is not None and max_version[0] >= 1
        array, address = self._view()
        if target == (_dlpack.CPU, 0) and copy is not False:
            return _dlpack.capsule_of_copy(array.to_numpy(), versioned)
        if copy or target != device:
            raise BufferError(
                'DLPack can copy this array only to the host: ask for device="cpu" '
                "with copy=True, or use to_numpy()"
            )
        export = _dlpack.Export(array, address, array.shape, array.dtype)
        array._memory.exports.add(export)
        return export.capsule(device, versioned)


class Array(_Exporter):
    """A C-contiguous array in Vulkan device memory; a buffer for mpi4py.

    Make one with :func:`empty`, :func:`full` or :func:`from_numpy`. Its memory is
    freed by :meth:`free`, at the end of a ``with`` block, or with its last reference.
    """

    def __init__(
        self, memory: _Memory, offset: int, shape: tuple[int, ...], dtype: numpy.dtype[Any]
    ) -> None:
        self._memory = memory
        self._offset = offset
        self._shape = shape
        self._dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> numpy.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def address(self) -> int:
        """For UCX, MPI and libvkrdma. The CPU must not read or write it."""
        return self._memory.address + self._offset

    def reshape(self, shape: int | Iterable[int], *more: int) -> Array:
        """The same memory in another shape, of which one size may be -1."""
        asked = sizes = _sizes(shape) + _sizes(more)
        known = -math.prod(sizes)
        if sizes.count(-1) == 1 and known > 0:
            sizes = tuple(self.size // known if size == -1 else size for size in sizes)
        if any(size < 0 for size in sizes) or math.prod(sizes) != self.size:
            raise ValueError(f"an array of size {self.size} cannot have the shape {asked}")
        return Array(self._memory, self._offset, sizes, self.dtype)

    def fill(self, value: ArrayLike) -> None:
        """Set every element to a scalar, converted as by :meth:`copy_from`."""
        scalar = _convert(value, self.dtype)
        if scalar.ndim != 0:
            raise ValueError("fill() takes a scalar: use copy_from() for an array")

        # Only a first piece comes from the host; the GPU then doubles it
        piece = numpy.full(min(self.size, _FILL_PIECE // self.dtype.itemsize), scalar)
        address, done = self.address, piece.nbytes
        _library.memcpy(address, piece.ctypes.data, done)
        while done < self.nbytes:
            _library.memcpy(address + done, address, min(done, self.nbytes - done))
            done *= 2

    def copy_from(self, source: Array | ArrayLike) -> None:
        """Overwrite the array from another of the same shape.

        Host data is converted to this dtype, unless that would drop a fraction
        or an imaginary part, or an integer does not fit.
        """
        if isinstance(source, Array):
            self._require_like(source)
            _library.memcpy(self.address, source.address, self.nbytes)
            return
        host = _convert(source, self.dtype)
        self._require_like(host)
        _library.memcpy(self.address, host.ctypes.data, self.nbytes)

    def to_numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Copy the array to the host, into ``out`` if that is given."""
        if out is None:
            out = numpy.empty(self.shape, self.dtype)
        elif not isinstance(out, numpy.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        self._require_like(out)
        if not (out.flags.c_contiguous and out.flags.writeable):
            raise ValueError("out must be C-contiguous and writeable")
        _library.memcpy(out.ctypes.data, self.address, self.nbytes)
        return out

    def query(self) -> _library.MemoryInfo:
        """Describe the allocation and its routes."""
        return _library.query(self._memory.address)

    def cuda(self) -> CudaView:
        """The same memory for CUDA. Raises :class:`Error` if it has no pointer."""
        return CudaView(self)

    def free(self) -> None:
        """Free the allocation now, for all its slices. It may be called twice."""
        self._memory.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> Array:
        """A row, or a range of rows, in the same memory."""
        rows, inner = range(len(self)), self.shape[1:]
        if isinstance(index, slice):
            rows = rows[index]
            if rows.step != 1:
                raise ValueError("a slice must be contiguous: use an MPI datatype")
            first, shape = rows.start, (len(rows), *inner)
        elif isinstance(index, bool) or not isinstance(index, (int, numpy.integer)):
            raise TypeError("index by one integer or slice: a[i], a[i:j] or a[i][j]")
        elif not -len(rows) <= index < len(rows):
            raise IndexError(f"index {index} is out of range for shape {self.shape}")
        else:
            first, shape = rows[index], inner
        offset = first * math.prod(inner) * self.dtype.itemsize
        return Array(self._memory, self._offset + offset, shape, self.dtype)

    def __repr__(self) -> str:
        return f"vkrdma.Array(shape={self.shape}, dtype={self.dtype})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("the array is on the GPU: use Send, not send, or to_numpy()")

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.VULKAN, 0)

    def _view(self) -> tuple[Array, int]:
        return self, self.address

    def _require_like(self, other: Array | NDArray[Any]) -> None:
        if (other.shape, other.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"expected shape {self.shape} and dtype {self.dtype}, "
                f"got {other.shape} and {other.dtype}"
            )


class CudaView(_Exporter):
    """An :class:`Array` for ``torch.from_dlpack`` and ``cupy.from_dlpack``."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._base, self._ordinal = array._memory.cuda()

    @property
    def pointer(self) -> int:
        """The CUDA pointer, valid until the array is freed."""
        return self._base + self._array.address - self._array._memory.address

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self._ordinal)

    def _view(self) -> tuple[Array, int]:
        return self._array, self.pointer


def empty(
    shape: int | Iterable[int], dtype: DTypeLike = float, *, gpu: int | None = None
) -> Array:
    """Allocate an array, with undefined contents, on a GPU of :func:`gpus`."""
    sizes = _sizes(shape)
    element = numpy.dtype(dtype)
    if any(size < 0 for size in sizes):
        raise ValueError(f"the shape {sizes} has a negative size")
    _require_number(element)
    return Array(_Memory(math.prod(sizes) * element.itemsize, gpu), 0, sizes, element)


def full(
    shape: int | Iterable[int],
    value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    gpu: int | None = None,
) -> Array:
    """Allocate an array and fill it with a scalar, whose dtype is the default."""
    array = empty(shape, numpy.asarray(value).dtype if dtype is None else dtype, gpu=gpu)
    array.fill(value)
    return array


def from_numpy(source: ArrayLike, *, gpu: int | None = None) -> Array:
    """Allocate an array and copy host data into it."""
    host = numpy.asarray(source)
    array = empty(host.shape, host.dtype, gpu=gpu)
    array.copy_from(host)
    return array
