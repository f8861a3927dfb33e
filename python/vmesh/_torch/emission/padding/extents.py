"""Which elements of a padded value are real.

A dim has its real elements at its front, unless a reshape has merged it from several that vary:
then each of those *factors* has. All dims of one size are laid out alike.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch

from vmesh._torch.aten import Builder, Value
from vmesh._torch.aten.syntax import Number
from vmesh._torch.aten.tables import slices
from vmesh._torch.graph.sizes import Assignment, Size, product, quotient, varies

Factors = dict[Size, tuple[Size, ...]]
#: A number that each call computes from its sizes, and passes to the program.
Scalar = Callable[[Assignment], Any]


class CannotPad(Exception):
    """Its message says what cannot be."""


class NeedsOrder(Exception):
    """An op goes by the positions along a dim of this size, which is laid out in factors."""


class Padded(NamedTuple):
    value: Value
    sizes: tuple[Size, ...]
    #: The dims whose padding is known to hold zeros.
    zeroed: frozenset[int] = frozenset()

    def varying(self, dims: Iterable[int] | None = None) -> list[int]:
        chosen = range(len(self.sizes)) if dims is None else dims
        return [dim % len(self.sizes) for dim in chosen if self.sizes and varies(self.sizes[dim])]


def cuts_of(sizes: Sequence[Size], factors: Factors) -> list[Size]:
    """For each factor that varies, the elements in it and all that follow. Two shapes with the same
    cuts have their real elements in the same places.
    """
    flat = [x for size in sizes for x in factors.get(size, (size,))]
    return [product(*flat[n:]) for n, size in enumerate(flat) if varies(size)]


def propose_factors(source: Sequence[Size], target: Sequence[Size], factors: Factors) -> None:
    """Lays out the dims that a reshape is the first to make, so that it moves nothing."""
    cuts = cuts_of(source, factors)
    for dim, size in enumerate(target):
        if varies(size) and size not in factors:
            inner, outer = product(*target[dim + 1 :]), product(*target[dim:])
            edges = [outer, *(x for x in cuts if quotient(outer, x) and quotient(x, inner)), inner]
            parts = [x for x in itertools.starmap(quotient, itertools.pairwise(edges)) if x != 1]
            factors[size] = (size,) if None in parts else tuple(parts)


class Extents:
    def __init__(
        self,
        builder: Builder,
        padded: Assignment,
        factors: Factors,
        add_input: Callable[[Scalar, torch.dtype], Value],
    ) -> None:
        self.builder, self.padded, self.factors = builder, padded, factors
        self._add_input = add_input
        self._scalars: dict[object, Value] = {}
        #: Those of the present region.
        self.masks: dict[Size, Value] = {}

    def scalar(self, function: Callable[..., Any], *sizes: Any) -> Value:
        """Each call's `function` of its own values for `sizes`."""
        if (key := (function, *sizes)) not in self._scalars:
            kind = type(function(*map(self.padded, sizes)))
            dtype = {int: torch.int64, float: torch.float64, bool: torch.bool}[kind]
            self._scalars[key] = self._add_input(lambda real: function(*map(real, sizes)), dtype)
        return self._scalars[key]

    def real(self, size: Size) -> Value:
        return (
            self.scalar(_same, size) if varies(size) else self.builder.full((), size, torch.int64)
        )

    def need_order(self, *sizes: Size) -> None:
        for size in sizes:
            if len(self.factors.get(size, ())) > 1:
                raise NeedsOrder(size)

    def is_real(self, size: Size) -> Value:
        """For each position along a dim."""
        if size not in self.masks:
            factors = self.factors.get(size, (size,))
            digits = _digits(self.builder.arange(self.padded(size)), self.padded.shape(factors))
            tests = [x < self.real(n) for x, n in zip(digits, factors, strict=True) if varies(n)]
            self.masks[size] = _all(tests)
        return self.masks[size]

    def mask(self, x: Padded, dims: Iterable[int] | None = None) -> Value | None:
        """It broadcasts to the shape of `x`. It is None if none of those dims varies."""
        ndim, tests = len(x.sizes), []
        for dim in x.varying(dims):
            test = self.is_real(x.sizes[dim])
            tests.append(test.reshape((*test.shape, *(1,) * (ndim - dim - 1))))
        return _all(tests) if tests else None

    def filled(self, x: Padded, fill: Number, dims: Iterable[int] | None = None) -> Value:
        """With `fill` in the padding of those dims, or of all."""
        mask = self.mask(x, [n for n in x.varying(dims) if fill != 0 or n not in x.zeroed])
        return x.value if mask is None else mask.where(x.value, fill)

    def moved(self, flat: Value, dim: int, source: Sequence[Size], target: Sequence[Size]) -> Value:
        """The same real elements in the same order, along a dim with other factors."""
        count = self.padded(product(*target))
        position, *rest = _digits(self.builder.arange(count), self.padded.shape(target))
        for digit, size in zip(rest, target[1:], strict=True):
            position = position * self.real(size) + digit
        index, *rest = _digits(position, [self.real(x).maximum(1) for x in source])
        for digit, size in zip(rest, source[1:], strict=True):
            index = index * self.padded(size) + digit
        return slices(flat, dim, index, unchecked=True).read()

    def reshaped(self, x: Padded, target: Sequence[Size]) -> Value:
        source, shape = x.sizes, self.padded.shape(target)
        if cuts_of(source, self.factors) == cuts_of(target, self.factors):
            return x.value.reshape(shape)
        first = _common(source, target)
        last = _common(source[first:][::-1], target[first:][::-1])
        before, after = (each[first : len(each) - last] for each in (source, target))
        around = shape[:first], shape[len(shape) - last :]
        flat = x.value.reshape((*around[0], self.padded(product(*before)), *around[1]))
        return self.moved(flat, first, self.flat(before), self.flat(after)).reshape(shape)

    def flat(self, sizes: Sequence[Size]) -> list[Size]:
        return [x for size in sizes for x in self.factors.get(size, (size,))]


def _same(number: Any) -> Any:
    return number


def _common(first: Sequence[Size], second: Sequence[Size]) -> int:
    pairs = zip(first, second, strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _digits(index: Value, sizes: Sequence[Any]) -> list[Value]:
    digits = []
    for size in reversed(sizes[1:]):
        digits.append(index % size)
        index = index // size
    return [index, *reversed(digits)]


def _all(tests: Sequence[Value]) -> Value:
    return tests[0] & _all(tests[1:]) if tests[1:] else tests[0]
