"""The results of one call that are computed from each other, as a loss is from the logits.

A call is one step on the tape, so its backward is one program, and no gradient passes from one of
its results to another. A user may look for just that, with a hook, `retain_grad` or
`autograd.grad`. So each result also gets a *link*, with edges to the results behind it. A link
hands its gradient to the call's step, unless one of those is watched. It then runs a backward of
its own, which stops there.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.differentiable import Step, save_inputs
from vmesh._torch.tape import find_sources


class Links:
    def __init__(self, fakes: Sequence[Tensor], has_history: Sequence[bool]) -> None:
        """`fakes` are the results of a trace."""
        linked = [n for n, is_linked in enumerate(has_history) if is_linked]
        tensors = [fakes[n] for n in linked] if len(linked) > 1 else []
        sources = {
            n: [linked[k] for k in found]
            for n, found in zip(linked, find_sources(tensors, tensors), strict=False)
        }
        # A result has more sources than any of them has.
        self._sources = sorted(sources.items(), key=lambda item: len(item[1]))
        self._watchable = {n for found in sources.values() for n in found}

    def attach(self, step: Step, inputs: Sequence[Tensor], made: Sequence[Tensor]) -> list[Tensor]:
        """`made` are the results of `step`. Returns those for the caller."""
        results = list(made)
        probes: dict[int, Callable[[], bool]] = {}
        for n, sources in self._sources:
            behind = [results[k] for k in sources]
            place = step, n, len(made), {k: probes[k] for k in sources}
            results[n] = _Link.apply(place, made[n], *behind, *(inputs if sources else ()))
            if n in self._watchable:
                probes[n] = _probe(results[n])
        return results


def _probe(tensor: Tensor) -> Callable[[], bool]:
    """Says during a backward pass whether the tensor's gradient may be wanted."""
    # Hooks outlive their tensor, in a dict that the first of them makes.
    tensor.register_hook(id).remove()  # type: ignore[no-untyped-call]
    hooks, alive = tensor._backward_hooks, weakref.ref(tensor)

    def is_watched() -> bool:
        kept = alive()
        # A pass that was given `inputs` does not say which.
        has_inputs = not torch.autograd._is_checkpoint_valid()  # type: ignore[no-untyped-call]
        return bool(hooks) or (kept is not None and (kept.retains_grad or has_inputs))

    return is_watched


class _Link(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, place: Any, result: Tensor, *others: Tensor) -> Tensor:
        ctx.step, ctx.position, ctx.count, ctx.probes = place
        save_inputs(ctx, ctx.step, others[len(ctx.probes) :])
        return result.detach()

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        stops = tuple(n for n, is_watched in ctx.probes.items() if is_watched())
        if cotangent is None or not stops:
            return None, cotangent, *[None] * (len(ctx.needs_input_grad) - 2)
        cotangents = [cotangent if n == ctx.position else None for n in range(ctx.count)]
        found = ctx.step.backward(ctx.saved_tensors, cotangents, stops)
        at_stops = dict(zip(stops, found[-len(stops) :], strict=True))
        return None, None, *map(at_stops.get, ctx.probes), *found[: -len(stops)]


@contextlib.contextmanager
def stopping_at(fakes: Sequence[Tensor]) -> Iterator[None]:
    """No gradient flows on from these. Their hooks wait for the pass that starts from them."""
    with contextlib.ExitStack() as stack:
        for fake in fakes:
            with torch._C.DisableTorchFunction():
                node, own, hooks = fake.grad_fn, fake.output_nr, fake._backward_hooks
            assert node
            stack.callback(node.register_prehook(functools.partial(_drop, own)).remove)
            if hooks:
                stack.callback(hooks.update, dict(hooks))
                hooks.clear()
        yield


def _drop(position: int, gradients: Sequence[Tensor | None]) -> tuple[Tensor | None, ...]:
    return tuple(None if n == position else x for n, x in enumerate(gradients))
