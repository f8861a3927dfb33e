"""The running ranks of each mesh."""

from __future__ import annotations

import atexit
import contextlib
import sys
import time
import weakref
from collections.abc import Callable

from vmesh import _native
from vmesh._errors import RunError, summarise
from vmesh._forking import Lock
from vmesh._mesh import Mesh

# A world lasts as long as an array or a compiled function that uses it.
_worlds: weakref.WeakValueDictionary[object, _native.World] = weakref.WeakValueDictionary()
# Starting one of these is collective, so its end cannot be left to each process's collector.
_process_worlds: dict[Mesh, _native.World] = {}
_starting = Lock()


def get_world(mesh: Mesh) -> _native.World:
    """Starts the ranks when they are first needed: a mesh may be too large to do more than plan."""
    with _starting.hold():
        world = _worlds.get(mesh)
        if world is None:
            world = _worlds[mesh] = _native.World(
                list(mesh.shape.values()), mesh.device, mesh._wire, mesh._gpu, _is_guest(mesh)
            )
            if mesh._wire:
                _process_worlds[mesh] = world
        return world


def describe_routine_on(mesh: Mesh) -> Callable[[str], str]:
    """For read_report."""
    world = _worlds.get(mesh)
    return world.routine if world else lambda title: ""


def _is_guest(mesh: Mesh) -> bool:
    """Whether PyTorch can use the mesh's GPUs. Its allocator is then started."""
    torch = sys.modules.get("torch")
    if mesh.device != "cuda" or torch is None or not torch.cuda.is_available():
        return False
    torch.cuda.init()
    return True


def get_gpu(mesh: Mesh, rank: int) -> int:
    return get_world(mesh).gpu(rank)


def refuse(mesh: Mesh, error: BaseException) -> None:
    """Stands in for a collective call that this process cannot make, so that it fails on all."""
    if mesh._wire:
        with contextlib.suppress(RunError):
            get_world(mesh).refuse(f"rank {mesh._wire.rank} refused the call: {summarise(error)}")


def _await_calls() -> None:
    """Daemon threads may be in compiled code, which must not be torn down under them."""
    while _native.begin_exit():
        time.sleep(0.005)


atexit.register(_await_calls)
