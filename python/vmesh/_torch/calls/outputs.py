"""Which tensors a program computes, and which are only views of those or of its inputs."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vmesh._torch.calls.program import Output
from vmesh._torch.capture.state.symbols import Term, Values
from vmesh._torch.capture.trace import Input
from vmesh._torch.graph.aliasing import Buffer, Place, View
from vmesh._torch.graph.leaves import map_leaves
from vmesh._torch.graph.sizes import SYMBOLIC
from vmesh._torch.tensors.dense import may_overlap

aten = torch.ops.aten

# DTensor refuses some uses of its other view ops, such as a reshape of uneven shards.
_DTENSOR_VIEWS = (aten.t, aten.transpose, aten.permute, aten.unsqueeze, aten.slice, aten.select)


class Wanted(NamedTuple):
    fake: Tensor
    place: Place
    output: Output


class Route(NamedTuple):
    """A tensor as views of one of the call's inputs, which the program's outputs follow."""

    position: int
    views: tuple[View, ...] = ()

    def with_terms(self, term_of: Callable[[Any], Term]) -> Route:
        views = (x._replace(args=map_leaves(term_of, SYMBOLIC, x.args)) for x in self.views)
        return self._replace(views=tuple(views))

    def take(self, tensors: Sequence[Tensor], values: Values) -> Tensor:
        """Autograd is told of it as of a new tensor."""
        return self.view(tensors[self.position].detach(), values).detach()

    def view(self, base: Tensor, values: Values) -> Tensor:
        tensor = base
        for view in self.views:
            view = view._replace(args=map_leaves(values.__getitem__, Term, view.args))
            if view.op is aten.as_strided.default:
                shape, strides, offset = view.args
                tensor = tensor.as_strided(shape, strides, offset + base.storage_offset())
            elif view.op is aten.view.default:
                # An output is contiguous, though the tensor that was traced may not have been.
                tensor = tensor.reshape(view.args[0])
            else:
                tensor = view.take(tensor)
        return tensor if self.views else tensor.view_as(tensor)


def route(
    wanted: Sequence[Wanted], inputs: Sequence[Input]
) -> tuple[list[Output], list[Route | int]]:
    """The outputs to compute, and for each of `wanted`, a route or the number of its output."""
    outputs: list[Output] = []
    routes: list[Route | int] = []
    readers: dict[Buffer, list[int]] = {}
    for position, source in enumerate(inputs):
        readers.setdefault(source.buffer, []).append(position)
    groups: dict[Buffer, list[Wanted]] = {}
    for each in wanted:
        groups.setdefault(each.place.buffer, []).append(each)
    bases: dict[Buffer, int] = {}

    for _, place, output in wanted:
        buffer = place.buffer
        found = [_from_input(inputs[n], n, place.views) for n in readers.get(buffer, ())]
        if buffer not in readers and buffer not in bases and _share_memory(groups[buffer]):
            whole = [x.output for x in groups[buffer] if not x.place.views]
            bases[buffer] = len(inputs) + len(outputs)
            outputs.append(
                whole[0]
                if whole
                else dataclasses.replace(output, value=buffer.value, placements=None, order=None)
            )
        if buffer in bases:
            routes.append(Route(bases[buffer], place.views))
        elif any(found):
            routes.append(next(filter(None, found)))
        else:
            routes.append(len(outputs))
            outputs.append(output)
    return outputs, routes


def _from_input(source: Input, position: int, views: tuple[View, ...]) -> Route | None:
    count, mesh = len(source.views), source.layout.mesh
    rest = views[count:]
    is_possible = not (mesh and _has_strides(rest))
    if mesh and mesh._wire:
        is_possible = all(view.op.overloadpacket in _DTENSOR_VIEWS for view in rest)
    return Route(position, rest) if is_possible and views[:count] == source.views else None


def _share_memory(group: Sequence[Wanted]) -> bool:
    if any(_has_strides(x.place.views) for x in group):
        return False
    return any(may_overlap(x.fake, y.fake) for x, y in itertools.combinations(group, 2))


def _has_strides(views: Sequence[View]) -> bool:
    return any(view.op is aten.as_strided.default for view in views)
