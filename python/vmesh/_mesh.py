"""Named axes of ranks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import MappingProxyType

DEVICES = ("cpu", "cuda", "cuda-emulated")
_MAX_RANKS = 65536
_MAX_AXES = 32


class Mesh:
    """Ranks arranged along named axes, and numbered row-major: `Mesh(dp=2, tp=2)`.

    Meshes with the same axes and device are equal, and share their threads. With no axes a mesh has
    one rank.
    """

    def __init__(self, *, device: str = "cpu", **axes: int) -> None:
        if device not in DEVICES:
            raise ValueError(f"device must be one of {', '.join(DEVICES)}, but got {device!r}")
        for name, size in axes.items():
            if not isinstance(size, int) or isinstance(size, bool):
                raise TypeError(f"the size of axis '{name}' must be an int, but got {size!r}")
            if size < 1:
                raise ValueError(f"the size of axis '{name}' must be at least 1, but got {size}")
        if len(axes) > _MAX_AXES or math.prod(axes.values()) > _MAX_RANKS:
            raise ValueError(f"a mesh has at most {_MAX_AXES} axes and {_MAX_RANKS} ranks")
        self._axes = axes
        self._device = device
        self._key = (tuple(axes.items()), device)

    @property
    def shape(self) -> Mapping[str, int]:
        """The size of each axis, in order."""
        return MappingProxyType(self._axes)

    @property
    def size(self) -> int:
        """The number of ranks."""
        return math.prod(self._axes.values())

    @property
    def device(self) -> str:
        return self._device

    @property
    def local_ranks(self) -> tuple[int, ...]:
        """The ranks whose shards this process holds."""
        return tuple(range(self.size))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        words = [f"{name}={size}" for name, size in self._axes.items()]
        if self._device != "cpu":
            words.append(f"device={self._device!r}")
        return f"Mesh({', '.join(words)})"
