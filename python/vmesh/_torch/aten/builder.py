"""Writes vmesh's MLIR as text, in the ops' own syntax."""

import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import torch

from vmesh._torch.aten.syntax import (
    Number,
    TensorType,
    commas,
    format_elements,
    format_number,
    format_string,
)
from vmesh._torch.aten.value import Value
from vmesh._torch.private import disable_current_modes

KEY_TYPE = TensorType((), torch.uint64)


def eagerly() -> AbstractContextManager[object]:
    """PyTorch computes on real tensors in this block, even if a trace is under way."""
    return disable_current_modes()


@dataclass
class Region:
    """One block of ops. It formats as a region, to be put in the text of the op that holds it."""

    arguments: list[Value]
    lines: list[str] = field(default_factory=list)

    @property
    def body(self) -> str:
        return textwrap.indent("\n".join(self.lines), "  ")

    def __str__(self) -> str:
        arguments = commas(f"{value}: {value.type}" for value in self.arguments)
        return "{\n" + (f"^bb0({arguments}):\n" if arguments else "") + self.body + "\n}"


class Builder:
    """Builds one module.

    with builder.region([TensorType((8,), torch.float32)]) as body:
        result = body.arguments[0].apply("exp") + 1
        builder.terminate("func.return", [result])
    builder.function("main", body, [result.type])
    text = builder.module()
    """

    def __init__(self) -> None:
        #: Put on each op: a `loc(...)`, or nothing.
        self.location = ""
        #: The stream of the next `vmesh.key`. Setting it back makes random ops draw again.
        self.next_stream = 0
        #: What keys are made from, in place of the run's seed.
        self.seed: Value | None = None
        #: Called once by each random op, for its key.
        self.key: Callable[[], Value] = self.fresh_key
        #: Given the values that a random op has drawn, row by row, it gives each its place.
        self.arrange: Callable[[Value], Value] = lambda drawn: drawn
        #: If there is one, the examples for which it holds fail no check.
        self.is_excused: Value | None = None
        self._symbols: list[str] = []
        self._lines: list[str] = []
        self._names = itertools.count()

    def declare(self, text: str) -> None:
        """Adds to the module itself: a mesh, or a function with no body."""
        self._symbols.append(text)

    def function(
        self,
        name: str,
        body: Region,
        results: Sequence[TensorType],
        argument_attributes: Sequence[str] = (),
    ) -> None:
        """`argument_attributes` has a text, such as "vmesh.donate" or "", for each argument."""
        arguments = commas(
            f"{value}: {value.type}" + (f" {{{attributes}}}" if attributes else "")
            for value, attributes in itertools.zip_longest(body.arguments, argument_attributes)
        )
        head = f"func.func @{name}({arguments}) -> ({commas(results)})"
        self.declare(f"{head} {{\n{body.body}\n}} {self.location}".rstrip())

    def module(self) -> str:
        return "\n".join(self._symbols) + "\n"

    @contextmanager
    def region(self, argument_types: Sequence[TensorType] = ()) -> Iterator[Region]:
        """Ops go to a new region until the block ends."""
        region = Region([self._new_value(type_) for type_ in argument_types])
        outer, self._lines = self._lines, region.lines
        try:
            yield region
        finally:
            self._lines = outer

    def add_argument(self, region: Region, type_: TensorType) -> Value:
        region.arguments.append(self._new_value(type_))
        return region.arguments[-1]

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If the block raises, the ops that it emitted and the streams that it took are undone."""
        lines, count, stream = self._lines, len(self._lines), self.next_stream
        try:
            yield
        except Exception:
            del lines[count:]
            self.next_stream = stream
            raise

    def emit(self, text: str, results: Sequence[TensorType] = ()) -> list[Value]:
        """Adds an op whose whole text, after the names of its results, is `text`."""
        values = [self._new_value(type_) for type_ in results]
        names = f"{commas(values)} = " if values else ""
        self._lines.append(f"{names}{text} {self.location}".rstrip())
        return values

    def op(
        self, text: str, operands: Sequence[Value], results: Sequence[TensorType]
    ) -> list[Value]:
        """Adds an op that ends in a function type. `text` names the operands and holds the regions.

        builder.op(f"vmesh.if {condition} {then} else {otherwise}", [condition], types)
        """
        operand_types = commas(value.type for value in operands)
        return self.emit(f"{text} : ({operand_types}) -> ({commas(results)})", results)

    def terminate(self, name: str, values: Sequence[Value]) -> None:
        """Ends a region with `vmesh.yield`, or a function with `func.return`."""
        types = commas(value.type for value in values)
        self.emit(f"{name} {commas(values)} : {types}" if values else name)

    def factory(self, text: str, shape: Sequence[int], dtype: torch.dtype) -> Value:
        type_ = TensorType(tuple(shape), dtype)
        return self.emit(f"vmesh.{text} {{implicit_replication}} : {type_}", [type_])[0]

    def full(self, shape: Sequence[int], number: Number, dtype: torch.dtype) -> Value:
        if dtype.is_complex:
            parts = [self.full(shape, part, dtype.to_real()) for part in (number.real, number.imag)]
            value = parts[0].apply("complex", parts[1], dtype=dtype)
        else:
            value = self.factory(f"full {format_number(number, dtype)}", shape, dtype)
        value.splat = number
        return value

    def arange(self, size: int) -> Value:
        value = self.factory("arange", (size,), torch.int64)
        value.step = 1
        return value

    def iota(self, shape: Sequence[int], dim: int) -> Value:
        """Each element's index along `dim`."""
        return self.arange(shape[dim]).broadcast(shape, [dim])

    def constant(self, tensor: torch.Tensor) -> Value:
        """The exact elements of a real tensor."""
        type_ = TensorType.of(tensor)
        if tensor.numel() == 0:
            return self.full(type_.shape, 0, type_.dtype)
        with eagerly():
            if tensor.numel() == 1:
                return self.full(type_.shape, tensor.item(), type_.dtype)
            elements = format_elements(tensor)
        text = f"vmesh.constant {{implicit_replication}} {elements} : {type_}"
        return self.emit(text, [type_])[0]

    def check(self, condition: Value, witness: Value, message: str) -> None:
        """Stops the run unless `condition` holds. `{}` in the message shows the `witness`."""
        witness = witness.cast(torch.int64)
        condition = condition if self.is_excused is None else condition | self.is_excused
        types = commas([condition.type, witness.type])
        self.emit(f"vmesh.check {condition}, {witness} {format_string(message)} : {types}")

    def fresh_key(self) -> Value:
        stream, self.next_stream = self.next_stream, self.next_stream + 1
        if self.seed is None:
            return self.emit(f"vmesh.key stream = {stream}", [KEY_TYPE])[0]
        return self.fold_in(self.seed.cast(torch.uint64), self.full((), stream, torch.int64))

    def fold_in(self, key: Value, number: Value) -> Value:
        return self.op(f"vmesh.fold_in {key}, {number}", [key, number], [KEY_TYPE])[0]

    def _new_value(self, type_: TensorType) -> Value:
        return Value(self, f"%{next(self._names)}", type_)
