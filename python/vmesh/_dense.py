"""Dense arrays, as they cross from and to NumPy and DLPack."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vmesh import _native

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DLPACK_BFLOAT = 4


@dataclass(frozen=True, eq=False)
class Element:
    #: As a module spells it.
    name: str
    #: As the C API numbers it.
    code: int
    #: What holds its bits in NumPy, which has no bf16.
    storage: np.dtype[Any]

    @property
    def storage_format(self) -> tuple[int, int]:
        return _DLPACK_KINDS[self.storage.kind], 8 * self.storage.itemsize

    @property
    def format(self) -> tuple[int, int]:
        return (_DLPACK_BFLOAT, 16) if self is _BF16 else self.storage_format


_STORAGE = {
    **{"i1": "?", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"},
    **{"ui8": "u1", "ui16": "u2", "ui32": "u4", "ui64": "u8"},
    **{"f16": "f2", "bf16": "u2", "f32": "f4", "f64": "f8"},
    **{"complex<f32>": "c8", "complex<f64>": "c16"},
}
ELEMENTS = [Element(name, code, np.dtype(_STORAGE[name])) for code, name in enumerate(_STORAGE)]
ELEMENT_NAMED = {element.name: element for element in ELEMENTS}
_BF16 = ELEMENT_NAMED["bf16"]
_ELEMENT_OF_FORMAT = {element.format: element for element in ELEMENTS}
_ELEMENT_OF_NUMPY = {element.storage: element for element in ELEMENTS if element is not _BF16}


def describe(shape: Sequence[int | None], dtype: str) -> str:
    """`6x16xi64`"""
    return "x".join([*("?" if size is None else str(size) for size in shape), dtype])


class DLPackArray:
    """A dense array that NumPy cannot hold: one of bf16, or one on a GPU.

    torch.from_dlpack takes it with no copy. numpy.asarray gives bf16 values as float32.
    """

    def __init__(self, exporter: Any, shape: Sequence[int], dtype: str) -> None:
        self._exporter = exporter
        self.shape = tuple(shape)
        self.dtype = dtype

    def __dlpack__(self, **options: Any) -> Any:
        # The values are ready, so no stream has to wait.
        return self._exporter.__dlpack__(**{**options, "stream": None})

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = self._exporter.__dlpack_device__()
        return kind, number

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if self.__dlpack_device__()[0] != _DLPACK_CPU:
            raise TypeError("NumPy cannot read a GPU's memory; use the ShardedArray's full()")
        if copy is False:
            raise ValueError("NumPy has no bf16, and so needs a copy")
        widened = to_host(self).bits.astype(np.uint32)
        widened <<= 16
        return np.asarray(widened.view(np.float32), dtype)

    def __repr__(self) -> str:
        return f"DLPackArray({describe(self.shape, self.dtype)})"


Dense: TypeAlias = NDArray[Any] | DLPackArray


class Host(NamedTuple):
    """An array in the host's memory, with any strides."""

    bits: NDArray[Any]
    element: Element

    def __str__(self) -> str:
        return describe(self.bits.shape, self.element.name)

    def export(self) -> Dense:
        """A view, as users get it."""
        bits, element = self
        if element is not _BF16:
            return bits
        strides = [stride // bits.itemsize for stride in bits.strides]
        view = _native.view_as_dlpack(bits.ctypes.data, bits.shape, strides, element.format, bits)
        return DLPackArray(view, bits.shape, element.name)


def view_host(
    address: int,
    shape: Sequence[int],
    element: Element,
    owner: object,
    strides: Sequence[int] | None = None,
) -> NDArray[Any]:
    if 0 in shape:
        return np.empty(shape, element.storage)
    return _native.view_as_numpy(address, shape, strides, element.storage_format, owner)


def find_gpu(array: Any) -> int | None:
    """The number of the CUDA device that holds the array, if one does."""
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (0, 0)
    return number if kind == _DLPACK_CUDA else None


def import_dlpack(array: Any, **options: Any) -> tuple[_native.Imported, Element]:
    # PyTorch exports only from the current GPU.
    torch = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(array, torch.Tensor) and array.is_cuda
    with torch.cuda.device(array.device) if torch and is_torch else contextlib.nullcontext():
        imported = _native.Imported(array.__dlpack__(max_version=(1, 1), **options))
    if imported.format not in _ELEMENT_OF_FORMAT:
        raise TypeError(f"vmesh has no element type for {getattr(array, 'dtype', type(array))}")
    return imported, _ELEMENT_OF_FORMAT[imported.format]


def to_host(array: Any, expected: Element | None = None) -> Host:
    """Copies only what is on a GPU, or not in this machine's byte order.

    A Python number becomes `expected`, if that is of its kind.
    """
    if not isinstance(array, np.ndarray) and hasattr(array, "__dlpack__"):
        return _from_dlpack(array)
    if type(array) in (bool, int, float, complex):
        storage = expected.storage if expected and expected is not _BF16 else type(array)
        array = np.asarray(array, np.result_type(array, storage))
    if not isinstance(array, np.ndarray | np.generic):
        raise TypeError(
            f"expected a NumPy array, or an array with __dlpack__, but got {type(array).__name__}"
        )
    bits = np.asarray(array)
    # The dtype that JAX and others add to NumPy.
    if bits.dtype.name == "bfloat16":
        return Host(bits.view(_BF16.storage), _BF16)
    if not bits.dtype.isnative:
        bits = bits.astype(bits.dtype.newbyteorder("="))
    if bits.dtype not in _ELEMENT_OF_NUMPY:
        raise TypeError(f"vmesh has no element type for {bits.dtype}")
    return Host(bits, _ELEMENT_OF_NUMPY[bits.dtype])


def _from_dlpack(array: Any) -> Host:
    is_on_host = array.__dlpack_device__()[0] == _DLPACK_CPU
    imported, element = import_dlpack(
        array, **{} if is_on_host else {"dl_device": (_DLPACK_CPU, 0)}
    )
    bits = view_host(imported.address, imported.shape, element, imported, imported.strides)
    if not imported.is_writable:
        bits.flags.writeable = False
    return Host(bits, element)
