"""A private LoRA fine-tune of a language model, with `transformers` and `peft` as they come.

Each step takes every text with one probability, so its batch has any size, zero included, and is as
long as its longest text. Each text's gradient is clipped, and noise is added to their sum.

    python examples/private_finetune.py --out notes           # downloads the model
    python examples/private_finetune.py --out notes --resume --steps 80 --dp 1 --tp 2

Epsilon covers the adapter. It does not cover the losses that are shown, nor the saved state of the
generator, from which the noise can be drawn again. The generators are not cryptographic ones.
"""

import argparse
import itertools
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
from opacus.accountants import RDPAccountant
from torch import Tensor
from tqdm import trange
from transformers import AutoModelForCausalLM, AutoTokenizer

import vmesh
from vmesh import Replicate, Shard

Weights = dict[str, Tensor]

SIGNS = ("a dry cough", "a mild fever", "a sore knee that is worse on the stairs", "poor sleep")
TIMES = ("today", "on Monday", "twice last week", "for the third time since the spring")
PLANS = ("Rest.", "Review in a week.", "Blood tests were ordered, and the dose stays as it is.")
NOTES = [f"Note: seen {y} with {x}. {z}" for x, y, z in itertools.product(SIGNS, TIMES, PLANS)]
# The large matrices of a Llama. The rest is replicated.
TENSOR_PARALLEL: dict[str, list[vmesh.Placement]] = {
    "*.gate_proj.weight": [Replicate(), Shard(0)],
    "*.up_proj.weight": [Replicate(), Shard(0)],
    "*.down_proj.weight": [Replicate(), Shard(1)],
}


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="A private LoRA fine-tune, on a dp x tp mesh.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--texts", type=Path, help="a UTF-8 file with one text on each line")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the adapter")
    parser.add_argument("--resume", action="store_true", help="go on from what that folder holds")
    parser.add_argument("--steps", type=int, default=40, help="in all, with those before resuming")
    parser.add_argument("--batch", type=float, default=4, help="its expected size")
    parser.add_argument("--length", type=int, default=128, help="the most tokens of a text")
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--clip", type=float, default=1.0, help="the largest norm of a gradient")
    parser.add_argument("--noise", type=float, default=0.8, help="its std, in clipping norms")
    parser.add_argument("--delta", type=float, default=1e-5)
    parser.add_argument("--seed", type=int, default=secrets.randbits(63))
    parser.add_argument("--dp", type=int, default=2)
    parser.add_argument("--tp", type=int, default=1)
    options = parser.parse_args(arguments)
    if (options.out / "state.pt").exists() != options.resume:
        parser.error(f"{options.out} holds {'no' if options.resume else 'a'} run to --resume")
    return options


def load_model(options: argparse.Namespace) -> Any:
    base = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    if options.resume:
        return peft.PeftModel.from_pretrained(base, options.out, is_trainable=True)
    return peft.get_peft_model(base, peft.LoraConfig(r=8, task_type="CAUSAL_LM"))


def loss_of(model: Any) -> Callable[[Weights, Any], Tensor]:
    def loss(weights: Weights, text: Any) -> Tensor:
        inputs = {name: x[None] for name, x in text.items()}
        inputs["labels"] = inputs["input_ids"].where(inputs["attention_mask"].bool(), -100)
        result: Tensor = torch.func.functional_call(model, weights, (), inputs).loss
        return result

    return loss


def make_step(
    model: Any, optimiser: torch.optim.Optimizer, options: argparse.Namespace
) -> Callable[[Any], float | None]:
    """The step takes a tokenizer's output, or None for an empty batch, and gives the mean loss."""
    weights = {name: x for name, x in model.named_parameters() if x.requires_grad}

    def clipped_gradient(text: Any) -> tuple[Weights, Tensor]:
        gradient, loss = torch.func.grad_and_value(loss_of(model))(weights, text)
        norm = torch.stack([part.square().sum() for part in gradient.values()]).sum().sqrt()
        scale = (options.clip / (norm + 1e-6)).clamp(max=1.0)
        return {name: part * scale for name, part in gradient.items()}, loss

    @vmesh.jit
    @torch.no_grad()
    def add_up(batch: Any) -> tuple[Weights, float]:
        gradients, losses = vmesh.vmap(clipped_gradient, randomness="different")(batch)
        return {name: x.sum(0) for name, x in gradients.items()}, losses.mean().item()

    @vmesh.jit
    def update(totals: Weights) -> None:
        for name, weight in weights.items():
            noise = options.noise * options.clip * torch.randn_like(weight)
            weight.grad = (totals[name] + noise) / options.batch
        optimiser.step()
        optimiser.zero_grad()

    def step(batch: Any) -> float | None:
        zeros = {name: torch.zeros_like(x) for name, x in weights.items()} if batch is None else {}
        totals, loss = (zeros, None) if batch is None else add_up(batch)
        update(totals)
        return loss

    return step


def generate(model: Any, tokenizer: Any, prompt: str) -> str:
    inner = model.eval().get_base_model()
    inner.forward = vmesh.jit(inner.forward)
    tokens = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=16)
    return str(tokenizer.decode(tokens[0].tolist()))


def main(arguments: list[str] | None = None) -> list[float | None]:
    options = parse(arguments)
    torch.manual_seed(options.seed)
    lines = options.texts.read_text("utf-8-sig").splitlines() if options.texts else NOTES
    tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    # A loss needs two tokens.
    texts = [x for x in lines if len(tokenizer(x)["input_ids"]) > 1]

    mesh, model = vmesh.Mesh(dp=options.dp, tp=options.tp), load_model(options).train()
    is_llama = any(name.endswith(".up_proj.weight") for name, _ in model.named_parameters())
    vmesh.distribute_module(model, mesh, TENSOR_PARALLEL if is_llama else {})
    optimiser = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], options.rate)
    accountant, sampler, done = RDPAccountant(), torch.Generator().manual_seed(options.seed), 0
    if options.resume:
        state = torch.load(options.out / "state.pt")
        optimiser.load_state_dict(state["optimiser"])
        accountant.load_state_dict(state["accountant"])
        sampler.set_state(state["sampler"])
        torch.set_rng_state(state["noise"])
        done = state["steps"]

    step, losses, share = make_step(model, optimiser, options), [], options.batch / len(texts)
    progress = trange(done, options.steps, initial=done, total=options.steps, unit="step")
    for _ in progress:
        is_taken = torch.rand(len(texts), generator=sampler) < share
        batch = None
        if taken := list(itertools.compress(texts, is_taken.tolist())):
            settings = {"padding": True, "truncation": True, "max_length": options.length}
            batch = tokenizer(taken, return_tensors="pt", **settings)
            batch = vmesh.distribute(batch, mesh, [Shard(0), Replicate()])
        losses.append(step(batch))
        accountant.step(noise_multiplier=options.noise, sample_rate=min(share, 1))
        progress.set_postfix(loss=losses[-1], texts=len(taken))

    model.save_pretrained(options.out)
    state = {"optimiser": optimiser.state_dict(), "accountant": accountant.state_dict()}
    state |= {"sampler": sampler.get_state(), "noise": torch.get_rng_state()}
    torch.save(state | {"steps": done + len(losses)}, options.out / "state.pt")
    epsilon = accountant.get_epsilon(options.delta) if options.noise else float("inf")
    print(f"epsilon is {epsilon:.2f} at a delta of {options.delta}")
    print(generate(model, tokenizer, "Note: seen"))
    return losses


if __name__ == "__main__":
    main()
