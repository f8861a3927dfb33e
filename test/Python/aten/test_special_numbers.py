"""Rounding, infinities and NaNs, against eager PyTorch. Over 4 ranks, 8, 7 and 5 elements give
even, uneven and empty shards."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from against_eager import assert_same, check, split, whole

import vmesh

HALVES = [torch.bfloat16, torch.float16]
EXACT = {"rtol": 0, "atol": 0}


def run(function, *arguments):
    return whole(vmesh.jit(function)(*arguments))


# Scatters of f16 and bf16.


def by_element(how, **options):
    return lambda x, ids, new: x.scatter_reduce(0, ids[:, None].expand_as(new), new, how, **options)


def embedding_gradient(x, ids, new):
    return torch.func.vjp(lambda x: F.embedding(ids, x), x)[1](new)[0]


SCATTERS = {
    "sum": by_element("sum"),
    "mean": by_element("mean", include_self=False),
    "prod": by_element("prod"),
    "index_add": lambda x, ids, new: x.index_add(0, ids, new),
    "index_put": lambda x, ids, new: x.index_put((ids,), new, accumulate=True),
    "put": lambda x, ids, new: x.put(ids, new[:, 0], accumulate=True),
    "gradient of index": lambda x, ids, new: torch.func.vjp(lambda x: x[ids], x)[1](new)[0],
    "gradient of embedding": embedding_gradient,
}


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize(("rows", "dims"), [(5, (0, None, None)), (7, (None, 0, 0)), (400_001, ())])
def test_scatters_round_once(dtype, rows, dims):
    def all_of(*arguments):
        return {name: scatter(*arguments) for name, scatter in SCATTERS.items()}

    x, ids = torch.randn(rows, 3).to(dtype), torch.randint(3, (3000,)) * (rows // 2)
    new = (1 + torch.randn(3000, 3) / 100).to(dtype)
    got = run(all_of, *map(split, (x, ids, new), dims or [None] * 3, [4 if dims else 1] * 3))
    want = {name: y.to(dtype) for name, y in all_of(x.double(), ids, new.double()).items()}
    assert_same(got, want, rtol=torch.finfo(dtype).eps, atol=0)


def test_a_mean_whose_total_overflows():
    x, ids, new = torch.zeros(2, 1).half(), torch.zeros(99).long(), torch.full((99, 1), 6e4).half()
    assert run(SCATTERS["mean"], split(x, None), ids, new).tolist() == [[6e4], [0]]


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_an_update_in_place_holds_only_its_rows(dim):
    def add(tables, ids, new):
        vmesh.vmap(lambda table, ids, new: table.index_add_(0, ids, new))(tables, ids, new)

    tables = torch.randint(9, (5, 50_001, 7)).bfloat16()
    ids, new = torch.randint(2, (5, 600)) * 50_000, torch.ones(5, 600, 7).bfloat16()
    want = torch.vmap(lambda x, i, y: x.index_add(0, i, y))(tables.float(), ids, new.float())
    arguments = split(tables, dim, 4), split(ids, None, 4), split(new, None, 4)
    step = vmesh.jit(add)
    assert step.explain(*arguments).temporary_bytes < tables.nbytes / 4 / 2
    step(*arguments)
    assert_same(whole(arguments[0]), want.bfloat16(), **EXACT)


# Long sums.


@pytest.mark.parametrize("size", [1000, 50_001])
def test_a_long_sum_of_equal_terms(size):
    x = torch.full((size, 3), 0.1)
    want = x.double().sum(0).float(), x.double().sum().float()
    assert_same(run(lambda x: (x.sum(0), x.sum()), split(x, None)), want, rtol=1e-6, atol=0)


@pytest.mark.parametrize("size", [4000, 7, 5])
def test_a_split_running_sum_is_rounded_once(size):
    x = torch.randn(40, size).relu()
    x[0, :5] = torch.tensor([1e8, 1, 1, -1e8, 1])
    assert_same(run(lambda x: x.cumsum(1), split(x, 1, 4)), x.cumsum(1), **EXACT)


def test_a_running_sum_of_exponentials_beside_a_large_peak():
    x = torch.randn(9, 37) + 1e4
    x[0, :3], x[1, 5], x[2, 7] = -math.inf, math.inf, math.nan
    check(lambda x: x.logcumsumexp(1) - 1e4, x, dims=[1], rtol=0, atol=5e-4)


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("loss", [F.smooth_l1_loss, F.soft_margin_loss])
def test_a_loss_s_slope_at_nan_and_at_a_wide_margin(loss, reduction):
    slope = torch.func.grad(lambda x, y: loss(x, y, reduction=reduction).sum())
    x, y = torch.tensor([math.nan, 0.5, 15, 20, -9]), torch.tensor([1.0, 1, 1, 1, -1])
    check(slope, x, y, dims=[0, 0], rtol=1e-5, atol=0)


# Moments.


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("size", "dim"), [(1000, None), (1000, 2), (7, 2), (5, 2), (1001, 1)])
def test_constant_data_has_no_variance(dtype, size, dim):
    def moments(x):
        norms = [
            F.layer_norm(x, (size,)),
            F.group_norm(x, x.shape[1]),
            F.instance_norm(x),
            F.batch_norm(x, None, None, training=True),
        ]
        return torch.var_mean(x, 2), x.std(2), norms

    levels = torch.tensor([0.1, -1 / 3, 7e-5, 1234.567, 0, torch.finfo(dtype).max], dtype=dtype)
    x = levels[None, :, None].repeat(1, 1, size)
    (variance, mean), deviation, norms = run(moments, split(x, dim, 4))
    assert torch.equal(mean[0], levels)
    assert not any(each.any() for each in (variance, deviation, *norms))


@pytest.mark.parametrize("dim", [None, 0])
def test_the_variance_of_data_that_differs_in_the_last_bit(dim):
    x = torch.full((1001, 3), 0.1)
    x[:1, 0] = x[:500, 1] = x[:999, 2] = torch.nextafter(x[0, 0], torch.tensor(1.0))
    assert_same(run(lambda x: x.var(0), split(x, dim, 4)), x.double().var(0).float(), atol=0)


# The parts of a sum.


@pytest.mark.parametrize("size", [8, 7, 5])
def test_a_split_sum_meets_zero_and_infinity_whole(size):
    def scalings(x, c, w):
        total = x.sum(1)
        tiny = torch.full_like(c, 1e-38)
        return (
            [total * c, total / c, total * math.inf, total / 0, total / tiny, total[:, None] @ w],
            [(total / c.abs()).sum(), (total * c.exp()).sum(), total / (c > 1).sum()],
        )

    x = torch.zeros(4, size)
    x[:, 0], x[:, -1] = 301, -300
    c, w = torch.tensor([0, -math.inf, 1, 0.5]), torch.tensor([[math.inf, 1]])
    for index in range(9):
        check(
            lambda *xs, index=index: list(itertools.chain(*scalings(*xs)))[index],
            *(x, c.abs() if index == 7 else c, w),
            dims=[1, None, None],
            ranks=4,
        )


@pytest.mark.parametrize(
    "weigh",
    [
        lambda y, c: y / 3,
        lambda y, c: y * (c > 0),
        lambda y, c: y * c.sigmoid(),
        lambda y, c: y * c.softmax(1)[:, :1],
        lambda y, c: y / c.square().sum(1, keepdim=True).clamp(min=1),
    ],
    ids=["number", "mask", "gate", "share", "count"],
)
def test_parts_with_bounded_weights_share_one_all_reduce(weigh):
    def mix(x, v, w, c):
        return (weigh(x @ v, c) + weigh(x @ w, -c)).relu()

    arguments = [torch.randn(shape) / 9 for shape in ((128, 999), (999, 64), (999, 64), (128, 64))]
    report = check(mix, *arguments, dims=[1, 0, 0, None], ranks=2)
    assert [each.nbytes for each in report.collectives] == [128 * 64 * 4]


# Windows.


def spread_by_hand(x, weight, stride, padding, dilation, groups):
    """A transposed convolution that multiplies nothing but elements, one tap at a time."""
    x, weight = x.unflatten(1, (groups, -1)), weight.unflatten(0, (groups, -1))
    reach = [(size - 1) * stride + 1 for size in x.shape[3:]]
    sizes = [each + (k - 1) * dilation for each, k in zip(reach, weight.shape[3:], strict=True)]
    y = x.new_zeros(len(x), groups, weight.shape[2], *sizes)
    for i, j in itertools.product(*map(range, weight.shape[3:])):
        places = y[..., i * dilation :, j * dilation :][..., : reach[0], : reach[1]]
        places[..., ::stride, ::stride] += (x[:, :, :, None] * weight[..., i, j, None, None]).sum(2)
    return y.flatten(1, 2)[..., padding : sizes[0] - padding, padding : sizes[1] - padding]


@pytest.mark.parametrize("groups", [1, 4], ids=["dense", "thin"])
@pytest.mark.parametrize(
    ("stride", "padding", "dilation", "dim"),
    [(1, 0, 1, 2), (1, 1, 2, 3), (2, 0, 1, 2), (2, 3, 1, 0), (3, 1, 2, 3), (4, 0, 1, 1)],
)
def test_an_infinity_stays_in_a_transposed_window(stride, padding, dilation, dim, groups):
    def spread(x, weight):
        return F.conv_transpose2d(x, weight, None, stride, padding, 0, groups, dilation)

    step = vmesh.jit(spread)
    for which, special in itertools.product(range(2), (math.inf, math.nan)):
        arguments = torch.randn(2, 8, 7, 5), torch.randn(8, 5, 3, 2)
        arguments[which][0, 1, 2, 1] = special
        want = spread_by_hand(*arguments, stride, padding, dilation, groups)
        assert_same(whole(step(split(arguments[0], dim, 4), arguments[1])), want)


def test_an_infinite_gradient_stays_in_a_convolutions_window():
    def backward(x, weight, gradient):
        return torch.func.vjp(lambda x: F.conv1d(x, weight, stride=2), x)[1](gradient)

    gradient = torch.randn(2, 6, 5)
    gradient[0, 0, 2] = math.inf
    arguments = torch.randn(2, 3, 12), torch.randn(6, 3, 3), gradient
    check(backward, *(x.double() for x in arguments), dims=[2, None, 2], ranks=4)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_an_infinity_is_not_sampled_from_outside_the_image(mode):
    def sample(x, grid):
        settings = itertools.product(("zeros", "border", "reflection"), (False, True))
        return [F.grid_sample(x, grid, mode, *each) for each in settings]

    x, grid = torch.randn(5, 2, 6, 7), 5 * torch.rand(5, 9, 8, 2) - 2.5
    x[:, 0, 0, 0] = math.inf
    check(sample, x, grid, dims=[0, 0], ranks=4)


# The ends of the range, and signs.


@pytest.mark.parametrize(
    "function",
    [
        torch.exp,
        torch.sigmoid,
        F.softplus,
        F.logsigmoid,
        lambda x: x.exp().log().clamp(min=-200),
        lambda x: torch.stack([x, 0 * x]).softmax(0),
        lambda x: torch.logaddexp(x, 0 * x),
    ],
    ids=["exp", "sigmoid", "softplus", "logsigmoid", "log", "softmax", "logaddexp"],
)
def test_subnormal_results(function):
    x = torch.cat([torch.linspace(-106, -80, 500), torch.linspace(80, 106, 500)])
    check(function, x, dims=[0], rtol=1e-5, atol=2e-45)


STEEP_AT_ZERO = "log log2 log10 log1p expm1 sqrt rsqrt tanh erf erfinv sin sinh asinh atanh"


@pytest.mark.parametrize("name", STEEP_AT_ZERO.split())
def test_subnormal_operands(name):
    check(getattr(torch, name), torch.logspace(-45, -37, 99), dims=[0], rtol=1e-5, atol=3e-45)


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.float64], ids=str)
def test_the_sign_of_nan(dtype):
    def signs(x, ones):
        return x.signbit(), ones.copysign(x), x.copysign(-ones).signbit(), x.abs().signbit()

    magnitudes = torch.tensor([math.nan, math.inf, 0, 2], dtype=dtype).abs()
    x = torch.cat([magnitudes, magnitudes])
    x.view(torch.uint8).view(8, -1)[4:, -1] |= 0x80
    ones, is_negative = torch.ones_like(x), torch.arange(8) >= 4
    want = is_negative, ones.where(~is_negative, -1), ones > 0, ones < 0
    assert_same(run(signs, split(x, 0), split(ones, 0)), want, **EXACT)


@pytest.mark.parametrize(("dtype", "most"), [(torch.float32, 37), (torch.float64, 300)])
def test_log10_is_exact_at_the_powers_of_ten(dtype, most):
    powers = torch.tensor([float(f"1e{n}") for n in range(-most, most + 1)], dtype=dtype)
    assert vmesh.jit(torch.log10)(powers).tolist() == list(range(-most, most + 1))
