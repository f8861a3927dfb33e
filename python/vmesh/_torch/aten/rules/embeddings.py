"""Embeddings, bags of them, and their gradients."""

import math

import torch

from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.tables import count_reached, elements, slices
from vmesh._torch.aten.value import Value

SUM, MEAN, MAX = range(3)


def look_up(table: Value, ids: Value) -> Value:
    return table.derive(f"embedding {table}, {ids}", (*ids.shape, table.shape[1]), ids)


@rule(aten.embedding, takes_complex=True)
def embedding(call: Call, table: Value, ids: Value, *for_gradients: object) -> Value:
    return look_up(table, ids)


@rule(aten.embedding_dense_backward)
def embedding_backward(
    call: Call, grad: Value, ids: Value, rows: int, padding: int, scale_by_frequency: bool
) -> Value:
    grad, ids = grad.widen(), ids.cast(torch.int64)
    if scale_by_frequency:
        counts = slices(call.builder.full((rows,), 0, grad.dtype), 0, ids).write(
            grad.like(1), "sum"
        )
        grad = grad / slices(counts, 0, ids).read().unsqueeze(ids.ndim)
    if padding >= 0:
        ids = ids.eq(padding).where(-1, ids)
    zeros = call.builder.full(call.shape, 0, grad.dtype)
    return slices(zeros, 0, ids, unchecked=True).write(grad, "sum")


class Bags:
    """Which of a vector of ids belong together."""

    def __init__(self, ids: Value, offsets: Value, count: int, padding: int) -> None:
        self.count, self.length = count, ids.numel
        self.counted = ids.ne(padding) if padding >= 0 else None
        # A matrix of ids arrives flattened. Its bags are then a dim, which can stay split.
        self.size = offsets.step if offsets.step and offsets.step * count == ids.numel else None
        self.bag_of = count_reached(offsets, ids.numel) - 1

    def reduce(self, x: Value, combiner: str, nothing: float) -> Value:
        """Combines the slices of `x` that belong to each bag."""
        if self.counted is not None:
            x = self.counted.reshape((self.length, *(1,) * (x.ndim - 1))).where(x, nothing)
        if self.size:
            return x.reshape((self.count, self.size, *x.shape[1:])).reduce(combiner, [1])
        start = x.builder.full(x.resized(0, self.count), nothing, x.dtype)
        return slices(start, 0, self.bag_of, unchecked=True).write(x, combiner)

    def spread(self, x: Value) -> Value:
        """For each id, its bag's slice of `x`."""
        if self.size:
            copies = x.broadcast((self.count, self.size, x.shape[1]), [0, 2])
            return copies.reshape(x.resized(0, self.length))
        return slices(x, 0, self.bag_of, unchecked=True).read()

    def sizes(self) -> Value:
        return self.reduce(self.bag_of.filled(1), "sum", 0)


@rule(aten._embedding_bag, aten._embedding_bag_forward_only)
def embedding_bag(
    call: Call,
    table: Value,
    ids: Value,
    offsets: Value,
    scale_by_frequency: bool = False,
    mode: int = SUM,
    sparse: bool = False,
    weights: Value | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> list[Value | None]:
    require(ids.ndim == 1 and ids.numel, "its rule takes a vector of ids")
    bags = Bags(ids, offsets, call.shape[0], padding)
    rows, sizes = look_up(table, ids).widen(), bags.sizes().unsqueeze(1)
    if weights is not None:
        rows = rows * weights.widen().unsqueeze(1)
    # Only the gradient reads the other results, and its rule needs none but the last.
    others = call.zeros()[1:]
    if mode != MAX:
        total = bags.reduce(rows, "sum", 0)
        return [total / sizes.maximum(1).cast(total.dtype) if mode == MEAN else total, *others]
    best = bags.reduce(rows, "max", -math.inf)
    is_best = rows.eq(bags.spread(best))
    first = bags.reduce(is_best.where(rows.positions(0), ids.numel), "min", ids.numel)
    winners = slices(ids, 0, first, unchecked=True).read()
    return [sizes.eq(0).where(0, best), *others[:2], winners]


@rule(aten._embedding_bag_backward)
def embedding_bag_backward(
    call: Call,
    grad: Value,
    ids: Value,
    offsets: Value,
    bag_of: Value,
    bag_sizes: Value,
    winners: Value,
    rows: int,
    scale_by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    padding: int = -1,
) -> Value:
    if sparse or scale_by_frequency:
        # The fallback would read results of the forward op that its rule leaves at zero.
        raise NotImplementedError(
            "vmesh has no gradient for embedding_bag with sparse or scale_grad_by_freq; "
            "leave them off, or use embedding and sum"
        )
    grad, bags = grad.widen(), Bags(ids, offsets, grad.shape[0], padding)
    sizes = bags.sizes().unsqueeze(1)
    if mode == MAX:
        zeros = call.builder.full(call.shape, 0, grad.dtype)
        return elements(zeros, 0, sizes.eq(0).where(-1, winners), unchecked=True).write(grad, "sum")
    each = bags.spread(grad / sizes.maximum(1).cast(grad.dtype) if mode == MEAN else grad)
    if weights is not None:
        each = each * weights.widen().unsqueeze(1)
    return embedding_backward(call, each, ids, rows, padding, False)


@rule(aten._embedding_bag_per_sample_weights_backward)
def embedding_bag_weights_backward(
    call: Call,
    grad: Value,
    table: Value,
    ids: Value,
    offsets: Value,
    bag_of: Value,
    mode: int,
    padding: int = -1,
) -> Value:
    each = Bags(ids, offsets, grad.shape[0], padding).spread(grad.widen())
    return ids.eq(padding).where(0, (each * look_up(table, ids).widen()).sum([1]))
