"""Arrays cut from plain tensors and joined into them by PyTorch's own copies.

On a GPU this keeps the elements on the devices, and in order with the caller's stream. It works on
the CPU too.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from vmesh._array import CUDA_ALIGNMENT, ShardedArray, adopt, choose_layout
from vmesh._dense import ELEMENT_NAMED
from vmesh._layout import Layout
from vmesh._mesh import Mesh
from vmesh._placement import Partial, Placement, Replicate
from vmesh._torch.aten.syntax import ELEMENT_TYPES


def device_of(mesh: Mesh) -> torch.device:
    """What PyTorch is told of a tensor on the mesh."""
    return torch.device("cuda", mesh._gpu) if mesh.device == "cuda" else torch.device("cpu")


def layout_for(
    mesh: Mesh, shape: Sequence[int], dtype: torch.dtype, placements: Iterable[Placement]
) -> Layout:
    if dtype not in ELEMENT_TYPES:
        raise TypeError(f"vmesh has no element type for {dtype}")
    return choose_layout(mesh, shape, ELEMENT_NAMED[ELEMENT_TYPES[dtype]], placements)


def from_shards(shards: Sequence[Tensor], layout: Layout, *, copies: bool = False) -> ShardedArray:
    """One for each local rank. Unless it `copies`, a shard that can serve lends its memory."""
    mesh, buffers = layout.mesh, []
    for rank, shard in zip(mesh.local_ranks, shards, strict=True):
        if shard.shape != layout.local_shape(rank):
            raise ValueError(
                f"of {layout.type}, rank {rank} holds {list(layout.local_shape(rank))}, but its "
                f"shard has the shape {list(shard.shape)}; dims are cut as torch.chunk does"
            )
        is_gpu = mesh.device == "cuda"
        device = torch.device("cuda", layout.world.gpu(rank)) if is_gpu else device_of(mesh)
        buffer = shard
        if copies or shard.device != device or not can_serve(shard, layout):
            # An empty tensor has no address.
            make = torch.empty if shard.shape == layout.padded else torch.zeros
            count = torch.Size(layout.padded).numel()
            buffer = make(max(count, 1), dtype=shard.dtype, device=device)
            buffer[:count].view(layout.padded)[tuple(map(slice, shard.shape))] = shard
        if is_gpu and not layout.world.is_guest:
            torch.cuda.current_stream(device).synchronize()
        buffers.append(buffer)
    return adopt(layout, [buffer.data_ptr() for buffer in buffers], buffers)


def can_serve(shard: Tensor, layout: Layout) -> bool:
    """As a rank's buffer, if it is on that rank's device."""
    is_whole = shard.shape == layout.padded and shard.numel() > 0 and shard.is_contiguous()
    return is_whole and shard.data_ptr() % CUDA_ALIGNMENT == 0


def cut(whole: Tensor, layout: Layout, *, copies: bool = False) -> ShardedArray:
    if layout.is_partial:
        return ShardedArray.from_global(whole.cpu(), layout.mesh, layout.type.placements)
    shards = [whole[layout.slices(rank)] for rank in layout.mesh.local_ranks]
    return from_shards(shards, layout, copies=copies)


def join(array: ShardedArray) -> Tensor:
    """A copy of the global tensor, on the device of the first local rank."""
    mesh, placements = array.mesh, array.placements
    is_here = not mesh._wire or all(isinstance(p, Replicate) for p in placements)
    if not is_here or any(isinstance(p, Partial) and p.op != "sum" for p in placements):
        return torch.from_dlpack(array.full()).to(device_of(mesh))
    first = torch.from_dlpack(array.to_local(mesh.local_ranks[0]))
    is_sum = array._layout.is_partial
    is_widened = is_sum and first.is_floating_point() and first.itemsize < 4
    dtype = torch.float32 if is_widened else first.dtype
    whole = (first.new_zeros if is_sum else first.new_empty)(array.shape, dtype=dtype)
    for rank in mesh.local_ranks:
        if mesh._wire or _is_first_copy(rank, mesh, placements):
            shard = torch.from_dlpack(array.to_local(rank))
            part = whole[array.local_slices(rank)]
            part.add_(shard.to(part.device)) if is_sum else part.copy_(shard)
    return whole.to(first.dtype)


def _is_first_copy(rank: int, mesh: Mesh, placements: Sequence[Placement]) -> bool:
    for size, placement in reversed(list(zip(mesh.shape.values(), placements, strict=True))):
        rank, index = divmod(rank, size)
        if index and isinstance(placement, Replicate):
            return False
    return True
