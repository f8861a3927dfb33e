"""The ops that are traced as other ops, mostly by PyTorch's own decompositions.

They are named one by one. A decomposition that folds dims, computes indices or loses precision is
left out for a rule, and an op whose parts would fall back is better off falling back whole.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.aten.registry import aten, overloads
from vmesh._torch.private import OpOverload, decomposition_table

ACTIVATIONS = """
    celu elu elu_backward gelu_backward glu glu_backward hardshrink hardsigmoid hardsigmoid_backward
    hardswish hardswish_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward
    log_sigmoid_backward log_sigmoid_forward logit logit_backward mish mish_backward _prelu_kernel
    _prelu_kernel_backward rrelu_with_noise_backward silu_backward softplus softplus_backward
    softshrink threshold
"""
ARITHMETIC = """
    addcdiv addcmul deg2rad heaviside isneginf isposinf lerp linalg_cross logaddexp2 mvlgamma
    nan_to_num rad2deg renorm sinc special_entr special_xlog1py trace xlogy
"""
LAYERS = """
    affine_grid_generator batch_norm_backward _batch_norm_no_update
    _batch_norm_with_update_functional channel_shuffle _euclidean_dist _fused_rms_norm_backward
    native_batch_norm native_batch_norm_backward _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training pixel_shuffle
    pixel_unshuffle _weight_norm_interface
"""
LOSSES = """
    binary_cross_entropy binary_cross_entropy_backward binary_cross_entropy_with_logits huber_loss
    huber_loss_backward mse_loss mse_loss_backward multi_margin_loss multilabel_margin_loss_forward
    smooth_l1_loss soft_margin_loss
"""
MOVEMENT = """
    block_diag _chunk_cat rot90 _unsafe_masked_index _unsafe_masked_index_put_accumulate
"""


def _factor(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The sign of the trades, the factors and the pivots. The backward expects those of the
    transpose if `a` is contiguous, which only its fake tensor knows.
    """
    factors, pivots, _ = torch.linalg.lu_factor_ex(a.mT if a.is_contiguous() else a)
    is_kept = pivots == torch.arange(1, a.shape[-1] + 1)
    return torch.where(is_kept, 1, -1).prod(-1).to(a.dtype), factors, pivots


def _determinant(a: Tensor) -> Any:
    if a.is_complex():
        return NotImplemented
    sign, factors, pivots = _factor(a)
    return sign * factors.diagonal(0, -2, -1).prod(-1), factors, pivots


def _log_determinant(a: Tensor) -> Any:
    if a.is_complex():
        return NotImplemented
    sign, factors, pivots = _factor(a)
    diagonal = factors.diagonal(0, -2, -1)
    return sign * diagonal.sign().prod(-1), diagonal.abs().log().sum(-1), factors, pivots


@functools.cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    names = (ACTIVATIONS + ARITHMETIC + LAYERS + LOSSES + MOVEMENT).split()
    ops = [op for name in names for op in overloads(getattr(aten, name))]
    own = {aten._linalg_det.default: _determinant, aten._linalg_slogdet.default: _log_determinant}
    return {op: decomposition_table[op] for op in ops if op in decomposition_table} | own
