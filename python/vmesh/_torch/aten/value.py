"""A tensor in the program being built, with operators and methods in the manner of NumPy.

Nothing is promoted here: operands have one dtype, which a Python number takes too. Dims count
from 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import torch

from vmesh._torch.aten.syntax import (
    Number,
    Shape,
    TensorType,
    commas,
    format_dims,
    format_number,
    format_real,
)


class Writer(Protocol):
    """What can be asked of the Builder that made a value."""

    def op(
        self, text: str, operands: Sequence[Value], results: Sequence[TensorType]
    ) -> list[Value]: ...
    def full(self, shape: Sequence[int], number: Number, dtype: torch.dtype) -> Value: ...
    def arange(self, size: int) -> Value: ...
    def iota(self, shape: Sequence[int], dim: int) -> Value: ...
    def constant(self, tensor: torch.Tensor) -> Value: ...
    def check(self, condition: Value, witness: Value, message: str) -> None: ...


class Value:
    """It formats as its SSA name."""

    def __init__(self, builder: Writer, name: str, type_: TensorType) -> None:
        self.builder, self.name, self.type = builder, name, type_
        #: The value of every element, if that is known.
        self.splat: Number | None = None
        #: The step, if the elements are known to count up from zero in row-major order.
        self.step: int | None = None

    def __repr__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError("the elements of a value are not known while the program is built")

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def derive(
        self, text: str, shape: Sequence[int], *others: Value, dtype: torch.dtype | None = None
    ) -> Value:
        """The one result of the op `vmesh.{text}`, whose operands are this and `others`."""
        type_ = TensorType(tuple(shape), dtype or self.dtype)
        return self.builder.op(f"vmesh.{text}", [self, *others], [type_])[0]

    def like(self, other: Value | Number) -> Value:
        """`other` itself, or if it is a number, a scalar of this value's dtype."""
        return other if isinstance(other, Value) else self.builder.full((), other, self.dtype)

    def filled(self, number: Number) -> Value:
        return self.builder.full(self.shape, number, self.dtype)

    # Elementwise ops, whose operands broadcast.

    def apply(
        self,
        name: str,
        *others: Value | Number,
        dtype: torch.dtype | None = None,
        suffix: str = "",
    ) -> Value:
        operands = [self, *map(self.like, others)]
        shape = broadcast_shapes(*(operand.shape for operand in operands))
        text = f"{name} {commas(operands)} {suffix}".rstrip()
        return self.derive(text, shape, *operands[1:], dtype=dtype)

    def cast(self, dtype: torch.dtype) -> Value:
        if dtype == self.dtype:
            return self
        return self.apply("cast", dtype=dtype)

    def widen(self) -> Value:
        """f16 and bf16 as f32, in which PyTorch computes them."""
        return self.cast(widened(self.dtype))

    def compare(self, predicate: str, other: Value | Number) -> Value:
        return self.apply(f"compare {predicate}", other, dtype=torch.bool)

    def where(self, on_true: Value | Number, on_false: Value | Number) -> Value:
        """Selects by this condition. At least one side is a value."""
        model = on_true if isinstance(on_true, Value) else on_false
        assert isinstance(model, Value)
        return self.apply("select", model.like(on_true), model.like(on_false), dtype=model.dtype)

    def eq(self, other: Value | Number) -> Value:
        return self.compare("eq", other)

    def ne(self, other: Value | Number) -> Value:
        return self.compare("ne", other)

    def isnan(self) -> Value:
        return self.ne(self)

    def maximum(self, other: Value | Number) -> Value:
        return self.apply("max", other)

    def minimum(self, other: Value | Number) -> Value:
        return self.apply("min", other)

    @property
    def real(self) -> Value:
        return self.apply("real", dtype=self.dtype.to_real()) if self.dtype.is_complex else self

    @property
    def imag(self) -> Value:
        if not self.dtype.is_complex:
            return self.filled(0)
        return self.apply("imag", dtype=self.dtype.to_real())

    def conj(self) -> Value:
        return self.apply("conj") if self.dtype.is_complex else self

    def exp(self) -> Value:
        return self.apply("exp")

    def log(self) -> Value:
        return self.apply("log")

    def sqrt(self) -> Value:
        return self.apply("sqrt")

    def __add__(self, other: Value | Number) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Value | Number) -> Value:
        return self.apply("sub", other)

    def __mul__(self, other: Value | Number) -> Value:
        return self.apply("mul", other)

    def __truediv__(self, other: Value | Number) -> Value:
        return self.apply("div", other)

    def __floordiv__(self, other: Value | Number) -> Value:
        return self.apply("floor_div", other)

    def __mod__(self, other: Value | Number) -> Value:
        return self.apply("remainder", other)

    def __and__(self, other: Value | Number) -> Value:
        return self.apply("and", other)

    def __or__(self, other: Value | Number) -> Value:
        return self.apply("or", other)

    def __xor__(self, other: Value | Number) -> Value:
        return self.apply("xor", other)

    def __radd__(self, other: Value | Number) -> Value:
        return self.like(other) + self

    def __rsub__(self, other: Value | Number) -> Value:
        return self.like(other) - self

    def __rmul__(self, other: Value | Number) -> Value:
        return self.like(other) * self

    def __rtruediv__(self, other: Value | Number) -> Value:
        return self.like(other) / self

    def __lt__(self, other: Value | Number) -> Value:
        return self.compare("lt", other)

    def __le__(self, other: Value | Number) -> Value:
        return self.compare("le", other)

    def __gt__(self, other: Value | Number) -> Value:
        return self.compare("gt", other)

    def __ge__(self, other: Value | Number) -> Value:
        return self.compare("ge", other)

    def __neg__(self) -> Value:
        return self.apply("neg")

    def __abs__(self) -> Value:
        return self.apply("abs", dtype=self.dtype.to_real())

    def __invert__(self) -> Value:
        return self.apply("not")

    # Shapes.

    def reshape(self, shape: Sequence[int]) -> Value:
        shape = tuple(shape)
        if shape == self.shape:
            return self
        result = self.derive(f"reshape {self}", shape)
        result.splat, result.step = self.splat, self.step
        return result

    def broadcast(self, shape: Sequence[int], dims: Sequence[int]) -> Value:
        """Dim `i` becomes dim `dims[i]` of `shape`, and is stretched if its size is one."""
        if tuple(shape) == self.shape and list(dims) == list(range(self.ndim)):
            return self
        result = self.derive(f"broadcast {self} dims = {format_dims(dims)}", shape)
        result.splat = self.splat
        return result

    def expand(self, shape: Sequence[int]) -> Value:
        return self.broadcast(shape, range(len(shape) - self.ndim, len(shape)))

    def permute(self, dims: Sequence[int]) -> Value:
        shape = [self.shape[dim] for dim in dims]
        return self.broadcast(shape, [list(dims).index(dim) for dim in range(self.ndim)])

    def move_dim(self, dim: int, to: int) -> Value:
        order = [other for other in range(self.ndim) if other != dim]
        order.insert(to, dim)
        return self.permute(order)

    def unsqueeze(self, dim: int) -> Value:
        return self.reshape((*self.shape[:dim], 1, *self.shape[dim:]))

    def squeeze(self, dim: int) -> Value:
        return self.reshape(self.shape[:dim] + self.shape[dim + 1 :])

    def resized(self, dim: int, size: int) -> Shape:
        return (*self.shape[:dim], size, *self.shape[dim + 1 :])

    def along(self, name: str, dim: int, attributes: str = "", size: int | None = None) -> Value:
        """The op `name %x dim = ... attributes`, which gives that dim a new `size`."""
        size = self.shape[dim] if size is None else size
        return self.derive(
            f"{name} {self} dim = {dim} {attributes}".rstrip(), self.resized(dim, size)
        )

    def positions(self, dim: int) -> Value:
        """The indices along `dim`, in a shape that broadcasts to this value's."""
        return self.builder.iota((self.shape[dim], *(1,) * (self.ndim - dim - 1)), 0)

    def slice(self, dim: int, start: int, count: int, step: int = 1) -> Value:
        if count == self.shape[dim]:
            return self
        if count == 0:
            return self.builder.full(self.resized(dim, 0), 0, self.dtype)
        return self.along("slice", dim, f"start = {start} step = {step if count > 1 else 1}", count)

    def at(self, dim: int, index: int) -> Value:
        return self.slice(dim, index, 1).squeeze(dim)

    def pad(self, dim: int, low: int, high: int, number: Number = 0) -> Value:
        """A negative amount cuts elements off."""
        shape = self.resized(dim, self.shape[dim] + low + high)
        count = self.shape[dim] + min(low, 0) + min(high, 0)
        if count <= 0:
            return self.builder.full(shape, number, self.dtype)
        kept = self.slice(dim, max(-low, 0), count)
        if kept.shape == shape:
            return kept
        if self.dtype.is_complex and number != 0:
            real = kept.real.pad(dim, max(low, 0), max(high, 0), number.real)
            imag = kept.imag.pad(dim, max(low, 0), max(high, 0), number.imag)
            return real.apply("complex", imag, dtype=self.dtype)
        fill = format_number(number, self.dtype.to_real())
        amounts = f"low = {max(low, 0)} high = {max(high, 0)} value = {fill}"
        return kept.along("pad", dim, amounts, shape[dim])

    def unfold(self, dim: int, size: int, step: int = 1, dilation: int = 1) -> Value:
        count = (self.shape[dim] - dilation * (size - 1) - 1) // step + 1
        text = f"unfold {self} dim = {dim} size = {size} step = {step} dilation = {dilation}"
        return self.derive(text, (*self.resized(dim, count), size))

    # Reductions.

    def reduce(self, combiner: str, dims: Sequence[int], keepdim: bool = False) -> Value:
        if not dims:
            return self
        text = f"reduce {combiner} {self} dims = {format_dims(sorted(dims))}"
        result = self.derive(text, reduced_shape(self.shape, dims, keepdim=False))
        return result.reshape(reduced_shape(self.shape, dims, keepdim))

    def scan(self, combiner: str, dim: int) -> Value:
        return self.along(f"scan {combiner}", dim)

    def sum(self, dims: Sequence[int], keepdim: bool = False) -> Value:
        return self.reduce("sum", dims, keepdim)

    def mean(self, dims: Sequence[int], keepdim: bool = False) -> Value:
        return self.reduce("avg", dims, keepdim)

    def var_mean(self, dims: Sequence[int], correction: float) -> list[Value]:
        """Both keep the dims."""
        kept = TensorType(reduced_shape(self.shape, dims, keepdim=False), self.dtype)
        settings = f"dims = {format_dims(sorted(dims))} correction = {format_real(correction)}"
        moments = self.builder.op(f"vmesh.var_mean {self} {settings}", [self], [kept, kept])
        return [x.reshape(reduced_shape(self.shape, dims, keepdim=True)) for x in moments]


def concat(values: Sequence[Value], dim: int) -> Value:
    parts = [value for value in values if value.shape[dim]] or values[:1]
    if len(parts) == 1:
        return parts[0]
    shape = parts[0].resized(dim, sum(part.shape[dim] for part in parts))
    return parts[0].derive(f"concat {commas(parts)} dim = {dim}", shape, *parts[1:])


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def reduced_shape(shape: Shape, dims: Sequence[int], keepdim: bool) -> Shape:
    return tuple(
        1 if d in dims else size for d, size in enumerate(shape) if keepdim or d not in dims
    )


def broadcast_shapes(*shapes: Shape) -> Shape:
    ndim = max(map(len, shapes))
    columns = zip(*((1,) * (ndim - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)
