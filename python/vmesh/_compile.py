"""From a module's text to a function on sharded arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

from vmesh._array import ArrayType, ShardedArray
from vmesh._mesh import Mesh
from vmesh._report import Report

Stage = Literal["source", "batched", "sharded", "spmd", "kernels", "llvm"]


class Compiled:
    """A compiled function. Get one from vmesh.compile."""

    mesh: Mesh
    argument_types: tuple[ArrayType, ...]
    result_types: tuple[ArrayType, ...]
    #: For each result, the donated argument in whose memory it is computed, if there is one.
    donors: tuple[int | None, ...]

    def __call__(self, *arrays: Any, seed: int = 0) -> tuple[ShardedArray, ...]:
        """Returns a tuple, however many results there are, once they are ready.

        An argument is a ShardedArray of the program's type, or a dense global array. A result with
        a donor is the very ShardedArray that was donated.
        """
        raise NotImplementedError

    def explain(self) -> Report:
        raise NotImplementedError

    def mlir(self, stage: Stage = "source") -> str:
        raise NotImplementedError


def compile(
    text: str,
    *,
    entry: str = "main",
    custom_calls: Mapping[str, Callable[..., Any]] | None = None,
    fallback: Literal["warn", "ignore", "error"] = "warn",
    implicit_replication: bool = False,
    strict_collectives: bool = False,
    device: str | None = None,
    mesh: Mesh | None = None,
) -> Compiled:
    """Compiles the function `entry` of a module.

    It runs on `mesh`, which must have the module's axes, or else on a new Mesh on `device`.
    `custom_calls` gives the bodies of functions that the module only declares. A body takes a dense
    array for each operand, and returns one result or a sequence of them.
    """
    raise NotImplementedError
