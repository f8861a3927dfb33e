"""How tensors cross into a compiled program and out of it.

This is the one place that knows the kinds of tensor. A plain tensor is its own memory. A sharded
tensor is a chain of views of a Storage. A DTensor is its own memory too, on a mesh of processes.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._subclasses.fake_tensor import FakeTensor

from vmesh._array import ShardedArray
from vmesh._mesh import Mesh
from vmesh._placement import Placement
from vmesh._torch import dtensor
from vmesh._torch.aliasing import View
from vmesh._torch.location import refusal
from vmesh._torch.recorder import stale_tensor


@dataclass(frozen=True, eq=False)
class Layout:
    """The type of an array. Equal ones are made once, below, so a lookup is cheap."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    #: A plain tensor has neither.
    mesh: Mesh | None
    placements: tuple[Placement, ...] | None
    #: Of a plain tensor.
    is_on_gpu: bool = False


@functools.cache
def layout(
    shape: tuple[int, ...], dtype: torch.dtype, mesh: Mesh, placements: tuple[Placement, ...]
) -> Layout:
    return Layout(tuple(shape), dtype, mesh, placements)


@functools.cache
def plain_layout(shape: tuple[int, ...], dtype: torch.dtype, is_on_gpu: bool) -> Layout:
    return Layout(tuple(shape), dtype, None, None, is_on_gpu)


@dataclass(eq=False)
class Storage:
    """The memory that a sharded tensor shares with its views. A write may replace the array."""

    array: ShardedArray
    layout: Layout


_CPU, _CUDA = torch.device("cpu"), torch.device("cuda")


class OnMesh(Tensor):
    """The data of a ShardedTensor, whose behaviour is built on the layers above this one."""

    _storage: Storage
    _views: tuple[View, ...]

    #: The class that `wrap` makes.
    concrete: type[OnMesh]

    @staticmethod
    def wrap(storage: Storage, views: tuple[View, ...] = (), like: Tensor | None = None) -> OnMesh:
        """`like` has the shape and the strides that the views lead to."""
        kind = storage.layout
        device = _CUDA if kind.mesh and kind.mesh.device == "cuda" else _CPU
        if like is None:
            tensor = Tensor._make_wrapper_subclass(
                OnMesh.concrete, kind.shape, dtype=kind.dtype, device=device
            )
        else:
            tensor = Tensor._make_wrapper_subclass(
                OnMesh.concrete,
                like.shape,
                like.stride(),
                like.storage_offset(),
                dtype=like.dtype,
                device=device,
            )
        tensor._storage, tensor._views = storage, views
        return tensor


def layers(tensor: Tensor) -> list[Tensor]:
    """A tensor, what torch.func has wrapped in it, and so on inwards."""
    found = [tensor]
    while _functorch.is_functorch_wrapped_tensor(found[-1]):
        found.append(_functorch.get_unwrapped(found[-1]))
    return found


def needs_gradient(tensor: Tensor, level: float = float("inf")) -> bool:
    """Whether autograd tracks it, or a torch.func transform of at most this level."""
    return any(x.requires_grad and _functorch.maybe_get_level(x) <= level for x in layers(tensor))


def memory_of(tensor: Tensor) -> tuple[object, Layout, tuple[View, ...]]:
    """What `tensor` shares with its aliases, the type of that, and its views of it."""
    if isinstance(tensor, OnMesh):
        return tensor._storage, tensor._storage.layout, tensor._views
    *wrappers, base = layers(tensor)
    if isinstance(base, OnMesh):
        if any(map(_functorch.is_batchedtensor, wrappers)):
            raise refusal("torch.vmap has mapped a sharded tensor; use vmesh.vmap in its place")
        return memory_of(base)
    if isinstance(base, FakeTensor):
        raise stale_tensor()
    if dtensor.is_dtensor(base):
        if any(map(_functorch.is_batchedtensor, wrappers)):
            raise refusal("torch.vmap has mapped a DTensor; use vmesh.vmap in its place")
        return base, layout(base.shape, base.dtype, *dtensor.lie_of(base)), ()
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise refusal("vmesh takes only dense tensors; convert this one, as with .to_dense()")
    return tensor, plain_layout(tensor.shape, tensor.dtype, tensor.is_cuda), ()


def unwrap(tensor: Tensor) -> Any:
    """The argument that a compiled program takes for the memory of `tensor`."""
    if isinstance(tensor, OnMesh):
        return tensor._storage.array
    if tensor.is_meta:
        raise refusal(
            "the function reads a tensor on the meta device, which holds no data; fill the module "
            "with vmesh.distribute_module, or give its weights to torch.func.functional_call"
        )
    if dtensor.is_dtensor(tensor):
        return dtensor.to_array(tensor)
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def wrap(array: ShardedArray, kind: Layout) -> Tensor:
    """The tensor for a result. It is a plain one if `kind` has no mesh."""
    if kind.mesh and kind.mesh._wire:
        return dtensor.from_array(array)
    if kind.mesh:
        return OnMesh.wrap(Storage(array, kind))
    return _to_plain(array)


def _to_plain(array: ShardedArray) -> Tensor:
    return torch.from_dlpack(array.full() if array.mesh.shape else array.to_local(0))


def store(tensor: Tensor, array: ShardedArray) -> None:
    """Makes `array` the contents of the memory of `tensor`."""
    if isinstance(tensor, OnMesh):
        tensor._storage.array = array
        torch.autograd.graph.increment_version(tensor)
    elif dtensor.is_dtensor(tensor):
        dtensor.store(tensor, array)
    else:
        tensor.detach().copy_(_to_plain(array))


def snapshot(tensor: Tensor) -> Tensor:
    """A copy that `memory_of` describes as it does `tensor`."""
    if isinstance(tensor, OnMesh):
        storage = Storage(tensor._storage.array.copy(), tensor._storage.layout)
        return OnMesh.wrap(storage, tensor._views, tensor)
    return tensor.detach().clone()
