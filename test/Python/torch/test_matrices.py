"""Factorisations are native under vmap, and keep LAPACK's conventions."""

import pytest
import torch
from sharded import S0, assert_close, loop, put, whole
from torch import linalg

import vmesh

FUNCTIONS = {
    "cholesky": lambda a: tuple(linalg.cholesky_ex(a @ a.T + torch.eye(5), upper=True)),
    "lu": lambda a: tuple(linalg.lu_factor_ex(a[:, :4])),
    "lu_of_a_singular": lambda a: tuple(linalg.lu_factor_ex(a * (torch.arange(5) != 2))),
    "qr": lambda a: tuple(linalg.qr(a[:3])),
    "qr_with_negative_zeros": lambda a: tuple(linalg.qr(-a.abs() * torch.eye(5).flip(0))),
    "solve": lambda a: linalg.solve_triangular(
        a, a[:2], upper=True, left=False, unitriangular=True
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_matrix_for_each_example(name):
    a = torch.randn(7, 5, 5, dtype=torch.float64)
    got = vmesh.jit(vmesh.vmap(FUNCTIONS[name]))(put(a, S0))
    assert_close(got, loop(FUNCTIONS[name], a), 1e-9)


def test_a_failed_cholesky_says_where_and_stays_finite():
    a = torch.tensor([[[4.0, 2, 0], [2, 1, 0], [0, 0, 3]], [[-1.0, 0, 0], [0, 1, 0], [0, 0, 1]]])
    lower, info = whole(tuple(vmesh.jit(linalg.cholesky_ex)(put(a, S0))))
    assert info.tolist() == [2, 1]
    assert lower.isfinite().all()
    assert lower[0, :, 0].tolist() == [2, 1, 0]


def well_conditioned(a):
    return a.flip(0) * 0.1 + torch.eye(len(a), dtype=a.dtype).roll(1, 0) * len(a) ** 0.5


def positive(a):
    return a @ a.T / len(a) + torch.eye(len(a), dtype=a.dtype)


def through_lu(a, **options):
    return linalg.lu_solve(*linalg.lu_factor(well_conditioned(a)), a, **options)


def everything(a):
    square, factor = well_conditioned(a), linalg.cholesky(positive(a))
    return [
        factor,
        torch.cholesky_solve(a[:, :3], factor),
        torch.cholesky_inverse(factor.T, upper=True),
        *linalg.lu(square[:, 1:]),
        *linalg.lu(square[: len(a) // 2 + 1]),
        *linalg.qr(square[:, : len(a) // 2 + 1]),
        *linalg.qr(square[1:]),
        *linalg.qr(square[:, :2]),
        linalg.inv(square),
        linalg.solve(square, a[0]),
        linalg.solve(square, a[:2], left=False),
        *(through_lu(a, left=left, adjoint=True) for left in (True, False)),
        *linalg.slogdet(square),
        linalg.det(square.T / len(a) ** 0.5),
    ]


@pytest.mark.parametrize(
    ("batch", "size", "dtype"),
    [
        (70, 3, torch.float32),
        (21, 19, torch.float64),
        (5, 37, torch.float32),
        (1, 131, torch.float64),
    ],
)
def test_in_lanes_and_in_blocks(batch, size, dtype):
    a, function = torch.randn(batch, size, size, dtype=dtype), vmesh.jit(vmesh.vmap(everything))
    assert not function.explain(put(a, S0)).fallbacks
    assert_close(function(put(a, S0)), loop(everything, a), 1000 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("turn", [torch.Tensor.contiguous, torch.Tensor.t])
def test_the_gradient_of_a_determinant_in_either_layout(turn):
    def gradient(a):
        a = turn(a).requires_grad_()
        return torch.autograd.grad(linalg.det(a) + linalg.slogdet(a)[1], a)

    a = torch.randn(6, 6, dtype=torch.float64)
    assert_close(vmesh.jit(lambda a: gradient(a.clone()))(a), gradient(a.clone()), 1e-9)


def test_one_bad_example_spoils_no_other():
    a = torch.randn(32, 4, 4) + 5 * torch.eye(4)
    a[3], a[4] = torch.nan, 0
    inverse, info = vmesh.jit(linalg.inv_ex)(a)
    assert info[4] == 1
    assert_close(inverse[5:], linalg.inv(a[5:]))
    with pytest.raises(vmesh.RunError, match="singular"):
        vmesh.jit(linalg.inv)(a[4:])
