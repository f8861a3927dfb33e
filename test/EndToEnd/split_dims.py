"""For ops that work along a dim: their values, and what they send, when that dim is split."""

import math
import re
from itertools import product

import numpy as np

from programs import Program, element_of
from vmesh import _tools

# The size of the dim, and whether dp splits it as well as tp. Over tp the shards are even, uneven
# and partly empty. Over both they hold 2, 2, 1, 0, 2, 2, 1 and 0 elements.
SPLITS = [(8, False), (7, False), (5, False), (10, True)]
BATCH = 3


def _names(values):
    return ", ".join(value.name for value in values)


def _types(values):
    return ", ".join(value.type for value in values)


class SplitProgram(Program):
    def __init__(self, mesh=(2, 4)):
        super().__init__(mesh)
        self._sweeps = 0

    def like(self, array, source=""):
        return self._value(np.shape(array), element_of(np.asarray(array)), source=source)

    def ops(self, text, operands, wants):
        """As `op`, with a result of the type of each of `wants`."""
        text = text.format(*(operand.name for operand in operands))
        results = [self.like(want, f"{text} : ({_types(operands)})") for want in wants]
        self.lines.append(
            f"{_names(results)} = vmesh.{text} : ({_types(operands)}) -> ({_types(results)})"
        )
        return results

    def region(self, name, operands, attributes, arguments, body, wants):
        """Adds an op whose region is `body`. The arguments and results are typed like arrays."""
        arguments = [self.like(array) for array in arguments]
        start = len(self.lines)
        yielded = body(*arguments)
        header = f"{name} ({_names(operands)}) {attributes}"
        results = [
            self.like(want, f"{header} : ({_types(operands)}) over {inner.source}")
            for want, inner in zip(wants, yielded, strict=True)
        ]
        self.lines[start:] = [
            f"{_names(results)} = vmesh.{header} {{",
            f"^bb0({', '.join(f'{value.name}: {value.type}' for value in arguments)}):",
            *(f"  {line}" for line in self.lines[start:]),
            f"  vmesh.yield {_names(yielded)} : {_types(yielded)}",
            f"}} : ({_types(operands)}) -> ({_types(results)})",
        ]
        return results

    def sweep(self, text, make, oracle, dims, **tolerance):
        """Expects `oracle` of an op on `make(size)`, for each of SPLITS.

        `dims` has the dim to split for each operand, or None for one that the examples share. Half
        of the cases are under a vmap, and the next sweep has the other half there.
        """
        self._sweeps += 1
        for position, (size, nested) in enumerate(SPLITS):
            batched = (position + self._sweeps) % 2 == 0
            examples = [make(size) for _ in range(BATCH if batched else 1)]
            for arrays, (i, dim) in product(examples, enumerate(dims)):
                if dim is None:
                    arrays[i] = examples[0][i]
            with np.errstate(all="ignore"):
                wants = [oracle(*arrays) for arrays in examples]
            wants = [want if isinstance(want, tuple) else (want,) for want in wants]
            case = self._batched_case if batched else self._plain_case
            for result, want in case(text, examples, wants, dims, nested):
                self.expect(result, want, **tolerance)

    def _split_argument(self, array, dim, nested, otherwise="replicate"):
        if dim is None:
            return self.argument(array, "replicate, replicate")
        return self.argument(array, f"{f'shard({dim})' if nested else otherwise}, shard({dim})")

    def _plain_case(self, text, examples, wants, dims, nested):
        operands = [
            self._split_argument(array, dim, nested)
            for array, dim in zip(examples[0], dims, strict=True)
        ]
        return zip(self.ops(text, operands, wants[0]), wants[0], strict=True)

    def _batched_case(self, text, examples, wants, dims, nested):
        operands = [
            self._split_argument(arrays[0], None, nested)
            if dim is None
            else self._split_argument(np.stack(arrays), dim + 1, nested, "shard(0)")
            for *arrays, dim in zip(*examples, dims, strict=True)
        ]
        stacked = [np.stack(each) for each in zip(*wants, strict=True)]
        in_dims = ", ".join("none" if dim is None else "0" for dim in dims)
        results = self.region(
            "vmap",
            operands,
            f"in_dims = [{in_dims}] out_dims = {[0] * len(stacked)}",
            examples[0],
            lambda *arguments: self.ops(text, arguments, wants[0]),
            stacked,
        )
        return zip(results, stacked, strict=True)


def traffic(text):
    """The number of elements that one rank puts into each kind of op that moves data."""
    kinds = "all_reduce|all_gather|reduce_scatter|all_to_all|broadcast|permute|send"
    spmd = _tools.opt(text, "--vmesh-to-spmd")
    sent = {}
    for kind, sizes in re.findall(rf"\bcomm\.({kinds})\b.* : \(?tensor<((?:\d+x)*)", spmd):
        sent[kind] = sent.get(kind, 0) + math.prod(map(int, sizes.split("x")[:-1]))
    return sent


def traffic_of(text, operands, results):
    """That of one op, on four ranks. A type is a shape and element, with a placement or None."""

    def spell(types):
        return [
            f"!vmesh.tensor<{body}, @mesh, [{placement}]>" if placement else f"tensor<{body}>"
            for body, placement in types
        ]

    inputs, outputs = spell(operands), ", ".join(spell(results))
    arguments = [f"%x{i}" for i in range(len(inputs))]
    names = ", ".join(f"%y{i}" for i in range(len(results)))
    return traffic(f"""
        vmesh.mesh @mesh <tp = 4>
        func.func @main({", ".join(map("{}: {}".format, arguments, inputs))}) -> ({outputs}) {{
          {names} = vmesh.{text.format(*arguments)} : ({", ".join(inputs)}) -> ({outputs})
          return {names} : {outputs}
        }}""")
