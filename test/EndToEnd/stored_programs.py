"""Writes programs with the reference interpreter's results, as kit/stored.py describes them."""

from processes import BIN, run
from programs import element_of, example
from test_examples import EXAMPLES
from vmesh import _tools

SEED = 7


def draw(folder, count, *flags):
    """Programs of the property test. Returns their folders."""
    run(BIN / "vmesh-unittests", f"--export={folder}", f"--programs={count}", *flags)
    return sorted(folder.glob("drawn-*"))


def store_example(folder, name, mesh):
    text, inputs = example(name, mesh), EXAMPLES[name].inputs
    flags = ("--target", "reference", "--seed", str(SEED))
    results = _tools.run(text, inputs, EXAMPLES[name].num_results, *flags).results
    kinds = [element_of(result) if result.dtype.kind == "f" else "bits" for result in results]
    case = folder / "{}-{}x{}".format(name, *mesh)
    case.mkdir(parents=True)
    (case / "p.mlir").write_text(text)
    (case / "case.txt").write_text(
        f"seed {SEED}\n" + "".join(f"result {x} 2e-4 2e-4\n" for x in kinds)
    )
    for stem, arrays in (("argument", inputs), ("result", results)):
        for position, array in enumerate(arrays):
            array.tofile(case / f"{stem}{position}.bin")
    return case
