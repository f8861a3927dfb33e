"""Copies of tensors with zeros added at the ends of their dims, or with those ends cut off."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vmesh._array import ShardedArray
from vmesh._layout import ArrayType, Layout, get_layout
from vmesh._placement import Placements, Shard
from vmesh._torch.tensors import boundary, pieces
from vmesh._torch.tensors.dense import has_own_dispatch, order_in_memory


def is_resizable(tensor: Tensor) -> bool:
    if len(boundary.layers(tensor)) > 1:
        return False
    _, layout, views = boundary.memory_of(tensor)
    if layout.mesh:
        return not views
    return not (has_own_dispatch(tensor) or tensor.is_meta or order_in_memory(layout.strides))


def stays_on_its_rank(placements: Placements, before: Sequence[int], after: Sequence[int]) -> bool:
    return all(before[p.dim] == after[p.dim] for p in placements if isinstance(p, Shard))


def resized(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    if tensor.shape == shape:
        return tensor
    if not boundary.is_sharded(tensor):
        common = tuple(map(slice, map(min, tensor.shape, shape)))
        is_cut = all(new <= old for new, old in zip(shape, tensor.shape, strict=True))
        make = torch.empty if is_cut else torch.zeros
        result = make(shape, dtype=tensor.dtype, device=tensor.device)
        result[common] = tensor.detach()[common]
        return result
    array = _resized_array(boundary.unwrap(tensor), shape)
    return boundary.wrap(array, boundary.layout(shape, tensor.dtype, array.mesh, array.placements))


def _resized_array(array: ShardedArray, shape: tuple[int, ...]) -> ShardedArray:
    layout = get_layout(array.mesh, ArrayType(shape, array.dtype, array.placements))
    if array.mesh.device == "cuda":
        return _resized_by_torch(array, layout)
    buffers = {x: np.zeros(layout.padded, layout.element.storage) for x in array.mesh.local_ranks}
    _copy_shared(array, array._read_buffer, layout, buffers)
    return ShardedArray._of_buffers(layout, list(buffers.values()))


def _resized_by_torch(array: ShardedArray, layout: Layout) -> ShardedArray:
    old = {rank: torch.from_dlpack(array.to_local(rank)) for rank in array.mesh.local_ranks}
    new = {rank: shard.new_zeros(layout.local_shape(rank)) for rank, shard in old.items()}
    _copy_shared(array, old.__getitem__, layout, new)
    return pieces.from_shards(list(new.values()), layout)


def _copy_shared(
    array: ShardedArray, read: Callable[[int], Any], layout: Layout, shards: Mapping[int, Any]
) -> None:
    """Each rank takes from those that differ from it only along the axes that split a dim."""
    unsplit = [n for n, p in enumerate(array.placements) if not isinstance(p, Shard)]
    groups: dict[tuple[int, ...], list[int]] = {}
    for rank in shards:
        place = np.unravel_index(rank, tuple(array.mesh.shape.values()))
        groups.setdefault(tuple(int(place[axis]) for axis in unsplit), []).append(rank)
    for ranks in groups.values():
        for source in ranks:
            held, elements = array.local_slices(source), read(source)
            for target in ranks:
                wanted = layout.slices(target)
                shards[target][_overlap(wanted, held)] = elements[_overlap(held, wanted)]


def _overlap(own: Sequence[slice], other: Sequence[slice]) -> tuple[slice, ...]:
    """The part that two shards share, as the first of them names it."""
    starts = [max(x.start, y.start) for x, y in zip(own, other, strict=True)]
    return tuple(
        slice(start - x.start, max(start, min(x.stop, y.stop)) - x.start)
        for start, x, y in zip(starts, own, other, strict=True)
    )
