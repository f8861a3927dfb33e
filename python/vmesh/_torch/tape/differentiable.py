"""A compiled call, as one step on the caller's autograd tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from vmesh._torch.location import refusal


class Step(Protocol):
    """One call."""

    is_random: bool
    #: For each result, whether a gradient can flow through it.
    has_history: Sequence[bool]
    #: What the backward is to be given in place of the inputs that the call changes.
    before: dict[int, Tensor]

    #: What the forward has kept of its own work for the backward.
    residuals: Sequence[Tensor]

    def forward(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]: ...

    def backward(self, ctx: Any, cotangents: Sequence[Tensor | None]) -> Sequence[Tensor | None]:
        """The gradients of the inputs, which `ctx` has saved."""

    def between(
        self, ctx: Any, result: int, cotangent: Tensor, stops: tuple[int, ...]
    ) -> dict[int, Any]:
        """What flows from one result to each of those at `stops`. It comes before `backward`."""


class OnTape(torch.autograd.Function):
    @staticmethod
    def forward(step: Step, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(step.forward(tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        step, *tensors = inputs
        ctx.step = step
        as_they_were = (step.before.get(n, x) for n, x in enumerate(tensors))
        ctx.save_for_backward(*as_they_were, *step.residuals)
        ctx.set_materialize_grads(False)
        pairs = zip(output, step.has_history, strict=True)
        ctx.mark_non_differentiable(*(x for x, has_history in pairs if not has_history))

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(x is None for x in cotangents):
            return (None,) * len(ctx.needs_input_grad)
        return None, *ctx.step.backward(ctx, cotangents)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise refusal(
            "a compiled call has no forward derivative; put torch.func.jvp inside vmesh.jit"
        )

    @staticmethod
    def vmap(info: Any, dims: Any, step: Step, *tensors: Tensor) -> tuple[tuple[Tensor, ...], int]:
        """torch.func.jacrev maps a backward pass in this way."""
        if step.is_random and info.randomness == "different":
            raise refusal("torch.vmap cannot vary a compiled call's random values; use vmesh.vmap")
        pairs = list(zip(tensors, dims[1:], strict=True))
        rows = [
            OnTape.apply(step, *(x if dim is None else x.select(dim, n) for x, dim in pairs))
            for n in range(info.batch_size)
        ]
        return tuple(torch.stack(column) for column in zip(*rows, strict=True)), 0


class Spent(torch.autograd.Function):
    """The history of a result whose backward the function has run itself."""

    @staticmethod
    def forward(tensor: Tensor) -> Tensor:
        return tensor.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> None:
        raise refusal(
            "the compiled function has run the backward of this tensor already, and freed its "
            "graph; call .backward() once, or pass retain_graph=True to the first"
        )
