"""Places a module's parameters and buffers on a mesh."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

import torch
from torch import Tensor, nn

from vmesh._mesh import Mesh
from vmesh._placement import Placement, Replicate
from vmesh._torch.capture.placing import checked
from vmesh._torch.location import refusal
from vmesh._torch.private import MODULE_INITIALISERS, TENSOR_HOOKS, swap_tensor_impl
from vmesh._torch.tensor import ShardedTensor, distribute
from vmesh._torch.tensors import dtensor

Module = TypeVar("Module", bound=nn.Module)


def distribute_module(
    module: Module,
    mesh: Mesh,
    placements: Mapping[str, Sequence[Placement]] | None = None,
    *,
    init: Callable[[nn.Module], object] | None = None,
) -> Module:
    """Makes each parameter and buffer a sharded tensor, and returns the module.

    `placements` maps patterns, such as "*.up.weight", to lists. A tensor takes the first that its
    name matches, and is otherwise replicated. Tied tensors stay tied.

    Tensors on the meta device are drawn straight into their shards: `init` is called on each module
    that holds one, children first. By default it is the module's `reset_parameters`.
    """
    named = [
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    ]
    named = [(name, dtensor.current(tensor)) for name, tensor in named]
    wanted = _choose_placements(named, mesh, placements or {})
    unfilled = [(name, x) for name, x in _children_first(module, "", set()) if _holds_meta(x)]
    initialisers = [_initialiser(name, holder, init) for name, holder in unfilled]

    placed: dict[int, Tensor] = {}
    for _, tensor in named:
        if id(tensor) not in placed:
            placed[id(tensor)] = distribute(tensor, mesh, wanted[id(tensor)])
    for tensor in {id(x): x for x in map(dtensor.current, module.parameters())}.values():
        placed[id(tensor)] = _take_over(tensor, placed[id(tensor)], mesh, wanted[id(tensor)])
    for name, tensor in named:
        holder, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(holder), attribute, placed[id(tensor)])
    with torch.no_grad():
        for initialise in initialisers:
            initialise()
    return module


def _take_over(old: Tensor, new: Tensor, mesh: Mesh, placements: Sequence[Placement]) -> Tensor:
    """Whatever holds the old parameter, as an optimiser does, is to hold the sharded one."""
    gradient = None if old.grad is None else distribute(old.grad, mesh, placements)
    hooks = [(name, getattr(old, name)) for name in TENSOR_HOOKS if getattr(old, name)]
    attributes = vars(old) | vars(new)
    if isinstance(new, ShardedTensor):
        # torch.utils.swap_tensors refuses a tensor that has views, or has been in a graph.
        swap_tensor_impl(old, new)
        old.__class__, new.__class__ = type(new), type(old)  # type: ignore[assignment]
        new.__dict__, new = vars(old), old
    else:
        new = dtensor.take_over(old, new)
    new.__dict__, new.grad = attributes, gradient
    for name, registered in hooks:
        setattr(new, name, registered)
    return new


def _choose_placements(
    named: Sequence[tuple[str, Tensor]], mesh: Mesh, patterns: Mapping[str, Sequence[Placement]]
) -> dict[int, Sequence[Placement]]:
    wanted: dict[int, Sequence[Placement]] = {}
    for pattern, placements in patterns.items():
        matches = [(name, tensor) for name, tensor in named if fnmatchcase(name, pattern)]
        if not matches:
            names = ", ".join(name for name, _ in named[:4])
            raise refusal(
                f"no parameter or buffer matches {pattern!r}; write names such as {names}"
            )
        for name, tensor in matches:
            if id(tensor) not in wanted:
                wanted[id(tensor)] = checked(placements, mesh.shape, tensor.ndim, name)
    return {id(tensor): [Replicate()] * len(mesh.shape) for _, tensor in named} | wanted


def _children_first(
    module: nn.Module, name: str, seen: set[nn.Module]
) -> Iterator[tuple[str, nn.Module]]:
    if module not in seen:
        seen.add(module)
        for child_name, child in module.named_children():
            yield from _children_first(child, f"{name}.{child_name}".lstrip("."), seen)
        yield name, module


def _holds_meta(module: nn.Module) -> bool:
    return any(x.is_meta for x in (*module.parameters(False), *module.buffers(False)))


def _initialiser(
    name: str, module: nn.Module, init: Callable[[nn.Module], object] | None
) -> Callable[[], object]:
    if init is not None:
        return lambda: init(module)
    for method in MODULE_INITIALISERS:
        if callable(reset := getattr(module, method, None)):
            return reset  # type: ignore[no-any-return]
    raise refusal(
        f"{name or 'the module'}, a {type(module).__name__}, holds a tensor on the meta device and "
        "has no reset_parameters; pass init=, a function that fills one module"
    )
