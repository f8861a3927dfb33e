"""Eager ops, optimisers and initialisers on sharded tensors."""

import copy
import io
import math

import pytest
import torch
from sharded import GRID, LINE, S0, S1, R, assert_close, put, whole
from torch import nn

import vmesh
from vmesh._torch.calls import program


def test_shards_and_placements():
    x = torch.arange(15.0).view(5, 3)
    sharded = put(x, S0)
    assert [len(sharded.to_local(rank)) for rank in range(4)] == [2, 2, 1, 0]
    assert (sharded.shape, sharded.mesh, sharded.placements) == (x.shape, LINE, (S0,))
    assert sharded.t().placements == (S1,)
    assert_close(sharded.redistribute([S1]).to_local(1), x[:, 1:2])
    assert "ShardedTensor" in repr(sharded)
    assert "Shard(0)" in repr(sharded) or "shard(0)" in repr(sharded)
    assert f"{sharded.sum():.1f}" == "105.0"
    assert torch.zeros_like(sharded.t()).placements == (S1,)


def test_eager_ops_and_their_gradients():
    def function(x, w):
        y = (x @ w).relu() + 1.5
        y[:, 0] *= 2
        return (
            torch.cat([y, x.t().exp().t().view(-1, 4)], 1).softmax(-1).max(1).values.sum()
            + (w[:, 0] @ x.t())[0]
        )

    x, w = torch.randn(5, 4, requires_grad=True), torch.randn(4, 3, requires_grad=True)
    sharded = put(x, S0)
    got, want = function(sharded, w), function(x, w)
    assert_close(got, want)
    assert_close(
        torch.autograd.grad(got.full_tensor(), (sharded, w)), torch.autograd.grad(want, (x, w))
    )


def test_views_share_memory():
    x = torch.zeros(5, 4)
    sharded = put(x, S0, S1)
    with torch.inference_mode():
        assert_close(sharded.t().reshape(-1), x.view(-1))
    for tensor in (x, sharded):
        flat = tensor.view(-1)
        tensor[3].fill_(1)
        tensor.data.t()[1:3].add_(2)
        flat[-1] = 5
    assert_close((sharded, flat), (x, x.view(-1)))


def test_copies_and_files():
    x = nn.Parameter(put(torch.ones(5), S0))
    twin, file = copy.deepcopy(x), io.BytesIO()
    torch.save({"x": x}, file)
    x.data.zero_()
    file.seek(0)
    assert_close((twin, torch.load(file)["x"]), (torch.ones(5), torch.ones(5)))
    assert isinstance(twin, nn.Parameter)
    assert twin.placements == (S0,)


@pytest.mark.parametrize("options", [{}, {"foreach": True}])
def test_adam_compiles_nothing_after_its_first_steps(options):
    plain = torch.randn(5, 3, requires_grad=True)
    sharded = put(plain, S0)
    optimiser = torch.optim.AdamW([{"params": [plain]}, {"params": [sharded]}], lr=0.1, **options)
    for step in range(4):
        if step == 2:
            lookups = program._compile.cache_info()
        optimiser.zero_grad()
        for w in (plain, sharded):
            w.sin().sum().backward()
            nn.utils.clip_grad_norm_(w, 1.0)
        optimiser.step()
    assert_close(sharded, plain)
    assert sharded.placements == optimiser.state[sharded]["exp_avg"].placements == (S0,)
    assert program._compile.cache_info() == lookups


@pytest.mark.parametrize(
    ("initialise", "std"),
    [
        (nn.init.kaiming_normal_, math.sqrt(2 / 90)),
        (nn.init.xavier_uniform_, math.sqrt(2 / (90 + 61))),
        (lambda w: nn.init.trunc_normal_(w, std=0.1), 0.1),
        (nn.init.orthogonal_, math.sqrt(1 / 90)),
        (nn.init.eye_, math.sqrt(1 / 90)),
    ],
)
def test_initialisers_use_the_global_shape(initialise, std):
    def draw(*placements):
        torch.manual_seed(0)
        weight = put(torch.empty(61, 90, device="meta"), *placements)
        initialise(weight)
        assert weight.placements == placements
        return weight.full_tensor()

    assert_close(draw(S1), draw(S0, S1), 0)
    assert draw(S1).std().item() == pytest.approx(std, rel=0.05)


def test_a_rank_draws_only_its_shard():
    weight = put(torch.empty(400, 100), S0)
    report = vmesh.jit(nn.init.kaiming_uniform_).explain(weight)
    assert not report.collectives
    assert report.bytes_per_rank < weight.numel() * 4 * 0.6


def test_a_generator_seeds_the_draw():
    def draw(seed):
        return whole(put(torch.empty(9), S0).normal_(generator=torch.Generator().manual_seed(seed)))

    assert torch.equal(draw(1), draw(1))
    assert not torch.equal(draw(1), draw(2))


def test_a_meta_module_is_filled_into_its_shards():
    def build(mesh, placements):
        torch.manual_seed(0)
        with torch.device("meta"):
            model = nn.Sequential(
                nn.Embedding(7, 8, padding_idx=2),
                nn.Linear(8, 8),
                nn.BatchNorm1d(8),
                nn.Linear(8, 7),
            )
        model[3].weight = model[0].weight
        return vmesh.distribute_module(model, mesh, placements)

    model = build(GRID, {"3.weight": [S0, S1], "1.*": [R, S0]})
    assert_close(model.state_dict(), build(LINE, {}).state_dict(), 0)
    assert model[3].weight is model[0].weight
    assert (model[0].weight.placements, model[1].bias.placements) == ((S0, S1), (R, S0))
    assert 0 < whole(model[1].weight).abs().max() <= 1 / math.sqrt(8)
    assert model[2].running_var.tolist() == [1] * 8
    model.load_state_dict(whole(model.state_dict()))
    vmesh.jit(model)(torch.arange(5)).square().sum().backward()
    assert model[0].weight.grad.placements == (S0, S1)
