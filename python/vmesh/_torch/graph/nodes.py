"""What tracing records: a flat list of nodes with no side effects on tensors.

A vmap, a local_map, a branch and a loop are *scopes*. Their bodies run in line, between nodes that
carry tensors in and out, so PyTorch's autograd sees one tape and differentiates through them. Each
node has a *path*, the scopes that it stands in, from which emission builds the nested regions.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from torch import Tensor

from vmesh._torch.aten import Builder, TensorType, Value
from vmesh._torch.location import Location, refusal
from vmesh._torch.private import OpOverload

Path: TypeAlias = tuple["Scope", ...]
#: Emits a region's ops, given its arguments, and returns what it yields.
Body: TypeAlias = Callable[[Sequence[Value]], list[Value]]
_Carried = TypeVar("_Carried")


class Scope(ABC):
    """Code that becomes a region. A *form* says how one tensor crosses its boundary."""

    #: What the user wrote, for messages.
    name: str
    #: The form of a value that one region of this scope leaves for a later one.
    residual_form: Any = None
    #: Whether an op that uses nothing of this scope may run outside it.
    hoists = False
    #: Whether such an op may also write to a tensor from outside.
    lets_write = False
    #: Whether its values may be kept, as residuals, from one program for another.
    keeps_values = False
    #: Whether a later region may compute its values again, if their stacks would be too large.
    repeats_values = False
    #: Whether its values may be padded.
    takes_padding = False
    #: How many examples it maps, if it is a vmap.
    size: Any = 1

    _numbers = itertools.count()

    def __init__(self, outer: Path, location: Location) -> None:
        self.outer, self.location = outer, location
        self.number = next(Scope._numbers)
        #: The crossings that a region of this scope needs, whether or not their results are used.
        self.fixed: list[Var] = []

    def inner_type(self, outer: TensorType, form: Any) -> TensorType:
        return outer

    def outer_type(self, inner: TensorType, form: Any) -> TensorType:
        return inner

    @abstractmethod
    def share(self, tensor: Tensor) -> Tensor:
        """What stands within the scope for a tensor that it uses whole."""

    @abstractmethod
    def forget(self, tensor: Tensor) -> None:
        """The tensor has been given other memory."""

    @abstractmethod
    def emit(
        self,
        builder: Builder,
        inputs: Sequence[Port[Value]],
        outputs: Sequence[Port[TensorType]],
        body: Body,
    ) -> list[Value]:
        """Emits one region. `outputs` has the types that its results have outside."""


Port: TypeAlias = tuple[_Carried, Any]


@dataclass(eq=False)
class Var:
    """One value. An input of the program has no node."""

    type: TensorType
    path: Path = ()
    node: Node | None = None
    #: What this is the gradient of.
    primal: Var | None = None


@dataclass(frozen=True)
class Enter:
    scope: Scope
    form: Any


@dataclass(frozen=True)
class Exit:
    scope: Scope
    form: Any


@dataclass(frozen=True)
class Primitive:
    """An op that ATen lacks."""

    #: Takes the builder and the operands.
    emit: Callable[..., Sequence[Value]]
    #: Computes the results at trace time, if the op is a constant.
    evaluate: Callable[[], Any] | None = None
    #: Whether it keeps its order with the others that do.
    communicates: bool = False
    #: What it is called among the rules for padding, and what its rule needs to know.
    name: str = ""
    options: Any = None


@dataclass(eq=False)
class Node:
    op: OpOverload | Enter | Exit | Primitive
    #: With a Var in place of each tensor.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operands: list[Var]
    path: Path
    location: Location
    results: list[Var] = field(default_factory=list)
    #: What the ATen op returned for fake tensors, with the type of each in its place.
    fake_result: Any = None
    #: Has the strides of the first argument, if the op is one that can observe them.
    fake_input: Tensor | None = None
    #: Its place in the order of tracing.
    number: int = 0
    #: Of a random op: its seed, and how many ops drew from that before.
    draw: tuple[Var, int] | None = None
    #: A later value that must be computed if this node is, as what a loop carries back to it.
    partner: Var | None = None

    @property
    def reads(self) -> list[Var]:
        return [*self.operands, self.draw[0]] if self.draw else self.operands


def join(paths: Iterable[Path], open_scopes: Path) -> Path:
    """The path of an op that uses values of all these."""
    paths = list(paths)
    longest = max(paths, key=len)
    scopes = {scope for path in paths for scope in path}
    if len(scopes) == len(longest):
        return longest
    # The backward of a scope that has ended runs inside those that are open now.
    return tuple(sorted(scopes, key=lambda scope: (scope not in open_scopes, scope.number)))


def needed_nodes(
    results: Iterable[Var], effects: Iterable[Node] = (), given: Container[Var] = ()
) -> list[Node]:
    """The nodes that compute `results`, and `effects`, in the order in which they were traced."""
    needed: set[Node] = set()
    scopes: set[Scope] = set()
    pending = [*(var.node for var in results if var not in given), *effects]
    while pending:
        node = pending.pop()
        if node is None or node in needed:
            continue
        needed.add(node)
        pending += [var.node for var in node.operands if var not in given]
        if node.partner:
            pending.append(node.partner.node)
        for scope in set(node.path) - scopes:
            scopes.add(scope)
            pending += [var.node for var in scope.fixed]
    return sorted(needed, key=lambda node: node.number)


def stacks_of(var: Var, path: Path | None = None) -> list[Var]:
    """A value, and new ones that stand for it as a residual outside each of its scopes in turn."""
    stacks, path = [var], var.path if path is None else path
    for depth, scope in reversed(list(enumerate(path))):
        stacks.append(Var(scope.outer_type(stacks[-1].type, scope.residual_form), path[:depth]))
    return stacks


def escaped(scope: Scope) -> Exception:
    return refusal(
        f"a tensor left this {scope.name} other than as a result; return it from the function",
        scope.location,
    )
