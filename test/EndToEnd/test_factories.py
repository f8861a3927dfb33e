"""The ops that make a tensor from nothing, of which each rank builds only its shard."""

import numpy as np

from programs import Program, element_of, tensor_type

VECTOR_PLACEMENTS = ["shard(0), shard(0)", "replicate, shard(0)", "partial(sum), replicate"]
MATRIX_PLACEMENTS = ["shard(0), shard(1)", "shard(1), replicate", "partial(sum), shard(0)"]


def expect(program, text, want):
    for placements in VECTOR_PLACEMENTS if want.ndim == 1 else MATRIX_PLACEMENTS:
        made = program.emit(text, want.shape, element_of(want), placements)
        # A partial sum of floats may give either zero.
        program.expect(made, want, rtol=1e-30)


def test_arange_and_eye(target):
    program = Program()
    expect(program, "arange : {}", np.arange(67))
    expect(program, "arange : {}", np.arange(1, dtype=np.int32))
    expect(program, "arange start = 5 step = -3 : {}", np.arange(5, -16, -3, dtype=np.int32))
    expect(program, "arange start = 1.0 step = 0.5 : {}", 1 + np.arange(10, dtype=np.float32) / 2)
    # No f64 holds these.
    expect(program, f"arange start = {2**62 + 1} : {{}}", 2**62 + 1 + np.arange(7))
    expect(program, "eye : {}", np.eye(7, dtype=np.float32))
    expect(program, "eye : {}", np.eye(5, 67, dtype=np.int64))
    expect(program, "eye : {}", np.eye(4, 2, dtype=np.uint8))
    program.check(*target)


def test_full_and_constant(target, rng):
    program = Program()
    for text, value in [
        ("2.4", np.float32(2.4)),
        ("2.4", np.float16(2.4)),
        ("-inf", np.float64(-np.inf)),
        ("nan", np.float32(np.nan)),
        (str(-(2**63)), np.int64(-(2**63))),
        (str(2**64 - 1), np.uint64(2**64 - 1)),
    ]:
        expect(program, f"full {text} : {{}}", np.full((5, 7), value))
    truth = program.emit("full true : {}", (7,), "i1", VECTOR_PLACEMENTS[0])
    program.expect(truth, np.full(7, True))

    for want in (rng.integers(-99, 99, (5, 7), np.int16), rng.integers(-99, 99, 67) / 4):
        written = tensor_type(want.shape, element_of(want))
        expect(program, f"constant dense<{want.tolist()}> : {written} -> {{}}", want)
    expect(program, "constant dense<3> : tensor<5x7xi32> -> {}", np.full((5, 7), 3, np.int32))
    program.check(*target)
