"""All that must be true of a call for a trace to be the function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vmesh._torch.calls.overlap import Overlaps
from vmesh._torch.capture.state.guards import Guards
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.state.reach import Reach
from vmesh._torch.capture.state.symbols import Values
from vmesh._torch.capture.state.watch import Watch
from vmesh._torch.capture.trace import Input
from vmesh._torch.capture.varying import Varying
from vmesh._torch.graph.sizes import is_symbolic, sizes_of
from vmesh._torch.private import handle_of
from vmesh._torch.tensors import boundary
from vmesh._torch.tensors.dense import has_memory, has_own_dispatch


class Call(NamedTuple):
    """What one call has for each node of the guards, each term, and each input that is a tensor."""

    objects: Sequence[Any]
    values: Values
    tensors: list[Tensor]


class Conditions:
    def __init__(
        self,
        watch: Watch,
        inputs: Sequence[Input],
        given: Sequence[Tensor],
        written: set[int],
        first_own: int,
        is_once: bool,
        varying: Varying,
    ) -> None:
        """`inputs` begins with those for `given`, and goes on with the captured. Those before
        `first_own` are an earlier pass's. `is_once` says that no other call will be bound.
        """
        reach = watch.reach
        reals = [x.source for x in inputs[len(given) :] if isinstance(x.source, Tensor)]
        _pin_aliased(reach, [x for x in reals if id(x) not in reach.known])
        # Ops that name no generator draw from it, whatever takes its place.
        if id(torch.default_generator) in reach.known:
            reach.pin(torch.default_generator, "the default generator")
        nodes = [reach.known.get(id(x)) or reach.pin(x, "a captured tensor") for x in reals]
        # An argument may be one of the tensors that were reached, or become one.
        if not first_own and any(node.kind is Kind.TENSOR for node in reach.nodes):
            for position, tensor in enumerate(given, -len(given)):
                if getattr(reach.known.get(id(tensor)), "argument", None) != position:
                    reach.add_root(tensor, "an argument", position)
        #: What each input is called.
        self.names = ["an argument"] * len(given) + [node.name for node in nodes]
        self.names += [getattr(x.source, "name", "a tensor") for x in inputs[len(self.names) :]]
        self._captured = [node.index for node in nodes]
        self._terms = [(node.term, node.index) for node in reach.nodes if node.term]
        self._terms += [(term, node.index) for node, term in watch.readings.items()]
        self._tape, self._first_own = watch.tape, first_own
        self._guards = watch.unwatched or (None if is_once else Guards(reach.nodes))

        objects = [node.original for node in reach.nodes]
        tensors = [*given, *reals]
        self._first: Call | None = Call(objects, {x: objects[n] for x, n in self._terms}, tensors)
        self._varying = varying
        shapes = [sizes_of(x.value.type.shape) for x in inputs[first_own : len(tensors)]]
        #: By their positions among this pass's own tensors, the shapes that have symbols.
        self._shapes = {
            n: shape
            for n, shape in enumerate(shapes)
            if is_symbolic(inputs[first_own + n].value.type.shape)
        }
        self._description = self._describe(tensors)
        self._overlaps = Overlaps(inputs, tensors, written, first_own)
        #: The tensors that must be views of their storage.
        self.members = self._overlaps.members(tensors)

    @property
    def can_hold(self) -> bool:
        return isinstance(self._guards, Guards)

    def take_first_call(self, values: Values) -> Call:
        """The one that was traced, which is not kept."""
        call, self._first = self._first, None
        assert call
        call.values.update(values)
        self._tape.play(call.values)
        return call

    def bind(
        self, roots: Sequence[Any], given: Sequence[Tensor], values: Values | None = None
    ) -> Call | Mismatch:
        """`roots` and `given` are the arguments, and `values` the numbers of an earlier pass."""
        objects = (
            self._guards.bind([*roots, *given]) if type(self._guards) is Guards else self._guards
        )
        if type(objects) is not tuple:
            assert isinstance(objects, Mismatch)
            return objects
        values = dict(values) if values else {}
        for term, index in self._terms:
            values[term] = objects[index]
        if (values or self._tape.terms) and (mismatch := self._tape.play(values)):
            return mismatch
        tensors = [*given, *map(objects.__getitem__, self._captured)]
        if self._captured or self._varying:
            description = self._describe(tensors)
            if description != self._description:
                names = self.names[self._first_own :]
                triples = zip(names, description, self._description, strict=False)
                name, now, before = next(x for x in triples if x[1] != x[2])
                return Mismatch(name, f"{name} has {boundary.difference(now, before)}")
        if self._varying and (mismatch := self._check_sizes(tensors, values)):
            return mismatch
        if self._overlaps.is_possible and self._overlaps.members(tensors) != self.members:
            return Mismatch("overlaps", "its tensors overlap in memory in another way")
        return Call(objects, values, tensors)

    def _describe(self, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], ...]:
        found = boundary.describe(tensors[self._first_own :])
        if not self._shapes:
            return found
        return tuple(
            boundary.without_shape(x) if n in self._shapes else x for n, x in enumerate(found)
        )

    def _check_sizes(self, tensors: Sequence[Tensor], values: Values) -> Mismatch | None:
        sizes = self._varying.of_call(values)
        if not self._varying.holds(sizes):
            return Mismatch("sizes", f"the trace does not hold for the sizes {list(sizes.key)}")
        for n, shape in self._shapes.items():
            if tensors[n].shape != sizes.shape(shape):
                name = self.names[n]
                return Mismatch(name, f"the shape of {name} no longer follows that of the others")
        return None


def _pin_aliased(reach: Reach, strays: Sequence[Tensor]) -> None:
    """C++ code, such as `as_subclass`, may have made one of `strays` from a tensor that was
    reached. The trace then holds for that tensor alone.
    """

    def memory(tensor: Tensor) -> int | None:
        is_plain = not has_own_dispatch(tensor)
        is_dense = is_plain and len(boundary.layers(tensor)) == 1 and tensor.layout == torch.strided
        return handle_of(tensor.untyped_storage()) if is_dense and has_memory(tensor) else None

    shared = set(map(memory, strays)) - {None}
    for node in list(reach.nodes) if shared else ():
        if node.kind is Kind.TENSOR and memory(node.original) in shared:
            reach.pin(node.original, node.name)
