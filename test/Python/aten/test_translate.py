import math

import pytest
import torch

import vmesh
from vmesh._torch.aten import (
    Builder,
    NoTranslation,
    TensorType,
    UnsupportedRandomOp,
    decompositions,
    format_location,
    translate,
)
from vmesh._torch.aten.registry import RULES

aten = torch.ops.aten


def test_constants_keep_their_bits():
    floats = torch.tensor([-0.0, math.inf, -math.inf, 1e-40, 1 / 3, 1e30], dtype=torch.float64)
    tensors = [floats.to(dtype) for dtype in (torch.float16, torch.bfloat16, torch.float32)]
    tensors += [floats, torch.tensor([-(2**63), 2**63 - 1]), torch.tensor([[True], [False]])]
    tensors += [element for tensor in tensors for element in tensor]
    builder = Builder()
    builder.location = format_location('a "quoted" \\ naïve.py', 3)
    with builder.region() as body:
        values = [builder.constant(tensor) for tensor in tensors]
        builder.terminate("func.return", values)
    builder.function("main", body, [value.type for value in values])

    for result, tensor in zip(vmesh.compile(builder.module())(), tensors, strict=True):
        got = torch.from_dlpack(result.full())
        assert got.reshape(-1).view(torch.uint8).equal(tensor.reshape(-1).view(torch.uint8))


@pytest.mark.parametrize(
    ("op", "rest", "result", "error", "reason"),
    [
        (aten.linalg_matrix_exp.default, (), (2, 2), NoTranslation, "no rule"),
        (aten.lgamma.default, (), (2, 2), NoTranslation, "precision of f32"),
        (aten.exp.default, (), (4,), NoTranslation, "shape"),
        (aten.isnan.default, (), (2, 2), NoTranslation, "does not give"),
        (aten.poisson.default, (), (2, 2), UnsupportedRandomOp, "no rule"),
        (aten.bernoulli.p, (1.5,), (2, 2), UnsupportedRandomOp, "between 0 and 1"),
    ],
)
def test_an_op_that_is_not_translated_leaves_nothing(op, rest, result, error, reason):
    builder, fake = Builder(), torch.empty(result, dtype=torch.float64, device="meta")
    with builder.region([TensorType((2, 2), torch.float64)]) as body:
        with pytest.raises(error, match=reason):
            translate(builder, op, (*body.arguments, *rest), {}, fake)
        assert (body.lines, builder.next_stream) == ([], 0)


def test_no_op_has_both_a_rule_and_a_decomposition():
    assert not RULES.keys() & decompositions().keys()
