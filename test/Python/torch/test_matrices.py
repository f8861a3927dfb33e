"""Small factorisations are native under vmap, and keep LAPACK's conventions."""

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
