"""Where the elements of an array type lie on a mesh."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from vmesh import _native
from vmesh._dense import ELEMENT_NAMED, ELEMENTS, describe
from vmesh._errors import RunError
from vmesh._forking import cached_property
from vmesh._mesh import Mesh
from vmesh._placement import Partial, Placement, decode_placement, encode_placement
from vmesh._world import get_world

_MAX_LISTED_SHARDS = 16


@dataclass(frozen=True)
class ArrayType:
    """A global shape, an element type as a module spells it, and a placement for each axis."""

    shape: tuple[int, ...]
    dtype: str
    placements: tuple[Placement, ...]

    def __str__(self) -> str:
        return f"{describe(self.shape, self.dtype)} {list(self.placements)}"


def decode_type(shape: list[int], element: int, placements: list[tuple[int, int]]) -> ArrayType:
    decoded = tuple(decode_placement(kind, value) for kind, value in placements)
    return ArrayType(tuple(shape), ELEMENTS[element].name, decoded)


class Layout:
    """Get one from get_layout, which shares them so that a call mostly compares them by `is`."""

    def __init__(self, mesh: Mesh, type: ArrayType) -> None:
        self.mesh = mesh
        self.type = type
        self.element = ELEMENT_NAMED[type.dtype]
        placements = [encode_placement(placement) for placement in type.placements]
        sizes = list(mesh.shape.values())
        self.native = _native.Type(sizes, type.shape, self.element.code, placements)
        try:
            #: The shape of every rank's buffer, which has the real elements at the front.
            self.padded = tuple(self.native.shard(0)[2])
        except RunError as error:
            raise ValueError(str(error)) from None

    @cached_property
    def world(self) -> _native.World:
        return get_world(self.mesh)

    @property
    def is_partial(self) -> bool:
        return any(isinstance(placement, Partial) for placement in self.type.placements)

    def slices(self, rank: int) -> tuple[slice, ...]:
        if not 0 <= rank < self.mesh.size:
            raise ValueError(f"{self.mesh} has the ranks 0 to {self.mesh.size - 1}, and no {rank}")
        offsets, sizes, _ = self.native.shard(rank)
        return tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))

    def local_shape(self, rank: int) -> tuple[int, ...]:
        return tuple(self.native.shard(rank)[1])

    @cached_property
    def offsets_in_global(self) -> list[int] | None:
        """If each local rank's buffer is a run of the dense global array: the bytes before each."""
        outer = next((dim for dim, size in enumerate(self.padded) if size > 1), len(self.padded))
        is_run = self.padded[outer + 1 :] == self.type.shape[outer + 1 :]
        if self.mesh.device != "cpu" or self.is_partial or not is_run:
            return None
        offsets = []
        for rank in self.mesh.local_ranks:
            if self.local_shape(rank) != self.padded:
                return None
            elements = 0
            for size, part in zip(self.type.shape, self.slices(rank), strict=True):
                elements = elements * size + part.start
            offsets.append(elements * self.element.storage.itemsize)
        return offsets

    def describe_shards(self) -> list[str]:
        """A line for each part of the array, with the ranks that hold it."""
        holders: dict[str, list[int]] = {}
        for rank in range(self.mesh.size):
            ranges = ", ".join(f"{part.start}:{part.stop}" for part in self.slices(rank))
            is_empty = 0 in self.local_shape(rank)
            holders.setdefault("nothing" if is_empty else f"[{ranges}]", []).append(rank)
        lines = [
            f"{_describe_ranks(ranks)}: "
            + (f"partial values of {part}" if self.is_partial and part != "nothing" else part)
            for part, ranks in holders.items()
        ]
        if len(lines) > _MAX_LISTED_SHARDS:
            lines[_MAX_LISTED_SHARDS:] = [f"and {len(lines) - _MAX_LISTED_SHARDS} more shards"]
        return lines


def _describe_ranks(ranks: list[int]) -> str:
    if len(ranks) == 1:
        return f"rank {ranks[0]}"
    listed = ranks if len(ranks) <= 8 else [*ranks[:3], "...", ranks[-1]]
    return "ranks " + ", ".join(map(str, listed))


_layouts: weakref.WeakValueDictionary[object, Layout] = weakref.WeakValueDictionary()


def get_layout(mesh: Mesh, type: ArrayType) -> Layout:
    return _layouts.get((mesh, type)) or _layouts.setdefault((mesh, type), Layout(mesh, type))
