"""Communication between ranks, inside vmesh.local_map.

`axes` names the group: some of the local_map's axes, and by default all of them. Its members are
numbered row-major.
"""

from __future__ import annotations

import torch
from torch import Tensor

from vmesh._placement import COMBINERS
from vmesh._torch.aten import Builder, TensorType, Value
from vmesh._torch.location import refusal
from vmesh._torch.scopes.collectives import Collective, Group
from vmesh._torch.scopes.ranks import Axes
from vmesh._torch.tensors.boundary import needs_gradient

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "barrier",
    "broadcast",
    "permute",
    "rank",
    "recv",
    "reduce_scatter",
    "send",
    "size",
]


def rank(axes: Axes | None = None) -> Tensor:
    """This rank's number in the group. It is a tensor, since all ranks run one program."""
    return Group.of(axes).rank()


def size(axes: Axes | None = None) -> int:
    """The number of ranks in the group."""
    return Group.of(axes).size


def all_reduce(tensor: Tensor, op: str = "sum", axes: Axes | None = None) -> Tensor:
    """Combines the members' tensors by "sum", "avg", "max", "min" or "prod"."""
    return Collective(Group.of(axes), "all_reduce", _combiner(op))(tensor)


def all_gather(tensor: Tensor, dim: int = 0, axes: Axes | None = None) -> Tensor:
    """Joins the members' tensors along `dim`."""
    return Collective(Group.of(axes), "all_gather", join=_dim(tensor, dim))(tensor)


def reduce_scatter(
    tensor: Tensor, op: str = "sum", dim: int = 0, axes: Axes | None = None
) -> Tensor:
    """Combines the members' tensors, and gives each its block along `dim`."""
    group = Group.of(axes)
    return Collective(group, "reduce_scatter", _combiner(op), split=_dim(tensor, dim))(tensor)


def all_to_all(tensor: Tensor, split_dim: int, concat_dim: int, axes: Axes | None = None) -> Tensor:
    """Gives each member its block along `split_dim` of every tensor, joined along `concat_dim`."""
    split, join = _dim(tensor, split_dim), _dim(tensor, concat_dim)
    return Collective(Group.of(axes), "all_to_all", split=split, join=join)(tensor)


def broadcast(tensor: Tensor, root: int = 0, axes: Axes | None = None) -> Tensor:
    """Gives every member the tensor of member `root`."""
    return Collective(Group.of(axes), "broadcast", amount=int(root))(tensor)


def permute(tensor: Tensor, shift: int = 1, axes: Axes | None = None) -> Tensor:
    """Passes each member's tensor to the member `shift` places on, round a ring."""
    return Collective(Group.of(axes), "permute", amount=int(shift))(tensor)


def send(tensor: Tensor, to: Tensor | int, tag: int = 0, axes: Axes | None = None) -> None:
    """Sends a tensor to one member, without waiting for it to be received."""
    group = Group.of(axes)
    if torch.is_grad_enabled() and needs_gradient(tensor):
        raise refusal(
            "no gradient flows back through vmesh.comm.send; use vmesh.comm.permute, or detach the "
            "tensor, or call the function under torch.no_grad()"
        )

    def emit(builder: Builder, value: Value, peer: Value) -> list[Value]:
        ends = f"{value} to {peer} : {peer.type} on {group}"
        return builder.emit(f"comm.send {ends} tag = {int(tag)} : {value.type}")

    group.effect(emit, [tensor, _member(to)])


def recv(like: Tensor, source: Tensor | int, tag: int = 0, axes: Axes | None = None) -> Tensor:
    """Waits for a tensor from one member. It has the shape and the dtype of `like`."""
    group, type_ = Group.of(axes), TensorType.of(like)

    def emit(builder: Builder, peer: Value) -> list[Value]:
        ends = f"from {peer} : {peer.type} on {group}"
        return builder.emit(f"comm.recv {ends} tag = {int(tag)} : {type_}", [type_])

    return group.effect(emit, [_member(source)], [type_])[0]


def barrier(axes: Axes | None = None) -> None:
    """Waits until every member has come."""
    group = Group.of(axes)
    group.effect(lambda builder: builder.emit(f"comm.barrier on {group}"), [])


def _combiner(op: str) -> str:
    if op not in COMBINERS:
        raise refusal(f"ranks cannot combine by {op!r}; give one of {', '.join(COMBINERS)}")
    return op


def _dim(tensor: Tensor, dim: int) -> int:
    if not -tensor.ndim <= dim < tensor.ndim:
        raise refusal(f"a tensor of {tensor.ndim} dim(s) has no dim {dim}; name one that it has")
    return dim % tensor.ndim


def _member(peer: Tensor | int) -> Tensor:
    tensor = torch.as_tensor(peer)
    if tensor.numel() != 1 or tensor.is_floating_point():
        raise refusal("a peer is one integer; compute it from vmesh.comm.rank()")
    return tensor.reshape(()).long()
