"""How far one engine's results are from another's."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# A result may take gigabytes.
_CHUNK = 1 << 26
# A result that should be zero, such as some gradients, is rounding error of the others' size.
_FLOOR = 1e-3


def whole(result: Any) -> Tensor:
    tensor: Tensor = result.full_tensor() if hasattr(result, "full_tensor") else result
    return tensor.detach()


def _norms(got: Tensor, want: Tensor) -> Tensor:
    """Rows for the difference and for `want`, each with a root mean square and a largest value."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype), (
        f"a result is {got.dtype} {list(got.shape)}, and not {want.dtype} {list(want.shape)}"
    )
    norms = torch.zeros(2, 2, dtype=torch.float64, device=want.device)
    for a, b in zip(*(torch.split(x.flatten(), _CHUNK) for x in (got, want)), strict=True):
        for row, values in zip(norms, (a.to(b.device).double() - b, b.double()), strict=True):
            row[0] += torch.linalg.vector_norm(values).square() / want.numel()
            row[1] = row[1].maximum(values.abs().max())
    norms[:, 0].sqrt_()
    return norms


def distance(got: Sequence[Any], want: Sequence[Tensor]) -> float:
    """The worst result's relative error: over all its elements, or in the worst one."""
    assert len(got) == len(want), f"there are {len(got)} results, and not {len(want)}"
    pairs = zip(got, want, strict=True)
    errors, scales = torch.stack([_norms(whole(a), b) for a, b in pairs]).unbind(1)
    worst = float((errors / scales.maximum(_FLOOR * scales.amax(0))).max())
    return math.inf if math.isnan(worst) else worst
