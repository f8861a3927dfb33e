"""Matrix products."""

import string
from collections.abc import Sequence

import torch

from vmesh._torch.aten.contraction import contract
from vmesh._torch.aten.registry import Call, Operand, aten, require, rule
from vmesh._torch.aten.rules.arithmetic import scaled
from vmesh._torch.aten.value import Value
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
        product = scaled(call, contract(equation, call.promote(x), call.promote(y)), alpha)
        # With a beta of zero, even a NaN in the bias is ignored.
        return product if beta == 0 else product + scaled(call, call.promote(bias), beta)


define_added_product("ik,kj->ij", aten.addmm)
define_added_product("bik,bkj->bij", aten.baddbmm)
define_added_product("bik,bkj->ij", aten.addbmm)
define_added_product("ik,k->i", aten.addmv)
define_added_product("i,j->ij", aten.addr)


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
