"""The functions of PyTorch's that no mode sees, and what takes their place during a trace."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import handle_torch_function

from vmesh._torch.capture import autocast, checkpoints, devices, encoders, functions
from vmesh._torch.capture.size_methods import SIZE_METHODS
from vmesh._torch.capture.state import access, origins
from vmesh._torch.capture.state.origins import Origin
from vmesh._torch.capture.trace import current_trace
from vmesh._torch.private import (
    CHECKPOINT_START,
    ENGINE_START,
    TRANSFORM_WRAPPERS,
    DisableTorchFunction,
)

_NEW_PARAMETER = nn.Parameter.__new__
_RUN_ENGINE = getattr(*ENGINE_START)
_IS_CAPTURING = torch.cuda.is_current_stream_capturing


@contextlib.contextmanager
def replaced(entries: Iterable[tuple[Any, str, Any]]) -> Iterator[None]:
    """Each is a module or a class, a name, and what that is to be."""
    with contextlib.ExitStack() as stack:
        for holder, name, replacement in entries:
            if (own := vars(holder).get(name, access.MISSING)) is access.MISSING:
                stack.callback(delattr, holder, name)
            else:
                stack.callback(setattr, holder, name, own)
            setattr(holder, name, replacement)
        yield


def apply_function(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    trace = current_trace()
    if not trace or origins.of_class(cls) is Origin.VMESH:
        return functions.APPLY.__get__(None, cls)(*args, **kwargs)
    with DisableTorchFunction():
        args = tuple(trace.localise(x) if isinstance(x, Tensor) else x for x in args)
    return functions.apply(cls, args, kwargs)


def _new_parameter(cls: Any, data: Tensor | None = None, requires_grad: bool = True) -> Any:
    trace = current_trace()
    if trace and cls is nn.Parameter and isinstance(data, Tensor):
        data = trace.stand_in(data)
    return _NEW_PARAMETER(cls, data, requires_grad)


def _on_stand_in(wrap: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def wrap_stand_in(tensor: Tensor, *settings: int) -> Tensor:
        trace = current_trace()
        return wrap(trace.stand_in(tensor) if trace else tensor, *settings)

    return wrap_stand_in


def _run_engine(*args: Any, **options: Any) -> Any:
    """An older PyTorch tells no mode of torch.autograd.backward."""
    if not (options.get("accumulate_grad") and current_trace()):
        return _RUN_ENGINE(*args, **options)
    roots, gradients, retains, creates, inputs = args
    options = {"retain_graph": retains, "create_graph": creates, "inputs": inputs or None}
    return handle_torch_function(torch.autograd.backward, (), roots, gradients, **options)


def _is_capturing() -> bool:
    """Libraries ask this before they look at a tensor's values. A trace is as a CUDA graph's
    capture: Python runs once, as it always does, and what its ops would give is not known.
    """
    is_outside_torch = origins.of_globals(sys._getframe(1).f_globals) >= Origin.LIBRARY
    return bool(is_outside_torch and current_trace()) or _IS_CAPTURING()


ENTRY_POINTS = (
    (torch.autograd.Function, "apply", classmethod(apply_function)),
    (nn.Parameter, "__new__", staticmethod(_new_parameter)),
    (torch.cuda, "is_current_stream_capturing", _is_capturing),
    (*ENGINE_START, _run_engine),
    (nn.TransformerEncoder, "forward", encoders.forward),
    *SIZE_METHODS,
    *autocast.ENTRY_POINTS,
    *devices.ENTRY_POINTS,
    (*CHECKPOINT_START, checkpoints.with_own_rerun(getattr(*CHECKPOINT_START))),
    *((module, name, _on_stand_in(vars(module)[name])) for module, name in TRANSFORM_WRAPPERS),
)
