"""Communication between ranks, inside vmesh.local_map.

`axes` names the group: some of the local_map's axes, and by default all of them. Its members are
numbered row-major.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vmesh._placement import COMBINERS
from vmesh._torch.aten import Builder, TensorType, Value
from vmesh._torch.boundary import layers, needs_gradient
from vmesh._torch.graph import Primitive
from vmesh._torch.linear import LinearOp
from vmesh._torch.local_map import Axes, Ranks, check_axes, format_group
from vmesh._torch.location import refusal
from vmesh._torch.trace import Trace, current_trace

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

_MEMBER = TensorType((), torch.int64)


def rank(axes: Axes | None = None) -> Tensor:
    """This rank's number in the group. It is a tensor, since all ranks run one program."""
    return _Group.of(axes).rank()


def size(axes: Axes | None = None) -> int:
    """The number of ranks in the group."""
    return _Group.of(axes).size


def all_reduce(tensor: Tensor, op: str = "sum", axes: Axes | None = None) -> Tensor:
    """Combines the members' tensors by "sum", "avg", "max", "min" or "prod"."""
    return _Collective(_Group.of(axes), "all_reduce", _combiner(op))(tensor)


def all_gather(tensor: Tensor, dim: int = 0, axes: Axes | None = None) -> Tensor:
    """Joins the members' tensors along `dim`."""
    return _Collective(_Group.of(axes), "all_gather", join=_dim(tensor, dim))(tensor)


def reduce_scatter(
    tensor: Tensor, op: str = "sum", dim: int = 0, axes: Axes | None = None
) -> Tensor:
    """Combines the members' tensors, and gives each its block along `dim`."""
    group = _Group.of(axes)
    return _Collective(group, "reduce_scatter", _combiner(op), split=_dim(tensor, dim))(tensor)


def all_to_all(tensor: Tensor, split_dim: int, concat_dim: int, axes: Axes | None = None) -> Tensor:
    """Gives each member its block along `split_dim` of every tensor, joined along `concat_dim`."""
    split, join = _dim(tensor, split_dim), _dim(tensor, concat_dim)
    return _Collective(_Group.of(axes), "all_to_all", split=split, join=join)(tensor)


def broadcast(tensor: Tensor, root: int = 0, axes: Axes | None = None) -> Tensor:
    """Gives every member the tensor of member `root`."""
    return _Collective(_Group.of(axes), "broadcast", amount=int(root))(tensor)


def permute(tensor: Tensor, shift: int = 1, axes: Axes | None = None) -> Tensor:
    """Passes each member's tensor to the member `shift` places on, round a ring."""
    return _Collective(_Group.of(axes), "permute", amount=int(shift))(tensor)


def send(tensor: Tensor, to: Tensor | int, tag: int = 0, axes: Axes | None = None) -> None:
    """Sends a tensor to one member, without waiting for it to be received."""
    group = _Group.of(axes)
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
    group, type_ = _Group.of(axes), TensorType.of(like)

    def emit(builder: Builder, peer: Value) -> list[Value]:
        ends = f"from {peer} : {peer.type} on {group}"
        return builder.emit(f"comm.recv {ends} tag = {int(tag)} : {type_}", [type_])

    return group.effect(emit, [_member(source)], [type_])[0]


def barrier(axes: Axes | None = None) -> None:
    """Waits until every member has come."""
    group = _Group.of(axes)
    group.effect(lambda builder: builder.emit(f"comm.barrier on {group}"), [])


@dataclass(frozen=True)
class _Group:
    trace: Trace
    scope: Ranks
    axes: tuple[str, ...]

    @staticmethod
    def of(axes: Axes | None) -> _Group:
        trace = current_trace()
        scopes = [x for x in trace.recorder.path if isinstance(x, Ranks)] if trace else []
        if not trace or not scopes:
            raise refusal("vmesh.comm is for per-rank code; wrap the function in vmesh.local_map")
        known = list(scopes[-1].sizes)
        names = check_axes(known if axes is None else axes, known, "the vmesh.local_map")
        return _Group(trace, scopes[-1], names)

    def __str__(self) -> str:
        return format_group(self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.scope.sizes[axis] for axis in self.axes)

    def rank(self) -> Tensor:
        recorder = self.trace.recorder
        op = Primitive(lambda builder: builder.emit(f"comm.rank {self} : {_MEMBER}", [_MEMBER]))
        path = recorder.path_for([], (*self.scope.outer, self.scope))
        return recorder.new_tensor(recorder.add_node(op, (), [_MEMBER], path).results[0])

    def effect(
        self,
        emit: Callable[..., list[Value]],
        tensors: Sequence[Tensor],
        types: Sequence[TensorType] = (),
    ) -> list[Tensor]:
        recorder = self.trace.recorder
        if any(torch._C._functorch.is_batchedtensor(x) for y in tensors for x in layers(y)):
            raise refusal("torch.vmap cannot map a message; use vmesh.vmap in its place")
        values = [self.scope.value_of(tensor) for tensor in tensors]
        path = recorder.path_for(values, pinned=True)
        node = recorder.add_node(Primitive(emit, communicates=True), tuple(values), types, path)
        recorder.effects.append(node)
        return [recorder.new_tensor(result) for result in node.results]


_SYNTAX = {
    "all_reduce": "",
    "all_gather": "dim = {join}",
    "reduce_scatter": "dim = {split}",
    "all_to_all": "split_dim = {split} concat_dim = {join}",
    "broadcast": "root = {amount}",
    "permute": "shift = {amount}",
}


@dataclass
class _Collective(LinearOp):
    group: _Group
    kind: str
    combiner: str = ""
    #: The dims along which the tensor is split among the members, and joined from them.
    split: int | None = None
    join: int | None = None
    #: A root or a shift.
    amount: int = 0

    def __post_init__(self) -> None:
        super().__init__(self.group.trace)

    def primitive(self, operand: TensorType) -> tuple[Primitive, TensorType]:
        shape, members = list(operand.shape), self.group.size
        if self.split is not None:
            if shape[self.split] % members:
                raise refusal(
                    f"{self.kind} splits dim {self.split} of {shape} among {members} ranks, which "
                    "do not divide it; pad that dim"
                )
            shape[self.split] //= members
        if self.join is not None:
            shape[self.join] *= members
        result = TensorType(tuple(shape), operand.dtype)
        options = _SYNTAX[self.kind].format_map(vars(self))

        def emit(builder: Builder, value: Value) -> list[Value]:
            text = f"comm.{self.kind} {self.combiner} {value} on {self.group} {options}"
            return builder.op(text, [value], [result])

        return Primitive(emit, communicates=True), result

    def transposed(self, gradient: Tensor) -> Tensor:
        group = self.group
        if self.kind == "broadcast":
            total = _Collective(group, "all_reduce", "sum")(gradient)
            return torch.where(group.rank() == self.amount, total, 0)
        self._require_linear()
        kind, combiner = {
            "all_gather": ("reduce_scatter", "sum"),
            "reduce_scatter": ("all_gather", ""),
        }.get(self.kind, (self.kind, self.combiner))
        result = _Collective(group, kind, combiner, self.join, self.split, -self.amount)(gradient)
        return result / group.size if self.combiner == "avg" and not combiner else result

    def tangent(self, tangent: Tensor) -> Tensor:
        self._require_linear()
        return self(tangent)

    def batched(self) -> _Collective:
        split, join = (dim if dim is None else dim + 1 for dim in (self.split, self.join))
        return _Collective(self.group, self.kind, self.combiner, split, join, self.amount)

    def _require_linear(self) -> None:
        if self.combiner not in ("", "sum", "avg"):
            raise refusal(
                f"{self.kind} by {self.combiner} has no derivative; detach its operand, or use "
                "all_gather and reduce the result",
                self.group.scope.location,
            )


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
