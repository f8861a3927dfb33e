"""The jobs in JAX, on the arguments that jobs.py draws. Each takes its sizes, and gives a step."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import grad, vmap


def ordered(gradient: Any, weights: Any) -> Any:
    return [gradient[name] for name in weights]


def clipped_sum(loss: Any) -> Any:
    def clipped(weights: Any, *example: Any) -> Any:
        parts = ordered(grad(loss)(weights, *example), weights)
        norm = jnp.sqrt(sum(jnp.square(part).sum() for part in parts))
        return [part * jnp.minimum(1 / (norm + 1e-6), 1.0) for part in parts]

    return lambda weights, x, y: [
        part.sum(0) for part in vmap(clipped, (None, 0, 0))(weights, x, y)
    ]


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def encoder(w: Any, ids: Any, layers: int) -> Any:
    def linear(name: str, x: Any) -> Any:
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name: str, x: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["embed.weight"][ids]
    for block in (f"blocks.{i}" for i in range(layers)):
        q, k, v = (
            p.reshape(len(x), -1, 64)
            for p in jnp.split(linear(f"{block}.qkv", norm(f"{block}.norm1", x)), 3, -1)
        )
        x = x + linear(f"{block}.out", jax.nn.dot_product_attention(q, k, v).reshape(x.shape))
        x = x + linear(
            f"{block}.down",
            jax.nn.gelu(linear(f"{block}.up", norm(f"{block}.norm2", x)), approximate=False),
        )
    return linear("head", x.mean(0))


def convnet(w: Any, x: Any) -> Any:
    x = x.transpose(0, 2, 3, 1)
    for i in (0, 3, 7, 10, 14):
        x = jax.lax.conv_general_dilated(
            x, w[f"{i}.weight"], (1, 1), "SAME", dimension_numbers=("NHWC", "OIHW", "NHWC")
        )
        n, side, _, channels = x.shape
        groups = (x + w[f"{i}.bias"]).reshape(n, side * side, 4, -1)
        x = jax.nn.standardize(groups, (1, 3), epsilon=1e-5).reshape(x.shape)
        x = jax.nn.silu(x * w[f"{i + 1}.weight"] + w[f"{i + 1}.bias"])
        if i in (3, 10):
            half = side // 2
            x = x[:, : 2 * half, : 2 * half].reshape(n, half, 2, half, 2, channels).mean((2, 4))
    return x.mean((1, 2)) @ w["19.weight"].T + w["19.bias"]


def tanh_network(weights: Any, x: Any) -> Any:
    for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = jnp.tanh(x @ w + b)
    return x @ weights[-2] + weights[-1]


def dp_encoder(layers: int, **_: int) -> Any:
    return clipped_sum(lambda w, ids, label: cross_entropy(encoder(w, ids, layers), label))


def dp_convnet(**_: int) -> Any:
    return clipped_sum(lambda w, x, label: cross_entropy(convnet(w, x[None])[0], label))


def influence(layers: int, **_: int) -> Any:
    def scores(w: Any, directions: Any, ids: Any, label: Any) -> Any:
        gradient = grad(lambda w: cross_entropy(encoder(w, ids, layers), label))(w)
        return sum(
            directions[name].reshape(-1, part.size) @ part.ravel()
            for name, part in gradient.items()
        )

    return lambda *args: [vmap(scores, (None, None, 0, 0))(*args)]


def causal_attention(**_: int) -> Any:
    def loss(*qkv: Any) -> Any:
        return jnp.square(
            jax.nn.dot_product_attention(*(x.swapaxes(0, 1) for x in qkv), is_causal=True)
        ).sum()

    return lambda *qkv: list(vmap(grad(loss, (0, 1, 2)))(*qkv))


def cnn_ensemble(**_: int) -> Any:
    member = grad(lambda w, x, labels: cross_entropy(convnet(w, x), labels))
    return lambda w, x, labels: ordered(vmap(member, (0, None, None))(w, x, labels), w)


def maml(steps: int, **_: int) -> Any:
    def error(weights: Any, x: Any, y: Any) -> Any:
        return jnp.square(tanh_network(weights, x) - y).mean()

    def adapted_error(weights: Any, x: Any, y: Any) -> Any:
        for _ in range(steps):
            weights = [
                w - 0.01 * g for w, g in zip(weights, grad(error)(weights, x[0], y[0]), strict=True)
            ]
        return error(weights, x[1], y[1])

    return grad(lambda weights, x, y: vmap(adapted_error, (None, 0, 0))(weights, x, y).mean())


def pinn(**_: int) -> Any:
    def residual(weights: Any, x: Any) -> Any:
        return jnp.trace(jax.hessian(lambda x: tanh_network(weights, x)[0])(x)) - jnp.sin(x).prod()

    return grad(lambda weights, x: jnp.square(vmap(residual, (None, 0))(weights, x)).mean())


def gaussian_processes(points: int, **_: int) -> Any:
    def evidence(scales: Any, x: Any, y: Any) -> Any:
        x = x * scales
        factor = jnp.linalg.cholesky(
            jnp.exp(-0.5 * jnp.square(x[:, None] - x[None]).sum(-1)) + 0.1 * jnp.eye(points)
        )
        white = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * jnp.square(white).sum() + jnp.log(factor.diagonal()).sum()

    return lambda *args: [vmap(grad(evidence))(*args)]


def muon_bf16(**_: int) -> Any:
    def orthogonalise(x: Any) -> Any:
        x = (x / jnp.linalg.norm(x)).astype(jnp.bfloat16)
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
        return x

    return lambda x: [vmap(orthogonalise)(x)]


def hmc(steps: int, **_: int) -> Any:
    def energy(q: Any, x: Any, y: Any) -> Any:
        logits = x @ q
        return (jax.nn.softplus(logits) - y * logits).sum() + 0.5 * jnp.square(q).sum()

    def leapfrog(q: Any, p: Any, x: Any, y: Any) -> Any:
        for _ in range(steps):
            p = p - 0.005 * grad(energy)(q, x, y)
            q = q + 0.005 * p
        return [q, p]

    return vmap(leapfrog, (0, 0, None, None))


def spectrogram(samples: int, window: int, **_: int) -> Any:
    def log_bands(wave: Any, taper: Any, bands: Any) -> Any:
        starts = jnp.arange(0, samples - window + 1, window // 4)
        spectrum = jnp.fft.rfft(
            vmap(lambda at: jax.lax.dynamic_slice(wave, (at,), (window,)))(starts) * taper
        )
        return jnp.log((spectrum.real**2 + spectrum.imag**2) @ bands + 1e-3)

    return lambda *args: [vmap(log_bands, (0, None, None))(*args)]


JOBS: dict[str, Any] = {
    make.__name__: make
    for make in (
        dp_encoder,
        dp_convnet,
        influence,
        causal_attention,
        cnn_ensemble,
        maml,
        pinn,
        gaussian_processes,
        muon_bf16,
        hmc,
        spectrogram,
    )
}
# On two host devices the first never finishes, and the second is over ten times slower than on one.
ONE_DEVICE_ONLY = {"gaussian_processes", "dp_encoder"}
