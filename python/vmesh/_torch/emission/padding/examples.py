"""Keeps the padded examples of a vmap out of a sum over the batch, without building its terms.

The compiler sums the products of the examples, as their gradients are, from their factors. A mask
between a product and its sum would stop that, so it is moved up to the factors.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from vmesh._torch.emission.padding.rules import RESHAPES
from vmesh._torch.graph.nodes import Enter, Exit, Node, Var
from vmesh._torch.graph.sizes import Size, expression_of, same_shape, sizes_of, varies
from vmesh._torch.private import OpOverload

_SUMS = ("sum", "mean", "mm", "bmm", "mv")
_PRODUCTS = ("mm", "bmm", "convolution_backward", "embedding_dense_backward")
_KEEP_ZEROS = (
    *RESHAPES,
    *("t", "transpose", "permute", "squeeze", "unsqueeze", "_to_copy", "neg", "slice", "select"),
    *("add", "sub", "mul", "div"),
)
_DEEPEST = 12


def name_of(node: Node) -> str:
    if isinstance(node.op, OpOverload):
        return str(node.op.overloadpacket.__name__)
    return "" if isinstance(node.op, Enter | Exit) else node.op.name


def batches_of(var: Var) -> list[Size]:
    return [x for x in (expression_of(scope.size) for scope in var.path) if varies(x)]


class Zeros:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = set(nodes := list(nodes))
        #: The operands that are given zeros, or a divisor ones, in the padding of some batches.
        self.masked: dict[tuple[Node, Var], set[Size]] = {}
        #: The values that then have zeros there.
        self.known: set[tuple[Var, Size]] = set()
        sizes = {x for node in nodes for var in node.results for x in batches_of(var)}
        for node in (x for x in nodes if sizes and name_of(x) in _SUMS):
            for size in sizes:
                for var in node.operands:
                    if _has(var, size) and not any(_has(x, size) for x in node.results):
                        self._push(var, size)

    def _leads_to_product(self, var: Var, size: Size, depth: int = 0) -> bool:
        node = var.node
        if node is None or node not in self._nodes or not _has(var, size) or depth > _DEEPEST:
            return False
        name, is_own = name_of(node), all(_has(x, size) for x in node.operands)
        if name in _PRODUCTS:
            return is_own or (
                name == "convolution_backward"
                and same_shape(var.type.shape, node.args[2].type.shape)
            )
        if isinstance(node.op, Exit):
            is_passed = is_own
        else:
            adds_number = name in ("add", "sub") and len(node.operands) == 1
            is_passed = name in _KEEP_ZEROS and is_own and not (adds_number or _spoils_zeros(node))
        terms = node.operands[:1] if name == "div" else node.operands
        return is_passed and any(self._leads_to_product(x, size, depth + 1) for x in terms)

    def _push(self, var: Var, size: Size) -> bool:
        if (var, size) not in self.known and self._leads_to_product(var, size):
            assert var.node
            self.known.add((var, size))
            for position, operand in enumerate(var.node.operands):
                is_end = name_of(var.node) in _PRODUCTS or is_divisor(var.node, position)
                if _has(operand, size) and (is_end or not self._push(operand, size)):
                    self.masked.setdefault((var.node, operand), set()).add(size)
        return (var, size) in self.known


def _spoils_zeros(node: Node) -> bool:
    numbers = [x for x in (*node.args, *node.kwargs.values()) if isinstance(x, int | float)]
    return not all(map(math.isfinite, numbers)) or (name_of(node) == "div" and 0 in numbers)


def is_divisor(node: Node, position: int) -> bool:
    return position == 1 and name_of(node) in ("div", "floor_divide", "remainder", "fmod")


def _has(var: Var, size: Size) -> bool:
    """Whether it has the examples in just one place."""
    return [*batches_of(var), *sizes_of(var.type.shape)].count(size) == 1
