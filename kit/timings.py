"""Checks one engine's values on a job or a kernel, and times it.

Each case computes eager PyTorch's values for itself, so that it can run with no other.
"""

import gc
import statistics
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import record_function
from torch.utils._pytree import tree_leaves, tree_map

import jobs
import vmesh
from kit import kernels, sizes
from kit.cases import Case
from kit.channel import Channel, Result
from kit.target import Target, allow_tf32
from kit.values import distance, whole

_T = TypeVar("_T")
Call = Callable[[], Any]
#: What is done with a call once its values have been checked.
Watch = Callable[[Call, Target], Result]

_FUSED = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
_ROUNDS, _ROUND_SECONDS, _MOST_SECONDS = 5, 0.08, 3
# vmesh may round the operands of a product for which PyTorch uses no tensor cores.
_TF32_TOLERANCE = 1e-2


def time_calls(call: Call, target: Target) -> Result:
    """In a round the calls follow each other as in a training loop, with one wait at the end."""

    def time_round(count: int) -> float:
        target.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        target.synchronize()
        return (time.perf_counter() - start) / count

    stop = time.monotonic() + _MOST_SECONDS
    count = max(1, int(_ROUND_SECONDS / min(time_round(1), time_round(1))))
    rounds = [time_round(count)]
    while len(rounds) < _ROUNDS and time.monotonic() < stop:
        rounds.append(time_round(count))
    return {"ms": 1e3 * statistics.median(rounds), "rounds_ms": [1e3 * x for x in rounds]}


def mark_call(call: Call, target: Target) -> Result:
    target.synchronize()
    target.mark_for_profiler(True)
    call()
    target.synchronize()
    target.mark_for_profiler(False)
    return {}


def profile_call(call: Call, target: Target) -> Result:
    result = time_calls(call, target)
    kinds = torch.profiler.ProfilerActivity
    activities = [kinds.CPU] if target.is_emulated else [kinds.CPU, kinds.CUDA]
    # vmesh calls no op of PyTorch's, so only this mark shows its time on the host.
    with torch.profiler.profile(activities=activities) as profile, record_function("the call"):
        call()
        target.synchronize()
    order = "self_cpu_time_total" if target.is_emulated else "self_device_time_total"
    print(profile.key_averages().table(sort_by=order, row_limit=25, max_name_column_width=70))
    return result


def _build(case: Case, target: Target, vmap: jobs.Function) -> jobs.Job:
    with torch.device(target.device):
        if case.group == "jobs":
            return jobs.build(case.subject, vmap, **target.choose(sizes.JOBS[case.subject]))
        torch.manual_seed(0)
        known = {"copy": sizes.COPY, **sizes.MEMORY_BOUND, **sizes.COMPUTE_BOUND}
        job: jobs.Job = getattr(kernels, case.subject)(vmap, **target.choose(known[case.subject]))
        return job


def _with_fused_attention(work: Callable[[], _T]) -> tuple[_T, str]:
    """PyTorch would fall back to plain attention without a word. Here that leaves a note."""
    try:
        with sdpa_kernel(_FUSED):
            return work(), ""
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        traceback.print_exc()
    torch.compiler.reset()
    with sdpa_kernel(SDPBackend.MATH):
        return work(), "attention not fused"


def _expect(case: Case, target: Target, channel: Channel) -> tuple[list[Tensor], float, int]:
    """Eager's results with no TF32, the distance that is allowed, and the least traffic.

    It leaves TF32 as the case wants it.
    """
    job = _build(case, target, torch.vmap)

    def evaluate() -> list[Tensor]:
        return list(map(whole, _with_fused_attention(lambda: job.step(*job.args))[0]))

    channel.enter("running")
    want, allowed = evaluate(), job.tolerance
    if case.group == "jobs" and target.has_tf32:
        allow_tf32(True)
        allowed = max(allowed, _TF32_TOLERANCE, 4 * distance(evaluate(), want))
    return want, allowed, sum(x.nbytes for x in tree_leaves([job.args, want]))


def _rest(channel: Channel) -> None:
    """Gives the memory of a run back, before the next may start."""
    gc.collect()
    torch.cuda.empty_cache()
    channel.enter("preparing")


def _place(case: Case, target: Target) -> tuple[Any, list[Any]]:
    job, mesh = _build(case, target, vmesh.vmap), target.mesh()

    def place(argument: Any, where: str) -> Any:
        placement = vmesh.Replicate() if where == "R" else vmesh.Shard(0)
        return tree_map(lambda x: vmesh.distribute(x, mesh, [placement]), argument)

    placements = [vmesh.Replicate()] if job.replicated_results else None
    return vmesh.jit(job.step, out_placements=placements), list(
        map(place, job.args, job.placements)
    )


def _make_peer(case: Case, target: Target) -> Call:
    job = _build(case, target, torch.vmap)
    if case.engine == "by-hand":
        assert job.expert
        call: Call = job.expert(target.compile)
        return call
    step = job.step
    if case.engine == "compiled":
        # PyTorch 2.11's Dynamo fails on the gradient of a forward derivative, but takes its trace.
        step = target.compile(make_fx(step)(*job.args) if case.subject == "pinn" else step)
    return lambda: step(*job.args)


def measure(case: Case, target: Target, channel: Channel, watch: Watch) -> Result:
    want, allowed, traffic = _expect(case, target, channel)

    def check_and_watch(call: Call) -> Result:
        channel.enter("running")
        # vmesh records a graph in the second call, and replays it in the third.
        error = max(distance(call(), want) for _ in range(3))
        _rest(channel)
        channel.enter("timing")
        result = watch(call, target)
        channel.enter("preparing")
        if not error <= allowed:
            result |= {"status": "wrong", "note": f"off by {error:.2g}, over {allowed:.2g}"}
        return {**result, "error": error, "allowed": allowed, "bytes": traffic}

    def run_peer() -> Result:
        _rest(channel)
        call = _make_peer(case, target)
        if case.engine != "eager":
            # The first call compiles.
            call()
            _rest(channel)
        return check_and_watch(call)

    if case.is_peer:
        result, note = _with_fused_attention(run_peer)
        return {"note": note, **result}
    _rest(channel)
    step, arguments = _place(case, target)
    # It traces, which takes too long to count as part of a run.
    step.explain(*arguments)
    result = check_and_watch(lambda: step(*arguments))
    return {**result, "explanation": str(step.explain(*arguments))}
