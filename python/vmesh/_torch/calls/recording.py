"""One traced run of Python: its program, the calls for which that holds, and how one is made."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from vmesh._torch.calls import agreement, residuals, writes
from vmesh._torch.calls.backward import Backwards, CallStep
from vmesh._torch.calls.conditions import Call, Conditions
from vmesh._torch.calls.derived import DerivedInputs
from vmesh._torch.calls.effects import Effects
from vmesh._torch.calls.passes import PADDING, Traced
from vmesh._torch.calls.program import Output, Program
from vmesh._torch.calls.sized import Instance, SizedPrograms
from vmesh._torch.capture import settings
from vmesh._torch.capture.generators import Seed
from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.state.heritage import Heritage
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.state.symbols import Values
from vmesh._torch.capture.state.watch import History
from vmesh._torch.capture.trace import Input, Trace, no_shards
from vmesh._torch.capture.varying import Dim, ShapeHistory
from vmesh._torch.graph.aliasing import Buffer
from vmesh._torch.graph.nodes import Node, Var, stacks_of
from vmesh._torch.graph.sizes import is_symbolic
from vmesh._torch.location import refusal
from vmesh._torch.private import (
    DisableFuncTorch,
    DisableTorchFunction,
    are_transforms_active,
    forward_level,
)
from vmesh._torch.tape.differentiable import OnTape
from vmesh._torch.tape.edges import find_sources
from vmesh._torch.tape.links import Links
from vmesh._torch.tape.marks import Mark
from vmesh._torch.tensors import boundary


def record(
    new_trace: Callable[[], Trace],
    run: Callable[[Trace], Traced],
    what: str,
    history: History,
    *,
    parent: Recording | None = None,
    values: Values | None = None,
    is_once: bool = False,
    shapes: ShapeHistory | None = None,
    report: Callable[[Mismatch], None] = lambda _: None,
) -> tuple[Recording, Call]:
    """Traces `run`, and again if that shows that it should have been given other stand-ins.

    `parent` and `values` are those of the forward, if this is a backward pass. `is_once` says that
    no other call will use the recording. `report` is told of a program for other sizes.
    """
    joined: frozenset[int] = frozenset()
    forgone: set[str] = set()
    is_order_open, processes, tried = False, None, dict[Dim, str]()
    while True:
        trace, symbols = new_trace(), set[str]()
        if processes:
            trace.processes.begin(processes)
        is_order_open = trace.is_order_open = is_order_open or trace.is_order_open
        try:
            with trace.active(history, joined, parent.captured if parent else None, values or {}):
                try:
                    recording = Recording(trace, run, what, parent, is_once, report)
                finally:
                    symbols = trace.watch.symbol_names()
                # Several closures may have a number of one name, and a backward goes by the name.
                is_even = symbols.isdisjoint(trace.watch.plain_names)
        except Exception as error:
            if not (parent or processes) and (processes := trace.processes.wanted):
                continue
            if shapes and trace.varying:
                tried |= trace.varying.give_up(error)
                shapes.rigid |= tried
                continue
            if not symbols:
                history.plain -= forgone
                for dim in tried if shapes else ():
                    assert shapes
                    del shapes.rigid[dim]
                raise
            # Some code takes only real numbers.
            history.plain |= symbols
            forgone |= symbols
            continue
        call = recording.conditions.take_first_call(values or {})
        members = {id(call.tensors[x.position]) for x in recording.conditions.members}
        if is_even and members <= joined and trace.is_order_open == is_order_open:
            if not parent:
                trace.varying.learn(len(trace.recorder.nodes))
            return recording, call
        joined, is_order_open = joined | members, trace.is_order_open


class Recording:
    def __init__(
        self,
        trace: Trace,
        run: Callable[[Trace], Traced],
        what: str,
        parent: Recording | None,
        is_once: bool,
        report: Callable[[Mismatch], None],
    ) -> None:
        """`trace` must be active."""
        self._report, self._sized = report, dict[Program, SizedPrograms]()
        self._trace, self._what, watch = trace, what, trace.watch
        first_effect = len(trace.recorder.effects)
        traced = self._run_python(run, parent, is_once)
        #: What this backward pass, and those that it goes on from, found of the sizes.
        self._answers: dict[Any, Any] = parent._answers | trace.varying.answers if parent else {}
        watch.changes = [] if traced.is_rehearsal else watch.changes + trace.interceptor.changes()
        self._effects = Effects(trace, traced.result, what)

        captured = [x for x in trace.inputs if isinstance(x.source, Tensor)]
        derived = [x for x in trace.inputs if not isinstance(x.source, Tensor | None)]
        inputs = [*traced.given, *captured, *derived]
        first_own = len(traced.given) if parent else 0
        outputs = self._effects.plan(inputs, first_own, traced.wishes)
        self._written: set[int] = writes.find_written(
            inputs, parent._left if parent else {}, parent._written if parent else set()
        )
        if any(is_symbolic(inputs[n].value.type.shape) for n in self._written):
            raise TypeError("a tensor that is written cannot be padded")
        self._written = set() if traced.is_rehearsal else self._written
        # What a backward computes again may receive a message, which must then be sent again.
        checks = [*(parent._messages if parent else []), *trace.recorder.effects[first_effect:]]
        self._messages: list[Node] = [x for x in checks if getattr(x.op, "communicates", False)]
        updated = writes.in_order(inputs, self._written)
        self._is_differentiable = any(self._effects.has_history)
        self._plain = self._saving = Program(trace, inputs, outputs, updated, checks)
        kept = self._choose_residuals(inputs) if self._is_differentiable else []
        if kept:
            own = trace.processes.path
            saved = [Output(x, is_plain=bool(own) and x.path[:1] == own) for x in kept]
            self._saving = Program(trace, inputs, [*outputs, *saved], updated, checks)
        self._output_count = len(outputs)
        # Gradients are seldom differentiated again, and those of examples are best never built. So
        # a pass that takes any keeps nothing, until a backward of it has been asked for.
        self.program: Program = self._plain if parent or trace.takes_gradients else self._saving
        #: The values that the pass leaves in its inputs, from which each backward starts.
        self._left: dict[Buffer, Var] = {x.buffer: x.buffer.value for x in inputs}
        self._flags = [
            (n, x.stand_in.requires_grad)
            for n, x in enumerate(inputs)
            if n >= first_own and x.stand_in.requires_grad != x.requires_grad
        ]
        self._is_random = any(isinstance(inputs[n].source, Seed) for n in self.program.read)
        self._unrelated = [
            ({inputs.index(x) for x in starts}, [inputs.index(x) for x in ends], location)
            for starts, ends, location in trace.unrelated
        ]
        with untraced():
            self._links = Links([] if parent else self._effects.fakes, self._effects.has_history)
            self.conditions = Conditions(
                watch, inputs, traced.tensors, self._written, first_own, is_once, trace.varying
            )
        self._plain.names = self._saving.names = [
            *traced.names,
            *self.conditions.names[len(traced.names) :],
        ]
        self._derived = DerivedInputs(trace, inputs, len(inputs) - len(derived), self._ends)

        #: For the backward passes: by id, the tensors that were captured, and the objects reached.
        self.captured: dict[int, tuple[Any, Input]] = {}
        self._heritage: Heritage = Heritage([], [], None)
        if self._is_differentiable:
            self.captured = {id(x.source): (x.source, x) for x in captured}
            self.captured |= parent.captured if parent else {}
            earlier = parent._heritage if parent else None
            self._heritage = Heritage(watch.reach.nodes, self._effects.containers, earlier)
        for each in captured:
            each.source = None
        self._backwards = Backwards(what, inputs, kept, self._effects.fakes, self._heritage)
        # A checkpoint must run the same ops again, and a symbol takes others than a number does.
        inherited = parent._backward_history.varying if parent else set()
        self._backward_history: History = History(varying=watch.symbol_names() | inherited)

    def _choose_residuals(self, inputs: Sequence[Input]) -> list[Var]:
        effects, trace = self._effects, self._trace
        tracked = list(itertools.compress(effects.fakes, effects.has_history))
        with DisableTorchFunction():
            kept = residuals.choose(
                trace.recorder, tracked, trace.checkpointed, [x.value for x in inputs]
            )
        if trace.wishes.memory is None:
            return kept
        # They would be results, which no plan can drop. Without them the backward computes all that
        # it needs, within the budget.
        sizes = (math.prod(stacks_of(x)[-1].type.shape) * x.type.dtype.itemsize for x in kept)
        return [] if trace.varying or 2 * sum(sizes) > trace.wishes.memory else kept

    def _run_python(
        self, run: Callable[[Trace], Traced], parent: Recording | None, is_once: bool
    ) -> Traced:
        trace, watch, found = self._trace, self._trace.watch, settings.read()
        for buffer, value in parent._left.items() if parent else ():
            buffer.value = value
        try:
            with watch.active(keeps_draws=is_once):
                with untraced():
                    heirs = parent._heritage.pass_to(watch.reach) if parent else []
                traced = run(trace)
        finally:
            left = settings.read()
            settings.write(found)
            with untraced():
                self._ends = trace.generators.finish()
        if watch.random_draw:
            raise watch.random_draw
        # A stand-in is of no sharded class, so code that asks first would take it for a shard.
        if trace.mesh and "to_local" in watch.user_names and not trace.processes.path:
            raise no_shards(watch.user_names["to_local"])
        writes.refuse_writes_to_arrays(trace)
        self._settings = None if left == found else left
        #: Of the forward's objects, those that this backward pass uses.
        self.inherited: dict[int, str] = parent._heritage.used(heirs, watch) if parent else {}
        return traced

    # Calls.

    def bind(
        self, roots: Sequence[Any], given: Sequence[Tensor], values: Values | None = None
    ) -> Call | Mismatch:
        """The call with these arguments, if this recording holds for it."""
        call = self.conditions.bind(roots, given, values)
        if self._is_differentiable and type(call) is Call:
            return self._heritage.check_pinned(call.objects) or call
        return call

    def run(self, call: Call) -> Any:
        objects, values, tensors = call
        if self._unrelated:
            self._refuse_related(tensors)
        if self._derived.has_work:
            with DisableFuncTorch():
                tensors += self._derived.make(call)
        for position, requires_grad in self._flags:
            if requires_grad:
                tensors[position].requires_grad = True
        is_transformed = are_transforms_active() or forward_level() >= 0
        instance = self.instance_for(values, saves=not is_transformed)
        assert instance
        if self.program.mesh and self.program.mesh._wire:
            with DisableFuncTorch():
                tensors = agreement.agree(instance.program, tensors, self.conditions.names)
        if is_transformed or self._is_differentiable:
            step = self._step(call, tensors, instance)
            made = self._effects.with_leaves(OnTape.apply(step, *tensors))
            made = made if is_transformed else self._links.attach(step, made)
            step.finish(tensors)
        else:
            made = self._effects.with_leaves(self.compute(instance, tensors, values)[0])
        result = self._effects.replay(objects, values, [*tensors, *made])
        for position, requires_grad in self._flags:
            tensors[position].requires_grad = requires_grad
        if self._settings:
            settings.write(self._settings)
        return result

    @property
    def is_general(self) -> bool:
        """Whether it holds for many shapes."""
        return bool(self._trace.varying)

    def program_for(self, values: Values) -> Program:
        instance = self.instance_for(values)
        assert instance
        return instance.program

    def instance_for(self, values: Values, saves: bool = True) -> Instance | None:
        """It is None only for a backward that cannot take its residuals as they are padded."""
        program, varying = self.program if saves else self._plain, self._trace.varying
        if not varying:
            return Instance(program)
        if program not in self._sized:
            self._sized[program] = SizedPrograms(
                program, self._output_count, varying, self._answers, self._report
            )
        programs, sizes = self._sized[program], varying.of_call(values)
        return programs.at(sizes, values[PADDING]) if PADDING in values else programs.choose(sizes)

    def compute(
        self, instance: Instance, tensors: Sequence[Tensor], values: Values
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The tensors that the pass makes, and its residuals."""
        computed = instance.run(tensors)
        return self._effects.collect(tensors, computed, values), computed[self._output_count :]

    # Gradients.

    def _refuse_related(self, tensors: Sequence[Tensor]) -> None:
        """To a gradient that the function takes, each of its inputs is a leaf."""
        for starts, ends, location in self._unrelated:
            if any(find_sources([tensors[n] for n in starts], [tensors[n] for n in ends])):
                raise refusal(
                    "this gradient passes through a tensor that was computed before the call; "
                    "compute that within the compiled function too",
                    location,
                )

    def _step(self, call: Call, tensors: Sequence[Tensor], instance: Instance) -> CallStep:
        before, marks = {}, {}
        if self._is_differentiable:
            before = {n: tensors[n].detach() for n in self._effects.rebound}
            before |= {n: boundary.snapshot(tensors[n]) for n in self._written}
        if self._is_differentiable and not are_transforms_active():
            marks = {n: Mark.of(tensors[n]) for n in self.program.used if n not in before}
        moved, has_history = self._heritage.moved(call.objects), self._effects.has_history
        return CallStep(
            self,
            self._backwards,
            call.values,
            moved,
            self._is_random,
            has_history,
            instance,
            before,
            marks,
        )

    def record_backward(
        self, run: Callable[[Trace], Traced], values: Values
    ) -> tuple[Recording, Call]:
        """Traces a backward pass, which goes on from this one's graph."""
        self.program = self._saving
        what, history = f"the backward of {self._what}", self._backward_history
        return record(
            lambda: self._trace, run, what, history, parent=self, values=values, report=self._report
        )
