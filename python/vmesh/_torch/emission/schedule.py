"""Nests a flat list of nodes into regions.

A run of nodes with one path becomes one region. A node with a shorter path goes before the open
region, unless it needs that region's results. So a scope's forward is one region, and its backward
is usually a second. What a later region needs of an earlier one leaves that as a result, and comes
in again as an argument.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vmesh._torch.graph.nodes import Enter, Exit, Node, Path, Primitive, Scope, Var
from vmesh._torch.private import OpOverload


class Step(NamedTuple):
    node: Node
    #: For each of the node's operands, the value that stands for it here.
    operands: dict[Var, Var]


class Crossing(NamedTuple):
    outer: Var
    inner: Var
    form: Any


@dataclass(eq=False)
class Block:
    """A region, or with an empty path, the function's body."""

    path: Path = ()
    parent: Block | None = None
    items: list[Step | Block] = field(default_factory=list)
    inputs: list[Crossing] = field(default_factory=list)
    outputs: list[Crossing] = field(default_factory=list)
    #: What stands here for values of the scope that were made in an earlier region.
    imported: dict[Var, Var] = field(default_factory=dict)
    exported: dict[Var, Var] = field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return self.path[-1]


def schedule(
    nodes: Sequence[Node], outers: Mapping[Var, Var], are_too_large: Callable[[list[Var]], bool]
) -> Block:
    """`outers` has the values within scopes that the program is given, each as it lies outside.
    If the stacks that could be computed again `are_too_large`, they are.
    """
    scheduler = _Scheduler(nodes, outers, repeats=False)
    if scheduler.stacks and are_too_large(scheduler.stacks):
        scheduler = _Scheduler(nodes, outers, repeats=True)
    return scheduler.open[0]


def _can_repeat(var: Var) -> bool:
    """What a turn begins with is an alias, and has to be kept."""
    node = var.node
    if not (node and var.path[-1].repeats_values) or node.path != var.path or node.draw:
        return False
    if isinstance(node.op, Primitive):
        return not node.op.communicates and node.op.name != "alias"
    return isinstance(node.op, OpOverload) and node.op.namespace == "aten"


class _Scheduler:
    def __init__(self, nodes: Sequence[Node], outers: Mapping[Var, Var], repeats: bool) -> None:
        self._outers, self._repeats = outers, repeats
        #: The results of regions that a later region could have computed for itself.
        self.stacks: list[Var] = []
        #: The function's body, and the regions within it that can still grow, outermost first.
        self.open = [Block()]
        self._homes: dict[Var, Block] = {}
        self._producers: dict[Var, Block] = {}
        for node in nodes:
            # A value enters each region that uses it, at the time of that use.
            if not isinstance(node.op, Enter):
                self.place(node)
        self.close(1)

    def place(self, node: Node) -> None:
        for var in node.operands:
            self._wait_for(var)
        block = self._open_path(node.path)
        if isinstance(node.op, Primitive) and node.op.communicates:
            self.close(len(node.path) + 1)
        operands = {var: self._reach(var, block) for var in node.reads}
        if isinstance(node.op, Exit):
            self._add_output(block, Crossing(node.results[0], operands[node.args[0]], node.op.form))
        else:
            block.items.append(Step(node, operands))
            self._homes.update(dict.fromkeys(node.results, block))

    def close(self, keep: int) -> None:
        while len(self.open) > keep:
            block = self.open.pop()
            self.open[-1].items.append(block)

    def _wait_for(self, var: Var) -> None:
        """Ends the region whose result `var` is."""
        while var.node and isinstance(var.node.op, Enter):
            var = var.node.operands[0]
        if (producer := self._producers.get(var)) in self.open:
            self.close(self.open.index(producer))

    def _open_path(self, path: Path) -> Block:
        for depth, scope in enumerate(path, 1):
            if depth < len(self.open) and self.open[depth].scope is scope:
                continue
            self.close(depth)
            block = Block(path[:depth], self.open[-1])
            self.open.append(block)
            for var in scope.fixed:
                if var.node and isinstance(var.node.op, Enter):
                    self._reach(var, block)
        return self.open[len(path)]

    def _reach(self, var: Var, user: Block) -> Var:
        """What stands for `var` in an open block."""
        if not var.path or self._homes.get(var) in self.open:
            return var
        scope = var.path[-1]
        block = self.open[user.path.index(scope) + 1]
        if self._is_repeated(var, block):
            self._repeat(var, block)
        if var not in block.imported:
            if var.node and isinstance(var.node.op, Enter):
                source, form = var.node.operands[0], var.node.op.form
            else:
                source, form = self._outers.get(var) or self._export(var), scope.residual_form
            assert block.parent
            inner = block.imported[var] = Var(var.type, block.path)
            self._homes[inner] = block
            block.inputs.append(Crossing(self._reach(source, block.parent), inner, form))
        return block.imported[var]

    def _is_repeated(self, var: Var, block: Block) -> bool:
        is_earlier = var in self._homes and self._homes[var] not in self.open
        is_wanted = self._repeats and is_earlier and var not in block.imported
        return is_wanted and var.path == block.path and _can_repeat(var)

    def _repeat(self, var: Var, block: Block) -> None:
        needed, pending = set(), [var]
        while pending:
            if (node := pending.pop().node) and node not in needed:
                needed.add(node)
                pending += [x for x in node.reads if self._is_repeated(x, block)]
        for node in sorted(needed, key=lambda node: node.number):
            block.items.append(Step(node, {x: self._reach(x, block) for x in node.reads}))
            block.imported.update({x: x for x in node.results})

    def _export(self, var: Var) -> Var:
        """Makes `var` a result of the region that computed it."""
        block = self._homes[var]
        if var not in block.exported:
            form = block.scope.residual_form
            outer = Var(block.scope.outer_type(var.type, form), block.path[:-1])
            block.exported[var] = outer
            self.stacks += [outer] if _can_repeat(var) else []
            self._add_output(block, Crossing(outer, var, form))
        return block.exported[var]

    def _add_output(self, block: Block, output: Crossing) -> None:
        assert block.parent
        block.outputs.append(output)
        self._homes[output.outer] = block.parent
        self._producers[output.outer] = block
