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

#: For each dim, the sizes whose product it is, major first.
Factors = list[Shape]


def whole(shape: Sequence[int]) -> Factors:
    return [(size,) for size in shape]


def of_reshape(source: Shape, shape: Shape) -> Factors:
    """Cuts each dim of `shape` where a dim of `source` ended, if the cuts divide it."""
    if math.prod(shape) == 0:
        return whole(shape)
    ends = sorted(set(itertools.accumulate(source, operator.mul)))
    factors, before = [], 1
    for size in shape:
        cuts = [before, *(end for end in ends if before < end < before * size), before * size]
        divides = all(high % low == 0 for low, high in itertools.pairwise(cuts))
        parts = tuple(high // low for low, high in itertools.pairwise(cuts))
        factors.append(parts if divides else (size,))
        before *= size
    return factors


def agree(size: int, candidates: Iterable[Shape]) -> Shape:
    """The factors of a dim that several operands share. Cutting one that is whole could gather it."""
    distinct = set(candidates)
    return distinct.pop() if len(distinct) == 1 else (size,)


def flatten(factors: Iterable[Shape]) -> Shape:
    return tuple(itertools.chain.from_iterable(factors))


def positions(factors: Factors, dims: Iterable[int]) -> list[int]:
    """Where the factors of `dims` stand in the flattened shape."""
    starts = [0, *itertools.accumulate(map(len, factors))]
    return [at for dim in dims for at in range(starts[dim], starts[dim + 1])]
