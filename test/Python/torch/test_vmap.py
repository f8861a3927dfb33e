"""vmesh.vmap, against torch.vmap and a loop."""

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, S2, R, assert_close, loop, put, whole
from torch import nn

import vmesh


@pytest.mark.parametrize("batch", [8, 7, 5])
def test_a_split_batch_sends_nothing(batch):
    ids, tables = torch.randint(6, (batch, 3)), torch.randn(batch, 6, 2)
    function, args = vmesh.jit(vmesh.vmap(F.embedding)), (put(ids, S0), put(tables, S0))
    assert_close(function(*args), loop(F.embedding, ids, tables))
    assert function(*args).placements == (S0,)
    assert not function.explain(*args).collectives


def test_dims_are_pytrees():
    def function(tree, shared, number, *, offset):
        return {"y": tree["a"] * tree["b"] * number + offset, "rest": (shared * 2, shared.sum())}

    options = {"in_dims": ({"a": -1, "b": 0}, None, None), "out_dims": {"y": -1, "rest": (None, 0)}}
    a, b, shared, offset = torch.randn(3, 5), torch.randn(5, 3), torch.randn(2), torch.randn(3)
    want = torch.vmap(function, **options)({"a": a, "b": b}, shared, 2, offset=offset)
    got = vmesh.vmap(function, **options)({"a": put(a, S1), "b": b}, shared, 2, offset=offset)
    assert_close(got, want)


def test_nests_and_captures():
    x, y = torch.randn(5, 4), torch.randn(3, 4)

    def distances(vmap, x, y):
        return vmap(lambda a: vmap(lambda b: (a - b).square().sum() + a[0])(y))(x)

    function, args = vmesh.jit(distances), (vmesh.vmap, put(x, S0, R), put(y, R, S0))
    assert_close(function(*args), distances(torch.vmap, x, y))
    assert function.mlir().count("vmesh.vmap") == 2
    assert not function.explain(*args).collectives


def test_mixes_with_torch_vmap():
    x = torch.randn(5, 3, 4)
    for outer, inner in [(torch.vmap, vmesh.vmap), (vmesh.vmap, torch.vmap)]:
        assert_close(vmesh.jit(outer(inner(lambda v: v.cumsum(0), 1, 1)))(put(x, S0)), x.cumsum(1))


def test_outside_jit_it_sees_python_s_state():
    scale = 1
    function = vmesh.vmap(lambda x: x * scale)
    for scale in (2, 3):
        assert_close(function(torch.ones(2)), torch.full((2,), float(scale)))


def test_chunks():
    x, w = torch.randn(7, 3), torch.randn(3, 3)
    function = vmesh.jit(vmesh.vmap(lambda x: (x @ w).tanh(), chunk_size=2))
    assert_close(function(put(x, S0, R)), (x @ w).tanh())
    assert "chunk_size = 2" in function.mlir()


def test_an_ensemble_of_modules():
    models = [nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4)) for _ in range(5)]
    weights, _ = torch.func.stack_module_state(models)
    x = torch.randn(6, 3)
    function = vmesh.vmap(lambda w: torch.func.functional_call(models[0], w, (x,)))
    got = function({name: put(w, S0) for name, w in weights.items()})
    assert_close(got, torch.stack([model(x) for model in models]))


def test_randomness():
    def draw(randomness, *placements):
        torch.manual_seed(1)
        function = vmesh.jit(vmesh.vmap(lambda x: F.dropout(x) + torch.rand(64), 0, 0, randomness))
        x = put(torch.ones(5, 64), *placements)
        return whole((function(x), function(x)))

    first, second = draw("different", S0)
    assert not torch.equal(first, second)
    assert len(first.unique(dim=0)) == 5
    assert_close(draw("different", S1, S0), (first, second), 0)
    assert len(draw("same", S0)[0].unique(dim=0)) == 1


def test_two_ops_draw_apart_and_other_calls_leave_the_generator():
    x = put(torch.zeros(8, 8, 2), S2)
    first, second = whole(vmesh.jit(lambda x: (torch.rand_like(x), torch.rand_like(x)))(x))
    assert (first != second).all()
    state = torch.get_rng_state()
    vmesh.jit(torch.exp)(x)
    assert torch.equal(torch.get_rng_state(), state)
