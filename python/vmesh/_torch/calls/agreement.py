"""Under torchrun each process traces and calls for itself, and all must mean the same."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vmesh._array import ShardedArray
from vmesh._mesh import Mesh
from vmesh._placement import Shard
from vmesh._torch.calls.program import Program
from vmesh._torch.capture.generators import Seed
from vmesh._torch.location import refusal
from vmesh._torch.tensors import boundary


def agree(program: Program, tensors: Sequence[Tensor], names: Sequence[str]) -> list[Tensor]:
    """Refuses a call that differs by process. Returns its tensors, with the first rank's seeds:
    scripts often seed their processes differently, and replicas must draw alike.
    """
    mesh, inputs = program.mesh, program.inputs
    assert mesh
    shared = [n for n in program.read if n not in program.private]
    seeds = [n for n in shared if isinstance(inputs[n].source, Seed)]
    plain = [n for n in shared if not inputs[n].layout.mesh and n not in seeds]
    digests = [_digest(tensors[n]) for n in plain]
    rows = _gather(mesh, [program.digest, zlib.crc32(np.array(digests, np.int64).tobytes())])
    if (rows[:, 0] != rows[0, 0]).any():
        raise refusal(
            "the processes have traced different programs, as when a shape or a Python number "
            "depends on the rank; pad the processes' batches to one shape, and pass a number that "
            "differs as a tensor"
        )
    if (rows != rows[0]).any():
        rows = _gather(mesh, digests)
        name = names[plain[int((rows != rows[0]).any(0).argmax())]]
        raise refusal(
            f"{name} differs from process to process, and what is no DTensor counts as replicated; "
            "pass each rank's own with DTensor.from_local, or seed the processes alike"
        )
    agreed = list(tensors)
    if seeds:
        words = _gather(mesh, [int(tensors[n]) for n in seeds])[0]
        for position, word in zip(seeds, words, strict=True):
            agreed[position] = torch.tensor(word, device="cpu")
    return agreed


def _digest(tensor: Tensor) -> int:
    return zlib.crc32(boundary.unwrap(tensor).cpu().reshape(-1).view(torch.uint8).numpy())


def _gather(mesh: Mesh, numbers: Sequence[int]) -> NDArray[np.int64]:
    """A row for each rank."""
    placements = [Shard(0)] * len(mesh.shape)
    mine = np.array([numbers], np.int64)
    return np.asarray(ShardedArray.from_local([mine], mesh, placements, [mesh.size, len(numbers)]))
