"""Ops that join, pad, repeat or reorder elements."""

from collections.abc import Sequence

from vmesh._torch.aten.arguments import for_each_dim
from vmesh._torch.aten.registry import Call, aten, rule
from vmesh._torch.aten.syntax import Number
from vmesh._torch.aten.value import Value, concat
from vmesh._torch.aten.windows import Sliding


@rule(aten.cat, takes_complex=True)
def cat(call: Call, values: Sequence[Value], dim: int = 0) -> Value:
    # An empty vector may stand among tensors of any shape.
    return concat([call.convert(x) for x in values if x.numel], dim % len(call.shape))


@rule(aten.stack, takes_complex=True)
def stack(call: Call, values: Sequence[Value], dim: int = 0) -> Value:
    return cat(call, [x.unsqueeze(dim % len(call.shape)) for x in values], dim)


@rule(aten.constant_pad_nd, takes_complex=True)
def constant_pad_nd(call: Call, x: Value, amounts: Sequence[int], fill: Number = 0) -> Value:
    for back, (low, high) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        x = x.pad(x.ndim - 1 - back, low, high, fill)
    return x


@rule(aten.flip, takes_complex=True)
def flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.ndim else ():
        x = x.along("reverse", dim % x.ndim)
    return x


@rule(aten.roll, takes_complex=True)
def roll(call: Call, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    if not dims or not x.ndim:
        x, dims = x.reshape((x.numel,)), [0]
    for shift, dim in zip(shifts, dims, strict=True):
        dim, size = dim % x.ndim, x.shape[dim]
        stays = size - shift % size
        x = concat([x.slice(dim, stays, size - stays), x.slice(dim, 0, stays)], dim)
    return x.reshape(call.shape)


@rule(aten.repeat, takes_complex=True)
def repeat(call: Call, x: Value, repeats: Sequence[int]) -> Value:
    x = x.reshape((1,) * (len(repeats) - x.ndim) + x.shape)
    for dim, count in enumerate(repeats):
        if count > 1:
            copies = x.unsqueeze(dim)
            copies = copies.expand(copies.resized(dim, count))
            x = copies.reshape(x.resized(dim, count * x.shape[dim]))
    return x


@rule(aten.tril, takes_complex=True)
def tril(call: Call, x: Value, diagonal: int = 0) -> Value:
    return (x.positions(x.ndim - 1) - x.positions(x.ndim - 2) <= diagonal).where(x, 0)


@rule(aten.triu, takes_complex=True)
def triu(call: Call, x: Value, diagonal: int = 0) -> Value:
    return (x.positions(x.ndim - 1) - x.positions(x.ndim - 2) >= diagonal).where(x, 0)


def image_slidings(
    first_dim: int, *settings: Sequence[int], image: Sequence[int]
) -> list[tuple[Sliding, int]]:
    """For each of two dims, how windows slide over it and how many there are."""
    result = []
    rows = zip(image, *(for_each_dim(setting, 2) for setting in settings), strict=True)
    for dim, (length, size, dilation, padding, stride) in enumerate(rows, first_dim):
        sliding = Sliding(dim, size, stride, padding, dilation)
        result.append((sliding, (length + 2 * padding - sliding.span) // stride + 1))
    return result


@rule(aten.im2col, takes_complex=True)
def im2col(call: Call, x: Value, *settings: Sequence[int]) -> Value:
    lead = x.ndim - 2
    for sliding, count in image_slidings(lead, *settings, image=x.shape[lead:]):
        x = sliding.unfold(x, count)
    return x.permute([*range(lead), lead + 2, lead + 3, lead, lead + 1]).reshape(call.shape)


@rule(aten.col2im)
def col2im(call: Call, x: Value, image: object, *settings: Sequence[int]) -> Value:
    lead = len(call.shape) - 2
    slidings = image_slidings(lead, *settings, image=call.shape[lead:])
    sizes, counts = [each.size for each, _ in slidings], [count for _, count in slidings]
    x = x.widen().reshape((*call.shape[:lead], *sizes, *counts))
    x = x.permute([*range(lead), lead + 2, lead + 3, lead, lead + 1])
    for sliding, _ in reversed(slidings):
        x = sliding.fold(x, call.shape[sliding.dim])
    return x
