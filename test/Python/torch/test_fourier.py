"""Fourier transforms of any length are native, and each example's is its own."""

import pytest
import torch
from sharded import S0, loop, put, whole
from torch import fft

import vmesh


def transforms(x):
    z, n = torch.complex(x, x.flip(0)), len(x)
    return [
        fft.rfft(x, dim=0),
        fft.rfft(x.T, n=n + 2),
        fft.ihfft(x.T),
        fft.fft(x.T),
        fft.ifft(z, dim=0),
        fft.fft(z.T, norm="ortho"),
        fft.irfft(z[: n // 2 + 1].T, n=n),
    ]


# Each radix, a long factor, a prime past those, and lengths that are done in two steps.
@pytest.mark.parametrize("length", [1, 2, 30, 77, 254, 257, 512, 9000])
def test_a_length(length):
    dtype = torch.float64 if length % 3 == 0 else torch.float32
    x, function = torch.randn(3, length, 19, dtype=dtype), vmesh.jit(vmesh.vmap(transforms))
    assert not function.explain(put(x, S0)).fallbacks
    for got, want in zip(whole(function(put(x, S0))), loop(transforms, x), strict=True):
        assert (got - want).norm() <= 16 * torch.finfo(dtype).eps * want.norm()


def test_lines_that_share_a_vector_do_not_mix():
    x = torch.randn(20, 64)
    x[1], x[2] = torch.nan, 1e30
    torch.testing.assert_close(vmesh.jit(fft.rfft)(x)[3:], fft.rfft(x[3:]))


def test_the_gradient_of_a_spectrum_is_native():
    x = torch.randn(3, 20)
    x[0] = 0
    gradient = torch.func.grad(lambda wave: fft.rfft(wave).abs().sum())
    function = vmesh.jit(vmesh.vmap(gradient))
    assert not function.explain(put(x, S0)).fallbacks
    torch.testing.assert_close(whole(function(put(x, S0))), loop(gradient, x))


def test_frames_in_tiles():
    def power(wave):
        return fft.rfft(wave.unfold(0, 256, 64) * torch.hann_window(256)).abs().sum(0)

    waves = torch.randn(16, 20000)
    torch.testing.assert_close(vmesh.jit(vmesh.vmap(power))(waves), loop(power, waves))
