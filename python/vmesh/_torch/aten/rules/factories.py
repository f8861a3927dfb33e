"""Tensors made from no tensor, or from the shape of one."""

import torch

from vmesh._torch.aten.builder import eagerly
from vmesh._torch.aten.registry import Call, Operand, aten, prims, require, rule
from vmesh._torch.aten.value import Value
from vmesh._torch.private import OpOverload


def filled(call: Call, fill: Operand) -> Value:
    return call.convert(fill).expand(call.shape) if isinstance(fill, Value) else call.full(fill)


@rule(
    *(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero, aten._efficientzerotensor),
    *(aten.empty, aten.empty_like, aten.new_empty, aten.empty_permuted),
    *(aten.empty_strided, aten.new_empty_strided),
    takes_complex=True,
)
def zeros(call: Call, *shape: object) -> Value:
    return call.full(0)


@rule(aten.ones, aten.ones_like, aten.new_ones, takes_complex=True)
def ones(call: Call, *shape: object) -> Value:
    return call.full(1)


@rule(aten.full, aten.full_like, aten.fill, takes_complex=True)
def full(call: Call, shape: object, fill: Operand) -> Value:
    return filled(call, fill)


@rule(aten.new_full, takes_complex=True)
def new_full(call: Call, like: Value, shape: object, fill: Operand) -> Value:
    return filled(call, fill)


@rule(aten.scalar_tensor, takes_complex=True)
def scalar_tensor(call: Call, fill: Operand) -> Value:
    return filled(call, fill)


@rule(aten.eye, takes_complex=True)
def eye(call: Call, *sizes: int) -> Value:
    return call.builder.factory("eye", call.shape, call.dtype.to_real()).cast(call.dtype)


@rule(aten.arange.start_step)
def arange(call: Call, start: Operand, end: object, step: Operand = 1) -> Value:
    values = call.builder.arange(call.shape[0])
    if isinstance(step, int) and (start, step) == (0, 1):
        return values.cast(call.dtype)
    wide = torch.float64 if call.dtype.is_floating_point else torch.int64
    values = values.cast(wide) * call.convert(step, wide) + call.convert(start, wide)
    values = values.cast(call.dtype)
    if start == 0 and isinstance(step, int) and step > 0 and values.dtype.itemsize >= 4:
        values.step = step
    return values


@rule(aten.arange.start)
def arange_from(call: Call, start: Operand, end: object) -> Value:
    return arange(call, start, end)


@rule(aten.arange.default)
def arange_to(call: Call, end: object) -> Value:
    return arange(call, 0, end)


@rule(prims.iota)
def iota(call: Call, length: int, start: int, step: int, requires_grad: bool) -> Value:
    return arange(call, start, None, step)


def evenly_spaced(call: Call, start: Operand, end: Operand, steps: int) -> Value:
    """In f64, and from the nearer end, so that both ends are exact."""
    require(call.dtype.is_floating_point, "PyTorch's rounding to integers is its own")
    start, end = (call.convert(x, torch.float64) for x in (start, end))
    if steps == 1:
        return start.reshape((1,))
    index, step = call.builder.arange(steps).cast(torch.float64), (end - start) / (steps - 1)
    return (index < steps // 2).where(start + step * index, end - step * (steps - 1 - index))


@rule(aten.linspace)
def linspace(call: Call, start: Operand, end: Operand, steps: int) -> Value:
    return evenly_spaced(call, start, end, steps).cast(call.dtype)


@rule(aten.logspace)
def logspace(call: Call, start: Operand, end: Operand, steps: int, base: float = 10.0) -> Value:
    exponents = evenly_spaced(call, start, end, steps)
    return exponents.like(base).apply("pow", exponents).cast(call.dtype)


def define_triangle(op: OpOverload) -> None:
    @rule(op)
    def triangle_indices(call: Call, *sizes: int) -> Value:
        with eagerly():
            return call.builder.constant(op(*sizes, dtype=call.dtype, device="cpu"))


define_triangle(aten.tril_indices.default)
define_triangle(aten.triu_indices.default)
