"""What each op needs, so that no padding reaches a real element or fails a check.

Padding may hold anything. An op that sums over it is given zeros there, and one that goes by
positions is given the real ones. An op with no rule cannot be padded.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vmesh._torch.aten import TensorType, Value
from vmesh._torch.aten.arguments import Dims, identity, reduced_dims
from vmesh._torch.aten.syntax import Number
from vmesh._torch.aten.tables import slices
from vmesh._torch.aten.value import concat, widened
from vmesh._torch.emission.padding.extents import CannotPad, Extents, Padded, cuts_of
from vmesh._torch.graph.sizes import Size, product, varies

Results = Sequence[Value]


@dataclass
class Op:
    """What a rule has beside the op's arguments, in which a tensor is a Padded."""

    extents: Extents
    #: Emits the op for the padded sizes. It takes new values for its first arguments.
    run: Callable[..., Results]
    #: Of the first result.
    sizes: tuple[Size, ...]
    type: TensorType
    options: Any

    def zeroed(self, x: Padded, dims: Sequence[int] | None = None) -> Value:
        return self.extents.filled(x, 0, dims)


RULES: dict[str, Callable[..., Results]] = {}
#: The ops whose result may be the first of a size.
RESHAPES = ("view", "_unsafe_view", "_reshape_alias", "view_copy", "_reshape_copy")
# PyTorch's numbers for the reductions of a loss.
_MEAN, _SUM = 1, 2


def rule(names: str) -> Callable[[Callable[..., Results]], Callable[..., Results]]:
    def register(function: Callable[..., Results]) -> Callable[..., Results]:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _require(condition: object, what: str) -> None:
    if not condition:
        raise CannotPad(what)


@rule("""
    alias detach clone copy _to_copy expand permute t transpose squeeze unsqueeze stack fill zero
    zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full scalar_tensor empty
    empty_like new_empty empty_strided new_empty_strided empty_permuted view_as_real
    view_as_complex complex _conj _neg_view masked_fill native_dropout_backward threshold_backward
    _assert_async unbind rsub gelu silu bitwise_and __and__ __or__ __lshift__ __rshift__
""")
def elementwise(op: Op, *_: Any, **__: Any) -> Results:
    return op.run()


@rule("smooth_l1_loss_backward soft_margin_loss_backward")
def loss_backward(op: Op, gradient: Padded, x: Padded, y: Padded, how: int, *rest: Any) -> Results:
    if how != _MEAN:
        return op.run()
    count = op.extents.real(product(*op.sizes)).cast(widened(op.type.dtype))
    return op.run((gradient.value.widen() / count).cast(op.type.dtype), x, y, _SUM)


@rule("div floor_divide remainder fmod")
def divide(op: Op, x: Any, y: Any, **_: Any) -> Results:
    is_checked = isinstance(y, Padded) and not y.value.dtype.is_floating_point
    return op.run(x, op.extents.filled(y, 1)) if is_checked else op.run()


# Shapes and positions.


@rule(" ".join(RESHAPES))
def reshape(op: Op, x: Padded, *_: Any) -> Results:
    _require(x.value.dtype == op.type.dtype, "a view as another dtype")
    return [op.extents.reshaped(x, op.sizes)]


@rule("arange eye")
def count(op: Op, *_: Any, **__: Any) -> Results:
    op.extents.need_order(*op.sizes)
    return op.run()


@rule("tril triu")
def triangle(op: Op, *_: Any) -> Results:
    op.extents.need_order(*op.sizes[-2:])
    return op.run()


@rule("cumsum cumprod cummax cummin logcumsumexp _logcumsumexp")
def running(op: Op, x: Padded, dim: int, **_: Any) -> Results:
    op.extents.need_order(*(x.sizes[n] for n in x.varying([dim])))
    return op.run()


def _first_of(size: int, start: int | None) -> int:
    return range(size)[start:].start


def _is_from_front(start: Any) -> bool:
    return start is None or (not varies(start) and start >= 0)


def _taken(op: Op, x: Padded, dim: int, start: Any, count: Size, step: int = 1) -> Value:
    extents, dim = op.extents, dim % len(x.sizes)
    extents.need_order(x.sizes[dim], count)
    first = extents.scalar(_first_of, x.sizes[dim], start)
    places = extents.builder.arange(extents.padded(count)) * step + first
    return slices(x.value, dim, places, unchecked=True).read()


@rule("slice")
def slice_(
    op: Op, x: Padded, dim: int = 0, start: Any = None, _: Any = None, step: int = 1
) -> Results:
    if x.sizes == op.sizes:
        return [x.value]
    op.extents.need_order(x.sizes[dim], op.sizes[dim])
    if _is_from_front(start) or not (varies(start) or x.varying([dim])):
        return op.run()
    return [_taken(op, x, dim, start, op.sizes[dim], step)]


@rule("select")
def select(op: Op, x: Padded, dim: int, index: Any) -> Results:
    op.extents.need_order(x.sizes[dim])
    if _is_from_front(index) or not (varies(index) or x.varying([dim])):
        return op.run()
    return [_taken(op, x, dim, index, 1).reshape(op.type.shape)]


@rule("split split_with_sizes unsafe_split unsafe_split_with_sizes")
def split(op: Op, x: Padded, counts: Any, dim: int = 0) -> Results:
    if not x.varying([dim]):
        return op.run()
    _require(isinstance(counts, list | tuple), "a split into equal parts")
    return [_taken(op, x, dim, sum(counts[:n]), count) for n, count in enumerate(counts)]


def _placed(op: Op, base: Value | Number, new: Padded, dim: int, start: Any, step: int) -> Results:
    extents, dim = op.extents, dim % len(op.sizes)
    extents.need_order(op.sizes[dim], new.sizes[dim])
    offset = extents.builder.arange(op.type.shape[dim]) - extents.scalar(
        _first_of, op.sizes[dim], start
    )
    inside = (offset >= 0) & (offset < extents.real(new.sizes[dim]) * step) & (offset % step).eq(0)
    value = new.value.cast(op.type.dtype)
    if _is_from_front(start) and step == 1:
        spread = value.pad(dim, start or 0, op.type.shape[dim] - value.shape[dim] - (start or 0))
    else:
        spread = slices(value, dim, offset // step, unchecked=True).read()
    return [
        inside.reshape((op.type.shape[dim], *(1,) * (value.ndim - dim - 1))).where(spread, base)
    ]


@rule("slice_scatter")
def slice_scatter(
    op: Op, x: Padded, new: Padded, dim: int = 0, start: Any = None, _: Any = None, step: int = 1
) -> Results:
    if new.sizes == op.sizes or not (x.varying([dim]) or new.varying([dim]) or varies(start)):
        return op.run()
    return _placed(op, x.value, new, dim, start, step)


@rule("slice_backward")
def slice_backward(
    op: Op, new: Padded, _: Any, dim: int, start: Any, end: Any, step: int
) -> Results:
    if new.sizes == op.sizes or not (varies(op.sizes[dim]) or new.varying([dim]) or varies(start)):
        return op.run()
    return _placed(op, 0, new, dim, start, step)


def _placed_one(op: Op, base: Value | Number, new: Padded, dim: int, index: Any) -> Results:
    if not (varies(index) or varies(op.sizes[dim])):
        return op.run()
    dim %= len(op.sizes)
    row = Padded(new.value.unsqueeze(dim), (*new.sizes[:dim], 1, *new.sizes[dim:]))
    return _placed(op, base, row, dim, index, 1)


@rule("select_scatter")
def select_scatter(op: Op, x: Padded, new: Padded, dim: int, index: Any) -> Results:
    return _placed_one(op, x.value, new, dim, index)


@rule("select_backward")
def select_backward(op: Op, new: Padded, _: Any, dim: int, index: Any) -> Results:
    return _placed_one(op, 0, new, dim, index)


@rule("cat")
def cat(op: Op, parts: Sequence[Padded], dim: int = 0) -> Results:
    extents, dim = op.extents, dim % len(op.sizes)
    parts = [x for x in parts if x.value.numel]
    if len(parts) > 1:
        extents.need_order(op.sizes[dim], *(x.sizes[dim] for x in parts))
    if not any(x.varying([dim]) for x in parts[:-1]):
        return op.run()
    whole = concat([x.value.cast(op.type.dtype) for x in parts], dim)
    places = position = extents.builder.arange(op.type.shape[dim])
    end: Size = 0
    for part in parts[:-1]:
        end += part.sizes[dim]
        gap = part.value.shape[dim] - extents.real(part.sizes[dim])
        places = (position >= extents.real(end)).where(places + gap, places)
    return [slices(whole, dim, places, unchecked=True).read()]


@rule("constant_pad_nd")
def pad(op: Op, x: Padded, amounts: Sequence[Any], fill: Number = 0) -> Results:
    _require(not any(map(varies, amounts[::2])), "padding in front by a size that varies")
    dims = [
        -1 - n for n in range(len(amounts) // 2) if amounts[2 * n] != 0 or amounts[2 * n + 1] != 0
    ]
    op.extents.need_order(*(each[dim] for dim in dims for each in (x.sizes, op.sizes)))
    return op.run(op.extents.filled(x, fill, dims))


@rule("flip")
def flip(op: Op, x: Padded, dims: Sequence[int]) -> Results:
    value = x.value
    for dim in x.varying(dims):
        op.extents.need_order(x.sizes[dim])
        places = op.extents.real(x.sizes[dim]) - 1 - op.extents.builder.arange(value.shape[dim])
        value = slices(value, dim, places, unchecked=True).read()
    return op.run(value, [dim for dim in dims if not x.varying([dim])])


@rule("roll")
def roll(op: Op, x: Padded, shifts: Sequence[Any], dims: Sequence[int] = ()) -> Results:
    _require(dims, "a roll of all the elements")
    extents, value = op.extents, x.value
    for shift, dim in zip(shifts, dims, strict=True):
        extents.need_order(x.sizes[dim])
        places = extents.builder.arange(value.shape[dim]) - extents.real(shift)
        value = slices(value, dim % value.ndim, places % extents.real(x.sizes[dim])).read()
    return [value]


@rule("repeat")
def repeat(op: Op, x: Padded, counts: Sequence[Any]) -> Results:
    sizes = (1,) * (len(counts) - len(x.sizes)) + x.sizes
    pairs = [size for pair in zip(counts, sizes, strict=True) for size in pair]
    ones = [size for n in op.extents.padded.shape(sizes) for size in (1, n)]
    copies = x.value.reshape(ones).expand(op.extents.padded.shape(pairs))
    return [op.extents.reshaped(Padded(copies, tuple(pairs)), op.sizes)]


# Reductions.


def _define_reduction(combiner: str, names: str) -> None:
    @rule(names)
    def reduction(op: Op, x: Padded, dim: Dims = None, *_: Any, **__: Any) -> Results:
        return op.run(op.extents.filled(x, identity(combiner, x.value.dtype), _reduced(x, dim)))


def _reduced(x: Padded, dims: Dims) -> list[int]:
    return reduced_dims(x.value, dims)


_define_reduction("sum", "sum nansum count_nonzero any _is_any_true")
_define_reduction("prod", "prod all _is_all_true")
_define_reduction("max", "amax logsumexp _softmax _log_softmax _safe_softmax")
_define_reduction("min", "amin")


def _define_extreme(combiner: str) -> None:
    @rule(f"{combiner} arg{combiner}")
    def extreme(op: Op, x: Padded, dim: Any = None, *_: Any) -> Results:
        if isinstance(dim, Padded):
            return op.run()
        dims = _reduced(x, dim)
        op.extents.need_order(*(x.sizes[n] for n in dims))
        is_place = op.type.dtype != x.value.dtype or x.value.dtype == torch.int64
        _require(not (is_place and x.varying(dims[1:])), "a position among all the elements")
        return op.run(op.extents.filled(x, identity(combiner, x.value.dtype), dims))


_define_extreme("max")
_define_extreme("min")


def _count(op: Op, x: Padded, dims: Sequence[int], dtype: torch.dtype) -> Value:
    return op.extents.real(product(*(x.sizes[dim] for dim in dims))).cast(dtype)


@rule("mean")
def mean(op: Op, x: Padded, dim: Dims = None, *_: Any, **__: Any) -> Results:
    dims, dtype = _reduced(x, dim), widened(op.type.dtype)
    if not x.varying(dims):
        return op.run()
    total = op.zeroed(x, dims).cast(op.type.dtype).cast(dtype).sum(dims)
    return [(total / _count(op, x, dims, dtype)).reshape(op.type.shape).cast(op.type.dtype)]


def _define_moments(name: str) -> None:
    @rule(name)
    def moments(op: Op, x: Padded, dim: Dims = None, correction: Any = None, **_: Any) -> Results:
        dims = _reduced(x, dim)
        if not x.varying(dims):
            return op.run()
        wide = x._replace(value=x.value.widen())
        count = _count(op, x, dims, wide.value.dtype)
        centre = op.zeroed(wide, dims).sum(dims, keepdim=True) / count
        gaps = op.zeroed(Padded(wide.value - centre, x.sizes), dims)
        # What is left of their sum corrects the rounding of the mean.
        drift = gaps.sum(dims, keepdim=True) / count
        squares = ((gaps * gaps).sum(dims, keepdim=True) - drift * drift * count).maximum(0)
        spread = squares / (count - (1 if correction is None else correction)).maximum(0)
        found = [spread.sqrt() if "std" in name else spread, centre + drift]
        return [y.reshape(op.type.shape).cast(op.type.dtype) for y in found[: 1 + ("mean" in name)]]


for _name in ("var", "std", "var_mean", "std_mean"):
    _define_moments(_name)


@rule("linalg_vector_norm norm")
def norm(op: Op, x: Padded, order: Any = 2, dim: Dims = None, *_: Any, **__: Any) -> Results:
    return op.run(op.extents.filled(x, math.inf if order and order < 0 else 0, _reduced(x, dim)))


@rule("_softmax_backward_data _log_softmax_backward_data")
def softmax_backward(op: Op, gradient: Padded, y: Padded, dim: int, _: Any) -> Results:
    return op.run(op.zeroed(gradient, [dim]), op.zeroed(y, [dim]))


@rule("mm bmm mv dot")
def multiply(op: Op, x: Padded, y: Padded) -> Results:
    return op.run(op.zeroed(x, [-1]), op.zeroed(y, [-min(len(y.sizes), 2)]))


@rule("addmm baddbmm addmv")
def add_product(op: Op, bias: Padded, x: Padded, y: Padded, **_: Any) -> Results:
    return op.run(bias, op.zeroed(x, [-1]), op.zeroed(y, [-min(len(y.sizes), 2)]))


# Layers.


def _define_batched(names: str, fixed: Callable[..., Sequence[int]]) -> None:
    """`fixed` takes the op's arguments, and gives the dims of the first that may not vary."""

    @rule(names)
    def batched(op: Op, x: Padded, *args: Any, **kwargs: Any) -> Results:
        _require(not x.varying(fixed(x, *args, **kwargs)), "this op along a dim that varies")
        return op.run()


_define_batched("native_layer_norm", lambda x, shape, *_: range(-len(shape), 0))
_define_batched("topk", lambda x, k, dim=-1, *_: [dim])
_define_batched("sort", lambda x, dim=-1, *_, **__: [dim])
_define_batched("native_group_norm", lambda x, *_: range(1, len(x.sizes)))


def _define_windowed(names: str, count: int) -> None:
    @rule(names)
    def windowed(op: Op, *args: Any, **_: Any) -> Results:
        shapes = [op.sizes, *(x.sizes for x in args if isinstance(x, Padded))]
        is_fixed = not any(varies(size) for shape in shapes for size in shape[-count:])
        _require(is_fixed, "this op along a dim that varies")
        return op.run()


for _count_of_dims in (1, 2, 3):
    _define_windowed(
        " ".join(
            f"{name.format(_count_of_dims)}{suffix}"
            for suffix in ("", "_backward")
            for name in (
                *("max_pool{}d_with_indices", "avg_pool{}d", "_adaptive_avg_pool{}d"),
                *("adaptive_max_pool{}d", "upsample_nearest{}d", "upsample_bilinear{}d"),
                *("reflection_pad{}d", "replication_pad{}d"),
            )
        ),
        _count_of_dims,
    )


@rule("native_layer_norm_backward")
def layer_norm_backward(
    op: Op, gradient: Padded, x: Padded, shape: Any, mean: Padded, scale: Padded, *_: Any
) -> Results:
    _require(not any(map(varies, shape)), "a norm along a dim that varies")
    return op.run(op.zeroed(gradient), op.zeroed(x), shape, op.zeroed(mean), op.zeroed(scale))


@rule("native_group_norm_backward")
def group_norm_backward(op: Op, *args: Any) -> Results:
    _require(args[1].varying() == [0], "a norm along a dim that varies")
    return op.run(*map(op.zeroed, args[:4]))


@rule("convolution")
def convolution(op: Op, x: Padded, weight: Padded, *_: Any) -> Results:
    _require(not weight.varying(), "a kernel whose size varies")
    op.extents.need_order(*x.sizes[2:], *op.sizes[2:])
    return op.run(op.zeroed(x, range(2, len(x.sizes))))


@rule("convolution_backward")
def convolution_backward(op: Op, gradient: Padded, x: Padded, weight: Padded, *_: Any) -> Results:
    _require(not weight.varying(), "a kernel whose size varies")
    op.extents.need_order(*x.sizes[2:], *gradient.sizes[2:])
    return op.run(op.zeroed(gradient), op.zeroed(x))


@rule("nll_loss_forward nll_loss2d_forward")
def nll_loss(op: Op, x: Padded, target: Padded, weight: Any, how: int, ignored: int) -> Results:
    classes = min(len(x.sizes) - 1, 1)
    target = target._replace(value=target.value.cast(torch.int64))
    labels = op.extents.filled(target, ignored)
    _check_below(op, labels.eq(ignored).where(0, labels), x.sizes[classes])
    return op.run(x, labels)


@rule("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(op: Op, gradient: Padded, x: Padded, *_: Any) -> Results:
    op.extents.need_order(x.sizes[min(len(x.sizes) - 1, 1)])
    return op.run()


def _hidden_keys(op: Op, mask: Padded | None, query: Padded, key: Padded) -> Value | None:
    """The mask, which also hides the padded keys. A causal op sees none of them from a real row."""
    extents, given = op.extents, mask.value if mask else None
    if op.options.is_causal or op.options.dropout:
        extents.need_order(query.sizes[-2], key.sizes[-2])
    if op.options.is_causal:
        _require(query.sizes[-2] == key.sizes[-2], "causal attention to another length")
    if op.options.is_causal or not key.varying([-2]):
        return given
    is_real = extents.is_real(key.sizes[-2])
    if given is None:
        return is_real.reshape((*(1,) * (len(key.sizes) - 1), *is_real.shape))
    return is_real.where(given, False if given.dtype == torch.bool else -math.inf)


@rule("attention")
def attention(op: Op, mask: Padded | None, seeds: Any, query: Padded, *others: Padded) -> Results:
    _require(not any(x.varying([-1]) for x in others), "heads whose width varies")
    hidden = _hidden_keys(op, mask, query, others[0])
    return op.run(hidden, seeds, query, *(op.zeroed(x, [-2]) for x in others))


@rule("attention_grad")
def attention_grad(op: Op, mask: Padded | None, seeds: Any, *operands: Padded) -> Results:
    if mask is not None and mask.value.dtype != torch.bool:
        mask = mask._replace(value=op.zeroed(mask, [-2]))
    matrices = [op.zeroed(x, [-2]) for x in operands[:4]]
    peak, *rows = operands[4:]
    # A padded row then gives no weight to any key.
    highest = op.extents.filled(peak, torch.finfo(peak.value.dtype).max, [-1])
    hidden = _hidden_keys(op, mask, operands[0], operands[1])
    return op.run(hidden, seeds, *matrices, highest, *(op.zeroed(x, [-1]) for x in rows))


# Tables.


def _check_below(op: Op, index: Value, size: Size, always: bool = False) -> None:
    """The op's own check knows only the padded size."""
    if always or varies(size):
        op.extents.need_order(size)
        is_valid = (index >= 0) & (index < op.extents.real(size))
        op.extents.builder.check(is_valid, index, "index {} is out of range")


def _index(op: Op, index: Padded, size: Size, wraps: bool = False) -> Value:
    value = op.zeroed(index).cast(torch.int64)
    if wraps and varies(size):
        value = (value < 0).where(value + op.extents.real(size), value)
    _check_below(op, value, size)
    return value


@rule("embedding")
def embedding(op: Op, table: Padded, ids: Padded, *_: Any) -> Results:
    return op.run(table, _index(op, ids, table.sizes[0]))


@rule("embedding_dense_backward")
def embedding_backward(op: Op, gradient: Padded, ids: Padded, *options: Any) -> Results:
    _require(not options[-1], "scale_grad_by_freq")
    op.extents.need_order(op.sizes[0])
    return op.run(op.zeroed(gradient, range(len(ids.sizes))), op.zeroed(ids))


def _is_mask(index: Padded | None) -> bool:
    return index is not None and index.value.dtype in (torch.bool, torch.uint8)


def _indices(op: Op, x: Padded, indices: Sequence[Padded | None]) -> list[Value | None]:
    pairs = zip(indices, x.sizes, strict=False)
    return [index and _index(op, index, size, wraps=True) for index, size in pairs]


@rule("index _unsafe_index")
def index(op: Op, x: Padded, indices: Sequence[Padded | None]) -> Results:
    return op.run(x, _indices(op, x, indices))


@rule("index_put _unsafe_index_put _index_put_impl")
def index_put(
    op: Op, x: Padded, indices: Sequence[Any], new: Padded, adds: bool = False, *_: Any
) -> Results:
    if any(map(_is_mask, indices)):
        return op.run()
    given = [n for n, each in enumerate(indices) if each]
    # The indices' dims stand where the indexed ones did, or first if those lie apart.
    is_apart = given[-1] - given[0] >= len(given)
    after = len(x.sizes) - (len(given) if is_apart else given[-1] + 1)
    for each in (indices[n] for n in given):
        for dim in each.varying():
            place = dim - len(each.sizes) - after
            is_own = -place <= len(new.sizes) and new.sizes[place] == each.sizes[dim]
            _require(adds and is_own, "a write at indices that are padded")
    return op.run(x, _indices(op, x, indices), op.zeroed(new))


@rule("index_select")
def index_select(op: Op, x: Padded, dim: int, index: Padded) -> Results:
    return op.run(x, dim, _index(op, index, x.sizes[dim]))


@rule("index_add")
def index_add(op: Op, x: Padded, dim: int, index: Padded, new: Padded, **_: Any) -> Results:
    return op.run(x, dim, _index(op, index, x.sizes[dim]), op.zeroed(new, [dim]))


@rule("index_copy")
def index_copy(op: Op, x: Padded, dim: int, index: Padded, new: Padded) -> Results:
    _check_below(op, op.zeroed(index), x.sizes[dim], always=True)
    places = op.extents.filled(index, -1)
    return [slices(x.value, dim % len(x.sizes), places, unchecked=True).write(new.value)]


def _align(op: Op, *tensors: Padded) -> None:
    """Along their other dims these go by position, and one may be shorter."""
    _require(len({len(x.sizes) for x in tensors}) == 1, "an index with no dims")
    for sizes in zip(*(x.sizes for x in tensors), strict=True):
        op.extents.need_order(*(sizes if len(set(sizes)) > 1 else ()))


@rule("gather")
def gather(op: Op, x: Padded, dim: int, index: Padded, **_: Any) -> Results:
    _align(op, x, index)
    return op.run(x, dim, _index(op, index, x.sizes[dim]))


@rule("scatter_add")
def scatter_add(op: Op, x: Padded, dim: int, index: Padded, new: Padded) -> Results:
    _require(index.sizes == new.sizes, "a scatter of a part of its source")
    _align(op, x, index)
    return op.run(x, dim, _index(op, index, x.sizes[dim]), op.zeroed(new))


@rule("scatter")
def scatter(op: Op, x: Padded, dim: int, index: Padded, new: Any, **_: Any) -> Results:
    others = [n for n in index.varying() if n != dim % len(x.sizes)]
    is_apart = others == index.varying() and all(index.sizes[n] == x.sizes[n] for n in others)
    _require(is_apart, "a write at indices that are padded")
    _align(op, x, index, *([new] if isinstance(new, Padded) else []))
    return op.run(x, dim, _index(op, index, x.sizes[dim]))


# Random values.


@rule("""
    rand rand_like randn randn_like uniform normal normal_functional bernoulli native_dropout
    randint randint_like exponential log_normal cauchy geometric random
""")
def random(op: Op, *args: Any, **_: Any) -> Results:
    """Each real element gets the value that it would with no padding."""
    extents, total = op.extents, product(*op.sizes)
    cuts = cuts_of(op.sizes, extents.factors)

    def arrange(drawn: Value) -> Value:
        if cuts in ([], [total]):
            return drawn
        flat = drawn.reshape((drawn.numel,))
        return extents.moved(flat, 0, [total], extents.flat(op.sizes)).reshape(drawn.shape)

    outer, extents.builder.arrange = extents.builder.arrange, arrange
    try:
        return op.run(*(op.zeroed(x) if isinstance(x, Padded) else x for x in args))
    finally:
        extents.builder.arrange = outer
