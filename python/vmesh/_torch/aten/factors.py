"""Finds the dims that a reshape merged, so that ops can work on them unmerged.

PyTorch folds batch and sequence into one dim before a matrix product, and unfolds them after it. A
split sequence dim cannot survive that. So a reshaped value remembers what it was made from, an op
on it runs on the *factors* of its dims, and the reshapes before and after the op then cancel.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence

from vmesh._torch.aten.syntax import Shape

# Unmerging stops here, which leaves room for batch dims under the limit on a tensor's rank.
MAX_FACTORS = 8

#: For each dim, the sizes whose product it is, major first.
Factors = list[Shape]


def whole(shape: Sequence[int]) -> Factors:
    return [(size,) for size in shape]


def of_reshape(source: Shape, shape: Shape) -> Factors:
    """Cuts each dim of `shape` where a dim of `source` ended, if the cuts divide it."""
    if 0 in shape:
        return whole(shape)
    ends, factors, before = _ends(source), [], 1
    for size in shape:
        factors.append(_cut(before, before * size, ends))
        before *= size
    return factors


def agree(size: int, candidates: Iterable[Shape]) -> Shape:
    """The cuts of a dim that all its operands have. A new cut could gather an operand."""
    ends = [_ends(candidate) for candidate in candidates]
    return _cut(1, size, set.intersection(*ends)) if ends else (size,)


def _ends(sizes: Shape) -> set[int]:
    return set(itertools.accumulate(sizes, operator.mul))


def _cut(first: int, last: int, ends: set[int]) -> Shape:
    runs = list(itertools.pairwise([first, *sorted(e for e in ends if first < e < last), last]))
    if any(high % low for low, high in runs):
        return (last // first,)
    return tuple(high // low for low, high in runs)


def limit(factors: Factors) -> Factors:
    if len(flatten(factors)) <= MAX_FACTORS:
        return factors
    return whole([math.prod(parts) for parts in factors])


def flatten(factors: Iterable[Shape]) -> Shape:
    return tuple(itertools.chain.from_iterable(factors))


def positions(factors: Factors, dims: Iterable[int]) -> list[int]:
    """Where the factors of `dims` stand in the flattened shape."""
    starts = [0, *itertools.accumulate(map(len, factors))]
    return [at for dim in dims for at in range(starts[dim], starts[dim + 1])]
