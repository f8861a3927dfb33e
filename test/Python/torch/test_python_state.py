"""Each call of a compiled function reads and writes Python's state as an eager call would.

A *script* takes `jit`, which is vmesh's or does nothing, and yields all that it observes.
"""

import collections
import contextvars
import copy
import dataclasses
import functools
import itertools
import math
import os
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sharded import compare_with_eager
from torch import nn

X = torch.linspace(-1, 2, 12).view(4, 3)
SCALE = 1.0
SETTINGS = {"scale": 1.0, "history": []}
SCRIPTS = {}


def script(traces=None):
    """`traces` is the most that the script's function may take."""

    def register(function):
        SCRIPTS[function.__name__] = function, traces
        return function

    return register


# Reads.


@script()
def pytorch_s_flags(jit):
    def scale(x):
        factor = 2 if torch.are_deterministic_algorithms_enabled() else 3
        torch.use_deterministic_algorithms(False)
        return x * factor

    step = jit(scale)
    for is_on in (True, False, True, True):
        torch.use_deterministic_algorithms(is_on)
        yield step(X), torch.are_deterministic_algorithms_enabled()


@script()
def a_cached_function_whose_cache_is_cleared(jit):
    options = {"scale": 2.0}
    number, table = functools.cache(lambda: options["scale"]), functools.lru_cache(torch.ones)
    step = jit(lambda x: x * number() * table(3))
    for options["scale"] in (2.0, 3.0, 4.0, 5.0):
        if options["scale"] != 4:
            number.cache_clear()
        yield number(), step(X), step(X)


@script()
def a_held_tensor_that_is_wrapped_again(jit):
    holder = types.SimpleNamespace()
    steps = (
        jit(lambda: nn.Parameter(holder.w) * 2),
        jit(lambda: holder.w.as_subclass(torch.Tensor) * 2),
    )
    for holder.w in (X, X + 1, X + 2):
        yield [step() for step in steps]


@script()
def the_cache_of_parametrizations(jit):
    layer = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3))
    step = jit(layer)
    for _ in range(2):
        yield step(X)
        with nn.utils.parametrize.cached():
            yield step(X), step(X), layer(X), layer.weight


@script(traces=2)
def the_gradient_at_a_bound_that_changes(jit):
    step = jit(lambda x, low: x.clamp(min=low) + x.clamp_max(low) * 2)
    for low in (0.0, 1.0, 2.0):
        x = torch.arange(4.0, requires_grad=True)
        yield torch.autograd.grad(step(x, low).sum(), x)


@script()
def attributes_of_tensors(jit):
    def tag(x):
        y = x.sin()
        x.seen, y.extra = True, x.cos()
        return y

    step = jit(tag)
    for x in (X + 1, X + 2):
        yield step(x).extra, x.seen


@script()
def a_compiled_module_beside_its_module(jit):
    model = nn.Module()
    model.net = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    vars(model)["fast"] = fast = jit(model.net)
    fast(X).sum().backward()
    yield fast.state_dict(), {name: x.grad for name, x in fast.named_parameters()}
    twin = copy.deepcopy(model)
    assert twin.fast.double().eval() is twin.fast
    yield twin.fast(X.double()), twin.net.training, fast(X)


@script(traces=2)
def a_cache_that_others_use_too(jit):
    scale = functools.lru_cache(lambda n: n**-0.5)
    draw = functools.lru_cache(
        lambda n: types.SimpleNamespace(w=torch.randn(n), total=torch.zeros(()))
    )
    step = jit(lambda x: x.sum(1) * draw(len(x)).w * scale(len(x)) + draw(len(x)).total.add_(1))
    for turn in range(6):
        yield step(X[turn % 2 :]), draw(turn + 5).w, draw(4).total


@script(traces=1)
def flags_that_are_put_back(jit):
    def double(x):
        with torch.backends.cudnn.flags(enabled=False):
            return x * 2

    step = jit(double)
    for _ in range(3):
        yield step(X), torch.backends.cudnn.enabled


@script()
def what_another_thread_writes_meanwhile(jit):
    options, buffer = {"scale": 2.0, "frames": 0}, nn.Identity()
    buffer.size, asked, done = 0, threading.Semaphore(0), threading.Semaphore(0)

    def act():
        asked.acquire()
        buffer.size, options["frames"] = 1, 1
        done.release()

    def mean(x):
        y = buffer(x) * options.get("scale") / x.size(0)
        if actor.is_alive():
            asked.release()
            done.acquire()
        return y

    (actor := threading.Thread(target=act)).start()
    yield jit(mean)(X), buffer.size, options


def scaled_globally(x):
    return x * SCALE


@script(traces=2)
def a_global_of_another_function(jit):
    global SCALE
    step = jit(lambda x: scaled_globally(x) + 1)
    for scale in (1.0, 0.5, -2.0, math.inf, 1.0):
        SCALE = scale
        yield step(X)


@script(traces=2)
def a_schedule_that_the_function_computes(jit):
    count, betas = 0, (0.9, 0.99)

    def update(w):
        rate = 0.1 * (1 + math.cos(count / 3)) * np.sqrt(1 - betas[1] ** (count + 1))
        w.sub_(w.sin(), alpha=min(rate, 5.0))
        w.mul_(betas[0]).clamp_(max=1.5 - rate)
        return torch.arange(3) + count, torch.full((2,), rate), w > rate, rate

    step, w = jit(update), X.clone()
    for count in range(6):
        betas = (0.9 - count / 100, 0.99)
        yield step(w), w.clone()


@script(traces=8)
def a_number_keeps_the_dtypes_of_a_python_number(jit):
    step = jit(lambda x, a: (x * a, a - x, x / a, x.sum() * a, torch.tensor(a), x.clone().fill_(a)))
    for dtype in (torch.bfloat16, torch.int32, torch.float64):
        for a in (2.5, 70001.25, 3.0):
            yield step(X.to(dtype), a if dtype != torch.int32 else a % 7)


@script(traces=3)
def a_branch_on_a_number(jit):
    step = jit(lambda x, n: x * n if n % 3 == 0 else x - n)
    for n in range(9):
        yield step(X, n)


@script()
def numbers_whose_values_python_needs(jit):
    def function(x, n, p):
        kind = 2 if type(p) is float else 3
        return x[:n].repeat(n, 1) * kind, f"{p:.2f}", [0] * n, F.threshold(x, p, 0), {n: p}

    step = jit(function)
    for n, p in ((1, 0.5), (2, 0.25), (3, 1), (2, 0.5), (1, -0.0), (1, 0.0)):
        yield step(X, n, p)


@script(traces=1)
def a_variable_that_names_another_tensor(jit):
    state, step = {}, jit(lambda x: x * w + state["b"][0])
    for _ in range(3):
        w, state["b"] = torch.randn(3), [torch.randn(3)]
        yield step(X)


@script(traces=1)
def what_is_not_read_does_not_matter(jit):
    trainer = types.SimpleNamespace(layer=nn.Linear(3, 2), losses=[])
    trainer.layer.notes = []
    step = jit(lambda x: trainer.layer(x) * SETTINGS["scale"])
    for n in range(3):
        for log in (trainer.losses, trainer.layer.notes, SETTINGS["history"]):
            log.append(n)
        yield step(X)


@script(traces=1)
def new_objects_as_arguments(jit):
    @dataclasses.dataclass(slots=True)
    class Batch:
        x: torch.Tensor
        parts: collections.UserDict

    step = jit(lambda batch, f: f(batch.x) + batch.parts["y"])
    for _ in range(3):
        shift = torch.randn(3)
        batch = Batch(torch.randn(4, 3), collections.UserDict(y=torch.randn(3)))
        yield step(batch, lambda x: x + shift)  # noqa: B023


@script()
def every_kind_of_holder(jit):
    class Base:
        shared = 1

        @property
        def doubled(self):
            return 2 * self.shared

        def __call__(self, x):
            return x + self.doubled + getattr(self, f"extra_{1}", 0)

    class Derived(Base):
        pass

    def defaulted(x, table=[1]):  # noqa: B006
        return x * table[0]

    holder, local, variable = Derived(), threading.local(), contextvars.ContextVar("v", default=1)
    local.n, array, members, queue = 1, np.ones(3, np.float32), {1}, collections.deque([1])
    weak, bound, module = (
        weakref.ref(holder),
        functools.partial(torch.add, alpha=1),
        types.ModuleType("m"),
    )
    module.n = defaulted.n = 1

    def function(x):
        y = defaulted(weak()(x)) * local.n + variable.get() + torch.from_numpy(array) + len(members)
        return bound(y, queue[-1]) * getattr(module, "N".lower()) + defaulted.n * int(
            os.getenv("VMESH_N", "1")
        )

    step = jit(function)
    for change in (
        lambda: None,
        lambda: setattr(Base, "shared", 2),
        lambda: setattr(Derived, "shared", 3),
        lambda: setattr(holder, "shared", 4),
        lambda: setattr(holder, "extra_1", 5),
        lambda: setattr(Derived, "__call__", lambda self, x: -x),
        lambda: defaulted.__defaults__[0].insert(0, 6),
        lambda: setattr(local, "n", 7),
        lambda: variable.set(8),
        lambda: array.fill(9),
        lambda: members.add(2),
        lambda: queue.append(10),
        lambda: bound.keywords.update(alpha=11),
        lambda: setattr(module, "n", 12),
        lambda: setattr(defaulted, "n", 13),
        lambda: os.environ.update(VMESH_N="14"),
        lambda: os.environ.pop("VMESH_N"),
    ):
        change()
        yield step(X)


@script()
def a_module_s_attributes_and_hooks(jit):
    model = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(0.1), nn.Dropout(0.0), nn.LayerNorm(3))
    step, handles = jit(model), []
    hooks = nn.modules.module
    for change in (
        lambda: None,
        lambda: setattr(model[1], "negative_slope", 0.7),
        lambda: setattr(model[3], "eps", 2.0),
        lambda: handles.append(model[0].register_forward_hook(lambda m, x, y: y * 3)),
        lambda: handles.append(model.register_forward_pre_hook(lambda m, x: x[0].cos())),
        lambda: handles.pop(0).remove(),
        lambda: handles.append(hooks.register_module_forward_hook(lambda m, x, y: y + 1)),
        lambda: handles.pop().remove(),
        lambda: setattr(model[1], "forward", torch.sin),
        lambda: nn.utils.parametrize.register_parametrization(model[0], "weight", nn.Tanh()),
        lambda: model.append(nn.Tanh()),
        lambda: setattr(model[2], "p", 1.0),
    ):
        change()
        yield step(X)


@script()
def two_objects_become_one(jit):
    def function(x, first, second):
        first.n = 5
        return x * second.n

    step = jit(function)
    one, other = types.SimpleNamespace(n=1), types.SimpleNamespace(n=1)
    yield step(X, one, other)
    yield step(X, other, other)


@script()
def state_that_is_hidden(jit):
    counter, source = itertools.count(), (torch.full((3,), float(n)) for n in range(9))
    start = time.time()
    steps = [
        jit(lambda x: x * next(counter)),
        jit(lambda x: x + next(source)),
        jit(lambda x: x * (time.time() > start)),
    ]
    for _ in range(3):
        yield [step(X) for step in steps]
        start += 1000


@script()
def a_setting_that_the_function_changes(jit):
    def freeze(x):
        torch.set_grad_enabled(False)
        return x + torch.ones(3)

    step = jit(freeze)
    for _ in range(2):
        with torch.enable_grad():
            yield step(X), torch.is_grad_enabled()


# Writes.


@script(traces=2)
def counters_and_logs(jit):
    calls, log, totals = 0, [], collections.defaultdict(int, n=0)

    def function(x):
        nonlocal calls
        calls += 1
        totals["n"] += len(x)
        log.append({"loss": x.sum() * calls, "call": calls})
        return x

    step = jit(function)
    for _ in range(5):
        step(torch.randn(4, 3))
        yield calls, dict(totals), list(log)


@script(traces=3)
def a_module_that_keeps_state(jit):
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.state, self.steps = nn.Linear(3, 3), None, 0
            self.register_buffer("mean", torch.zeros(3))

        def forward(self, x):
            h, c = self.state or (x, x)
            self.state = (self.linear(h).tanh(), c + x)
            self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
            self.steps += 1
            return self.state[0] - self.mean

    cell = Cell()
    step = jit(cell)
    outputs = [step(torch.randn(4, 3)) for _ in range(5)]
    yield outputs, cell.state, cell.steps, cell.state_dict()
    yield torch.autograd.grad(outputs[-1].sum(), cell.linear.weight)
    yield cell(X), copy.deepcopy(cell.mean)


@script()
def an_assignment_that_at_first_changes_nothing(jit):
    flags = types.SimpleNamespace(is_dirty=True, n=0)

    def function(x):
        flags.is_dirty, flags.n = True, 0
        return x

    step = jit(function)
    for n in range(4):
        step(X)
        yield dict(vars(flags))
        flags.is_dirty, flags.n = False, n


@script()
def containers_among_the_arguments(jit):
    def function(batch, weights, seen):
        labels = batch.pop("labels")
        weights[0] = weights[0] - labels.mean()
        weights.reverse()
        seen.add("x")
        return batch

    step, weights = jit(function), [torch.ones(3), torch.zeros(3)]
    for _ in range(3):
        batch, seen = {"x": torch.randn(3), "labels": torch.randn(3)}, set()
        yield step(batch, weights, seen) is batch, batch, list(weights), sorted(seen)


@script()
def results_of_any_class(jit):
    class Result:
        def __init__(self, y):
            self.y, self.me, self.later = y, self, lambda: y + 1

    step = jit(lambda x: Result(x.sin()))
    results = [step(torch.randn(3)) for _ in range(2)]
    yield [(r.y, r.me is r, r.later()) for r in results]


@script(traces=2)
def hooks_that_collect_activations_and_gradients(jit):
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1))
    seen, gradients, total = {}, [], torch.zeros(3)

    def keep(module, inputs, output):
        seen[module] = output
        output.register_hook(gradients.append)
        output.register_hook(lambda g: g * 2)

    def add_up(module, inputs, outputs):
        total.add_(outputs[0].sum(0))

    model[0].register_forward_hook(keep)
    model[1].register_full_backward_hook(add_up)
    step = jit(model)
    for _ in range(3):
        step(torch.randn(4, 3)).sum().backward()
        yield seen[model[0]], list(gradients), total.clone(), model[0].weight.grad.clone()


@script(traces=2)
def a_backward_that_reads_state(jit):
    options = {"late": 1.0}

    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, alpha, options):
            ctx.alpha, ctx.options = alpha, options
            return x.view_as(x)

        @staticmethod
        def backward(ctx, g):
            return -ctx.alpha * g * SCALE + ctx.options["late"], None, None

    global SCALE
    step, x = (
        jit(lambda x, alpha: Reverse.apply(x.sin(), alpha, options)),
        X.clone().requires_grad_(),
    )
    for alpha in (0.1, 0.2, 0.3, 0.4):
        y = step(x, alpha)
        SCALE, options["late"] = 1 + alpha, 5 * alpha
        yield torch.autograd.grad(y.sum(), x)


@script()
def caches(jit):
    @functools.cache
    def mask(n):
        return torch.ones(n, n).tril()

    class Positions(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None or len(self.table) < len(x):
                self.table = torch.arange(len(x)).float()
            return (x @ mask(3)) + self.table[: len(x), None]

    model = Positions()
    step = jit(model)
    for rows in (2, 2, 4, 3):
        yield step(X[:rows]), model.table, model(X[:rows])


@script()
def the_last_example_is_what_a_loop_leaves(jit):
    layer = nn.Identity()

    def function(row):
        layer.last = row.sin()
        return layer.last + 1

    step = jit(jit.vmap(function))
    for _ in range(2):
        yield step(torch.randn(4, 3)), layer.last


@script()
def a_scripted_module(jit):
    with warnings.catch_warnings(action="ignore"):
        model = torch.jit.script(nn.Sequential(nn.Linear(3, 3), nn.Dropout(1.0)))
    step = jit(model)
    for is_training in (False, True):
        model.train(is_training)
        yield step(X)


@pytest.mark.filterwarnings("ignore::vmesh.RecompileWarning")
@pytest.mark.parametrize("name", SCRIPTS)
def test_as_in_eager_pytorch(name):
    function, most_traces = SCRIPTS[name]
    compiled = compare_with_eager(function)
    if most_traces:
        assert len(compiled[0].recompilations) < most_traces, compiled[0].recompilations
