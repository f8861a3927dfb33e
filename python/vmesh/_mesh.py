"""Named axes of ranks."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

    from vmesh._native import _Wire

DEVICES = ("cpu", "cuda", "cuda-emulated")
_MAX_RANKS = 65536
_MAX_AXES = 32


class Mesh:
    """Ranks arranged along named axes, and numbered row-major: `Mesh(dp=2, tp=2)`.

    Meshes with the same axes and device are equal, and share their threads. With no axes a mesh has
    one rank. On "cuda" the ranks take the GPUs in turn, and on "cuda:2" they start from that one.
    """

    def __init__(self, *, device: str = "cpu", **axes: int) -> None:
        self._set(axes, device, None)

    @staticmethod
    def from_device_mesh(device_mesh: DeviceMesh) -> Mesh:
        """A mesh whose ranks are the processes of a torch.distributed DeviceMesh."""
        from vmesh._process_group import mesh_of

        return mesh_of(device_mesh, Mesh._of)

    @staticmethod
    def _of(axes: Mapping[str, int], device: str, wire: _Wire | None = None) -> Mesh:
        """Takes any names for the axes. With a wire, each rank is a process."""
        mesh = Mesh.__new__(Mesh)
        mesh._set(dict(axes), device, wire)
        return mesh

    def _set(self, axes: dict[str, int], device: str, wire: _Wire | None) -> None:
        numbered = re.fullmatch(r"cuda:(\d{1,4})", str(device))
        device = "cuda" if numbered else str(device)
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
        self._wire = wire
        #: That of this process's first rank.
        self._gpu = wire.device if wire else int(numbered[1]) if numbered else 0
        self._key = (tuple(axes.items()), device, wire, self._gpu)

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
    def _place(self) -> str:
        """The device, with the number of a GPU other than the first."""
        return f"cuda:{self._gpu}" if self._gpu else self._device

    @property
    def local_ranks(self) -> tuple[int, ...]:
        """The ranks whose shards this process holds."""
        return (self._wire.rank,) if self._wire else tuple(range(self.size))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle holds the attributes, and one of the first release lacks the GPU."""
        self._set(
            state["_axes"],
            f"cuda:{gpu}" if (gpu := state.get("_gpu")) else state["_device"],
            state["_wire"],
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        words = [f"{name}={size}" for name, size in self._axes.items()]
        if self._device != "cpu":
            words.append(f"device={self._device if self._wire else self._place!r}")
        return f"Mesh({', '.join(words)})" + (" of processes" if self._wire else "")
