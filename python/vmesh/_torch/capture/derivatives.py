"""The ops whose higher derivatives PyTorch gets wrong, written out as ops that it gets right.

Most of its formulas at fault use a by-product of the forward, such as a mean or a factorisation,
as if it were a constant. An op is written out only where that matters, since its own is faster.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.private import (
    DisableTorchFunction,
    TransformType,
    forward_level,
    get_interpreter_stack,
    schema_of,
)
from vmesh._torch.tensors.boundary import layers


class _Formula(NamedTuple):
    #: Takes the op itself, and then its arguments.
    write_out: Callable[..., Any]
    #: The most derivatives that PyTorch gets right: all in reverse mode, and with any in forward
    #: mode.
    in_reverse: float
    in_forward: int
    #: Whether past that in reverse mode it gives plausible numbers, and not NaN.
    misleads: bool


# PyTorch takes NumPy's names too.
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"} | dict.fromkeys(("self", "x", "a"), "input")
_FORMULAS: dict[str, _Formula] = {}


def _formula(
    *names: str, in_reverse: float = math.inf, in_forward: int = 1, misleads: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _FORMULAS.update(dict.fromkeys(names, _Formula(function, in_reverse, in_forward, misleads)))
        return function

    return register


def is_at_fault(name: str) -> bool:
    return name.removesuffix("_") in _FORMULAS


def count_forward_levels() -> int:
    kinds = [level.key() for level in get_interpreter_stack() or ()]
    return kinds.count(TransformType.Jvp) or int(forward_level() >= 0)


def apply(name: str, op: Callable[..., Any], args: Any, kwargs: Any, is_order_open: bool) -> Any:
    """Runs `op` so that every derivative which may be taken of it is true. `is_order_open` says
    that the transforms around it do not show how many that is.
    """
    formula, tensors = _FORMULAS[stem := name.removesuffix("_")], leaves(Tensor, (args, kwargs))
    kinds = [level.key() for level in get_interpreter_stack() or ()]
    forward = count_forward_levels()
    # Autograd itself may go on to any order, and does not say so beforehand.
    is_tracked = torch.is_grad_enabled() and any(layers(x)[-1].requires_grad for x in tensors)
    order = forward + kinds.count(TransformType.Grad) + is_tracked
    if (
        not order
        or "out" in kwargs
        or not any(x.is_floating_point() or x.is_complex() for x in tensors)
    ):
        return op(*args, **kwargs)
    args, kwargs = _by_position(stem, args, kwargs) if kwargs else (args, kwargs)
    tensors = leaves(Tensor, (args, kwargs))
    if is_order_open or order > (formula.in_forward if forward else formula.in_reverse):
        if stem != name:
            new = formula.write_out(getattr(torch, stem), args[0].clone(), *args[1:], **kwargs)
            return args[0].copy_(new)
        return formula.write_out(op, *args, **kwargs)
    if not (is_tracked and formula.misleads):
        return op(*args, **kwargs)
    if kinds:
        return formula.write_out(op, *args, **kwargs)

    def run(is_written_out: bool, *given: Tensor) -> Any:
        pending = iter(given)
        operands, options = map_leaves(lambda _: next(pending), Tensor, (args, kwargs))
        function = functools.partial(formula.write_out, op) if is_written_out else op
        return function(*operands, **options)

    return _DecideInBackward.apply(run, *tensors)


def _by_position(name: str, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The same arguments, with keywords only for those that must have one."""
    packet = getattr(torch.ops.aten, name)
    for overload in packet.overloads():
        rest = {_SPELLINGS.get(key, key): value for key, value in kwargs.items()}
        parameters = schema_of(getattr(packet, overload)).arguments
        positional = [x for x in parameters if not x.kwarg_only][len(args) :]
        given = [rest.pop(_SPELLINGS.get(x.name, x.name), x.default_value) for x in positional]
        if rest.keys() <= {x.name for x in parameters if x.kwarg_only}:
            return (*args, *given), rest
    return args, kwargs


class _DecideInBackward(torch.autograd.Function):
    """A backward that is itself recorded goes through the written-out op."""

    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], *tensors: Tensor) -> Any:
        results = run(False, *tensors)
        ctx.run = run
        ctx.save_for_backward(*(x for x in tensors if x.requires_grad))
        # Running statistics are among these, and a second run must not update them again.
        ctx.constants = [None if x.requires_grad else x.clone() for x in tensors]
        ctx.mark_non_differentiable(*leaves(Tensor, results)[1:])
        return results

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        # A checkpoint runs its function again here, which must be intercepted as it was before.
        is_recorded, saved = torch.is_grad_enabled(), ctx.saved_tensors
        with torch.enable_grad(), DisableTorchFunction():
            # One tensor may stand in two places.
            sources = [x.view_as(x) for x in saved]
            pending = iter(sources)
            tensors = [next(pending) if x is None else x.clone() for x in ctx.constants]
            result = leaves(Tensor, ctx.run(is_recorded, *tensors))[0]
            found = iter(torch.autograd.grad(result, sources, gradient, create_graph=is_recorded))
        return None, *(next(found) if x is None else None for x in ctx.constants)


# Norms.


def _normalised(
    like: Any,
    x: Tensor,
    dims: tuple[int, ...],
    eps: float,
    scales: Sequence[Tensor | None],
    moments: Sequence[Tensor] | None = None,
) -> Any:
    """`like` is what the op itself gives, of which the first tensor is replaced."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = moments or torch.var_mean(x, dims, correction=0, keepdim=True)
    y, (weight, bias) = (x - mean) * torch.rsqrt(variance + eps), scales
    y = y if weight is None else y * weight
    y = y if bias is None else y + bias
    return y.to(like.dtype) if isinstance(like, Tensor) else (y.to(like[0].dtype), *like[1:])


def _untracked(op: Callable[..., Any], *args: Any) -> Any:
    """Checks the arguments, and updates running statistics."""
    return op(*map_leaves(Tensor.detach, Tensor, args))


@_formula("layer_norm", "native_layer_norm", in_reverse=2, misleads=True)
def _layer_norm(
    op: Callable[..., Any],
    input: Tensor,
    normalized_shape: Sequence[int] | int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *_: object,
    **__: object,
) -> Any:
    like = _untracked(op, input, normalized_shape, weight, bias, eps)
    count = 1 if isinstance(normalized_shape, int) else len(normalized_shape)
    return _normalised(like, input, tuple(range(-count, 0)), eps, (weight, bias))


def _channel_norm(first: Sequence[int], op: Callable[..., Any], *args: Any) -> Any:
    like = _untracked(op, *args)
    x, *vectors, is_training, _, eps = args[:8]
    shape = (-1,) + (1,) * (x.ndim - 2)
    weight, bias, mean, variance = map_leaves(lambda v: v.reshape(shape), Tensor, vectors)
    moments = None if is_training else (variance.detach(), mean.detach())
    return _normalised(like, x, (*first, *range(2, x.ndim)), eps, (weight, bias), moments)


_formula("batch_norm", "native_batch_norm", in_reverse=2, misleads=True)(
    functools.partial(_channel_norm, [0])
)
_formula("instance_norm", in_reverse=2, misleads=True)(functools.partial(_channel_norm, []))


@_formula("_weight_norm", in_reverse=1, in_forward=0, misleads=True)
def _weight_norm(_: object, v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    others = [n for n in range(v.ndim) if dim == -1 or n != dim % v.ndim]
    squares = v.to(torch.promote_types(v.dtype, torch.float32)).square()
    return (v * g * (squares.sum(others, keepdim=True) if others else squares).rsqrt()).to(v.dtype)


# Linear algebra.


def _pivots(matrix: Tensor) -> Tensor:
    """The factors of the determinant."""
    lu, rows, _ = torch.linalg.lu_factor_ex(matrix)
    is_swapped = rows != torch.arange(1, rows.shape[-1] + 1)
    diagonal = lu.diagonal(dim1=-2, dim2=-1)
    return torch.where(is_swapped, -diagonal, diagonal)


def _by_cofactors(A: Tensor) -> Any:
    if A.shape[-1] == 1:
        return A[..., 0, 0].clone()
    minors = [torch.cat([A[..., 1:, :n], A[..., 1:, n + 1 :]], -1) for n in range(A.shape[-1])]
    return sum((-1) ** n * A[..., 0, n] * _by_cofactors(x) for n, x in enumerate(minors))


@_formula("det", "linalg_det", in_reverse=2, in_forward=0)
def _det(op: Callable[..., Any], A: Tensor) -> Any:
    """A singular matrix has derivatives too, so its weakest directions are never divided by."""
    like, strong = _untracked(op, A), A.shape[-1] - 3
    if strong <= 0:
        return _by_cofactors(A) if A.numel() else like
    U, _, Vh = torch.linalg.svd(A.detach().nan_to_num(0, 0, 0))
    (P, Q), (R, S) = (x.split([strong, 3], -1) for x in (U.mH @ A @ Vh.mH).split([strong, 3], -2))
    rest = _by_cofactors(S - R @ _solve(op, P, Q, check_errors=False))
    return op(U @ Vh).sgn() * _prod(torch.prod, _pivots(P), -1) * rest


@_formula("slogdet", "linalg_slogdet")
def _slogdet(op: Callable[..., Any], A: Tensor) -> Any:
    pivots = _pivots(A)
    parts = (_prod(torch.prod, pivots.sgn(), -1), pivots.abs().log().sum(-1))
    return type(_untracked(op, A))(parts)


@_formula("logdet")
def _logdet(_: object, input: Tensor) -> Tensor:
    sign, magnitude = _slogdet(torch.linalg.slogdet, input)
    logarithm: Tensor = magnitude + sign.log()
    return logarithm


@_formula("linalg_solve")
def _solve(_: object, A: Tensor, B: Tensor, left: bool = True, check_errors: bool = True) -> Tensor:
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    lu, rows, _ = torch.linalg.lu_factor_ex(A, check_errors=check_errors)
    x: Tensor = torch.linalg.lu_solve(lu, rows, B[..., None] if is_vector else B, left=left)
    return x[..., 0] if is_vector else x


@_formula("linalg_solve_ex")
def _solve_ex(
    op: Callable[..., Any], A: Tensor, B: Tensor, left: bool = True, check_errors: bool = False
) -> Any:
    like = op(A.detach(), B.detach(), left=left)
    return type(like)((_solve(op, A, B, left, check_errors), like[1]))


@_formula("linalg_tensorsolve")
def _tensorsolve(op: object, A: Tensor, B: Tensor, dims: Sequence[int] | None = None) -> Any:
    A = A.movedim(tuple(dims), tuple(range(-len(dims), 0))) if dims else A
    return _solve(op, A.reshape(B.numel(), -1), B.flatten()).reshape(A.shape[B.ndim :])


@_formula("triangular_solve", in_forward=0)
def _triangular_solve(
    op: Callable[..., Any],
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> Any:
    like = _untracked(op, input, A, upper, transpose, unitriangular)
    x = torch.linalg.solve_triangular(
        A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular
    )
    return type(like)((x, A.expand_as(like[1]).clone()))


@_formula("linalg_householder_product", "orgqr")
def _householder_product(_: object, input: Tensor, tau: Tensor) -> Tensor:
    eye = torch.eye(*input.shape[-2:], dtype=input.dtype)
    vectors, product = input.tril(-1) + eye, eye.expand_as(input)
    for column in reversed(range(tau.shape[-1])):
        v = vectors[..., column, None]
        product = product - tau[..., column, None, None] * v @ (v.mH @ product)
    return product


# Products, sums of exponentials and sinc, whose formulas divide by zero or take its logarithm.


def _running(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int) -> Tensor:
    step, size = 1, x.shape[dim] if x.ndim else 1
    while step < size:
        later = combine(x.narrow(dim, 0, size - step), x.narrow(dim, step, size - step))
        x, step = torch.cat([x.narrow(dim, 0, step), later], dim), 2 * step
    return x


@_formula("cumprod")
def _cumprod(_: object, input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _running(torch.mul, input.to(dtype or input.dtype, copy=True), dim)


@_formula("prod")
def _prod(
    op: Callable[..., Tensor],
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    if dim is None or not input.ndim:
        input, dim, keepdim = input.flatten(), 0, False
    if not input.numel():
        return torch.prod(input, dim, keepdim, dtype=dtype)
    last = _running(torch.mul, input.to(dtype or input.dtype, copy=True), dim).narrow(dim, -1, 1)
    return last if keepdim else last.squeeze(dim)


@_formula("logcumsumexp", in_reverse=2, in_forward=3)
def _logcumsumexp(_: object, input: Tensor, dim: int) -> Tensor:
    return _running(lambda x, y: torch.stack([x, y]).logsumexp(0), input.clone(), dim)


@_formula("scatter_reduce", "index_reduce", in_reverse=0, in_forward=0)
def _scattered_product(
    op: Callable[..., Tensor],
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """The product's value is a constant here, and the factors around it carry the derivatives."""
    if reduce != "prod":
        return op(input, dim, index, src, reduce, include_self=include_self)
    add = torch.index_add if op.__name__.startswith("index") else torch.scatter_add
    if not include_self:
        input = input.where(add(torch.zeros_like(input), dim, index, torch.ones_like(src)) == 0, 1)

    def total(term: Callable[[Tensor], Tensor]) -> Tensor:
        return add(term(input), dim, index, term(src))

    def nonzero(x: Tensor) -> Tensor:
        return x.where(x != 0, 1)

    def usual(x: Tensor) -> Tensor:
        return nonzero(x).where(x.isfinite(), 1)

    value = op(nonzero(input).detach(), dim, index, nonzero(src).detach(), reduce)
    value = value * total(lambda x: (usual(x) / usual(x).detach()).log()).exp()
    # Newton's identities give the product of the zeros from the sums of their powers.
    count = total(lambda x: (x == 0).to(x.dtype))
    p, q, r = (total(lambda x, n=n: x.where(x == 0, 0) ** n) for n in (1, 2, 3))  # type: ignore[misc]
    products = [torch.ones_like(p), p, (p * p - q) / 2, (p**3 - 3 * p * q + 2 * r) / 6]
    return value * sum(x * (count == n) for n, x in enumerate(products))


@_formula("sinc", "special_sinc", in_reverse=1)
def _sinc(_: object, input: Tensor) -> Tensor:
    angle = math.pi * input
    is_small = angle.abs() < 0.5
    near, far, series = angle.where(is_small, 0), angle.where(~is_small, 1), torch.ones_like(angle)
    for power in range(14, 0, -2):
        series = 1 - series * near * near / (power * (power + 1))
    return series.where(is_small, far.sin() / far)
