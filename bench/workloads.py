"""The workloads' arguments. Each has the shape and the placement that its .mlir file gives it."""

from dataclasses import dataclass

import numpy as np

from vmesh._tools import Array

RANKS = 2


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    sharded_dim: int | None  # None is replicated.
    index_bound: int | None = None  # None is f32 data.


@dataclass(frozen=True)
class Workload:
    arguments: list[Argument]
    num_results: int = 1
    # Whether every rank must hold the results whole when the clock stops.
    replicated_results: bool = False

    def make_inputs(self) -> list[Array]:
        rng = np.random.default_rng(0)
        return [
            0.1 * rng.standard_normal(argument.shape, np.float32)
            if argument.index_bound is None
            else rng.integers(0, argument.index_bound, argument.shape)
            for argument in self.arguments
        ]


WORKLOADS = {
    "embedding": Workload([Argument((32, 2048), 0, 4096), Argument((32, 4096, 128), 0)]),
    "index_add": Workload(
        [Argument((32, 2048, 128), 0), Argument((32, 1024), 0, 2048), Argument((32, 1024, 128), 0)]
    ),
    "var_mean": Workload([Argument((256, 32768), 1)], num_results=2, replicated_results=True),
    "tensor_parallel_mlp": Workload(
        [Argument((32, 64, 512), None), Argument((512, 2048), 1), Argument((2048, 512), 0)],
        replicated_results=True,
    ),
}


def count_calls(ms_per_call: float) -> int:
    """How many calls to take the median of: about a second's worth."""
    return max(7, min(2000, int(1000 / ms_per_call)))
