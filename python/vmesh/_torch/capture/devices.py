"""Moves between devices, in a trace whose tensors all say that they are on the CPU.

A move changes no value, so what matters is whether it gives the tensor itself or a copy.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.capture.trace import Trace, current_trace
from vmesh._torch.private import CAPTURABLE_DEVICES
from vmesh._torch.tensors.boundary import layers

MOVES = (Tensor.to, Tensor.cuda, Tensor.cpu)


def is_for_gpu(trace: Trace) -> bool:
    """Or for the emulator."""
    if trace.mesh:
        return trace.mesh.device != "cpu"
    return any(x.layout.gpu is not None for x in trace.inputs)


def move(
    trace: Trace, method: Callable[..., Tensor], tensor: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    if method is Tensor.to:
        named: Any = args[0] if args else kwargs.get("device")
        # A device object for the CPU may be a traced tensor's own.
        if not isinstance(named, str) and getattr(named, "type", None) != "cuda":
            return method(tensor, *args, **kwargs)
        target = torch.device(named).type
        options = dict(zip(("device", "dtype", "non_blocking", "copy"), args, strict=False))
    else:
        target, options = method.__name__, {}
    if target not in ("cpu", "cuda"):
        return method(tensor, *args, **kwargs)
    options |= kwargs | {"device": "cpu"}
    if (target == "cpu") != _is_from_host(trace, tensor):
        options["copy"] = True
    return tensor.to(**options)


def _is_from_host(trace: Trace, tensor: Tensor) -> bool:
    """What the function computes counts as being on the GPU."""
    buffer = trace.recorder.place_of(layers(tensor)[-1]).buffer
    return any(
        x.buffer is buffer and not x.layout.mesh and x.layout.gpu is None for x in trace.inputs
    )


def _with_cpu(list_devices: Callable[..., list[str]]) -> Callable[..., list[str]]:
    def listed(*args: Any, **kwargs: Any) -> list[str]:
        trace = current_trace()
        return list_devices(*args, **kwargs) + ["cpu"] * bool(trace and is_for_gpu(trace))

    return listed


ENTRY_POINTS = tuple(
    (module, name, _with_cpu(vars(module)[name])) for module, name in CAPTURABLE_DEVICES
)
