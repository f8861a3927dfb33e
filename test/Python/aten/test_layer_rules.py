import math

import pytest
import torch
import torch.nn.functional as F
from against_eager import check, with_gradients


@pytest.mark.parametrize(
    "settings",
    [
        {"padding": 1},
        {"stride": (2, 3), "padding": (2, 0), "groups": 2},
        {"stride": (1, 2), "dilation": 2, "padding": (3, 1)},
    ],
)
def test_convolutions_and_their_gradients(settings):
    def convolve(x, weight, bias):
        y = F.conv2d(x, weight, bias, **settings)
        return y, F.conv_transpose2d(y, weight, **settings)

    weight = torch.randn(6, 4 // settings.get("groups", 1), 3, 2) / 4
    args = torch.randn(2, 4, 8, 7), weight, torch.randn(6)
    check(with_gradients(convolve), *args, dims=[2, None, None])


def test_pools_and_their_gradients():
    def pools(x):
        rounded_up = {"kernel_size": (3, 5), "stride": (2, 3), "padding": (1, 2), "ceil_mode": True}
        return (
            F.max_pool2d(x, **rounded_up),
            F.avg_pool2d(x, **rounded_up),
            F.avg_pool2d(x, **rounded_up, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (3, 4)),
            F.adaptive_max_pool2d(x, (4, 3)),
            F.fold(F.unfold(x, 3, padding=1, stride=2), (8, 5), 3, padding=1, stride=2),
        )

    check(with_gradients(pools), torch.randn(2, 8, 5), dims=[1])


def test_max_pool_picks_the_same_among_equals():
    x = torch.randint(2, (2, 6, 6)).float()
    x[0, :2], x[1, 2, 2:4] = -math.inf, math.nan
    check(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x, dims=[2])


def test_resampling_and_its_gradients():
    def resample(x):
        return (
            F.interpolate(x, scale_factor=(2, 1.7)),
            F.interpolate(x, (3, 9), mode="bilinear", align_corners=True),
            F.interpolate(x, scale_factor=(1.1, 0.6), mode="bicubic"),
            F.pad(x, (2, 1, -1, 3), mode="reflect"),
            F.pad(x, (2, 1, 0, 3), mode="replicate"),
        )

    check(with_gradients(resample), torch.randn(1, 2, 5, 6), dims=[3])


def test_norms_and_their_gradients():
    def norms(x, weight, bias):
        return (
            F.layer_norm(x.mT, (6,), weight, bias),
            F.group_norm(x, 2, weight, bias),
            F.batch_norm(x, None, None, weight, bias, training=True),
            F.rms_norm(x.mT, (6,), weight),
            x.softmax(2),
        )

    args = torch.randn(3, 6, 5), torch.randn(6), torch.randn(6)
    check(with_gradients(norms), *args, dims=[2, None, 0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cross_entropy_and_its_gradient(dtype):
    def run(scores, labels, weight):
        def losses(x):
            weighted = F.cross_entropy(x, labels, weight, ignore_index=2)
            return weighted, F.cross_entropy(x[..., 0], labels[:, 0], reduction="none")

        return with_gradients(losses)(scores)

    scores, weight = torch.randn(4, 5, 3, dtype=dtype), torch.rand(5, dtype=dtype)
    check(run, scores, torch.randint(5, (4, 3)), weight, dims=[1, None, None])


def test_attention_with_a_row_masked_throughout():
    mask = torch.rand(5, 5) > 0.3
    mask[2] = False
    check(F.scaled_dot_product_attention, *torch.randn(3, 2, 5, 4), mask, dims=[1, 1, 1, None])


# PyTorch folds the batch and the sequence into one dim for these. The sequence must stay split.


def test_a_split_sequence_passes_through_linear_layers():
    def block(x, up, bias, down):
        flat = torch.addmm(bias, x.view(-1, 4), up.T)
        return F.linear(F.gelu(F.linear(x, up, bias)), down), flat.relu().softmax(1).view(2, 7, 6)

    args = torch.randn(2, 7, 4), torch.randn(6, 4), torch.randn(6), torch.randn(4, 6)
    assert not check(block, *args, dims=[1, None, None, None]).collectives


def test_a_split_sequence_is_only_summed_for_a_loss_and_its_gradients():
    def gradients(x, labels, weight, bias):
        def loss(weight, bias):
            return F.cross_entropy(F.linear(x, weight, bias).view(-1, 5), labels.view(-1))

        return torch.func.grad_and_value(loss, (0, 1))(weight, bias)

    args = torch.randn(2, 700, 40), torch.randint(5, (2, 700)), torch.randn(5, 40), torch.randn(5)
    report = check(gradients, *args, dims=[1, 1, None, None])
    assert {collective.kind for collective in report.collectives} <= {"all_reduce"}


def test_split_heads_pass_through_attention_and_its_gradients():
    attention = with_gradients(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True))
    assert not check(attention, *torch.randn(3, 2, 4, 5, 8), dims=[1, 1, 1]).collectives
