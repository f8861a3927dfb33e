"""Views, which are plain values here, and the ops that write a view back into its base."""

import itertools
from collections.abc import Callable, Sequence

import torch

from vmesh._torch.aten.arguments import with_dim
from vmesh._torch.aten.registry import Call, Function, aten, require, rule
from vmesh._torch.aten.tables import Access, slices
from vmesh._torch.aten.value import Value
from vmesh._torch.aten.windows import Sliding

Bound = int | None


def view_rule(*names: str) -> Callable[[Function], Function]:
    """The rule of some views, and of their copying forms."""
    return rule(
        *(getattr(aten, name + suffix) for name in names for suffix in ("", "_copy")),
        takes_complex=True,
    )


@view_rule("alias", "detach", "lift_fresh", "squeeze", "unsqueeze", "_reshape_alias")
@rule(aten.clone, aten.lift, aten._unsafe_view, aten._reshape_copy, takes_complex=True)
@rule(aten.view.default, aten.view_copy.default, takes_complex=True)
def reshape(call: Call, x: Value, *shape: object) -> Value:
    return x.reshape(call.shape)


@rule(aten.view.dtype, aten.view_copy.dtype)
def view_dtype(call: Call, x: Value, dtype: torch.dtype) -> Value:
    is_same_bits = x.dtype.itemsize == dtype.itemsize and not any(
        each.is_floating_point or each == torch.bool for each in (x.dtype, dtype)
    )
    require(is_same_bits or x.dtype == dtype, "vmesh cannot reinterpret these bits")
    return x.cast(dtype)


@rule(aten.copy.default, takes_complex=True)
def copy(call: Call, old: Value, x: Value, non_blocking: bool = False) -> Value:
    return stretch(call.convert(x), call.shape)


def stretch(x: Value, shape: Sequence[int]) -> Value:
    """Broadcasts as an assignment does, which also drops leading dims of size one."""
    return x.reshape(x.shape[max(x.ndim - len(shape), 0) :]).expand(shape)


@view_rule("expand")
def expand(call: Call, x: Value, shape: object, implicit: bool = False) -> Value:
    return x.expand(call.shape)


@view_rule("permute")
def permute(call: Call, x: Value, dims: Sequence[int]) -> Value:
    return x.permute([dim % x.ndim for dim in dims])


@view_rule("transpose", "t")
def transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    dims = list(range(x.ndim))
    if dims:
        dims[first], dims[second] = dims[second], dims[first]
    return x.permute(dims)


# Slices.


@view_rule("slice")
def slice_(
    call: Call, x: Value, dim: int = 0, start: Bound = None, end: Bound = None, step: int = 1
) -> Value:
    taken = range(x.shape[dim])[start:end:step]
    return x.slice(dim % x.ndim, taken.start, len(taken), step)


@rule(aten.narrow_copy, takes_complex=True)
def narrow(call: Call, x: Value, dim: int, start: int, length: int) -> Value:
    return x.slice(dim % x.ndim, start % x.shape[dim], length)


@view_rule("split", "split_with_sizes")
@rule(aten.unsafe_split, aten.unsafe_split_with_sizes, takes_complex=True)
def split(call: Call, x: Value, sizes: object, dim: int = 0) -> list[Value]:
    counts = [type_.shape[dim] for type_ in call.results if type_]
    starts = itertools.accumulate(counts, initial=0)
    return [
        x.slice(dim % x.ndim, start, count) for start, count in zip(starts, counts, strict=False)
    ]


@view_rule("unbind")
def unbind(call: Call, x: Value, dim: int = 0) -> list[Value]:
    return [x.at(dim % x.ndim, index) for index in range(x.shape[dim])]


@view_rule("select")
def select(call: Call, x: Value, dim: int, index: int) -> Value:
    return x.at(dim % x.ndim, index % x.shape[dim])


@rule(aten.slice_scatter, takes_complex=True)
def slice_scatter(
    call: Call,
    x: Value,
    new: Value,
    dim: int = 0,
    start: Bound = None,
    end: Bound = None,
    step: int = 1,
) -> Value:
    dim, new = dim % x.ndim, call.convert(new)
    taken = range(x.shape[dim])[start:end:step]
    if len(taken) in (0, x.shape[dim]):
        return new if taken else x
    if step > 1 and len(taken) > 1:
        places = call.builder.arange(len(taken)) * step + taken.start
        return slices(x, dim, places, unchecked=True).write(new)
    low, high = taken.start, taken.start + len(taken)
    if x.splat is not None:
        return new.pad(dim, low, x.shape[dim] - high, x.splat)
    inside = (x.positions(dim) >= low) & (x.positions(dim) < high)
    return inside.where(new.pad(dim, low, x.shape[dim] - high), x)


@rule(aten.select_scatter, takes_complex=True)
def select_scatter(call: Call, x: Value, new: Value, dim: int, index: int) -> Value:
    dim, new = dim % x.ndim, call.convert(new)
    return x.positions(dim).eq(index % x.shape[dim]).where(new.unsqueeze(dim), x)


@rule(aten.slice_backward, takes_complex=True)
def slice_backward(call: Call, grad: Value, shape: object, *where: int) -> Value:
    return slice_scatter(call, call.full(0), grad, *where)


@rule(aten.select_backward, takes_complex=True)
def select_backward(call: Call, grad: Value, shape: object, dim: int, index: int) -> Value:
    return select_scatter(call, call.full(0), grad, dim, index)


# Windows and diagonals.


@view_rule("unfold")
def unfold(call: Call, x: Value, dim: int, size: int, step: int) -> Value:
    x, dim = with_dim(x, dim)
    return x.unfold(dim, size, step).reshape(call.shape)


@rule(aten.unfold_backward, takes_complex=True)
def unfold_backward(
    call: Call, grad: Value, shape: object, dim: int, size: int, step: int
) -> Value:
    if size == 0 or not call.shape:
        return grad.reshape(()) if size else call.full(0)
    return Sliding(dim % len(call.shape), size, step).fold(grad, call.shape[dim])


def diagonal_of(x: Value, offset: int, rows: int, columns: int) -> Access:
    starts = {rows % x.ndim: max(-offset, 0), columns % x.ndim: max(offset, 0)}
    along = x.builder.arange(max(min(x.shape[dim] - at for dim, at in starts.items()), 0))
    coordinates = [along + at if at else along for _, at in sorted(starts.items())]
    others = itertools.count()
    table_dims = [None if dim in starts else next(others) for dim in range(x.ndim)]
    return Access(x, coordinates, table_dims, [x.ndim - 2], unchecked=True)


@view_rule("diagonal")
def diagonal(call: Call, x: Value, offset: int = 0, rows: int = 0, columns: int = 1) -> Value:
    return diagonal_of(x, offset, rows, columns).read()


@rule(aten.diagonal_scatter, takes_complex=True)
def diagonal_scatter(
    call: Call, x: Value, new: Value, offset: int = 0, rows: int = 0, columns: int = 1
) -> Value:
    return diagonal_of(x, offset, rows, columns).write(call.convert(new))


@rule(aten.diagonal_backward, takes_complex=True)
def diagonal_backward(call: Call, grad: Value, shape: object, *where: int) -> Value:
    return diagonal_scatter(call, call.full(0), grad, *where)


@rule(aten.diag_embed, takes_complex=True)
def diag_embed(call: Call, x: Value, offset: int = 0, rows: int = -2, columns: int = -1) -> Value:
    return diagonal_scatter(call, call.full(0), x, offset, rows, columns)
