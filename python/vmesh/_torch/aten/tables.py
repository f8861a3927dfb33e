"""Gathers and scatters, on the factors of their dims."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from vmesh._torch.aten import factors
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
        fine = self._unmerged()
        text = f"gather {fine._text}"
        return fine.table.derive(text, fine.shape, *fine.coordinates).reshape(self.shape)

    def write(self, updates: Value, combiner: str = "") -> Value:
        """The new table. `updates` broadcast, and without a combiner the last one wins."""
        if 0 in self.shape:
            return self.table
        updates = updates.expand(self.shape)
        fine = self._unmerged(updates)
        updates = updates.reshape(fine.shape)
        text = f"scatter {combiner} {updates} into {fine._text}"
        result = updates.derive(text, fine.table.shape, fine.table, *fine.coordinates)
        return result.reshape(self.table.shape)

    @property
    def _text(self) -> str:
        return (
            f"{self.table}[{commas(self.coordinates)}] table_dims = {format_dims(self.table_dims)} "
            f"index_dims = {format_dims(self.index_dims)}{' {unchecked}' * self.unchecked}"
        )

    def _unmerged(self, *updates: Value) -> "Access":
        shape = self.shape
        uses: list[tuple[Value, Sequence[int | None]]] = [(self.table, self.table_dims)]
        uses += [(x, self.index_dims) for x in self.coordinates]
        uses += [(x, range(len(shape))) for x in updates]
        known = [dict(zip(dims, x.factors, strict=True)) for x, dims in uses if x.splat is None]
        common = factors.limit(
            [
                factors.agree(size, (parts[dim] for parts in known if dim in parts))
                for dim, size in enumerate(shape)
            ]
        )
        table_shape: list[int] = []
        table_dims: list[int | None] = []
        for size, dim in zip(self.table.shape, self.table_dims, strict=True):
            table_shape += [size] if dim is None else common[dim]
            table_dims += [None] if dim is None else factors.positions(common, [dim])
        index_shape = factors.flatten(common[dim] for dim in self.index_dims)
        return replace(
            self,
            table=self.table.reshape(table_shape),
            coordinates=[x.reshape(index_shape) for x in self.coordinates],
            table_dims=table_dims,
            index_dims=factors.positions(common, self.index_dims),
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


def flip(x: Value, dim: int) -> Value:
    size = x.shape[dim]
    return (
        slices(x, dim, size - 1 - x.builder.arange(size), unchecked=True).read() if size > 1 else x
    )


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
