"""Notices a write that autograd cannot see, as through `.data`, between a call and its backward.

The backward computes the forward again, so such a write would change all that follows from it. A
sharded tensor counts its writes, and any other is summed. Of a weight, which an update changes
throughout, only some bytes are read: all of a model's would take as long as a small call does.
"""

import ctypes
import weakref
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from vmesh._torch.private import local_tensor_of
from vmesh._torch.tensors import dtensor
from vmesh._torch.tensors.boundary import OnMesh
from vmesh._torch.tensors.dense import has_memory, has_own_dispatch, is_freed, span_of

_WINDOW_BYTES = 512


class Mark(NamedTuple):
    tensor: weakref.ref[Tensor]
    contents: object

    @staticmethod
    def of(tensor: Tensor) -> "Mark":
        return Mark(weakref.ref(tensor), _summarise(tensor))

    def is_broken_by(self, saved: Tensor) -> bool:
        """A hook for saved tensors may have given the backward a copy."""
        return self.tensor() is saved and _summarise(saved) != self.contents


def _summarise(tensor: Tensor) -> object:
    if isinstance(tensor, OnMesh):
        return tensor._storage.version
    is_weight = tensor.requires_grad or isinstance(tensor, nn.Parameter)
    tensor = local_tensor_of(tensor) if dtensor.is_dtensor(tensor) else tensor
    if has_own_dispatch(tensor) or not (tensor.is_cpu and has_memory(tensor)) or is_freed(tensor):
        return None
    # What lies between the elements of a slice is no part of it.
    if not tensor.is_contiguous() and span_of(tensor) != tensor.nbytes:
        tensor = tensor.detach().contiguous()
    start, size = tensor.data_ptr(), tensor.nbytes
    if size <= 3 * _WINDOW_BYTES:
        return ctypes.string_at(start, size)
    windows = [
        ctypes.string_at(start + x, _WINDOW_BYTES) for x in (0, size // 2, size - _WINDOW_BYTES)
    ]
    if is_weight:
        return windows
    memory: Any = (ctypes.c_char * size).from_address(start)
    return windows, np.frombuffer(memory, np.uint64, size // 8).sum()
