"""Which sizes of a function's inputs are symbols, and for which values its trace holds."""

from __future__ import annotations

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import Tensor

from vmesh._torch.capture.state.symbols import Demand, Tape, Term, Values, symbol_for
from vmesh._torch.graph.sizes import Assignment, expression_of, varies
from vmesh._torch.location import is_library, user_line
from vmesh._torch.private import ShapeEnv, SymNode, is_known, new_size, own_expression_of

# A smaller function compiles in about a second, and is worth a slower trace only at a third shape.
_MANY_NODES = 1000
_KINDS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_REMEMBERED = """
    add sub mul mod int_floordiv floordiv eq ne lt le gt ge sym_max sym_min sym_and sym_or and_ or_
    sym_not neg wrap_int wrap_bool guard_bool guard_or_false guard_or_true expect_true
    guard_size_oblivious guard_int int_ bool_ is_contiguous is_non_overlapping_and_dense sym_sum
    is_channels_last_contiguous_2d is_channels_last_contiguous_3d is_channels_last_strides_2d
    is_channels_last_strides_3d statically_known_true
"""

Dim = tuple[str, int, int]


@dataclass
class ShapeHistory:
    """What earlier traces of a function found. A tensor goes by its name, and a dim by that, the
    tensor's number of dims and its own position.
    """

    shapes: dict[tuple[str, int], list[tuple[int, ...]]] = field(default_factory=dict)
    nodes: int = 0
    #: The dims whose values the function has needed, and why it did.
    rigid: dict[Dim, str] = field(default_factory=dict)

    def add(self, found: dict[str, tuple[int, ...]], nodes: int) -> None:
        self.nodes = nodes
        for name, shape in found.items():
            earlier = [x for x in self.shapes.get((name, len(shape)), []) if x != shape]
            self.shapes[name, len(shape)] = [*earlier[-8:], shape]

    def earlier(self, name: str, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """None, until a trace for many shapes is worth its cost."""
        others = [x for x in self.shapes.get((name, len(shape)), []) if x != shape]
        return others if len(others) > (self.nodes < _MANY_NODES) else []


class Varying:
    """The symbols of one trace. With no history it has none."""

    def __init__(self, history: ShapeHistory | None) -> None:
        self._history = history
        #: The shape of each input, as the call that is traced has it.
        self.found: dict[str, tuple[int, ...]] = {}
        self.shapes: ShapeEnv | None = None
        self._symbols: dict[object, torch.SymInt] = {}
        self._dims: dict[Dim, torch.SymInt] = {}
        self._fixed: dict[Dim, str] = {}
        #: What reads each symbol from a call's tensor.
        self._terms: dict[Any, Term] = {}
        self._assignments: dict[tuple[int, ...], Assignment] = {}
        self._memory: dict[object, Any] = {}
        #: Those of the call for which a backward pass is being traced.
        self._now: Assignment | None = None
        #: What the latest backward pass has asked of the sizes, and was told.
        self.answers: dict[Any, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._terms)

    def shape_for(self, name: str, tensor: Tensor, read: Callable[[int], Term]) -> Sequence[Any]:
        """`read` gives the term for one of the tensor's sizes."""
        shape: list[Any] = list(tensor.shape)
        self.found[name] = tuple(shape)
        earlier = self._history.earlier(name, tuple(shape)) if self._history else []
        for position, size in enumerate(shape if earlier and self._history else ()):
            dim, before = (name, len(shape), position), tuple(x[position] for x in earlier)
            assert self._history
            # PyTorch takes a size of 0 or 1 for what it is.
            if size < 2 or set(before) == {size} or dim in self._history.rigid:
                continue
            # Sizes that have been equal twice are taken to be so by design.
            if (key := (size, before[-1])) not in self._symbols:
                self.shapes = self.shapes or ShapeEnv(
                    allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False
                )
                self._symbols[key] = new_size(self.shapes, f"size{len(self._symbols)}", size)
                self._terms[own_expression_of(self._symbols[key].node)] = read(position)
            shape[position] = self._dims[dim] = self._symbols[key]
        return shape

    def learn(self, nodes: int) -> None:
        self._note_fixed()
        if self._history:
            self._history.add(self.found, nodes)
            self._history.rigid |= self._fixed

    def give_up(self, error: Exception) -> dict[Dim, str]:
        """Some code takes only real sizes."""
        frames = [
            x for x in traceback.extract_tb(error.__traceback__) if not is_library(x.filename)
        ]
        place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        words = str(error).partition("\n")[0]
        return dict.fromkeys(self._dims, f"a trace for any size fails{place}: {words}")

    def _note_fixed(self) -> None:
        for dim in self._dims.keys() - self._fixed.keys():
            if not varies(expression_of(self._dims[dim])):
                self._fixed[dim] = "{}:{} needs the value of a size".format(*user_line())

    # Calls.

    def of_call(self, values: Values) -> Assignment:
        return self._assign(*(values[term] for term in self._terms.values()))

    def _assign(self, *sizes: int) -> Assignment:
        if sizes not in self._assignments:
            if len(self._assignments) > 1024:
                self._assignments.clear()
            self._assignments[sizes] = Assignment(dict(zip(self._terms, sizes, strict=True)))
        return self._assignments[sizes]

    def completed(self, sizes: Sequence[int]) -> Assignment:
        """The symbols that the trace found to follow from others get their values from those."""
        assert self.shapes
        given = self._assign(*sizes)
        return self._assign(*(given(self.shapes.replace(symbol)) for symbol in self._terms))

    def holds(self, sizes: Assignment) -> bool:
        assert self.shapes
        ranges = map(self.shapes.var_to_range.__getitem__, self._terms)
        is_within = all(x.lower <= n <= x.upper for x, n in zip(ranges, sizes.key, strict=True))
        return is_within and all(sizes(guard.expr) for guard in self.shapes.guards)

    def symbol_of(self, number: Any, tape: Tape) -> Any:
        term = self._term_of(expression_of(number), _KINDS[type(number)], tape)
        return symbol_for(term, self._now(number) if self._now else number.node.hint)

    def _term_of(self, expression: Any, kind: type, tape: Tape) -> Term:
        symbols = tuple(self._terms)

        @functools.lru_cache(64)
        def function(*sizes: int) -> Any:
            return Assignment(dict(zip(symbols, sizes, strict=True)))(expression)

        name = next(iter(self._terms.values())).name
        return tape.add(Term(kind, name, function, tuple(self._terms.values())))

    # Tracing.

    @contextlib.contextmanager
    def in_backward(self, values: Values, tape: Tape) -> Iterator[None]:
        """PyTorch would answer a question about sizes for the call that the forward was traced
        for, and hold all calls to that. Here the answer is this call's, and binds this pass alone.
        """
        shapes, now = self.shapes, self.of_call(values)
        assert shapes

        def answer(expression: Any, *_: Any, **__: Any) -> Any:
            if (known := is_known(shapes, expression)) is not None:
                return known
            value = self.answers[expression] = now(expression)
            term = self._term_of(expression, type(value), tape)
            tape.demands[term] = Demand(term, value, user_line())
            return sympy.sympify(value)

        self._now, self.answers, vars(shapes)["evaluate_expr"] = now, {}, answer
        try:
            yield
        finally:
            self._now = None
            del vars(shapes)["evaluate_expr"]
            shapes.fake_tensor_cache.clear()

    @contextlib.contextmanager
    def remembering(self) -> Iterator[None]:
        """A model does the same few sums with its sizes many thousand times, and SymPy is slow."""
        owns = {name: vars(SymNode)[name] for name in _REMEMBERED.split() if name in vars(SymNode)}
        try:
            for name, own in owns.items():
                setattr(SymNode, name, self._remembered(name, own))
            yield
        finally:
            for name, own in owns.items():
                setattr(SymNode, name, own)
            self._memory.clear()

    def _remembered(self, name: str, own: Callable[..., Any]) -> Callable[..., Any]:
        memory, takes_place = self._memory, name.startswith(("guard", "expect", "statically"))

        def remembered(node: SymNode, *args: Any) -> Any:
            if node.shape_env is not self.shapes:
                return own(node, *args)
            key = name, own_expression_of(node), *(() if takes_place else map(_key_of, args))
            if key not in memory:
                memory[key] = own(node, *args)
                if takes_place or name in ("int_", "bool_"):
                    self._note_fixed()
            return memory[key]

        return remembered


def _key_of(operand: Any) -> Any:
    if type(operand) is SymNode:
        return own_expression_of(operand)
    return tuple(map(_key_of, operand)) if isinstance(operand, list | tuple) else operand


def _is_instance(value: Any, classes: Any) -> bool:
    if kind := _KINDS.get(type(value)):
        return issubclass(kind, classes) or isinstance(value, classes)
    return isinstance(value, classes)


def _length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Tensor) and value.ndim else len(value)


#: What the function sees in place of these built-ins, for which a symbolic size is no int.
BUILTINS = {"isinstance": _is_instance, "len": _length}
