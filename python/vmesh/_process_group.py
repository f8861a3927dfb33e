"""Meshes whose ranks are the processes of torch.distributed.

The runtime builds its collectives, and its handling of failure, on point-to-point bytes, and those
go through gloo. On CUDA they carry only the start of NCCL and word of failures.
"""

from __future__ import annotations

import datetime
import functools
import os
import weakref
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

_Mesh = TypeVar("_Mesh")


class _Wire:
    """What Callbacks.cpp needs to send and receive."""

    as_tensor = staticmethod(functools.partial(torch.frombuffer, dtype=torch.uint8))
    no_timeout = datetime.timedelta(days=365)

    def __init__(self, device_mesh: DeviceMesh) -> None:
        members = device_mesh.mesh.flatten().tolist()
        if dist.get_rank() not in members:
            raise ValueError(
                f"process {dist.get_rank()} is not in {device_mesh}; use it only on those that are"
            )
        self.device_mesh = device_mesh
        self.rank = members.index(dist.get_rank())
        self.size = len(members)
        self.size_on_machine = int(os.environ.get("LOCAL_WORLD_SIZE", self.size))
        self.device = torch.cuda.current_device() if device_mesh.device_type == "cuda" else 0

        group: Any = dist.group.WORLD
        if "cpu:gloo" not in dist.get_backend_config():
            group = dist.new_group(members, backend="gloo", use_local_synchronization=True)
        self.peers = [dist.get_group_rank(group, member) for member in members]
        # A group that outlives destroy_process_group can hang or abort the exit.
        self.group = weakref.ref(group)
        # Keeps these bytes apart from the script's own messages, and from other meshes'.
        name = f"{members} {device_mesh.shape} {device_mesh.mesh_dim_names}"
        self.tag = 1 << 30 | zlib.crc32(name.encode()) >> 2


# For each default group, since a script may destroy one and start another.
_meshes: weakref.WeakKeyDictionary[Any, dict[DeviceMesh, Any]] = weakref.WeakKeyDictionary()


def mesh_of(device_mesh: DeviceMesh, make: Callable[[dict[str, int], str, _Wire], _Mesh]) -> _Mesh:
    """`make` is given the axes, the device and the wire, once for each DeviceMesh."""
    if not isinstance(device_mesh, DeviceMesh):
        raise TypeError(f"expected a DeviceMesh, but got {type(device_mesh).__name__}")
    if not dist.is_initialized():
        raise ValueError("the DeviceMesh's process group has been destroyed")
    known = _meshes.setdefault(dist.group.WORLD, {})
    if device_mesh not in known:
        known[device_mesh] = make(*_connect(device_mesh))
    mesh: _Mesh = known[device_mesh]
    return mesh


def device_mesh_of(wire: object) -> DeviceMesh:
    assert isinstance(wire, _Wire)
    return wire.device_mesh


def _connect(device_mesh: DeviceMesh) -> tuple[dict[str, int], str, _Wire]:
    device = device_mesh.device_type
    if device not in ("cpu", "cuda"):
        raise ValueError(f"vmesh runs on cpu and cuda, but the DeviceMesh is on {device}")
    names = device_mesh.mesh_dim_names or [f"axis{axis}" for axis in range(device_mesh.ndim)]
    return dict(zip(names, device_mesh.shape, strict=True)), device, _Wire(device_mesh)
