"""The results of one call that are computed from each other, as a loss is from the logits.

A call is one step on the tape, so its backward is one program, and no gradient passes from one of
its results to another. A user may look for just that, with a hook, `retain_grad` or
`autograd.grad`. So each result also gets a *link*, with edges to the results behind it. If one of
those is watched, the link computes the gradient that reaches it. The call's own backward still runs
once and whole, and goes on from a watched result with what autograd has made of that.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.private import (
    DisableTorchFunction,
    backward_hooks_of,
    base_of,
    is_checkpoint_valid,
)
from vmesh._torch.tape.differentiable import Step
from vmesh._torch.tape.edges import find_sources
from vmesh._torch.tensors import boundary
from vmesh._torch.tensors.dense import may_overlap


class Links:
    def __init__(self, fakes: Sequence[Tensor], has_history: Sequence[bool]) -> None:
        """`fakes` are the results of a trace. Those that it made as leaves may be sources too."""
        tracked = [n for n, x in enumerate(fakes) if x.requires_grad]
        linked = [n for n in tracked if has_history[n] and len(tracked) > 1]
        found = find_sources(
            [fakes[n] for n in linked], [fakes[n] for n in tracked] if linked else []
        )
        sources = {n: [tracked[k] for k in each] for n, each in zip(linked, found, strict=True)}
        # A result has more sources than any of them has.
        self._sources = sorted(sources.items(), key=lambda item: len(item[1]))
        self._watchable = {n for each in sources.values() for n in each}
        self._leaves = self._watchable - sources.keys()
        self._overlapping = {
            n
            for pair in itertools.combinations(linked, 2)
            for n in pair
            if _share_memory(fakes[pair[0]], fakes[pair[1]])
        }

    def attach(self, step: Step, made: Sequence[Tensor]) -> list[Tensor]:
        """`made` are the results of `step`. Returns those for the caller."""
        results = list(made)
        probes: dict[int, Callable[[], bool]] = dict.fromkeys(self._leaves, lambda: True)
        for n, sources in self._sources:
            place = step, n, {k: probes[k] for k in sources}, n in self._overlapping
            results[n] = _Link.apply(place, made[n], *(results[k] for k in sources))
            if n in self._watchable:
                probes[n] = _probe(results[n])
        return results


def _share_memory(first: Tensor, second: Tensor) -> bool:
    bases = [x if base_of(x) is None else base_of(x) for x in (first, second)]
    return bases[0] is bases[1] and may_overlap(first, second)


def _probe(tensor: Tensor) -> Callable[[], bool]:
    """Says during a backward pass whether the tensor's gradient may be wanted."""
    # Hooks outlive their tensor, in a dict that the first of them makes.
    tensor.register_hook(id).remove()  # type: ignore[no-untyped-call]
    hooks, alive = backward_hooks_of(tensor), weakref.ref(tensor)

    def is_watched() -> bool:
        kept = alive()
        # A pass that was given `inputs` does not say which.
        has_inputs = not is_checkpoint_valid()
        return bool(hooks) or (kept is not None and (kept.retains_grad or has_inputs))

    return is_watched


class _Link(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, place: Any, result: Tensor, *sources: Tensor) -> Tensor:
        ctx.step, ctx.position, ctx.probes, is_overlapping = place
        ctx.call, ctx.are_plain = result.grad_fn, [not boundary.is_sharded(x) for x in sources]
        # A write to one result changes the gradient of another in the same memory. Autograd does
        # not know them for views, but raises if a saved tensor was written.
        ctx.save_for_backward(result if is_overlapping else None)
        ctx.set_materialize_grads(False)
        return result.detach()

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        _ = ctx.saved_tensors
        stops = tuple(n for n, is_watched in ctx.probes.items() if is_watched())
        if cotangent is None or not stops:
            return None, cotangent, *[None] * len(ctx.probes)
        found = ctx.step.between(ctx.call, ctx.position, cotangent, stops)
        gradients = [
            x.full_tensor() if is_plain and boundary.is_sharded(x) else x
            for x, is_plain in zip(map(found.get, ctx.probes), ctx.are_plain, strict=True)
        ]
        return None, cotangent, *gradients


@contextlib.contextmanager
def stopping_at(fakes: Sequence[Tensor]) -> Iterator[None]:
    """No gradient flows on from these. Their hooks wait for the call's own backward."""
    with contextlib.ExitStack() as stack:
        for fake in fakes:
            with DisableTorchFunction():
                node, own, hooks = fake.grad_fn, fake.output_nr, backward_hooks_of(fake)
            if node:
                stack.callback(node.register_prehook(functools.partial(_drop, own)).remove)
            if node and hooks:
                stack.callback(hooks.update, dict(hooks))
                hooks.clear()
        yield


def _drop(position: int, gradients: Sequence[Tensor | None]) -> tuple[Tensor | None, ...]:
    return tuple(None if n == position else x for n, x in enumerate(gradients))


@contextlib.contextmanager
def starting_at(pairs: Sequence[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Each result's gradient is the one beside it, which has all that would flow to it."""
    with contextlib.ExitStack() as stack:
        for fake, total in pairs:
            with DisableTorchFunction():
                handle = fake.register_hook(lambda _, total=total: total)  # type: ignore[no-untyped-call]
            stack.callback(handle.remove)
            # They run in the order in which they were put in.
            hooks = handle.hooks_dict_ref()
            for key in list(hooks)[:-1]:
                hooks[key] = hooks.pop(key)
        yield
