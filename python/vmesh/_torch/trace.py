"""One run of the user's function on fake tensors: its inputs, and what it captures."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from vmesh._mesh import Mesh
from vmesh._torch.aliasing import Buffer, Place
from vmesh._torch.aten import TensorType
from vmesh._torch.boundary import Layout, layers, memory_of, needs_gradient
from vmesh._torch.graph import Var
from vmesh._torch.location import refusal, user_line
from vmesh._torch.recorder import Recorder, untraced

if TYPE_CHECKING:
    from torch.overrides import TorchFunctionMode


class _State(threading.local):
    trace: Trace | None = None


_state = _State()
# A trace changes settings of PyTorch's that all threads share, and must put them back in order.
_settings_lock = threading.RLock()
os.register_at_fork(
    before=_settings_lock.acquire,
    after_in_parent=_settings_lock.release,
    after_in_child=_settings_lock.release,
)


def current_trace() -> Trace | None:
    return _state.trace


@dataclass(eq=False)
class Input:
    """A real tensor that the function reads. Views of one array share `value` and `buffer`."""

    stand_in: Tensor
    layout: Layout
    #: The array as the call finds it.
    value: Var
    buffer: Buffer
    #: The tensor itself, if it is no argument.
    captured: Tensor | None = None
    #: Whether autograd may have recorded the real tensor, and not its stand-in.
    is_on_tape: bool = False


class Trace:
    #: Rewrites calls before autograd sees them.
    interceptor: TorchFunctionMode

    def __init__(self) -> None:
        self.recorder = Recorder(self._capture_late)
        self.location = user_line()
        self.mesh: Mesh | None = None
        self.keep_order = False
        self.inputs: list[Input] = []
        #: The modules that were called.
        self.modules: dict[nn.Module, None] = {}
        self._captured: dict[int, Input] = {}
        self._owners: dict[int, Input] = {}
        self._is_transformed = False

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        self._is_transformed = torch._C._are_functorch_transforms_active()
        with contextlib.ExitStack() as stack:
            stack.enter_context(_settings_lock)
            stack.callback(setattr, _state, "trace", _state.trace)
            _state.trace = self
            stack.callback(nn.modules.module.register_module_forward_pre_hook(self._called).remove)
            stack.enter_context(temporarily_clear_interpreter_stack())
            # torch.cond and torch.while_loop would hand their bodies to Dynamo.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            # The fused kernels, of attention and of RNNs, would each take the fallback.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            stack.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
            torch._C._set_mkldnn_enabled(False)
            # Or else the gradient of a write to a view uses as_strided, which cannot shard.
            stack.enter_context(torch.autograd._force_original_view_tracking(True))
            for mode in (self.recorder.fake_mode, self.recorder, self.interceptor):
                stack.enter_context(mode)
            yield

    def use_mesh(self, mesh: Mesh) -> None:
        if not isinstance(mesh, Mesh):
            raise TypeError(f"expected a vmesh.Mesh, but got {mesh!r}")
        if self.mesh not in (None, mesh):
            raise refusal(
                f"a function runs on one mesh, but this one uses {self.mesh} and {mesh}; move a "
                "tensor with vmesh.distribute(x.full_tensor(), mesh, placements)"
            )
        self.mesh = mesh

    def add_input(self, tensor: Tensor, *, may_alias: bool = True) -> Input:
        with untraced():
            memory, layout, views = memory_of(tensor)
            type_ = TensorType.of(tensor)
            stand_in = self.recorder.new_fake(type_, like=tensor if views else None)
            # The method of this name is refused inside a torch.func transform.
            stand_in.requires_grad = needs_gradient(tensor)
        if layout.mesh:
            self.use_mesh(layout.mesh)
        if owner := self._owners.get(id(memory)) if may_alias else None:
            added = Input(stand_in, layout, owner.value, owner.buffer)
        else:
            value = Var(TensorType(layout.shape, layout.dtype))
            strides = tuple(range(len(layout.shape), 0, -1))
            added = Input(stand_in, layout, value, Buffer(value, strides, ()))
            self._owners[id(memory)] = added
        self.recorder.set_place(stand_in, Place(added.buffer, views, ()))
        self.inputs.append(added)
        return added

    def forget_memory(self) -> None:
        """The arguments may be freed now, and their ids be given to others."""
        self._owners.clear()

    def stand_in(self, tensor: Tensor) -> Tensor:
        """What the function is to compute with, in place of a tensor that may be real."""
        *wrappers, base = layers(tensor)
        if isinstance(base, FakeTensor):
            return tensor
        if wrappers and _functorch.maybe_current_level() is not None:
            if self._is_transformed:
                raise refusal(
                    "this tensor is captured between two torch.func transforms, one outside the "
                    "compiled function and one inside; pass it as an argument"
                )
            # A transform within the function wrapped it. The recorder meets what is inside.
            return tensor
        return self._capture(tensor).stand_in

    def _capture(self, tensor: Tensor) -> Input:
        if id(tensor) not in self._captured:
            added = self._captured[id(tensor)] = self.add_input(tensor)
            added.captured = tensor
        return self._captured[id(tensor)]

    def _capture_late(self, tensor: Tensor) -> Tensor:
        captured = self._capture(tensor)
        captured.is_on_tape = True
        return captured.stand_in

    def _called(self, module: nn.Module, _: Any) -> None:
        if _state.trace is self:
            self.modules[module] = None
