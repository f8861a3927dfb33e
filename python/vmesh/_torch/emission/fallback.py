"""Runs an ATen op that has no translation in PyTorch, on the examples that a rank holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vmesh._forking import Lock
from vmesh._torch.graph.aliasing import run_op
from vmesh._torch.graph.leaves import map_leaves
from vmesh._torch.graph.nodes import Node, Var
from vmesh._torch.private import OpOverload
from vmesh._torch.tensors.dense import with_own_elements

# Ranks are threads, and PyTorch has one default generator.
_GENERATOR_LOCK = Lock()


@dataclass(frozen=True)
class _Operand:
    position: int


@dataclass(frozen=True)
class Fallback:
    """The body of one vmesh.custom_call."""

    op: OpOverload
    arguments: Any
    #: Which of the op's results the program uses.
    kept: tuple[int, ...]
    #: Whether a last operand, uniform in [0, 1), seeds the op.
    seeded: bool

    @staticmethod
    def of(node: Node, kept: Sequence[int], seeded: bool) -> "Fallback":
        assert isinstance(node.op, OpOverload)
        positions = iter(range(len(node.operands)))
        arguments = map_leaves(lambda _: _Operand(next(positions)), Var, (node.args, node.kwargs))
        return Fallback(node.op, arguments, tuple(kept), seeded)

    def __call__(self, *arrays: Any) -> list[Tensor]:
        tensors = [torch.from_dlpack(array) for array in arrays]
        args, kwargs = map_leaves(lambda slot: tensors[slot.position], _Operand, self.arguments)
        try:
            if self.seeded:
                results = self._draw(int(tensors[-1].item() * 2**53), args, kwargs)
            else:
                results = run_op(self.op, args, kwargs)
        except Exception as error:
            raise RuntimeError(
                f"{self.op} failed in PyTorch: {type(error).__name__}: {error}; "
                "call the function on one example, without vmesh, to debug it"
            ) from error
        dense = [with_own_elements(results[n]) for n in self.kept]
        # A call needs a result, even if it only checks its operands.
        return dense or [torch.tensor(True)]

    def _draw(self, seed: int, args: Any, kwargs: Any) -> list[Tensor]:
        with _GENERATOR_LOCK.hold(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return run_op(self.op, args, kwargs)
