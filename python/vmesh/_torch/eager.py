"""Runs one ATen op on sharded tensors, outside any compiled function."""

from typing import Any

import torch
from torch import Tensor

from vmesh._array import ShardedArray
from vmesh._placement import Partial, Placement, Placements, Replicate
from vmesh._torch.capture import scalars
from vmesh._torch.capture.placing import constrain
from vmesh._torch.capture.trace import current_trace
from vmesh._torch.graph.aliasing import SAME_VALUE, View, functional_variant
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.jit import Jitted
from vmesh._torch.location import refusal
from vmesh._torch.private import (
    OpOverload,
    can_decompose,
    return_and_correct_aliasing,
    run_composite,
    schema_of,
)
from vmesh._torch.tensors import boundary
from vmesh._torch.tensors.boundary import OnMesh

aten = torch.ops.aten

# These take only a shape from their tensor, so nothing else would give their result a placement.
_FACTORIES = frozenset(
    getattr(aten, name)
    for name in (
        *("empty_like", "zeros_like", "ones_like", "full_like"),
        *("rand_like", "randn_like", "randint_like"),
        *("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"),
    )
)


def dispatch(op: OpOverload, args: Any, kwargs: Any) -> Any:
    # Under inference_mode these come whole, and their schemas do not say if they copy.
    if op.is_view and can_decompose(op):
        return op.decompose(*args, **kwargs)
    if op.is_view and torch.is_inference_mode_enabled() and not args[0].is_inference():
        # A view shares its base's count of versions, which an inference tensor does not have.
        with torch.inference_mode(False):
            return _view(op, args, kwargs)
    if op.is_view:
        return _view(op, args, kwargs)
    if torch.Tag.inplace_view in op.tags:
        return _restride(op, args, kwargs)
    if torch.Tag.data_dependent_output in op.tags:
        return op(*map_leaves(gather, OnMesh, args), **kwargs)
    if op is aten._to_copy.default and _leaves_gpu(args[0], kwargs.get("device")):
        return op(gather(args[0]), **kwargs)
    if op.overloadpacket in _FACTORIES and _leaves_gpu(args[0], kwargs.get("device")):
        like = torch.empty(args[0].shape, dtype=args[0].dtype, device="meta")
        return op(like, *args[1:], **kwargs)
    with torch.no_grad():
        if schema_of(op).name.startswith("aten::_foreach_"):
            return run_composite(op, args, kwargs)
        if op.overloadpacket in _FACTORIES:
            return _make_like(op, _factory_placements(op, args), *args, **kwargs)
        # An optimiser gives these a new number at every step.
        if scalars.is_arithmetic(op.overloadpacket.__name__) and leaves(float, (args, kwargs)):
            return _run_scaled(op, *args, **kwargs)
        return _run(op, *args, **kwargs)


def _leaves_gpu(tensor: Tensor, device: torch.device | None) -> bool:
    if not tensor.is_cuda or device is None:
        return False
    return device.type == "cpu" or device.index not in (None, tensor.device.index)


def array_of(tensor: OnMesh) -> ShardedArray:
    """The tensor's own array, or for a view, a copy of its elements."""
    if tensor._views:
        with torch.no_grad():
            tensor = _run(aten.clone.default, tensor)
    return tensor._storage.array


def gather(tensor: OnMesh) -> Tensor:
    return boundary.gather(array_of(tensor))


def placements_of(tensor: OnMesh) -> Placements:
    """A view's are those that its elements would take."""
    if not tensor._views:
        return tensor._storage.layout.placements or ()
    with torch.no_grad():
        recording, _ = _run.lookup((aten.clone.default, tensor), {})
    return recording.program.compiled.result_types[0].placements


def _apply(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    return op(*args, **kwargs)


def _apply_like(op: OpOverload, placements: Placements, /, *args: Any, **kwargs: Any) -> Tensor:
    trace = current_trace()
    assert trace
    return constrain(trace, op(*args, **kwargs), placements)


_run, _make_like = (Jitted(x, is_pure=True, capacity=4096) for x in (_apply, _apply_like))
_run_scaled = Jitted(_apply, is_pure=True, takes_floats=True, capacity=4096)


def _factory_placements(op: OpOverload, args: Any) -> Placements:
    is_same_shape = schema_of(op).name.endswith("_like") or tuple(args[1]) == args[0].shape

    def kept(placement: Placement) -> Placement:
        return placement if is_same_shape and not isinstance(placement, Partial) else Replicate()

    return tuple(map(kept, placements_of(args[0])))


def _view(op: OpOverload, args: Any, kwargs: Any) -> Any:
    """A view computes nothing. The programs that use it take it from the array."""
    base: OnMesh = args[0]
    if op in SAME_VALUE:
        return OnMesh.wrap(base._storage, base._views, base)
    meta = torch.empty(0, dtype=base.dtype, device="meta")
    meta.set_(meta.untyped_storage(), base.storage_offset(), base.shape, base.stride())
    if op is aten.as_strided.default:
        meta.untyped_storage().resize_(
            torch.Size(base._storage.layout.shape).numel() * meta.itemsize
        )
        like = op(meta, *args[1:], **kwargs)
        geometry = (tuple(like.shape), like.stride(), like.storage_offset())
        return OnMesh.wrap(base._storage, (View(op, geometry),), like)
    # A computed tensor is contiguous here, though PyTorch's might have been permuted.
    likes = meta.reshape(args[1]) if op is aten.view.default else op(meta, *args[1:], **kwargs)
    if isinstance(likes, Tensor):
        return OnMesh.wrap(base._storage, (*base._views, View.of(op, args, kwargs)), likes)
    return [
        OnMesh.wrap(base._storage, (*base._views, View.of(op, args, kwargs, piece)), like)
        for piece, like in enumerate(likes)
    ]


def _restride(op: OpOverload, args: Any, kwargs: Any) -> Any:
    variant = functional_variant(op)
    if variant is None or not variant.is_view:
        raise refusal(f"{op} would give a sharded tensor other memory; make a new tensor")
    args[0]._views = _view(variant, args, kwargs)._views
    return return_and_correct_aliasing(op, args, kwargs, args[0])  # type: ignore[no-untyped-call]
