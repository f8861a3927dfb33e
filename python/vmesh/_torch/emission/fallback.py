"""Runs an ATen op that has no translation in PyTorch, on the examples that a rank holds."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vmesh._forking import Lock
from vmesh._torch.aten import TensorType
from vmesh._torch.aten.value import broadcast_shapes
from vmesh._torch.graph.aliasing import run_op
from vmesh._torch.graph.leaves import map_leaves
from vmesh._torch.graph.nodes import Node, Var
from vmesh._torch.private import OpOverload, has_batching_rule, runs_only_on_cuda, schema_of

# Ranks are threads, and PyTorch has one default generator.
_GENERATOR_LOCK = Lock()
# Traced, these always compute their vectors, in case a gradient needs them. Each has the result
# that needs none, and the argument that says so.
_ONLY_VALUES = {
    torch.ops.aten._linalg_svd.default: ((1,), "compute_uv"),
    torch.ops.aten._linalg_eigh.default: ((0,), "compute_v"),
}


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
    #: The types of one example's results.
    results: tuple[TensorType, ...]

    @staticmethod
    def of(
        node: Node, kept: Sequence[int], seeded: bool, types: Sequence[TensorType]
    ) -> "Fallback":
        assert isinstance(node.op, OpOverload)
        positions = iter(range(len(node.operands)))
        arguments = map_leaves(lambda _: _Operand(next(positions)), Var, (node.args, node.kwargs))
        if node.op in _ONLY_VALUES and tuple(kept) == _ONLY_VALUES[node.op][0]:
            names = [argument.name for argument in schema_of(node.op).arguments]
            named = dict(zip(names, arguments[0], strict=False)) | arguments[1]
            arguments = (), named | {_ONLY_VALUES[node.op][1]: False}
        return Fallback(
            node.op, arguments, tuple(kept), seeded, tuple(types) or (TensorType((), torch.bool),)
        )

    def __call__(self, *arrays: Any) -> list[Tensor]:
        """The operands have a leading dim for each vmap, and the last counts the real examples."""
        tensors = list(map(torch.from_dlpack, arrays))
        sizes = broadcast_shapes((), *(tuple(x.shape[: len(tensors[-1])]) for x in tensors[:-1]))
        results = [torch.zeros(sizes + x.shape, dtype=x.dtype) for x in self.results]
        self._fill(tensors, results)
        return results

    @property
    def _in_place(self) -> Callable[[Sequence[Any], Sequence[Any]], None] | None:
        """PyTorch's own ops keep nothing that they are given, so they can use the rank's memory."""
        return self._fill if self.op.namespace == "aten" else None

    def _fill(self, operands: Sequence[Any], results: Sequence[Any]) -> None:
        *tensors, counts = map(torch.from_dlpack, operands)
        real = tuple(map(slice, counts.tolist()))
        tensors, targets = [x[real] for x in tensors], [torch.from_dlpack(x)[real] for x in results]
        if not counts.all():
            return
        # The first rank runs on the caller's thread, and the trace has the casts already.
        with torch.autocast("cpu", enabled=False):
            values = self._run_together(tensors, len(real)) if real else None
            if values is None or list(map(TensorType.of, values)) != list(
                map(TensorType.of, targets)
            ):
                return self._run_in_turn(tensors, targets, len(real))
        for target, value in zip(targets, values, strict=True):
            target.copy_(value)

    def _run_together(self, tensors: list[Tensor], depth: int) -> list[Tensor] | None:
        """None if it cannot, or if that fails. The examples then run in turn, and show why.

        With several tensors, torch.vmap's rules can take one's batch for a dim of another, as that
        of `solve` does, and be silently wrong.
        """
        if self.seeded or self.op.namespace != "aten" or schema_of(self.op).is_mutable:
            return None
        run: Callable[..., list[Tensor]] = self._run_one
        if torch.Tag.pointwise in self.op.tags:
            ndim = max(x.ndim for x in tensors)
            tensors = [x[(*[slice(None)] * depth, *[None] * (ndim - x.ndim))] for x in tensors]
        elif len(tensors) == 1 and has_batching_rule(self.op):
            for _ in range(depth):
                run = torch.vmap(run)
        else:
            return None
        try:
            return run(*tensors)
        except RuntimeError:
            return None

    def _run_in_turn(self, tensors: list[Tensor], targets: list[Tensor], depth: int) -> None:
        sizes = targets[0].shape[:depth]
        tensors = [x.expand(sizes + x.shape[depth:]) for x in tensors]
        for index in itertools.product(*map(range, sizes)):
            values = self._run_one(*(x[index] for x in tensors))
            for target, value, type_ in zip(targets, values, self.results, strict=True):
                if (given := TensorType.of(value)) != type_:
                    raise TypeError(f"{self.op} gives {given}, and its fake kernel {type_}")
                target[index] = value

    def _run_one(self, *tensors: Tensor) -> list[Tensor]:
        if runs_only_on_cuda(self.op) and not self.seeded and torch.cuda.is_available():
            # A rank's thread has its GPU as the current one.
            tensors = tuple(x.cuda() for x in tensors)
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
        # A call needs a result, even if it only checks its operands.
        return [results[n] for n in self.kept] or [torch.tensor(True)]

    def _draw(self, seed: int, args: Any, kwargs: Any) -> list[Tensor]:
        with _GENERATOR_LOCK.hold(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return run_op(self.op, args, kwargs)
