"""Plans an AdamW step of an 8B Llama for 64 GPUs, on a laptop. docs/planning.md explains the plan.

python examples/plan_llama.py --dp 8 --tp 8 --gib 10 --html plan.html
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.func import functional_call, grad_and_value

import vmesh

Weights = dict[str, Tensor]
LLAMA_8B: dict[str, Any] = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"dp": 8, "tp": 8, "batch": 8, "tokens": 4096, "layers": 32}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--gib", type=float, default=10, help="the most that a rank may hold")
    parser.add_argument("--hardware", default="h100")
    parser.add_argument("--html", type=Path, help="where to write the report as a page")
    return parser.parse_args(arguments)


def make_step(model: Any) -> Callable[[Weights, Weights, Weights, Weights, Tensor], Tensor]:
    def loss(weights: Weights, buffers: Weights, ids: Tensor) -> Any:
        return functional_call(model, (weights, buffers), (ids,), {"labels": ids}).loss

    def step(
        weights: Weights, buffers: Weights, means: Weights, squares: Weights, ids: Tensor
    ) -> Any:
        gradients, value = grad_and_value(loss)(weights, buffers, ids)
        for name, weight in weights.items():
            gradient = gradients[name].float()
            means[name].lerp_(gradient, 0.1)
            squares[name].lerp_(gradient.square(), 0.001)
            change = means[name] / (squares[name].sqrt() + 1e-8) + 0.01 * weight
            weight.sub_((1e-4 * change).to(weight.dtype))
        return value

    return step


def main(arguments: list[str] | None = None) -> vmesh.Report:
    options = parse(arguments)
    config = transformers.LlamaConfig(**LLAMA_8B, num_hidden_layers=options.layers, use_cache=False)
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).bfloat16()
        weights = {name: x.detach() for name, x in model.named_parameters()}
        means, squares = (
            {name: torch.empty(x.shape) for name, x in weights.items()} for _ in range(2)
        )
        ids = torch.empty(options.batch, options.tokens, dtype=torch.long)
    args = weights, dict(model.named_buffers()), means, squares, ids

    mesh = vmesh.Mesh(dp=options.dp, tp=options.tp)
    step = vmesh.jit(make_step(model), memory=options.gib * 2**30, hardware=options.hardware)
    placements = step.choose_placements(mesh, *args)
    report = step.explain(*vmesh.distribute(args, mesh, placements))
    print(report)
    if options.html:
        options.html.write_text(report.html, encoding="utf-8")
    return report


if __name__ == "__main__":
    main()
