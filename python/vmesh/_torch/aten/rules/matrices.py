"""Factorisations and triangular solves, of small real matrices. Larger ones fall back."""

import torch

from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.syntax import TensorType
from vmesh._torch.aten.value import Value

#: One matrix is as a rule an example, for which the fallback would be a call of its own.
#: A batch is one call, which wins sooner.
MAX_SIZE, MAX_SIZE_IN_BATCH = 16, 8


def require_small(a: Value) -> None:
    require(a.dtype in (torch.float32, torch.float64), "its rule is for f32 and f64")
    most = MAX_SIZE if a.ndim == 2 else MAX_SIZE_IN_BATCH
    require(a.numel and max(a.shape[-2:]) <= most, "LAPACK is faster at this size")


def transposed(x: Value, is_wanted: bool = True) -> Value:
    return x.move_dim(x.ndim - 1, x.ndim - 2) if is_wanted else x


def first_on_diagonal(is_marked: Value) -> Value:
    """LAPACK's `info`: counted from 1, and 0 if there is none."""
    dims, past = [is_marked.ndim - 2, is_marked.ndim - 1], max(is_marked.shape[-2:]) + 1
    row, column = map(is_marked.positions, dims)
    first = (is_marked & row.eq(column)).where(row + 1, past).reduce("min", dims)
    return first.eq(past).where(0, first).cast(torch.int32)


@rule(aten.linalg_cholesky_ex)
def cholesky(call: Call, a: Value, upper: bool = False, check_errors: bool = False) -> list[Value]:
    require_small(a)
    require(not check_errors, "the error is PyTorch's to raise")
    a = transposed(a, upper)
    lower = a.derive(f"cholesky {a}", a.shape)
    info = first_on_diagonal(~(lower > 0))
    # From the column that fails on, LAPACK leaves numbers, and not NaN.
    failed = info.cast(torch.int64).reshape((*info.shape, 1, 1))
    row, column = a.positions(a.ndim - 2), a.positions(a.ndim - 1)
    is_left = (failed > 0) & (column + 1 >= failed) & (row >= column)
    return [transposed(is_left.where(a, lower), upper), info]


@rule(aten.linalg_lu_factor_ex)
def lu_factor(call: Call, a: Value, pivot: bool = True, check_errors: bool = False) -> list[Value]:
    require_small(a)
    require(pivot and not check_errors, "the error is PyTorch's to raise")
    types = [call.result, TensorType((*a.shape[:-2], min(a.shape[-2:])), torch.int64)]
    factors, pivots = a.builder.op(f"vmesh.lu {a}", [a], types)
    return [factors, (pivots + 1).cast(torch.int32), first_on_diagonal(factors.eq(0))]


@rule(aten.linalg_qr)
def qr(call: Call, a: Value, mode: str = "reduced") -> list[Value]:
    require_small(a)
    require(mode == "reduced", "its rule is for the reduced factors")
    return a.builder.op(f"vmesh.qr {a}", [a], [each for each in call.results if each])


@rule(aten.linalg_solve_triangular)
def solve_triangular(
    call: Call, a: Value, b: Value, upper: bool, left: bool = True, unitriangular: bool = False
) -> Value:
    require_small(a)
    require(a.dtype == b.dtype, "the error is PyTorch's to raise")
    require(a.shape[:-2] == call.shape[:-2], "LAPACK copies no matrix for a batch that shares it")
    a = transposed(a, not left)
    b = transposed(b.expand(call.shape), not left)
    options = " upper" * (upper == left) + " unit" * unitriangular
    return transposed(a.derive(f"triangular_solve {a}, {b}{options}", b.shape, b), not left)
