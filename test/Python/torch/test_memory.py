"""What a rank holds: no whole tensor, no unfolded image and no matrix for each token."""

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, assert_close, loop, put, whole
from torch.func import grad

import vmesh

ON_ROWS = {
    "embedding_gradient": grad(lambda x: F.embedding(torch.arange(8), x).sum()),
    "cumsum_gradient": grad(lambda x: x.cumsum(0).sin().sum() / 1000),
    "flip": lambda x: x.flip(0, 1),
    "flatten": lambda x: x.flatten(),
    "zeros_like": torch.zeros_like,
    "a_fill_that_is_changed": lambda x: (torch.ones_like(x) * 3).half(),
    "a_fill_in_place": lambda x: torch.empty_like(x).normal_(std=0.0),
}


@pytest.mark.parametrize("name", ON_ROWS)
def test_no_rank_holds_a_whole_tensor(name):
    x, function = torch.randn(1021, 512, dtype=torch.float64), vmesh.jit(ON_ROWS[name])
    split = vmesh.distribute(x, vmesh.Mesh(x=16), [S0])
    assert_close(function(split), ON_ROWS[name](x))
    assert function.explain(split).bytes_per_rank < x.nbytes / 2
    assert function(split).placements == (S0,)


def test_what_is_made_like_an_example_is_split_like_it():
    for function in (torch.zeros_like, grad(torch.sum), vmesh.vmap(torch.ones_like)):
        x = put(torch.zeros(3, 7, 5), S1)
        assert vmesh.jit(vmesh.vmap(function))(x).placements == (S1,)


def test_each_token_picks_its_expert_in_place():
    weights, x, ids = torch.randn(6, 64, 96), torch.randn(1001, 64), torch.randint(5, (1001,))
    routed = vmesh.vmap(lambda x, expert, w: x @ w[expert], in_dims=(0, 0, None))
    gradient = vmesh.jit(grad(lambda w, x, ids: routed(x, ids, w).sin().mean(), (0, 1)))
    args = weights, put(x, S0), put(ids, S0)
    assert gradient.explain(*args).temporary_bytes < 4 * x.nbytes
    want = grad(lambda w, x: (x[:, None] @ w[ids]).sin().mean(), (0, 1))(weights, x)
    assert_close(gradient(*args), want, 1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_grouped_products_and_their_gradients(dtype):
    x, weights = torch.randn(40, 16).to(dtype), torch.randn(3, 16, 12).to(dtype)
    ends = torch.tensor([16, 16, 40], dtype=torch.int32)
    got = vmesh.jit(grad(lambda x, w: F.grouped_mm(x, w, offs=ends).square().sum(), (0, 1)))
    want = grad(lambda x, w: torch.cat([x[:16] @ w[0], x[16:] @ w[2]]).square().sum(), (0, 1))
    assert_close(got(x, weights), want(x, weights), 2e-2)


def test_convolutions_of_each_example_unfold_nothing():
    x, weights = torch.randn(4, 8, 40, 40), torch.randn(4, 16, 8, 7, 7) / 20
    each = grad(lambda x, w: F.conv2d(x, w, padding=3).sin().mean(), (0, 1))
    function = vmesh.jit(vmesh.vmap(each))
    assert function.explain(x, weights).temporary_bytes < 49 * x.nbytes / 4
    assert_close(whole(function(x, weights)), loop(each, x, weights), 1e-6)
