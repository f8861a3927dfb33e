"""vmesh.jit: arguments, results, captured state, and when it traces again."""

import collections
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from sharded import GRID, LINE, S0, S1, R, assert_close, assert_names_marked_line, loop, put
from torch import nn

import vmesh


def test_pytrees_and_keywords():
    Pair = collections.namedtuple("Pair", "sum label")

    def function(tree, *, scale, mode="add"):
        total = tree["a"] + tree["b"][0] * scale if mode == "add" else tree["a"]
        return {"pair": Pair(total, mode), "none": None}

    a, b, scale = torch.randn(7, 3), torch.randn(3), torch.tensor(2.0)
    result = vmesh.jit(function)({"a": put(a, S0), "b": [b]}, scale=scale)
    assert_close(result["pair"].sum, a + 2 * b)
    assert (result["pair"].label, result["none"]) == ("add", None)
    assert result["pair"].sum.placements == (S0,)


def test_plain_tensors_give_plain_tensors():
    x = torch.randn(3, 4).t()
    result = vmesh.jit(torch.sin)(x)
    assert type(result) is torch.Tensor
    assert_close(result, x.sin())


def test_traces_once_for_each_kind_of_call():
    function = vmesh.jit(lambda x, n=1: x * n)
    x = torch.ones(4, 4)
    kinds = [
        lambda: function(put(x, S0)),
        lambda: function(put(x, S1)),
        lambda: function(put(x[:3], S0)),
        lambda: function(put(x.long(), S0), n=1),
        lambda: function(put(x.long(), S0), n=1.0),
        torch.no_grad()(lambda: function(put(x, S0))),
    ]
    for _ in range(2):
        results = [call() for call in kinds]
        assert len(function.recompilations) == len(kinds) - 1
    assert (results[3].dtype, results[4].dtype) == (torch.int64, torch.float32)


def test_sees_updates_to_captured_tensors():
    plain, sharded = torch.ones(5), put(torch.ones(5), S0)
    function = vmesh.jit(lambda x: x * plain + sharded)
    x = put(torch.arange(5.0), S0)
    function(x)
    plain.mul_(2)
    sharded.add_(1)
    assert_close(function(x), torch.arange(5.0) * 2 + 2)
    assert not function.recompilations


def test_follows_a_module_s_mode_and_members():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    twin = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    twin.load_state_dict(model.state_dict())
    function = vmesh.jit(model)
    x = torch.randn(7, 3)
    for mode in (True, False, True):
        model.train(mode)
        assert_close(function(put(x, S0)), twin.train(mode)(x))
    assert len(function.recompilations) == 1
    assert_close(model.state_dict(), twin.state_dict())
    model[0].bias = twin[0].bias = nn.Parameter(torch.ones(4))
    model[1] = twin[1] = nn.ReLU()
    assert_close(function(put(x, S0)), twin(x))


def test_decorates_a_method_and_nests():
    class Scaler:
        factor = 3

        @vmesh.jit
        def scale(self, x):
            return vmesh.jit(torch.neg, out_placements=[S1])(x) * self.factor

    x = torch.randn(5, 4)
    result = Scaler().scale(put(x, R))
    assert_close(result, -3 * x)
    assert result.placements == (S1,)


def test_out_placements():
    x = torch.randn(5, 7)

    def function(x):
        return x + 1, x.sum(1)

    for lists, expected in [([R, S0], [(R, S0)] * 2), ([[S1, R], None], [(S1, R)])]:
        results = vmesh.jit(function, out_placements=lists)(put(x, S0, S1))
        assert_close(results, function(x))
        assert [y.placements for y in results[: len(expected)]] == expected


def test_a_constraint_is_explained_at_its_line():
    def function(row):
        gathered = vmesh.redistribute(row.exp(), GRID, [R, R])  # here
        return gathered + 1

    x, compiled = torch.randn(5, 7), vmesh.jit(vmesh.vmap(function))
    [gather] = compiled.explain(put(x, S0, S1)).collectives
    assert (gather.kind, gather.axes) == ("all_gather", ("tp",))
    assert_names_marked_line(gather.location)
    assert_close(compiled(put(x, S0, S1)), x.exp() + 1)
    assert "vmesh.vmap" in compiled.mlir("source")
    assert "vmesh.vmap" not in compiled.mlir("spmd")


def test_a_constraint_alone_names_the_mesh():
    result = vmesh.jit(lambda: vmesh.redistribute(torch.arange(5), LINE, [S0]))()
    assert [result.to_local(rank).tolist() for rank in range(4)] == [[0, 1], [2, 3], [4], []]


def test_python_may_look_at_constants():
    def function(x):
        steps = torch.arange(4)
        return x[:, steps[steps > 1]] * steps.sum().item() if steps[-1] == 3 else x

    x = torch.randn(5, 4)
    assert_close(vmesh.jit(function)(put(x, S0)), function(x))


def test_indexing_by_a_scalar_tensor():
    def function(x, i, j):
        y = x.clone()
        y[1:, j] = -1.0
        return x[i], x[..., j], x[None, i, :, j], x[i, [0, 2]], y

    args = torch.randn(5, 3, 4, 4), torch.randint(-3, 3, (5,)), torch.randint(4, (5,))
    assert_close(vmesh.vmap(function)(*(put(x, S0) for x in args)), loop(function, *args))


@pytest.mark.parametrize("autocast", [False, True])
def test_bf16(autocast):
    dtype = torch.float32 if autocast else torch.bfloat16
    x, w = torch.randn(5, 8, dtype=dtype), torch.randn(4, 8, dtype=dtype)
    with torch.autocast("cpu", enabled=autocast):
        result = vmesh.jit(lambda x: F.gelu(F.linear(x, w)))(put(x, S0, S1))
        assert_close(result, F.gelu(F.linear(x, w)), 3e-2)
    assert result.dtype == torch.bfloat16


def test_threads_trace_and_call_at_once():
    function = vmesh.jit(vmesh.vmap(lambda row: (row * row).sum()))

    def work(length):
        x = torch.randn(5, length % 3 + 2, requires_grad=True)
        for _ in range(20):
            torch.testing.assert_close(torch.autograd.grad(function(x).sum(), x)[0], 2 * x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
