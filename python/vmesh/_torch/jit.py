"""vmesh.jit: traces a function once for each kind of call, and keeps the programs."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from vmesh._compile import Stage
from vmesh._report import Report
from vmesh._torch.boundary import memory_of, needs_gradient
from vmesh._torch.emit import Placements
from vmesh._torch.intercept import Interceptor
from vmesh._torch.location import Location, name_of, refusal, user_line
from vmesh._torch.placing import PlacementLists, constrain, for_each
from vmesh._torch.program import Output, Program
from vmesh._torch.trace import Trace, current_trace

# A function that is called with ever new numbers must not fill the memory.
_MAX_PROGRAMS = 256
# A small call is mostly Python, so its path avoids generators and needless frames.
_is_tensor = functools.partial(type(Tensor).__instancecheck__, Tensor)
_CONSTANTS = (
    *(types.NoneType, bool, int, float, complex, str, bytes),
    *(enum.Enum, torch.dtype, torch.device, torch.Size),
)


def jit(
    function: Callable[..., Any],
    *,
    out_placements: PlacementLists | None = None,
    keep_order: bool = False,
) -> Jitted:
    """Compiles a function of tensors, or a module, when it is first called.

    `out_placements` is one list of placements for all the tensors in the result, or a list for
    each. None leaves a tensor as it falls. `keep_order` computes each sum of products as it is
    written, though another order may be far cheaper.
    """
    return Jitted(function, out_placements, keep_order=keep_order)


class Jitted:
    """What vmesh.jit returns. Call it as you would the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        out_placements: PlacementLists | None = None,
        *,
        keep_order: bool = False,
        capacity: int = _MAX_PROGRAMS,
    ) -> None:
        if not callable(function):
            raise TypeError(f"vmesh.jit takes a function or a module, but got {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._out_placements = function, out_placements
        self._location = user_line()
        self._keep_order, self._capacity = keep_order, capacity
        self._calls: dict[object, list[TracedCall]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if trace := current_trace():
            return self._inline(trace, args, kwargs)
        call, tensors = self.lookup(args, kwargs)
        return call.run(tensors)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a decorator of a method."""
        return self if instance is None else types.MethodType(self, instance)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """What a call with these arguments would hold and send. Nothing runs."""
        return self.lookup(args, kwargs)[0].program.compiled.explain()

    def mlir(self, stage: Stage = "source", /, *args: Any, **kwargs: Any) -> str:
        """The module at a stage of its lowering: for these arguments, or else the last traced."""
        if args or kwargs:
            call = self.lookup(args, kwargs)[0]
        elif self._calls:
            call = next(reversed(self._calls.values()))[-1]
        else:
            raise refusal("nothing has been traced yet; write .mlir(stage, *arguments)")
        return call.program.module.text if stage == "source" else call.program.compiled.mlir(stage)

    def lookup(self, args: Any, kwargs: Any) -> tuple[TracedCall, Sequence[Tensor]]:
        if not kwargs and all(map(_is_tensor, args)):
            tensors, rest = args, None
        else:
            flat, structure = pytree.tree_flatten((args, kwargs))
            tensors = [leaf for leaf in flat if isinstance(leaf, Tensor)]
            rest = (structure, *map(_key_of, flat))
        autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        key = (
            _describe(tensors),
            rest,
            torch.is_grad_enabled(),
            autocast,
            torch.get_default_dtype(),
        )
        calls = self._calls.get(key, [])
        for call in calls:
            if call.holds_for(tensors):
                return call, tensors
        call = TracedCall(
            self._function, args, kwargs, self._out_placements, self._location, self._keep_order
        )
        # Beside it stay those that differ in a module's mode, as between train() and eval().
        self._calls.pop(key, None)
        self._calls[key] = [*calls[-3:], call]
        if len(self._calls) > self._capacity:
            del self._calls[next(iter(self._calls))]
        return call, tensors

    def _inline(self, trace: Trace, args: Any, kwargs: Any) -> Any:
        trace.keep_order |= self._keep_order
        result = self._function(*args, **kwargs)
        if self._out_placements is None:
            return result
        tensors = [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, Tensor)]
        wanted = iter(_result_placements(trace, self._out_placements, tensors, self._location))
        return pytree.tree_map_only(
            Tensor, lambda x: constrain(trace, x, p) if (p := next(wanted)) else x, result
        )


def call_traced(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Traces and runs a function once, so it sees Python's state as it is now."""
    tensors = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    return TracedCall(function, args, kwargs, None, user_line()).run(tensors)


@dataclass(frozen=True)
class _Position:
    """Where a leaf of the result is, among the program's inputs and then its outputs."""

    index: int


class TracedCall:
    """One program, and what must stay true for it to be the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
        out_placements: PlacementLists | None,
        location: Location,
        keep_order: bool = False,
    ) -> None:
        trace = Trace()
        trace.keep_order = keep_order
        trace.interceptor = Interceptor(trace)
        arguments = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        given = [trace.add_input(tensor) for tensor in arguments]
        stand_ins = (x.stand_in for x in given)
        args, kwargs = pytree.tree_map_only(Tensor, lambda _: next(stand_ins), (args, kwargs))
        with trace.active():
            flat, self._structure = pytree.tree_flatten(function(*args, **kwargs))
            _check_results(function, flat)
            fakes = [_traced(trace, leaf) for leaf in flat if isinstance(leaf, Tensor)]
            wanted = _result_placements(trace, out_placements, fakes, location)
            # A function that returns an input, as an in-place op does, returns the caller's tensor.
            inputs = {id(x.stand_in): n for n, x in enumerate(trace.inputs)}
            outputs: list[Output] = []
            positions = []
            for fake, placements in zip(fakes, wanted, strict=True):
                if placements is None and id(fake) in inputs:
                    positions.append(_Position(inputs[id(fake)]))
                else:
                    positions.append(_Position(len(trace.inputs) + len(outputs)))
                    outputs.append(Output(fake, placements))
            self.program = Program(trace, given, outputs, list(trace.recorder.effects))
        trace.forget_memory()
        self._only_result = positions[0].index if positions and self._structure.is_leaf() else None
        self._leaves = [positions.pop(0) if isinstance(leaf, Tensor) else leaf for leaf in flat]
        self._modules = [_ModuleState(module) for module in trace.modules]
        self._description = _describe([*arguments, *self.program.captured])

    def holds_for(self, arguments: Sequence[Tensor]) -> bool:
        captured = self.program.captured
        if captured and _describe([*arguments, *captured]) != self._description:
            return False
        return all(map(_ModuleState.holds, self._modules))

    def run(self, arguments: Sequence[Tensor]) -> Any:
        tensors = [*arguments, *self.program.captured]
        tensors += self.program(tensors)
        if self._only_result is not None:
            return tensors[self._only_result]
        flat = [tensors[x.index] if isinstance(x, _Position) else x for x in self._leaves]
        return pytree.tree_unflatten(flat, self._structure)


class _ModuleState:
    """A module's mode, and which tensors and modules it holds."""

    def __init__(self, module: nn.Module) -> None:
        self._module, self._training = module, module.training
        self._members = self._members_now()

    def _members_now(self) -> list[object]:
        module = self._module
        return [*module._parameters.values(), *module._buffers.values(), *module._modules.values()]

    def holds(self) -> bool:
        same_members = list(map(id, self._members_now())) == list(map(id, self._members))
        return same_members and self._module.training == self._training


def _describe(tensors: Iterable[Tensor]) -> tuple[object, ...]:
    """All that a program assumes of its inputs, which of them share memory included."""
    seen: dict[int, int] = {}
    description = []
    is_transformed = torch._C._are_functorch_transforms_active()
    for tensor in tensors:
        memory, layout, views = memory_of(tensor)
        gradient = needs_gradient(tensor) if is_transformed else tensor.requires_grad
        description.append((layout, views, gradient, seen.setdefault(id(memory), len(seen))))
    return tuple(description)


def _key_of(leaf: object) -> object:
    if isinstance(leaf, Tensor):
        return Tensor
    # 1, 1.0 and True are equal, and so are 0.0 and -0.0, while NaN is not equal to itself.
    if isinstance(leaf, float | complex):
        return type(leaf), repr(leaf)
    try:
        hash(leaf)
    except TypeError:
        raise refusal(
            f"an argument that is no tensor picks the program, so it must be hashable, and a "
            f"{type(leaf).__name__} is not; make it a tensor, or a tuple, list or dict"
        ) from None
    return type(leaf), leaf


def _traced(trace: Trace, tensor: Tensor) -> Tensor:
    return trace.stand_in(torch._C._functorch.unwrap_if_dead(tensor))


def _check_results(function: object, results: Sequence[object]) -> None:
    for leaf in results:
        if not isinstance(leaf, (Tensor, *_CONSTANTS)):
            raise refusal(
                f"{name_of(function)} returns a {type(leaf).__name__}, which vmesh cannot look "
                "into; return tensors, alone or in tuples, lists and dicts"
            )


def _result_placements(
    trace: Trace, lists: PlacementLists | None, results: Sequence[Tensor], location: Location
) -> list[Placements | None]:
    if lists is None:
        return [None] * len(results)
    if trace.mesh is None:
        raise refusal(
            "out_placements needs a mesh, but the function uses no sharded tensor; "
            "place an argument with vmesh.distribute",
            location,
        )
    return for_each(lists, results, trace.mesh.shape, "out_placements", location)
