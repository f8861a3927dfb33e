"""How tensors cross into a compiled program and out of it.

This is the one place that knows the kinds of tensor. A plain tensor is its own memory. A sharded
tensor is a chain of views of a Storage. A DTensor is its own memory too, on a mesh of processes.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vmesh._array import ShardedArray
from vmesh._errors import CompileError
from vmesh._mesh import Mesh
from vmesh._placement import Placement
from vmesh._torch.graph.aliasing import View
from vmesh._torch.location import refusal
from vmesh._torch.private import (
    PARAMETER_MARK,
    FakeTensor,
    are_transforms_active,
    get_unwrapped,
    is_batchedtensor,
    is_functorch_wrapped_tensor,
    make_wrapper_subclass,
    maybe_get_level,
    set_data_access_error,
    storage_address,
)
from vmesh._torch.tensors import dtensor, pieces
from vmesh._torch.tensors.dense import has_own_dispatch, order_in_memory, with_own_elements


@dataclass(frozen=True, eq=False)
class Layout:
    """The type of an array. Equal ones are made once, below, so a lookup is cheap."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    #: A plain tensor has neither.
    mesh: Mesh | None
    placements: tuple[Placement, ...] | None
    #: The number of a plain tensor's GPU.
    gpu: int | None = None
    #: Of a plain tensor that is not contiguous. They decide which ops give a view of it.
    strides: tuple[int, ...] | None = None


@functools.cache
def layout(
    shape: tuple[int, ...], dtype: torch.dtype, mesh: Mesh, placements: tuple[Placement, ...]
) -> Layout:
    return Layout(tuple(shape), dtype, mesh, placements)


@functools.cache
def plain_layout(
    shape: tuple[int, ...],
    dtype: torch.dtype,
    gpu: int | None,
    strides: tuple[int, ...] | None,
) -> Layout:
    return Layout(tuple(shape), dtype, None, None, gpu, strides)


#: What a tensor shares with its aliases, the type of that, and its views of it.
Memory = tuple[object, Layout, tuple[View, ...]]

_versions = itertools.count()


@dataclass(eq=False)
class Storage:
    """The memory that a sharded tensor shares with its views. A write may replace the array."""

    #: Or what makes the array, when its values are first needed.
    source: ShardedArray | Callable[[], ShardedArray]
    layout: Layout
    #: Whether the user may hold a view of a shard, so that the array must stay.
    is_exposed: bool = False
    #: No other storage has it, and each write gives another.
    version: int = dataclasses.field(default_factory=_versions.__next__)

    @property
    def array(self) -> ShardedArray:
        if not isinstance(self.source, ShardedArray):
            self.source = self.source()
        return self.source


NO_RAW_ACCESS = "a sharded tensor is in several pieces; use .full_tensor() or .to_local()"
_PLAIN = (Tensor, torch.nn.Parameter)
_OWN_ATTRIBUTES = frozenset(("_storage", "_views", PARAMETER_MARK))


class OnMesh(Tensor):
    """The data of a ShardedTensor, whose behaviour is built on the layers above this one."""

    _storage: Storage
    _views: tuple[View, ...]

    #: The classes that `wrap` makes.
    on_cpu: type[OnMesh]
    on_gpu: type[OnMesh]

    @staticmethod
    def wrap(storage: Storage, views: tuple[View, ...] = (), like: Tensor | None = None) -> OnMesh:
        """`like` has the shape and the strides that the views lead to."""
        kind = storage.layout
        assert kind.mesh
        device = pieces.device_of(kind.mesh)
        cls = OnMesh.on_cpu if kind.mesh.device == "cpu" else OnMesh.on_gpu
        if like is None:
            tensor = make_wrapper_subclass(cls, kind.shape, dtype=kind.dtype, device=device)
        else:
            tensor = make_wrapper_subclass(
                cls,
                like.shape,
                like.stride(),
                like.storage_offset(),
                dtype=like.dtype,
                device=device,
            )
        # It has no memory of its own, and C++ code would read at address zero.
        set_data_access_error(storage_address(tensor), NO_RAW_ACCESS)
        tensor._storage, tensor._views = storage, views
        return tensor


def layers(tensor: Tensor) -> list[Tensor]:
    """A tensor, what torch.func has wrapped in it, and so on inwards."""
    found = [tensor]
    while is_functorch_wrapped_tensor(found[-1]):
        found.append(get_unwrapped(found[-1]))
    return found


def is_bare(tensor: Tensor) -> bool:
    """Whether it has no attributes or methods of its own, which a fake tensor would lack."""
    if type(tensor) in (Tensor, OnMesh.on_cpu, OnMesh.on_gpu, torch.nn.Parameter):
        return _OWN_ATTRIBUTES.issuperset(tensor.__dict__)
    return type(tensor) is FakeTensor or dtensor.is_dtensor(tensor)


def is_sharded(value: Any) -> bool:
    return isinstance(value, OnMesh) or dtensor.is_dtensor(value)


def needs_gradient(tensor: Tensor, level: float = float("inf")) -> bool:
    """Whether autograd tracks it, or a torch.func transform of at most this level."""
    return any(x.requires_grad and maybe_get_level(x) <= level for x in layers(tensor))


def memory_of(tensor: Tensor) -> Memory:
    if isinstance(tensor, OnMesh):
        return tensor._storage, tensor._storage.layout, tensor._views
    is_usual = type(tensor) in _PLAIN and not is_functorch_wrapped_tensor(tensor)
    if not is_usual and (found := _memory_within(tensor)):
        return found
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise refusal("vmesh takes only dense tensors; convert this one, as with .to_dense()")
    strides = None if tensor.is_contiguous() else tensor.stride()
    gpu = tensor.get_device() if tensor.is_cuda else None
    return tensor, plain_layout(tensor.shape, tensor.dtype, gpu, strides), ()


def _memory_within(tensor: Tensor) -> Memory | None:
    """For a subclass, or what torch.func has wrapped. It is None if that is its own memory."""
    *wrappers, base = layers(tensor)
    is_mapped = any(map(is_batchedtensor, wrappers))
    if is_mapped and is_sharded(base):
        raise refusal("torch.vmap has mapped a sharded tensor; use vmesh.vmap in its place")
    if isinstance(base, OnMesh):
        return memory_of(base)
    if isinstance(base, FakeTensor):
        raise stale_tensor()
    if dtensor.is_dtensor(base):
        return base, layout(base.shape, base.dtype, *dtensor.lie_of(base)), ()
    if type(base) is dtensor.Replaced:
        raise refusal(
            "distribute_module has replaced this parameter; take it from the module again"
        )
    if dtensor.is_pending(base):
        return memory_of(base.trigger_wait())  # type: ignore[attr-defined]
    if has_own_dispatch(base) and not base.is_nested:
        raise refusal(
            f"vmesh cannot read a {type(base).__name__}, which gives ops a meaning of its own; "
            "pass the plain tensors that it holds"
        )
    return None


def describe(tensors: Iterable[Tensor]) -> tuple[tuple[Any, ...], ...]:
    """All that a program assumes of its inputs, which of them share memory included."""
    seen: dict[int, int] = {}
    description = []
    is_transformed = are_transforms_active()
    for tensor in tensors:
        memory, layout, views = memory_of(tensor)
        gradient = needs_gradient(tensor) if is_transformed else tensor.requires_grad
        description.append((layout, views, gradient, seen.setdefault(id(memory), len(seen))))
    return tuple(description)


def describe_but_shape(tensors: Iterable[Tensor]) -> tuple[tuple[Any, ...], ...]:
    return tuple(map(without_shape, describe(tensors)))


def without_shape(description: tuple[Any, ...]) -> tuple[Any, ...]:
    """Of one tensor, which is copied if it is not contiguous."""
    kind, *rest = description
    empty = (0,) * len(kind.shape)
    if kind.mesh:
        return layout(empty, kind.dtype, kind.mesh, kind.placements), *rest
    return plain_layout(empty, kind.dtype, kind.gpu, order_in_memory(kind.strides)), *rest


def difference(now: tuple[Any, ...], before: tuple[Any, ...]) -> str:
    """How one tensor's description has changed."""
    for field in dataclasses.fields(Layout):
        new, old = (getattr(x[0], field.name) for x in (now, before))
        if new != old:
            return f"{field.name} {new}, and had {old}"
    if now[2] != before[2]:
        return f"requires_grad={now[2]}"
    return "other views of its memory, or other tensors that share that"


def unwrap(tensor: Tensor, order: tuple[int, ...] | None = None) -> Any:
    """The argument that a compiled program takes for the memory of `tensor`. That of a plain one
    may have its dims in another `order`.
    """
    if isinstance(tensor, OnMesh):
        return tensor._storage.array
    if dtensor.is_dtensor(tensor):
        return dtensor.to_array(tensor)
    if dtensor.is_pending(tensor):
        tensor = tensor.trigger_wait()  # type: ignore[attr-defined]
    return with_own_elements(_in_order(tensor, order) if order else tensor)


def may_write_directly(tensor: Tensor, memory: Tensor) -> bool:
    """Whether a program may write to `memory`, which `unwrap` gave for a plain tensor."""
    is_writable = torch.is_inference_mode_enabled() or not tensor.is_inference()
    return is_writable and type(tensor) in _PLAIN and memory.data_ptr() == tensor.data_ptr()


def _in_order(tensor: Tensor, order: tuple[int, ...] | None) -> Tensor:
    return tensor.detach().permute(order) if order else tensor.detach()


def wrap(array: ShardedArray, kind: Layout) -> Tensor:
    """The tensor for a result. It is a plain one if `kind` has no mesh."""
    if kind.mesh and kind.mesh._wire:
        return dtensor.from_array(array)
    if kind.mesh:
        return OnMesh.wrap(Storage(array, kind))
    return _to_plain(array)


def _to_plain(array: ShardedArray) -> Tensor:
    return gather(array) if array.mesh.shape else torch.from_dlpack(array.to_local(0))


def gather(array: ShardedArray) -> Tensor:
    """A plain copy of the whole, on the mesh's device."""
    return pieces.join(array) if array.mesh.device == "cuda" else torch.from_dlpack(array.full())


def store(tensor: Tensor, array: ShardedArray, order: tuple[int, ...] | None = None) -> None:
    """Makes `array` the contents of the memory of `tensor`."""
    if isinstance(tensor, OnMesh):
        storage = tensor._storage
        storage.version = next(_versions)
        if storage.is_exposed and array is not storage.array:
            storage.array._assign(array)
        else:
            storage.source = array
        torch.autograd.graph.increment_version(tensor)
    elif dtensor.is_dtensor(tensor):
        dtensor.store(tensor, array)
    else:
        _in_order(tensor, order).copy_(_to_plain(array))


def set_data(tensor: Tensor, data: Tensor) -> None:
    """Gives `tensor` the memory of `data`, or if only one of them is sharded, a copy of it."""
    if dtensor.is_dtensor(tensor):
        # Its own `.data =` leaves the shard as it was.
        with torch.no_grad():
            tensor.copy_(data)
    elif isinstance(data, OnMesh) and not isinstance(tensor, OnMesh):
        tensor.data = data.full_tensor()  # type: ignore[attr-defined]
    else:
        tensor.data = data


def is_exposed(tensor: Tensor) -> bool:
    """Whether a write must end in the very memory that it has now."""
    return tensor._storage.is_exposed if isinstance(tensor, OnMesh) else dtensor.is_dtensor(tensor)


def snapshot(tensor: Tensor) -> Tensor:
    """A copy that `memory_of` describes as it does `tensor`."""
    if isinstance(tensor, OnMesh):
        storage = Storage(tensor._storage.array.copy(), tensor._storage.layout)
        return OnMesh.wrap(storage, tensor._views, tensor)
    return tensor.detach().clone()


def stale_tensor() -> CompileError:
    return refusal(
        "this tensor was made while another call was traced, and holds no data; return tensors "
        "from a compiled function, and do not store them in an attribute, a list or a cache"
    )
