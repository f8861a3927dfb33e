"""The ops that are traced as other ops, by PyTorch's own decompositions.

They are named one by one. A decomposition that folds dims, computes indices or loses precision is
left out for a rule, and an op whose parts would fall back is better off falling back whole.
"""

import functools
from collections.abc import Callable
from typing import Any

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


@functools.cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    names = (ACTIVATIONS + ARITHMETIC + LAYERS + LOSSES + MOVEMENT).split()
    ops = [op for name in names for op in overloads(getattr(aten, name))]
    return {op: decomposition_table[op] for op in ops if op in decomposition_table}
