"""Chooses the padded sizes for a call.

Padding wastes work at every call, and a program for new sizes costs once. So a call takes any
program that is large enough, and a closer one is compiled when its lack has wasted what that would
cost. Both are estimated from the graph and not timed, so every run and rank chooses alike.
"""

from __future__ import annotations

import collections
import math
import operator
from collections.abc import Callable, Iterator, Sequence

from vmesh._torch.emission.padding.examples import name_of
from vmesh._torch.graph.nodes import Enter, Exit, Node
from vmesh._torch.graph.sizes import Assignment, Size, sizes_of

# The unit is a multiply-add of a product.
_TO_COMPILE_A_NODE = 2e7
_FOR_AN_ELEMENT = 8
# How far a new program may reach past the call that it is compiled for, best first.
_HEADROOMS = (8, 4, 2, 1.5, 1.25, 1)

Key = tuple[int, ...]


class Buckets:
    def __init__(
        self, nodes: Sequence[Node], complete: Callable[[Sequence[int]], Assignment]
    ) -> None:
        self._complete = complete
        self._terms = collections.Counter(x for node in nodes if (x := _work_of(node)))
        self._cost = _TO_COMPILE_A_NODE * (len(nodes) + 50)
        self._padded: list[Assignment] = []
        self._exact: set[Key] = set()
        self._too_large: list[Key] = []
        self._wasted: collections.Counter[tuple[bool, Key]] = collections.Counter()
        self._works: dict[Key, int] = {}

    def choose(self, sizes: Assignment, fits: Callable[[Assignment], bool]) -> Assignment | None:
        """None stands for a program that is for these sizes alone."""
        if sizes.key in self._exact:
            return None
        best = min(filter(fits, self._padded), key=self._work, default=None)
        if best is None:
            limit = max(self._cost / 4 + self._work(sizes), self._work(self._rounded(sizes.key)))
            best = next(
                (x for x in self._larger(sizes) if self._work(x) <= limit and fits(x)), None
            )
            self._padded += [best] if best else []
            return best
        close = self._rounded(sizes.key)
        self._wasted[True, sizes.key] += self._work(best) - self._work(sizes)
        self._wasted[False, close.key] += max(self._work(best) - self._work(close), 0)
        if self._wasted[False, close.key] > self._cost and fits(close):
            self._padded.append(close)
            del self._wasted[False, close.key], self._wasted[True, sizes.key]
            return close
        if self._wasted[True, sizes.key] > 2 * self._cost:
            self._exact.add(sizes.key)
            return None
        return best

    def rule_out(self, padded: Assignment) -> None:
        """Its program is over the budget."""
        self._too_large.append(padded.key)
        self._padded = [x for x in self._padded if x.key != padded.key]

    def is_ruled_out(self, padded: Assignment) -> bool:
        return any(all(map(operator.ge, padded.key, key)) for key in self._too_large)

    def _larger(self, sizes: Assignment) -> Iterator[Assignment]:
        """Each size gets its room from the largest that it has been."""
        earlier = [max(x) for x in zip(sizes.key, *(x.key for x in self._padded), strict=True)]
        for room in _HEADROOMS[-1:] if self._too_large else _HEADROOMS:
            # A size that is within an earlier program needs no more.
            pairs = list(zip(sizes.key, earlier, strict=True))
            yield self._rounded([most if size < most else size * room for size, most in pairs])
            yield self._rounded([size * room for size in sizes.key])
        yield sizes

    def _rounded(self, sizes: Sequence[float]) -> Assignment:
        """Up, to four steps in each doubling."""
        steps = [1 << max(int(size).bit_length() - 3, 0) for size in sizes]
        return self._complete(
            [math.ceil(x / step) * step for x, step in zip(sizes, steps, strict=True)]
        )

    def _work(self, sizes: Assignment) -> int:
        if sizes.key not in self._works:
            terms = self._terms.items()
            self._works[sizes.key] = sum(n * math.prod(sizes.shape(x)) for x, n in terms)
        return self._works[sizes.key]


def _work_of(node: Node) -> tuple[Size, ...] | None:
    """Its factors."""
    if not node.results or isinstance(node.op, Enter | Exit) or getattr(node.op, "is_view", False):
        return None
    name, shapes = name_of(node), [x.type.shape for x in node.operands]
    each: Sequence[Size] = [_FOR_AN_ELEMENT]
    if name in ("mm", "bmm", "addmm", "baddbmm"):
        each = shapes[-1][-2:-1]
    elif name.startswith("attention"):
        each = [5 if name.endswith("grad") else 2, node.args[3].type.shape[-2]]
    elif name == "convolution":
        each = shapes[1][1:]
    return sizes_of((*(x.size for x in node.path), *node.results[0].type.shape, *each))
