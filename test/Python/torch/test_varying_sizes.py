"""One trace and a few programs serve many sizes, and their padding shows in no result."""

import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, assert_close, compare_with_eager, loop, put, refused
from torch import nn
from torch.func import grad

import vmesh

SIZES = [(3, 6), (4, 9), (5, 7), (2, 11), (7, 4), (6, 13), (3, 5), (5, 12)]
WEIGHT, KERNEL, TABLE = (
    torch.eye(4).cumsum(0).sin(),
    torch.arange(48.0).view(4, 4, 3).cos(),
    torch.arange(256.0).view(64, 4).sin(),
)


def heads(x):
    return x.unflatten(2, (2, 2)).transpose(1, 2)


def labels(x):
    return x.argmax(2)


def written(x):
    y = x.clone()
    y[:, -2:] = x[:, :2]
    y[-1] = 3
    return y


# Each takes a tensor of [batch, length, 4]. Its logarithm makes the padding infinite.
FUNCTIONS = {
    "sums": lambda x: x.log().sum(1) + x.log().mean() + x.log().logsumexp((0, 1)) + x.prod(1),
    "extremes": lambda x: (
        (-x).amax(1) + x.amin((0, 1)) + (-x).max(1)[0] + x.argmin(1) + (x > 0).all()
    ),
    "moments": lambda x: x.var(1) + x.std() + x.log().norm(dim=(0, 1)),
    "softmax": lambda x: x.softmax(1).square() + x.log_softmax(0),
    "linear": lambda x: F.layer_norm(x.log() @ WEIGHT, (4,)).mT @ x.log(),
    "merged": lambda x: (
        x.flatten(0, 1).log().softmax(0).view_as(x) + x.transpose(0, 1).flatten(0, 1).mean(0)
    ),
    "flat": lambda x: x.flatten().cumsum(0).view(x.shape[1], -1),
    "both orders": lambda x: x.flatten(0, 1) * x.transpose(0, 1).flatten(0, 1),
    "slices": lambda x: x[:, 1:] * x[:, :-1] + x[:, -1:] + x[-1, -2],
    "writes": written,
    "joins": lambda x: torch.cat([x, x[:, :1], 2 * x], 1).flip(1).roll(2, 1).repeat(2, 1, 1),
    "pads": lambda x: F.pad(x.log(), (0, 0, 1, 2), value=5).cumsum(1),
    "positions": lambda x: (x @ x.mT).tril() @ TABLE[torch.arange(x.shape[1])] / x.shape[1],
    "numbers": lambda x: x * len(x) + x.numel() if isinstance(x.shape[1], int) else x,
    "lookups": lambda x: (
        F.embedding(labels(x), x[0, :4]) + x[:, labels(x)[0] - 2] + x.gather(1, (x * 2).long())
    ),
    "loss": lambda x: (
        F.cross_entropy(x.log().flatten(0, 1), labels(x).flatten()) + F.mse_loss(x, x.sin())
    ),
    "convolution": lambda x: F.conv1d(x.log().mT, KERNEL, padding=1, stride=2),
    "batch norm": lambda x: F.batch_norm(x.log().mT, None, None, training=True).sin(),
    "attention": lambda x: F.scaled_dot_product_attention(*[heads(x.log())] * 3),
    "causal": lambda x: F.scaled_dot_product_attention(*[heads(x.log())] * 3, is_causal=True),
    "masked": lambda x: F.scaled_dot_product_attention(
        *[heads(x)] * 3, (x @ x.mT).log()[:, None].detach()
    ),
}


def batches():
    return [torch.rand(batch, length, 4) + 0.5 for batch, length in SIZES]


def with_gradient(function):
    return lambda x: (function(x), grad(lambda x: function(x).sin().sum())(x))


@pytest.mark.parametrize(("number", "name"), list(enumerate(FUNCTIONS)))
def test_padding_is_never_seen(number, name):
    function = with_gradient(FUNCTIONS[name])
    compiled, place = (
        vmesh.jit(function),
        [lambda x: x, lambda x: put(x, S0), lambda x: put(x, S1)][number % 3],
    )
    for x in batches():
        assert_close(compiled(place(x)), function(x), 1e-3)
    assert len(compiled.recompilations) <= 3, compiled.recompilations


@pytest.mark.parametrize("name", ["linear", "loss", "causal", "slices"])
def test_a_backward_outside(name):
    def script(jit):
        function = jit(lambda x: FUNCTIONS[name](x).sin())
        for x in batches():
            x = jit.put(x.requires_grad_(), S0)
            function(x).sum().backward()
            yield x.grad

    [function] = compare_with_eager(script)
    assert len(function.recompilations) <= 3


def test_padded_examples_add_nothing_and_their_gradients_are_not_built():
    layer = nn.Linear(4, 512)
    model = nn.Sequential(layer, nn.Tanh(), nn.Linear(512, 512))
    weights = {name: x.detach() for name, x in model.named_parameters()}

    def loss(weights, x):
        assert x.min() > 0
        return torch.func.functional_call(model, weights, x.log()).square().mean()

    def clipped(x):
        parts = grad(loss)(weights, x)
        norm = sum(part.square().sum() for part in parts.values()).sqrt()
        return {name: part / norm.clamp(min=1) for name, part in parts.items()}

    def total(mapped):
        return lambda x: {name: each.sum(0) for name, each in mapped(x).items()}

    function = vmesh.jit(total(vmesh.vmap(clipped)))
    for x in batches():
        assert_close(function(x), total(lambda x: loop(clipped, x))(x))
    assert len(function.recompilations) <= 3
    assert function.mlir("batched", x).count("factored_sum") or "x512x512xf32" not in function.mlir(
        "spmd", x
    )


def test_random_values_are_those_of_the_real_shape():
    def noisy(x):
        return (
            F.dropout(x)
            + torch.randn_like(x)
            + F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
        )

    general = vmesh.jit(noisy)
    for x in batches()[:5]:
        results = [
            (torch.manual_seed(1), function(x))[1] for function in (general, vmesh.jit(noisy))
        ]
        assert_close(*results)
    assert len(general.recompilations) == 2


def test_python_sees_the_real_sizes():
    def script(jit):
        seen, last = {"tokens": 0}, {}

        @jit
        def count(x):
            seen["tokens"] += x.shape[0] * x.shape[1]
            last["shape"] = x.shape
            return (x.sum(1) if x.shape[1] > 8 else x[:, -1]), x[:, 1:], x.shape[1] / 2

        for x in batches() * 2:
            yield count(x), seen["tokens"], tuple(last["shape"])

    [count] = compare_with_eager(script)
    assert len(count.recompilations) <= 4


def test_an_index_into_the_padding_is_out_of_range():
    function = vmesh.jit(lambda x, n: x[:, n])  # here
    for x in batches():
        assert_close(function(x, torch.tensor([-1, 0])), x[:, [-1, 0]])
    with refused("out of range"):
        function(x, torch.tensor([x.shape[1], 0]))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.sort(1)[0], "cannot pad sort"),
        (
            lambda x: sum(x[:, n] for n in range(x.shape[1])) * math.sqrt(x.shape[0]),
            "sizes.py:[0-9]+ needs the value",
        ),
        (lambda x: x.mul_(2), "written cannot be padded"),
    ],
)
def test_what_cannot_be_padded_is_compiled_for_each_size_and_says_why(function, reason):
    compiled = vmesh.jit(function)
    with pytest.warns(vmesh.RecompileWarning, match=reason):  # noqa: PT031
        for x in batches():
            assert_close(compiled(x.clone()), function(x))


def test_a_size_that_keeps_coming_gets_a_closer_program():
    function = vmesh.jit(lambda x: (x @ x.T).cumsum(0).sum(1)[-1])
    with warnings.catch_warnings(action="error"):
        for rows in (300, 400, 500):
            function(torch.ones(rows, 256))
        x = torch.ones(70, 256)
        before = function.explain(x).temporary_bytes
        assert all(function(x) == 70 * 70 * 256 for _ in range(100))
    assert function.explain(x).temporary_bytes < before / 4


def put_rows(x):
    rows = torch.arange(x.shape[1]) % 4
    return torch.zeros(4, 4).index_put((rows,), x[0, 0], accumulate=True)


# Each has a size in a place where the padded one would give other values.
NEEDS_REAL_SIZES = {
    "interpolate": lambda x: F.interpolate(x[:2, :3].mT, size=x.shape[1], mode="linear"),
    "adaptive pool": lambda x: F.adaptive_avg_pool2d(x[:2, :3], (x.shape[1], 2)),
    "smooth l1": lambda x: F.smooth_l1_loss(x, x.detach().cos()),
    "soft margin": lambda x: F.soft_margin_loss(x, x.detach().cos().sign()),
    "one row for all indices": put_rows,
    "top k": lambda x: TABLE.topk(x.shape[1], 0)[0] * x[0],
    "diagonal": lambda x: TABLE[:, :1].expand(64, 64).diagonal(x.shape[1])[:3] * x.sum(),
    "gaussian": lambda x: F.gaussian_nll_loss(x, x.cos(), x.square()),
    "text": lambda x: x * len(f"{x.shape[1]!r}"),
    "rounded": lambda x: x * round(x.shape[1] / 7, 1) + x.shape[1] % 2.5,
}


@pytest.mark.filterwarnings("ignore::vmesh.RecompileWarning")
@pytest.mark.parametrize("name", NEEDS_REAL_SIZES)
def test_a_size_that_is_more_than_a_shape(name):
    function = with_gradient(NEEDS_REAL_SIZES[name])
    compiled = vmesh.jit(function)
    for x in batches()[:6]:
        assert_close(compiled(x), function(x), 1e-3)


@pytest.mark.filterwarnings("ignore::vmesh.RecompileWarning")
def test_a_backward_that_branches_on_a_size():
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.sin()

        @staticmethod
        def backward(ctx, gradient):
            return gradient * (2 if gradient.shape[1] > 8 else 3)

    def script(jit):
        function = jit(Scaled.apply)
        with torch.no_grad():
            yield from map(function, batches())
        for x in batches():
            function(x.requires_grad_()).sum().backward()
            yield x.grad

    compare_with_eager(script)
