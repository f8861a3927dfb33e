"""One step of DP-SGD on distilgpt2, in vmesh and with torch.vmap: private_step.py ENGINE"""

import statistics
import sys
from collections.abc import Callable
from typing import Any

from timing import emit, memory_mib, run_apart, time_once
from workloads import RANKS

BATCH, TOKENS, STEPS = 8, 64, 5
RATE, MAX_NORM, NOISE = 0.2, 1.0, 0.001


def make_step(model: Any, vmap: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    def loss(weights: Any, ids: Any) -> Any:
        inputs = {"input_ids": ids[None], "labels": ids[None], "use_cache": False}
        return torch.func.functional_call(model, weights, (), inputs).loss

    def step(weights: Any, batch: Any) -> Any:
        per_example = vmap(torch.func.grad(loss), in_dims=(None, 0))(weights, batch)
        squares = [part.flatten(1).square().sum(1) for part in per_example.values()]
        norms = torch.stack(squares).sum(0).sqrt()
        scales = (MAX_NORM / (norms + 1e-6)).clamp(max=1.0)
        for name, weight in weights.items():
            total = torch.einsum("b,b...->...", scales, per_example[name])
            weight.sub_(total + NOISE * MAX_NORM * torch.randn_like(weight), alpha=RATE / BATCH)
        return norms

    return step


def measure(engine: str) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    torch.set_num_threads(RANKS)
    model: Any = AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    batch = torch.randint(model.config.vocab_size, (BATCH, TOKENS))
    if engine == "PyTorch":
        step = make_step(model, torch.vmap)
    else:
        import vmesh

        mesh = vmesh.Mesh(dp=RANKS)
        vmesh.distribute_module(model, mesh, {})
        batch = vmesh.distribute(batch, mesh, [vmesh.Shard(0)])
        step = vmesh.jit(make_step(model, vmesh.vmap))
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    norms: list[float] = []
    first = time_once(lambda: norms.extend(step(weights, batch).tolist()))
    ms = statistics.median(time_once(lambda: step(weights, batch)) for _ in range(STEPS))
    emit({"first": first, "ms": ms, "mib": memory_mib("VmHWM"), "norms": norms})


def compare() -> str:
    rows = {engine: run_apart(__file__, engine)[0] for engine in ("vmesh", "PyTorch")}
    ours, theirs = rows.values()
    if any(abs(a / b - 1) > 1e-3 for a, b in zip(ours["norms"], theirs["norms"], strict=True)):
        sys.exit(f"the gradients' norms differ: {ours['norms']} and {theirs['norms']}")
    lines = ["| | A step, s | The first step, s | Peak memory, MiB |", "|---|---:|---:|---:|"]
    for engine, row in rows.items():
        cells = f"{row['ms'] / 1e3:.2f} | {row['first'] / 1e3:.1f} | {row['mib']:.0f}"
        lines.append(f"| {engine} | {cells} |")
    speed, memory = theirs["ms"] / ours["ms"], ours["mib"] / theirs["mib"]
    return "\n".join(
        [*lines, "", f"That is {speed:.1f} times as fast, in {memory:.0%} of the memory."]
    )


if __name__ == "__main__":
    measure(sys.argv[1])
