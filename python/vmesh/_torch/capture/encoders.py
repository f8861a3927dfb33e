"""nn.TransformerEncoder, whose results at padded positions depend on the path that it takes.

In inference it drops the padding, and puts zeros back. A trace takes the ordinary path, which
computes there too, so a mean over all positions would differ from eager PyTorch's.
"""

from typing import Any

import torch
from torch import Tensor, nn

from vmesh._torch.capture.trace import current_trace

_FORWARD = nn.TransformerEncoder.forward


def forward(
    self: Any,
    src: Tensor,
    mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: bool | None = None,
) -> Tensor:
    padding = src_key_padding_mask
    if not (current_trace() and padding is not None and mask is None and _is_fast(self, src)):
        return _FORWARD(self, src, mask, padding, is_causal)
    result = src
    for layer in self.layers:
        result = layer(result, src_key_padding_mask=padding, is_causal=bool(is_causal))
    is_dropped = padding.bool()
    if getattr(self, "mask_check", True):
        is_dropped = is_dropped & (is_dropped[:, 1:] >= is_dropped[:, :-1]).all()
    result = result.masked_fill(is_dropped[..., None], 0)
    return result if self.norm is None else self.norm(result)


def _is_fast(encoder: Any, src: Tensor) -> bool:
    first = encoder.layers[0]
    needs_gradient = any(x.requires_grad for x in (src, *first.parameters()))
    return bool(
        torch.backends.mha.get_fastpath_enabled()
        and getattr(encoder, "use_nested_tensor", False)
        and src.ndim == 3
        and not (first.training or torch.is_autocast_enabled())
        and not (needs_gradient and torch.is_grad_enabled())
    )
