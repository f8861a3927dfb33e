"""DP-SGD on GPT-2 from `transformers`, whose code is used as it is.

The examples are split over dp and the weights over tp. Each example's gradient is clipped, and
noise is added to their sum. This shows the mechanics, and keeps no account of the privacy spent.

    python examples/dp_sgd.py           # downloads distilbert/distilgpt2
    python examples/dp_sgd.py --tiny    # a small random model
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

import vmesh
from vmesh import Replicate, Shard

Weights = dict[str, Tensor]

MODEL = "distilbert/distilgpt2"
TEXTS = [
    "The patient was seen on Monday with a mild fever and a dry cough.",
    "She takes two tablets each morning and has had no side effects so far.",
    "His blood pressure has been stable since the dose was lowered in May.",
    "The wound is healing well, and the stitches can come out next week.",
]
# GPT-2 stores a weight as [inputs, outputs]. The rest is replicated.
TENSOR_PARALLEL: dict[str, list[vmesh.Placement]] = {
    "*.wte.weight": [Replicate(), Shard(0)],
    "*.c_attn.weight": [Replicate(), Shard(1)],
    "*.c_fc.weight": [Replicate(), Shard(1)],
    "*.c_fc.bias": [Replicate(), Shard(0)],
    "*.c_proj.weight": [Replicate(), Shard(0)],
}


def load(tiny: bool, length: int = 12) -> tuple[nn.Module, Tensor]:
    """A model, and a batch of token ids."""
    if tiny:
        sizes: Any = {
            "vocab_size": 67,
            "n_positions": length,
            "n_embd": 16,
            "n_layer": 2,
            "n_head": 2,
        }
        model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
        return model, torch.randint(67, (len(TEXTS), length))
    ids = AutoTokenizer.from_pretrained(MODEL)(TEXTS)["input_ids"]
    return AutoModelForCausalLM.from_pretrained(MODEL), torch.tensor([row[:length] for row in ids])


def loss_of(model: nn.Module) -> Callable[[Weights, Tensor], Tensor]:
    def loss(weights: Weights, ids: Tensor) -> Tensor:
        """The loss of one example."""
        inputs = {"input_ids": ids[None], "labels": ids[None], "use_cache": False}
        result: Tensor = torch.func.functional_call(model, weights, (), inputs).loss
        return result

    return loss


def make_step(model: nn.Module, rate: float, max_norm: float, noise: float) -> Any:
    def clipped_gradient(weights: Weights, ids: Tensor) -> tuple[Weights, Tensor]:
        gradient, loss = torch.func.grad_and_value(loss_of(model))(weights, ids)
        norm = torch.stack([part.square().sum() for part in gradient.values()]).sum().sqrt()
        scale = (max_norm / (norm + 1e-6)).clamp(max=1.0)
        return {name: part * scale for name, part in gradient.items()}, loss

    # Each example has dropout masks of its own.
    per_example = vmesh.vmap(clipped_gradient, in_dims=(None, 0), randomness="different")

    def step(weights: Weights, batch: Tensor) -> Tensor:
        gradients, losses = per_example(weights, batch)
        for name, weight in weights.items():
            total = gradients[name].sum(0) + noise * max_norm * torch.randn_like(weight)
            weight.sub_(total, alpha=rate / len(batch))
        return torch.mean(losses)

    return vmesh.jit(step)


def main(arguments: list[str] | None = None) -> list[float]:
    parser = argparse.ArgumentParser(description="DP-SGD on GPT-2, on a dp x tp mesh.")
    parser.add_argument("--tiny", action="store_true", help="use a small random model")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--rate", type=float, default=0.2)
    parser.add_argument("--noise", type=float, default=0.001, help="its std, in clipping norms")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    mesh = vmesh.Mesh(dp=2, tp=2)
    model, ids = load(options.tiny)
    vmesh.distribute_module(model.train(), mesh, TENSOR_PARALLEL)
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    batch = vmesh.distribute(ids, mesh, [Shard(0), Replicate()])

    step = make_step(model, options.rate, max_norm=1.0, noise=options.noise)
    report = step.explain(weights, batch)
    print(f"a step has {len(report.collectives)} collectives and {len(report.fallbacks)} fallbacks")
    losses = []
    for number in range(options.steps):
        losses.append(step(weights, batch).item())
        print(f"step {number}: loss {losses[-1]:.4f}")
    return losses


if __name__ == "__main__":
    main()
