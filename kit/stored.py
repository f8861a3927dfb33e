"""A program with the results that the reference interpreter gave.

Its folder holds p.mlir, argumentN.bin and resultN.bin, which are the elements of the global arrays,
and case.txt, whose lines are:

    seed N
    result TYPE ATOL RTOL    one for each result. TYPE is its kind of float, or `bits`
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import vmesh

_DTYPES = {
    **{"i1": torch.bool, "bf16": torch.bfloat16, "bits": torch.uint8},
    **{"complex<f32>": torch.complex64, "complex<f64>": torch.complex128},
    **{f"f{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{
        f"{u}i{bits}": getattr(torch, f"{u}int{bits}")
        for u in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}


def _from_bytes(data: bytes, element: str) -> Tensor:
    dtype = _DTYPES[element]
    return torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)


def _to_bytes(array: Any) -> bytes:
    flat = torch.from_dlpack(array).cpu().flatten()
    return flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()


def _reverse(array: Any) -> Tensor:
    """The custom call that drawn programs may make."""
    x = torch.from_dlpack(array)
    rows = np.frombuffer(_to_bytes(x), np.uint8).reshape(-1, x.itemsize)
    return torch.from_numpy(rows[::-1].copy()).flatten().view(x.dtype).view(x.shape)


class Stored:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        lines = [line.split() for line in (folder / "case.txt").read_text().splitlines()]
        self.seed = next((int(words[1]) for words in lines if words[0] == "seed"), 0)
        self._tolerances = [words[1:] for words in lines if words[0] == "result"]

    def read_argument(self, position: int) -> bytes:
        return (self._folder / f"argument{position}.bin").read_bytes()

    def compare(self, results: Sequence[bytes]) -> None:
        for position, (data, words) in enumerate(zip(results, self._tolerances, strict=True)):
            element, (absolute, relative) = words[0], map(float, words[1:])
            if element == "bits":
                absolute = relative = 0
            # Nothing can be said of a value that went through a pole.
            elif math.isinf(absolute):
                continue
            stored = (self._folder / f"result{position}.bin").read_bytes()
            got, want = (_from_bytes(each, element).double() for each in (data, stored))
            message = f"result {position}: {{}}".format
            torch.testing.assert_close(
                got, want, atol=absolute, rtol=relative, equal_nan=True, msg=message
            )


def check_program(folder: Path, device: str) -> None:
    """The later calls may replay a CUDA graph, and must give the first one's bits."""
    stored = Stored(folder)
    program = vmesh.compile(
        folder / "p.mlir", device=device, fallback="ignore", custom_calls={"reverse": _reverse}
    )
    originals = [
        vmesh.ShardedArray.from_global(
            _from_bytes(stored.read_argument(position), type.dtype).view(type.shape),
            program.mesh,
            type.placements,
        )
        for position, type in enumerate(program.argument_types)
    ]
    arguments = [original.copy() for original in originals]

    def call() -> list[bytes]:
        # A call may write a donated argument, and a graph is for the same addresses.
        for argument, original in zip(arguments, originals, strict=True):
            argument._assign(original)
        return [_to_bytes(result.full()) for result in program(*arguments, seed=stored.seed)]

    first = call()
    stored.compare(first)
    for number in (2, 3):
        assert call() == first, f"call {number} gives other bits than the first"
