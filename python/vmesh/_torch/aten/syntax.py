"""How types, numbers, strings and locations are written in MLIR."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Number = bool | int | float | complex
Shape = tuple[int, ...]

ELEMENT_TYPES = {
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
}


@dataclass(frozen=True)
class TensorType:
    """A global tensor type. `sharding`, as in "@mesh, [shard(0)]", makes it a `!vmesh.tensor`."""

    shape: Shape
    dtype: torch.dtype
    sharding: str | None = None

    @staticmethod
    def of(tensor: torch.Tensor) -> "TensorType":
        return TensorType(tuple(tensor.shape), tensor.dtype)

    def __str__(self) -> str:
        if self.dtype not in ELEMENT_TYPES:
            raise TypeError(f"vmesh has no tensors of {self.dtype}; convert with .to(dtype)")
        body = "".join(f"{size}x" for size in self.shape) + ELEMENT_TYPES[self.dtype]
        return f"!vmesh.tensor<{body}, {self.sharding}>" if self.sharding else f"tensor<{body}>"


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def format_dims(dims: Iterable[int | None]) -> str:
    return f"[{commas('none' if dim is None else dim for dim in dims)}]"


def format_string(text: str) -> str:
    def escape(byte: int) -> str:
        return chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"

    return '"' + "".join(map(escape, text.encode(errors="replace"))) + '"'


@functools.lru_cache(maxsize=1024)
def format_location(file: str, line: int) -> str:
    return f"loc({format_string(file)}:{line}:1)"


def format_real(number: float) -> str:
    text = repr(float(number))
    # MLIR reads a float only if it has a point.
    return text.replace("e", ".0e") if math.isfinite(number) and "." not in text else text


def format_number(number: Number, dtype: torch.dtype) -> str:
    """`number` as an element of a real `dtype`. Integers wrap, as a cast does."""
    if dtype == torch.bool:
        return "true" if number else "false"
    if dtype.is_floating_point:
        return format_real(number.real)
    limits = torch.iinfo(dtype)
    whole = int(number.real) if math.isfinite(number.real) else limits.min
    return str((whole - limits.min) % (1 << limits.bits) + limits.min)


def format_elements(tensor: torch.Tensor) -> str:
    """The `dense<...>` attribute that holds the bits of a tensor which is not empty."""
    if tensor.dtype == torch.bool:
        return f"dense<{_format_booleans(tensor.tolist())}>"
    dense = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
    dense.view(tensor.shape).copy_(tensor.detach())
    return f'dense<"0x{dense.view(torch.uint8).numpy().tobytes().hex()}">'


def _format_booleans(nested: bool | Sequence[Any]) -> str:
    if isinstance(nested, bool):
        return format_number(nested, torch.bool)
    return f"[{commas(map(_format_booleans, nested))}]"
