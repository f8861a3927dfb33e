"""Builds programs with many results, each beside the value that it must have.

Starting the JIT costs far more than one more op does, so a test puts all its cases in one program.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vmesh import _tools

ROOT = Path(__file__).resolve().parents[2]

DTYPES = {
    "i1": np.bool_,
    **{f"i{bits}": np.dtype(f"int{bits}").type for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}").type for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}").type for bits in (16, 32, 64)},
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}
_ELEMENTS = {dtype: element for element, dtype in DTYPES.items()}


def element_of(array):
    return _ELEMENTS[array.dtype.type]


def example(name, mesh=(2, 2)):
    """The text of a program in examples/, with other sizes for its mesh."""
    text = (ROOT / "examples" / f"{name}.mlir").read_text()
    return re.sub(r"<dp = \d+, tp = \d+>", "<dp = {}, tp = {}>".format(*mesh), text)


def tensor_type(shape, element, placements=None):
    body = "".join(f"{size}x" for size in shape) + element
    return f"!vmesh.tensor<{body}, @mesh, [{placements}]>" if placements else f"tensor<{body}>"


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    element: str
    placements: str | None = None
    source: str = ""  # What to call it when it is wrong.

    @property
    def type(self):
        return tensor_type(self.shape, self.element, self.placements)


def _names(values):
    return ", ".join(value.name for value in values)


def _types(values):
    return ", ".join(value.type for value in values)


def _mismatch(got, want, rtol, atol):
    """Says where two arrays differ. With no tolerance at all, 0 and -0 do."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype}{got.shape}, want {want.dtype}{want.shape}"
    if want.dtype.kind == "c":
        same = np.isclose(got, want, rtol, atol, equal_nan=True)
    elif want.dtype.kind != "f":
        same = got == want
    elif rtol or atol:
        with np.errstate(all="ignore"):
            same = np.isclose(got.astype("f8"), want.astype("f8"), rtol, atol, equal_nan=True)
    else:
        same = (got == want) & (np.signbit(got) == np.signbit(want))
        same |= np.isnan(got) & np.isnan(want)
    wrong = [tuple(index.tolist()) for index in np.argwhere(~same)]
    if not wrong:
        return None
    samples = "; ".join(f"at {list(at)} got {got[at]}, want {want[at]}" for at in wrong[:3])
    return f"{len(wrong)} of {want.size} differ: {samples}"


class Program:
    """A module under construction. Its mesh has the axes `dp` and `tp`."""

    def __init__(self, mesh=(2, 3)):
        self.mesh = mesh
        self.arguments, self.inputs, self.lines, self.results, self.oracles = [], [], [], [], []
        self._count = 0
        self._rng = np.random.default_rng(1)

    def _value(self, shape, element, placements=None, source=""):
        self._count += 1
        return Value(f"%v{self._count}", tuple(shape), element, placements, source)

    def any_placements(self, ndim):
        """A seeded choice, so that the cases of a test cover many placements between them."""
        choices = ["replicate", *(f"shard({dim})" for dim in range(ndim))]
        return ", ".join(self._rng.choice(choices) for _ in self.mesh)

    def argument(self, array, placements=None):
        array = np.asarray(array)
        placements = placements or self.any_placements(array.ndim)
        self.arguments.append(self._value(array.shape, element_of(array), placements))
        self.inputs.append(array)
        return self.arguments[-1]

    def emit(self, text, shape, element, placements=None):
        """Adds `vmesh.<text>`, in which `{}` stands for the type of the result."""
        text = text.replace("{}", tensor_type(shape, element, placements))
        result = self._value(shape, element, placements, text)
        self.lines.append(f"{result.name} = vmesh.{text}")
        return result

    def op(self, text, operands, shape, element=None):
        """Adds an op with a function type. `{0}`, `{1}` and so on stand for its operands."""
        text = text.format(*(operand.name for operand in operands))
        return self.emit(
            f"{text} : ({_types(operands)}) -> {{}}", shape, element or operands[0].element
        )

    def elementwise(self, text, operands, element=None):
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        element = element or operands[-1].element
        if all(operand.type == tensor_type(shape, element) for operand in operands):
            text = text.format(*(operand.name for operand in operands))
            return self.emit(f"{text} : {{}}", shape, element)
        return self.op(text, operands, shape, element)

    def cast(self, value, element):
        return value if value.element == element else self.elementwise("cast {0}", [value], element)

    def vmap(self, body, operands, in_dims, randomness="error", chunk_size=None):
        """Maps `body`, which takes the example's values and returns one. The batch comes first."""
        examples = []
        for operand, dim in zip(operands, in_dims, strict=True):
            shape = list(operand.shape)
            if dim is not None:
                batch = shape.pop(dim)
            examples.append(self._value(shape, operand.element))
        start = len(self.lines)
        inner = body(*examples)
        dims = f"in_dims = {list(in_dims)}".replace("None", "none")
        source = f"vmap {dims} of ({_types(operands)}) over {inner.source}"
        result = self._value((batch, *inner.shape), inner.element, source=source)
        self.lines[start:] = [
            f"{result.name} = vmesh.vmap ({_names(operands)}) {dims} out_dims = [0]"
            f" randomness = {randomness}{f' chunk_size = {chunk_size}' if chunk_size else ''} {{",
            f"^bb0({', '.join(f'{value.name}: {value.type}' for value in examples)}):",
            *(f"  {line}" for line in self.lines[start:]),
            f"  vmesh.yield {inner.name} : {inner.type}",
            f"}} : ({_types(operands)}) -> {result.type}",
        ]
        return result

    def output(self, value):
        """Returns a value from the program, for the test to judge."""
        self.results.append(value)

    def expect(self, value, want, rtol=0.0, atol=0.0, label=None):
        self.oracles.append(
            (len(self.results), label or value.source, np.asarray(want), rtol, atol)
        )
        self.output(value)

    def case(self, text, arrays, want, rtol=0.0, atol=0.0):
        """Expects `want` of one op on new arguments."""
        want = np.asarray(want)
        operands = [self.argument(array) for array in arrays]
        self.expect(self.op(text, operands, want.shape, element_of(want)), want, rtol, atol)

    def text(self):
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self.arguments)
        lines = [*self.lines, f"return {_names(self.results)} : {_types(self.results)}"]
        return "\n".join(
            [
                "vmesh.mesh @mesh <dp = {}, tp = {}>".format(*self.mesh),
                f"func.func @main({arguments}) -> ({_types(self.results)}) {{",
                *(f"  {line}" for line in lines),
                "}\n",
            ]
        )

    def check(self, *flags, text=None):
        """Runs the program, and fails with a line for every result that is not as expected.

        `text` stands in for the program's own, such as the same after some passes.
        """
        run = _tools.run(text or self.text(), self.inputs, len(self.results), *flags)
        problems = [
            f"{label}\n    {problem}"
            for position, label, want, rtol, atol in self.oracles
            if (problem := _mismatch(run.results[position], want, rtol, atol))
        ]
        if problems:
            raise AssertionError("\n".join([f"{len(problems)} results are wrong:", *problems]))
        return run
