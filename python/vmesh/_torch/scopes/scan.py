"""PyTorch's `scan`, as a loop that is compiled once, and whose gradient is another.

The body runs in line between two steps of the tape, one that begins a turn and one that ends it.
Each is the other's transpose, in a loop that runs the other way. What the backward needs of a turn
is stacked, as any scope's residuals are, or under a budget, is computed again from the carries.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
from torch import Tensor

from vmesh._torch.aten import Builder, TensorType, Value, commas
from vmesh._torch.capture.derivatives import count_forward_levels
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.aliasing import Place
from vmesh._torch.graph.nodes import Body, Enter, Exit, Node, Path, Port, Primitive, Var
from vmesh._torch.location import refusal
from vmesh._torch.private import (
    DisableTorchFunction,
    TransformType,
    get_interpreter_stack,
    pytree,
)
from vmesh._torch.scopes.crossing import TracedScope
from vmesh._torch.tensors.boundary import layers, needs_gradient

#: The form of a stack whose turns must come one after another, to spare memory. Others have None.
_IN_TURN = "in turn"
#: It ends the open region, and does nothing else.
_FENCE = Primitive(lambda _, *values: values, communicates=True, name="alias")
_SAME = Primitive(lambda _, value: [value], name="alias")


def scan(
    trace: Trace,
    body: Callable[..., Any],
    starts: Sequence[Tensor],
    stacks: Sequence[Tensor],
    others: Sequence[Any] = (),
) -> tuple[list[Tensor], Any]:
    starts, stacks = ([trace.localise(x) for x in each] for each in (starts, stacks))
    is_mapped = any(x.key() == TransformType.Vmap for x in get_interpreter_stack() or ())
    if stacks[0].shape[0] and (is_mapped or count_forward_levels()):
        with trace.interceptor:
            return _unrolled(body, starts, stacks, others)
    first_effect, scope = len(trace.recorder.effects), _Turns(trace, int(stacks[0].shape[0]))
    found = scope.run(body, starts, stacks, others, [])
    if not scope.captured:
        return found
    # A turn must begin with all that needs a gradient, and only the body shows what that is.
    del trace.recorder.effects[first_effect:]
    again = _Turns(trace, scope.count)
    found = again.run(body, starts, stacks, others, list(scope.captured.values()))
    if again.captured:
        raise refusal("the body of this scan reads other tensors each time; keep it free of state")
    return found


def _unrolled(
    body: Callable[..., Any], carried: Any, stacks: Sequence[Tensor], others: Sequence[Any]
) -> tuple[list[Tensor], Any]:
    rows = []
    for slices in zip(*stacks, strict=True):
        carried, row = body(*pytree.tree_leaves(carried), *slices, *others)
        rows.append(row)
    return carried, pytree.tree_map(lambda *x: x[0] if x[0] is None else torch.stack(x), *rows)


@dataclass(frozen=True)
class _Carry:
    """The form of a value that one turn hands to the next."""

    loop: _Loop
    position: int


class _Turns(TracedScope):
    name = "scan"
    hoists = keeps_values = repeats_values = takes_padding = True

    def __init__(self, trace: Trace, count: int) -> None:
        super().__init__(trace)
        self.count = count
        #: By id, the tensors from outside that need a gradient, and that no turn begins with.
        self.captured: dict[int, Tensor] = {}
        self._aliases: dict[int, Tensor] = {}

    def run(
        self,
        body: Callable[..., Any],
        starts: Sequence[Tensor],
        stacks: Sequence[Tensor],
        others: Sequence[Any],
        shared: Sequence[Tensor],
    ) -> tuple[Any, Any]:
        loop = _Loop(self, False, len(starts), len(stacks), len(shared))
        with self.opened():
            with DisableTorchFunction():
                inner = _Begin.apply(loop, *starts, *stacks, *shared)
            count = len(starts) + len(stacks)
            self._aliases = dict(zip(map(id, shared), inner[count:], strict=True))
            carried, row = body(*inner[:count], *others)
            (carried, of_carried), (row, of_row) = map(pytree.tree_flatten, (carried, row))
            if _describe(carried) != _describe(starts):
                raise refusal(
                    f"the body of scan takes {_describe(starts)} and returns "
                    f"{_describe(carried)}; keep the shapes and dtypes the same"
                )
            given = [self.trace.localise(x) for x in (*carried, *row) if x is not None]
        with DisableTorchFunction():
            results = iter(_End.apply(loop, len(given), *given))
        finals = [next(results) for _ in carried]
        row = [x if x is None else next(results) for x in row]
        return pytree.tree_unflatten(finals, of_carried), pytree.tree_unflatten(row, of_row)

    def share(self, tensor: Tensor) -> Tensor:
        is_own = self in self.recorder.place_of(layers(tensor)[-1]).born
        if is_own or not needs_gradient(tensor, self._level):
            return tensor
        if id(tensor) not in self._aliases:
            self.captured[id(tensor)] = tensor
        return self._aliases.get(id(tensor), tensor)

    def collect(self, gradient: Tensor) -> NoReturn:
        raise AssertionError("a turn begins with what it shares")

    def inner_type(self, outer: TensorType, form: Any) -> TensorType:
        return outer if isinstance(form, _Carry) else TensorType(outer.shape[1:], outer.dtype)

    def outer_type(self, inner: TensorType, form: Any) -> TensorType:
        is_carried = isinstance(form, _Carry)
        return inner if is_carried else TensorType((self.count, *inner.shape), inner.dtype)

    def emit(
        self,
        builder: Builder,
        inputs: Sequence[Port[Value]],
        outputs: Sequence[Port[TensorType]],
        body: Body,
    ) -> list[Value]:
        carries = {form: type_ for type_, form in outputs if isinstance(form, _Carry)}
        starts = {form: value for value, form in inputs if isinstance(form, _Carry)}
        if starts.keys() - carries.keys() or len({x.loop for x in carries}) > 1:
            raise refusal("vmesh cannot keep this scan whole; write a Python loop", self.location)
        if not self.count:
            zeros = [builder.full(type_.shape, 0, type_.dtype) for type_, _ in outputs]
            return [starts.get(form, x) for x, (_, form) in zip(zeros, outputs, strict=True)]
        if not any(form for _, form in outputs):
            return self._emit_together(builder, inputs, outputs, body)
        is_reversed = any(x.loop.is_reversed for x in carries)
        values = [
            starts[x] if x in starts else builder.full(t.shape, 0, t.dtype)
            for x, t in carries.items()
        ]
        order = sorted(range(len(outputs)), key=lambda n: outputs[n][1] not in carries)
        with builder.region([TensorType((), torch.int64), *carries.values()]) as region:
            turn, *carried = region.arguments
            turn = self.count - 1 - turn if is_reversed else turn
            now = dict(zip(carries, carried, strict=True))
            outer_key = builder.key
            builder.key = lambda: builder.fold_in(outer_key(), turn)
            results = body([now[form] if form in now else _at(x, turn) for x, form in inputs])
            builder.key = outer_key
            builder.terminate("vmesh.yield", [results[n] for n in order])
        text = f"vmesh.repeat {self.count} ({commas(values)}) {region}"
        made = dict(
            zip(order, builder.op(text, values, [outputs[n][0] for n in order]), strict=True)
        )
        return [
            made[n].along("reverse", 0) if is_reversed and form not in carries else made[n]
            for n, (_, form) in enumerate(outputs)
        ]

    def _emit_together(
        self,
        builder: Builder,
        inputs: Sequence[Port[Value]],
        outputs: Sequence[Port[TensorType]],
        body: Body,
    ) -> list[Value]:
        """The gradient of a weight is then one product for all the turns."""
        values = [builder.arange(self.count), *(value for value, _ in inputs)]
        with builder.region([self.inner_type(x.type, None) for x in values]) as region:
            builder.terminate("vmesh.yield", body(region.arguments[1:]))
        dims = f"in_dims = {[0] * len(values)} out_dims = {[0] * len(outputs)}"
        text = f"vmesh.vmap ({commas(values)}) {dims} randomness = different {region}"
        return builder.op(text, values, [type_ for type_, _ in outputs])


def _at(stack: Value, turn: Value) -> Value:
    text = f"dynamic_slice {stack}, {turn} dim = 0"
    return stack.derive(text, stack.resized(0, 1), turn).squeeze(0)


def _describe(tensors: Sequence[Tensor]) -> str:
    return f"({commas(f'{x.dtype}{list(x.shape)}' for x in tensors)})"


@dataclass(eq=False)
class _Loop:
    """One run through the turns: the forward's, or a backward's."""

    scope: _Turns
    is_reversed: bool
    #: How many tensors of each kind a turn begins with.
    carries: int
    stacks: int
    shared: int
    #: The one that a backward pass has begun, and not yet ended.
    transposed: _Loop | None = None
    #: Of a backward's: the gradients of the carries, as a turn begins with them.
    cotangents: Sequence[Tensor] = ()
    _path: Path = ()
    _first: int = 0
    _entries: list[Node] = field(default_factory=list)

    def begin(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        scope, recorder, count = self.scope, self.scope.recorder, self.carries + self.stacks
        values = list(map(recorder.value_of, tensors))
        around = recorder.path_for(values[:count], scope.outer, pinned=True)
        around = tuple(x for x in around if x is not scope)
        types = [x.type for x in values[:count]]
        fence = recorder.add_node(_FENCE, tuple(values[:count]), types, around)
        self._path, self._first, self._entries, inner = (*around, scope), fence.number, [], []
        for position, value in enumerate(fence.results):
            form = _Carry(self, position) if position < self.carries else None
            type_ = scope.inner_type(value.type, form)
            node = recorder.add_node(Enter(scope, form), (value,), [type_], self._path)
            if form:
                # A later region would take the entry itself for a carry of its own.
                node = recorder.add_node(_SAME, tuple(node.results), [type_], self._path)
                self._entries.append(node)
            inner.append(recorder.new_tensor(node.results[0]))
        for tensor, value in zip(
            tensors[count : count + self.shared], values[count:], strict=False
        ):
            outer = recorder.place_of(tensor)
            place = Place(outer.buffer, outer.views, self._path)
            place.remember(value)
            inner.append(recorder.set_place(recorder.new_fake(value.type, like=tensor), place))
        return inner

    def end(self, tensors: Sequence[Tensor], in_turn: int) -> list[Tensor]:
        """Those from `in_turn` on are computed for all the turns at once, after the loop."""
        scope, recorder = self.scope, self.scope.recorder
        values = list(map(recorder.value_of, tensors))
        if [x.type for x in values[: self.carries]] != [x.results[0].type for x in self._entries]:
            raise refusal("torch.vmap cannot map this scan; use vmesh.vmap", scope.location)
        forms = [_Carry(self, n) if n < self.carries else _IN_TURN for n in range(in_turn)]
        results = [self._exit(x, form) for x, form in zip(values, forms, strict=False)]
        for entry, result in zip(self._entries, results, strict=False):
            entry.partner = result
        self._gather_nodes(results if values[in_turn:] else None)
        results += [self._exit(x, None) for x in values[in_turn:]]
        made = list(map(recorder.new_tensor, results))
        for place in map(recorder.place_of, made):
            place.born = place.buffer.born = tuple(x for x in place.born if x is not scope)
        return made

    def _exit(self, value: Var, form: Any) -> Var:
        type_ = self.scope.outer_type(value.type, form)
        op = Exit(self.scope, form)
        return self.scope.recorder.add_node(op, (value,), [type_], self._path).results[0]

    def _gather_nodes(self, needed: Sequence[Var] | None) -> None:
        """Puts first the nodes that lie outside the loop, so that nothing cuts its region. Given
        the values that are `needed` in turn, it puts all else in a second region.
        """
        recorder, depth = self.scope.recorder, len(self._path)
        fence, *nodes = recorder.nodes[self._first :]
        before = [x for x in nodes if x.path[:depth] != self._path]
        within = [x for x in nodes if x.path[:depth] == self._path]
        after: list[Node] = []
        if needed is not None:
            wanted = {x.node for x in needed} | set(recorder.effects)
            for node in reversed(within):
                wanted.update(x.node for x in node.operands if node in wanted)
            within, after = ([x for x in within if (x in wanted) is side] for side in (True, False))
        # Nothing reads this one, so each node that follows it must ask for it.
        second = recorder.add_node(_FENCE, (), [], self._path[:-1])
        recorder.nodes[self._first :] = [*before, fence, *within, second, *after]
        for number, node in enumerate(recorder.nodes[self._first :], self._first):
            node.number = number
        for node in after:
            node.partner = node.partner or Var(TensorType((), torch.bool), node=second)


class _Begin(torch.autograd.Function):
    """It takes the carries, the stacks, the shared tensors, and any that it only depends on."""

    @staticmethod
    def forward(loop: _Loop, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(loop.begin(tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        ctx.loop, ctx.types = inputs[0], list(map(TensorType.of, inputs[1:]))
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        loop = ctx.loop
        back, loop.transposed, count = loop.transposed, None, loop.carries + loop.stacks
        found: list[Tensor | None] = [None] * len(ctx.types)
        if back is None:
            # The gradient is taken within the body, and is that of one turn.
            found[count : len(gradients)] = gradients[count:]
            return None, *found
        carried = [n for n in range(loop.carries) if _is_real(ctx.types[n])]
        others = [n for n in range(loop.carries, len(gradients)) if gradients[n] is not None]
        given = [
            torch.zeros_like(like) if gradients[n] is None else gradients[n]
            for n, like in zip(carried, back.cotangents, strict=True)
        ]
        in_turn = len(carried) + sum(n < count for n in others)
        with DisableTorchFunction():
            results = _End.apply(back, in_turn, *given, *(gradients[n] for n in others))
            for n, result in zip((*carried, *others), results, strict=True):
                found[n] = result if n < count else result.sum(0)
            # A second backward must reach the end of the loop that this one is the transpose of.
            for n, type_ in list(enumerate(ctx.types))[len(gradients) :]:
                found[n] = torch.zeros(type_.shape, dtype=type_.dtype)
        return None, *found

    @staticmethod
    def vmap(info: Any, dims: Any, loop: _Loop, *tensors: Tensor) -> Any:
        count = loop.carries + loop.stacks
        mapped = [
            _lead(x, dim, info.batch_size).movedim(0, int(n >= loop.carries)) if n < count else x
            for n, (x, dim) in enumerate(zip(tensors, dims[1:], strict=True))
        ]
        return _Begin.apply(loop, *mapped), 0


class _End(torch.autograd.Function):
    @staticmethod
    def forward(loop: _Loop, in_turn: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(loop.end(tensors, in_turn))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        ctx.loop, ctx.types = inputs[0], list(map(TensorType.of, outputs))
        # Only its place on the tape is of use, so a write to it does no harm.
        ctx.anchor = next((x for x in outputs if _is_real(TensorType.of(x))), None)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        loop, types = ctx.loop, ctx.types
        carried = [n for n in range(loop.carries) if _is_real(types[n])]
        stacked = [n for n in range(loop.carries, len(types)) if gradients[n] is not None]
        back = _Loop(loop.scope, not loop.is_reversed, len(carried), len(stacked), 0)
        found: list[Tensor | None] = [None] * len(types)
        with DisableTorchFunction():
            given = [
                torch.zeros(types[n].shape, dtype=types[n].dtype)
                if gradients[n] is None
                else gradients[n]
                for n in (*carried, *stacked)
            ]
            inner = _Begin.apply(back, *given, ctx.anchor)
        loop.transposed, back.cotangents = back, inner[: len(carried)]
        for n, gradient in zip((*carried, *stacked), inner, strict=True):
            found[n] = gradient
        return None, None, *found

    @staticmethod
    def vmap(info: Any, dims: Any, loop: _Loop, in_turn: int, *tensors: Tensor) -> Any:
        mapped = [_lead(x, dim, info.batch_size) for x, dim in zip(tensors, dims[2:], strict=True)]
        out_dims = tuple(int(n >= loop.carries) for n in range(len(tensors)))
        return _End.apply(loop, in_turn, *mapped), out_dims


def _is_real(type_: TensorType) -> bool:
    return type_.dtype.is_floating_point or type_.dtype.is_complex


def _lead(tensor: Tensor, dim: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
