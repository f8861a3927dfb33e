"""Kernels that run one tile at a time give eager PyTorch's values, and keep no whole buffer."""

import pytest
import torch
import torch.nn.functional as F
from sharded import assert_close

import vmesh


def attention(q, k, v):
    return torch.softmax(q @ k.mT / 4, -1) @ v


def causal_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@pytest.mark.parametrize(
    ("function", "heads", "length"),
    [(attention, (3, 7), 171), (causal_attention, (17,), 200), (attention, (5,), 1000)],
    ids=["heads", "masked", "rows"],
)
def test_attention_has_no_score_matrix(function, heads, length):
    q, k, v = torch.randn(3, *heads, length, 12)
    compiled = vmesh.jit(function)
    assert_close(compiled(q, k, v), function(q, k, v))
    assert compiled.explain(q, k, v).temporary_bytes < (q @ k.mT).nbytes / 2


@pytest.mark.parametrize(
    "use",
    [
        lambda h, w: (torch.relu(h) @ w.T, h),
        lambda h, w: h.mT @ h,
        lambda h, w: h.flip(0) @ w.T,
        lambda h, w: torch.exp(h - h.amax(0)) @ w.T,
        lambda h, w: h.index_add(1, torch.tensor([3, 3, 0]), h[:, :3]).sum(-1),
    ],
    ids=["also a result", "transposed", "other tiles", "across tiles", "in place"],
)
def test_a_large_product_and_its_users(use):
    def function(x, w):
        return use(x @ w, w)

    x, w = torch.randn(18, 200, 8) / 3, torch.randn(8, 150) / 3
    assert_close(vmesh.jit(function)(x, w), function(x, w))
