"""The ops on lists of tensors that optimisers call, as ops on each tensor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

FUSED_ADAMS = ("_fused_adam_", "_fused_adamw_")


def for_each(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An op whose name begins with `_foreach_`."""
    name = name.removeprefix("_foreach_")
    results = []
    for position in range(max(len(x) for x in args if isinstance(x, list | tuple))):
        first, *rest = (x[position] if isinstance(x, list | tuple) else x for x in args)
        options = kwargs | ({"value": rest.pop()} if name.startswith("addc") and rest[2:] else {})
        is_method = isinstance(first, Tensor)
        results.append(getattr(Tensor if is_method else torch, name)(first, *rest, **options))
    return None if name.endswith("_") else tuple(results)


def fused_adam(
    name: str,
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    means: Sequence[Tensor],
    squares: Sequence[Tensor],
    peaks: Sequence[Tensor],
    steps: Sequence[Tensor],
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    **_: None,
) -> None:
    """As PyTorch's kernel does, it computes in f32 at least, and rounds what it stores."""
    for n, weight in enumerate(weights):
        dtype = torch.promote_types(weight.dtype, torch.float32)
        new, gradient, mean, square = (x[n].to(dtype) for x in (weights, gradients, means, squares))
        gradient = -gradient if maximize else gradient
        if name == "_fused_adamw_":
            new = new * (1 - lr * weight_decay)
        elif weight_decay:
            gradient = gradient + new * weight_decay
        mean = mean.lerp(gradient, 1 - beta1)
        largest = square = square * beta2 + gradient * gradient * (1 - beta2)
        if amsgrad:
            largest = torch.maximum(peaks[n], square)
            peaks[n].copy_(largest)
        step = steps[n].double()
        size, root = lr / (1 - beta1**step), (1 - beta2**step).sqrt()
        weight.copy_(new - size.to(dtype) * mean / (largest.sqrt() / root.to(dtype) + eps))
        means[n].copy_(mean)
        squares[n].copy_(square)
