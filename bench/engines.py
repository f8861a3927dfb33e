"""Times workloads in one engine, and emits a row for each: engines.py ENGINE WORKLOAD ...

A row has the sum of the results' magnitudes, and some of their elements, which show that the
engines did the same work.
"""

import datetime
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from timing import Row, emit, median_ms
from workloads import RANKS, WORKLOADS, Workload


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def measure(
    name: str,
    call: Callable[[], Any],
    to_numpy: Callable[[Any], Any],
    agree: Callable[[int], int] = int,
) -> Row:
    try:
        results = [to_numpy(result).ravel() for result in _as_tuple(call())]
    except Exception as error:  # That a peer cannot run a workload is a result.
        return {"name": name, "error": str(error).strip().splitlines()[0]}
    total = sum(float(abs(result).sum(dtype="f8")) for result in results)
    samples = [r[np.random.default_rng(1).integers(0, r.size, 200)].tolist() for r in results]
    del results
    return {"name": name, "ms": median_ms(call, agree), "sum": total, "samples": samples}


def place_in_vmesh(name: str, workload: Workload) -> tuple[Any, list[Any]]:
    """The compiled function, and its arguments."""
    import torch

    import vmesh
    from torch_programs import programs

    mesh = vmesh.Mesh(x=RANKS)
    arguments = [
        vmesh.distribute(
            torch.from_numpy(array),
            mesh,
            [vmesh.Replicate() if x.sharded_dim is None else vmesh.Shard(x.sharded_dim)],
        )
        for array, x in zip(workload.make_inputs(), workload.arguments, strict=True)
    ]
    whole = [vmesh.Replicate()] if workload.replicated_results else None
    return vmesh.jit(programs(vmesh.vmap)[name], out_placements=whole), arguments


def run_vmesh(names: list[str]) -> None:
    for name in names:
        function, arguments = place_in_vmesh(name, WORKLOADS[name])
        emit(measure(name, partial(function, *arguments), lambda r: r.full_tensor().numpy()))


def run_jax(names: list[str]) -> None:
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    jax.config.update("jax_num_cpu_devices", RANKS)
    from jax_programs import PROGRAMS

    mesh = Mesh(np.array(jax.devices("cpu")), ("x",))

    def sharding(dim: int | None) -> Any:
        return NamedSharding(mesh, PartitionSpec(*([] if dim is None else [*[None] * dim, "x"])))

    def call(function: Callable[..., Any], arguments: list[Any]) -> Any:
        return jax.block_until_ready(function(*arguments))

    for name in names:
        workload = WORKLOADS[name]
        arguments = [
            jax.device_put(array, sharding(x.sharded_dim))
            for array, x in zip(workload.make_inputs(), workload.arguments, strict=True)
        ]
        options = {"out_shardings": sharding(None)} if workload.replicated_results else {}
        if workload.is_random:
            arguments.append(jax.device_put(jax.random.key(0), sharding(None)))
            options = {"out_shardings": arguments[0].sharding}
        function = jax.jit(PROGRAMS[name], **options)
        emit(measure(name, partial(call, function, arguments), np.asarray))


def run_torch(names: list[str]) -> None:
    import torch

    from torch_programs import programs

    torch.set_num_threads(RANKS)
    for name in names:
        arguments = map(torch.from_numpy, WORKLOADS[name].make_inputs())
        emit(measure(name, partial(programs(torch.vmap)[name], *arguments), torch.Tensor.numpy))


def _run_dtensor_rank(rank: int, store: str, names: list[str]) -> None:
    import torch
    import torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    from torch_programs import programs

    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", f"file://{store}", patience, world_size=RANKS, rank=rank)
    mesh = init_device_mesh("cpu", (RANKS,))

    def agree(count: int) -> int:
        box = [count]
        dist.broadcast_object_list(box)
        return box[0]

    def call(function: Callable[..., Any], arguments: list[Any], replicates: bool) -> Any:
        results = _as_tuple(function(*arguments))
        return [r.redistribute(mesh, [Replicate()]) for r in results] if replicates else results

    for name in names:
        workload = WORKLOADS[name]
        arguments = [
            distribute_tensor(
                torch.from_numpy(array),
                mesh,
                [Replicate() if x.sharded_dim is None else Shard(x.sharded_dim)],
            )
            for array, x in zip(workload.make_inputs(), workload.arguments, strict=True)
        ]
        once = partial(call, programs(torch.vmap)[name], arguments, workload.replicated_results)
        row = measure(name, once, lambda r: r.full_tensor().numpy(), agree)
        if rank == 0:
            emit(row)
    dist.destroy_process_group()


def run_dtensor(names: list[str]) -> None:
    import torch.multiprocessing

    spawn: Any = torch.multiprocessing.start_processes
    with tempfile.TemporaryDirectory() as folder:
        spawn(_run_dtensor_rank, (f"{folder}/store", names), nprocs=RANKS)


ENGINES = {"vmesh": run_vmesh, "JAX": run_jax, "PyTorch": run_torch, "DTensor": run_dtensor}

if __name__ == "__main__":
    ENGINES[sys.argv[1]](sys.argv[2:])
