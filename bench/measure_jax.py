"""Times one workload in JAX, on one host device for each rank.

    python bench/measure_jax.py WORKLOAD RESULTS.npz

It prints the median time of a call in milliseconds, and saves the results. The inputs are placed
and the function is compiled before the clock starts.
"""

import statistics
import sys
import time

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from workloads import RANKS, WORKLOADS, count_calls

PROGRAMS = {
    "embedding": jax.vmap(lambda ids, table: table[ids]),
    "index_add": jax.vmap(lambda x, index, source: x.at[index].add(source)),
    "var_mean": jax.vmap(lambda x: (x.var(ddof=1), x.mean())),
    "tensor_parallel_mlp": jax.vmap(
        lambda x, w1, w2: jax.nn.gelu(x @ w1, approximate=True) @ w2, in_axes=(0, None, None)
    ),
}


def main(name: str, results_path: str) -> None:
    jax.config.update("jax_num_cpu_devices", RANKS)
    mesh = Mesh(np.array(jax.devices("cpu")), ("x",))

    def sharding(dim: int | None) -> NamedSharding:
        axes = [] if dim is None else [*[None] * dim, "x"]
        return NamedSharding(mesh, PartitionSpec(*axes))

    workload = WORKLOADS[name]
    inputs = [
        jax.device_put(array, sharding(argument.sharded_dim))
        for array, argument in zip(workload.make_inputs(), workload.arguments, strict=True)
    ]
    options = {"out_shardings": sharding(None)} if workload.replicated_results else {}
    compiled = jax.jit(PROGRAMS[name], **options)
    np.savez(results_path, *jax.tree.leaves(compiled(*inputs)))

    def time_call() -> float:
        start = time.perf_counter()
        # Holding the results keeps the time of freeing them off the clock.
        _results = jax.block_until_ready(compiled(*inputs))
        return 1e3 * (time.perf_counter() - start)

    calls = count_calls(min(time_call() for _ in range(3)))
    print(statistics.median(time_call() for _ in range(calls)))


if __name__ == "__main__":
    main(*sys.argv[1:])
