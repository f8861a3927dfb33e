"""Whole jobs, as their users write them. `vmap` is torch.vmap or vmesh.vmap.

A job is `step(*args)`, which returns a list of tensors. "S0" splits every tensor of an argument
along dim 0, and "R" replicates it. `expert` makes the best hand-written PyTorch for the same, and
may be given what to use in place of torch.compile. The tensors are on PyTorch's default device.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, grad, jacfwd, jacrev, stack_module_state

from models import Encoder, LowRank, convnet, llama

Function = Callable[..., Any]
JOBS: dict[str, Callable[..., "Job"]] = {}
HALF = torch.bfloat16
SIZES = {
    "dp_encoder": {"batch": 16, "tokens": 64, "width": 384, "layers": 4, "vocab": 8000},
    "dp_convnet": {"batch": 64, "side": 32, "width": 32},
    "dp_lora_bf16": {"batch": 8, "tokens": 128, "width": 512, "layers": 4, "vocab": 8000},
    "influence": {
        "batch": 32,
        "tokens": 32,
        "width": 256,
        "layers": 2,
        "vocab": 4000,
        "queries": 8,
    },
    "llama_step": {"batch": 4, "tokens": 256, "width": 512, "layers": 4, "vocab": 8000},
    "llama_step_bf16": {"batch": 4, "tokens": 256, "width": 512, "layers": 4, "vocab": 8000},
    "causal_attention": {"batch": 2, "heads": 8, "tokens": 2048, "width": 64},
    "cnn_ensemble": {"members": 8, "batch": 32, "side": 28, "width": 16},
    "maml": {"tasks": 128, "shots": 20, "width": 64, "steps": 3},
    "pinn": {"points": 2048, "dims": 3, "width": 128},
    "gaussian_processes": {"batch": 128, "points": 128, "dims": 4},
    "muon_bf16": {"batch": 8, "rows": 512, "columns": 1024},
    "hmc": {"chains": 256, "rows": 1000, "dims": 50, "steps": 20},
    "spectrogram": {"batch": 32, "samples": 48000, "window": 512},
}


@dataclass
class Job:
    step: Function
    args: tuple[Any, ...]
    placements: tuple[str, ...]
    replicated_results: bool = False
    expert: Function | None = None
    tolerance: float = 2e-3


def job(make: Callable[..., Job]) -> Callable[..., Job]:
    JOBS[make.__name__] = make
    return make


def build(name: str, vmap: Function, **changes: Any) -> Job:
    torch.manual_seed(0)
    return JOBS[name](vmap, **SIZES[name] | changes)


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    return {name: p.detach() for name, p in model.named_parameters() if p.requires_grad}


def clipped_sum(vmap: Function, loss: Function) -> Function:
    """DP-SGD without its noise: the sum of the examples' gradients, each clipped to norm 1."""

    def clipped(weights: Any, *example: Tensor) -> Any:
        parts = grad(loss)(weights, *example).values()
        squares: Any = sum(part.float().square().sum() for part in parts)
        norm = squares.sqrt()
        return [part * (1 / (norm + 1e-6)).clamp(max=1.0).to(part.dtype) for part in parts]

    def step(weights: Any, *batch: Tensor) -> Any:
        return [
            part.sum(0)
            for part in vmap(clipped, in_dims=(None, *[0] * len(batch)))(weights, *batch)
        ]

    return step


def plain_sum(vmap: Function, loss: Function) -> Function:
    """The ordinary gradient of the same batch, to set beside that."""

    def step(weights: Any, *batch: Tensor) -> Any:
        each = vmap(loss, in_dims=(None, *[0] * len(batch)))
        return list(grad(lambda weights: each(weights, *batch).sum())(weights).values())

    return step


def opacus_ghost_clipping(model: nn.Module, inputs: Tensor, labels: Tensor) -> Function:
    from opacus.grad_sample import GradSampleModuleFastGradientClipping

    wrapped = GradSampleModuleFastGradientClipping(model, max_grad_norm=1.0, loss_reduction="sum")

    def step() -> Any:
        wrapped.zero_grad(set_to_none=True)
        losses: Any = F.cross_entropy(wrapped(inputs), labels, reduction="none")
        losses.sum().backward(retain_graph=True)
        scales = wrapped.get_clipping_coef()
        wrapped.zero_grad(set_to_none=True)
        wrapped.disable_hooks()
        (losses * scales).sum().backward()
        wrapped.enable_hooks()
        return [p.grad for p in model.parameters()]

    return step


def classifier_loss(model: nn.Module) -> Function:
    return lambda weights, x, label: F.cross_entropy(
        functional_call(model, weights, (x[None],))[0], label
    )


@job
def dp_encoder(
    vmap: Function,
    batch: int,
    tokens: int,
    width: int,
    layers: int,
    vocab: int,
    total: Function = clipped_sum,
) -> Job:
    model = Encoder(width, layers, vocab)
    data = torch.randint(vocab, (batch, tokens)), torch.randint(10, (batch,))
    step = total(vmap, classifier_loss(model))
    return Job(
        step,
        (weights_of(model), *data),
        ("R", "S0", "S0"),
        True,
        lambda _=None: opacus_ghost_clipping(model, *data),
    )


@job
def dp_convnet(
    vmap: Function, batch: int, side: int, width: int, total: Function = clipped_sum
) -> Job:
    model = convnet(3, width)
    data = torch.randn(batch, 3, side, side), torch.randint(10, (batch,))
    step = total(vmap, classifier_loss(model))
    return Job(
        step,
        (weights_of(model), *data),
        ("R", "S0", "S0"),
        True,
        lambda _=None: opacus_ghost_clipping(model, *data),
    )


@job
def dp_lora_bf16(
    vmap: Function,
    batch: int,
    tokens: int,
    width: int,
    layers: int,
    vocab: int,
    total: Function = clipped_sum,
) -> Job:
    model = llama(width, layers, vocab, HALF).requires_grad_(False)
    for layer in model.model.layers:
        attention = layer.self_attn
        attention.q_proj, attention.v_proj = LowRank(attention.q_proj), LowRank(attention.v_proj)
    frozen = {name: p.detach() for name, p in model.named_parameters() if not p.requires_grad}

    def step(adapters: Any, frozen: Any, ids: Tensor) -> Any:
        def loss(adapters: Any, row: Tensor) -> Any:
            return functional_call(
                model, (adapters, frozen), (), {"input_ids": row[None], "labels": row[None]}
            ).loss

        return total(vmap, loss)(adapters, ids)

    args = weights_of(model), frozen, torch.randint(vocab, (batch, tokens))
    return Job(step, args, ("R", "R", "S0"), True, tolerance=0.1)


@job
def influence(
    vmap: Function, batch: int, tokens: int, width: int, layers: int, vocab: int, queries: int
) -> Job:
    """Each training example's gradient, dotted with the gradients of a few queries."""
    model = Encoder(width, layers, vocab)
    weights = weights_of(model)
    directions = {name: torch.randn(queries, *w.shape) for name, w in weights.items()}

    def scores(weights: Any, directions: Any, ids: Tensor, label: Tensor) -> Any:
        gradient = grad(classifier_loss(model))(weights, ids, label)
        return sum(directions[name].flatten(1) @ part.flatten() for name, part in gradient.items())

    args = weights, directions, torch.randint(vocab, (batch, tokens)), torch.randint(10, (batch,))
    return Job(
        lambda *args: [vmap(scores, in_dims=(None, None, 0, 0))(*args)],
        args,
        ("R", "R", "S0", "S0"),
    )


def language_model_gradient(
    batch: int, tokens: int, dtype: torch.dtype, tolerance: float, **sizes: int
) -> Job:
    model = llama(dtype=dtype, **sizes)
    ids = torch.randint(sizes["vocab"], (batch, tokens))

    def step(weights: Any, ids: Tensor) -> Any:
        def loss(weights: Any) -> Any:
            return functional_call(model, weights, (), {"input_ids": ids, "labels": ids}).loss

        return list(grad(loss)(weights).values())

    def expert(compile: Function = torch.compile) -> Any:
        compiled = compile(model)
        return lambda: torch.autograd.grad(
            compiled(input_ids=ids, labels=ids).loss, list(model.parameters())
        )

    return Job(step, (weights_of(model), ids), ("R", "S0"), True, expert, tolerance)


@job
def llama_step(vmap: Function, **sizes: int) -> Job:
    return language_model_gradient(dtype=torch.float32, tolerance=2e-3, **sizes)


@job
def llama_step_bf16(vmap: Function, **sizes: int) -> Job:
    return language_model_gradient(dtype=HALF, tolerance=0.1, **sizes)


@job
def causal_attention(vmap: Function, batch: int, heads: int, tokens: int, width: int) -> Job:
    def loss(q: Tensor, k: Tensor, v: Tensor) -> Any:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).square().sum()

    def of_example(q: Tensor, k: Tensor, v: Tensor) -> Any:
        """PyTorch's fused kernels take four dims."""
        return loss(q[None], k[None], v[None])

    def expert(_: object = None) -> Any:
        leaves = [x.clone().requires_grad_() for x in args]
        return lambda: torch.autograd.grad(loss(*leaves), leaves)

    args = tuple(torch.randn(batch, heads, tokens, width) for _ in range(3))
    return Job(
        lambda *qkv: list(vmap(grad(of_example, argnums=(0, 1, 2)))(*qkv)),
        args,
        ("S0",) * 3,
        expert=expert,
    )


@job
def cnn_ensemble(vmap: Function, members: int, batch: int, side: int, width: int) -> Job:
    models = [convnet(1, width) for _ in range(members)]
    stacked = {name: w.detach() for name, w in stack_module_state(models)[0].items()}
    x, labels = torch.randn(batch, 1, side, side), torch.randint(10, (batch,))

    def loss(weights: Any, x: Tensor, labels: Tensor) -> Any:
        return F.cross_entropy(functional_call(models[0], weights, (x,)), labels)

    def loop() -> Any:
        each = [
            torch.autograd.grad(F.cross_entropy(m(x), labels), list(m.parameters())) for m in models
        ]
        return [torch.stack(parts) for parts in zip(*each, strict=True)]

    def step(*args: Tensor) -> Any:
        return list(vmap(grad(loss), in_dims=(0, None, None))(*args).values())

    return Job(step, (stacked, x, labels), ("S0", "R", "R"), expert=lambda _=None: loop)


def dense_weights(*widths: int) -> list[Tensor]:
    pairs = itertools.pairwise(widths)
    return [w for n, m in pairs for w in (torch.randn(n, m) / math.sqrt(n), 0.1 * torch.randn(m))]


def tanh_network(weights: Any, x: Tensor) -> Any:
    for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = torch.tanh(x @ w + b)
    return x @ weights[-2] + weights[-1]


@job
def maml(vmap: Function, tasks: int, shots: int, width: int, steps: int) -> Job:
    def error(weights: Any, x: Tensor, y: Tensor) -> Any:
        return (tanh_network(weights, x) - y).square().mean()

    def adapted_error(weights: Any, x: Tensor, y: Tensor) -> Any:
        for _ in range(steps):
            weights = [
                w - 0.01 * g for w, g in zip(weights, grad(error)(weights, x[0], y[0]), strict=True)
            ]
        return error(weights, x[1], y[1])

    step = grad(
        lambda weights, x, y: vmap(adapted_error, in_dims=(None, 0, 0))(weights, x, y).mean()
    )
    x = torch.randn(tasks, 2, shots, 1)
    y = torch.sin(x + torch.randn(tasks, 1, 1, 1))
    return Job(step, (dense_weights(1, width, width, 1), x, y), ("R", "S0", "S0"), True)


@job
def pinn(vmap: Function, points: int, dims: int, width: int) -> Job:
    def residual(weights: Any, x: Tensor) -> Any:
        laplacian = jacfwd(jacrev(lambda x: tanh_network(weights, x)[0]))(x).diagonal().sum()
        return laplacian - x.sin().prod()

    step = grad(lambda weights, x: vmap(residual, in_dims=(None, 0))(weights, x).square().mean())
    return Job(
        step,
        (dense_weights(dims, width, width, width, 1), torch.randn(points, dims)),
        ("R", "S0"),
        True,
    )


@job
def gaussian_processes(vmap: Function, batch: int, points: int, dims: int) -> Job:
    def evidence(scales: Tensor, x: Tensor, y: Tensor) -> Any:
        x = x * scales
        noise = 0.1 * torch.eye(points, device=x.device)
        kernel = torch.exp(-0.5 * (x[:, None] - x[None]).square().sum(-1)) + noise
        factor = torch.linalg.cholesky(kernel)
        white = torch.linalg.solve_triangular(factor, y[:, None], upper=False)
        return 0.5 * white.square().sum() + factor.diagonal().log().sum()

    args = (
        0.5 + torch.rand(batch, dims),
        torch.randn(batch, points, dims),
        torch.randn(batch, points),
    )
    return Job(lambda *args: [vmap(grad(evidence))(*args)], args, ("S0",) * 3)


@job
def muon_bf16(vmap: Function, batch: int, rows: int, columns: int) -> Job:
    def orthogonalise(x: Tensor) -> Any:
        x = x.to(HALF)
        x = x / x.norm()
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
        return x

    return Job(
        lambda x: [vmap(orthogonalise)(x)],
        (torch.randn(batch, rows, columns),),
        ("S0",),
        tolerance=0.15,
    )


@job
def hmc(vmap: Function, chains: int, rows: int, dims: int, steps: int) -> Job:
    def energy(q: Tensor, x: Tensor, y: Tensor) -> Any:
        return (
            F.binary_cross_entropy_with_logits(x @ q, y, reduction="sum") + 0.5 * q.square().sum()
        )

    def leapfrog(q: Tensor, p: Tensor, x: Tensor, y: Tensor) -> Any:
        for _ in range(steps):
            p = p - 0.005 * grad(energy)(q, x, y)
            q = q + 0.005 * p
        return [q, p]

    args = (
        0.1 * torch.randn(chains, dims),
        torch.randn(chains, dims),
        torch.randn(rows, dims),
        torch.rand(rows).round(),
    )
    return Job(vmap(leapfrog, in_dims=(0, 0, None, None)), args, ("S0", "S0", "R", "R"))


@job
def spectrogram(vmap: Function, batch: int, samples: int, window: int) -> Job:
    def log_bands(wave: Tensor, taper: Tensor, bands: Tensor) -> Any:
        spectrum = torch.fft.rfft(wave.unfold(0, window, window // 4) * taper)
        return torch.log((spectrum.real.square() + spectrum.imag.square()) @ bands + 1e-3)

    args = torch.randn(batch, samples), torch.hann_window(window), torch.rand(window // 2 + 1, 80)
    return Job(
        lambda *args: [vmap(log_bands, in_dims=(0, None, None))(*args)], args, ("S0", "R", "R")
    )
