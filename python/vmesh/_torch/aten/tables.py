"""Gathers and scatters."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vmesh._torch.aten.syntax import Shape, commas, format_dims
from vmesh._torch.aten.value import Value


@dataclass(frozen=True)
class Access:
    """Elements of a table at coordinates. The fields are those of `vmesh.gather`."""

    table: Value
    coordinates: Sequence[Value]
    table_dims: Sequence[int | None]
    index_dims: Sequence[int]
    #: A coordinate out of range is then no error: it reads zero, and writes nothing.
    unchecked: bool = False

    @property
    def shape(self) -> Shape:
        sizes = dict(zip(self.table_dims, self.table.shape, strict=True))
        sizes.pop(None)
        sizes.update(zip(self.index_dims, self.coordinates[0].shape, strict=True))
        return tuple(sizes[dim] for dim in range(len(sizes)))

    def read(self) -> Value:
        return self.table.derive(f"gather {self._text}", self.shape, *self.coordinates)

    def write(self, updates: Value, combiner: str = "") -> Value:
        """The new table. `updates` broadcast, and without a combiner the last one wins."""
        if 0 in self.shape:
            return self.table
        updates = updates.expand(self.shape)
        text = f"scatter {combiner} {updates} into {self._text}"
        return updates.derive(text, self.table.shape, self.table, *self.coordinates)

    @property
    def _text(self) -> str:
        return (
            f"{self.table}[{commas(self.coordinates)}] table_dims = {format_dims(self.table_dims)} "
            f"index_dims = {format_dims(self.index_dims)}{' {unchecked}' * self.unchecked}"
        )


def slices(table: Value, dim: int, *indices: Value, unchecked: bool = False) -> Access:
    """`table[:, ..., :, *indices]`: their dims stand in the place of those that they index."""
    count, end = indices[0].ndim, dim + len(indices)
    after = range(dim + count, dim + count + table.ndim - end)
    table_dims = [*range(dim), *(None for _ in indices), *after]
    return Access(table, indices, table_dims, range(dim, dim + count), unchecked)


def elements(table: Value, dim: int, index: Value, unchecked: bool = False) -> Access:
    """As `torch.gather`: the index has the table's dims, and may be shorter along any."""
    indexed = [d for d in range(table.ndim) if d == dim or index.shape[d] != table.shape[d]]
    coordinates = [index if d == dim else table.builder.iota(index.shape, d) for d in indexed]
    table_dims = [None if d in indexed else d for d in range(table.ndim)]
    return Access(table, coordinates, table_dims, range(table.ndim), unchecked)


def unravel(index: Value, shape: Shape) -> list[Value]:
    """The coordinates of a row-major position. One out of range is so in the first of them."""
    coordinates = []
    for size in reversed(shape[1:]):
        coordinates.append(index % size)
        index = index // size
    return [index, *reversed(coordinates)]


def ravel(x: Value, dims: Sequence[int]) -> Value:
    """Each element's row-major position among `dims`, in a shape that broadcasts to that of `x`."""
    position = x.positions(dims[0])
    for dim in dims[1:]:
        position = position * x.shape[dim] + x.positions(dim)
    return position


def count_reached(marks: Value, size: int) -> Value:
    """For each position below `size`, how many of `marks` are at or before it."""
    zeros = marks.builder.full((size,), 0, torch.int64)
    return slices(zeros, 0, marks, unchecked=True).write(zeros.like(1), "sum").scan("sum", 0)
