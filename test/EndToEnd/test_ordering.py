"""scan, sort, top_k, argmax and argmin along a split dim, against NumPy."""

import numpy as np

from programs import Program, Value
from split_dims import SplitProgram, traffic_of

# The infinities tie with what a shard's padding is most likely to hold.
AWKWARD = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0], np.float32)


def awkward(rng):
    """Makes rows that are full of ties. Some hold one value alone, and some hold no NaN."""

    def make(size):
        x = rng.choice(AWKWARD, (7, size))
        x[:3] = AWKWARD[:3, None]
        x[3] = rng.choice(AWKWARD[1:], size)
        return [x]

    return make


def extremes(rng, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 1, limits.max - 1], dtype)
    return lambda size: [rng.choice(values, (3, size))]


def order(keys, descending, labels=None):
    """Where the keys go along the last dim. NaN is the greatest, and ties go by label."""
    ranks = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    labels = np.zeros_like(ranks) if labels is None else labels
    return np.lexsort((labels, -ranks if descending else ranks))


def first(count, descending):
    def oracle(x):
        indices = order(x, descending)[:, :count]
        return np.take_along_axis(x, indices, 1), indices

    return oracle


def test_scan(target, rng):
    program = SplitProgram()

    def floats(size):
        return [rng.uniform(0.5, 1.5, (size, 3)).astype(np.float32)]

    def late_nan(size):
        x = -1 - rng.random((3, size))
        x[0, 3] = np.nan
        return [x]

    program.sweep("scan sum {0} dim = 0", floats, lambda x: x.cumsum(0), [0], rtol=1e-5)
    program.sweep("scan prod {0} dim = 0", floats, lambda x: x.cumprod(0), [0], rtol=1e-5)
    program.sweep("scan max {0} dim = 1", late_nan, lambda x: np.maximum.accumulate(x, 1), [1])
    program.sweep(
        "scan min {0} dim = 1", extremes(rng, np.uint8), lambda x: np.minimum.accumulate(x, 1), [1]
    )
    program.sweep(
        "scan sum {0} dim = 1", extremes(rng, np.int8), lambda x: x.cumsum(1, np.int8), [1]
    )
    # A carry that is found by taking a rank's own total away would turn these into NaN.
    x = np.array([1, 2, 3, np.inf, 5, 6, 7], np.float32)
    split = program.argument(x, "replicate, shard(0)")
    program.expect(*program.ops("scan sum {0} dim = 0", [split], [x]), x.cumsum())
    # A sum kept in f16 would stop at 2048.
    ones = np.ones(5000, np.float16)
    program.case("scan sum {0} dim = 0", [ones], np.arange(1, 5001).astype(np.float16))
    program.case("scan sum {0} dim = 1", [np.zeros((3, 0))], np.zeros((3, 0)))
    program.check(*target)


def test_sort_and_top_k(target, rng):
    program = SplitProgram()
    program.sweep("sort {0} dim = 1", awkward(rng), first(None, False), [1])
    program.sweep("sort {0} dim = 1 descending", awkward(rng), first(None, True), [1])
    # Three is more than a rank holds.
    program.sweep("top_k {0} dim = 1 k = 3", awkward(rng), first(3, True), [1])
    program.sweep("top_k {0} dim = 1 k = 1 smallest", awkward(rng), first(1, False), [1])
    program.sweep("top_k {0} dim = 1 k = 2", extremes(rng, np.uint64), first(2, True), [1])

    def labelled(size):
        return [*extremes(rng, np.int8)(size), rng.permutation(3 * size).reshape(3, size) - 9]

    def sort_by(keys, labels):
        indices = order(keys, True, labels)[:, :4]
        return np.take_along_axis(keys, indices, 1), np.take_along_axis(labels, indices, 1)

    program.sweep("sort_by {0}, {1} dim = 1 descending", labelled, sort_by, [1, 1])

    # Long enough that ranks drop most of their elements, and with the dim first.
    x = rng.integers(-40, 40, (301, 2)).astype(np.float16)
    wants = [want.T for want in first(5, True)(x.T)]
    results = program.ops(
        "top_k {0} dim = 0 k = 5", [program.argument(x, "shard(0), shard(0)")], wants
    )
    for result, want in zip(results, wants, strict=True):
        program.expect(result, want)
    program.check(*target)


def test_argmax_and_argmin(target, rng):
    program = SplitProgram()
    for make in (awkward(rng), extremes(rng, np.int32)):
        program.sweep("argmax {0} dim = 1", make, lambda x: x.argmax(1), [1])
        program.sweep("argmin {0} dim = 1", make, lambda x: x.argmin(1), [1])
    flags = rng.random((9, 5)) < 0.3
    program.case("argmax {0} dim = 0", [flags], flags.argmax(0))
    program.check(*target)


ROWS = ("16x32768xf32", "shard(1)")


def test_cumsum_sends_only_totals():
    assert 0 < sum(traffic_of("scan sum {0} dim = 1", [ROWS], [ROWS]).values()) <= 2 * 16


def test_top_k_of_rows_that_are_far_longer_than_k(target, rng):
    def make(_):
        rising = np.arange(3000, dtype=np.float32)
        return [np.stack([rising, -rising, rng.permutation(rising) // 7, *awkward(rng)(3000)[0]])]

    program = SplitProgram()
    program.sweep("top_k {0} dim = 1 k = 200", make, first(200, True), [1])
    program.sweep("top_k {0} dim = 1 k = 3 smallest", make, first(3, False), [1])
    program.check(*target)


def test_lines_so_long_that_the_runtime_splits_them(rng):
    rising = np.arange(300_000, dtype=np.float32)
    x = np.stack([rising, -rising, rng.permutation(rising) // 7, rising % 2, 0 * rising])
    program = Program(mesh=(1, 1))
    line, places = program.argument(x, "replicate, replicate"), order(x, descending=True)
    for k in 300_000, 100_000, 40_000:
        types = f"({line.type}) -> (tensor<5x{k}xf32>, tensor<5x{k}xi64>)"
        program.lines.append(f"%top{k}, %at{k} = vmesh.top_k {line.name} dim = 1 k = {k} : {types}")
        program.expect(Value(f"%at{k}", (5, k), "i64"), places[:, :k], label=f"k = {k}")
    program.check()


def test_top_k_sends_only_candidates():
    sent = traffic_of("top_k {0} dim = 1 k = 8", [ROWS], [("16x8xf32", None), ("16x8xi64", None)])
    assert 0 < sum(sent.values()) <= 2 * 16 * 8


def test_argmax_sends_only_candidates():
    assert 0 < sum(traffic_of("argmax {0} dim = 1", [ROWS], [("16xi64", None)]).values()) <= 3 * 16
