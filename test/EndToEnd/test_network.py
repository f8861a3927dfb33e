"""softmax, cross_entropy, layer_norm, conv and pool along a split dim, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from split_dims import SplitProgram, traffic_of
from vmesh import _tools

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def log_softmax(x):
    shifted = x.astype("f8") - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def logits(rng, size):
    """Rows whose exp would overflow or vanish, one that is masked in part, and one with a NaN."""
    x = rng.standard_normal((4, size), np.float32) + np.float32([[500], [-500], [0], [0]])
    x[2, :4], x[3, -1] = -np.inf, np.nan
    return x


def test_softmax_and_cross_entropy(target, rng):
    program = SplitProgram()
    for name, oracle in [
        ("softmax", lambda x: np.exp(log_softmax(x)).astype(x.dtype)),
        ("log_softmax", lambda x: log_softmax(x).astype(x.dtype)),
    ]:
        text = f"{name} {{0}} dim = 1"
        program.sweep(text, lambda size: [logits(rng, size)], oracle, [1], **CLOSE)
    program.sweep(
        "cross_entropy {0}, {1}",
        lambda size: [logits(rng, size), np.int32([0, size - 1, 4, 2])],
        lambda x, labels: -log_softmax(x)[np.arange(4), labels].astype(x.dtype),
        [1, None],
        **CLOSE,
    )
    # A sum kept in f16 would stop at 2048.
    flat = np.zeros((5000, 2), np.float16)
    program.case("softmax {0} dim = 0", [flat], flat + np.float16(1 / 5000), rtol=1e-3)
    program.check(*target)


@pytest.mark.parametrize("label", [-1, 7])
def test_label_out_of_range(label, target):
    program = SplitProgram()
    x = program.argument(np.zeros((2, 7), np.float32), "shard(0), shard(1)")
    labels = program.argument([3, label], "shard(0), replicate")
    program.output(program.op("cross_entropy {0}, {1}", [x, labels], (2,)))
    message = rf"p.mlir:3:.*'vmesh.cross_entropy' index {label} is out of range .* 7"
    with pytest.raises(_tools.ToolError, match=message):
        program.check(*target)


def layer_norm(x, weight, bias, eps=1e-5):
    dims = tuple(range(-weight.ndim, 0))
    centered = x - x.astype("f8").mean(dims, keepdims=True)
    return (centered / np.sqrt(centered.var(dims, keepdims=True) + eps) * weight + bias).astype(
        "f4"
    )


def test_layer_norm(target, rng):
    program = SplitProgram()

    # The offset defeats a variance taken as mean(x * x) - mean(x) ** 2.
    def make(*shape):
        x, weight, bias = (rng.standard_normal(s, np.float32) for s in [(3, *shape), shape, shape])
        return [x + 200, weight, bias]

    program.sweep("layer_norm {0}, {1}, {2}", make, layer_norm, [1, 0, None], atol=1e-3)
    arrays = make(5, 7)
    program.case("layer_norm {0}, {1}, {2} eps = 0.5", arrays, layer_norm(*arrays, 0.5), atol=1e-3)
    program.check(*target)


def windows(x, window, strides, padding, dilations=None, value=0):
    """The windows of the last dims of `x`, along as many new dims."""
    ndim = len(window)
    dilations = dilations or [1] * ndim
    x = np.pad(x, [(0, 0)] * (x.ndim - ndim) + [(p, p) for p in padding], constant_values=value)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    view = sliding_window_view(x, spans, tuple(range(-ndim, 0)))
    return view[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]


def test_conv(target, rng):
    program = SplitProgram()

    # Small integers make every sum exact.
    def make(*shapes, dtype=np.float32):
        return [rng.integers(-9, 10, shape).astype(dtype) for shape in shapes]

    def conv(equation, *geometry):
        return lambda x, w: np.einsum(equation, windows(x, w.shape[2:], *geometry), w)

    program.sweep(
        "conv {0}, {1} strides = [2, 1] padding = [1, 1]",
        lambda size: make((2, size, 4), (3, 2, 3, 2)),
        conv("cijkl,ockl->oij", [2, 1], [1, 1]),
        [1, None],
        **CLOSE,
    )
    program.sweep(
        "conv {0}, {1} dilations = [2]",
        lambda size: make((2, 3, size), (2, 3, 3), dtype=np.int32),
        conv("bcik,ock->boi", [1], [0], [2]),
        [2, None],
    )
    # The channels are split, and each example has its own weight.
    program.sweep(
        "conv {0}, {1}",
        lambda size: make((size, 6), (3, size, 2)),
        conv("cik,ock->oi", [1], [0]),
        [0, 1],
        **CLOSE,
    )
    program.check(*target)


def test_pool(target, rng):
    program = SplitProgram()

    # Values of one sign show padding that is taken for a zero.
    def make(size):
        x = -1 - rng.random((2, size, 4), np.float32)
        x[0, 2, 1] = np.nan
        return [x]

    program.sweep(
        "pool max {0} window = [3, 2] strides = [2, 2] padding = [1, 1]",
        make,
        lambda x: windows(x, [3, 2], [2, 2], [1, 1], value=-np.inf).max((-2, -1)),
        [1],
    )
    program.sweep(
        "pool avg {0} window = [2, 2] padding = [1, 0]",
        make,
        lambda x: windows(x, [2, 2], [2, 2], [1, 0]).mean((-2, -1)),
        [1],
        **CLOSE,
    )
    x = rng.integers(1, 100, (3, 11), np.int8)
    want = windows(x, [3], [3], [1], value=127).min(-1)
    program.case("pool min {0} window = [3] padding = [1]", [x], want)
    program.check(*target)


LOGITS = ("64x32000xf32", "shard(1)")


@pytest.mark.parametrize(
    ("text", "operands", "result", "statistics"),
    [
        ("softmax {0} dim = 1", [LOGITS], LOGITS, 2),
        ("log_softmax {0} dim = 1", [LOGITS], LOGITS, 2),
        ("cross_entropy {0}, {1}", [LOGITS, ("64xi64", "replicate")], ("64xf32", "replicate"), 3),
        ("layer_norm {0}, {1}, {2}", [LOGITS, *[("32000xf32", "shard(0)")] * 2], LOGITS, 2),
    ],
)
def test_only_statistics_are_sent(text, operands, result, statistics):
    assert 0 < sum(traffic_of(text, operands, [result]).values()) <= statistics * 64


IMAGE = ("16x256x256xf32", "shard(1)")


@pytest.mark.parametrize(
    ("text", "operands", "result"),
    [
        ("conv {0}, {1} padding = [1, 1]", [IMAGE, ("32x16x3x3xf32", "replicate")], "32x256x256"),
        ("pool max {0} window = [3, 3] strides = [2, 2] padding = [1, 1]", [IMAGE], "16x128x128"),
    ],
)
def test_only_edges_are_sent(text, operands, result):
    sent = traffic_of(text, operands, [(f"{result}xf32", "shard(1)")])
    assert set(sent) == {"permute"}
    # A few rows, of the 64 that a rank holds.
    assert sent["permute"] <= 8 * 16 * 258
