"""Writes traced nodes as a vmesh module."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from vmesh._mesh import Mesh
from vmesh._placement import Placement, Placements, spell_placement
from vmesh._torch.aten import (
    Builder,
    NoTranslation,
    TensorType,
    UnsupportedRandomOp,
    Value,
    commas,
    format_location,
    format_string,
    translate,
)
from vmesh._torch.emission.fallback import Fallback
from vmesh._torch.emission.models import find_model, split_like
from vmesh._torch.emission.padding.padder import Padder, Sizing
from vmesh._torch.emission.schedule import Block, Step, schedule
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.graph.nodes import Node, Primitive, Var
from vmesh._torch.graph.sizes import SYMBOLIC
from vmesh._torch.location import Location, refusal
from vmesh._torch.private import OpOverload

# More than any rule takes.
_STREAMS_PER_NODE = 8


@dataclass(frozen=True)
class Slot:
    """An argument or a result of the function. With no placements, the compiler chooses them."""

    var: Var
    placements: Placements | None = None
    #: For a donated argument, the result that is its new value.
    donated_to: int | None = None
    #: If it is passed with its dims in another order, that order.
    order: tuple[int, ...] | None = None
    #: Whether the compiler may place it in any way that pays. A result then lies as its donor.
    is_open: bool = False

    def arranged(self, type_: TensorType) -> TensorType:
        type_ = placed(type_, self.placements)
        if not self.order:
            return type_
        return replace(type_, shape=tuple(type_.shape[dim] for dim in self.order))


@dataclass(frozen=True)
class Module:
    text: str
    fallbacks: dict[str, Fallback]


def format_placements(placements: Sequence[Placement]) -> str:
    return f"[{commas(map(spell_placement, placements))}]"


def format_axis(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else format_string(name)


def placed(type_: TensorType, placements: Placements | None) -> TensorType:
    sharding = f"@mesh, {format_placements(placements)}" if placements else None
    return replace(type_, sharding=sharding)


def redistribute(value: Value, placements: Placements | None) -> Value:
    if not placements:
        return value
    type_ = placed(value.type, placements)
    return value.builder.op(f"vmesh.redistribute {value}", [value], [type_])[0]


def emit_module(
    mesh: Mesh | None,
    nodes: Sequence[Node],
    arguments: Sequence[Slot],
    results: Sequence[Slot],
    outers: Mapping[Var, Var],
    location: Location,
    sizing: Sizing | None = None,
    memory: int | None = None,
) -> Module:
    """A graph whose sizes vary needs a `sizing`. `memory` is a rank's budget."""

    def are_too_large(stacks: list[Var]) -> bool:
        """No plan can drop what one loop leaves for another."""
        size = sum(math.prod(x.shape) * x.dtype.itemsize for x in map(emitter.type_of, stacks))
        return memory is not None and 2 * size > memory * (mesh.size if mesh else 1)

    used = {var for node in nodes for var in node.operands} | {slot.var for slot in results}
    emitter = _Emitter(used, sizing)
    builder = emitter.builder
    if mesh and mesh.shape:
        axes = commas(f"{format_axis(name)} = {size}" for name, size in mesh.shape.items())
        builder.declare(f"vmesh.mesh @mesh <{axes}>")

    with builder.region([slot.arranged(emitter.type_of(slot.var)) for slot in arguments]) as body:
        if sizing and sizing.factors is not None:
            emitter.padder = Padder(builder, body, sizing, nodes)
        builder.location = format_location(*location)
        for slot, value in zip(arguments, body.arguments, strict=True):
            emitter.values[slot.var] = (
                value.broadcast(emitter.type_of(slot.var).shape, slot.order)
                if slot.order
                else value
            )
        emitter.emit_items(schedule(nodes, outers, are_too_large))
        builder.location = format_location(*location)
        returned = [emitter.place(slot, has_mesh=bool(mesh and mesh.shape)) for slot in results]
        builder.terminate("func.return", returned)
    builder.function("main", body, [x.type for x in returned], list(map(_attributes, arguments)))
    return Module(builder.module(), emitter.fallbacks)


def _attributes(argument: Slot) -> str:
    marks = {
        f"vmesh.donate = {argument.donated_to}": argument.donated_to is not None,
        "vmesh.implicit_replication": not argument.placements,
        "vmesh.choose_placements = @mesh": argument.is_open,
    }
    return commas(name for name, is_set in marks.items() if is_set)


class _Emitter:
    def __init__(self, used: set[Var], sizing: Sizing | None) -> None:
        self.padder: Padder | None = None
        self._sizing = sizing
        self.builder = Builder()
        self.values: dict[Var, Value] = {}
        self.fallbacks: dict[str, Fallback] = {}
        self._used = used
        self._callees: dict[str, str] = {}

    def type_of(self, var: Var) -> TensorType:
        return self._sizing.padded.type(var.type) if self._sizing else var.type

    def emit_items(self, block: Block) -> None:
        for item in block.items:
            if isinstance(item, Block):
                self._emit_region(item)
            else:
                self._emit_step(item)

    def place(self, result: Slot, has_mesh: bool) -> Value:
        value = self.values[result.var]
        if result.order:
            return value.permute(result.order)
        is_free = has_mesh and not (result.placements or result.is_open)
        model = find_model(result.var) if is_free else None
        if model and not model.path and model in self.values:
            return split_like(value, self.values[model])
        return redistribute(value, result.placements)

    def _emit_region(self, block: Block) -> None:
        location = format_location(*block.scope.location)

        def body(arguments: Sequence[Value]) -> list[Value]:
            self.values.update(zip((x.inner for x in block.inputs), arguments, strict=False))
            is_real = None if examples is None else arguments[-1]
            with padder.within(block.scope, is_real) if padder else contextlib.nullcontext():
                self.emit_items(block)
            self.builder.location = location
            return [self.values[output.inner] for output in block.outputs]

        self.builder.location = location
        inputs = [(self.values[x.outer], x.form) for x in block.inputs]
        padder = self.padder
        if (examples := padder.examples_of(block.scope) if padder else None) is not None:
            inputs.append((examples, block.scope.residual_form))
        outputs = [(self.type_of(x.outer), x.form) for x in block.outputs]
        results = block.scope.emit(self.builder, inputs, outputs, body)
        self.values.update(zip((x.outer for x in block.outputs), results, strict=True))

    def _emit_step(self, step: Step) -> None:
        node, builder = step.node, self.builder
        builder.location = format_location(*node.location)
        if node.draw:
            word, count = node.draw
            builder.seed = self.values[step.operands[word]]
            builder.next_stream = count * _STREAMS_PER_NODE

        def value_of(var: Var) -> Value:
            return self.values[step.operands[var]]

        def emit(args: Any, kwargs: Any) -> Sequence[Value]:
            if isinstance(node.op, Primitive):
                return node.op.emit(builder, *args)
            fakes = node.fake_result, node.fake_input
            return leaves(Value, translate(builder, node.op, args, kwargs, *fakes))

        node = self._with_sizes(node) if self._sizing else node
        try:
            results = self.padder.emit(step.node, value_of, emit) if self.padder else None
            if results is None:
                args, kwargs = map_leaves(value_of, Var, (node.args, node.kwargs))
                results = emit(args, kwargs)
            self.values.update(zip(node.results, results, strict=True))
        except NoTranslation:
            self._emit_fallback(node, list(map(value_of, node.operands)), seeded=False)
        except UnsupportedRandomOp:
            seed = builder.factory(f"uniform {builder.key()}", (), torch.float64)
            self._emit_fallback(node, [*map(value_of, node.operands), seed], seeded=True)
        except NotImplementedError as error:
            raise refusal(str(error), node.location) from None

    def _with_sizes(self, node: Node) -> Node:
        assert self._sizing
        sizes = self._sizing.padded
        args, kwargs = map_leaves(sizes, SYMBOLIC, (node.args, node.kwargs))
        types = map_leaves(sizes.type, TensorType, node.fake_result)
        return replace(node, args=args, kwargs=kwargs, fake_result=types)

    def _emit_fallback(self, node: Node, operands: list[Value], seeded: bool) -> None:
        kept = [n for n, var in enumerate(node.results) if var in self._used]
        body = Fallback.of(node, kept, seeded, [self.type_of(node.results[n]) for n in kept])
        callee, types = self._declare(body, operands), body.results
        results = self.builder.op(
            f"vmesh.custom_call {callee}({commas(operands)})", operands, types
        )
        self.values.update(zip((node.results[n] for n in kept), results, strict=False))

    def _declare(self, body: Fallback, operands: list[Value]) -> str:
        """Equal uses of an op share a callee, so that a model's layers warn once between them."""
        signature = (
            f"({commas(placed(x.type, None) for x in operands)}) -> ({commas(body.results)})"
        )
        key = f"{body}{signature}"
        if key not in self._callees:
            name = stem = _name_of(body.op)
            if name in self.fallbacks:
                name = f"{stem}.{len(self.fallbacks)}"
            self.fallbacks[name] = body
            self._callees[key] = f"@{format_string(name)}"
            head = f"func.func private {self._callees[key]}{signature}"
            self.builder.declare(f"{head} attributes {{vmesh.takes_batches}}")
        return self._callees[key]


def _name_of(op: OpOverload) -> str:
    return str(op).removesuffix(".default")
