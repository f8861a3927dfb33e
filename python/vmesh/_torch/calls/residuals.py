"""Chooses what a forward keeps for its backward.

That starts from what autograd has saved. A value that a few cheap ops give from much less is left
to be computed again, and so is one in a scope that keeps none.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.capture.recorder import Recorder
from vmesh._torch.graph.nodes import Enter, Node, Var, needed_nodes, stacks_of
from vmesh._torch.graph.sizes import as_traced
from vmesh._torch.private import SAVED_PREFIX, FakeTensor, OpOverload
from vmesh._torch.tape.edges import nodes_behind

aten = torch.ops.aten

_RESHAPES = (aten._unsafe_view.default,)
_CHEAP = (aten._to_copy.default, aten.cat.default)
_MOST_REPEATED = 4


def choose(
    recorder: Recorder, results: Sequence[Tensor], checkpointed: Sequence[Var], given: Sequence[Var]
) -> list[Var]:
    """The trace must be active. `given` has the inputs, which the backward has in any case."""
    saved = [x for node in nodes_behind(results) for x in _saved_by(node)]
    wanted = [*checkpointed, *filter(None, map(recorder.known_value_of, saved))]
    chooser = _Chooser(needed_nodes(wanted), set(given))
    pending, numbers = list(wanted), dict[Var, int]()
    passed: set[Node] = set()
    while pending:
        var = pending.pop()
        if var.node and all(scope.keeps_values for scope in var.path):
            numbers[var] = var.node.number
        elif var.node and var.node not in passed:
            passed.add(var.node)
            pending += var.node.operands
    for var in sorted(numbers, key=numbers.__getitem__):
        chooser.provide(var)
    return list(chooser.kept)


@functools.cache
def _saved_names(cls: type) -> list[str]:
    return [name for name in dir(cls) if name.startswith(SAVED_PREFIX)]


def _saved_by(node: Any) -> Iterator[Tensor]:
    """What a hook has packed, as a checkpoint's does, is no tensor."""
    for name in _saved_names(node.__class__):
        try:
            held = getattr(node, name)
        except RuntimeError:
            # A gradient that the function took has freed it.
            return
        for each in held if isinstance(held, tuple | list) else [held]:
            if each is not None and isinstance(data := each.data, FakeTensor):
                yield data


def _bytes(values: Iterable[Var]) -> int:
    types = [stacks_of(var)[-1].type for var in values]
    return sum(math.prod(map(as_traced, x.shape)) * x.dtype.itemsize for x in types)


class _Chooser:
    def __init__(self, nodes: Sequence[Node], given: set[Var]) -> None:
        self._given = given
        self.kept: dict[Var, None] = {}
        #: The values that follow from no input, such as masks and positions.
        self._constant: set[Var] = set()
        for node in nodes:
            if not node.draw and self._constant.issuperset(node.operands):
                self._constant.update(node.results)

    def provide(self, var: Var) -> None:
        self.kept.update(self._cheapest(var, _MOST_REPEATED))

    def _cheapest(self, var: Var, budget: int) -> dict[Var, None]:
        """What must be kept besides, for the backward to have `var`."""
        node = var.node
        if node is None or var in self._given or var in self.kept or var in self._constant:
            return {}
        op, itself = node.op, {var: None}
        is_view = isinstance(op, OpOverload) and (op.is_view or op in _RESHAPES)
        is_cheap = isinstance(op, OpOverload) and (op in _CHEAP or torch.Tag.pointwise in op.tags)
        is_free = is_view or isinstance(op, Enter)
        if not (is_free or (is_cheap and budget and not node.draw)):
            return itself
        earlier = {
            x: None for y in node.operands for x in self._cheapest(y, budget - (not is_free))
        }
        share = 1 if is_free else 0.5
        return (
            earlier
            if isinstance(op, Enter) or _bytes(earlier) <= share * _bytes(itself)
            else itself
        )
