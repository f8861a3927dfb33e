"""Zeros that stand for "no derivative", and so stay zero beside an infinity or a NaN.

PyTorch has a kind of tensor for these, which has no storage. Its kernels pass a trace by, so a
trace gives ordinary zeros in their place, and keeps count of which values those are.
"""

from collections.abc import Sequence

import torch

from vmesh._torch.private import OpOverload

aten = torch.ops.aten

MAKE = aten._efficientzerotensor.default
_IF_ANY = (aten.mul, aten.mm, aten.bmm, aten.mv, aten.dot, aten.linalg_cross)
_IF_FIRST = (aten.div.Tensor, aten._to_copy.default, aten.neg.default)
_IF_BOTH = (aten.add.Tensor, aten.sub.Tensor)


def gives_zeros(op: OpOverload, are_zeros: Sequence[bool]) -> bool:
    """`are_zeros` has an entry for each positional argument."""
    if op.overloadpacket in _IF_ANY:
        return any(are_zeros)
    if op in _IF_BOTH:
        return all(are_zeros)
    return (op.is_view or op in _IF_FIRST) and are_zeros[0]
