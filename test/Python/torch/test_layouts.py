"""Loops that read memory out of order, and sorts, at sizes with a tail on every side."""

import pytest
import torch

import vmesh


def rearrangements(x):
    return [
        x.transpose(1, 2).contiguous(),
        x.permute(2, 0, 1) + x.permute(2, 0, 1).flip(0),
        x[:, :5].mT.contiguous(),
        *(x[..., start::step] + 1 for start, step in [(0, 2), (1, 3), (2, 8), (0, 9)]),
        x.flip(2),
        x[..., None] + x[0, 0, :3],
        x.repeat_interleave(2, 2),
        x[:2].permute(2, 1, 0).amax((0, 1)),
    ]


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize("shape", [(3, 37, 83), (4, 32, 64)])
def test_transposed_strided_and_interleaved(shape, dtype):
    x = torch.randint(-60, 60, shape).to(dtype)
    torch.testing.assert_close(vmesh.jit(rearrangements)(x), rearrangements(x), rtol=0, atol=0)


def orderings(x):
    return [
        *x.sort(stable=True),
        *x.sort(dim=0, descending=True, stable=True),
        x.topk(7).values,
        x.topk(3000, largest=False).values,
        x.kthvalue(1234).values,
        x.median(1).values,
        torch.isin(x[0], x[1, :900]),
    ]


@pytest.mark.parametrize("kind", ["normal", "few values", "wide", "odd numbers"])
def test_long_sorts_and_selections(kind):
    x = torch.randn(3, 40001)
    if kind == "few values":
        x = (x * 3).to(torch.int16)
    elif kind == "wide":
        x = (x.double() * 100).exp() * x.flip(1)
    elif kind == "odd numbers":
        odd = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0])
        x[:2, ::7] = odd[torch.randint(5, x[:2, ::7].shape)]
    torch.testing.assert_close(
        vmesh.jit(orderings)(x), orderings(x), rtol=0, atol=0, equal_nan=True
    )
