"""Factorisations of real matrices, and the solves and inverses that are built on them."""

import torch

from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.rules.assertions import check_linalg_errors
from vmesh._torch.aten.syntax import TensorType
from vmesh._torch.aten.tables import Access, elements, slices
from vmesh._torch.aten.value import Value, broadcast_shapes

#: A matrix is one thread's work, with its vectors along the rows. Past these sides LAPACK gains by
#: sharing it out, or by going down the columns.
MAX_SHORTER, MAX_LONGER = 512, 2048


def require_native(a: Value, *others: Value) -> None:
    require(a.dtype in (torch.float32, torch.float64), "its rule is for f32 and f64")
    require(all(x.dtype == a.dtype for x in others), "the error is PyTorch's to raise")
    shorter, longer = sorted(a.shape[-2:])
    require(
        a.numel and shorter <= MAX_SHORTER and longer <= MAX_LONGER, "LAPACK is faster at this size"
    )


def transposed(x: Value, is_wanted: bool = True) -> Value:
    return x.move_dim(x.ndim - 1, x.ndim - 2) if is_wanted else x


def with_batch_of(x: Value, other: Value) -> Value:
    return x.expand(broadcast_shapes(x.shape[:-2], other.shape[:-2]) + x.shape[-2:])


def rows_and_columns(x: Value) -> tuple[Value, Value]:
    return x.positions(x.ndim - 2), x.positions(x.ndim - 1)


def is_below_diagonal(x: Value) -> Value:
    row, column = rows_and_columns(x)
    return row > column


def identity_like(x: Value) -> Value:
    row, column = rows_and_columns(x)
    return row.eq(column).cast(x.dtype).expand(x.shape)


def diagonal(x: Value) -> Value:
    last = x.ndim - 1
    x = x.slice(last - 1, 0, min(x.shape[-2:]))
    places = x.positions(last - 1).expand(x.resized(last, 1))
    return elements(x, last, places, unchecked=True).read().squeeze(last)


def first_marked(is_marked: Value) -> Value:
    """LAPACK's `info`: counted from 1, and 0 if there is none."""
    last, past = is_marked.ndim - 1, is_marked.shape[-1] + 1
    first = is_marked.where(is_marked.positions(last) + 1, past).reduce("min", [last])
    return first.eq(past).where(0, first).cast(torch.int32)


def substitute(a: Value, b: Value, upper: bool, unit: bool = False) -> Value:
    """The X with A X = B, for a triangle of A."""
    options = " upper" * upper + " unit" * unit
    if a.numel == a.shape[-1] ** 2 and b.ndim > 2 and b.shape[-1] == 1:
        # Vectors that share a matrix are the columns of one system.
        columns = transposed(b.squeeze(b.ndim - 1))
        return transposed(substitute(a.reshape(a.shape[-2:]), columns, upper, unit)).reshape(
            broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
        )
    a, b = with_batch_of(a, b), with_batch_of(b, a)
    return a.derive(f"triangular_solve {a}, {b}{options}", b.shape, b)


@rule(aten.linalg_solve_triangular)
def solve_triangular(
    call: Call, a: Value, b: Value, upper: bool, left: bool = True, unitriangular: bool = False
) -> Value:
    require_native(a, b)
    a, b = transposed(a, not left), transposed(b, not left)
    return transposed(substitute(a, b, upper == left, unitriangular), not left)


@rule(aten.triangular_solve)
def triangular_solve(
    call: Call,
    b: Value,
    a: Value,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> list[Value]:
    require_native(a, b)
    x = substitute(transposed(a, transpose), b, upper != transpose, unitriangular)
    return [x, with_batch_of(a, b)]


@rule(aten.linalg_qr)
def qr(call: Call, a: Value, mode: str = "reduced") -> list[Value]:
    require_native(a)
    rows, columns = a.shape[-2:]
    require(mode != "complete" or rows <= columns, "its rule is for the reduced factors")
    shapes = [a.resized(dim, min(rows, columns)) for dim in (a.ndim - 1, a.ndim - 2)]
    q, r = a.builder.op(f"vmesh.qr {a}", [a], [TensorType(shape, a.dtype) for shape in shapes])
    return [call.full(0) if mode == "r" else q, r]


# Cholesky.


@rule(aten.linalg_cholesky_ex)
def cholesky(call: Call, a: Value, upper: bool = False, check_errors: bool = False) -> list[Value]:
    require_native(a)
    a = transposed(a, upper)
    lower = a.derive(f"cholesky {a}", a.shape)
    info = first_marked(~(diagonal(lower) > 0))
    if check_errors:
        check_linalg_errors(call, info, "linalg.cholesky_ex", a.ndim == 2)
    # From the column that fails on, LAPACK leaves numbers, and not NaN.
    failed = info.reshape((*info.shape, 1, 1))
    row, column = (each.cast(torch.int32) for each in rows_and_columns(a))
    is_left = (failed > 0) & (column + 1 >= failed) & (row >= column)
    return [transposed(is_left.where(a, lower), upper), info]


@rule(aten.cholesky_solve)
def cholesky_solve(call: Call, b: Value, factor: Value, upper: bool = False) -> Value:
    require_native(factor, b)
    half = substitute(transposed(factor, upper), b, upper=False)
    return substitute(transposed(factor, not upper), half, upper=True)


@rule(aten.cholesky_inverse)
def cholesky_inverse(call: Call, factor: Value, upper: bool = False) -> Value:
    require_native(factor)
    check_linalg_errors(call, first_marked(diagonal(factor).eq(0)), "inverse", factor.ndim == 2)
    return cholesky_solve(call, identity_like(factor), factor, upper)


# LU.


@rule(aten.linalg_lu_factor_ex)
def lu_factor(call: Call, a: Value, pivot: bool = True, check_errors: bool = False) -> list[Value]:
    require_native(a)
    require(pivot, "the error is PyTorch's to raise")
    types = [
        TensorType(a.shape, a.dtype),
        TensorType((*a.shape[:-2], min(a.shape[-2:])), torch.int64),
    ]
    factors, pivots = a.builder.op(f"vmesh.lu {a}", [a], types)
    info = first_marked(diagonal(factors).eq(0))
    if check_errors:
        check_linalg_errors(call, info, "linalg.lu_factor_ex", a.ndim == 2)
    return [factors, (pivots + 1).cast(torch.int32), info]


def places_of_rows(call: Call, pivots: Value, rows: int) -> Value:
    """Where each row ends, after the trades that `pivots` lists."""
    builder, last = call.builder, pivots.ndim - 1
    builder.check(
        (pivots >= 1) & (pivots <= rows), pivots, f"the pivot {{}} is none of {rows} rows"
    )
    partners = (pivots - 1).move_dim(last, 0)
    start = builder.iota(pivots.resized(last, rows), last).cast(pivots.dtype)
    type_ = TensorType(start.shape, start.dtype)
    with builder.region([TensorType((), torch.int64), type_]) as body:
        turn, places = body.arguments
        own = turn.cast(places.dtype)
        other = slices(partners, 0, turn, unchecked=True).read().unsqueeze(last)
        traded = places.eq(own).where(other, places.eq(other).where(own, places))
        builder.terminate("vmesh.yield", [traded])
    text = f"vmesh.repeat {pivots.shape[-1]} ({start}) {body}"
    return builder.op(text, [start], [type_])[0].cast(torch.int64)


def permutation(call: Call, pivots: Value, like: Value) -> Value:
    """The P with A = P L U."""
    places = places_of_rows(call, pivots, like.shape[-2])
    return places.unsqueeze(places.ndim).eq(places.positions(places.ndim - 1)).cast(like.dtype)


@rule(aten.lu_unpack)
def lu_unpack(
    call: Call, factors: Value, pivots: Value, unpack_data: bool = True, unpack_pivots: bool = True
) -> list[Value | None]:
    require(factors.numel, "its rule is for matrices with elements")
    results, count = call.zeros(), min(factors.shape[-2:])
    if unpack_pivots:
        results[0] = permutation(call, pivots, factors)
    if unpack_data:
        lower, upper = (factors.slice(factors.ndim - back, 0, count) for back in (1, 2))
        results[1] = is_below_diagonal(lower).where(lower, identity_like(lower))
        results[2] = is_below_diagonal(upper).where(0, upper)
    return results


@rule(aten.linalg_lu)
def lu(call: Call, a: Value, pivot: bool = True) -> list[Value | None]:
    factors, pivots, _ = lu_factor(call, a, pivot)
    return lu_unpack(call, factors, pivots)


def substitute_twice(factors: Value, b: Value) -> Value:
    return substitute(factors, substitute(factors, b, upper=False, unit=True), upper=True)


@rule(aten.linalg_lu_solve)
def lu_solve(
    call: Call, factors: Value, pivots: Value, b: Value, left: bool = True, adjoint: bool = False
) -> Value:
    require_native(factors, b)
    b = with_batch_of(transposed(b, not left), factors)
    places = places_of_rows(call, pivots, factors.shape[-1]).expand(b.shape[:-1])
    last = places.ndim - 1
    dims = [*range(last), None, last + 1]
    if adjoint == left:
        factors = transposed(factors)
        x = substitute(factors, substitute(factors, b, upper=False), upper=True, unit=True)
        x = Access(x, [places], dims, range(last + 1), unchecked=True).read()
    else:
        moved = Access(b.filled(0), [places], dims, range(last + 1), unchecked=True).write(b)
        x = substitute_twice(factors, moved)
    return transposed(x, not left)


@rule(aten._linalg_solve_ex)
def solve(
    call: Call, a: Value, b: Value, left: bool = True, check_errors: bool = False
) -> list[Value]:
    factors, pivots, info = lu_factor(call, a, check_errors=check_errors)
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    require(left or not is_vector, "the error is PyTorch's to raise")
    x = lu_solve(call, factors, pivots, b.unsqueeze(b.ndim) if is_vector else b, left)
    return [x.reshape(call.shape), factors, pivots, info]


@rule(aten.linalg_inv_ex)
def inverse(call: Call, a: Value, check_errors: bool = False) -> list[Value]:
    factors, pivots, info = lu_factor(call, a, check_errors=check_errors)
    return [substitute_twice(factors, transposed(permutation(call, pivots, a))), info]
