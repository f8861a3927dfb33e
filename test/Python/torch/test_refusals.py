"""Bad input raises an error that names the line and the way out, and the mesh stays usable."""

import pytest
import torch
from sharded import GRID, LINE, S0, S1, R, assert_close, put, refused
from torch import nn

import vmesh

OUTSIDE, WEIGHT = torch.zeros(3), torch.ones(3, requires_grad=True)


def shape_from_data(x):
    return x[x > 0]  # here


def python_if(x):
    if x.sum() > 0:  # here
        return x


def writes_outside(x):
    OUTSIDE.add_(x)  # here


def calls_backward(x):
    (x * WEIGHT).sum().backward()  # here


def draws(x):
    return x + torch.rand(3)  # here


def out_of_range(x):
    return x[x.long().abs() + 3]  # here


def too_few_placements(x):
    return vmesh.redistribute(x, LINE, [])  # here


def another_mesh(x):
    return vmesh.redistribute(x, GRID, [R, R])  # here


def uneven_local_map(x):
    return vmesh.local_map(torch.neg, LINE, in_placements=[S0], out_placements=[S0])(x)  # here


def comm_outside_local_map(x):
    return vmesh.comm.all_reduce(x)  # here


def unlike_branches(x):
    return torch.cond(x[0] > 0, lambda: x + 1, lambda: x[:2] + 1)  # here


def gradient_of_a_loop(x):
    def halve(x):
        return torch.while_loop(lambda x: x > 1, lambda x: (x / 2,), (x,))[0]  # here

    return torch.func.grad(halve)(x[0])


def leaks(x):
    seen = []
    vmesh.vmap(seen.append)(x)  # here
    return seen[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (shape_from_data, "depends on data.*torch.where"),
        (python_if, "value of a tensor.*torch.cond"),
        (writes_outside, "from outside it; clone"),
        (calls_backward, "torch.func.grad"),
        (draws, "randomness"),
        (out_of_range, "out of (range|bounds)"),
        (too_few_placements, "one placement for each"),
        (another_mesh, "one mesh"),
        (uneven_local_map, "even shards.*pad"),
        (comm_outside_local_map, "wrap the function in vmesh.local_map"),
        (unlike_branches, "same structure"),
        (gradient_of_a_loop, "no gradient.*Python loop"),
        (leaks, "return it from the function"),
    ],
)
def test_in_the_function(function, message):
    x = torch.randn(5, 3)
    with refused(message):
        vmesh.jit(vmesh.vmap(function))(put(x, S0))
    assert_close(put(x, S0) * 2, x * 2)
    assert not OUTSIDE.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"args\[0\] has 5 and dim 0 of args\[1\] has 3; correct in_dims"),
        ({"in_dims": (0,)}, r"does not fit the positional arguments.*\(0, 0\)"),
        ({"in_dims": (0, 1)}, r"dim 1 of args\[1\], which has 1 dim"),
        ({"in_dims": None}, "maps no argument"),
        ({"in_dims": (0, None), "out_dims": 2}, "from -2 to 1"),
        ({"in_dims": (0, None), "out_dims": None}, "differs by example"),
    ],
)
def test_dims(options, message):
    with refused(message):
        vmesh.vmap(torch.add, **options)(put(torch.ones(5, 3), S0), torch.ones(3))  # here


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([R, R], "one placement for each"),
        ([[R], [R]], r"2 list\(s\) for 1 tensor"),
        ([S1], "has 1 dim"),
        (["R"], "vmesh.Shard"),
    ],
)
def test_out_placements(lists, message):
    function = vmesh.jit(torch.neg, out_placements=lists)  # here
    with refused(f"out_placements.*{message}"):
        function(put(torch.ones(5), S0))


def test_what_crosses_the_boundary():
    x = put(torch.ones(5), S0)
    with pytest.raises(ValueError, match="one placement for each"):
        vmesh.distribute(torch.ones(5), GRID, [S0])
    with refused("cannot look into"):
        vmesh.jit(lambda x: (y for y in [x]))(x)  # here
    with refused("full_tensor"):
        x.nonzero()  # here


def test_modules():
    layer = nn.Linear(2, 2, device="meta")
    with refused("meta device"):
        vmesh.jit(layer)(torch.ones(2))  # here
    with refused("matches 'wieght'.*weight"):
        vmesh.distribute_module(layer, LINE, {"wieght": [S0]})  # here
    holder = nn.ParameterDict({"w": layer.weight})
    with refused("pass init="):
        vmesh.distribute_module(holder, LINE)  # here
    vmesh.distribute_module(holder, LINE, init=lambda module: nn.init.ones_(module["w"]))
    assert_close(holder["w"], torch.ones(2, 2))


@pytest.mark.parametrize("label", [3, -1])
def test_one_hot_of_a_class_that_does_not_exist(label):
    function = vmesh.jit(vmesh.vmap(lambda x: torch.nn.functional.one_hot(x, 3)))  # here
    assert function(torch.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with refused("out of range"):
        function(torch.tensor([2, label]))
