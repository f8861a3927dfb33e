"""Drawn functions, called between drawn changes of state, beside eager PyTorch.

A sequence runs in two worlds. After each step all that a user could look at must agree. vmesh may
refuse a call, which must then have changed nothing. VMESH_SEQUENCES=FIRST:LAST picks the seeds.
"""

import os
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, Compiling, Eager, R, assert_same_snapshot, snapshot
from torch import nn
from torch.func import grad, jvp
from torch.utils.checkpoint import checkpoint

import vmesh

FIRST, LAST = map(int, os.environ.get("VMESH_SEQUENCES", "0:100").split(":"))
SEEDS_PER_TEST = 25


class Centre(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(3))
        self.momentum, self.calls = 0.5, 0

    def forward(self, x):
        if self.training:
            self.mean = torch.lerp(self.mean, x.detach().mean(0), self.momentum)
            self.calls += 1
        return x - self.mean


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, alpha):
        ctx.save_for_backward(x, w)
        ctx.alpha = alpha
        return x * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        return -ctx.alpha * g * w, (g * x).sum_to_size(w.shape), None


class World:
    def __init__(self, jit, placement):
        self.jit, self.placement = jit, placement
        self.model = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(0.1), nn.Dropout(0.0))
        self.centre, self.norm = Centre(), nn.BatchNorm1d(3)
        self.modules = nn.ModuleList([self.model, self.centre, self.norm])
        self.optimiser = torch.optim.SGD(self.model.parameters(), lr=0.125)
        self.a, self.b = self.new(), self.new()
        self.options, self.log, self.hooks = {"scale": 1.5, "shift": 0}, [], []
        self.generator = torch.Generator().manual_seed(1)
        self.noise, self.earlier_noise = torch.zeros(8), []
        self.kept = self.hidden = self.result = None
        self.is_grad_enabled, self.dtype = True, torch.float32

    def new(self, columns=3):
        # Not from PyTorch's generator, which vmesh advances in its own way.
        self.made = getattr(self, "made", 0) + 1
        values = (torch.arange(5.0 * columns) * self.made + 1).sin().view(5, columns)
        values = values.to(getattr(self, "dtype", torch.float32))
        return self.jit.put(values, self.placement) if self.placement else values

    def observe(self):
        noise = snapshot(self.noise)[0][0]
        repeats = [torch.equal(noise, earlier) for earlier in self.earlier_noise]
        gradients = [p.grad for p in self.modules.parameters()]
        gradients.append(self.hidden is not None and self.hidden.retains_grad and self.hidden.grad)
        state = self.modules.state_dict(), self.centre.calls, self.options, self.log, self.kept
        return snapshot((self.a, self.b, self.result, state, gradients, repeats)), noise


def seeded_twice(w, y):
    with torch.random.fork_rng():
        first = torch.rand_like(y)
    return y + first - torch.rand_like(y)


def draws(w, y):
    w.noise = torch.rand(8, generator=w.generator if w.options["shift"] else None)
    return y


def counts(w, y):
    w.options["shift"] += 1
    return y + w.options["shift"]


def keeps(w, y):
    w.kept = y.detach()
    return y


def logs(w, y):
    w.log.append(y.detach().sum())
    return y


def hooks_its_gradient(w, y):
    y = y.sin()
    if y.requires_grad:
        y.register_hook(lambda g: g * w.options["scale"])
    return y


def retains(w, y):
    w.hidden = y.sin()
    if w.hidden.requires_grad:
        w.hidden.retain_grad()
    return w.hidden * y


def writes_a(w, y):
    w.a[1:, 0].add_(y.detach()[1:, 1].clone())
    return y * w.b


def rebinds_b(w, y):
    w.b.data = w.b.data.flip(0) * 0.5
    return y + 1


def writes_rows(w, y):
    def row(first, second):
        first.mul_(0.5)
        return first + second

    return y + w.jit.vmap(row)(w.a, w.b)


def slope(function, x):
    return jvp(function, (x,), (torch.ones_like(x),))[1]


#: Each takes the world and a 5x3 tensor, and gives another.
STATEMENTS = [
    lambda w, y: y * w.options["scale"],
    lambda w, y: y.cos() if w.options["scale"] > 1 else y.roll(w.options["shift"], 0),
    lambda w, y: y * w.b,
    lambda w, y: y + (0 if w.kept is None else w.kept),
    lambda w, y: w.model(y),
    lambda w, y: w.centre(y),
    lambda w, y: w.norm(y),
    lambda w, y: y.t().reshape(3, 5).t(),
    lambda w, y: w.jit.vmap(lambda row: w.model[0](row).tanh())(y),
    lambda w, y: w.jit.vmap(lambda row: Reverse.apply(row, w.model[0].bias, w.options["scale"]))(y),
    lambda w, y: w.jit.vmap(grad(lambda row: (row @ w.model[0].weight).sin().sum()))(y),
    lambda w, y: slope(lambda z: slope(lambda u: (u @ w.model[0].weight).sin(), z), y),
    lambda w, y: checkpoint(lambda z: F.linear(z, w.model[0].weight).sin(), y, use_reentrant=False),
    lambda w, y: checkpoint(lambda z: F.layer_norm(w.model(z), [3]), y, use_reentrant=False),
    *(seeded_twice, draws, counts, keeps, logs, hooks_its_gradient),
    *(retains, writes_a, rebinds_b, writes_rows),
]


def add_hook(w, rng):
    factor, layer = rng.choice([2.0, -1.0]), rng.choice([w.model[0], w.model[1], w.centre])
    w.hooks.append(layer.register_forward_hook(lambda module, inputs, output: output * factor))


def overlap(w, rng):
    base, start = w.new(6), rng.randrange(4)
    w.a, w.b = base[:, :3], base[:, start : start + 3]


def cast(w, rng):
    w.dtype = torch.float64 if w.dtype == torch.float32 else torch.float32
    w.modules.to(w.dtype)
    w.a, w.b, w.kept = w.a.to(w.dtype), w.b.to(w.dtype), None


def distribute(w, rng):
    if isinstance(w.a, vmesh.ShardedTensor):
        vmesh.distribute_module(w.model, w.a.mesh, {"0.weight": [S0]})


def step_optimiser(w, rng):
    w.optimiser.step()
    w.optimiser.zero_grad()


CHANGES = [
    lambda w, rng: w.options.update(scale=rng.choice([0.5, 1.5, 2.0, -1, 3])),
    lambda w, rng: w.options.update(shift=rng.randrange(3)),
    lambda w, rng: setattr(w.model[1], "negative_slope", rng.random()),
    lambda w, rng: setattr(w.model[2], "p", rng.choice([0.0, 1.0])),
    lambda w, rng: setattr(w.centre, "momentum", rng.random()),
    lambda w, rng: setattr(w.norm, "momentum", rng.random()),
    lambda w, rng: w.modules.train(rng.random() < 0.5),
    lambda w, rng: w.model[0].requires_grad_(rng.random() < 0.5),
    lambda w, rng: setattr(w, "is_grad_enabled", not w.is_grad_enabled),
    lambda w, rng: w.hooks and w.hooks.pop().remove(),
    lambda w, rng: setattr(w, rng.choice("ab"), w.new()),
    lambda w, rng: setattr(w, "b", rng.choice([w.a, w.a.detach()])),
    lambda w, rng: setattr(w, "a", w.new().t().contiguous().t()),
    lambda w, rng: setattr(w.model[0].weight, "data", w.model[0].weight.data * 0.5),
    lambda w, rng: w.a.mul_(0.5),
    lambda w, rng: w.result is not None and w.result.detach()[0].zero_(),
    lambda w, rng: w.log.clear(),
    lambda w, rng: torch.manual_seed(rng.randrange(2) + 5),
    lambda w, rng: w.generator.manual_seed(rng.randrange(2) + 7),
    *(add_hook, overlap, cast, distribute, step_optimiser),
]


def play(seed, jit):
    """Yields what is to be seen after each step, and for a call that fails, the error."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    w = World(jit, rng.choice([None, None, S0, S0, S1, R]))
    statements = rng.choices(STATEMENTS, k=rng.choice([1, 2, 2, 3]))

    def function(y):
        for statement in statements:
            y = statement(w, y)
        return y

    def call(w, rng):
        with torch.set_grad_enabled(w.is_grad_enabled):
            w.result = step(w.a)

    def backward(w, rng):
        if w.result.requires_grad:
            w.result.square().mean().backward()

    step = jit(function)
    for _ in range(4):
        for action in [call, *[backward] * (rng.random() < 0.4), *rng.sample(CHANGES, 2)]:
            try:
                action(w, rng)
            except RuntimeError as error:
                yield error, w.observe()[0]
                return
            seen, noise = w.observe()
            w.earlier_noise.append(noise)
            yield None, seen


def check(seed):
    """Returns whether the sequence ran to its end."""
    expected, before = list(play(seed, Eager())), None
    for step, (error, seen) in enumerate(play(seed, Compiling())):
        eager_error, want = expected[step]
        if eager_error:
            return False
        if isinstance(error, vmesh.CompileError):
            if before:
                assert_same_snapshot(seen, before, f"seed {seed}, after the refusal: {error}")
            return False
        if error:
            raise AssertionError(f"seed {seed}, step {step}") from error
        assert_same_snapshot(seen, want, f"seed {seed}, step {step}", tolerance=2e-3)
        before = seen
    return True


@pytest.mark.parametrize("first", range(FIRST, LAST, SEEDS_PER_TEST))
def test_sequences(first, record_property):
    with warnings.catch_warnings(action="ignore"):
        finished = sum(map(check, range(first, first + SEEDS_PER_TEST)))
    record_property("finished", finished)
    assert finished >= SEEDS_PER_TEST * 0.6
