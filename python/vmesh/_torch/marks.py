"""Notices a write that autograd cannot see, as through `.data`, between a call and its backward.

The backward computes the forward again, so such a write would change all that follows from it. A
sharded tensor counts its writes. Of any other, only some bytes are compared: reading all of a
model's weights would take as long as a small call does.
"""

import ctypes
import weakref

from torch import Tensor

from vmesh._torch import dtensor
from vmesh._torch.boundary import OnMesh, layers
from vmesh._torch.dense import has_memory

_WINDOW_BYTES = 512

Mark = bytes | tuple[weakref.ref[Tensor], int]


def take(tensor: Tensor) -> Mark:
    if isinstance(tensor, OnMesh):
        return weakref.ref(tensor), tensor._storage.version
    tensor = layers(tensor)[-1]
    tensor = tensor._local_tensor if dtensor.is_dtensor(tensor) else tensor
    is_plain = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    if not (is_plain and tensor.is_cpu and has_memory(tensor) and tensor.is_contiguous()):
        return b""
    start, size = tensor.data_ptr(), tensor.nbytes
    if size <= 3 * _WINDOW_BYTES:
        return ctypes.string_at(start, size)
    offsets = 0, size // 2, size - _WINDOW_BYTES
    return b"".join([ctypes.string_at(start + offset, _WINDOW_BYTES) for offset in offsets])


def is_changed(tensor: Tensor, mark: Mark) -> bool:
    """A hook for saved tensors may have given the backward a copy."""
    now = take(tensor)
    if isinstance(mark, bytes):
        return bool(mark and now) and now != mark
    return mark[0]() is tensor and now[1] != mark[1]
