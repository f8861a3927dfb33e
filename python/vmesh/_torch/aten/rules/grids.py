"""Sampling an image at the points of a grid.

What lies outside the image reads as zero. PyTorch's decomposition reads the first pixel there, with
a weight of zero, which makes NaN of an infinity.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.tables import Access
from vmesh._torch.aten.value import Value

LINEAR, NEAREST, CUBIC = range(3)
ZEROS, BORDER, REFLECTION = range(3)
# The slope of Keys's cubic at a distance of one.
SLOPE = -0.75


@dataclass(frozen=True)
class Side:
    """One dim of the image."""

    size: int
    padding: int
    aligns_corners: bool

    def interpolate(self, place: Value, mode: int, read: Callable[[Value], Value]) -> Value:
        """`place` runs from -1 to 1, and `read` gives the image at indices."""
        low, span = self._extent
        place = (place + 1) * (span / 2) + low
        if mode == NEAREST:
            return read(index_of(self._bring_inside(place).apply("round")))
        if mode == LINEAR:
            place = self._bring_inside(place)
        first = place.apply("floor")
        past = (place - first).unsqueeze(1)
        if mode == LINEAR:
            return read(index_of(first)) * (1 - past) + read(index_of(first + 1)) * past
        weights = [far(past + 1), near(past), near(1 - past), far(2 - past)]
        terms = [
            read(index_of(self._bring_inside(first + step))) * weight
            for step, weight in enumerate(weights, -1)
        ]
        return sum(terms[1:], terms[0])

    @property
    def _extent(self) -> tuple[float, int]:
        return (0, self.size - 1) if self.aligns_corners else (-0.5, self.size)

    def _bring_inside(self, place: Value) -> Value:
        low, span = self._extent
        if self.padding == REFLECTION and span:
            distance = abs(place - low)
            rest = distance - (distance / (2 * span)).apply("floor") * (2 * span)
            place = rest.minimum(2 * span - rest) + low
        return (
            place if self.padding == ZEROS else (place > 0).where(place, 0).minimum(self.size - 1)
        )


def index_of(place: Value) -> Value:
    return (place >= 0).where(place, -1).cast(torch.int64)


def near(distance: Value) -> Value:
    return ((SLOPE + 2) * distance - (SLOPE + 3)) * distance * distance + 1


def far(distance: Value) -> Value:
    return (((distance - 5) * distance + 8) * distance - 4) * SLOPE


@rule(aten.grid_sampler_2d)
def grid_sample(
    call: Call, x: Value, grid: Value, mode: int, padding: int, aligns_corners: bool
) -> Value:
    require(x.dtype.is_floating_point, "its rule is for floats")
    x, grid = x.widen(), grid.widen()
    rows, columns = (Side(size, padding, aligns_corners) for size in x.shape[2:])
    across, down = grid.at(3, 0), grid.at(3, 1)

    def read(row: Value, column: Value) -> Value:
        return Access(x, [row, column], [0, 1, None, None], [0, 2, 3], unchecked=True).read()

    return rows.interpolate(
        down, mode, lambda row: columns.interpolate(across, mode, lambda column: read(row, column))
    )
