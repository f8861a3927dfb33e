"""Philox against its definition, and the initialisers and dropout against their distributions."""

import math
from statistics import NormalDist

import numpy as np

from programs import Program
from scalar_oracles import erf

# The first known answer of Random123: Philox4x32-10 with a key and a counter of zero.
KNOWN_ANSWER = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
WORD = 0xFFFFFFFF


def philox(key, low, high):
    """The four words of Philox4x32-10, for a 64-bit key and a counter of two 64-bit halves."""
    k0, k1 = key & WORD, key >> 32
    c0, c1, c2, c3 = low & WORD, low >> 32 & WORD, high & WORD, high >> 32
    for _ in range(10):
        p0, p1 = 0xD2511F53 * c0, 0xCD9E8D57 * c2
        c0, c1, c2, c3 = p1 >> 32 ^ c1 ^ k0, p1 & WORD, p0 >> 32 ^ c3 ^ k1, p0 & WORD
        k0, k1 = k0 + 0x9E3779B9 & WORD, k1 + 0xBB67AE85 & WORD
    return [c0, c1, c2, c3]


def stream_word(key, position):
    return philox(key, position // 4, 0)[position % 4]


def fold_in(key, data):
    low, high, _, _ = philox(key, data, 1)
    return high << 32 | low


def test_the_oracle_gives_the_known_answer():
    assert philox(0, 0, 0) == KNOWN_ANSWER


def test_philox(target, rng):
    program = Program()
    text = "random_bits {0}, {1}"
    program.case(text, [np.uint64(0), np.arange(4)], np.array(KNOWN_ANSWER, np.uint32))

    keys = rng.integers(0, 2**64, 67, np.uint64)
    positions = rng.integers(0, 2**62, 67) >> rng.integers(0, 62, 67)
    pairs = list(zip(keys.tolist(), positions.tolist(), strict=True))
    words = [stream_word(key, at) for key, at in pairs]
    program.case(text, [keys, positions], np.array(words, np.uint32))
    doubles = [stream_word(key, 2 * at + 1) << 32 | stream_word(key, 2 * at) for key, at in pairs]
    program.case(text, [keys, positions], np.array(doubles, np.uint64))
    folded = [fold_in(key, ~at) for key, at in pairs]
    program.case("fold_in {0}, {1}", [keys, ~positions], np.array(folded, np.uint64))
    program.expect(make_key(program, 3), np.uint64(fold_in(7, 3)))
    program.check(*target, "--seed", "7")


def test_runs_of_positions_that_start_anywhere(target):
    """Neighbours share a counter. Rows of 75 and shards of 25 start at every place within one."""
    program, shape = Program(), (5, 75)
    key = fold_in(7, 3)
    words = np.array([stream_word(key, at) for at in range(5 * 75)]).reshape(shape)
    unit = ((words >> 8) / 2**24).astype(np.float32)
    text = f"uniform {make_key(program, 3).name} low = 0.0 high = 1.0 : {{}}"
    for placements in ("replicate, replicate", "shard(0), shard(1)", "shard(1), shard(1)"):
        drawn = program.emit(text, shape, "f32", placements)
        program.expect(drawn, unit)
        program.expect(program.op("transpose {0} dims = [1, 0]", [drawn], (75, 5)), unit.T)
    program.check(*target, "--seed", "7")


def make_key(program, stream):
    return program.emit(f"key stream = {stream}", (), "ui64")


def uniform(low, high):
    return (low, high), lambda x: (x - low) / (high - low)


def centred_uniform(std):
    return uniform(-math.sqrt(3) * std, math.sqrt(3) * std)


def normal(mean, std, low=-math.inf, high=math.inf):
    below, above = (NormalDist(mean, std).cdf(bound) for bound in (low, high))

    def cdf(x):
        return ((1 + erf((x - mean) / (std * math.sqrt(2)))) / 2 - below) / (above - below)

    return (low, high), cdf


SHAPE = (100, 50, 5)
FAN_IN, FAN_OUT = 50 * 5, 100 * 5
XAVIER = math.sqrt(2 / (FAN_IN + FAN_OUT))
# The op, its element type, and its distribution: the support and the distribution function.
INITIALISERS = [
    ("uniform {0}", "f32", uniform(0, 1)),
    ("uniform {0} low = -3.0 high = 5.0", "f64", uniform(-3, 5)),
    ("uniform {0}", "f16", uniform(0, 1)),
    ("normal {0}", "f32", normal(0, 1)),
    ("normal {0} mean = 1.5 std = 0.8", "f64", normal(1.5, 0.8)),
    ("normal {0}", "f16", normal(0, 1)),
    ("trunc_normal {0}", "f32", normal(0, 1, -2, 2)),
    ("trunc_normal {0} mean = 1.0 std = 2.0 low = 0.5 high = 4.0", "f32", normal(1, 2, 0.5, 4)),
    ("kaiming_uniform {0}", "f32", centred_uniform(math.sqrt(2 / FAN_IN))),
    ("kaiming_uniform {0} gain = 3.0 fan_out", "f32", centred_uniform(3 / math.sqrt(FAN_OUT))),
    ("kaiming_normal {0}", "f32", normal(0, math.sqrt(2 / FAN_IN))),
    ("kaiming_normal {0} fan_out", "f32", normal(0, math.sqrt(2 / FAN_OUT))),
    ("xavier_uniform {0}", "f32", centred_uniform(XAVIER)),
    ("xavier_normal {0} gain = 2.0", "f32", normal(0, 2 * XAVIER)),
]


def assert_drawn_from(sample, distribution, label):
    (low, high), cdf = distribution
    values = sample.ravel().astype("f8")
    assert np.isfinite(values).all(), label
    assert sample.dtype.type(low - 1e-6 * abs(low)) <= values.min(), label
    assert values.max() <= sample.dtype.type(high + 1e-6 * abs(high)), label
    # Kolmogorov and Smirnov's distance, and the correlation of neighbours. Chance takes each past
    # its bound about once in a million seeds.
    levels, count = cdf(values), len(values)
    assert abs(np.sort(levels) - np.arange(count) / count).max() < 2.7 / math.sqrt(count), label
    assert abs(np.corrcoef(levels[:-1], levels[1:])[0, 1]) < 5 / math.sqrt(count), label


def test_initialisers_have_their_distributions(target):
    program = Program()
    for stream, (text, element, _) in enumerate(INITIALISERS):
        op = text.format(make_key(program, stream).name)
        program.output(program.emit(f"{op} : {{}}", SHAPE, element, "shard(0), shard(1)"))
    samples = program.check(*target).results
    for sample, (text, element, distribution) in zip(samples, INITIALISERS, strict=True):
        assert_drawn_from(sample, distribution, f"{text} : {element}")


def test_fans_are_those_of_the_example(target):
    program = Program()
    op = f"kaiming_uniform {make_key(program, 0).name} {{implicit_replication}} : {{}}"
    batch = program.argument(np.zeros(3, np.float32), "shard(0), replicate")
    program.output(
        program.vmap(lambda _: program.emit(op, SHAPE, "f32"), [batch], [0], "different")
    )
    [samples] = program.check(*target).results
    assert len(np.unique(samples[:, 0, 0, 0])) == 3
    assert_drawn_from(samples, centred_uniform(math.sqrt(2 / FAN_IN)), op)


def test_random_values_do_not_depend_on_the_placement(target, rng):
    program = Program()
    key = make_key(program, 0)
    x = rng.integers(1, 100, (67, 101)).astype(np.float32)
    for placements in [
        "replicate, replicate",
        "shard(1), shard(0)",
        "shard(1), shard(1)",
        "partial(sum), shard(0)",
        "replicate, partial(max)",
    ]:
        program.output(program.emit(f"normal {key.name} : {{}}", x.shape, "f32", placements))
        operand = program.argument(x, placements)
        op = f"dropout {key.name}, {operand.name} p = 0.75 : ({operand.type}) -> {{}}"
        program.output(program.emit(op, x.shape, "f32"))
    results = program.check(*target).results
    for position, result in enumerate(results):
        np.testing.assert_array_equal(result, results[position % 2], f"result {position}")
    kept = results[1] != 0
    np.testing.assert_array_equal(results[1][kept], 4 * x[kept])
    assert abs(kept.mean() - 0.25) < 0.03
