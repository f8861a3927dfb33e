"""Applies a torch.autograd.Function of the user's, within a trace."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.checkpoint import CheckpointFunction, checkpoint

from vmesh._torch.graph.leaves import map_leaves
from vmesh._torch.private import (
    TransformType,
    WrappedCtx,
    get_interpreter_stack,
    inner_context_of,
    set_forward_grad_enabled,
)

APPLY = vars(torch.autograd.Function)["apply"]


def apply(cls: type, args: Any, kwargs: Any) -> Any:
    if cls is CheckpointFunction:
        return _checkpoint(*args)
    if sum(level.key() == TransformType.Jvp for level in get_interpreter_stack() or ()) > 1:
        cls = _with_tracked_jvp(cls)
    return APPLY.__get__(None, cls)(*args, **kwargs)


def _checkpoint(function: Any, preserves_seeds: bool, *args: Any) -> Any:
    """The reentrant kind calls .backward(). It has a gradient only if an argument needs one."""
    is_tracked = any(isinstance(x, Tensor) and x.requires_grad for x in args)
    with torch.set_grad_enabled(is_tracked and torch.is_grad_enabled()):
        return checkpoint(
            function,
            *args,
            use_reentrant=False,
            preserve_rng_state=preserves_seeds,
            early_stop=False,
        )


class _WithPrimals(WrappedCtx):
    @property
    def saved_tensors(self) -> Any:
        saved = inner_context_of(self).saved_tensors
        return map_leaves(lambda x: forward_ad.unpack_dual(x).primal, Tensor, saved)  # type: ignore[no-untyped-call]


@functools.lru_cache(maxsize=64)
def _with_tracked_jvp(cls: Any) -> type:
    """PyTorch runs a `jvp` with forward mode off, so an outer level takes it for a constant."""

    def jvp(ctx: Any, *tangents: Any) -> Any:
        with set_forward_grad_enabled(True):
            return cls.jvp(_WithPrimals(ctx), *tangents)

    return type(cls.__name__, (cls,), {"jvp": staticmethod(jvp), "__module__": cls.__module__})
