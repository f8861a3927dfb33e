import math

import pytest
import torch
from against_eager import check

import vmesh

# PyTorch's vectorised fmod gives NaN if the quotient overflows, so none of the finite ones does.
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0, 8.0, 1e-17, -1e-4, 1e20, 89.0, -89.0, 1e3]
EDGES = torch.tensor([*EDGES, math.inf, -math.inf, math.nan])


def by_name(names, module=torch):
    return lambda *args: {name: getattr(module, name)(*args) for name in names.split()}


def test_elementary_functions_keep_their_relative_precision():
    names = "asin acos atan asinh acosh atanh log2 log10 exp2 frac trunc sign angle"
    check(by_name(names), EDGES, dims=[0], rtol=2e-5, atol=0)
    # At 89 some of PyTorch's kernels for f32 overflow too soon.
    for function in (torch.sinh, torch.cosh):
        got, want = vmesh.jit(function)(EDGES), function(EDGES.double()).float()
        torch.testing.assert_close(got, want, rtol=2e-5, atol=0, equal_nan=True)


def test_logarithms_of_powers_are_whole():
    powers = torch.arange(10.0)
    check(lambda x, y: (x.log2(), y.log10()), 2 ** (3 * powers), 10**powers, rtol=0, atol=0)


def test_special_functions():
    x = torch.cat([EDGES, torch.linspace(-13.3, 13.1, 50)])
    names = "gammaln digamma erfc erfcx log_ndtr i0 i0e i1 i1e"
    check(by_name(names, torch.special), x, rtol=2e-5, atol=1e-37)
    check(lambda x: torch.polygamma(1, x), torch.linspace(-13.3, 13.1, 50))


def test_every_pair_of_edge_values():
    names = "fmod remainder floor_divide fmax fmin maximum hypot logaddexp atan2 pow xlogy"
    check(by_name(names), EDGES[:, None], EDGES, dims=[0, None], rtol=2e-5, atol=1e-30)


def test_remainders_are_exact():
    x, y = torch.randn(40) * 10.0 ** torch.arange(-3, 37), torch.randn(40)
    check(lambda x, y: (x % y, x.fmod(0.3), x % -7, y // 0.1), x, y, rtol=0, atol=0)


def test_signs_of_zero():
    def signs(x):
        results = x, x.abs(), x.trunc(), x.fmod(1), x // 3, torch.ones_like(x).copysign(x)
        return [each.signbit() for each in results]

    check(signs, torch.tensor([0.0, -0.0, -0.5, -2.0, 2.0]))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64])
def test_integers(dtype):
    def arithmetic(x, y):
        quotients = x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x / y
        bits = x << 2, x >> 1, x & y, x | 5, x ^ y, ~x
        return quotients, bits, x**3, x**y, 2**y, x.add(y, alpha=3), -x, x.sign(), x.clamp(1, 5)

    x, y = torch.tensor([-128, -7, -1, 0, 1, 6, 127]), torch.tensor([-3, -2, 1, 2, 5, 70])
    check(arithmetic, x[:, None].to(dtype), y.to(dtype), dims=[0, None])


def test_booleans():
    def logic(x, y):
        return (
            x + y,
            x * y,
            x > y,
            ~x,
            x.logical_xor(y * 2.5),
            x.sum(),
            x.cumsum(0),
            x.amax(),
            x + 1,
        )

    check(logic, torch.tensor([[True], [False]]), torch.tensor([True, False]), dims=[0, None])


def test_promotion():
    def mixed(half, whole, scalar):
        sums = half + whole, half * scalar, whole * scalar, whole + 0.5, scalar + 1, half * 1e-3
        tests = whole > 2.5, whole == scalar, half == 0.1, half < scalar, half >= whole
        return sums, tests, torch.where(whole > 1, half, 2), whole.sqrt(), torch.cat([half, whole])

    half = torch.tensor([0.1, 3.0, 300.0], dtype=torch.bfloat16)
    whole, scalar = torch.tensor([1, 3, 301], dtype=torch.int32), torch.tensor(3.001).double()
    check(mixed, half, whole, scalar, dims=[0, 0, None], rtol=1e-6, atol=0)


def test_complex_numbers():
    def rotate(x, angle):
        z = torch.view_as_complex(x) * torch.polar(torch.ones_like(angle), angle)
        parts = torch.view_as_real(z), z.abs(), z.angle(), z.conj().imag
        return parts, (z + 1j).exp() / z, z.sum(0), z @ z.mH, z**2, z == z.conj()

    check(rotate, torch.randn(5, 4, 2), torch.randn(4), dims=[0, None])


def test_fourier_transforms():
    def transforms(x):
        z = torch.fft.rfft2(x, norm="ortho")
        return z, torch.fft.fft(x, dim=0), torch.fft.ifft(z), torch.fft.irfft2(z * z, s=(5, 7))

    check(transforms, torch.randn(5, 6), dims=[1])


def test_factories():
    def made(x):
        ranges = torch.arange(7, -5, -3), torch.arange(0.5, 2, 0.25), torch.linspace(-1, 2, 7)
        fills = x.new_full((2,), -math.inf), torch.full((2,), 2**63 - 1), torch.eye(2, 3).bool()
        return [x.sum().to(y.dtype) + y for y in (*ranges, *fills, torch.tril_indices(3, 4, 1))]

    check(made, torch.zeros(2))
