"""The ten workloads' arguments, and the least work that gives each result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RANKS = 2


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    sharded_dim: int | None  # None is replicated.
    index_bound: int | None = None  # None is f32 data.


@dataclass(frozen=True)
class Workload:
    arguments: list[Argument]
    #: What must be read or written at least once, and the multiplications and additions.
    least_bytes: int = 0
    least_flops: int = 0
    #: Whether every rank must hold the results whole when the clock stops.
    replicated_results: bool = False
    is_random: bool = False

    def make_inputs(self) -> list[NDArray[Any]]:
        rng = np.random.default_rng(0)
        return [
            0.1 * rng.standard_normal(argument.shape, np.float32)
            if argument.index_bound is None
            else rng.integers(0, argument.index_bound, argument.shape)
            for argument in self.arguments
        ]


def _rows_touched(draws: int, rows: int) -> int:
    """How many different rows so many uniform ids name, on average."""
    return round(rows * (1 - (1 - 1 / rows) ** draws))


WORKLOADS = {
    "embedding": Workload(
        [Argument((32, 2048), 0, 4096), Argument((32, 4096, 128), 0)],
        least_bytes=32 * (2048 * 8 + (_rows_touched(2048, 4096) + 2048) * 512),
    ),
    "vocab_parallel_bag": Workload(
        [Argument((256, 256), None, 32768), Argument((32768, 128), 0)],
        least_bytes=65536 * 8 + (_rows_touched(65536, 32768) + 256) * 512,
        replicated_results=True,
    ),
    "index_add": Workload(
        [Argument((32, 2048, 128), 0), Argument((32, 1024), 0, 2048), Argument((32, 1024, 128), 0)],
        least_bytes=32 * (1024 * 8 + (2 * 2048 + 1024) * 512),
    ),
    "var_mean": Workload(
        [Argument((256, 32768), 1)], least_bytes=256 * 32768 * 4, replicated_results=True
    ),
    "normal_init": Workload(
        [Argument((4096, 2048), 0)], least_bytes=4096 * 2048 * 4, is_random=True
    ),
    "ensemble_mlp": Workload(
        [Argument((256, 512), None), Argument((8, 512, 1024), 0), Argument((8, 1024, 512), 0)],
        least_flops=8 * 2 * 2 * 256 * 512 * 1024,
    ),
    "tensor_parallel_mlp": Workload(
        [Argument((32, 64, 512), None), Argument((512, 2048), 1), Argument((2048, 512), 0)],
        least_flops=2 * 2 * 2048 * 512 * 2048,
        replicated_results=True,
    ),
    "clipped_gradients": Workload(
        [
            *(Argument((784, 512), None), Argument((512, 10), None)),
            *(Argument((128, 784), 0), Argument((128,), 0, 10)),
        ],
        least_flops=2 * 128 * 512 * (2 * 784 + 3 * 10),
        replicated_results=True,
    ),
    "attention": Workload(
        [Argument((16, 8, 256, 64), 0)] * 3, least_flops=128 * 2 * 2 * 256 * 256 * 64
    ),
    "tiny_call": Workload([Argument((4, 8), 1)], replicated_results=True),
}
