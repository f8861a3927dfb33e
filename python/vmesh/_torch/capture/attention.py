"""scaled_dot_product_attention as one op, and its backward as another.

PyTorch's fused op has no derivative past the first, none in forward mode, and no dropout on a CPU.
Here those go through the formulas of the two ops, written out with the same random bits.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.aten import TensorType, Value
from vmesh._torch.aten.attention import Attention
from vmesh._torch.aten.value import widened
from vmesh._torch.capture.derivatives import count_forward_levels
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.nodes import Primitive
from vmesh._torch.private import DisableTorchFunction


def attend(
    trace: Trace,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """NotImplemented leaves the call to PyTorch, which also words the errors."""
    query, key, value = map(_autocast, (query, key, value))
    mask = None if attn_mask is None else _autocast(attn_mask)
    leads = _broadcast(query, key, value, enable_gqa)
    if not leads or not 0 <= dropout_p < 1:
        return NotImplemented
    scores = (*leads[0], query.shape[-2], key.shape[-2])
    if mask is not None:
        is_typed = mask.dtype in (torch.bool, query.dtype, torch.float32)
        if is_causal or not is_typed or _common(mask.shape, scores) != scores:
            return NotImplemented
        mask = mask[(None,) * (len(scores) - mask.ndim)]
        mask = (
            mask.double() if (mask.dtype, query.dtype) == (torch.float32, torch.float64) else mask
        )
    qkv = [x.expand(*lead, -1, -1) for x, lead in zip((query, key, value), leads, strict=True)]
    seeds = torch.randint(-(2**63), 2**63 - 1, scores[:-1]) if dropout_p else None
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    op = _Op(trace, Attention(float(scale), float(dropout_p), is_causal))
    with _plainly():
        if count_forward_levels():
            return op.write_out(mask, seeds, *qkv)
        result = _Forward.apply(op, mask, seeds, *qkv)[0]
        # PyTorch's fused op lays its result out as the query is, and a `view` may rely on that.
        is_fused = result.ndim == 4 and result.shape == query.shape and not dropout_p
        if is_fused and query.stride(1) < query.stride(2):
            return result.transpose(1, 2).contiguous().transpose(1, 2)
        return result


def _autocast(x: Tensor) -> Tensor:
    is_cast = torch.is_autocast_enabled("cpu") and x.is_floating_point() and x.dtype.itemsize < 8
    return x.to(torch.get_autocast_dtype("cpu")) if is_cast else x


@contextlib.contextmanager
def _plainly() -> Iterator[None]:
    with DisableTorchFunction(), torch.autocast("cpu", enabled=False):
        yield


def _common(*shapes: Sequence[int]) -> tuple[int, ...] | None:
    try:
        return tuple(torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]
    except RuntimeError:
        return None


def _broadcast(query: Tensor, key: Tensor, value: Tensor, is_grouped: bool) -> list[Any] | None:
    """The leading dims that each is to have, if the op takes these tensors."""
    tensors, own = (query, key, value), 3 if is_grouped else 2
    if any(x.ndim < own or not x.numel() or x.dtype != query.dtype for x in tensors):
        return None
    lead = _common(*(x.shape[:-own] for x in tensors))
    fits = query.shape[-1] == key.shape[-1] and key.shape[-own:-1] == value.shape[-own:-1]
    if lead is None or not fits or not query.is_floating_point():
        return None
    if is_grouped and query.shape[-3] % key.shape[-3]:
        return None
    return [(*lead, *x.shape[-own:-2]) for x in tensors]


@dataclass(frozen=True)
class _Op:
    trace: Trace
    options: Attention

    def record(
        self,
        emit: Callable[..., list[Value]],
        tensors: Sequence[Tensor | None],
        types: Sequence[TensorType],
        name: str = "",
    ) -> tuple[Tensor, ...]:
        op = Primitive(lambda _, *x: emit(*x), name=name, options=self.options)
        return self.trace.recorder.apply(op, tensors, types)

    def write_out(self, mask: Tensor | None, seeds: Tensor | None, *qkv: Tensor) -> Tensor:
        query, key, value = _for_each_head(*qkv)
        scores = self._scores(mask, query, key)
        is_blind = scores.detach().amax(-1, keepdim=True) == -math.inf
        weights = scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
        return (self._drop(weights, seeds) @ value).to(qkv[0].dtype)

    def write_out_gradients(
        self, mask: Tensor | None, seeds: Tensor | None, *operands: Tensor
    ) -> list[Tensor]:
        """Of the query, the key, the value and the scores."""
        query, key, value = _for_each_head(*operands[:3])
        gradient = operands[3].to(query.dtype)
        peak, log_total, delta = (x.unsqueeze(-1) for x in operands[4:])
        weights = (self._scores(mask, query, key) - peak - log_total).exp()
        of_scores = weights * (self._drop(gradient @ value.mT, seeds) - delta)
        scaled = of_scores * self.options.scale
        each = scaled @ key, scaled.mT @ query, self._drop(weights, seeds).mT @ gradient
        summed = [
            (x if x.shape == like.shape else torch.unflatten(x, -3, (like.shape[-3], -1)).sum(-3))
            for x, like in zip(each, operands, strict=False)
        ]
        return [*(x.to(operands[0].dtype) for x in summed), of_scores]

    def _scores(self, mask: Tensor | None, query: Tensor, key: Tensor) -> Tensor:
        scores = query @ key.mT * self.options.scale
        if self.options.is_causal:
            return scores.where(torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), -math.inf)
        if mask is None:
            return scores
        return scores + (
            torch.where(mask, 0.0, -math.inf).to(scores.dtype) if mask.dtype == torch.bool else mask
        )

    def _drop(self, x: Tensor, seeds: Tensor | None) -> Tensor:
        if seeds is None:
            return x
        [kept] = _Kept.apply(self, int(x.shape[-1]), seeds)
        return x.where(kept, 0) / (1 - self.options.dropout)


def _for_each_head(query: Tensor, *others: Tensor) -> list[Tensor]:
    if query.shape[:-2] != others[0].shape[:-2]:
        others = tuple(x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in others)
    return [x.to(widened(x.dtype)) for x in (query, *others)]


class _OnRows(torch.autograd.Function):
    """Its tensors may have more leading dims, which is all that torch.vmap needs."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        ctx.op = inputs[0]
        ctx.save_for_backward(*(x for x in inputs[1:] if not isinstance(x, int)))

    @classmethod
    def vmap(cls, info: Any, dims: Any, *args: Any) -> Any:
        def lead(x: Tensor, dim: int | None) -> Tensor:
            return x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)

        pairs = zip(args, dims, strict=True)
        results = cls.apply(*(lead(x, dim) if isinstance(x, Tensor) else x for x, dim in pairs))
        return results, (0,) * len(results)


class _Kept(_OnRows):
    @staticmethod
    def forward(op: _Op, keys: int, seeds: Tensor) -> Any:
        type_ = TensorType((*seeds.shape, keys), torch.bool)
        return op.record(lambda x: [op.options.kept(x, keys)], [seeds], [type_])

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> None:
        return None


class _Forward(_OnRows):
    """The peak counts as a constant, so the log of the total has the derivative of their sum."""

    @staticmethod
    def forward(op: _Op, mask: Tensor | None, seeds: Tensor | None, *qkv: Tensor) -> Any:
        query, _, value = qkv
        rows = TensorType(tuple(query.shape[:-1]), widened(query.dtype))
        types = [TensorType((*rows.shape, value.shape[-1]), query.dtype), rows, rows]
        return op.record(op.options.forward, [mask, seeds, *qkv], types, "attention")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        ctx.op = inputs[0]
        ctx.save_for_backward(*inputs[1:], *outputs)
        ctx.mark_non_differentiable(outputs[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, _: object, of_total: Tensor | None) -> Any:
        mask, seeds, *qkv, result, peak, log_total = ctx.saved_tensors
        with _plainly():
            gradient = torch.zeros_like(result) if gradient is None else gradient
            delta = (gradient.to(peak.dtype) * result.to(peak.dtype)).sum(-1)
            delta = delta if of_total is None else delta - of_total
            operands = mask, seeds, *qkv, gradient, peak, log_total, delta
            if not ctx.needs_input_grad[1] and not count_forward_levels():
                return None, None, None, *_Backward.apply(ctx.op, *operands)
            *gradients, of_scores = ctx.op.write_out_gradients(*operands)
            if not ctx.needs_input_grad[1]:
                return None, None, None, *gradients
            return None, of_scores.sum_to_size(mask.shape).to(mask.dtype), None, *gradients


class _Backward(_OnRows):
    @staticmethod
    def forward(op: _Op, mask: Tensor | None, seeds: Tensor | None, *operands: Tensor) -> Any:
        types = list(map(TensorType.of, operands[:3]))
        return op.record(op.options.backward, [mask, seeds, *operands], types, "attention_grad")

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        mask, seeds, *operands = ctx.saved_tensors
        # A mask that only an outer level tracks has a gradient here, though it had none before.
        is_tracked = ctx.needs_input_grad[1]

        def written_out(*tensors: Tensor) -> Any:
            given = tensors[-1] if is_tracked else mask
            return tuple(ctx.op.write_out_gradients(given, seeds, *tensors[: len(operands)])[:3])

        with _plainly():
            found = torch.func.vjp(written_out, *operands, *[mask] * is_tracked)[1](gradients)
        return None, found[-1] if is_tracked else None, None, *found[: len(operands)]
