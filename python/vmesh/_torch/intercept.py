"""Rewrites calls of PyTorch's Python API, before autograd records them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vmesh._torch import control
from vmesh._torch.graph import map_leaves
from vmesh._torch.location import refusal
from vmesh._torch.scopes import localise
from vmesh._torch.trace import Trace

_TENSOR_PROPERTIES = frozenset(("T", "mT", "H", "mH", "real", "imag"))
# These are about a tensor's identity, and not its value.
_ON_IDENTITY = (torch.autograd.grad, Tensor.requires_grad_, Tensor.register_hook, Tensor.__hash__)


class Interceptor(TorchFunctionMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        trace, kwargs = self._trace, kwargs or {}
        if function is torch.ops.higher_order.cond:
            return control.cond(trace, *args, **kwargs)
        if function is torch.ops.higher_order.while_loop:
            return control.while_loop(trace, *args, **kwargs)

        name = getattr(function, "__name__", "")
        attribute = function.__self__.__name__ if name in ("__get__", "__set__") else None
        if function in (Tensor.backward, torch.autograd.backward) or (
            attribute == "grad" and (name == "__set__" or trace.stand_in(args[0]) is not args[0])
        ):
            raise refusal(
                "a compiled function cannot use .backward() or .grad, which outlast it; use "
                "torch.func.grad inside it, or call .backward() on its result"
            )
        if function in _ON_IDENTITY or (attribute and attribute not in _TENSOR_PROPERTIES):
            args, kwargs = map_leaves(trace.stand_in, Tensor, (args, kwargs))
        else:
            args, kwargs = map_leaves(lambda x: localise(trace, x), Tensor, (args, kwargs))

        if (attribute, name) == ("data", "__set__"):
            args[0].data.copy_(args[1].detach())
            return None
        if function in (Tensor.__getitem__, Tensor.__setitem__):
            return _index(function, *args)
        return function(*args, **kwargs)


def _index(function: Callable[..., Any], tensor: Tensor, index: Any, *value: Any) -> Any:
    """Indexing by a 0-d tensor is a gather here, where PyTorch would ask for its value."""
    items = index if isinstance(index, tuple) else (index,)
    if not any(map(_is_position, items)):
        return function(tensor, index, *value)
    spare = tensor.ndim - sum(map(_dims_taken, items))
    dims, dim = [], 0
    for item in items:
        if _is_position(item):
            dims.append(dim)
        dim += spare if item is Ellipsis else _dims_taken(item)
    positions = [item.long() for item in items if _is_position(item)]
    others = tuple(item for item in items if not _is_position(item))
    front = tensor.movedim(dims, list(range(len(dims))))
    picked = torch.ops.aten.index.Tensor(front, positions)
    if not value:
        return picked[others]
    picked[others] = value[0]
    front.index_put_(tuple(positions), picked)
    return None


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype in (torch.bool, torch.uint8)


def _is_position(item: Any) -> bool:
    is_scalar = isinstance(item, Tensor) and item.ndim == 0
    return is_scalar and not item.is_floating_point() and not _is_mask(item)


def _dims_taken(item: Any) -> int:
    if item is None or item is Ellipsis or isinstance(item, bool):
        return 0
    return item.ndim if _is_mask(item) else 1
