"""slice, pad, concat and unfold along a split dim, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from split_dims import SplitProgram, traffic_of


def rows(rng, dtype=np.float32):
    """Makes a matrix with no zero in it, since that is what a lost element would be."""
    return lambda size: [rng.integers(1, 100, (size, 3)).astype(dtype)]


def test_slice_and_pad(target, rng):
    program = SplitProgram()
    program.sweep("slice {0} dim = 0 start = 1", rows(rng), lambda x: x[1:], [0])
    program.sweep(
        "slice {0} dim = 0 start = 1 step = 2", rows(rng, np.int16), lambda x: x[1::2], [0]
    )
    # All that is kept lies at the far end from where it is wanted.
    program.sweep("slice {0} dim = 0 start = 4", rows(rng), lambda x: x[4:], [0])
    program.sweep(
        "pad {0} dim = 0 low = 1 high = 2 value = -inf",
        rows(rng),
        lambda x: np.pad(x, [(1, 2), (0, 0)], constant_values=-np.inf),
        [0],
    )
    program.sweep(
        "pad {0} dim = 0 low = 9", rows(rng, np.uint8), lambda x: np.pad(x, [(9, 0), (0, 0)]), [0]
    )
    x = rng.standard_normal((5, 7))
    program.case("slice {0} dim = 1 start = 2", [x], x[:, 2:2])
    program.case("pad {0} dim = 1 high = 3 value = 2", [x[:, :0]], np.full((5, 3), 2.0))
    program.check(*target)


def test_concat_and_unfold(target, rng):
    program = SplitProgram()
    program.sweep(
        "concat {0}, {1}, {2} dim = 0",
        lambda size: rows(rng)(size) + rows(rng)(2) + rows(rng)(size - 1),
        lambda *parts: np.concatenate(parts),
        [0, None, 0],
    )
    program.sweep(
        "concat {0}, {1} dim = 1",
        lambda size: [rng.random((2, size)) < 0.5, rng.random((2, 3)) < 0.5],
        lambda *parts: np.concatenate(parts, 1),
        [1, 1],
    )
    # The last window reaches past the next rank.
    for size, step, dilation in [(3, 1, 1), (2, 3, 1), (3, 2, 2)]:

        def unfold(x, size=size, step=step, dilation=dilation):
            return sliding_window_view(x, (size - 1) * dilation + 1, 0)[::step, :, ::dilation]

        text = f"unfold {{0}} dim = 0 size = {size} step = {step} dilation = {dilation}"
        program.sweep(text, rows(rng), unfold, [0])
    x = rng.standard_normal((5, 7))
    program.case("concat {0}, {1} dim = 0", [x[:0], x], x)
    program.check(*target)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("slice {0} dim = 0 start = 1", "4095x64xf32"),
        ("pad {0} dim = 0 low = 2 high = 2", "4100x64xf32"),
        ("unfold {0} dim = 0 size = 3", "4094x64x3xf32"),
    ],
)
def test_only_edges_are_sent(text, result):
    sent = traffic_of(text, [("4096x64xf32", "shard(0)")], [(result, "shard(0)")])
    assert set(sent) == {"permute"}
    assert sent["permute"] <= 4 * 64
