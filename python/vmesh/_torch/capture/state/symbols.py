"""Stand-ins for Python numbers that differ from call to call.

Arithmetic on a symbol is written on a tape, which each call plays with its own numbers. Where
Python needs the value itself, as a branch or a shape does, the tape notes what the value must be.
"""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import SymFloat, SymInt, Tensor

from vmesh._torch.capture.state.kinds import NUMBERS
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.location import Location, user_line
from vmesh._torch.private import pytree


@dataclass(eq=False)
class Term:
    """One number of a call. With no function, it is read from the call's state."""

    kind: type
    #: That of a number which it is computed from.
    name: str
    function: Callable[..., Any] | None = None
    operands: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Demand:
    """The trace holds only for calls in which a term has this value."""

    term: Term
    value: Any
    location: Location


Values = dict[Term, Any]


@dataclass
class Tape:
    terms: list[Term] = field(default_factory=list)
    demands: dict[Term, Demand] = field(default_factory=dict)
    #: Gives the symbol for one of PyTorch's symbolic sizes.
    symbol_of_size: Callable[[Any, Tape], Any] | None = None

    _known: dict[object, Term] = field(default_factory=dict)

    def add(self, term: Term) -> Term:
        """An optimiser does the same arithmetic for each parameter, and it is done once."""
        key = term.function, *(x if type(x) is Term else repr(x) for x in term.operands)
        if self._known.setdefault(key, term) is term:
            self.terms.append(term)
        return self._known[key]

    def play(self, values: Values) -> Mismatch | None:
        """Adds the computed terms to `values`, or says why the trace does not hold for them."""
        for term in self.terms:
            assert term.function
            try:
                value = term.function(*[values[x] if type(x) is Term else x for x in term.operands])
            except (ArithmeticError, LookupError, RuntimeError, ValueError) as error:
                return Mismatch(term.name, f"arithmetic on {term.name} failed: {error}")
            if type(value) is not term.kind:
                return Mismatch(term.name, f"a number computed from {term.name} has another type")
            values[term] = value
        for term, demand in self.demands.items():
            if repr(values[term]) != repr(demand.value):
                reason = f"{term.name} has changed, and its value is needed in Python"
                return Mismatch(term.name, reason, demand.location)
        return None


class _Current(threading.local):
    tape: Tape | None = None


current = _Current()


class Symbol:
    """It is no subclass of float, since C code would then read the value unseen."""

    __slots__ = ("_term", "_value")

    def __init__(self, term: Term, value: Any) -> None:
        self._term, self._value = term, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._term.kind

    def __getattr__(self, name: str) -> Any:
        return getattr(demand(self), name)

    def __bool__(self) -> bool:
        return bool(compute(bool, self))

    def __copy__(self) -> Symbol:
        return self

    def __deepcopy__(self, memo: object) -> Symbol:
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(demand(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            return compute(ufunc, *operands)
        return getattr(ufunc, method)(*map(demand, operands), **options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Having this lets a symbol pass for any scalar argument of PyTorch's."""
        args, kwargs = pytree.tree_map(demand, (args, kwargs or {}))
        return function(*args, **kwargs)


class _Integer(Symbol):
    __slots__ = ()

    def __index__(self) -> int:
        return int(demand(self))


class Unknown(Symbol):
    """A number that only the program has. What it holds here is of no use but for its type."""

    __slots__ = ()

    def combine(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        raise NotImplementedError

    def refuse(self) -> Exception:
        """The error for code that needs the value."""
        raise NotImplementedError


def is_symbol(value: object) -> bool:
    return issubclass(type(value), Symbol)


def symbol_for(term: Term, value: Any) -> Symbol:
    return (_Integer if issubclass(term.kind, int | np.integer) else Symbol)(term, value)


def term_of(symbol: Symbol) -> Term:
    return symbol._term


def peek(value: Any) -> Any:
    """The value in the call that is being traced. Only its type may decide anything."""
    return value._value if is_symbol(value) else value


def demand(value: Any) -> Any:
    """The plain value, for which alone the trace then holds."""
    if issubclass(type(value), Unknown):
        raise value.refuse()
    if is_symbol(value) and current.tape and value._term not in current.tape.demands:
        current.tape.demands[value._term] = Demand(value._term, value._value, user_line())
    return peek(value)


def _from_size(number: Any) -> Any:
    tape = current.tape
    if type(number) not in (SymInt, SymFloat) or not (tape and tape.symbol_of_size):
        return number
    return tape.symbol_of_size(number, tape)


def compute(function: Callable[..., Any], *operands: Any) -> Any:
    operands = tuple(map(_from_size, operands))
    symbols = [x for x in operands if is_symbol(x)]
    is_arithmetic = all(isinstance(x, int | float | np.number) for x in operands)
    if not (current.tape and symbols and is_arithmetic):
        return function(*map(demand, operands))
    for unknown in (x for x in symbols if issubclass(type(x), Unknown)):
        return unknown.combine(function, operands)
    try:
        value = function(*map(peek, operands))
    except (ArithmeticError, ValueError):
        # The function may catch this, and other values may not raise it.
        return function(*map(demand, operands))
    terms = tuple(x._term if is_symbol(x) else x for x in operands)
    term = current.tape.add(Term(type(value), symbols[0]._term.name, function, terms))
    symbol = symbol_for(term, value)
    return symbol if term.kind in NUMBERS else demand(symbol)


def lifted(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of numbers, such as math.cos, as one that gives a symbol for a symbol."""

    @functools.wraps(function)
    def on_symbols(*operands: Any, **options: Any) -> Any:
        is_plain = options or not any(map(is_symbol, operands))
        return function(*operands, **options) if is_plain else compute(function, *operands)

    return on_symbols


def _binary(function: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    def method(self: Symbol, other: Any) -> Any:
        if isinstance(other, Tensor | list):
            return NotImplemented
        return compute(function, other, self) if is_reflected else compute(function, self, other)

    return method


def _demanding(function: Callable[..., Any]) -> Any:
    return lambda self, *operands: function(demand(self), *operands)


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor divmod".split():  # noqa: SIM905
    _function: Any = getattr(operator, f"__{_name}__", divmod)
    setattr(Symbol, f"__{_name}__", _binary(_function))
    setattr(Symbol, f"__r{_name}__", _binary(_function, is_reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Symbol, f"__{_name}__", _binary(getattr(operator, _name)))
for _function in (operator.neg, operator.pos, operator.invert, abs, round):
    setattr(Symbol, f"__{_function.__name__}__", lifted(_function))
for _function in (math.floor, math.ceil, math.trunc):
    setattr(Symbol, f"__{_function.__name__}__", lifted(_function))
for _function in (int, float, complex, hash, repr, str, format):
    setattr(Symbol, f"__{_function.__name__}__", _demanding(_function))
