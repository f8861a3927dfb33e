"""local_map and the comm ops, against NumPy, and what they refuse while they run."""

import re
from textwrap import dedent

import numpy as np
import pytest

from split_dims import SplitProgram, traffic
from vmesh import _tools

MESH = (2, 3)

RING = """
    %one = arith.constant 1 : index
    %rank = comm.rank GROUP
    %size = comm.size GROUP
    %above = arith.addi %rank, %one : index
    %next = arith.remui %above, %size : index
    %around = arith.addi %rank, %size : index
    %below = arith.subi %around, %one : index
    %previous = arith.remui %below, %size : index
    %is_second = arith.cmpi eq, %rank, %one : index
"""


def blocks(x):
    """What each member is sent when all cut their rows up: [receiver, sender, row, column]."""
    return np.stack(np.split(x, len(x), 1))


# Each makes %y from %x, which is a T. The oracle maps the stack of every member's %x to that of %y,
# which is an R.
CASES = [
    ("%y = comm.all_reduce sum %x on GROUP : T", lambda x: 0 * x + x.sum(0)),
    ("%y = comm.all_reduce max %x on GROUP : T", lambda x: 0 * x + x.max(0)),
    ("%y = comm.all_reduce avg %x on GROUP : T", lambda x: 0 * x + x.mean(0)),
    (
        "%y = comm.all_gather %x on GROUP dim = 1 : (T) -> R",
        lambda x: np.stack([np.hstack(x)] * len(x)),
    ),
    ("%y = comm.reduce_scatter min %x on GROUP dim = 0 : (T) -> R", lambda x: blocks(x).min(1)),
    (
        "%y = comm.all_to_all %x on GROUP split_dim = 0 concat_dim = 1 : (T) -> R",
        lambda x: np.stack([np.hstack(received) for received in blocks(x)]),
    ),
    (
        """comm.barrier on GROUP
           %y = comm.broadcast %x on GROUP root = 1 : T""",
        lambda x: 0 * x + x[1],
    ),
    ("%y = comm.permute %x on GROUP shift = -1 : T", lambda x: np.roll(x, -1, 0)),
    (
        """%rank = comm.rank GROUP : tensor<i64>
           %size = comm.size GROUP : tensor<i64>
           %product = vmesh.mul %rank, %size : tensor<i64>
           %offset = vmesh.cast %product : (tensor<i64>) -> tensor<f32>
           %y = vmesh.add %x, %offset : (T, tensor<f32>) -> T""",
        lambda x: x + len(x) * np.arange(len(x), dtype="f4")[:, None, None],
    ),
    # Messages with one tag keep their order, and one with another tag may overtake them.
    (
        RING
        + """%twice = vmesh.add %x, %x : T
             %square = vmesh.mul %x, %x : T
             comm.send %x to %next on GROUP tag = 0 : T
             comm.send %twice to %next on GROUP tag = 0 : T
             comm.send %square to %next on GROUP tag = 1 : T
             %c = comm.recv from %previous on GROUP tag = 1 : T
             %a = comm.recv from %previous on GROUP tag = 0 : T
             %b = comm.recv from %previous on GROUP tag = 0 : T
             %difference = vmesh.sub %b, %a : T
             %y = vmesh.sub %c, %difference : T""",
        lambda x: np.roll(x * x - x, 1, 0),
    ),
    # Members take different branches, and meet at different ops.
    (
        RING
        + """%y = scf.if %is_second -> T {
               %negated = vmesh.neg %x : T
               %sum = comm.all_reduce sum %negated on GROUP : T
               scf.yield %sum : T
             } else {
               %sum = comm.all_reduce sum %x on GROUP : T
               scf.yield %sum : T
             }""",
        lambda x: 0 * x + x.sum(0) - 2 * x[1],
    ),
    # Each member goes round the loop another number of times.
    (
        RING
        + """%y = scf.for %i = %one to %above step %one iter_args(%z = %x) -> T {
               %twice = vmesh.add %z, %z : T
               scf.yield %twice : T
             }""",
        lambda x: x * 2 ** np.arange(len(x), dtype="f4")[:, None, None],
    ),
]


def paste(program, text, axes, x, want):
    """Adds the lines of a case, and gives its %y."""
    y = program.like(want, text.removeprefix(RING))
    names = {"%x": x.name, "%y": y.name, "T": x.type, "R": y.type, "GROUP": f"@mesh[{axes}]"}
    text = re.sub(r"%\w+|\b[A-Z]+\b", lambda word: names.get(word[0], word[0]), text)
    program.lines += [line.strip() for line in text.strip().splitlines()]
    return y


def local_map(program, axes, x, placements, mine, body, want):
    """`placements` are those of the operand and the result."""
    attributes = "on @mesh[{}] in_placements = [[{}]] out_placements = [[{}]]"
    return program.region(
        "local_map", [x], attributes.format(axes, *placements), [mine], lambda x: [body(x)], [want]
    )[0]


def add_case(program, text, axes, x, shares, wants):
    """Runs a case on `x`, which is `shares` joined. The result is `wants` joined."""
    split = ", ".join("shard(0)" for _ in axes.split(","))
    return local_map(
        program,
        axes,
        x,
        (split, split),
        shares[0],
        lambda mine: paste(program, text, axes, mine, wants[0]),
        np.vstack(wants),
    )


def integers(rng, *shape):
    """Multiples of six, so that sums and averages are exact."""
    return (6 * rng.integers(1, 50, shape)).astype(np.float32)


@pytest.mark.parametrize(("axes", "size"), [("tp", 3), ("dp, tp", 6)])
def test_comm_ops(axes, size, target, rng):
    program = SplitProgram(MESH)
    shares = integers(rng, size, 6, 5)
    # On tp alone, dp stays automatic and splits the columns unevenly.
    x = program.argument(np.vstack(shares), "shard(1), shard(0)")
    for text, oracle in CASES:
        wants = oracle(shares)
        program.expect(add_case(program, text, axes, x, shares, wants), np.vstack(wants))
    program.check(*target)


def batched_program(cases, rng):
    program = SplitProgram(MESH)
    batch = integers(rng, 5, 3, 6, 2)
    x = program.argument(batch.reshape(5, 18, 2), "shard(0), shard(1)")
    for text, oracle in cases:
        wants = [oracle(shares) for shares in batch]

        def body(example, text=text, wants=wants):
            return add_case(program, text, "tp", example, batch[0], wants[0])

        program.expect(program.vmap(body, [x], [0]), np.stack([np.vstack(w) for w in wants]))
    return program


def test_comm_ops_under_vmap(target, rng):
    batched_program(CASES, rng).check(*target)


def test_the_batch_moves_in_one_message_and_stays_split(rng):
    # A rank has three of the five examples, and 6 x 2 elements of each.
    assert traffic(batched_program(CASES[:1], rng).text()) == {"all_reduce": 3 * 6 * 2}


def test_placements_and_nesting(target, rng):
    program = SplitProgram(MESH)
    whole = integers(rng, 6, 4)
    x = program.argument(whole, "shard(0), shard(1)")
    thirds = whole.reshape(3, 2, 4)

    def expect(axes, placements, mine, body, want):
        program.expect(local_map(program, axes, x, placements, mine, body, want), want)

    def run(text, axes, like):
        return lambda mine: paste(program, text, axes, mine, like)

    for combiner, oracle in {"sum": np.sum, "avg": np.mean, "max": np.max, "prod": np.prod}.items():
        partial = f"partial({combiner})"
        expect("tp", ("shard(0)", partial), thirds[0], lambda mine: mine, oracle(thirds, 0))
        reduce = run(f"%y = comm.all_reduce {combiner} %x on GROUP : T", "tp", whole)
        expect("tp", (partial, "replicate"), whole, reduce, whole)
    expect("tp", ("replicate", "shard(1)"), whole, lambda mine: mine, np.tile(whole, 3))
    # The later axis is combined first.
    expect(
        "dp, tp",
        ("shard(1), shard(0)", "partial(max), partial(sum)"),
        whole[:2, :2],
        lambda mine: mine,
        whole.reshape(3, 2, 2, 2).sum(0).max(1),
    )
    # A group may be part of the map's axes.
    permute = "%y = comm.permute %x on GROUP shift = 1 : T"
    tiles = ("shard(1), shard(0)",) * 2
    expect("dp, tp", tiles, whole[:2, :2], run(permute, "dp", whole[:2, :2]), np.roll(whole, 2, 1))

    def inner_map(mine):
        def both(tile):
            return run(permute, "tp", whole[:2, :2])(run(permute, "dp", whole[:2, :2])(tile))

        return local_map(program, "dp", mine, ("shard(1)",) * 2, whole[:2, :2], both, thirds[0])

    def inner_vmap(mine):
        return program.vmap(run(permute, "tp", whole[0]), [mine], [0])

    def add_captured(mine):
        total = program.op("reduce sum {0} dims = [0]", [x], (4,))
        return program.elementwise("add {0}, {1}", [mine, total])

    rows = ("shard(0)",) * 2
    expect("tp", rows, thirds[0], inner_map, np.roll(whole, (2, 2), (0, 1)))
    expect("tp", rows, thirds[0], inner_vmap, np.roll(whole, 2, 0))
    expect("tp", rows, thirds[0], add_captured, whole + whole.sum(0))
    program.check(*target)


def refusal(body, target, result=("shard(0)", 6)):
    """Runs a region that must fail. Returns the line that the error is at, and its message."""
    text = f"""
        vmesh.mesh @mesh <dp = 2, tp = 3>
        !whole = !vmesh.tensor<6xf32, @mesh, [replicate, shard(0)]>
        func.func @main(%whole: !whole) -> tensor<{result[1]}xf32> {{
          %out = vmesh.local_map (%whole) on GROUP
              in_placements = [[shard(0)]] out_placements = [[{result[0]}]] {{
          ^bb0(%x: T):
            {RING}
            {body}
            vmesh.yield %y : T
          }} : (!whole) -> tensor<{result[1]}xf32>
          return %out : tensor<{result[1]}xf32>
        }}"""
    text = re.sub(r"\bT\b", "tensor<2xf32>", dedent(text)).replace("GROUP", "@mesh[tp]")
    with pytest.raises(_tools.ToolError) as caught:
        _tools.run(text, [np.arange(6, dtype=np.float32)], 1, *target)
    assert caught.value.status == 1, caught.value.stderr
    errors = re.findall(r"p\.mlir:(\d+):\d+: error: (.*)", caught.value.stderr)
    assert len(errors) == 1, caught.value.stderr
    return text.splitlines()[int(errors[0][0]) - 1], errors[0][1]


def test_deadlock(target):
    body = """%y = comm.recv from %previous on GROUP tag = 0 : T
              comm.send %x to %next on GROUP tag = 1 : T"""
    line, message = refusal(body, target)
    assert "comm.recv" in line
    assert "deadlock" in message


def test_collective_that_a_member_skips(target):
    body = """scf.if %is_second {
                comm.barrier on GROUP
              }
              %y = vmesh.neg %x : T"""
    line, message = refusal(body, target)
    assert "comm.barrier" in line
    assert "deadlock" in message


def test_mismatched_collectives(target):
    body = """%y = scf.if %is_second -> T {
                %sum = comm.all_reduce sum %x on GROUP : T
                scf.yield %sum : T
              } else {
                %max = comm.all_reduce max %x on GROUP : T
                scf.yield %max : T
              }"""
    line, message = refusal(body, target)
    assert "comm.all_reduce" in line
    assert re.search("does not match|is in another", message)


def test_message_of_the_wrong_type(target):
    body = """comm.send %x to %next on GROUP tag = 0 : T
              %bits = comm.recv from %previous on GROUP tag = 0 : tensor<2xi32>
              %y = vmesh.cast %bits : (tensor<2xi32>) -> T"""
    line, message = refusal(body, target)
    assert "comm.recv" in line
    assert "2xi32" in message
    assert "2xf32" in message


def test_peer_that_is_no_member(target):
    body = """comm.send %x to %above on GROUP tag = 0 : T
              %y = comm.recv from %previous on GROUP tag = 0 : T"""
    line, message = refusal(body, target)
    assert "comm.send" in line
    assert re.search("peer 3.* a group of 3", message)


def test_message_that_is_never_received(target):
    body = """comm.send %x to %next on GROUP tag = 0 : T
              %y = vmesh.neg %x : T"""
    line, message = refusal(body, target)
    assert "comm.send" in line
    assert "never received" in message


def test_one_members_error_stops_those_that_wait(target):
    body = """%index = comm.rank GROUP : tensor<i64>
              %table = vmesh.broadcast %x dims = [0] : (T) -> tensor<2x2xf32>
              %row = vmesh.embedding %table, %index : (tensor<2x2xf32>, tensor<i64>) -> T
              %y = comm.all_reduce sum %row on GROUP : T"""
    line, message = refusal(body, target)
    assert "vmesh.embedding" in line
    assert "index 2 is out of range" in message


def test_reference_finds_replicas_that_differ():
    line, message = refusal("%y = vmesh.neg %x : T", ("--target", "reference"), ("replicate", 2))
    assert "vmesh.local_map" in line
    assert "replicate on axis 'tp', but differs" in message


def test_reference_asks_for_the_source_of_an_opened_map(rng):
    program = batched_program(CASES[:1], rng)
    opened = _tools.opt(program.text(), "--vmesh-eliminate-vmap")
    with pytest.raises(_tools.ToolError, match="pass the source module"):
        _tools.run(opened, program.inputs, 1, "--target", "reference")
