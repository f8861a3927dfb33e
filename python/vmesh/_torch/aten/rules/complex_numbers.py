"""Ops that take complex numbers apart or put them together."""

import math

from vmesh._torch.aten.registry import Call, aten, rule
from vmesh._torch.aten.value import Value


@rule(aten.complex, takes_complex=True)
def complex_(call: Call, real: Value, imag: Value) -> Value:
    return real.apply("complex", imag, dtype=call.dtype)


@rule(aten.polar, takes_complex=True)
def polar(call: Call, length: Value, angle: Value) -> Value:
    return complex_(call, length * angle.apply("cos"), length * angle.apply("sin"))


@rule(aten.view_as_complex, aten.view_as_complex_copy, takes_complex=True)
def view_as_complex(call: Call, x: Value) -> Value:
    return complex_(call, x.at(x.ndim - 1, 0), x.at(x.ndim - 1, 1))


@rule(aten.view_as_real, aten.view_as_real_copy, takes_complex=True)
def view_as_real(call: Call, x: Value) -> Value:
    return call.builder.arange(2).eq(0).where(x.real.unsqueeze(x.ndim), x.imag.unsqueeze(x.ndim))


@rule(aten._conj, aten._conj_copy, aten._conj_physical, aten.conj_physical, takes_complex=True)
def conj(call: Call, x: Value) -> Value:
    return x.conj()


@rule(aten.abs, takes_complex=True)
def abs_(call: Call, x: Value) -> Value:
    return abs(x)


@rule(aten.angle, takes_complex=True)
def angle(call: Call, x: Value) -> Value:
    if x.dtype.is_complex:
        return x.imag.apply("atan2", x.real)
    x = call.promote(x)
    return x.isnan().where(x, (x < 0).where(x.like(math.pi), 0))
