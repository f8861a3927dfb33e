"""Arrays that lie on a mesh."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from vmesh._mesh import Mesh
from vmesh._placement import Placement


@dataclass(frozen=True)
class ArrayType:
    """A global shape, an element type as a module spells it, and a placement for each axis."""

    shape: tuple[int, ...]
    dtype: str
    placements: tuple[Placement, ...]


class ShardedArray:
    """A global array, of which each rank of a mesh holds a shard.

    A dense array that comes out is a numpy.ndarray. Where NumPy cannot hold it (bf16, or a GPU's
    memory) it is another object with `shape`, `__dlpack__` and `__array__`. So torch.from_dlpack
    takes both. A dense array that goes in is a numpy.ndarray, or anything with `__dlpack__`.
    """

    mesh: Mesh
    type: ArrayType

    @staticmethod
    def from_global(array: Any, mesh: Mesh, placements: Iterable[Placement]) -> ShardedArray:
        """Copies each rank's part of a dense array."""
        raise NotImplementedError

    @staticmethod
    def from_local(
        shards: Sequence[Any], mesh: Mesh, placements: Iterable[Placement], shape: Sequence[int]
    ) -> ShardedArray:
        """Joins a shard for each of `mesh.local_ranks` into an array of the global `shape`.

        A shard that is contiguous, writable and needs no padding is adopted, and not copied.
        """
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def placements(self) -> tuple[Placement, ...]:
        return self.type.placements

    def full(self) -> Any:
        """A dense copy of the global array, with partial values combined."""
        raise NotImplementedError

    def to_local(self, rank: int | None = None) -> Any:
        """A writable view of a rank's real elements. A process's only rank need not be named."""
        raise NotImplementedError

    def local_slices(self, rank: int) -> tuple[slice, ...]:
        """The part of the global array that a rank holds."""
        raise NotImplementedError

    def copy(self) -> ShardedArray:
        """The same shards in new memory."""
        raise NotImplementedError


def distribute(array: Any, mesh: Mesh, placements: Iterable[Placement]) -> Any:
    """Copies a global array onto a mesh. A torch.Tensor gives a tensor, and else a ShardedArray."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return importlib.import_module("vmesh._torch").distribute(array, mesh, placements)
    return ShardedArray.from_global(array, mesh, placements)
