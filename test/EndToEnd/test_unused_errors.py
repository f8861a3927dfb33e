"""An op that fails does so though nothing uses it, whichever passes have seen the module."""

import numpy as np
import pytest

from vmesh import _tools

CLEAN_UPS = [
    *("--inline", "--sccp", "--loop-invariant-code-motion", "--control-flow-sink"),
    *("--cse", "--canonicalize"),
]

# Each fails if %i, which has one element, is 0.
OPS = {
    "gather": """%j = vmesh.sub %i, %one : !i
        %u = vmesh.gather %t[%j] table_dims = [none] index_dims = [0] : (!t, !i) -> !i""",
    "scatter": """%j = vmesh.sub %i, %one : !i
        %u = vmesh.scatter sum %i into %t[%j] table_dims = [none] index_dims = [0]
            : (!i, !t, !i) -> !t""",
    "one_hot": """%j = vmesh.sub %i, %one : !i
        %u = vmesh.one_hot %j classes = 3 : (!i) -> tensor<1x3xi64>""",
    "index_add": """%j = vmesh.sub %i, %one : !i
        %u = vmesh.index_add %t, %j, %i dim = 0 : (!t, !i, !i) -> !t""",
    "floor_div": "%u = vmesh.floor_div %one, %i : !i",
    "remainder": "%u = vmesh.remainder %one, %i : !i",
    "arith.divsi": "%u = arith.divsi %one, %i : !i",
    "tensor.extract": """%j = vmesh.sub %i, %one : !i
        %n = tensor.extract %j[%c0] : !i
        %at = arith.index_cast %n : i64 to index
        %u = tensor.extract %t[%at] : !t""",
}

# Each runs OP on %x, if %count is 1.
PLACES = {
    "branch": """%go = arith.cmpi sgt, %count, %c0 : index
        scf.if %go {
          %i = vmesh.abs %x : !i
          OP
        }""",
    "loop": """%i = vmesh.abs %x : !i
        scf.for %turn = %c0 to %count step %c1 {
          OP
        }""",
    "vmap": """%xs = vmesh.broadcast %x dims = [1] : (!i) -> tensor<3x1xi64>
        %ys = vmesh.vmap (%xs) in_dims = [0] out_dims = [0] {
        ^bb0(%i: !i):
          %go = arith.cmpi sgt, %count, %c0 : index
          scf.if %go {
            OP
          }
          vmesh.yield %i : !i
        } : (tensor<3x1xi64>) -> tensor<3x1xi64>""",
}


def module(op, place):
    return f"""!i = tensor<1xi64>
    !t = tensor<3xi64>
    func.func @main(%x: !i, %count: index) -> !i {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = vmesh.full 1 : !i
      %t = vmesh.arange : !t
      {PLACES[place].replace("OP", OPS[op])}
      return %x : !i
    }}"""


@pytest.mark.parametrize(
    ("op", "place"), [*((op, "loop") for op in OPS), ("gather", "branch"), ("floor_div", "vmap")]
)
def test_clean_ups_neither_drop_an_error_nor_make_one(op, place):
    source = module(op, place)
    cleaned = _tools.opt(source, *CLEAN_UPS)
    for text, target in (source, "reference"), (cleaned, "cpu"):
        with pytest.raises(_tools.ToolError, match=f"{op}' (divides by zero|index -1 is out of)"):
            _tools.run(text, [np.array([0]), np.array(1)], 1, "--target", target)
        _tools.run(text, [np.array([0]), np.array(0)], 1, "--target", target)
