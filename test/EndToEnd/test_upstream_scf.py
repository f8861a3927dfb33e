"""The ops of scf, against NumPy."""

import numpy as np
import pytest

from programs import tensor_type
from upstream import Upstream, index
from vmesh import _tools


def count_up(bounds, element="index", flag=""):
    """Adds up the counter of an scf.for from %a to %b by %c, and counts its turns."""
    to_i64 = "arith.index_cast" if element == "index" else "arith.extsi"
    return f"""{bounds}
        %zero = arith.constant 0 : i64
        %one = arith.constant 1 : i64
        %sum, %turns = scf.for {flag} %i = %from to %to step %by
            iter_args(%s = %zero, %n = %zero) -> (i64, i64) : {element} {{
          %wide = {to_i64} %i : {element} to i64
          %t = arith.addi %s, %wide : i64
          %m = arith.addi %n, %one : i64
          scf.yield %t, %m : i64, i64
        }}
        %r = tensor.from_elements %sum, %turns : $R"""


INDEX_BOUNDS = index("from", "a") + index("to", "b") + index("by", "c")
BYTE_BOUNDS = """%from = tensor.extract %a[] : $A
    %to = tensor.extract %b[] : $B
    %by = tensor.extract %c[] : $C"""


def counted(*bounds):
    counts = np.arange(*map(int, bounds)).astype(bounds[0].dtype)
    return np.array([counts.astype(f"i{counts.itemsize}").sum(), len(counts)])


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return np.int64(steps)


def test_control_flow_differs_by_example(target, draw):
    program = Upstream()
    bounds = np.array([[1, 9, 3], [0, 0, 1], [5, 2, 1], [-100, 127, 100], [0, 7, 1]]).T
    program.function(count_up(INDEX_BOUNDS), list(bounds), counted)
    # The counter would overflow after the last turn.
    program.function(count_up(BYTE_BOUNDS, "i8"), list(bounds.astype(np.int8)), counted)
    program.function(
        count_up(BYTE_BOUNDS, "i8", "unsigned"),
        list(np.uint8([[100, 250, 60], [0, 255, 200], [200, 100, 1]]).view(np.int8).T),
        lambda *bounds: counted(*(bound.view(np.uint8) for bound in bounds)),
    )
    program.function(
        """%start = tensor.extract %a[] : $A
        %zero = arith.constant 0 : i64
        %one = arith.constant 1 : i64
        %two = arith.constant 2 : i64
        %three = arith.constant 3 : i64
        %all:3 = scf.while (%n = %start, %steps = %zero) : (i64, i64) -> (i64, i64, i1) {
          %go = arith.cmpi ne, %n, %one : i64
          %odd = arith.trunci %n : i64 to i1
          scf.condition(%go) %steps, %n, %odd : i64, i64, i1
        } do {
        ^bb0(%steps: i64, %n: i64, %odd: i1):
          %next = scf.if %odd -> i64 {
            %triple = arith.muli %n, %three : i64
            %up = arith.addi %triple, %one : i64
            scf.yield %up : i64
          } else {
            %down = arith.divsi %n, %two : i64
            scf.yield %down : i64
          }
          %more = arith.addi %steps, %one : i64
          scf.yield %next, %more : i64, i64
        }
        %r = tensor.from_elements %all#0 : $R""",
        [np.array([6, 1, 27, 2, 7])],
        collatz,
    )
    # The examples whose index is out of range do not take the branch that reads there.
    program.function(
        index("i", "b")
        + """%size = arith.constant 7 : index
        %inside = arith.cmpi ult, %i, %size : index
        %r = scf.if %inside -> $A {
          %v = tensor.extract %a[%i] : $A
          %all = tensor.splat %v : $A
          %sum = arith.addf %a, %all : $A
          scf.yield %sum : $A
        } else {
          scf.yield %a : $A
        }""",
        [draw(7), np.array([100, 3, -1, 6, 7])],
        lambda a, i: a + a[i] if 0 <= i < 7 else a,
    )
    # An example that is done would next read past the end.
    program.function(
        index("n", "b")
        + """%zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %size = tensor.dim %a, %zero : $A
        %r = scf.for %i = %n to %size step %one iter_args(%t = %a) -> $A {
          %before = arith.subi %i, %one : index
          %x = tensor.extract %t[%before] : $A
          %y = tensor.extract %t[%i] : $A
          %sum = arith.addf %x, %y : f32
          %u = tensor.insert %sum into %t[%i] : $A
          scf.yield %u : $A
        }""",
        [draw(7), np.array([1, 7, 4, 6, 2])],
        lambda a, n: np.r_[a[: n - 1], np.cumsum(a[n - 1 :])],
        atol=1e-9,
    )
    program.check(*target)


def test_loop_carries_a_sharded_type(target, draw):
    x = draw(7)
    sharded = tensor_type(x.shape, "f32", "shard(0), shard(1)")
    text = f"""vmesh.mesh @mesh <dp = 2, tp = 3>
        func.func @main(%x: {sharded}, %n: index) -> ({sharded}, index) {{
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %y = scf.for %i = %zero to %n step %one iter_args(%t = %x) -> {sharded} {{
            %u = vmesh.add %t, %t : {sharded}
            scf.yield %u : {sharded}
          }}
          return %y, %n : {sharded}, index
        }}"""
    doubled, count = _tools.run(text, [x, np.array(3)], 2, *target).results
    np.testing.assert_array_equal(doubled, 8 * x)
    assert count == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (count_up(INDEX_BOUNDS), "'scf.for' needs a positive step, but got 0"),
        ("arith.remsi %a, %c : $A", "'arith.remsi' divides by zero"),
        (
            index("i", "b")
            + """%table = arith.constant dense<[1, 2, 3]> : tensor<3xi64>
            %r = tensor.extract_slice %table[%i] [2] [1] : tensor<3xi64> to $R""",
            "'tensor.extract_slice' index 3 is out of range for a dim of size 3",
        ),
    ],
    ids=["step", "divisor", "offset"],
)
def test_one_bad_example_stops_the_run(target, body, message):
    program = Upstream()
    shape = 2 if "$R" in body else ()
    batches = list(np.array([[0, 1, 1], [0, 2, 0]]).T)
    program.function(body, batches, lambda *_: np.zeros(shape, np.int64))
    with pytest.raises(_tools.ToolError, match=message):
        program.check(*target)
