"""Arrays that lie on a mesh."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vmesh import _front_end, _native
from vmesh._dense import (
    Dense,
    DLPackArray,
    Element,
    Host,
    describe,
    find_gpu,
    import_dlpack,
    to_host,
    view_host,
)
from vmesh._layout import ArrayType, Layout, get_layout
from vmesh._mesh import Mesh
from vmesh._placement import Placement, Replicate, check_placements
from vmesh._world import get_gpu

CUDA_ALIGNMENT = 16
# DLPack's name for it. The owner makes it wait for the array's values, and a call starts after it.
_DEFAULT_STREAM = 1


class ShardedArray:
    """A global array, of which each rank of a mesh holds a shard.

    A dense array that comes out is a numpy.ndarray. Where NumPy cannot hold it (bf16, or a GPU's
    memory) it is another object with `shape`, `__dlpack__` and `__array__`. So torch.from_dlpack
    takes both. A dense array that goes in is a numpy.ndarray, or anything with `__dlpack__`.
    """

    __slots__ = ("__weakref__", "_layout", "_shards")

    def __init__(self, layout: Layout, shards: _native.Array) -> None:
        """Not for users, who have from_global and from_local."""
        self._layout = layout
        self._shards = shards

    @staticmethod
    def from_global(array: Any, mesh: Mesh, placements: Iterable[Placement]) -> ShardedArray:
        """Copies each rank's part of a dense array."""
        host = to_host(array.full() if isinstance(array, ShardedArray) else array)
        return cut_global(host, choose_layout(mesh, host.bits.shape, host.element, placements))

    @staticmethod
    def from_local(
        shards: Sequence[Any], mesh: Mesh, placements: Iterable[Placement], shape: Sequence[int]
    ) -> ShardedArray:
        """Joins a shard for each of `mesh.local_ranks` into an array of the global `shape`.

        A shard that is contiguous, writable and needs no padding is adopted, and not copied.
        """
        _check_mesh(mesh)
        if len(shards) != len(mesh.local_ranks):
            raise ValueError(
                f"this process holds {len(mesh.local_ranks)} rank(s) of {mesh}, and needs a shard "
                f"for each, but got {len(shards)}"
            )
        if mesh.device == "cuda" and (adopted := _adopt_from_gpus(shards, mesh, placements, shape)):
            return adopted
        hosts = [to_host(shard) for shard in shards]
        layout = choose_layout(mesh, shape, hosts[0].element, placements)
        buffers = [
            _pad(host, layout, rank) for rank, host in zip(mesh.local_ranks, hosts, strict=True)
        ]
        return ShardedArray._of_buffers(layout, buffers)

    @staticmethod
    def _of_buffers(layout: Layout, buffers: list[NDArray[Any]]) -> ShardedArray:
        if layout.mesh.device == "cpu":
            return adopt(layout, [buffer.ctypes.data for buffer in buffers], buffers)
        return _fill(layout, buffers)

    @property
    def mesh(self) -> Mesh:
        return self._layout.mesh

    @property
    def type(self) -> ArrayType:
        return self._layout.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def placements(self) -> tuple[Placement, ...]:
        return self.type.placements

    def full(self) -> Dense:
        """A copy of the global array on the host, with partial values combined."""
        element = self._layout.element
        bits = np.empty(self.shape, element.storage)
        self._shards.assemble(bits)
        return Host(bits, element).export()

    def to_local(self, rank: int | None = None) -> Dense:
        """A writable view of a rank's real elements. A process's only rank need not be named.

        On an emulated device it is a copy.
        """
        rank = self._choose_rank(rank)
        layout, shape = self._layout, self._layout.local_shape(rank)
        if self.mesh.device != "cuda":
            real: Any = (*map(slice, shape), ...)
            return Host(self._read_buffer(rank)[real], layout.element).export()
        view = _native.view_as_dlpack(
            self._shards.address(rank),
            shape,
            _dense_strides(layout.padded),
            layout.element.format,
            self._shards,
            get_gpu(self.mesh, rank),
        )
        return DLPackArray(view, shape, self.dtype)

    def local_slices(self, rank: int) -> tuple[slice, ...]:
        """The part of the global array that a rank holds."""
        return self._layout.slices(rank)

    def copy(self) -> ShardedArray:
        """The same shards in new memory."""
        layout = self._layout
        copy = ShardedArray(layout, _native.Array.allocate(layout.world, layout.native))
        copy._assign(self)
        return copy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("joining shards makes a copy; to_local() gives a view of one")
        return np.asarray(self.full(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        buffers = [self._read_buffer(rank) for rank in self.mesh.local_ranks]
        return _restore, (self.mesh, self.type, buffers)

    def __repr__(self) -> str:
        head = f"{describe(self.shape, self.dtype)}, {self.mesh}, {list(self.placements)}"
        return "\n  ".join([f"ShardedArray({head})", *self._layout.describe_shards()])

    def _assign(self, other: ShardedArray) -> None:
        """Copies the shards of an array of the same type into this one's memory."""
        self._shards.assign(other._shards)

    def _choose_rank(self, rank: int | None) -> int:
        local = self.mesh.local_ranks
        if rank is None and len(local) == 1:
            return local[0]
        if rank is None or operator.index(rank) not in local:
            held = f"the ranks {local[0]} to {local[-1]}" if local[1:] else f"only rank {local[0]}"
            raise ValueError(f"this process holds {held}; pass one of them, and not {rank}")
        return rank

    def _read_buffer(self, rank: int) -> NDArray[Any]:
        """A rank's padded buffer on the host: a view if it lies there, and otherwise a copy."""
        layout = self._layout
        if self.mesh.device == "cpu":
            address = self._shards.address(rank)
            return view_host(address, layout.padded, layout.element, self._shards)
        buffer = np.empty(layout.padded, layout.element.storage)
        self._shards.read_shard(rank, buffer)
        return buffer


def distribute(array: Any, mesh: Mesh, placements: Any) -> Any:
    """Copies a global array onto a mesh. A torch.Tensor gives a tensor, a tree of those a tree, and
    any other array a ShardedArray.
    """
    torch = sys.modules.get("torch")
    is_array = isinstance(array, ShardedArray | np.generic) or hasattr(type(array), "__dlpack__")
    if torch is not None and (isinstance(array, torch.Tensor) or not is_array):
        return _front_end.distribute(array, mesh, placements)
    return ShardedArray.from_global(array, mesh, placements)


def cut_global(host: Host, layout: Layout) -> ShardedArray:
    shards = _native.Array.allocate(layout.world, layout.native)
    shards.distribute(np.require(host.bits, requirements=["C", "A"]))
    return ShardedArray(layout, shards)


def borrow_global(host: Host, layout: Layout) -> ShardedArray:
    """Shares the array's memory if it can. Ranks may then share it too, so none may write it."""
    if layout.offsets_in_global is None:
        return cut_global(host, layout)
    bits = np.require(host.bits, requirements=["C", "A"])
    return borrow_memory(bits.ctypes.data, bits, layout)


def borrow_memory(start: int, owner: object, layout: Layout) -> ShardedArray:
    """For an aligned, row-major global array, and a layout that has `offsets_in_global`."""
    return adopt(layout, [start + offset for offset in layout.offsets_in_global or ()], owner)


def borrow_from_gpu(array: Any, layout: Layout) -> ShardedArray | None:
    """Shares a global array's memory, if this process's only rank wants all of it where it lies."""
    mesh = layout.mesh
    if mesh.device != "cuda" or len(mesh.local_ranks) > 1:
        return None
    is_whole = mesh.size == 1 or all(isinstance(p, Replicate) for p in layout.type.placements)
    if not is_whole or find_gpu(array) != get_gpu(mesh, mesh.local_ranks[0]):
        return None
    imported, element = import_dlpack(array, stream=_DEFAULT_STREAM)
    if element is not layout.element or not _kernels_can_read(imported, layout):
        return None
    return adopt(layout, [imported.address], imported)


def _check_mesh(mesh: Mesh) -> None:
    if not isinstance(mesh, Mesh):
        raise TypeError(f"expected a vmesh.Mesh, but got {type(mesh).__name__}")


def choose_layout(
    mesh: Mesh, shape: Sequence[int], element: Element, placements: Iterable[Placement]
) -> Layout:
    _check_mesh(mesh)
    checked = check_placements(placements, mesh.shape, len(shape))
    return get_layout(mesh, ArrayType(tuple(map(operator.index, shape)), element.name, checked))


def adopt(layout: Layout, addresses: list[int], owner: object) -> ShardedArray:
    return ShardedArray(layout, _native.Array.adopt(layout.world, layout.native, addresses, owner))


def _fill(layout: Layout, buffers: Iterable[NDArray[Any]]) -> ShardedArray:
    shards = _native.Array.allocate(layout.world, layout.native)
    for rank, buffer in zip(layout.mesh.local_ranks, buffers, strict=True):
        shards.write_shard(rank, buffer)
    return ShardedArray(layout, shards)


def _restore(mesh: Mesh, type: ArrayType, buffers: list[NDArray[Any]]) -> ShardedArray:
    return _fill(get_layout(mesh, type), buffers)


def _check_shard(shape: Sequence[int], element: Element, layout: Layout, rank: int) -> None:
    expected = layout.local_shape(rank)
    if tuple(shape) != expected or element is not layout.element:
        raise ValueError(
            f"of {layout.type}, rank {rank} holds {describe(expected, layout.type.dtype)}, but its "
            f"shard is {describe(shape, element.name)}; dims are cut as torch.chunk does"
        )


def _pad(host: Host, layout: Layout, rank: int) -> NDArray[Any]:
    """The shard itself, if it can serve as the rank's buffer."""
    _check_shard(host.bits.shape, host.element, layout, rank)
    if host.bits.shape == layout.padded:
        return np.require(host.bits, requirements=["C", "A", "W"])
    buffer = np.zeros(layout.padded, layout.element.storage)
    buffer[tuple(map(slice, host.bits.shape))] = host.bits
    return buffer


def _dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for dim in reversed(range(len(shape) - 1)):
        strides[dim] = strides[dim + 1] * shape[dim + 1]
    return strides


def _kernels_can_read(shard: _native.Imported, layout: Layout) -> bool:
    """Whether memory on a GPU can serve as a rank's buffer."""
    steps = zip(shard.shape, shard.strides, _dense_strides(shard.shape), strict=True)
    return (
        tuple(shard.shape) == layout.padded
        and all(size == 1 or stride == dense for size, stride, dense in steps)
        and shard.address != 0
        and shard.address % CUDA_ALIGNMENT == 0
    )


def _adopt_from_gpus(
    shards: Sequence[Any], mesh: Mesh, placements: Iterable[Placement], shape: Sequence[int]
) -> ShardedArray | None:
    """None unless every shard can serve as its rank's buffer. They then go through the host."""
    if [find_gpu(shard) for shard in shards] != [get_gpu(mesh, rank) for rank in mesh.local_ranks]:
        return None
    imports = [import_dlpack(shard, stream=_DEFAULT_STREAM) for shard in shards]
    layout = choose_layout(mesh, shape, imports[0][1], placements)
    for rank, (shard, element) in zip(mesh.local_ranks, imports, strict=True):
        _check_shard(shard.shape, element, layout, rank)
        if not (shard.is_writable and _kernels_can_read(shard, layout)):
            return None
    return adopt(layout, [shard.address for shard, _ in imports], imports)
