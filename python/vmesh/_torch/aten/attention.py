"""Attention, its gradient, and the weights that its dropout keeps."""

import math
from dataclasses import dataclass

import torch

from vmesh._torch.aten.syntax import TensorType, commas, format_real
from vmesh._torch.aten.value import Value, widened


@dataclass(frozen=True)
class Attention:
    """The options of `vmesh.attention`."""

    scale: float
    dropout: float
    is_causal: bool

    def forward(self, mask: Value | None, seeds: Value | None, *qkv: Value) -> list[Value]:
        """The result, the peak of each row, and the log of its total."""
        query, _, value = qkv
        rows = query.shape[:-1]
        shapes = [(*rows, value.shape[-1]), rows, rows]
        result, *others = self._emit("attention", qkv, mask, seeds, shapes)
        return [result.cast(query.dtype), *others]

    def backward(self, mask: Value | None, seeds: Value | None, *operands: Value) -> list[Value]:
        shapes = [x.shape for x in operands[:3]]
        gradients = self._emit("attention_grad", operands, mask, seeds, shapes)
        return [x.cast(operands[0].dtype) for x in gradients]

    def kept(self, seeds: Value, keys: int) -> Value:
        seeds = seeds.cast(torch.uint64).unsqueeze(seeds.ndim)
        bits = seeds.apply("random_bits", seeds.builder.arange(keys), dtype=torch.uint32)
        return bits.apply("shift_right", 8) >= math.ceil(self.dropout * 2**24)

    def _emit(
        self,
        name: str,
        operands: tuple[Value, ...],
        mask: Value | None,
        seeds: Value | None,
        shapes: list[tuple[int, ...]],
    ) -> list[Value]:
        text = f"vmesh.{name} {commas(operands)} scale = {format_real(self.scale)}"
        text += " causal" * self.is_causal
        if mask is not None:
            text, operands = f"{text} mask {mask}", (*operands, mask)
        if seeds is not None:
            seeds = seeds.cast(torch.uint64)
            text += f" seeds {seeds} dropout = {format_real(self.dropout)}"
            operands = (*operands, seeds)
        types = [TensorType(shape, widened(operands[0].dtype)) for shape in shapes]
        return operands[0].builder.op(text, operands, types)
