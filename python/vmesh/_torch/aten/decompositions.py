"""The ops that are traced as other ops, by PyTorch's own decompositions.

They are named one by one. A decomposition that folds dims, computes indices or loses precision is
left out for a rule, and an op whose parts would fall back is better off falling back whole.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from vmesh._torch.aten.registry import aten, overloads

Decomposition = Callable[..., Any]

ACTIVATIONS = """
    celu elu elu_backward gelu_backward glu glu_backward hardshrink hardsigmoid hardsigmoid_backward
    hardswish hardswish_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward
    log_sigmoid_backward log_sigmoid_forward logit logit_backward mish mish_backward _prelu_kernel
    _prelu_kernel_backward rrelu_with_noise_backward silu_backward softplus softplus_backward
    softshrink threshold
"""
ARITHMETIC = """
    addcdiv addcmul deg2rad heaviside isneginf isposinf lerp linalg_cross logaddexp2 nan_to_num
    rad2deg renorm sinc special_entr special_xlog1py trace xlogy
"""
LAYERS = """
    affine_grid_generator _batch_norm_no_update _batch_norm_with_update batch_norm_backward
    channel_shuffle _euclidean_dist _fused_rms_norm_backward grid_sampler_2d native_batch_norm
    native_batch_norm_backward _native_batch_norm_legit _native_batch_norm_legit_no_training
    pixel_shuffle pixel_unshuffle _weight_norm_interface
"""
LOSSES = """
    binary_cross_entropy binary_cross_entropy_backward binary_cross_entropy_with_logits huber_loss
    huber_loss_backward mse_loss mse_loss_backward multi_margin_loss multilabel_margin_loss_forward
    smooth_l1_loss smooth_l1_loss_backward soft_margin_loss soft_margin_loss_backward
"""
MOVEMENT = """
    block_diag _chunk_cat rot90 _unsafe_masked_index _unsafe_masked_index_put_accumulate
"""


def _in_place(op: OpOverload) -> Decomposition:
    return lambda x, *args, **kwargs: x.copy_(op(x, *args, **kwargs))


@functools.cache
def decompositions() -> dict[OpOverload, Decomposition]:
    """The table to give `make_fx`.

    It has the in-place forms too. Functionalization would turn those into ops of the table, whose
    decompositions may mutate, after the last chance to remove mutations.
    """
    table: dict[OpOverload, Decomposition] = {}
    for name in (ACTIVATIONS + ARITHMETIC + LAYERS + LOSSES + MOVEMENT).split():
        for op in _decomposable(getattr(aten, name)):
            table[op] = decomposition_table[op]
            if in_place := getattr(getattr(aten, f"{name}_", None), op._overloadname, None):
                table[in_place] = _in_place(op)
    return table


def _decomposable(packet: torch._ops.OpOverloadPacket) -> list[OpOverload]:
    # Batch norm's default form updates the running statistics.
    forms = {*overloads(packet), getattr(packet, "default", None)}
    return [op for op in forms if op in decomposition_table]
