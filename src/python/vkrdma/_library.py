# The calls of libvkrdma, with exceptions for its errors.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import ctypes
import itertools
import operator
import shutil
import sysconfig
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

_SONAME = "libvkrdma.so.0"
_WRAPPERS = "libvkrdma_mpi.so.0"
_ROUTE_MAX = 8
_ALLOC_FIELD_GPU = 1
_UCS_ERR_UNSUPPORTED = -22


def _find_directory() -> Path | None:
    """Prefer the library that this module was installed with. pip installs the
    module alone, so then take the library of the launcher that is on the path."""
    candidates = [Path(__file__).resolve().parent / ".." / ".." / ".."]
    launcher = shutil.which("vkrdma-run")
    if launcher is not None:
        prefix = Path(launcher).resolve().parent.parent
        multiarch = sysconfig.get_config_var("MULTIARCH") or ""
        candidates += [prefix / "lib", prefix / "lib64", prefix / "lib" / multiarch]
    return next((path for path in candidates if (path / _SONAME).exists()), None)


def _load() -> ctypes.CDLL:
    """In the global scope it serves an MPI that is imported later, with no launcher."""
    directory = _find_directory()
    try:
        if directory is None:
            return ctypes.CDLL(_SONAME, ctypes.RTLD_GLOBAL)
        if (directory / _WRAPPERS).exists():
            ctypes.CDLL(str(directory / _WRAPPERS), ctypes.RTLD_GLOBAL)
        return ctypes.CDLL(str(directory / _SONAME), ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise ImportError(
            f"vk_rdma: cannot load {_SONAME} ({error}): install vk_rdma, and put "
            "the directory of vkrdma-run on PATH"
        ) from error


_lib = _load()


class Error(RuntimeError):
    """A call of libvkrdma failed. The library has logged the cause and cure."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status  #: A ucs_status_t

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class MemoryInfo:
    """What an address stands for. For the host, only ``kind`` is set."""

    kind: str
    base: int = 0
    length: int = 0
    gpu_name: str | None = None
    gpu_uuid: UUID | None = None  #: Tells GPUs of one model apart
    route: str | None = None  #: To an RDMA NIC
    refusals: tuple[tuple[str, str], ...] = ()  #: Each better route, and why not
    peer_route: str | None = None  #: To another process on the node


@dataclass(frozen=True)
class Gpu:
    """A GPU that Vulkan offers."""

    index: int
    name: str
    uuid: UUID
    pci: str
    is_default: bool


@dataclass(frozen=True)
class Counter:
    """A total of this process."""

    operations: int
    bytes: int


class _AllocParams(ctypes.Structure):
    _fields_ = [
        ("field_mask", c_uint64),
        ("length", c_size_t),
        ("gpu", c_uint),
        ("routes", c_uint64),
    ]


class _MemAttr(ctypes.Structure):
    _fields_ = [
        ("field_mask", c_uint64),
        ("kind", c_int),
        ("base", c_void_p),
        ("length", c_size_t),
        ("gpu_uuid", c_uint8 * 16),
        ("gpu_name", c_char_p),
        ("route", c_int),
        ("refusals", c_char_p * _ROUTE_MAX),
        ("peer_route", c_int),
        ("engines", c_uint64),
    ]


class _GpuAttr(ctypes.Structure):
    _fields_ = [
        ("field_mask", c_uint64),
        ("name", c_char_p),
        ("uuid", c_uint8 * 16),
        ("pci", c_char_p),
        ("is_default", c_int),
    ]


def _text(function: str, *arguments: int) -> str:
    entry = _lib[function]
    entry.restype = c_char_p
    return str(entry(*arguments).decode())


def call(function: str, *arguments: object) -> bool:
    """Call a function that returns a status. False if that is UCS_INPROGRESS."""
    if not hasattr(_lib, function):
        raise Error(f"vk_rdma was built without {function}", _UCS_ERR_UNSUPPORTED)
    entry = _lib[function]
    entry.restype = ctypes.c_int8  # ucs_status_t is packed
    status: int = entry(*arguments)
    if status < 0:
        reason = _text("ucs_status_string", status)
        raise Error(f"{function} failed: {reason}; see vk_rdma's message", status)
    return status == 0


def unsigned(value: int, ctype: type[c_uint | c_size_t], what: str) -> int:
    """ctypes would silently drop the bits that do not fit."""
    value = operator.index(value)
    if ctype(value).value != value:
        raise ValueError(f"{what} {value} is out of range")
    return value


def alloc(length: int, gpu: int | None) -> int:
    params = _AllocParams(length=unsigned(length, c_size_t, "the size"))
    if gpu is not None:
        params.field_mask = _ALLOC_FIELD_GPU
        params.gpu = unsigned(gpu, c_uint, "the GPU index")
    address = c_void_p()
    call("vkrdma_alloc_with", byref(params), byref(address))
    return address.value or 0


def free(address: int) -> None:
    call("vkrdma_free", c_void_p(address))


def memcpy(dst: int, src: int, length: int) -> None:
    if length > 0:
        call("vkrdma_memcpy", c_void_p(dst), c_void_p(src), c_size_t(length))


def cuda_open(address: int, length: int) -> tuple[int, int]:
    pointer, ordinal = c_uint64(), c_int()
    outputs = byref(pointer), byref(ordinal)
    call("vkrdma_cuda_open", c_void_p(address), c_size_t(length), *outputs)
    return pointer.value, ordinal.value


def cuda_close(pointer: int) -> None:
    call("vkrdma_cuda_close", c_uint64(pointer))


def sequence_destroy(handle: c_void_p) -> None:
    _lib.vkrdma_sequence_destroy(handle)


def query(address: int) -> MemoryInfo:
    """Describe the memory at any address, such as a tensor's ``data_ptr()``."""
    attr = _MemAttr(field_mask=0b11111)  # All but the engines, which are slow
    pointer = c_void_p(unsigned(address, c_size_t, "the address"))
    call("vkrdma_query", pointer, byref(attr))
    kind = _text("vkrdma_kind_name", attr.kind)
    if attr.length == 0:
        return MemoryInfo(kind)
    return MemoryInfo(
        kind=kind,
        base=attr.base,
        length=attr.length,
        gpu_name=attr.gpu_name.decode(errors="replace"),
        gpu_uuid=UUID(bytes=bytes(attr.gpu_uuid)),
        route=_text("vkrdma_route_name", attr.route),
        refusals=tuple(
            (_text("vkrdma_route_name", route), why.decode(errors="replace"))
            for route, why in enumerate(attr.refusals)
            if why is not None
        ),
        peer_route=_text("vkrdma_peer_route_name", attr.peer_route),
    )


def _gpu(index: int) -> Gpu:
    attr = _GpuAttr(field_mask=0b1111)
    call("vkrdma_gpu_query", c_uint(index), byref(attr))
    return Gpu(
        index=index,
        name=attr.name.decode(errors="replace"),
        uuid=UUID(bytes=bytes(attr.uuid)),
        pci=attr.pci.decode(),
        is_default=bool(attr.is_default),
    )


def gpus() -> list[Gpu]:
    """List the GPUs that Vulkan offers; none without a driver."""
    count = c_uint()
    call("vkrdma_gpu_count", byref(count))
    return [_gpu(index) for index in range(count.value)]


def counters() -> dict[str, Counter]:
    """Read this process's totals for each engine and route, by name."""
    totals = {}
    operations, length = c_uint64(), c_uint64()
    for index in itertools.count():
        name = _text("vkrdma_counter_name", index)
        if name == "unknown":
            break
        call("vkrdma_counter_read", index, byref(operations), byref(length))
        totals[name] = Counter(operations.value, length.value)
    return totals


def version() -> str:
    """The version of libvkrdma."""
    return _text("vkrdma_version")
