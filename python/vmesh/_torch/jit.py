"""vmesh.jit: traces a function once for each kind of call, and keeps the programs."""

from __future__ import annotations

import functools
import time
import types
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from vmesh._compile import Stage
from vmesh._hardware import Hardware, check_hardware, check_memory
from vmesh._mesh import Mesh
from vmesh._profile import Profile
from vmesh._report import Report
from vmesh._torch import choosing
from vmesh._torch.calls.arguments import Arguments
from vmesh._torch.calls.conditions import Call
from vmesh._torch.calls.passes import MOST_VARIANTS, Traced
from vmesh._torch.calls.program import Program, profiled
from vmesh._torch.calls.recompilations import Recompilation, Recompilations
from vmesh._torch.calls.recording import Recording, record
from vmesh._torch.capture import autocast, settings
from vmesh._torch.capture.intercept import Interceptor
from vmesh._torch.capture.placing import PlacementLists, constrain, for_each
from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.state.symbols import Values
from vmesh._torch.capture.state.watch import History
from vmesh._torch.capture.trace import Trace, current_trace, tracing_lock
from vmesh._torch.capture.varying import ShapeHistory
from vmesh._torch.capture.wishes import Wishes
from vmesh._torch.location import name_of, refusal, user_line
from vmesh._torch.private import pytree
from vmesh._torch.scopes import control, ctc, scan
from vmesh._torch.scopes.processes import Processes
from vmesh._torch.tensors import boundary

# A function that is called with ever new shapes must not fill the memory.
_MOST_KINDS = 256

# These methods of a module return it.
_CHAINED = frozenset(
    {"train", "eval", "apply", "requires_grad_", "share_memory", "to", "to_empty", "cpu", "cuda"}
    | {"type", "float", "double", "half", "bfloat16"}
)

# The ops that become regions, by the names that PyTorch has for them.
_WITH_BODIES: dict[str, Callable[..., Any]] = {
    "cond": control.cond,
    "while_loop": control.while_loop,
    "scan": scan.scan,
    "ctc_loss": ctc.ctc_loss,
}

#: The tensors' description, PyTorch's settings, and the rest of the arguments.
_Key = tuple[tuple[tuple[Any, ...], ...], tuple[Any, ...], tuple[Any, ...]]


def jit(
    function: Callable[..., Any],
    *,
    out_placements: PlacementLists | None = None,
    keep_order: bool = False,
    memory: float | None = None,
    hardware: Hardware | str | None = None,
) -> Jitted:
    """Compiles a function of tensors, or a module, when it is first called.

    `out_placements` is one list of placements for all the tensors in the result, or a list for
    each. None leaves a tensor as it falls. `keep_order` computes each sum of products as it is
    written, though another order may be far cheaper. `memory` is the most bytes that a rank may
    hold, and `hardware` what the plan is made for.
    """
    kind = JittedModule if isinstance(function, nn.Module) else Jitted
    return kind(function, out_placements, keep_order=keep_order, memory=memory, hardware=hardware)


class Jitted:
    """What vmesh.jit returns. Call it as you would the function."""

    # A trace that calls this one watches these.
    _watched_fields = ("_function", "_out_placements", "_wishes")

    def __init__(
        self,
        function: Callable[..., Any],
        out_placements: PlacementLists | None = None,
        *,
        keep_order: bool = False,
        memory: float | None = None,
        hardware: Hardware | str | None = None,
        is_pure: bool = False,
        takes_floats: bool = False,
        capacity: int = _MOST_KINDS,
    ) -> None:
        """A function that `is_pure` is vmesh's own, and reads nothing but its arguments. If it
        `takes_floats`, those are inputs of its program from the first call on.
        """
        if not callable(function):
            raise TypeError(f"vmesh.jit takes a function or a module, but got {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._out_placements = function, out_placements
        self._location = user_line()
        self._wishes = Wishes(keep_order, check_memory(memory), check_hardware(hardware))
        self._capacity = capacity
        self._is_pure, self._takes_floats = is_pure, takes_floats
        self._history = History(is_pure=is_pure)
        self._shapes = None if is_pure else ShapeHistory()
        self._recordings: dict[_Key, list[Recording]] = {}
        self._notes = Recompilations(name_of(function), capacity)
        #: The latest trace, with the numbers and the key of its call.
        self._last: list[tuple[Recording, Values, _Key]] = []

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if trace := current_trace():
            return self._inline(trace, *args, **kwargs)
        recording, call = self.lookup(args, kwargs)
        return recording.run(call)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a decorator of a method."""
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy traces for itself."""
        make = functools.partial(type(self), **vars(self._wishes))
        return make, (self._function, self._out_placements)

    @property
    def recompilations(self) -> list[Recompilation]:
        """Why the function was traced or compiled again, each of the last times that it was."""
        return list(self._notes.latest)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """What a call with these arguments would hold and send. Nothing runs."""
        return self._program_for(args, kwargs).explain()

    def choose_placements(self, mesh: Mesh, /, *args: Any, **kwargs: Any) -> Any:
        """Where the tensors of these arguments should lie, for vmesh.distribute. Nothing runs.

        It gives a tree like `args`, with a list of placements for each tensor, or with `kwargs`, a
        pair of trees. Only the tensors' shapes and types matter, so they may be on the meta device.
        """

        def choose(args: Any, kwargs: Any) -> Any:
            # A trace on tensors that lie nowhere yet is of no use to a later call.
            twin = Jitted(self._function, self._out_placements, **vars(self._wishes))
            recording, call = twin.lookup(args, kwargs)
            return recording.program_for(call.values), call.tensors

        both = choosing.choose_placements(mesh, (args, kwargs), choose)
        return both if kwargs else both[0]

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Makes a call, with all that it writes, and measures its kernels and collectives."""
        compiled = self._program_for(args, kwargs).compiled
        marked, token = compiled._marked, profiled.set(compiled)
        try:
            start = time.perf_counter()
            result = self(*args, **kwargs)
            return marked._read_profile(time.perf_counter() - start, result)
        finally:
            profiled.reset(token)

    def mlir(self, stage: Stage = "source", /, *args: Any, **kwargs: Any) -> str:
        """The module at a stage of its lowering: for these arguments, or else the last traced."""
        if args or kwargs:
            program = self._program_for(args, kwargs)
        elif self._last:
            program = self._last[0][0].program_for(self._last[0][1])
        else:
            raise refusal("nothing has been traced yet; write .mlir(stage, *arguments)")
        return program.module.text if stage == "source" else program.compiled.mlir(stage)

    def _program_for(self, args: Any, kwargs: Any) -> Program:
        recording, call = self.lookup(args, kwargs)
        return recording.program_for(call.values)

    def lookup(self, args: Any, kwargs: Any) -> tuple[Recording, Call]:
        arguments = Arguments(args, kwargs, self._is_pure, self._takes_floats)
        key = boundary.describe(arguments.tensors), settings.read(), arguments.key
        found = self._find(key, arguments)
        if type(found) is tuple:
            return found
        # Another thread may have been tracing, with stand-ins in the places that guards look at.
        with tracing_lock:
            found = self._find(key, arguments)
            if type(found) is tuple:
                return found
            if self._recordings and not self._is_pure:
                self._notes.add(self._with_cause(found or _compare(key, self._last[0][2])))
            recording, call = self._record(arguments, is_once=False)
            numbers = {x: n for x, n in call.values.items() if not isinstance(n, Tensor)}
            self._last[:] = [(recording, numbers, key)]
            key = _for_any_shape(key) if recording.is_general else key
            others = [x for x in self._recordings.pop(key, ()) if x.conditions.can_hold]
            self._recordings[key] = [recording, *others[:MOST_VARIANTS]]
            if len(self._recordings) > self._capacity:
                del self._recordings[next(iter(self._recordings))]
        return recording, call

    def _find(self, key: _Key, arguments: Arguments) -> Any:
        """A recording and its call, or else why the latest does not hold, if there is one."""
        latest = None
        for recording in (*self._recordings.get(key, ()), *self._general(key)):
            call = recording.bind(arguments.objects, arguments.tensors)
            if type(call) is Call:
                return recording, call
            latest = latest or call
        return latest

    def _with_cause(self, mismatch: Mismatch) -> Mismatch:
        is_of_sizes = mismatch.name == "sizes" or " has shape " in mismatch.reason
        if not (self._shapes and self._shapes.rigid and is_of_sizes):
            return mismatch
        cause = next(reversed(self._shapes.rigid.values()))
        return mismatch._replace(reason=f"{mismatch.reason}, and {cause}")

    def _general(self, key: _Key) -> Sequence[Recording]:
        return self._recordings.get(_for_any_shape(key), ()) if self._shapes else ()

    def _record(self, arguments: Arguments, is_once: bool) -> tuple[Recording, Call]:
        def new_trace() -> Trace:
            trace = Trace(self._shapes)
            trace.interceptor = Interceptor(trace, _WITH_BODIES)
            trace.processes = Processes(trace)
            return trace

        def run(trace: Trace) -> Traced:
            watch, function = trace.watch, functools.partial(self._inline, trace)
            given = trace.add_arguments(arguments.tensors)
            with untraced():
                names = () if self._is_pure else arguments.name_tensors(self._function)
                args, kwargs = arguments.for_tracing(watch.reach, [x.stand_in for x in given])
                if not self._is_pure:
                    watch.reach.follow(watch.reach.pin(self._function, name_of(self._function)))
            with autocast.as_called(trace):
                result = watch.run(function, args, kwargs)
            return Traced(result, given, arguments.tensors, {}, names=names)

        return record(
            new_trace,
            run,
            name_of(self._function),
            self._history,
            is_once=is_once,
            shapes=self._shapes,
            report=self._notes.add,
        )

    def _inline(self, trace: Trace, /, *args: Any, **kwargs: Any) -> Any:
        trace.wishes = trace.wishes.around(self._wishes)
        result = trace.interceptor.replace_method(self._function)(*args, **kwargs)
        if self._out_placements is None:
            return result
        tensors = [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, Tensor)]
        for tensor in tensors:
            trace.stand_in(tensor)
        if trace.mesh is None:
            raise refusal(
                "out_placements needs a mesh, but the function uses no sharded tensor; "
                "place an argument with vmesh.distribute",
                self._location,
            )
        lists, axes = self._out_placements, trace.mesh.shape
        wanted = iter(for_each(lists, tensors, axes, "out_placements", self._location))
        return pytree.tree_map_only(
            Tensor, lambda x: constrain(trace, x, p) if (p := next(wanted)) else x, result
        )


class JittedModule(Jitted):
    """Its attributes and methods are the module's. It is no nn.Module itself, or a parent that
    holds both would list, save and swap each parameter twice.
    """

    def __init__(self, module: Any, *args: Any, **kwargs: Any) -> None:
        vars(self).update(vars(Jitted(module, *args, **kwargs)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self._function, name)
        if name not in _CHAINED:
            return found
        return lambda *args, **kwargs: (found(*args, **kwargs), self)[1]

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._function, name, value)


def call_traced(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Traces and runs a function once."""
    arguments = Arguments(args, kwargs)
    recording, call = Jitted(function)._record(arguments, is_once=True)
    return recording.run(call)


def _for_any_shape(key: _Key) -> _Key:
    """Such a trace checks its tensors itself."""
    return ((),), *key[1:]


def _compare(now: _Key, before: _Key) -> Mismatch:
    for name, new, old in zip(settings.NAMES, now[1], before[1], strict=True):
        if new != old:
            return Mismatch(name, f"{name} was {old}, and is {new}")
    if now[2] != before[2]:
        return Mismatch("arguments", "the arguments have another structure, string or flag")
    for position, (new, old) in enumerate(zip(now[0], before[0], strict=True)):
        if new != old:
            name = f"tensor #{position} of the arguments"
            return Mismatch(name, f"{name} has {boundary.difference(new, old)}")
    return Mismatch("traces", "its trace has been dropped to make room for others")
