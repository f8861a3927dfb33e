"""Modules that several of these tests compile."""

from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def doubling(type_, mesh="vmesh.mesh @mesh <dp = 2, tp = 2>"):
    return f"""{mesh}
func.func @main(%x: {type_}) -> {type_} {{
  %y = vmesh.add %x, %x : {type_}
  return %y : {type_}
}}"""


def calling_per_row(rows, element="f32", ranks=4):
    """Calls @body on each row of 3 elements, from line 7 of model.py."""
    row, whole = f"tensor<3x{element}>", f"!vmesh.tensor<{rows}x3x{element}, @mesh, [shard(0)]>"
    return f"""vmesh.mesh @mesh <dp = {ranks}>
func.func private @body({row}) -> {row}
func.func @main(%x: {whole}) -> {whole} {{
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {{
  ^bb0(%row: {row}):
    %z = vmesh.custom_call @body(%row) : ({row}) -> {row} loc("model.py":7:4)
    vmesh.yield %z : {row}
  }} : ({whole}) -> {whole}
  return %y : {whole}
}}"""


def embedding_case():
    """The arguments of examples/embedding.mlir, and its result."""
    rng = np.random.default_rng(0)
    ids = rng.integers(100, size=(6, 16))
    tables = rng.standard_normal((6, 100, 32), np.float32)
    return ids, tables, np.stack([table[row] for table, row in zip(tables, ids, strict=True)])
