"""What a call returns and writes to Python's objects: found once, and done at each call."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vmesh._errors import Error
from vmesh._placement import Replicate
from vmesh._torch.calls import decorations, outputs
from vmesh._torch.calls.decorations import Decoration
from vmesh._torch.calls.outputs import Wanted
from vmesh._torch.calls.program import Output
from vmesh._torch.capture.items import Item
from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.state import symbols
from vmesh._torch.capture.state.changes import Change
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.symbols import Term, Values
from vmesh._torch.capture.state.template import Template
from vmesh._torch.capture.trace import Input, Trace
from vmesh._torch.emission.models import find_template
from vmesh._torch.graph.nodes import Var, escaped, needed_nodes
from vmesh._torch.graph.sizes import SYMBOLIC, same_shape
from vmesh._torch.location import refusal
from vmesh._torch.private import FakeTensor, backward_hooks_of, base_of, pytree, unwrap_if_dead
from vmesh._torch.scopes.crossing import TracedScope
from vmesh._torch.tape.differentiable import Spent
from vmesh._torch.tape.edges import is_built_in, reaches
from vmesh._torch.tensors import boundary
from vmesh._torch.tensors.dense import channels_last_form

#: Takes a call's objects, its numbers, and its tensors: the inputs, and then those of `fakes`.
Filling = Callable[[Sequence[Any], Values, Sequence[Tensor]], Any]


class Effects:
    """It is made while the trace is active, in two steps, since the first may find more inputs."""

    def __init__(self, trace: Trace, result: Any, what: str) -> None:
        """`what` names the function."""
        self._trace, watch = trace, trace.watch
        self._changes = [self._outside_scopes(change) for change in watch.changes]
        self._result = result
        self._nodes = {
            id(value): node
            for node in reversed(watch.reach.nodes)
            if node.kind not in (Kind.VALUE, Kind.FIXED) and not isinstance(node.original, tuple)
            for value in (node.original, node.seen)
        }
        decorated: list[Decoration] = []
        # An attribute or a hook may hold a tensor that has more of them.
        while True:
            self._template = self._look_into(
                (result, [x.new for x in self._changes], decorated), what
            )
            fakes = [x for x in self._template.holes if issubclass(type(x), FakeTensor)]
            count, decorated = len(decorated), decorations.find(trace, fakes)
            if len(decorated) == count:
                break
        self._is_decorated = bool(decorated)
        with untraced():
            for _, _, hooks, *_ in decorated:
                (hooks or {}).clear()
        self.containers = self._template.containers
        #: For each tensor that is a hole, the fake tensor that stands for it.
        self._stand_ins = {
            id(hole): trace.stand_in(_alive(hole.tensor if issubclass(type(hole), Item) else hole))
            for hole in self._template.holes
            if issubclass(type(hole), Tensor | Item) and id(hole) not in self._nodes
        }

    def plan(
        self, inputs: Sequence[Input], first_own: int, wishes: dict[int, Output]
    ) -> list[Output]:
        """Returns what the program must compute. It is the inputs from `first_own` on that may have
        been given other memory. `wishes` has, by id, the results that are to be tensors of their
        own.
        """
        recorder = self._trace.recorder
        positions = {id(x.stand_in): n for n, x in enumerate(inputs)}
        made = [x for x in self._stand_ins.values() if id(x) not in positions or id(x) in wishes]
        made = list({id(x): x for x in made}.values())
        olds = {id(_alive(x.new)): x.old for x in self._changes if isinstance(x.new, Tensor)}
        #: The inputs that are given other memory, as by `.data =` or `t_()`.
        self.rebound = [n for n, x in enumerate(inputs) if n >= first_own and self._is_rebound(x)]
        #: The tensors that a call makes.
        self.fakes = [*made, *(inputs[n].stand_in.detach() for n in self.rebound)]

        returned = {
            id(_alive(x)) for x in pytree.tree_leaves(self._result) if isinstance(x, Tensor)
        }
        values = [self._value_of(fake) for fake in self.fakes]
        is_all_returned = all(id(fake) in returned for fake in self.fakes)
        sharded = set() if is_all_returned else _from_mesh(values, inputs)
        with untraced():
            layouts = [
                boundary.memory_of(old)[1] if isinstance(old := olds.get(id(x)), Tensor) else None
                for x in made
            ]
        lying: dict[Var | None, boundary.Layout | None] = {x.value: x.layout for x in inputs}
        firsts = [recorder.place_of(x).buffer.first for x in made]
        layouts = [
            lying.get(find_template(first, lying, is_strict=bool(old)), old)
            for first, old in zip(firsts, layouts, strict=True)
        ]
        layouts += [inputs[n].layout for n in self.rebound]
        items = {
            id(self._stand_ins[id(x)]) for x in self._template.holes if issubclass(type(x), Item)
        }
        own, mesh = self._trace.processes.path, self._trace.mesh
        # A plain tensor, such as a count of steps, would be copied to and fro at each call.
        is_on_gpus = bool(mesh and mesh.device != "cpu" and not mesh._wire)
        wanted = []
        for fake, value, layout in zip(self.fakes, values, layouts, strict=True):
            output, place = Output(value), recorder.place_of(fake)
            if id(fake) in wishes:
                output, place = wishes[id(fake)], recorder.place_of(recorder.new_tensor(value))
            elif own and not self._trace.processes.is_global(value):
                output = Output(value, is_plain=True)
            elif id(fake) in returned:
                pass
            elif id(fake) in items:
                whole = (Replicate(),) * len(mesh.shape) if mesh else None
                output = Output(value, whole, is_plain=True)
            elif layout and (not layout.mesh or same_shape(layout.shape, value.type.shape)):
                # What takes the place of a tensor lies as that did.
                output = Output(value, layout.placements, is_plain=not layout.mesh)
            elif value not in sharded and not own and not is_on_gpus:
                output = Output(value, is_plain=True)
            if channels_last_form(fake):
                output = dataclasses.replace(output, order=(0, *range(2, fake.ndim), 1))
            wanted.append(Wanted(fake, place, output))
        computed, routes = outputs.route(wanted, inputs)
        self._routes = [x if isinstance(x, int) else x.with_terms(self._term_of) for x in routes]

        #: Whether each of `fakes` is given a history by the call.
        self.has_history = [
            x.requires_grad and (not x.is_leaf or id(x) in wishes) for x in self.fakes
        ]
        spent = self._trace.spent
        self._spent = [n for n, x in enumerate(made) if spent and reaches(x, spent)]
        for position in self._spent:
            self.has_history[position] = False
        positions |= {id(x): n for n, x in enumerate(made, len(inputs))}
        self._leaves = [
            (n, isinstance(x, nn.Parameter), x.requires_grad)
            for n, x in enumerate(made)
            if not self.has_history[n] and (x.requires_grad or isinstance(x, nn.Parameter))
        ]
        self._fillings = [self._filling(hole, positions) for hole in self._template.holes]
        self._leave_view_to_autograd(inputs)
        self._writes = [(change.holder.index, change.apply) for change in self._changes]
        #: Whether a call has nothing to do but return one tensor, and where that is.
        self._only_result = None
        has_work = self._writes or self.rebound or self._is_decorated
        if isinstance(self._result, Tensor) and not has_work:
            self._only_result = self._fillings[0]
        del self._trace, self._changes, self._result, self._nodes, self._stand_ins
        self._template.holes = []
        return computed

    def _leave_view_to_autograd(self, inputs: Sequence[Input]) -> None:
        """If all that has a gradient is one view of an input, the caller may write to that."""
        if sum(self.has_history) != 1:
            return
        n = self.has_history.index(True)
        fake, route = self.fakes[n], self._routes[n]
        if isinstance(route, int) or route.position >= len(inputs) or backward_hooks_of(fake):
            return
        # A custom Function may return its argument, and give that another gradient.
        if base_of(fake) is inputs[route.position].stand_in and is_built_in(fake):
            self.has_history[n] = False
            for k, hole in enumerate(self._template.holes):
                if self._stand_ins.get(id(hole)) is fake:
                    self._fillings[k] = lambda _, values, x: route.view(x[route.position], values)

    def collect(
        self, inputs: Sequence[Tensor], computed: Sequence[Tensor], values: Values
    ) -> list[Tensor]:
        """A call's tensor for each of `fakes`."""
        tensors = [*inputs, *computed]
        return [
            computed[x] if isinstance(x, int) else x.take(tensors, values) for x in self._routes
        ]

    def with_leaves(self, made: Sequence[Tensor]) -> Sequence[Tensor]:
        """The same tensors, of which those that the function made as leaves are leaves again."""
        made = list(made)
        for position, is_parameter, requires_grad in self._leaves:
            leaf = made[position].detach().requires_grad_(requires_grad)
            made[position] = nn.Parameter(leaf, requires_grad) if is_parameter else leaf
        for position in self._spent:
            with torch.enable_grad():
                made[position] = Spent.apply(made[position])
        return made

    def replay(self, objects: Sequence[Any], values: Values, tensors: list[Tensor]) -> Any:
        """Makes the writes, and returns the result. `tensors` has the inputs, and then the made."""
        if self._only_result:
            return self._only_result(objects, values, tensors)
        fillings = [x(objects, values, tensors) for x in self._fillings]
        result, news, decorated = self._template.build(fillings)
        for decoration in decorated:
            decorations.apply(decoration)
        for (holder, apply), new in zip(self._writes, news, strict=True):
            apply(objects[holder], new)
        for position, data in zip(self.rebound, tensors[-len(self.rebound) :], strict=False):
            boundary.set_data(tensors[position], data)
        return result

    def _look_into(self, value: Any, what: str) -> Template:
        try:
            return Template(value, self._is_hole)
        except Error:
            raise
        except Exception as error:
            raise refusal(
                f"{what} returns or stores an object that vmesh cannot look into, and so cannot "
                f"make again for each call ({error}); use tensors, tuples, lists and dicts",
                self._trace.location,
            ) from None

    def _is_hole(self, value: Any) -> bool:
        return id(value) in self._nodes or issubclass(
            type(value), (Tensor, symbols.Symbol, *SYMBOLIC)
        )

    def _term_of(self, size: Any) -> Term:
        return symbols.term_of(self._trace.varying.symbol_of(size, self._trace.watch.tape))

    def _filling(self, hole: Any, positions: dict[int, int]) -> Filling:
        if issubclass(type(hole), Item):
            place = positions[id(self._stand_ins[id(hole)])]
            return lambda objects, values, tensors: tensors[place].item()
        if symbols.is_symbol(hole) or type(hole) in SYMBOLIC:
            term = symbols.term_of(hole) if symbols.is_symbol(hole) else self._term_of(hole)
            return lambda objects, values, tensors: values[term]
        if id(hole) in self._nodes:
            index = self._nodes[id(hole)].index
            return lambda objects, values, tensors: objects[index]
        if id(hole) in self._stand_ins:
            position = positions[id(self._stand_ins[id(hole)])]
            return lambda objects, values, tensors: tensors[position]
        return lambda objects, values, tensors: hole

    def _is_rebound(self, source: Input) -> bool:
        place = self._trace.recorder.place_of(source.stand_in)
        return place.buffer is not source.buffer or place.views != source.views

    def _value_of(self, fake: Tensor) -> Var:
        if len(boundary.layers(fake)) > 1:
            raise refusal(
                "a tensor has left a torch.func transform other than as a result; return it",
                self._trace.location,
            )
        value = self._trace.recorder.value_of(fake)
        if value.path not in ((), self._trace.processes.path):
            raise escaped(value.path[-1])
        return value

    def _outside_scopes(self, change: Change) -> Change:
        """After a loop over the examples, a variable that each of them set holds the last one's."""
        for leaf in pytree.tree_leaves(change.new):
            if not isinstance(leaf, Tensor):
                continue
            tensor = last = self._trace.stand_in(_alive(leaf))
            path = self._trace.recorder.value_of(boundary.layers(tensor)[-1]).path
            path = path[len(self._trace.processes.path) :]
            for scope in reversed(path):
                assert isinstance(scope, TracedScope)
                found = scope.last(last) if change.is_blind else None
                if found is None:
                    raise refusal(
                        f"{change.name} is given a tensor that differs within a {scope.name}; "
                        "return the tensor from that function, and store it afterwards",
                        scope.location,
                    )
                last = found
            if path:
                new = pytree.tree_map(lambda x: last if x is leaf else x, change.new)  # noqa: B023
                change = change._replace(new=new)
        return change


def _alive(tensor: Tensor) -> Tensor:
    """Without the wrappers of the transforms that have ended."""
    while (inner := unwrap_if_dead(tensor)) is not tensor:
        tensor = inner
    return tensor


def _from_mesh(values: Sequence[Var], inputs: Sequence[Input]) -> set[Var]:
    """The values that are computed from a sharded input."""
    found = {x.value for x in inputs if x.layout.mesh}
    for node in needed_nodes(values):
        if not found.isdisjoint(node.operands):
            found.update(node.results)
    return found
