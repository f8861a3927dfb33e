"""Trees of tensors that hold containers which PyTorch's pytrees take for leaves.

Those are dataclasses, namespaces and mappings of any class, as a tokenizer's output is.
"""

import copy
import dataclasses
import types
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from torch import Tensor

from vmesh._torch.private import pytree


def opened(
    tree: Any,
    is_leaf: Callable[[Any], bool] = lambda _: False,
    duplicate: Callable[[Any], Any] = copy.copy,
) -> tuple[Any, Callable[[Any], Any]]:
    """The tree with a dict for each such container that holds a tensor, and what turns a tree of
    that structure back.
    """
    leaves, structure = pytree.tree_flatten(tree, is_leaf=is_leaf)
    parts = [(x, _same) if is_leaf(x) else _open_leaf(x, is_leaf, duplicate) for x in leaves]
    if all(close is _same for _, close in parts):
        return tree, _same

    def close(plain: Any) -> Any:
        pairs = zip(parts, structure.flatten_up_to(plain), strict=True)
        return pytree.tree_unflatten([close(x) for (_, close), x in pairs], structure)

    return pytree.tree_unflatten([x for x, _ in parts], structure), close


def _same(tree: Any) -> Any:
    return tree


def _open_leaf(
    leaf: Any, is_leaf: Callable[[Any], bool], duplicate: Callable[[Any], Any]
) -> tuple[Any, Callable[[Any], Any]]:
    if isinstance(leaf, MutableMapping):
        members = dict(leaf.items())
    elif dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
        members = {x.name: getattr(leaf, x.name, None) for x in dataclasses.fields(leaf)}
    else:
        members = dict(vars(leaf)) if isinstance(leaf, types.SimpleNamespace) else {}
    inner = {name: opened(x, is_leaf, duplicate) for name, x in members.items()}
    # Other members, such as a label's name, stay as they are.
    plain = {name: x for name, (x, _) in inner.items() if pytree.tree_any(_is_tensor, x)}
    if not plain:
        return leaf, _same

    def close(given: Mapping[Any, Any]) -> Any:
        twin = duplicate(leaf)
        for name, member in given.items():
            if isinstance(twin, MutableMapping):
                twin[name] = inner[name][1](member)
            else:
                object.__setattr__(twin, name, inner[name][1](member))
        return twin

    return plain, close


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)
