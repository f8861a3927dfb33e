"""Tells the compiler which values a function writes to its donated arguments, and when.

A trace has only values, and would lose the difference between `x.add_(1)` and `x + 1`. After a
failed call the caller may find the first in x, but never the second.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from vmesh._torch.aten import Builder, Value
from vmesh._torch.graph.aliasing import Buffer, Write
from vmesh._torch.graph.nodes import Node, Primitive, Var


def with_assignments(
    nodes: Sequence[Node],
    writes: Sequence[Write],
    used: Container[Var],
    arguments: Mapping[Buffer, int],
) -> list[Node]:
    """`nodes`, and among them a vmesh.assign for each write to the buffer of one of `arguments`."""
    added = []
    for write in writes:
        buffer = write.buffer
        while buffer.part_of:
            buffer = buffer.part_of
        if buffer in arguments and write.value in used:
            added.append(_assignment(write, arguments[buffer]))
    return sorted([*nodes, *added], key=lambda node: node.number)


def _assignment(write: Write, argument: int) -> Node:
    """Its result is its operand, so the nodes after it use what has been assigned."""

    def emit(builder: Builder, value: Value) -> list[Value]:
        return builder.op(f"vmesh.assign {value} to {argument}", [value], [value.type])

    value = write.value
    # It must follow the regions that have ended, since they may fail, but not cut one in two.
    op = Primitive(emit, communicates=value.path == write.path, name="alias")
    return Node(op, (value,), {}, [value], value.path, write.location, [value], number=write.after)
