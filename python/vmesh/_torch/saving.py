"""Lets the libraries that save tensors read a sharded one as if it lay in one piece.

They ask for its address, to find tied weights and to write its bytes. They are given that of a
whole copy, which lives as long as the tensors that were asked. Any other caller is refused, since
a write to the copy would be lost.
"""

import sys
import weakref

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from vmesh._torch.tensors.boundary import OnMesh

_SAVERS = (
    *("safetensors", "transformers", "peft", "accelerate", "huggingface_hub"),
    "torch.distributed.checkpoint",
)

#: By the version of a storage.
_wholes: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
_held = WeakTensorKeyDictionary()


def is_saver(depth: int) -> bool:
    """Of the caller that is `depth` frames above the one that asks."""
    module = f"{sys._getframe(depth + 1).f_globals.get('__name__')}."
    return module.startswith(tuple(f"{name}." for name in _SAVERS))


def in_one_piece(tensor: OnMesh) -> Tensor:
    storage = tensor._storage
    whole = _wholes.get(storage.version)
    if whole is None:
        whole = _wholes[storage.version] = torch.from_dlpack(storage.array.full())
    elif storage.is_exposed:
        whole.copy_(torch.from_dlpack(storage.array.full()))
    view = whole
    for each in tensor._views:
        is_reshape = each.op is torch.ops.aten.view.default
        view = view.reshape(each.args[0]) if is_reshape else each.take(view)
    _held[tensor] = whole, view
    return view
