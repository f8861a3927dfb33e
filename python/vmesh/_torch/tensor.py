"""The tensor that lies on a mesh."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from vmesh._array import ShardedArray
from vmesh._mesh import Mesh
from vmesh._placement import (
    Partial,
    Placement,
    Replicate,
    Shard,
    check_placements,
    without_partials,
)
from vmesh._torch import eager, saving, trees
from vmesh._torch.capture.placing import checked, constrain
from vmesh._torch.capture.trace import current_trace, no_shards
from vmesh._torch.jit import Jitted
from vmesh._torch.location import refusal
from vmesh._torch.private import (
    DisableFuncTorch,
    DisableTorchFunction,
    DisableTorchFunctionSubclass,
    TensorBase,
    disabled_torch_function,
    pytree,
    with_python_dispatch,
)
from vmesh._torch.tensors import boundary, dtensor, pieces
from vmesh._torch.tensors.boundary import OnMesh

_DATA = vars(TensorBase)["data"]


class ShardedTensor(OnMesh):
    """A global tensor, of which each rank of a mesh holds a shard. Make one with vmesh.distribute.

    PyTorch's ops work on it, each as a compiled program of its own.
    """

    __torch_function__ = disabled_torch_function  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return eager.dispatch(op, args, kwargs or {})

    @property
    def mesh(self) -> Mesh:
        assert self._storage.layout.mesh
        return self._storage.layout.mesh

    @property
    def placements(self) -> tuple[Placement, ...]:
        return eager.placements_of(self)

    @property
    def data(self) -> Tensor:
        data: Tensor = _DATA.__get__(self)
        return data

    @data.setter
    def data(self, data: Tensor) -> None:
        """A plain tensor is copied to the mesh, where it lies as this one does."""
        if not current_trace() and isinstance(data, Tensor) and not isinstance(data, OnMesh):
            fits = [not isinstance(p, Shard) or p.dim < data.ndim for p in self.placements]
            kept = [p if fit else Replicate() for p, fit in zip(self.placements, fits, strict=True)]
            data = distribute(data.detach(), self.mesh, without_partials(kept))
        _DATA.__set__(self, data)
        if not current_trace():
            assert isinstance(data, OnMesh)
            self._storage, self._views = data._storage, data._views

    def full_tensor(self) -> Tensor:
        """A plain copy of the whole tensor."""
        if current_trace():
            return self.redistribute([Replicate()] * len(self.mesh.shape))
        if not (self.requires_grad and torch.is_grad_enabled()):
            return eager.gather(self)
        full: Tensor = _Gather.apply(self)
        return full

    def to_local(self, rank: int | None = None) -> Tensor:
        """A rank's shard. Unless this tensor is a view, writing to the shard changes the tensor."""
        if current_trace():
            raise no_shards()
        self._storage.is_exposed |= not self._views
        shard: Tensor = _Shard.apply(self, rank)
        return shard

    def redistribute(self, placements: Iterable[Placement]) -> Tensor:
        """The same values under other placements."""
        return redistribute(self, self.mesh, placements)

    def tolist(self) -> Any:
        return self.full_tensor().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        copy = self.full_tensor().cpu().numpy(force=force)
        # A write to it would not reach the tensor.
        copy.flags.writeable = False
        return copy

    # torch.tensor calls these for the items of a list, with dispatch switched off.
    def __float__(self) -> float:
        return float(self._as_number())

    def __int__(self) -> int:
        return int(self._as_number())

    def __index__(self) -> int:
        return self._as_number().__index__()

    def _as_number(self) -> Tensor:
        if trace := current_trace():
            return trace.stand_in(self)
        with with_python_dispatch():
            return eager.gather(self)

    def data_ptr(self) -> int:
        if sys._getframe(1).f_code is nn.RNNBase.flatten_parameters.__code__:
            # On a GPU it packs its weights for cuDNN, unless two of them have one address.
            return 0
        is_read = saving.is_saver(1) and not current_trace()
        return saving.in_one_piece(self).data_ptr() if is_read else super().data_ptr()

    def untyped_storage(self) -> torch.UntypedStorage:
        is_read = saving.is_saver(1) and not current_trace()
        return saving.in_one_piece(self).untyped_storage() if is_read else super().untyped_storage()

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        raise BufferError(boundary.NO_RAW_ACCESS)

    def _refuse_raw_access(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(boundary.NO_RAW_ACCESS)

    apply_ = map_ = map2_ = share_memory_ = _refuse_raw_access

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return _in_role_of(self, self.detach().clone())

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is saved as the plain tensor, which any mesh can load."""
        return _in_role_of(self, eager.gather(self)).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else object.__format__(self, spec)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        if current_trace():
            return f"ShardedTensor({list(self.shape)}, {self.dtype})"
        if not isinstance(self._storage.source, ShardedArray) and self._storage.layout.mesh:
            where = f"{self.mesh}, {list(self.placements)}"
            return f"ShardedTensor(zeros of {list(self.shape)}, {self.dtype}, {where})"
        return repr(eager.array_of(self)).replace("ShardedArray", "ShardedTensor", 1)


class _OnGpu(ShardedTensor):
    """Above the dispatcher, PyTorch gives some functions of a CUDA tensor ops that only its own
    kernels have. Each of those is traced whole.
    """

    @classmethod
    def __torch_function__(  # type: ignore[override]
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _FUSED_ON_GPUS and not current_trace():
            with DisableTorchFunctionSubclass():
                return _run_whole(function, *args, **kwargs or {})
        return disabled_torch_function(function, types, args, kwargs or {})


_FUSED_ON_GPUS = frozenset(
    (
        *(F.scaled_dot_product_attention, F.multi_head_attention_forward, F.ctc_loss),
        *(F.batch_norm, torch.batch_norm, F.instance_norm, torch.instance_norm, F.rms_norm),
        *(torch.rms_norm, F.grid_sample, F.affine_grid, torch.lstm, torch.gru, torch.rnn_tanh),
        *(torch.rnn_relu, torch.lstm_cell, torch.gru_cell),
    )
)
_run_whole = Jitted(lambda function, /, *args, **kwargs: function(*args, **kwargs), is_pure=True)
OnMesh.on_cpu, OnMesh.on_gpu = ShardedTensor, _OnGpu


def _check_set_data(keys: Any, tensor: Tensor, data: Tensor) -> bool:
    if isinstance(data, OnMesh) and not isinstance(tensor, OnMesh):
        raise refusal(
            "a plain tensor cannot take a sharded one's memory; assign its .full_tensor(), or "
            "distribute the module first"
        )
    return bool(_IS_COMPATIBLE.decompose(tensor, data))


# `plain.data = sharded` asks only this, and would leave a tensor with no memory. Only subclasses
# have the key.
_IS_COMPATIBLE = torch.ops.aten._has_compatible_shallow_copy_type.default
_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
_library.impl(_IS_COMPATIBLE, _check_set_data, "PythonTLSSnapshot", with_keyset=True)  # type: ignore[no-untyped-call]


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(tensor: ShardedTensor) -> Tensor:
        return eager.gather(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.mesh = inputs[0].mesh
        ctx.placements = without_partials(inputs[0].placements)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return redistribute(gradient, ctx.mesh, ctx.placements)


class _Shard(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: ShardedTensor, rank: int | None) -> Tensor:
        array = eager.array_of(tensor)
        shard = torch.from_dlpack(array.to_local(rank))
        ctx.type, ctx.mesh, ctx.slices = array.type, array.mesh, array.local_slices(rank or 0)
        return shard

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        if any(isinstance(p, Partial) for p in ctx.type.placements):
            raise refusal("one part of a partial value has no gradient; redistribute it first")
        whole = gradient.new_zeros(ctx.type.shape)
        whole[ctx.slices] = gradient
        return redistribute(whole, ctx.mesh, ctx.type.placements), None


def distribute(tensor: Tensor, mesh: Mesh, placements: Iterable[Placement]) -> Tensor:
    """A copy on the mesh, which is a leaf for autograd. A meta tensor gives zeros, which take no
    memory until their values are needed.
    """
    if current_trace():
        return redistribute(tensor, mesh, placements)
    if not isinstance(mesh, Mesh):
        raise TypeError(f"expected a vmesh.Mesh, but got {mesh!r}")
    wanted = check_placements(placements, mesh.shape, tensor.ndim)
    if tensor.is_meta:
        return _in_role_of(
            tensor, _lazy_zeros(boundary.layout(tensor.shape, tensor.dtype, mesh, wanted))
        )
    plain = eager.gather(tensor) if isinstance(tensor, OnMesh) else tensor
    if mesh._wire and plain.numel() and not dtensor.is_dtensor(plain):
        plain = dtensor.from_first_rank(plain, mesh)
    whole = boundary.unwrap(plain)
    if mesh.device == "cuda" and isinstance(whole, Tensor) and whole.is_cuda:
        array = pieces.cut(
            whole, pieces.layout_for(mesh, whole.shape, whole.dtype, wanted), copies=True
        )
    else:
        array = ShardedArray.from_global(whole, mesh, wanted)
    layout = boundary.layout(tensor.shape, tensor.dtype, mesh, wanted)
    return _in_role_of(tensor, boundary.wrap(array, layout))


def distribute_tree(tree: Any, mesh: Mesh, placements: Any) -> Any:
    """`placements` is one list for all the tensors, or a tree like this one that has a list for
    each. A tensor that stands in several places is copied once.
    """
    if isinstance(tree, Tensor):
        return distribute(tree, mesh, placements)
    plain, close = trees.opened(tree)
    paths, structure = pytree.tree_flatten_with_path(plain)
    if not any(isinstance(leaf, Tensor) for _, leaf in paths):
        return ShardedArray.from_global(tree, mesh, placements)
    _check_no_strays(placements, plain, "")
    copies: dict[object, Tensor] = {}

    def place(path: Any, leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        name = f"distribute: the tensor at {pytree.keystr(path)}"
        wanted = checked(_find_placements(placements, path, name), mesh.shape, leaf.ndim, name)
        if (id(leaf), wanted) not in copies:
            copies[id(leaf), wanted] = distribute(leaf, mesh, wanted)
        return copies[id(leaf), wanted]

    return close(pytree.tree_unflatten([place(*x) for x in paths], structure))


def _check_no_strays(placements: Any, tree: Any, path: str) -> None:
    """Placements for a tensor that is not there are a misspelt name, or those of another model."""
    if isinstance(placements, Mapping) and isinstance(tree, Mapping):
        keys, present = list(placements), set(tree)
    elif (
        isinstance(placements, list | tuple)
        and isinstance(tree, list | tuple)
        and not _is_list(placements)
    ):
        keys, present = list(range(len(placements))), set(range(len(tree)))
    else:
        return
    for key in keys:
        if key in present:
            _check_no_strays(placements[key], tree[key], f"{path}[{key!r}]")
        elif placements[key] is not None:
            raise refusal(f"distribute: there are placements at {path}[{key!r}], but no tensor")


def _is_list(placements: Any) -> bool:
    return isinstance(placements, list | tuple) and all(
        isinstance(x, Placement) for x in placements
    )


def _find_placements(placements: Any, path: Any, name: str) -> Any:
    """The first list of placements on the way serves all that is below it."""
    for key in path:
        if _is_list(placements):
            break
        try:
            is_object = not isinstance(placements, Mapping | Sequence)
            placements = getattr(placements, key.key) if is_object else key.get(placements)
        except (AttributeError, LookupError, TypeError):
            raise refusal(f"{name} has no placements; give one list, or a tree of lists") from None
    return placements


def redistribute(tensor: Tensor, mesh: Mesh, placements: Iterable[Placement]) -> Tensor:
    """The same values under these placements. Inside a compiled function it is a constraint."""
    trace = current_trace()
    if trace is None:
        wanted = checked(placements, mesh.shape, tensor.ndim, "redistribute")
        moved: Tensor = _redistribute(tensor, mesh, wanted)
        return moved
    trace.use_mesh(mesh)
    return constrain(trace, tensor, checked(placements, mesh.shape, tensor.ndim, "redistribute"))


_redistribute = Jitted(redistribute, is_pure=True)


@functools.partial(Jitted, is_pure=True)
def _zeros(shape: tuple[int, ...], dtype: torch.dtype, mesh: Mesh, placements: Any) -> Tensor:
    return redistribute(torch.zeros(shape, dtype=dtype), mesh, placements)


def _lazy_zeros(layout: boundary.Layout) -> Tensor:
    """A DTensor must have its memory from the start."""

    def make() -> Tensor:
        zeros: Tensor = _zeros(layout.shape, layout.dtype, layout.mesh, layout.placements)
        return zeros

    def make_array() -> ShardedArray:
        trace = current_trace()
        with (
            trace.suspended() if trace else contextlib.nullcontext(),
            DisableFuncTorch(),
            with_python_dispatch(),
        ):
            array: ShardedArray = boundary.unwrap(make())
            return array

    assert layout.mesh
    return make() if layout.mesh._wire else OnMesh.wrap(boundary.Storage(make_array, layout))


def _place_state(optimiser: torch.optim.Optimizer, *_: object) -> None:
    """State that was loaded from a file is plain, and is to lie as its weight does."""
    for weight, state in optimiser.state.items():
        if not boundary.is_sharded(weight):
            continue
        with DisableTorchFunction():
            plain = [
                x for x in state.items() if type(x[1]) is Tensor and x[1].shape == weight.shape
            ]
        for name, value in plain:
            if name != "step" and current_trace():
                state[name] = torch.zeros_like(weight, dtype=value.dtype).copy_(value)
            elif name != "step":
                layout = boundary.memory_of(weight)[1]
                assert layout.mesh
                state[name] = distribute(value, layout.mesh, layout.placements or ())


register_optimizer_step_pre_hook(_place_state)


def _in_role_of(model: Tensor, tensor: Tensor) -> Tensor:
    if isinstance(model, nn.Parameter):
        return nn.Parameter(tensor, model.requires_grad)
    return tensor.requires_grad_(model.requires_grad)
