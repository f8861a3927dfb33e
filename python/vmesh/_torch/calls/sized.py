"""The programs of a pass whose sizes vary, and a call of one, which is padded and cut again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor

from vmesh._torch.calls.buckets import Buckets
from vmesh._torch.calls.program import Program
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.varying import Varying
from vmesh._torch.emission.padding.extents import Factors, NeedsOrder
from vmesh._torch.emission.padding.padder import Sizing, Unpaddable
from vmesh._torch.graph.sizes import Assignment, Size, sizes_of, varies
from vmesh._torch.tensors.resizing import resized, stays_on_its_rank

_MOST_PROGRAMS = 64


class Instance(NamedTuple):
    """A program, as one call takes it."""

    program: Program
    sizes: Assignment | None = None
    #: How many of its outputs the caller gets. The rest are residuals, and keep their padding.
    count: int = 0  # type: ignore[assignment]

    def run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        program, sizes, sizing = self.program, self.sizes, self.program.sizing
        if sizes is None or sizing is None or sizing.factors is None:
            return program.run(tensors)
        tensors = list(tensors)
        for n in program.varying_inputs:
            tensors[n] = resized(tensors[n], sizing.padded.shape(program.input_shapes[n]))
        scalars = [torch.tensor(f(sizes), dtype=dtype, device="cpu") for f, dtype in sizing.scalars]
        results = program.run(tensors, scalars)
        for n, shape in enumerate(program.output_shapes[: self.count]):
            results[n] = resized(results[n], sizes.shape(shape))
        return results


class SizedPrograms:
    def __init__(
        self,
        program: Program,
        count: int,
        varying: Varying,
        answers: Mapping[Any, Any],
        report: Callable[[Mismatch], None],
    ) -> None:
        """The pass rests on `answers` about the sizes. `report` is told of each program after the
        first.
        """
        self._answers = answers
        self._program, self._count, self._varying, self._report = program, count, varying, report
        self._buckets = Buckets(program.nodes, varying.completed)
        self._instances: dict[object, Program] = {}
        shapes = [sizes_of(x.type.shape) for node in program.nodes for x in node.results]
        self._sizes = {x for shape in (*shapes, *program.input_shapes) for x in shape if varies(x)}
        self._obstacle: Unpaddable | None = None

    def choose(self, sizes: Assignment) -> Instance:
        padded = (
            None if self._obstacle else self._buckets.choose(sizes, lambda x: self._fits(sizes, x))
        )
        found = self.at(sizes, Sizing(padded, {}) if padded else None)
        return found or self.choose(sizes)

    def at(self, sizes: Assignment, given: Sizing | None) -> Instance | None:
        """For given padding, if it can be had, as a backward needs that of its residuals."""
        is_padded = given is not None and given.factors is not None
        key = is_padded, given.padded.key if given and is_padded else sizes.key
        if given and is_padded and (self._obstacle or not self._fits(sizes, given.padded)):
            return None
        if key not in self._instances:
            try:
                program = (
                    self._padded(given)
                    if given and is_padded
                    else self._program.at(Sizing(sizes, None))
                )
            except Unpaddable as obstacle:
                self._obstacle = obstacle
                return None
            if given and is_padded and not program.fits_budget():
                self._buckets.rule_out(given.padded)
                return None
            if self._instances:
                self._report(self._reason(key[1], is_padded))
            if len(self._instances) == _MOST_PROGRAMS:
                del self._instances[next(iter(self._instances))]
            self._instances[key] = program
        return Instance(self._instances[key], sizes, self._count)

    def _fits(self, sizes: Assignment, padded: Assignment) -> bool:
        for question, answer in self._answers.items():
            # The graph may mix two sizes that it found equal, and padding would lay them out apart.
            is_equality = type(answer) is not bool or question.has(sympy.Eq if answer else sympy.Ne)
            if padded(question) != answer or (is_equality and padded.key != sizes.key):
                return False
        if self._buckets.is_ruled_out(padded):
            return False
        return self._varying.holds(padded) and all(sizes(x) <= padded(x) for x in self._sizes)

    def _padded(self, given: Sizing) -> Program:
        base = self._program
        outer = [*base.input_shapes, *base.output_shapes[: self._count]]
        fixed: Factors = {x: (x,) for shape in outer for x in shape if varies(x)}
        inherited = {x: n for x, n in (given.factors or {}).items() if x in fixed}
        while True:
            program = base.at(Sizing(given.padded, fixed | inherited))
            try:
                _ = program.module
                break
            except NeedsOrder as need:
                size: Size = need.args[0]
                if size in inherited:
                    raise Unpaddable("a backward by position", base.location) from None
                fixed[size] = (size,)
        if base.mesh and base.mesh._wire:
            self._check_stays(program)
        return program

    def _check_stays(self, program: Program) -> None:
        """Padding a dim that is split would move elements from process to process."""
        compiled = program.compiled
        shapes = [
            *(program.input_shapes[n] for n in program.read),
            *program.output_shapes[: self._count],
        ]
        types = [*compiled.argument_types[: len(program.read)], *compiled.result_types]
        for shape, type_ in zip(shapes, types, strict=False):
            if len(shape) == len(type_.shape) and not stays_on_its_rank(
                type_.placements, shape, type_.shape
            ):
                raise Unpaddable("a dim that is split over processes", program.location)

    def _reason(self, sizes: tuple[int, ...], is_padded: bool) -> Mismatch:
        if self._obstacle:
            reason = f"each size is compiled by itself, since vmesh cannot pad {self._obstacle}"
            return Mismatch("padding", reason, self._obstacle.location)
        reason = f"the sizes that vary have a program for {'up to ' * is_padded}{list(sizes)} now"
        return Mismatch(reason, reason)
