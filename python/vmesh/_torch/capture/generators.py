"""PyTorch's generators, as a trace sees them.

A generator gives a *seed*, one word, for all the random ops up to the next time that it is seeded.
Each op has a number, counted from there. So a generator's position is a seed and a count, and
putting its state back, as checkpointing and fork_rng do, repeats the values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from vmesh._torch.graph.nodes import Path, Var
from vmesh._torch.location import refusal
from vmesh._torch.private import handle_of


@dataclass(eq=False)
class Seed:
    generator: torch.Generator
    #: If the function itself seeded the generator: the word, and the states around its draw.
    word: int | None = None
    states: tuple[Tensor, Tensor] | None = None
    #: The program's input for it.
    value: Var | None = None


class Position(NamedTuple):
    seed: Seed
    count: int  # type: ignore[assignment]

    def leave(self, generator: torch.Generator, start: Tensor | None) -> None:
        """Gives a call's generator the state for this. `start` is the one that the call found."""
        if self.seed.states:
            generator.set_state(self.seed.states[bool(self.count)])
        elif start is not None:
            generator.set_state(start)

    @property
    def is_rewound(self) -> bool:
        return self.seed.word is None and not self.count


def identity(generator: torch.Generator) -> int:
    """An op is given another Python object for the same generator."""
    return handle_of(generator)


def draw_word(generator: torch.Generator) -> int:
    word = torch.empty((), dtype=torch.int64, device=generator.device)
    return int(word.random_(generator=generator))


class Generators:
    """Its methods run real ops, so they must be called with the trace's modes off."""

    def __init__(
        self, add_input: Callable[[Seed], Var], is_new: Callable[[torch.Generator], bool]
    ) -> None:
        """`is_new` says whether the function made a generator itself."""
        self._add_input, self._is_new = add_input, is_new
        self._positions: dict[int, tuple[torch.Generator, Position]] = {}
        self._found: dict[int, tuple[torch.Generator, Tensor]] = {}
        self._saved: dict[bytes, Position] = {}
        self._paths: dict[Position, Path] = {}

    def draw(self, generator: torch.Generator | None, path: Path) -> tuple[tuple[Var, int], Path]:
        """The seed and the number of the next random op, and the scopes that it first stood in."""
        generator = generator or torch.default_generator
        position = seed, count = self._position(generator)
        self._move(generator, Position(seed, count + 1))
        seed.value = seed.value or self._add_input(seed)
        return (seed.value, count), self._paths.setdefault(position, path)

    def on_method(self, generator: torch.Generator, method: str, is_done: bool) -> None:
        if not is_done:
            self._found.setdefault(identity(generator), (generator, generator.get_state()))
        if method == "get_state" and not is_done:
            # Each position gets a state of its own.
            position = self._position(generator)
            draw_word(generator)
            self._saved[_bytes_of(generator.get_state())] = position
        elif method in ("manual_seed", "seed") and is_done:
            self._move(generator, Position(_fixed_seed(generator), 0))
        elif method == "set_state" and is_done:
            if (saved := self._saved.get(_bytes_of(generator.get_state()))) is None:
                raise _foreign_state()
            self._move(generator, saved)

    def check_not_state(self, tensor: Tensor) -> None:
        is_bytes = type(tensor) is Tensor and tensor.dtype == torch.uint8 and tensor.ndim == 1
        if self._saved and is_bytes and _bytes_of(tensor) in self._saved:
            raise _foreign_state()

    def finish(self) -> list[tuple[torch.Generator, Position]]:
        """Puts the real states back. Returns where each generator stands after a call."""
        for generator, state in self._found.values():
            if not self._is_new(generator):
                generator.set_state(state)
        ends = [end for end in self._positions.values() if not self._is_new(end[0])]
        self._found, self._positions = {}, {}
        return ends

    def _position(self, generator: torch.Generator) -> Position:
        if identity(generator) not in self._positions:
            seed = _fixed_seed(generator) if self._is_new(generator) else Seed(generator)
            self._move(generator, Position(seed, 0))
        return self._positions[identity(generator)][1]

    def _move(self, generator: torch.Generator, position: Position) -> None:
        self._positions[identity(generator)] = generator, position


def _fixed_seed(generator: torch.Generator) -> Seed:
    start = generator.get_state()
    return Seed(generator, draw_word(generator), (start, generator.get_state()))


def _bytes_of(state: Tensor) -> bytes:
    return state.cpu().numpy().tobytes()


def _foreign_state() -> Exception:
    return refusal(
        "a generator's state cannot pass into or out of a compiled function; get and set it "
        "outside, or use torch.random.fork_rng or torch.manual_seed inside"
    )
