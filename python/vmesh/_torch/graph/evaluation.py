"""Runs a few nodes in PyTorch, on real tensors."""

from collections.abc import Iterable

import torch
from torch import Tensor

from vmesh._torch.graph.aliasing import run_op
from vmesh._torch.graph.leaves import map_leaves
from vmesh._torch.graph.nodes import Node, Primitive, Var
from vmesh._torch.private import OpOverload


def is_evaluable(node: Node) -> bool:
    if isinstance(node.op, Primitive):
        return node.op.evaluate is not None
    return isinstance(node.op, OpOverload) and torch.Tag.nondeterministic_seeded not in node.op.tags


def evaluate(nodes: Iterable[Node], known: dict[Var, Tensor]) -> dict[Var, Tensor]:
    """Adds to `known` all that follows from it."""
    for node in nodes:
        if not (is_evaluable(node) and all(var in known for var in node.operands)):
            continue
        if isinstance(node.op, OpOverload):
            real = map_leaves(lambda x: known[x].contiguous(), Var, (node.args, node.kwargs))
            known.update(zip(node.results, run_op(node.op, *real), strict=True))
        elif isinstance(node.op, Primitive) and node.op.evaluate:
            known.update(zip(node.results, node.op.evaluate(), strict=True))
    return known
