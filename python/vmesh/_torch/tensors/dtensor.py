"""DTensors as the arguments and results of compiled functions.

On a mesh of processes every sharded tensor is a DTensor. Both sides cut dims as torch.chunk does,
so shards cross as they are, and with no copy unless they need padding.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import torch
from torch import Tensor, nn

from vmesh._array import ShardedArray
from vmesh._mesh import Mesh
from vmesh._placement import Partial, Placement, Replicate, Shard
from vmesh._torch.graph.leaves import map_leaves
from vmesh._torch.location import refusal
from vmesh._torch.private import give_shard
from vmesh._torch.tensors import pieces
from vmesh._torch.tensors.dense import with_own_elements

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

_REDUCE_OPS = {"sum": "sum", "avg": "avg", "max": "max", "min": "min", "prod": "product"}
_COMBINERS = {theirs: ours for ours, theirs in _REDUCE_OPS.items()}


class Replaced(nn.Parameter):
    """A parameter whose place a DTensor has taken, which is laid out in another way, so that no
    tensor can become one. Whatever still holds this, as an optimiser may, works on the DTensor.
    """

    _successor: Tensor

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = map_leaves(current, Replaced, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self._successor)


def is_dtensor(tensor: Tensor) -> TypeGuard[DTensor]:
    # The package is slow to import, and until someone has there can be none.
    kind = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None)
    return kind is not None and isinstance(tensor, kind)


def is_pending(tensor: Tensor) -> bool:
    """Whether it is the result of a functional collective, which may still be under way."""
    return type(tensor).__name__ == "AsyncCollectiveTensor"


def lie_of(tensor: DTensor) -> tuple[Mesh, tuple[Placement, ...]]:
    mesh = Mesh.from_device_mesh(tensor.device_mesh)
    return mesh, tuple(from_torch(placement, tensor.ndim) for placement in tensor.placements)


def from_first_rank(tensor: Tensor, mesh: Mesh) -> Tensor:
    """Processes that were not seeded alike have each made other weights."""
    from torch.distributed import tensor as theirs

    from vmesh._process_group import device_mesh_of

    # Gloo lacks some dtypes, and receives into the tensor that it is given.
    own = with_own_elements(tensor).clone(memory_format=torch.contiguous_format)
    first = theirs.distribute_tensor(own.view(-1).view(torch.uint8), device_mesh_of(mesh._wire))
    return _local_of(first).view(tensor.dtype).view(tensor.shape)


def take_over(old: Tensor, new: Any) -> Tensor:
    """Whatever holds the parameter `old` is to work on `new`. Returns what the module takes."""
    if is_dtensor(old):
        give_shard(old, new)
        return old
    old.grad, old.data = None, old.new_empty(0)
    old.__class__, vars(old)["_successor"] = Replaced, new
    return new  # type: ignore[no-any-return]


def current(tensor: Tensor) -> Tensor:
    return tensor._successor if type(tensor) is Replaced else tensor


def to_array(tensor: DTensor) -> ShardedArray:
    mesh, placements = lie_of(tensor)
    local = with_own_elements(_local_of(tensor))
    if local.is_cuda:
        return pieces.from_shards(
            [local], pieces.layout_for(mesh, tensor.shape, tensor.dtype, placements)
        )
    return ShardedArray.from_local([local], mesh, placements, tensor.shape)


def from_array(array: ShardedArray) -> DTensor:
    from torch.distributed.tensor import DTensor

    from vmesh._process_group import device_mesh_of

    whole = torch.empty(array.shape, device="meta")
    return DTensor.from_local(
        torch.from_dlpack(array.to_local()).contiguous(),
        device_mesh_of(array.mesh._wire),
        [_to_torch(placement) for placement in array.placements],
        run_check=False,
        shape=whole.shape,
        stride=whole.stride(),
    )


def store(tensor: DTensor, array: ShardedArray) -> None:
    local, updated = _local_of(tensor), torch.from_dlpack(array.to_local())
    if updated.data_ptr() != local.data_ptr():
        local.copy_(updated)
    torch.autograd.graph.increment_version(tensor)


def _local_of(tensor: DTensor) -> Tensor:
    with torch.no_grad():
        local = tensor.to_local()
    return (local.wait() if is_pending(local) else local).detach()  # type: ignore[attr-defined]


def from_torch(placement: Any, ndim: int) -> Placement:
    from torch.distributed import tensor as theirs

    # Their subclasses, such as those for norms and for masked lookups, mean something else.
    if type(placement) is theirs.Shard:
        return Shard(placement.dim % ndim)
    if type(placement) is theirs.Replicate:
        return Replicate()
    if type(placement) is theirs.Partial and placement.reduce_op in _COMBINERS:
        return Partial(_COMBINERS[placement.reduce_op])
    raise refusal(
        f"vmesh has no placement like DTensor's {placement!r}; redistribute the tensor to Shard, "
        "Replicate or Partial first"
    )


def _to_torch(placement: Placement) -> Any:
    from torch.distributed import tensor as theirs

    if isinstance(placement, Shard):
        return theirs.Shard(placement.dim)
    if isinstance(placement, Partial):
        return theirs.Partial(_REDUCE_OPS[placement.op])
    return theirs.Replicate()
