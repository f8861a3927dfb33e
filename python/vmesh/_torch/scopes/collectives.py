"""The groups of ranks within a vmesh.local_map, and their collectives with derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vmesh._torch.aten import Builder, TensorType, Value
from vmesh._torch.capture.linear import LinearOp
from vmesh._torch.capture.trace import Trace, current_trace
from vmesh._torch.graph.nodes import Primitive
from vmesh._torch.location import refusal
from vmesh._torch.private import is_batchedtensor
from vmesh._torch.scopes.ranks import Axes, Ranks, check_axes, format_group
from vmesh._torch.tensors.boundary import layers

_MEMBER = TensorType((), torch.int64)


@dataclass(frozen=True)
class Group:
    trace: Trace
    scope: Ranks
    axes: tuple[str, ...]

    @staticmethod
    def of(axes: Axes | None) -> Group:
        trace = current_trace()
        scopes = [x for x in trace.recorder.path if isinstance(x, Ranks)] if trace else []
        if not trace or not scopes:
            raise refusal("vmesh.comm is for per-rank code; wrap the function in vmesh.local_map")
        known = list(scopes[-1].sizes)
        names = check_axes(known if axes is None else axes, known, "the vmesh.local_map")
        return Group(trace, scopes[-1], names)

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
        if any(is_batchedtensor(x) for y in tensors for x in layers(y)):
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
class Collective(LinearOp):
    group: Group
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
            total = Collective(group, "all_reduce", "sum")(gradient)
            return torch.where(group.rank() == self.amount, total, 0)
        self._require_linear()
        kind, combiner = {
            "all_gather": ("reduce_scatter", "sum"),
            "reduce_scatter": ("all_gather", ""),
        }.get(self.kind, (self.kind, self.combiner))
        result = Collective(group, kind, combiner, self.join, self.split, -self.amount)(gradient)
        return result / group.size if self.combiner == "avg" and not combiner else result

    def tangent(self, tangent: Tensor) -> Tensor:
        self._require_linear()
        return self(tangent)

    def batched(self) -> Collective:
        split, join = (dim if dim is None else dim + 1 for dim in (self.split, self.join))
        return Collective(self.group, self.kind, self.combiner, split, join, self.amount)

    def _require_linear(self) -> None:
        if self.combiner not in ("", "sum", "avg"):
            raise refusal(
                f"{self.kind} by {self.combiner} has no derivative; detach its operand, or use "
                "all_gather and reduce the result",
                self.group.scope.location,
            )
