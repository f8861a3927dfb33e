"""Views and in-place ops, in terms of values.

Tensors that share memory share a Buffer, which holds their base's current value. A write to a view
computes a new base, and the other views are taken from it again when they are next read.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.graph.nodes import Path, Var
from vmesh._torch.location import Location
from vmesh._torch.private import Argument, OpOverload, schema_of

aten = torch.ops.aten


class View(NamedTuple):
    """One view op, with its arguments but the tensor. It can be hashed."""

    op: OpOverload
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...] = ()
    #: Which result, of an op that gives a list.
    piece: int | None = None

    @staticmethod
    def of(op: OpOverload, args: Any, kwargs: Any, piece: int | None = None) -> View:
        frozen = tuple(tuple(arg) if isinstance(arg, list) else arg for arg in args[1:])
        return View(op, frozen, tuple(kwargs.items()), piece)

    def take(self, base: Tensor) -> Tensor:
        result = self.op(base, *self.args, **dict(self.kwargs))
        view: Tensor = result if self.piece is None else result[self.piece]
        return view

    def put(self, base: Tensor, new: Tensor) -> Tensor:
        """`base`, with `new` in place of this view of it."""
        packet = self.op.overloadpacket
        if self.op is aten.view.dtype:
            return new.view(base.dtype)
        if packet in _RESHAPES and new.numel() == base.numel():
            return new.reshape(base.shape)
        if packet in _INVERSES:
            return View(_INVERSES[packet] or self.op, self.args).take(new)
        if packet in _SCATTERS:
            return View(_SCATTERS[packet], (new, *self.args), self.kwargs).take(base)
        if packet is aten.permute:
            dims = [dim % base.ndim for dim in self.args[0]]
            return new.permute([dims.index(dim) for dim in range(base.ndim)])
        if self.piece is not None:
            return self._put_piece(base, new, self.piece)
        positions = self.take(torch.arange(base.numel()).view(base.shape)).reshape(-1)
        return base.reshape(-1).index_put((positions,), new.reshape(-1)).view(base.shape)

    def _put_piece(self, base: Tensor, new: Tensor, piece: int) -> Tensor:
        if self.op is aten.unbind.int:
            return base.select_scatter(new, self.args[0] if self.args else 0, piece)
        sizes, dim = (*self.args, 0)[:2]
        start = sizes * piece if isinstance(sizes, int) else sum(sizes[:piece])
        return base.slice_scatter(new, dim, start, start + new.shape[dim])


#: Views that are all of their base, as it is.
SAME_VALUE = (aten.alias.default, aten.detach.default, aten.lift_fresh.default)
_RESHAPES = (aten.view, aten._reshape_alias, aten.squeeze, aten.unsqueeze, aten.expand)
#: None stands for the op itself.
_INVERSES = {
    aten.t: None,
    aten.transpose: None,
    aten._conj: None,
    aten._neg_view: None,
    aten.view_as_real: aten.view_as_complex.default,
    aten.view_as_complex: aten.view_as_real.default,
}
_SCATTERS = {
    aten.select: aten.select_scatter.default,
    aten.slice: aten.slice_scatter.default,
    aten.diagonal: aten.diagonal_scatter.default,
}


@dataclass(eq=False)
class Buffer:
    value: Var
    #: The base's strides, which only as_strided can observe.
    strides: tuple[int, ...]
    #: The scopes that were open when it was made.
    born: Path
    #: Whether the function names its elements by where they lie in the caller's storage.
    is_addressed: bool = False
    #: Set while it is what a scope has taken of an argument.
    mirror: Mirror | None = None
    #: The mirror, of this buffer or of one of its mirrors, whose last write has not come back.
    written: Buffer | None = None
    #: Set once a scope has written it back: the memory that it was a part of.
    part_of: Buffer | None = None
    #: The value that it was made with.
    first: Var = field(init=False)

    def __post_init__(self) -> None:
        self.first = self.value

    @property
    def root(self) -> Buffer:
        return self.mirror.outer.buffer.root if self.mirror else self

    @property
    def is_dense(self) -> bool:
        sizes = sorted(zip(self.strides, self.value.type.shape, strict=True))
        span = sum((size - 1) * stride for stride, size in sizes) + 1
        return span == math.prod(self.value.type.shape) or 0 in self.value.type.shape

    def strided(self, tensor: Tensor) -> tuple[View, ...]:
        """The views that give the elements which `tensor`'s strides pick from this memory."""
        order = sorted(range(len(self.strides)), key=lambda dim: -self.strides[dim])
        geometry = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
        return View(aten.permute.default, (tuple(order),)), View(aten.as_strided.default, geometry)


@dataclass(eq=False)
class Place:
    """Where a traced tensor's elements are."""

    buffer: Buffer
    views: tuple[View, ...]
    #: The scopes that were open when the tensor was made.
    born: Path
    #: The tensor's value, for as long as the buffer holds `base`.
    value: Var | None = None
    base: Var | None = None
    #: Once known, a number for the tensor's dtype, shape and strides, and one with its offset too.
    geometry: tuple[int, int] | None = None

    def remember(self, value: Var) -> None:
        self.value, self.base = value, self.buffer.value

    @property
    def current(self) -> Var | None:
        if not self.views:
            return self.buffer.value
        return self.value if self.base is self.buffer.value else None


@dataclass(eq=False)
class Mirror:
    """Ties what a scope has taken of a tensor, such as one example, to that tensor's memory.

    Other arguments, and what the scope captures, may be views of the same memory. A write is
    carried out to it, and in again to them, only when one of those is next read.
    """

    outer: Place
    #: Take a value across the scope's boundary.
    enter: Callable[[Var], Var]
    exit: Callable[[Var], Var]
    #: The value of the outer buffer that this side agrees with.
    base: Var
    is_written: bool = False


class Write(NamedTuple):
    buffer: Buffer
    value: Var
    #: The scopes that were open.
    path: Path
    location: Location
    #: The number of the last node before it.
    after: int


def is_written(argument: Argument) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def written_arguments(op: OpOverload, args: Any, kwargs: Any) -> list[Any]:
    """What was passed for the arguments that `op` writes to. Each is a tensor, a list or None."""
    return [
        args[position] if position < len(args) else kwargs.get(argument.name)
        for position, argument in enumerate(schema_of(op).arguments)
        if is_written(argument)
    ]


def run_op(op: OpOverload, args: Any, kwargs: Any) -> list[Tensor]:
    """The tensors that a node of `op` stands for: its results, then copies of what it writes to."""
    if not schema_of(op).is_mutable:
        return leaves(Tensor, op(*args, **kwargs))
    args, kwargs = map_leaves(Tensor.clone, Tensor, (args, kwargs))
    return leaves(Tensor, (op(*args, **kwargs), written_arguments(op, args, kwargs)))


def with_defaults(op: OpOverload, args: Any) -> tuple[Any, ...]:
    """All the positional arguments, since a functional variant may lack their defaults."""
    omitted = schema_of(op).arguments[len(args) :]
    return (*args, *(argument.default_value for argument in omitted if not argument.kwarg_only))


@functools.cache
def functional_variant(op: OpOverload) -> OpOverload | None:
    """The op that takes the same inputs as `op`, and returns last what that would write."""

    def inputs(op: OpOverload) -> list[str]:
        return [str(argument.type) for argument in schema_of(op).arguments if not argument.is_out]

    name = schema_of(op).name.partition("::")[2]
    namespace = getattr(torch.ops, op.namespace)
    plain = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    for packet in (getattr(namespace, n, None) for n in (f"{plain}_functional", plain)):
        for overload in (getattr(packet, n) for n in packet.overloads()) if packet else ():
            if not schema_of(overload).is_mutable and inputs(overload) == inputs(op):
                return overload  # type: ignore[no-any-return]
    return None
