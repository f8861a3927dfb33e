"""Plain tensors as memory that compiled code can read."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vmesh._torch.graph.sizes import is_symbolic
from vmesh._torch.location import refusal
from vmesh._torch.private import is_zero_tensor

_MOST_COMPARED = 1 << 20


def span_of(tensor: Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    if tensor.is_contiguous():
        return tensor.nbytes
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return (sum((size - 1) * stride for size, stride in steps) + 1) * tensor.itemsize


def may_overlap(first: Tensor, second: Tensor) -> bool:
    """For two views of one storage. It is exact unless they are large and interleaved, or vary."""
    if any(is_symbolic((*x.shape, *x.stride(), x.storage_offset())) for x in (first, second)):
        return True
    starts = [int(x.storage_offset()) * x.itemsize for x in (first, second)]
    end = min(starts[0] + span_of(first), starts[1] + span_of(second))
    if max(starts) >= end:
        return False
    if first.itemsize != second.itemsize or max(first.numel(), second.numel()) > _MOST_COMPARED:
        return True
    return bool(np.isin(_places(first), _places(second)).any())


def _places(tensor: Tensor) -> Any:
    steps = zip(np.indices(tensor.shape, sparse=True), tensor.stride(), strict=True)
    return sum((index * stride for index, stride in steps), np.int64(tensor.storage_offset()))


def is_freed(tensor: Tensor) -> bool:
    needed = tensor.storage_offset() * tensor.itemsize + span_of(tensor)
    return bool(tensor.numel() and tensor.untyped_storage().nbytes() < needed)


def with_own_elements(tensor: Tensor) -> Tensor:
    """The same values, row-major in real storage. It is the same memory where that will do."""
    if is_zero_tensor(tensor):
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    if tensor.is_meta:
        raise refusal(
            "the function reads a tensor on the meta device, which holds no data; fill the module "
            "with vmesh.distribute_module, or give its weights to torch.func.functional_call"
        )
    if is_freed(tensor):
        raise refusal(
            "the function reads a tensor whose storage has been freed or shrunk; give it its "
            "memory back before the call"
        )
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def order_in_memory(strides: tuple[int, ...] | None) -> tuple[int, ...] | None:
    """The dims from the longest stride to the shortest, unless that is how they stand."""
    if not strides or 0 in strides:
        return None
    order = tuple(sorted(range(len(strides)), key=lambda dim: -strides[dim]))
    return order if order != tuple(range(len(strides))) else None


def channels_last_form(tensor: Tensor) -> torch.memory_format | None:
    """Its memory format, if that is one of those, and it is not contiguous too."""
    form = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.ndim)
    if form is None or is_symbolic(tensor.stride()[1:2]) or tensor.stride(1) != 1:
        return None
    return form if tensor.is_contiguous(memory_format=form) and not tensor.is_contiguous() else None


def is_dense(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> bool:
    """Whether its elements fill their memory, in some order of the dims."""
    span = 1
    for stride, size in sorted(zip(strides or (), shape, strict=False)):
        if size != 1 and stride != span:
            return False
        span *= size
    return True


def whole_storage(tensor: Tensor) -> Tensor:
    """All the elements in the memory of `tensor`, in one dim."""
    count = tensor.untyped_storage().nbytes() // tensor.itemsize
    return tensor.detach().as_strided((count,), (1,), 0)


def has_own_dispatch(tensor: Tensor) -> bool:
    """Whether its class gives ops a meaning of its own, so that its storage may hold nothing."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def has_memory(tensor: Tensor) -> bool:
    return bool(tensor.numel()) and not (tensor.is_meta or is_zero_tensor(tensor))
