"""Finds the plain tensors of a call that a program cannot take as arrays of their own.

Those are the ones that overlap a tensor which is written, and those whose neighbours in memory the
function names by their strides. The program takes their storage, and they are views of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from vmesh._torch.capture.trace import Input
from vmesh._torch.location import refusal
from vmesh._torch.private import are_transforms_active, handle_of
from vmesh._torch.tensors.boundary import layers
from vmesh._torch.tensors.dense import has_memory, span_of


class Member(NamedTuple):
    position: int
    #: The position of the first member that has the same storage.
    first: int
    offset: int
    storage_bytes: int


class Overlaps:
    def __init__(
        self, inputs: Sequence[Input], tensors: Sequence[Tensor], written: set[int], first: int
    ) -> None:
        """The tensors before the position `first` are those of an earlier pass."""
        self._written = written
        plain = [n for n in range(first, len(tensors)) if not inputs[n].layout.mesh]
        plain = [n for n in plain if has_memory(layers(tensors[n])[-1])]
        self._addressed = [n for n in plain if inputs[n].buffer.is_addressed]
        # One tensor in two places is one input already.
        once = {id(tensors[n]): n for n in reversed(plain)}.values()
        self._spans = (
            [(n, span_of(layers(tensors[n])[-1])) for n in once] if written & set(plain) else []
        )
        self.is_possible = len(self._spans) > 1 or bool(self._addressed)

    def members(self, tensors: Sequence[Tensor]) -> list[Member]:
        if are_transforms_active():
            tensors = [layers(tensor)[-1] for tensor in tensors]
        groups: list[list[int]] = []
        end = 0
        for start, span, n in sorted((tensors[n].data_ptr(), span, n) for n, span in self._spans):
            if start >= end:
                groups.append([])
            groups[-1].append(n)
            end = max(end, start + span)
        groups = [x for x in groups if len(x) > 1 and not self._written.isdisjoint(x)]
        if any(len({_memory(tensors[n]) for n in group}) > 1 for group in groups):
            raise refusal(
                "the function writes to a tensor that overlaps another of a different dtype or "
                "storage; pass a clone of the one that it only reads"
            )
        firsts: dict[object, int] = {}
        return [
            Member(
                n,
                firsts.setdefault(_memory(tensors[n]), n),
                int(tensors[n].storage_offset()),
                tensors[n].untyped_storage().nbytes(),
            )
            for n in sorted({*self._addressed, *(n for group in groups for n in group)})
        ]


def _memory(tensor: Tensor) -> object:
    return handle_of(tensor.untyped_storage()), tensor.dtype, tensor.is_conj(), tensor.is_neg()
