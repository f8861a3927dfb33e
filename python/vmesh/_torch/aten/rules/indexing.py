"""Reading and writing at computed indices. Negative ones wrap only where PyTorch's do."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import torch

from vmesh._torch.aten.arguments import identity, with_dim, wrap_index
from vmesh._torch.aten.registry import Call, NoTranslation, Operand, aten, require, rule
from vmesh._torch.aten.rules.arithmetic import scaled
from vmesh._torch.aten.rules.views import stretch
from vmesh._torch.aten.tables import Access, count_reached, elements, slices, unravel
from vmesh._torch.aten.value import Value, broadcast_shapes, concat

Indices = Sequence[Value | None]

COMBINERS: dict[str | None, str] = {
    None: "",
    "add": "sum",
    "sum": "sum",
    "mean": "sum",
    "multiply": "prod",
    "prod": "prod",
    "amax": "max",
    "amin": "min",
}


def combine(access: Access, updates: Value, how: str | None, include_self: bool = True) -> Value:
    """Writes as the `reduce` argument of PyTorch's scatters says."""
    if how == "mean":  # The total may be too large for f16, though the mean is not.
        access, updates = replace(access, table=access.table.widen()), updates.widen()
    combiner, table = COMBINERS[how], access.table
    if not include_self:
        access = replace(access, table=access.write(table.like(identity(combiner, table.dtype))))
    result = access.write(updates, combiner)
    if how != "mean":
        return result
    require(table.dtype != torch.bool, "booleans have no mean")
    counts = table.builder.full(table.shape, include_self, torch.int64)
    counts = replace(access, table=counts).write(counts.like(1), "sum").maximum(1)
    if table.dtype.is_floating_point:
        return result / counts.cast(table.dtype)
    return (result.cast(torch.int64) // counts).cast(table.dtype)


# NumPy's advanced indexing.


def is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def advanced(x: Value, indices: Indices) -> Access:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    require(given and not any(map(is_mask, indices)), "a mask picks a number of elements")
    shape = broadcast_shapes(*(index.shape for index in given.values()))
    coordinates = [wrap_index(index, x.shape[dim]).expand(shape) for dim, index in given.items()]
    # The indices' dims stand in their place if they are neighbours, and otherwise come first.
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = itertools.chain(range(first), itertools.count(first + len(shape)))
    table_dims = [None if dim in given else next(others) for dim in range(x.ndim)]
    return Access(x, coordinates, table_dims, range(first, first + len(shape)))


@rule(aten.index.Tensor, aten._unsafe_index.Tensor, takes_complex=True)
def index(call: Call, x: Value, indices: Indices) -> Value:
    return advanced(x, indices).read()


@rule(aten.index_put, aten._unsafe_index_put, aten._index_put_impl, takes_complex=True)
def index_put(
    call: Call, x: Value, indices: Indices, new: Value, adds: bool = False, unsafe: bool = False
) -> Value:
    new = call.convert(new)
    if any(map(is_mask, indices)):
        return put_under_mask(x, indices, new, adds)
    access = advanced(x, indices)
    return access.write(stretch(new, access.shape), "sum" if adds else "")


def put_under_mask(x: Value, indices: Indices, new: Value, adds: bool) -> Value:
    """`x[mask] = new` is a select, if every chosen place gets the same."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    dim, mask = given[0]
    after = x.ndim - dim - mask.ndim
    is_uniform = new.ndim <= after or new.shape[-after - 1] == 1
    require(len(given) == 1 and is_uniform, "a mask picks a number of elements")
    new = new.reshape((1,) * (dim + 1 + after - new.ndim) + new.shape)
    new = new.reshape(new.shape[: -after - 1] + (1,) * mask.ndim + new.shape[new.ndim - after :])
    mask = mask.cast(torch.bool).reshape(mask.shape + (1,) * after)
    return mask.where(x + new if adds else new, x).reshape(x.shape)


def count_before(mask: Value) -> Value:
    """For each true element, how many come before it in row-major order."""
    return mask.reshape((mask.numel,)).cast(torch.int64).scan("sum", 0).reshape(mask.shape) - 1


@rule(aten.masked_scatter, takes_complex=True)
def masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    mask = mask.expand(call.shape)
    before = count_before(mask)
    call.builder.check(before < source.numel, before, "masked_scatter's source has no element {}")
    return mask.where(slices(source.reshape((source.numel,)), 0, before, unchecked=True).read(), x)


@rule(aten.masked_scatter_backward, takes_complex=True)
def masked_scatter_backward(call: Call, grad: Value, mask: Value, shape: object) -> Value:
    mask, zeros = mask.expand(grad.shape), call.full(0)
    places = mask.where(count_before(mask), -1)
    flat = slices(zeros.reshape((zeros.numel,)), 0, places, unchecked=True).write(grad, "sum")
    return flat.reshape(call.shape)


@rule(aten.nonzero_static)
def nonzero_static(call: Call, x: Value, size: int, fill_value: int = -1) -> Value:
    require(x.numel, "its rule is for tensors with elements")
    # The place of the nth is the number of places up to which there are at most n.
    places = count_reached(count_before(x.ne(0)) + 1, size)
    coordinates = concat([each.unsqueeze(1) for each in unravel(places, x.shape)], 1)
    return (places < x.numel).unsqueeze(1).where(coordinates, fill_value)


# Whole slices, by a vector of indices.


def slices_at(x: Value, dim: int, index: Value) -> Access:
    return slices(*with_dim(x, dim), index.reshape((index.numel,)))


@rule(aten.index_select, takes_complex=True)
def index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    return slices_at(x, dim, index).read().reshape(call.shape)


@rule(aten.index_reduce)
def index_reduce(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    new: Value,
    how: str | None,
    include_self: bool = True,
) -> Value:
    access = slices_at(x, dim, index)
    return combine(access, new.reshape(access.shape), how, include_self).reshape(call.shape)


@rule(aten.index_add, takes_complex=True)
def index_add(
    call: Call, x: Value, dim: int, index: Value, new: Value, alpha: Operand = 1
) -> Value:
    return index_reduce(call, x, dim, index, call.convert(scaled(call, new.widen(), alpha)), "sum")


@rule(aten.index_copy, takes_complex=True)
def index_copy(call: Call, x: Value, dim: int, index: Value, new: Value) -> Value:
    return index_reduce(call, x, dim, index, new, None)


@rule(aten.index_fill, takes_complex=True)
def index_fill(call: Call, x: Value, dim: int, index: Value, fill: Operand) -> Value:
    x, dim = with_dim(x, dim)
    access = slices_at(x, dim, wrap_index(index, x.shape[dim]))
    return access.write(call.convert(fill)).reshape(call.shape)


# Single elements.


def elements_at(x: Value, dim: int, index: Value) -> Access:
    return elements(*with_dim(x, dim), with_dim(index, 0)[0].cast(torch.int64))


@rule(aten.gather, takes_complex=True)
def gather(call: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    return elements_at(x, dim, index).read().reshape(call.shape)


@rule(aten.scatter, aten.scatter_reduce, takes_complex=True)
def scatter(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    new: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    if index.numel == 0:
        return x
    if x.dtype.is_complex and reduce not in (None, "add", "sum"):
        raise NoTranslation("its rule only adds complex numbers")
    access, new = elements_at(x, dim, index), call.convert(new)
    for each in range(new.ndim):
        new = new.slice(each, 0, access.shape[each])
    return combine(access, new, reduce, include_self).reshape(call.shape)


@rule(aten.scatter_add, takes_complex=True)
def scatter_add(call: Call, x: Value, dim: int, index: Value, new: Value) -> Value:
    return scatter(call, x, dim, index, new, "sum")


def flat_elements(x: Value, index: Value) -> Access:
    x, _ = with_dim(x, 0)
    index = wrap_index(index, x.numel)
    message = f"index {{}} is out of range for a tensor of {x.numel} elements"
    x.builder.check((index >= 0) & (index < x.numel), index, message)
    return slices(x, 0, *unravel(index, x.shape), unchecked=True)


@rule(aten.take, takes_complex=True)
def take(call: Call, x: Value, index: Value) -> Value:
    return flat_elements(x, index).read()


@rule(aten.put.default, takes_complex=True)
def put(call: Call, x: Value, index: Value, new: Value, adds: bool = False) -> Value:
    result = flat_elements(x, index).write(new.reshape(index.shape), "sum" if adds else "")
    return result.reshape(call.shape)


@rule(aten.repeat_interleave.Tensor)
def repeat_interleave(call: Call, repeats: Value, output_size: int | None = None) -> Value:
    repeats = repeats.cast(torch.int64)
    call.builder.check(repeats >= 0, repeats, "repeat_interleave cannot make {} copies")
    total, size = repeats.sum([0]), call.shape[0]
    call.builder.check(total.eq(size), total, f"the repeats add up to {{}}, not output_size={size}")
    return count_reached(repeats.scan("sum", 0), size).cast(call.dtype)
