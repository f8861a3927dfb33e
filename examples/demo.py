"""Runs embedding.mlir on four ranks, and checks its result. Run it as `./dev demo`."""

import os
import sys
from pathlib import Path

import numpy as np

from vmesh import _tools

PROGRAM = Path(os.path.relpath(Path(__file__).with_name("embedding.mlir")))


def show(heading: str, text: str) -> None:
    print(f"\n== {heading}\n\n{text.rstrip()}")


def main() -> int:
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 100, (6, 16))
    tables = rng.standard_normal((6, 100, 32), np.float32)
    show(f"The program, {PROGRAM}", PROGRAM.read_text())

    compiled = _tools.run(PROGRAM, [ids, tables], 1, "--explain")
    show("What it compiles to (vmesh-run --explain)", compiled.stdout)

    [result] = compiled.results
    [reference] = _tools.run(PROGRAM, [ids, tables], 1, "--target", "reference").results
    looped = np.stack([table[rows] for rows, table in zip(ids, tables, strict=True)])
    # An embedding only moves data, so nothing is allowed for rounding.
    verdicts = {
        "the reference interpreter": np.array_equal(result, reference),
        "a loop over the examples in NumPy": np.array_equal(result, looped),
    }
    lines = [f"{result.dtype}{list(result.shape)}, which starts {result.ravel()[:4]}"]
    lines += [f"{'Equals' if same else 'DIFFERS FROM'} {name}" for name, same in verdicts.items()]
    show("The result", "\n".join(lines))
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except _tools.ToolError as error:
        sys.exit(str(error))
