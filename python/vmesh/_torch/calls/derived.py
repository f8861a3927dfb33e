"""The inputs for which the caller has no tensor: numbers, seeds, and whole storages."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vmesh._torch.calls.conditions import Call
from vmesh._torch.capture.generators import Position, Seed, draw_word, identity
from vmesh._torch.capture.state.symbols import Term
from vmesh._torch.capture.trace import Input, StorageOf, Trace
from vmesh._torch.tensors.dense import whole_storage


class DerivedInputs:
    def __init__(
        self,
        trace: Trace,
        inputs: Sequence[Input],
        first: int,
        ends: Sequence[tuple[torch.Generator, Position]],
    ) -> None:
        """They are `inputs` from `first` on. `ends` says where a call leaves each generator."""
        self._sources = [
            (
                inputs.index(x.source.member) if isinstance(x.source, StorageOf) else x.source,
                x.layout,
            )
            for x in inputs[first:]
        ]
        self._ends = ends
        self._nodes = {identity(x): node.index for x, _ in ends if (node := trace.node_of(x))}
        self.has_work = bool(self._sources or ends)

    def make(self, call: Call) -> list[Tensor]:
        def own(generator: torch.Generator) -> torch.Generator:
            index = self._nodes.get(identity(generator))
            return generator if index is None else call.objects[index]

        ends = [(own(generator), end) for generator, end in self._ends]
        starts = [generator.get_state() if end.is_rewound else None for generator, end in ends]
        tensors = []
        for source, layout in self._sources:
            if isinstance(source, int):
                tensors.append(whole_storage(call.tensors[source]))
                continue
            if isinstance(source, Term):
                number = call.values[source]
            else:
                assert isinstance(source, Seed)
                number = draw_word(own(source.generator)) if source.word is None else source.word
            tensors.append(torch.tensor(number, dtype=layout.dtype, device="cpu"))
        for (generator, end), start in zip(ends, starts, strict=True):
            end.leave(generator, start)
        return tensors
