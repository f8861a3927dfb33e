"""PyTorch's settings for a thread: those that a trace depends on, and those that it needs."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from vmesh._torch.capture.state import origins
from vmesh._torch.private import (
    PreserveDispatchKeyGuard,
    disable_current_modes,
    force_original_view_tracking,
    get_cudnn_deterministic,
    get_fp32_precision,
    get_mkldnn_enabled,
    pop_saved_tensors_hooks,
    push_saved_tensors_hooks,
    set_grad_enabled,
    set_mkldnn_enabled,
    temporarily_clear_interpreter_stack,
    top_saved_tensors_hooks,
)

#: What each part of `read()` is called.
NAMES = (
    *("grad mode", "inference mode", "autocast", "autocast on CUDA", "the default dtype"),
    *("anomaly detection", "the setting of TF32 and determinism"),
)


class Switches(NamedTuple):
    """What a GPU's kernels may do."""

    tf32_matmul: bool
    tf32_convolution: bool
    any_order: bool


def read_switches() -> Switches:
    return Switches(
        get_fp32_precision("cuda", "matmul") == "tf32",
        get_fp32_precision("cuda", "conv") == "tf32",
        not (torch.are_deterministic_algorithms_enabled() or get_cudnn_deterministic()),
    )


def read() -> tuple[Any, ...]:
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
        torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
        torch.get_default_dtype(),
        torch.is_anomaly_enabled(),
        read_switches(),
    )


def write(settings: tuple[Any, ...]) -> None:
    is_grad_enabled, _, on_cpu, on_cuda, dtype, *_ = settings
    set_grad_enabled(is_grad_enabled)
    for device, autocast in (("cpu", on_cpu), ("cuda", on_cuda)):
        torch.set_autocast_enabled(device, bool(autocast))
        if autocast:
            torch.set_autocast_dtype(device, autocast)
    torch.set_default_dtype(dtype)


@contextlib.contextmanager
def for_tracing() -> Iterator[None]:
    """Whatever happens within, PyTorch is afterwards as it was."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(PreserveDispatchKeyGuard())
        stack.callback(write, read())
        # The caller's transforms, modes and hooks are for the call, and must not meet fake tensors.
        stack.enter_context(temporarily_clear_interpreter_stack())
        stack.enter_context(disable_current_modes())
        while hooks := top_saved_tensors_hooks(True):
            pop_saved_tensors_hooks()
            stack.callback(push_saved_tensors_hooks, *hooks)
        # The caller's autograd looks for NaN in what the compiled backward gives.
        if torch.is_anomaly_enabled():
            stack.enter_context(torch.autograd.set_detect_anomaly(True, check_nan=False))
        # torch.cond and torch.while_loop would hand their bodies to Dynamo.
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        # The fused kernels, of attention and of RNNs, would each take the fallback.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(set_mkldnn_enabled, get_mkldnn_enabled())
        set_mkldnn_enabled(False)
        # Or else the gradient of a write to a view uses as_strided, which cannot shard.
        stack.enter_context(force_original_view_tracking(True))
        try:
            yield
        except BaseException as error:
            _release_frames(error)
            raise


def _release_frames(error: BaseException | None) -> None:
    """Some of PyTorch's functions keep a C++ guard in a local variable. A traceback would keep that
    alive, and it would put back the settings of its time whenever the error is dropped.
    """
    while error:
        for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
            if origins.of_globals(frame.f_globals) is origins.Origin.TORCH:
                with contextlib.suppress(RuntimeError):
                    frame.clear()
        error = error.__context__
