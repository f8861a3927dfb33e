"""Finds and replaces the tensors, or the like, among an op's arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

Leaf = TypeVar("Leaf")


def map_leaves(
    function: Callable[[Leaf], Any], kind: type[Leaf] | tuple[type[Leaf], ...], tree: Any
) -> Any:
    """Maps the instances of `kind` in an op's arguments. It is far cheaper than a pytree."""
    if isinstance(tree, kind):
        return function(tree)
    if type(tree) in (list, tuple):
        return type(tree)([map_leaves(function, kind, item) for item in tree])
    if type(tree) is dict:
        return {key: map_leaves(function, kind, item) for key, item in tree.items()}
    return tree


def leaves(kind: type[Leaf] | tuple[type[Leaf], ...], tree: Any) -> list[Leaf]:
    found: list[Leaf] = []
    map_leaves(found.append, kind, tree)
    return found
