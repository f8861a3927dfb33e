"""torch.func around and within vmesh.vmap, and autograd through a compiled call."""

import copy

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, R, assert_close, assert_names_marked_line, put
from torch import nn
from torch.func import grad, hessian, jacfwd, jacrev, vjp

import vmesh


def loss(w, x):
    return (x @ w).tanh().square().sum()


class StraightThrough(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


def inside(vmap, w, x):
    return vmap(grad(loss), (None, 0))(w, x)


def outside(vmap, w, x):
    return grad(lambda w, x: vmap(loss, (None, 0))(w, x).square().sum(), (0, 1))(w, x)


def captured_in_a_nest(vmap, w, x):
    def total(w):
        return (
            vmap(lambda a: vmap(lambda b: loss(w, a * b))(x).mean() * w.T[0, 0])(x).sum() + w.sum()
        )

    return grad(total)(w)


def meta_learning(vmap, w, x):
    def adapted(w):
        return vmap(lambda task: loss(w - 0.1 * grad(loss)(w, task), task.flip(0)))(x).sum()

    return grad(adapted)(w)


def second_order(vmap, w, x):
    def total(w):
        return vmap(lambda x: loss(w, x))(x).prod()

    return hessian(total)(w), grad(lambda w: grad(total)(w).square().sum())(w)


def jacobians(vmap, w, x):
    def function(w):
        return vmap(lambda x: (x @ w).sin())(x)

    return jacrev(function)(w), jacfwd(function)(w), vmap(jacrev(loss, 1), (None, 0))(w, x)


def pullback_in_another_vmap(vmap, w, x):
    _, pull = vjp(lambda w: vmap(loss, (None, 0))(w, x), w)
    return vmap(pull)(torch.eye(len(x)))


def custom_rules_and_shared_results(vmap, w, x):
    def example(w, x):
        y = StraightThrough.apply(x @ w) * w.detach().sum()
        y[0] *= 3
        return y, w.exp()

    return grad(lambda w: sum(y.sum() for y in vmap(example, (None, 0), (0, None))(w, x)))(w)


@pytest.mark.parametrize(
    "function",
    [
        inside,
        outside,
        captured_in_a_nest,
        meta_learning,
        second_order,
        jacobians,
        pullback_in_another_vmap,
        custom_rules_and_shared_results,
    ],
)
def test_transforms(function):
    w, x = torch.randn(4, 3), torch.randn(5, 4)
    got = vmesh.jit(function)(vmesh.vmap, put(w, R, S1), put(x, S0, R))
    assert_close(got, function(torch.vmap, w, x), 1e-3)


@pytest.mark.parametrize("function", [outside, captured_in_a_nest, pullback_in_another_vmap])
def test_transforms_around_a_compiled_call(function):
    w, x = torch.randn(4, 3), torch.randn(5, 4)

    def vmap(f, *dims):
        return (
            torch.vmap(f)
            if function is pullback_in_another_vmap and not dims
            else vmesh.vmap(f, *dims)
        )

    assert_close(function(vmap, w, x), function(torch.vmap, w, x), 1e-3)


def test_backward_reaches_arguments_and_parameters():
    model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2))
    twin, x = copy.deepcopy(model), torch.randn(5, 4, requires_grad=True)
    model[0].weight = nn.Parameter(put(model[0].weight.detach(), R, S0))
    sharded, function = put(x, S0, R), vmesh.jit(vmesh.vmap(model))
    for _ in range(2):
        function(sharded).square().mean().backward()
        twin(x).square().mean().backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in twin.parameters()])
    assert_close(sharded.grad, x.grad)
    assert (sharded.grad.placements, model[0].weight.grad.placements) == ((S0, R), (R, S0))
    assert type(model[0].bias.grad) is torch.Tensor


def test_backward_through_a_transform_of_a_captured_tensor():
    w, x = torch.randn(4, 3, requires_grad=True), torch.randn(5, 4)

    def function(vmap, x):
        return vmap(lambda x: grad(loss)(w, x).sum() * w.sum())(x).sum()

    got = torch.autograd.grad(vmesh.jit(function)(vmesh.vmap, put(x, S0)), w)
    assert_close(got, torch.autograd.grad(function(torch.vmap, x), w), 1e-3)


def test_unused_results_and_a_second_derivative():
    def function(x):
        return x.sin() * x, x.exp(), x.argmax()

    def second_derivative(function, x):
        y, _, place = function(x)
        assert not place.requires_grad
        [slope] = torch.autograd.grad(y.sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    x = torch.randn(5, requires_grad=True)
    assert_close(second_derivative(vmesh.jit(function), put(x, S0)), second_derivative(function, x))


def test_backward_draws_what_the_forward_drew():
    x = put(torch.ones(5, 32, requires_grad=True), S0)
    function = vmesh.jit(vmesh.vmap(F.dropout, randomness="different"))
    first, second = function(x), function(x)
    for y in (second, first):
        assert_close(torch.autograd.grad(y.sum(), x)[0], y, 0)
    assert not torch.equal(first, second)


def test_backward_sees_a_written_input_as_it_was():
    @vmesh.jit
    def function(w, state):
        y = (w * state.clone()).sum()
        state.add_(1)
        return y

    w, state = torch.ones(5, requires_grad=True), put(torch.arange(5.0), S0)
    (function(w, state) + function(w, state)).backward()
    assert_close(w.grad, 2 * torch.arange(5.0) + 1)


def test_a_gradient_s_collective_names_the_forward_line():
    def function(x, w):
        y = x @ w  # here
        return y.tanh()

    def pull(x, w, cotangent):
        return vjp(lambda x: function(x, w), x)[1](cotangent)[0].relu()

    args = put(torch.randn(8, 8), R), put(torch.randn(8, 64), S1), put(torch.randn(8, 64), S1)
    compiled = vmesh.jit(pull)
    compiled(*args)
    products = [
        line for line in compiled.mlir().splitlines() if "contract" in line or "matmul" in line
    ]
    assert len(products) == 2
    for line in products:
        assert_names_marked_line(line.replace('":', ":"))
