"""vmesh's own ops on one tensor, which autograd and torch.func can follow since they are linear."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.aten import TensorType
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.nodes import Primitive
from vmesh._torch.private import DisableTorchFunction


class LinearOp(ABC):
    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    @abstractmethod
    def primitive(self, operand: TensorType) -> tuple[Primitive, TensorType]:
        """The op, and the type of its result."""

    @abstractmethod
    def transposed(self, gradient: Tensor) -> Tensor: ...

    @abstractmethod
    def batched(self) -> LinearOp:
        """The op for a tensor to which torch.vmap has added a first dim."""

    def tangent(self, tangent: Tensor) -> Tensor:
        return self(tangent)

    def __call__(self, tensor: Tensor) -> Tensor:
        tensor = self.trace.localise(tensor)
        with DisableTorchFunction():
            result: Tensor = _Apply.apply(self, tensor)
        return result


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(op: LinearOp, tensor: Tensor) -> Tensor:
        primitive, type_ = op.primitive(TensorType.of(tensor))
        return op.trace.recorder.apply(primitive, [tensor], [type_])[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.op = inputs[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.op.transposed(gradient)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> Any:
        return ctx.op.tangent(tangent)

    @staticmethod
    def vmap(_: Any, dims: Any, op: LinearOp, tensor: Tensor) -> tuple[Tensor, int]:
        return op.batched()(tensor.movedim(dims[1], 0)), 0
