"""The workloads on one GPU, beside JAX and PyTorch on it: gpu.py ENGINE WORKLOAD ... emits rows.

The batch is larger than on the CPU, so that the data is far larger than the GPU's cache.
"""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from engines import measure
from peers import check_values, show_ms, summarise
from timing import emit, run_apart
from workloads import WORKLOADS, Workload

STRETCH = 16
# The arguments whose first dim is the batch, where that is not all of them.
BATCHED = {
    "vocab_parallel_bag": [0],
    "ensemble_mlp": [1, 2],
    "tensor_parallel_mlp": [0],
    "clipped_gradients": [2, 3],
    "tiny_call": [],
}


def stretch(name: str) -> Workload:
    arguments = list(WORKLOADS[name].arguments)
    for position in BATCHED.get(name, range(len(arguments))):
        batch, *rest = arguments[position].shape
        arguments[position] = replace(arguments[position], shape=(STRETCH * batch, *rest))
    return replace(WORKLOADS[name], arguments=arguments)


def run_torch(engine: str, names: list[str]) -> None:
    import torch

    import vmesh
    from torch_programs import programs

    def call(function: Callable[..., Any], arguments: list[Any]) -> Any:
        results = function(*arguments)
        torch.cuda.synchronize()
        return results

    for name in names:
        function = programs(vmesh.vmap if engine == "vmesh" else torch.vmap)[name]
        if engine != "PyTorch":
            function = vmesh.jit(function) if engine == "vmesh" else torch.compile(function)
        arguments = [torch.from_numpy(array).cuda() for array in stretch(name).make_inputs()]
        emit(measure(name, partial(call, function, arguments), lambda r: r.cpu().numpy()))


def run_jax(names: list[str]) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    from jax_programs import PROGRAMS

    # The others do not round the operands of a product to TF32 either.
    jax.config.update("jax_default_matmul_precision", "float32")
    gpu = jax.devices("gpu")[0]

    def call(function: Callable[..., Any], arguments: list[Any]) -> Any:
        return jax.block_until_ready(function(*arguments))

    for name in names:
        arguments = [jax.device_put(array, gpu) for array in stretch(name).make_inputs()]
        if WORKLOADS[name].is_random:
            arguments.append(jax.random.key(0))
        emit(measure(name, partial(call, jax.jit(PROGRAMS[name]), arguments), np.asarray))


ENGINES: dict[str, Callable[[list[str]], None]] = {
    "vmesh": partial(run_torch, "vmesh"),
    "JAX": run_jax,
    "PyTorch": partial(run_torch, "PyTorch"),
    "torch.compile": partial(run_torch, "torch.compile"),
}


def compare() -> str:
    rows = {engine: run_apart(__file__, engine, *WORKLOADS) for engine in ENGINES}
    lines = [
        f"| Workload | {' | '.join(ENGINES)} | Times the best peer |",
        "|---|" + "---:|" * (len(ENGINES) + 1),
    ]
    ratios = []
    for position, name in enumerate(WORKLOADS):
        check_values(name, rows["vmesh"][position], rows["PyTorch"][position])
        times = [rows[engine][position].get("ms", math.inf) for engine in ENGINES]
        ratios.append(min(times[1:]) / times[0])
        lines.append(f"| `{name}` | {' | '.join(map(show_ms, times))} | {ratios[-1]:.2f} |")
    return "\n".join([*lines, "", summarise(ratios)])


if __name__ == "__main__":
    ENGINES[sys.argv[1]](sys.argv[2:])
