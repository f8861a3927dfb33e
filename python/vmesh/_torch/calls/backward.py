"""The backward of a call. It is traced when autograd first asks for one of its kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vmesh._placement import without_partials
from vmesh._torch.calls.conditions import Call
from vmesh._torch.calls.passes import MOST_VARIANTS, PADDING, Pass, Traced
from vmesh._torch.calls.program import Output
from vmesh._torch.calls.sized import Instance
from vmesh._torch.capture import settings
from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.state.heritage import Heritage
from vmesh._torch.capture.state.symbols import Values
from vmesh._torch.capture.trace import Input, Trace
from vmesh._torch.graph.nodes import Var
from vmesh._torch.graph.sizes import is_symbolic
from vmesh._torch.location import refusal
from vmesh._torch.private import DisableTorchFunction, current_graph_task_id, redispatch_function
from vmesh._torch.tape.links import starting_at, stopping_at
from vmesh._torch.tape.marks import Mark
from vmesh._torch.tensors import boundary
from vmesh._torch.tensors.resizing import is_resizable


class _Watched(NamedTuple):
    """Results whose gradients the caller may look at. tape/links.py says how."""

    #: Those that a pass ends at, in place of the inputs.
    stops: tuple[int, ...] = ()
    #: Those whose cotangents have all that the other results send them.
    starts: tuple[int, ...] = ()


class Backwards:
    """Those of one forward. It holds no reference to that, so no cycle keeps either."""

    def __init__(
        self,
        what: str,
        inputs: Sequence[Input],
        residuals: Sequence[Var],
        fakes: Sequence[Tensor],
        heritage: Heritage,
    ) -> None:
        """`what` names the function, and `fakes` are the tensors that it makes."""
        self._what, self._inputs, self._fakes, self._heritage = what, inputs, fakes, heritage
        self._residuals = residuals
        self._variants: dict[object, list[Pass]] = {}

    def gradients(
        self,
        step: CallStep,
        saved: Sequence[Tensor],
        cotangents: Sequence[Tensor | None],
        watched: _Watched,
    ) -> dict[int, Tensor]:
        """By the position of each input that has one, or else of each result that is a stop."""
        values = {term: x for term, x in step.values.items() if term is not PADDING}
        if has_residuals := len(saved) > len(self._inputs):
            values[PADDING] = step.instance.program.sizing
        varying = [is_symbolic(x.shape) for x in self._fakes]
        pairs = list(zip(cotangents, varying, strict=True))
        cotangents = [
            x.clone(memory_format=torch.contiguous_format)
            if x is not None and varies and not is_resizable(x)
            else x
            for x, varies in pairs
        ]
        given = [*saved, *(x for x in cotangents if x is not None)]
        kinds = [
            x if x is None else (boundary.describe_but_shape if varies else boundary.describe)([x])
            for x, varies in zip(cotangents, varying, strict=True)
        ]
        variants = self._variants.setdefault((settings.read(), watched, len(saved), *kinds), [])
        for backward in reversed(variants):
            if type(call := backward.bind((), given, values)) is Call:
                break
        else:
            backward, call = step.forward_pass.record_backward(
                lambda trace: self._trace(trace, given, len(saved), cotangents, watched), values
            )
            self._heritage.pin(backward.inherited)
            variants[:] = [
                *(x for x in variants[-MOST_VARIANTS:] if x.conditions.can_hold),
                backward,
            ]
        assert isinstance(call, Call)
        if has_residuals and not backward.instance_for(call.values):
            return self.gradients(step, saved[: len(self._inputs)], cotangents, watched)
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
        found: dict[int, Tensor] = backward.run(call)
        return found

    def _trace(
        self,
        trace: Trace,
        given: Sequence[Tensor],
        saved: int,
        cotangents: Sequence[Tensor | None],
        watched: _Watched,
    ) -> Traced:
        inputs, fakes = self._inputs, self._fakes
        kept = [
            _residual(trace, *x)
            for x in zip(self._residuals, given[len(inputs) : saved], strict=False)
        ]
        seeds = {
            n: trace.add_input(x, is_scratch=True, shape=fakes[n].shape)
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
        if not watched.stops:
            totals = {n: trace.processes.settle(inputs[n], x) for n, x in totals.items()}
        wishes = {
            id(x): _gradient_output(trace, None if watched.stops else inputs[n], x)
            for n, x in totals.items()
        }
        return Traced(totals, [*inputs, *kept, *seeds.values()], given, wishes, bool(watched.stops))


def _residual(trace: Trace, value: Var, tensor: Tensor) -> Input:
    stand_in = trace.recorder.new_tensor(value)
    with untraced():
        layout = boundary.memory_of(tensor)[1]
    buffer = trace.recorder.place_of(stand_in).buffer
    return Input(stand_in, layout, value, buffer, (), False, is_scratch=True)


def _gradient_output(trace: Trace, source: Input | None, gradient: Tensor) -> Output:
    """An input's gradient lies as the input does."""
    value = trace.recorder.value_of(gradient)
    if source is None or (source.views and source.layout.mesh):
        return Output(value, is_plain=bool(value.path))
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
    instance: Instance
    before: dict[int, Tensor] = field(repr=False)
    marks: dict[int, Mark] = field(repr=False)
    residuals: Sequence[Tensor] = field(default=(), repr=False)
    #: The inputs, if autograd has not saved them since none needs a gradient.
    _kept: Sequence[Tensor] = ()
    #: The run of autograd in which a link has worked, the inputs that it unpacked, and its stops.
    _begun: tuple[int, Sequence[Tensor], set[int]] | None = None

    def forward(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        made, self.residuals = self.forward_pass.compute(self.instance, tensors, self.values)
        return made

    def finish(self, tensors: Sequence[Tensor]) -> None:
        """Autograd frees what it has saved once the backward has run, and so must hold it alone."""
        if not any(x.requires_grad for x in tensors):
            self._kept = [self.before.get(n, x) for n, x in enumerate(tensors)]
            self._kept += self.residuals
        self.before, self.residuals = {}, ()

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
        inputs = saved[: len(self.forward_pass.program.inputs)]
        return [found[n].to(x.device) if n in found else None for n, x in enumerate(inputs)]

    def _begin(self, ctx: Any) -> tuple[int, Sequence[Tensor], set[int]]:
        """A checkpoint lets a run unpack each saved tensor only once."""
        run = current_graph_task_id()
        if self._begun and self._begun[0] == run:
            return self._begun
        return run, ctx.saved_tensors if ctx else self._kept, set()
