"""The networks that the jobs train."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Any:
        q, k, v = (
            part.unflatten(-1, (-1, 64)).transpose(1, 2)
            for part in self.qkv(self.norm1(x)).chunk(3, -1)
        )
        x = x + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Encoder(nn.Module):
    def __init__(self, width: int, layers: int, vocab: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(vocab, width), nn.Linear(width, 10)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))

    def forward(self, ids: Tensor) -> Any:
        return self.head(self.blocks(self.embed(ids)).mean(1))


def convnet(channels: int, width: int) -> nn.Module:
    def stage(inputs: int, outputs: int) -> Any:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU()]

    return nn.Sequential(
        *stage(channels, width),
        *stage(width, width),
        nn.AvgPool2d(2),
        *stage(width, 2 * width),
        *stage(2 * width, 2 * width),
        nn.AvgPool2d(2),
        *stage(2 * width, 4 * width),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4 * width, 10),
    )


def llama(width: int, layers: int, vocab: int, dtype: torch.dtype, sharing: int = 2) -> Any:
    """`sharing` heads have the same keys and values."""
    from transformers import LlamaConfig, LlamaForCausalLM

    heads = width // 64
    config = LlamaConfig(
        vocab_size=vocab,
        hidden_size=width,
        intermediate_size=width * 11 // 4,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=heads // sharing,
        use_cache=False,
    )
    return LlamaForCausalLM(config).to(dtype)


class LowRank(nn.Module):
    def __init__(self, base: nn.Linear, rank: int = 16) -> None:
        super().__init__()
        self.base = base
        self.a = nn.Linear(base.in_features, rank, bias=False).to(base.weight.dtype)
        self.b = nn.Linear(rank, base.out_features, bias=False).to(base.weight.dtype)

    def forward(self, x: Tensor) -> Any:
        return self.base(x) + self.b(self.a(x))
