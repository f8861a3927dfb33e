"""Sizes that vary from call to call.

While a function is traced, such a size is one of PyTorch's symbolic ints, and to compare two is to
add a guard. Afterwards they are compared here, as the SymPy expressions that they stand for.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch

from vmesh._torch.aten import TensorType

SYMBOLIC: tuple[type[Any], ...] = (torch.SymInt, torch.SymFloat, torch.SymBool)
#: An int, or an expression of the symbols.
Size = Any


def expression_of(number: Any) -> Size:
    return _canonical(number.node.expr) if type(number) in SYMBOLIC else number


@functools.lru_cache(maxsize=4096)
def _canonical(expression: Any) -> Size:
    if expression.is_Integer:
        return int(expression)
    return sympy.expand(expression) if expression.is_integer else expression


def sizes_of(shape: Sequence[Any]) -> tuple[Size, ...]:
    return tuple(map(expression_of, shape))


def varies(size: Size) -> bool:
    return isinstance(size, sympy.Basic)


def is_symbolic(shape: Sequence[Any]) -> bool:
    return torch.SymInt in map(type, shape)


def same_shape(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return sizes_of(first) == sizes_of(second)


def as_traced(size: Any) -> int:
    """Its value in the call that was traced. Only a heuristic may depend on it."""
    return int(size.node.hint if type(size) in SYMBOLIC else size)


@functools.lru_cache(maxsize=4096)
def product(*sizes: Size) -> Size:
    return _canonical(sympy.Mul(*sizes))


@functools.lru_cache(maxsize=4096)
def quotient(whole: Size, part: Size) -> Size | None:
    """None unless the one is a multiple of the other, whatever the symbols are."""
    found = sympy.cancel(sympy.sympify(whole) / part) if part != 0 else sympy.nan
    return _canonical(found) if found.is_integer else None


class Assignment:
    """A value for each symbol."""

    def __init__(self, values: Mapping[Any, int]) -> None:
        self.key = tuple(values.values())
        self._symbols = {symbol: sympy.Integer(value) for symbol, value in values.items()}
        self._known: dict[Any, Any] = {}

    def __call__(self, number: Any) -> Any:
        expression = expression_of(number)
        if not varies(expression):
            return expression
        if expression not in self._known:
            value = expression.xreplace(self._symbols)
            kind = bool if value.is_Boolean else int if expression.is_integer else float
            self._known[expression] = kind(value)
        return self._known[expression]

    def shape(self, shape: Sequence[Any]) -> tuple[int, ...]:
        return tuple(map(self, shape))

    def type(self, type_: TensorType) -> TensorType:
        is_same = not is_symbolic(type_.shape)
        return (
            type_ if is_same else TensorType(self.shape(type_.shape), type_.dtype, type_.sharding)
        )
