"""CUDA's autocast, in a trace whose tensors all say that they are on the CPU.

It becomes the CPU's, and the ops that the two treat differently have their operands cast here.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.capture.devices import is_for_gpu
from vmesh._torch.capture.trace import Trace, current_trace
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.private import AUTOCAST_CAST

_LOWERED = frozenset({"addmv", "addr", "einsum", "mv", "chain_matmul", "linalg_multi_dot"}) | {
    f"{cell}_cell" for cell in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}
_WIDENED = frozenset(
    (
        *("acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log2", "log1p"),
        *("reciprocal", "rsqrt", "sinh", "tan", "pow", "__pow__", "__rpow__", "square"),
        *("__rtruediv__", "__rdiv__", "softplus", "logsumexp", "softmax", "softmin", "log_softmax"),
        *("layer_norm", "native_layer_norm", "rms_norm", "group_norm", "cosine_similarity"),
        *("norm", "normalize", "linalg_norm", "linalg_vector_norm", "linalg_matrix_norm"),
        *("dist", "pdist", "cdist", "renorm", "interpolate", "sum", "prod", "cumsum", "cumprod"),
    )
)
_PROMOTED = frozenset(("bilinear", "cross", "dot", "vdot", "index_put", "scatter_add", "tensordot"))
_ENTER, _EXIT = torch.autocast.__enter__, torch.autocast.__exit__
_CAST = getattr(*AUTOCAST_CAST)


def _is_on_gpu(trace: Trace) -> bool:
    return trace.mesh.device == "cuda" if trace.mesh else is_for_gpu(trace)


def _heeds_cuda(trace: Trace) -> bool:
    """A function that has met no tensor yet is taken at its word."""
    return is_for_gpu(trace) or not (trace.mesh or trace.inputs)


def _mirror(source: str, target: str) -> None:
    torch.set_autocast_enabled(target, torch.is_autocast_enabled(source))
    torch.set_autocast_dtype(target, torch.get_autocast_dtype(source))


@contextlib.contextmanager
def as_called(trace: Trace) -> Iterator[None]:
    """For a pass that has its arguments."""
    if not (_is_on_gpu(trace) or (_heeds_cuda(trace) and torch.is_autocast_enabled("cuda"))):
        yield
        return
    found = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    trace.casts_as_gpu = True
    _mirror("cuda", "cpu")
    try:
        yield
    finally:
        torch.set_autocast_enabled("cpu", found[0])
        torch.set_autocast_dtype("cpu", found[1])


def _on_cpu(method: Callable[..., Any]) -> Callable[..., Any]:
    def redirected(context: Any, *args: Any) -> Any:
        trace, device = current_trace(), context.device
        if not trace or device != "cuda" or not (trace.casts_as_gpu or _heeds_cuda(trace)):
            return method(context, *args)
        trace.casts_as_gpu, context.device = True, "cpu"
        try:
            return method(context, *args)
        finally:
            context.device = device
            _mirror("cpu", "cuda")

    return redirected


def _cast_inputs(value: Any, device: str, dtype: torch.dtype) -> Any:
    trace = current_trace()
    is_meant = trace and trace.casts_as_gpu and device == "cuda"
    return _CAST(value, "cpu" if is_meant else device, dtype)


ENTRY_POINTS = (
    (*AUTOCAST_CAST, _cast_inputs),
    (torch.autocast, "__enter__", _on_cpu(_ENTER)),
    (torch.autocast, "__exit__", _on_cpu(_EXIT)),
)


def cast_operands(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Of a function of PyTorch's, as CUDA's autocast would and the CPU's will not."""
    is_typed = kwargs.get("out") is not None or leaves(torch.dtype, (args, kwargs))
    if not torch.is_autocast_enabled("cpu") or is_typed:
        return args, kwargs
    is_mixed = name in _PROMOTED and any(
        x.dtype is torch.float32 for x in leaves(Tensor, (args, kwargs))
    )
    if name in _LOWERED:
        dtype = torch.get_autocast_dtype("cpu")
    elif name in _WIDENED or is_mixed:
        dtype = torch.float32
    else:
        return args, kwargs

    def cast(x: Tensor) -> Tensor:
        return x.to(dtype) if x.is_floating_point() and x.itemsize < 8 else x

    args, kwargs = map_leaves(cast, Tensor, (args, kwargs))
    return args, kwargs
