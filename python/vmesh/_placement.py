"""How an array lies along one axis of a mesh."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

# In the order of their codes in the C API.
COMBINERS = ("sum", "avg", "max", "min", "prod")


@dataclass(frozen=True)
class Shard:
    """The ranks along the axis each hold a chunk of `dim`, cut as torch.chunk does."""

    dim: int

    def __post_init__(self) -> None:
        if not isinstance(self.dim, int) or isinstance(self.dim, bool):
            raise TypeError(f"Shard takes the number of a dim, but got {self.dim!r}")

    def __repr__(self) -> str:
        return f"Shard({self.dim})"


@dataclass(frozen=True)
class Replicate:
    """The ranks along the axis all hold the same values."""


@dataclass(frozen=True)
class Partial:
    """The array is what `op` makes of the values that the ranks along the axis hold."""

    op: str = "sum"

    def __post_init__(self) -> None:
        if self.op not in COMBINERS:
            raise ValueError(f"Partial takes one of {', '.join(COMBINERS)}, but got {self.op!r}")

    def __repr__(self) -> str:
        return f"Partial({self.op!r})"


Placement: TypeAlias = Shard | Replicate | Partial
#: One for each axis.
Placements: TypeAlias = tuple[Placement, ...]


def check_placements(
    placements: Iterable[Placement], axes: Iterable[str], ndim: int
) -> tuple[Placement, ...]:
    """The placements of an array of `ndim` dims, with negative dims counted from the end."""
    names = list(axes)
    if isinstance(placements, str) or not isinstance(placements, Iterable):
        raise TypeError(
            f"placements must be a list with one for each of the mesh's axes {names}, "
            f"but got {placements!r}"
        )
    given = list(placements)
    if len(given) != len(names):
        raise ValueError(
            f"the mesh has the axes {names} and needs one placement for each, but got {given}; "
            "use vmesh.Replicate() for an axis that splits nothing"
        )
    checked: list[Placement] = []
    for name, placement in zip(names, given, strict=True):
        if not isinstance(placement, Placement):
            raise TypeError(
                f"the placement for axis '{name}' must be a vmesh.Shard, vmesh.Replicate or "
                f"vmesh.Partial, but got {placement!r}"
            )
        if isinstance(placement, Shard):
            if not -ndim <= placement.dim < ndim:
                raise ValueError(
                    f"axis '{name}' has {placement}, but the array has {ndim} dim(s); "
                    "name one of those, or use vmesh.Replicate()"
                )
            placement = Shard(placement.dim % ndim)
        checked.append(placement)
    return tuple(checked)


def spell_placement(placement: Placement) -> str:
    """The placement as a module writes it."""
    if isinstance(placement, Shard):
        return f"shard({placement.dim})"
    return f"partial({placement.op})" if isinstance(placement, Partial) else "replicate"


def encode_placement(placement: Placement) -> tuple[int, int]:
    """The kind and the value of a vmesh_placement."""
    if isinstance(placement, Shard):
        return 1, placement.dim
    return (2, COMBINERS.index(placement.op)) if isinstance(placement, Partial) else (0, 0)


def decode_placement(kind: int, value: int) -> Placement:
    if kind == 1:
        return Shard(value)
    return Partial(COMBINERS[value]) if kind == 2 else Replicate()


def without_partials(placements: Iterable[Placement]) -> tuple[Placement, ...]:
    """Those of the value once its parts are combined, which are its gradient's too."""
    return tuple(Replicate() if isinstance(p, Partial) else p for p in placements)
