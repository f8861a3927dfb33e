"""Matrix products."""

import string
from collections.abc import Sequence

import torch

from vmesh._torch.aten.contraction import contract
from vmesh._torch.aten.registry import Call, Operand, aten, require, rule
from vmesh._torch.aten.rules.arithmetic import scaled
from vmesh._torch.aten.tables import count_reached
from vmesh._torch.aten.value import Value, widened
from vmesh._torch.private import OpOverloadPacket


def define_product(equation: str, op: OpOverloadPacket) -> None:
    @rule(op.default, takes_complex=True)
    def product(call: Call, x: Value, y: Value) -> Value:
        require(call.dtype != torch.bool, "its rule is for numbers")
        return contract(equation, call.convert(x), call.convert(y))


define_product("ik,kj->ij", aten.mm)
define_product("ik,kj->ij", aten._int_mm)
define_product("bik,bkj->bij", aten.bmm)
define_product("ik,k->i", aten.mv)
define_product("k,k->", aten.dot)


@rule(aten.vdot, takes_complex=True)
def vdot(call: Call, x: Value, y: Value) -> Value:
    return contract("k,k->", x.conj(), y)


def define_added_product(equation: str, op: OpOverloadPacket) -> None:
    @rule(op.default, takes_complex=True)
    def added_product(
        call: Call, bias: Value, x: Value, y: Value, beta: Operand = 1, alpha: Operand = 1
    ) -> Value:
        require(call.dtype != torch.bool, "its rule is for numbers")
        product = scaled(call, contract(equation, call.convert(x), call.convert(y)), alpha)
        # With a beta of zero, even a NaN in the bias is ignored.
        return product if beta == 0 else product + scaled(call, call.promote(bias), beta)


define_added_product("ik,kj->ij", aten.addmm)
define_added_product("bik,bkj->bij", aten.baddbmm)
define_added_product("bik,bkj->ij", aten.addbmm)
define_added_product("ik,k->i", aten.addmv)
define_added_product("i,j->ij", aten.addr)


@rule(aten._grouped_mm)
def grouped_product(
    call: Call, x: Value, y: Value, ends: Value | None = None, bias: None = None, dtype: None = None
) -> Value:
    """A matrix has a run of rows, of columns or of terms for each group."""
    require(bias is None and x.dtype == y.dtype, "its rule is for one dtype, and no bias")
    if ends is None:
        return contract("gik,gkj->gij", x, y)
    if x.ndim == 3:
        equation, x, y, count = "kr,*nk,r->nr", y, x, y.shape[1]
    elif y.ndim == 3:
        equation, count = "rk,*kn,r->rn", x.shape[0]
    else:
        equation, count = "kr,rn,r->*kn", x.shape[1]
    ids = count_reached(ends, count)
    text = f'ragged_contract "{equation}" {x}, {y}, {ids}'
    return x.derive(text, call.shape, y, ids, dtype=widened(x.dtype))


@rule(aten._trilinear)
def trilinear(call: Call, x: Value, y: Value, z: Value, *dims: Sequence[int]) -> Value:
    """`dims` lists the dims that each operand lacks, and then those that are summed."""
    letters = string.ascii_lowercase[: x.ndim + len(dims[0])]
    first, second, third, result = (
        "".join(c for c in letters if c not in [letters[dim] for dim in lacks])
        for lacks in dims[:4]
    )
    middle = "".join(c for c in letters if c in first + second and c in third + result)
    pairs = {
        pair
        for t, v in ((first, x), (second, y), (third, z))
        for pair in zip(t, v.shape, strict=True)
    }
    is_einsum = all((first + second + third + result).count(c) > 1 for c in letters)
    require(is_einsum and len(pairs) == len(letters), "its operands broadcast")
    partial = contract(f"{first},{second}->{middle}", x.widen(), y.widen())
    return contract(f"{middle},{third}->{result}", partial, z.widen())
