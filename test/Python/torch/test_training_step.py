"""A whole step of training in one compiled function, against the same script in eager PyTorch."""

import io
import math
import warnings

import pytest
import torch
from sharded import LINE, S0, assert_close, compare_with_eager, put, refused
from torch import nn
from torch.utils.checkpoint import checkpoint

import vmesh

OPTIMISERS = {
    "sgd": lambda x: torch.optim.SGD(x, 0.1, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adamw": lambda x: torch.optim.AdamW(x, 0.01, amsgrad=True),
    "foreach": lambda x: torch.optim.Adam(x, 0.01, foreach=True),
    "fused": lambda x: torch.optim.AdamW(x, 0.01, fused=True),
    "radam": lambda x: torch.optim.RAdam(x, 0.01),
    "nadam": lambda x: torch.optim.NAdam(x, 0.01),
    "rmsprop": lambda x: torch.optim.RMSprop(x, 0.01, momentum=0.5, centered=True),
    "adagrad": lambda x: torch.optim.Adagrad(x, 0.1, lr_decay=0.1),
}


def network(jit):
    model = nn.Sequential(nn.Linear(6, 7), nn.Tanh(), nn.Linear(7, 2))
    is_compiled = isinstance(jit, list)
    return vmesh.distribute_module(model, LINE, {"0.*": [S0]}) if is_compiled else model


def gradients(model):
    return [x.grad for x in model.parameters()]


@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_and_its_schedule(name):
    def script(jit):
        model = network(jit)
        optimiser = OPTIMISERS[name](model.parameters())
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 20)

        @jit
        def step(x):
            optimiser.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimiser.step()
            schedule.step()
            return loss.item(), norm

        for _ in range(9):
            loss, norm = step(jit.put(torch.randn(5, 6), S0))
            yield torch.tensor([loss, *schedule.get_last_lr()]), norm, gradients(model)
            yield list(model.parameters()), list(optimiser.state.values())
        for value in optimiser.state[model[0].weight].values():
            assert not value.ndim or getattr(value, "placements", (S0,)) == (S0,)
            assert not value.ndim or type(value) is type(model[0].weight.grad)

    [step] = compare_with_eager(script)
    assert len(step.recompilations) <= 3


def test_gradients_accumulate_under_autocast_and_meet_hooks():
    def script(jit):
        model, seen = network(jit), []
        model[2].weight.register_hook(lambda gradient: gradient.clamp(max=0))
        model[2].bias.register_post_accumulate_grad_hook(lambda x: seen.append(x.grad.sum()))

        @jit
        def add(x):
            with torch.autocast("cpu", torch.bfloat16):
                y = model(x)
            y.backward(torch.ones_like(y))

        for number in range(4):
            x = torch.randn(5, 6, requires_grad=True)
            add(x)
            yield [each.bfloat16() for each in (*gradients(model), x.grad, *seen)]
            if number == 1:
                model.zero_grad(set_to_none=False)

    compare_with_eager(script)


def test_a_leaf_that_the_function_makes_has_its_gradient():
    def script(jit):
        model = network(jit)

        @jit
        def attack(x):
            x = x.detach().requires_grad_()
            hidden = model[0](x)
            hidden.retain_grad()
            torch.autograd.backward([hidden.sin().sum()], inputs=[x, hidden])
            return x + x.grad.sign(), hidden.grad, x

        moved, of_hidden, x = attack(torch.randn(5, 6))
        yield moved, of_hidden, x.grad, gradients(model)

    compare_with_eager(script)


def test_a_spent_loss_has_no_second_backward():
    weight = nn.Parameter(torch.ones(3))

    def step(**options):
        loss = weight.square().sum()
        loss.backward(**options)
        return loss

    with refused("has run the backward"):
        vmesh.jit(step)().backward()  # here
    vmesh.jit(step)(retain_graph=True).backward()
    assert weight.grad.tolist() == [6, 6, 6]


def test_a_backward_that_would_leave_the_function_is_refused():
    def step(x):
        x.sum().backward()  # here

    step, x = vmesh.jit(step), torch.ones(3, requires_grad=True)
    step(x)
    with refused("computed before the call"):
        step(x * 2)
    assert x.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("bad", ["at tracing", "at a run"])
def test_a_failed_step_leaves_the_model_and_the_optimiser(bad):
    model = network([])
    optimiser = torch.optim.Adam(model.parameters())

    @vmesh.jit
    def step(x, looks):
        loss = model(x).sum()
        if not math.isfinite(loss.item()):  # here
            raise FloatingPointError("the loss has diverged")
        loss.backward()
        optimiser.step()
        if looks and loss > 0:  # here
            return

    x = torch.randn(5, 6)
    step(x, False)
    step(x, False)
    state = [*model.parameters(), *gradients(model), *optimiser.state[model[0].weight].values()]
    before = [each.detach().clone() for each in state]
    with refused(
        "value of a tensor" if bad == "at tracing" else "FloatingPointError: the loss has"
    ):
        step(*((x, True) if bad == "at tracing" else (x * math.nan, False)))
    assert_close(state, before, 0)


@pytest.mark.parametrize("is_inside", [False, True])
def test_loaded_state_lies_as_its_weight_does(is_inside):
    def script(jit):
        model, file = network(jit), io.BytesIO()
        optimiser = torch.optim.AdamW(model.parameters(), 0.1)
        step = jit(optimiser.step) if is_inside else optimiser.step
        for number in range(3):
            jit(model)(torch.randn(5, 6)).sum().backward()
            step()
            if number == 0:
                torch.save(optimiser.state_dict(), file)
                optimiser.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
            yield list(model.parameters())
        assert type(optimiser.state[model[0].weight]["exp_avg"]) is type(model[0].weight.grad)

    compare_with_eager(script)


CALLS = []


@torch.library.custom_op("vmesh_tests::counted", mutates_args=())
def counted(x: torch.Tensor) -> torch.Tensor:
    CALLS.append(x.shape)
    return x * 2


counted.register_fake(torch.empty_like)
counted.register_autograd(lambda _, gradient: gradient * 2)


@pytest.mark.parametrize("mapped", [lambda x: x, vmesh.vmap])
def test_a_backward_outside_does_not_run_the_forward_again(mapped):
    x = torch.randn(1, 3, requires_grad=True)
    CALLS.clear()
    with warnings.catch_warnings(action="ignore", category=vmesh.FallbackWarning):
        vmesh.jit(mapped(lambda x: counted(x).sin()))(x).sum().backward()
    assert len(CALLS) == 1
    assert_close(x.grad, 2 * (2 * x).cos())


def test_a_function_that_takes_gradients_keeps_its_work_once_it_is_differentiated():
    def script(jit):
        model = network(jit)
        slopes = jit(jit.vmap(torch.func.grad(lambda x: model(x).sin().sum())))
        for _ in range(3):
            slopes(jit.put(torch.randn(5, 6), S0)).square().sum().backward()
            yield gradients(model)

    compare_with_eager(script)


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("is_inside", [False, True])
def test_a_checkpoint_saves_memory(is_reentrant, is_inside):
    blocks = [nn.Sequential(nn.Linear(8, 256), nn.GELU(), nn.Linear(256, 8)) for _ in range(8)]

    @vmesh.jit
    def loss(x, is_checkpointed):
        for block in blocks:
            x = x + (
                checkpoint(block, x, use_reentrant=is_reentrant) if is_checkpointed else block(x)
            )
        return x.square().mean().backward() if is_inside else x.square().mean()

    found = []
    for is_checkpointed in (False, True):
        x = put(torch.ones(8192, 8).cumsum(0).sin().requires_grad_(), S0)
        report, result = loss.explain(x, is_checkpointed), loss(x, is_checkpointed)
        if not is_inside:
            result.backward()
        found.append((x.grad, report.bytes_per_rank))
    assert_close(found[0][0] * 1e3, found[1][0] * 1e3)
    assert found[1][1] < found[0][1] / 2
