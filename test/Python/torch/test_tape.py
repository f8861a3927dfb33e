"""A compiled call on the caller's tape: what passes between its results, and hooks on them."""

import math
import weakref

import pytest
import torch
from sharded import S0, R, assert_close, compare_with_eager, put, refused
from torch import nn
from torch.utils.checkpoint import checkpoint

import vmesh

X = torch.linspace(-1, 2, 15).view(5, 3)


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.SiLU(), nn.Linear(4, 2))


def gradients(model):
    return [x.grad for x in model.parameters()]


@pytest.mark.parametrize("is_sharded", [False, True])
def test_results_that_are_computed_from_each_other(is_sharded):
    def script(jit):
        model, seen = network(), []

        def run(x):
            first = model[:2](x)
            second = model[2:4](first)
            return (
                (model[4](second) + first[:, :2]).square().sum(),
                second,
                first,
                x @ model[0].weight.T,
            )

        step, x = jit(run), jit.put(X, S0) if is_sharded else X
        for watch in range(5):
            loss, second, first, aside = step(x)
            aside.register_hook(seen.append)
            if watch in (1, 2):
                first.retain_grad()
            if watch in (2, 3):
                second.register_hook(lambda g: g.flip(1) * 2)
            loss = loss + second.sum()
            del second
            if watch == 4:
                [slope] = torch.autograd.grad(loss, first, create_graph=True)
                loss = slope.square().sum()
            loss.backward()
            yield gradients(model), first.retains_grad and first.grad, seen

    compare_with_eager(script)


def test_a_backward_is_one_program_unless_a_result_is_watched(monkeypatch):
    step, x = vmesh.jit(lambda x: ((y := x.sin()), y.sum())), X.clone().requires_grad_()
    calls, call = [], vmesh.Compiled.__call__
    monkeypatch.setattr(vmesh.Compiled, "__call__", lambda *xs: calls.append(0) or call(*xs))
    y, total = step(x)
    (total + y.sum()).backward()
    assert len(calls) == 2
    assert_close(x.grad, 2 * X.cos())


def test_a_forward_hook_that_keeps_an_activation_and_its_gradient():
    def script(jit):
        model, kept, seen = network(), {}, []

        def keep(module, inputs, output):
            output.retain_grad()
            output.register_hook(seen.append)
            kept["activation"] = output

        model[2].register_forward_hook(keep)
        step = jit(model)
        for x in (X, X + 1):
            step(x)[:, 0].sum().backward()
            yield kept["activation"], kept["activation"].grad, seen, gradients(model)

    compare_with_eager(script)


def test_hooks_that_the_function_puts_on_its_inputs():
    def script(jit):
        w, handles = nn.Parameter(torch.ones(3)), []

        def scale(x):
            if not handles:
                handles.append(w.register_hook(lambda g: -g))
            x.retain_grad()
            x.register_hook(lambda g: g * x.detach())
            return x * w

        step, x = jit(scale), X.clone().requires_grad_()
        for turn in range(3):
            y = x.sin()
            (step(y) + y + w).sum().backward()
            yield x.grad, y.grad, w.grad
            if turn == 1:
                handles[0].remove()

    compare_with_eager(script)


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.BatchNorm1d])
def test_a_checkpoint_that_ends_in_a_norm(norm, is_reentrant):
    def script(jit):
        model, x = nn.Sequential(nn.Linear(3, 4), norm(4)), X.clone().requires_grad_()
        jit(lambda x: checkpoint(model, x, use_reentrant=is_reentrant))(x).exp().sum().backward()
        yield x.grad, gradients(model), model.state_dict()

    compare_with_eager(script)


@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.parametrize("write", [lambda w: w.data.mul_(2), lambda w: setattr(w, "data", w * 2)])
def test_a_write_that_autograd_does_not_see(write, is_sharded):
    student, teacher = nn.Linear(3, 3), nn.Linear(3, 500).requires_grad_(False)
    if is_sharded:
        vmesh.distribute_module(teacher, put(X, R).mesh)
    loss = vmesh.jit(lambda x: teacher(student(x)).square().sum())(X)
    write(teacher.weight)
    with refused("teacher.weight has been written"):
        loss.backward()  # here


def test_a_gradient_between_two_arguments():
    def slope(y, x):
        return torch.autograd.grad((y * x).sum(), x)[0]  # here

    step, x, other = vmesh.jit(slope), X.clone().requires_grad_(), X.clone().requires_grad_()
    assert_close(step(other.sin(), x), X.sin())
    with refused("computed before the call"):
        step(x.sin(), x)


def test_the_gradient_of_a_shard():
    x = put(X, S0).requires_grad_()
    (x * 2).to_local(1).square().sum().backward()
    assert_close(x.grad, 8 * X * torch.tensor([0, 0, 1, 1, 0])[:, None])


def test_a_copy_for_numpy_takes_no_write():
    with pytest.raises(ValueError, match="read-only"):
        put(X, S0).numpy()[0] = 1


@pytest.mark.parametrize("is_retained", [False, True])
def test_a_hook_behind_a_watched_result_sees_the_whole_gradient_once(is_retained):
    def script(jit):
        model, seen = network(), []

        def run(x):
            hidden = model[:4](x)
            hidden.register_hook(lambda g: seen.append(g) or g.clamp(-0.2, 0.2))
            scores = model[4](hidden)
            total = scores.square().sum()
            total.register_hook(lambda g: seen.append(g) or g * 2)
            return total + hidden.sum(), scores

        loss, scores = jit(run)(X)
        if is_retained:
            scores.retain_grad()
        yield torch.autograd.grad(loss, list(model.parameters())), seen

    compare_with_eager(script)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_leaf_that_the_function_makes(is_frozen):
    def script(jit):
        model = network().requires_grad_(not is_frozen)
        step = jit(lambda x: (model(leaf := x.detach().requires_grad_()).sum(), leaf))
        for x in (X, X + 1):
            score, leaf = step(x)
            score.backward()
            yield leaf.grad, gradients(model)

    compare_with_eager(script)


def test_a_backward_lets_go_of_the_inputs():
    model, x, bank = network(), X.clone(), torch.zeros(2)
    step = vmesh.jit(lambda x: ((y := model(x) + bank.add_(1)).sum(), y, y.softmax(1)))
    step(X)
    results, alive = step(x), weakref.ref(x)
    results[0].backward()
    del x
    assert alive() is None


def test_writes_to_results_that_are_views():
    def script(jit):
        layer = nn.Linear(3, 4)
        jit(nn.Flatten(0))(layer(X)).relu_().square().sum().backward()
        yield gradients(layer)

    compare_with_eager(script)
    rows, first = vmesh.jit(lambda x: ((y := x * 2), y[0]))(X.clone().requires_grad_())
    rows *= 3
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        first.sum().backward()


def test_a_write_to_a_few_rows_of_a_buffer():
    bank, w = torch.randn(1024, 3), nn.Parameter(torch.ones(3))
    loss = vmesh.jit(lambda: (bank.clone() @ w).sin().sum())()
    bank.data[100] = 0
    with refused("bank has been written"):
        loss.backward()  # here


def test_hooks_of_autograd_around_a_call():
    x = X.clone().requires_grad_()
    halved = torch.autograd.graph.saved_tensors_hooks(torch.Tensor.half, torch.Tensor.float)
    with halved, torch.autograd.set_detect_anomaly(True):
        vmesh.jit(torch.sin)(x).sum().backward()
    assert_close(x.grad, X.half().float().cos())


def test_a_checkpoint_that_reads_numbers_which_change():
    def script(jit):
        model, options, gain = network(), {"heat": 1.0}, 1.0
        model.offset = 0.0

        def block(x):
            return (model(x * gain) / options["heat"] * math.exp(model.offset)).sin()

        step = jit(lambda x: checkpoint(block, x, use_reentrant=False))
        for turn in range(1, 6):
            options["heat"], model.offset, gain = 1 / turn, turn / 9, turn / 3
            result = step(X)
            if turn != 2:
                result.sum().backward()
            yield gradients(model)

    compare_with_eager(script)


def test_a_checkpoint_around_hooks_of_one_function():
    def script(jit):
        model = network()
        step = jit(lambda x: checkpoint(model, x, use_reentrant=False))
        for layer, factor in zip(model, (2.0, -1.0, 2.0), strict=False):
            layer.register_forward_hook(scale_by(factor))
            step(X).square().sum().backward()
            yield gradients(model)

    def scale_by(factor):
        return lambda module, inputs, output: output * factor

    compare_with_eager(script)
