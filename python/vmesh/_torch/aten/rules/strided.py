"""`as_strided`, which names elements by their places in memory.

Values have no memory, so the places are worked out from the strides that the input was traced with.
The fallback is no help here: it would see a copy, with other strides.
"""

from collections.abc import Sequence

import torch

from vmesh._torch.aten.registry import Call, aten, rule
from vmesh._torch.aten.tables import Access, slices
from vmesh._torch.aten.value import Value


def refuse(reason: str) -> NotImplementedError:
    return NotImplementedError(
        f"vmesh cannot run this as_strided, because {reason}; apply it to a contiguous tensor that "
        "holds all the elements it names, or use slices, unfold or diagonal"
    )


class Memory:
    """The input of an op, with its dims in the order of their strides."""

    def __init__(self, call: Call, x: Value) -> None:
        if call.fake_input is None:
            raise refuse("the strides of its input are not known")
        self.strides, self.offset = call.fake_input.stride(), call.fake_input.storage_offset()
        self.order = sorted(range(x.ndim), key=lambda dim: -self.strides[dim])
        self.input = x

    def as_broadcast(self, shape: Sequence[int], strides: Sequence[int]) -> Value | None:
        """The view, if all it does is to reorder the input's dims and add new ones."""
        x = self.input
        mine = [pair for pair in zip(x.shape, self.strides, strict=True) if pair[0] != 1]
        theirs = list(zip(shape, strides, strict=True))
        moving = [(size, stride) for size, stride in theirs if size != 1 and stride != 0]
        if sorted(mine) != sorted(moving) or len(set(mine)) != len(mine):
            return None
        squeezed = x.reshape([size for size, _ in mine])
        return squeezed.broadcast(shape, [theirs.index(pair) for pair in mine])

    def access(self, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> Access:
        x, builder = self.input, self.input.builder
        expected = 1
        for dim in reversed(self.order):
            if x.shape[dim] != 1 and self.strides[dim] != expected:
                raise refuse("its input has gaps or overlaps in memory")
            expected *= x.shape[dim]
        first = 0 if offset is None else offset - int(self.offset)
        last = first + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if 0 not in shape and (first < 0 or last >= x.numel):
            raise refuse("it reaches outside its input")
        places = builder.full(shape, first, torch.int64)
        for dim, stride in enumerate(strides):
            places = places + places.positions(dim) * stride
        return slices(x.permute(self.order).reshape((x.numel,)), 0, places, unchecked=True)

    def restore(self, flat: Value) -> Value:
        ordered = flat.reshape([self.input.shape[dim] for dim in self.order])
        return ordered.broadcast(self.input.shape, self.order)


@rule(aten.as_strided, aten.as_strided_copy, takes_complex=True)
def as_strided(
    call: Call, x: Value, shape: Sequence[int], strides: Sequence[int], offset: int | None = None
) -> Value:
    memory = Memory(call, x)
    view = memory.as_broadcast(shape, strides) if offset in (None, memory.offset) else None
    return memory.access(shape, strides, offset).read() if view is None else view


@rule(aten.as_strided_scatter, takes_complex=True)
def as_strided_scatter(
    call: Call,
    x: Value,
    new: Value,
    shape: Sequence[int],
    strides: Sequence[int],
    offset: int | None = None,
) -> Value:
    memory = Memory(call, x)
    return memory.restore(memory.access(shape, strides, offset).write(call.convert(new)))
