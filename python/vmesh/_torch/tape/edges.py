"""Questions about autograd's graph, of real tensors or of a trace's."""

from collections.abc import Container, Sequence
from typing import Any

from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import get_gradient_edge


def find_sources(tensors: Sequence[Tensor], candidates: Sequence[Tensor]) -> list[list[int]]:
    """For each tensor, the positions of the candidates that its gradient would flow on to."""
    marks: dict[tuple[Any, int], int] = {}
    for position, candidate in enumerate(candidates):
        if candidate.requires_grad:
            edge: tuple[Any, int] = get_gradient_edge(candidate)[:2]
            marks[edge] = marks.get(edge, 0) | 1 << position

    # A bit for each candidate. A graph may be far deeper than Python's stack.
    reached: dict[Any, int] = {None: 0}
    pending = [x.grad_fn for x in tensors]
    while pending:
        node = pending.pop()
        edges = () if node is None or node in reached else node.next_functions
        if unknown := [earlier for earlier, _ in edges if earlier not in reached]:
            pending += [node, *unknown]
            continue
        for edge in edges:
            reached[node] = reached.get(node, 0) | reached[edge[0]] | marks.get(edge, 0)
        reached.setdefault(node, 0)
    return [[n for n in range(len(candidates)) if reached[x.grad_fn] >> n & 1] for x in tensors]


def nodes_behind(roots: Sequence[Any]) -> dict[Any, None]:
    """All that a backward pass from these tensors or edges would run, in a fixed order."""
    tracked = [x for x in roots if not isinstance(x, Tensor) or x.requires_grad]
    pending = [(get_gradient_edge(x) if isinstance(x, Tensor) else x).node for x in tracked]
    found: dict[Any, None] = {}
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found[node] = None
            pending += [earlier for earlier, _ in node.next_functions]
    return found


def reaches(tensor: Tensor, nodes: Container[Any]) -> bool:
    pending, seen = [tensor.grad_fn], set[Any]()
    while pending:
        if (node := pending.pop()) in nodes:
            return True
        if node is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return False


def is_built_in(view: Tensor) -> bool:
    """Whether only PyTorch's own ops stand between a view and its leaf."""
    node: Any = view.grad_fn
    while node and not isinstance(node, BackwardCFunction):
        node = node.next_functions[0][0] if node.next_functions else None
    return node is None
