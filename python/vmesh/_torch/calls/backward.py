"""The backward of a call. It is traced when autograd first asks for one of its kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import redispatch_function

from vmesh._placement import without_partials
from vmesh._torch.calls.conditions import Call
from vmesh._torch.calls.passes import MOST_VARIANTS, Pass, Traced
from vmesh._torch.calls.program import Output
from vmesh._torch.capture import settings
from vmesh._torch.capture.state.heritage import Heritage
from vmesh._torch.capture.state.symbols import Values
from vmesh._torch.capture.trace import Input, Trace
from vmesh._torch.location import refusal
from vmesh._torch.private import DisableTorchFunction, current_graph_task_id
from vmesh._torch.tape.links import starting_at, stopping_at
from vmesh._torch.tape.marks import Mark
from vmesh._torch.tensors import boundary


class _Watched(NamedTuple):
    """Results whose gradients the caller may look at. tape/links.py says how."""

    #: Those that a pass ends at, in place of the inputs.
    stops: tuple[int, ...] = ()
    #: Those whose cotangents have all that the other results send them.
    starts: tuple[int, ...] = ()


class Backwards:
    """Those of one forward. It holds no reference to that, so no cycle keeps either."""

    def __init__(
        self, what: str, inputs: Sequence[Input], fakes: Sequence[Tensor], heritage: Heritage
    ) -> None:
        """`what` names the function, and `fakes` are the tensors that it makes."""
        self._what, self._inputs, self._fakes, self._heritage = what, inputs, fakes, heritage
        self._variants: dict[object, list[Pass]] = {}

    def gradients(
        self,
        step: CallStep,
        saved: Sequence[Tensor],
        cotangents: Sequence[Tensor | None],
        watched: _Watched,
    ) -> dict[int, Tensor]:
        """By the position of each input that has one, or else of each result that is a stop."""
        given = [*saved, *(x for x in cotangents if x is not None)]
        kinds = [x if x is None else boundary.describe([x]) for x in cotangents]
        variants = self._variants.setdefault((settings.read(), watched, *kinds), [])
        for backward in reversed(variants):
            if type(call := backward.bind((), given, step.values)) is Call:
                break
        else:
            backward, call = step.forward_pass.record_backward(
                lambda trace: self._trace(trace, given, cotangents, watched), step.values
            )
            self._heritage.pin(backward.inherited)
            variants[:] = [
                *(x for x in variants[-MOST_VARIANTS:] if x.conditions.can_hold),
                backward,
            ]
        if names := [name for index, name in backward.inherited.items() if index in step.moved]:
            raise refusal(
                f"the backward uses {names[0]}, which was another object when {self._what} was "
                "traced; call the function again, or give each call the same object"
            )
        for n in backward.program.used.intersection(step.marks):
            if step.marks[n].is_broken_by(saved[n]):
                name = step.forward_pass.conditions.names[n]
                raise refusal(
                    f"{name} has been written since {self._what} was called, "
                    "and the backward needs its old values; write to it after the backward"
                )
        assert isinstance(call, Call)
        found: dict[int, Tensor] = backward.run(call)
        return found

    def _trace(
        self,
        trace: Trace,
        given: Sequence[Tensor],
        cotangents: Sequence[Tensor | None],
        watched: _Watched,
    ) -> Traced:
        inputs, fakes = self._inputs, self._fakes
        seeds = {
            n: trace.add_input(x, is_scratch=True)
            for n, x in enumerate(cotangents)
            if x is not None
        }
        sources = [(n, x.stand_in) for n, x in enumerate(inputs)]
        sources += [(n, x.on_tape) for n, x in enumerate(inputs) if x.on_tape is not None]
        sources = [(n, fakes[n]) for n in watched.stops] or sources
        with DisableTorchFunction():
            sources = [(n, tensor) for n, tensor in sources if tensor.requires_grad]
        options = {
            "retain_graph": True,
            "create_graph": torch.is_grad_enabled(),
            "allow_unused": True,
        }
        roots, targets = [fakes[n] for n in seeds], [tensor for _, tensor in sources]
        call = (
            torch.autograd.grad,
            (),
            (roots, targets, [x.stand_in for x in seeds.values()]),
            options,
        )
        with (
            stopping_at([fakes[n] for n in watched.stops]),
            starting_at([(fakes[n], seeds[n].stand_in) for n in watched.starts if n in seeds]),
        ):
            gradients = trace.watch.run(redispatch_function, call, {}) if sources else ()
        totals: dict[int, Tensor] = {}
        for (n, _), gradient in zip(sources, gradients, strict=True):
            if gradient is not None:
                totals[n] = totals[n] + gradient if n in totals else gradient.clone()
        wishes = {
            id(x): _gradient_output(trace, None if watched.stops else inputs[n], x)
            for n, x in totals.items()
        }
        return Traced(totals, [*inputs, *seeds.values()], given, wishes, bool(watched.stops))


def _gradient_output(trace: Trace, source: Input | None, gradient: Tensor) -> Output:
    """An input's gradient lies as the input does."""
    value = trace.recorder.value_of(gradient)
    if source is None or (source.views and source.layout.mesh):
        return Output(value)
    if (placements := source.layout.placements) is None:
        return Output(value, is_plain=True)
    return Output(value, without_partials(placements))


@dataclass
class CallStep:
    """One call, as a step of the caller's tape."""

    forward_pass: Pass
    backwards: Backwards
    values: Values
    #: The nodes whose objects are not those of the trace.
    moved: set[int]
    is_random: bool
    has_history: Sequence[bool]
    before: dict[int, Tensor] = field(repr=False)
    marks: dict[int, Mark] = field(repr=False)
    #: The inputs, if autograd has not saved them since none needs a gradient.
    _kept: Sequence[Tensor] = ()
    #: The run of autograd in which a link has worked, the inputs that it unpacked, and its stops.
    _begun: tuple[int, Sequence[Tensor], set[int]] | None = None

    def forward(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return self.forward_pass.compute(tensors)

    def finish(self, tensors: Sequence[Tensor]) -> None:
        """Autograd frees what it has saved once the backward has run, and so must hold it alone."""
        if not any(x.requires_grad for x in tensors):
            self._kept = [self.before.get(n, x) for n, x in enumerate(tensors)]
        self.before = {}

    def between(
        self, ctx: Any, result: int, cotangent: Tensor, stops: tuple[int, ...]
    ) -> dict[int, Any]:
        _, saved, starts = self._begun = self._begin(ctx)
        starts.update(stops)
        cotangents = [cotangent if n == result else None for n in range(len(self.has_history))]
        return self.backwards.gradients(self, saved, cotangents, _Watched(stops=stops))

    def backward(self, ctx: Any, cotangents: Sequence[Tensor | None]) -> list[Tensor | None]:
        (_, saved, starts), self._begun = self._begin(ctx), None
        watched = _Watched(starts=tuple(sorted(starts)))
        found = self.backwards.gradients(self, saved, cotangents, watched)
        return [found[n].to(x.device) if n in found else None for n, x in enumerate(saved)]

    def _begin(self, ctx: Any) -> tuple[int, Sequence[Tensor], set[int]]:
        """A checkpoint lets a run unpack each saved tensor only once."""
        run = current_graph_task_id()
        if self._begun and self._begun[0] == run:
            return self._begun
        return run, ctx.saved_tensors if ctx else self._kept, set()
