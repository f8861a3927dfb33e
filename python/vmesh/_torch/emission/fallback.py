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
from vmesh._torch.private import OpOverload, has_batching_rule, schema_of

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
    def of(node: Node, kept: Sequence[int], seeded: bool) -> "Fallback":
        assert isinstance(node.op, OpOverload)
        positions = iter(range(len(node.operands)))
        arguments = map_leaves(lambda _: _Operand(next(positions)), Var, (node.args, node.kwargs))
        if node.op in _ONLY_VALUES and tuple(kept) == _ONLY_VALUES[node.op][0]:
            names = [argument.name for argument in schema_of(node.op).arguments]
            named = dict(zip(names, arguments[0], strict=False)) | arguments[1]
            arguments = (), named | {_ONLY_VALUES[node.op][1]: False}
        types = tuple(node.results[n].type for n in kept)
        return Fallback(
            node.op, arguments, tuple(kept), seeded, types or (TensorType((), torch.bool),)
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
        if not (
            real and self._has_batching_rule and self._run_together(tensors, targets, len(real))
        ):
            self._run_in_turn(tensors, targets, len(real))

    @property
    def _has_batching_rule(self) -> bool:
        """Only PyTorch's own rules are used, since the conformance tests have checked those."""
        is_plain = not (self.seeded or schema_of(self.op).is_mutable)
        return is_plain and self.op.namespace == "aten" and has_batching_rule(self.op)

    def _run_together(self, tensors: list[Tensor], targets: list[Tensor], depth: int) -> bool:
        """False if that fails. Then the examples are run in turn, and say why if they do too."""
        run: Callable[..., list[Tensor]] = self._run_one
        for dim in reversed(range(depth)):
            in_dims = tuple(0 if x.shape[dim] == targets[0].shape[dim] else None for x in tensors)
            run = torch.vmap(run, in_dims)
            tensors = [
                x.squeeze(dim) if d is None else x for x, d in zip(tensors, in_dims, strict=True)
            ]
        try:
            values = run(*tensors)
        except RuntimeError:
            return False
        if any(
            (x.shape, x.dtype) != (y.shape, y.dtype) for x, y in zip(values, targets, strict=True)
        ):
            return False
        for target, value in zip(targets, values, strict=True):
            target.copy_(value)
        return True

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
