"""Times one job in one engine, and emits a row: job_engines.py ENGINE JOB

A row has some elements of the results, which show that the engines did the same work. An engine
that has no form of the job emits nothing.
"""

import collections
import math
import os
import statistics
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map
from torch.utils.flop_counter import FlopCounterMode

import jobs
from timing import emit, time_once
from workloads import RANKS

Call = Callable[[], Any]


def place_in_vmesh(name: str, **changes: Any) -> tuple[Any, list[Any]]:
    """The compiled step, and its arguments."""
    import vmesh

    job, mesh = jobs.build(name, vmesh.vmap, **changes), vmesh.Mesh(x=RANKS)

    def place(argument: Any, where: str) -> Any:
        placement = vmesh.Replicate() if where == "R" else vmesh.Shard(0)
        return tree_map(lambda x: vmesh.distribute(x, mesh, [placement]), argument)

    whole = [vmesh.Replicate()] if job.replicated_results else None
    return vmesh.jit(job.step, out_placements=whole), list(map(place, job.args, job.placements))


def on_vmesh(name: str) -> Call:
    step, arguments = place_in_vmesh(name)
    return lambda: step(*arguments)


def on_torch(name: str, wrap: jobs.Function = lambda step: step) -> Call:
    job = jobs.build(name, torch.vmap)
    step = wrap(job.step)
    return lambda: step(*job.args)


def by_hand(name: str) -> Call | None:
    expert = jobs.build(name, torch.vmap).expert
    return expert() if expert else None


def on_jax(name: str, devices: int) -> Call | None:
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    jax.config.update("jax_num_cpu_devices", devices)
    import jax_jobs

    if name not in jax_jobs.JOBS or (devices > 1 and name in jax_jobs.ONE_DEVICE_ONLY):
        return None
    job, mesh = jobs.build(name, torch.vmap), Mesh(np.array(jax.devices("cpu")), ("x",))
    whole, split = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("x"))

    def place(argument: Any, where: str) -> Any:
        sharding = whole if where == "R" else split
        placed = tree_map(lambda x: jax.device_put(x.numpy(), sharding), argument)
        # JAX would sort the keys of a dict.
        return collections.OrderedDict(placed) if isinstance(placed, dict) else placed

    arguments = list(map(place, job.args, job.placements))
    options = {"out_shardings": whole} if job.replicated_results else {}
    step = jax.jit(jax_jobs.JOBS[name](**jobs.SIZES[name]), **options)
    return lambda: jax.block_until_ready(step(*arguments))


ENGINES: dict[str, Callable[[str], Call | None]] = {
    "vmesh": on_vmesh,
    "eager": on_torch,
    "compiled": lambda name: on_torch(name, torch.compile),
    "by hand": by_hand,
    "JAX": lambda name: on_jax(name, RANKS),
    "JAX, one device": lambda name: on_jax(name, 1),
}


def to_numpy(result: Any) -> Any:
    if not isinstance(result, torch.Tensor):
        return np.asarray(result, np.float32)
    whole = result.full_tensor() if hasattr(result, "full_tensor") else result
    return whole.detach().float().numpy()


def count_convolution_backward(
    gradient: Any, _: Any, weight: Any, *settings: Any, **__: Any
) -> int:
    """PyTorch's own count leaves the groups out, of which vmap makes one for each example."""
    wanted = settings[-1]
    return int(2 * math.prod(gradient) * math.prod(weight[1:]) * sum(wanted[:2]))


def count_flops(call: Call) -> int:
    """Those of the products, as they are written."""
    own = {torch.ops.aten.convolution_backward: count_convolution_backward}
    counter = FlopCounterMode(display=False, custom_mapping=own)
    with sdpa_kernel(SDPBackend.MATH), counter:
        call()
    return int(counter.get_total_flops())


def measure(engine: str, name: str) -> None:
    if not (call := ENGINES[engine](name)):
        return
    results: list[Any] = []
    first = time_once(lambda: results.extend(call()))
    flat = (to_numpy(result).ravel() for result in results)
    samples = np.concatenate([x[np.random.default_rng(1).integers(0, x.size, 200)] for x in flat])
    results.clear()
    count = max(3, min(50, int(1500 / time_once(call))))
    row = {"ms": statistics.median(time_once(call) for _ in range(count)), "first_s": first / 1e3}
    if engine == "eager":
        row |= {"flops": count_flops(call), "tolerance": jobs.build(name, torch.vmap).tolerance}
    emit(row | {"samples": samples.tolist()})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["VMESH_CACHE_MIB"] = "0"
    torch.set_num_threads(RANKS)
    # With no unit for bf16, a user of PyTorch would train in f32, which is far faster there.
    if sys.argv[1] != "vmesh" and not torch.cpu._is_avx512_bf16_supported():
        jobs.HALF = torch.float32
    measure(*sys.argv[1:])
