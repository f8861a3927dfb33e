"""Rewrites calls of PyTorch's Python API, before autograd records them."""

import contextlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, redispatch_function

from vmesh._errors import CompileError
from vmesh._torch.capture import attention, derivatives, functions, scalars
from vmesh._torch.capture.state import origins, symbols
from vmesh._torch.capture.state.origins import Origin
from vmesh._torch.capture.state.symbols import Symbol
from vmesh._torch.capture.trace import Trace, current_trace
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.location import refusal, user_line
from vmesh._torch.private import (
    TRANSFORM_WRAPPERS,
    DisableTorchFunction,
    OpOverload,
    OpOverloadPacket,
    are_transforms_active,
    disabled_torch_function,
    eager_transforms,
    is_torch_function_enabled,
    qualified_name_of,
)
from vmesh._torch.tape.edges import find_sources
from vmesh._torch.tensors.boundary import layers

_TENSOR_PROPERTIES = frozenset(("T", "mT", "H", "mH", "real", "imag"))
# These are about a tensor's identity, and not its value.
_ON_IDENTITY = (
    torch.autograd.grad,
    Tensor.requires_grad_,
    Tensor.register_hook,
    Tensor.retain_grad,
)
_ON_MEMORY = frozenset(("data_ptr", "numpy", "__array__", "__dlpack__", "apply_", "map_", "map2_"))
_ON_GRAD = (Tensor.backward, torch.autograd.backward, Tensor.register_post_accumulate_grad_hook)
_ENTERED = (torch.autograd.grad, nn.functional.multi_head_attention_forward)
_NEW_PARAMETER = nn.Parameter.__new__


class ControlFlow(Protocol):
    """Traces the ops that take functions. Each gets the trace, and then the op's arguments."""

    def cond(self, trace: Trace, /, *args: Any, **kwargs: Any) -> Any: ...
    def while_loop(self, trace: Trace, /, *args: Any, **kwargs: Any) -> Any: ...


class Interceptor(TorchFunctionMode):
    def __init__(self, trace: Trace, control: ControlFlow) -> None:
        super().__init__()
        self._trace, self._control = trace, control

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """No mode sees what a Function or a Parameter is given, or what torch.func wraps."""
        with contextlib.ExitStack() as stack:
            for holder, name, replacement in _ENTRY_POINTS:
                stack.callback(setattr, holder, name, vars(holder)[name])
                setattr(holder, name, replacement)
            stack.enter_context(self)
            yield

    def replace_builtin(self, builtin: Any) -> Any:
        """For an `apply` that was looked up before the trace."""
        owner = getattr(builtin, "__self__", None)
        is_function = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
        is_apply = (
            is_function and type(builtin) is types.BuiltinMethodType and builtin.__name__ == "apply"
        )
        return types.MethodType(_apply_function, owner) if is_apply else builtin

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        try:
            return self._rewrite(function, types, args, kwargs or {})
        except CompileError as error:
            # Eager PyTorch raises nothing here, so a handler of the function's would mislead it.
            self._trace.watch.fail(error)
            raise

    def _rewrite(self, function: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
        trace = self._trace
        if function is torch.ops.higher_order.cond:
            return self._control.cond(trace, *args, **kwargs)
        if function is torch.ops.higher_order.while_loop:
            return self._control.while_loop(trace, *args, **kwargs)
        name = _name_in_torch(function)
        attribute = function.__self__.__name__ if name in ("__get__", "__set__") else None
        if not attribute and (subclass := _subclass_among(kinds)):
            with self:
                return subclass.__torch_function__(function, kinds, args, kwargs)
        if function in _ON_GRAD or (
            attribute == "grad" and (name == "__set__" or self._is_callers(args[0]))
        ):
            raise refusal(
                "a compiled function cannot use .backward() or .grad, which outlast it; use "
                "torch.func.grad inside it, or call .backward() on its result"
            )
        if name in _ON_MEMORY:
            raise refusal(
                f"Tensor.{name} needs a tensor's memory, and a traced tensor has none; use it "
                "outside, or in an op that is made with torch.library.custom_op"
            )
        if function in _ON_IDENTITY or (attribute and attribute not in _TENSOR_PROPERTIES):
            args, kwargs = map_leaves(trace.stand_in, Tensor, (args, kwargs))
        else:
            args, kwargs = map_leaves(trace.localise, Tensor, (args, kwargs))

        if leaves(Symbol, (args, kwargs)):
            result = scalars.apply(name, function, args, kwargs, self._as_input)
            if result is not NotImplemented:
                return result
            args, kwargs = map_leaves(symbols.demand, Symbol, (args, kwargs))
        if function is Tensor.retain_grad:
            trace.retained.append(args[0])
        if function is torch.autograd.grad and _is_called_by_user():
            self._note_gradient(*args, is_recorded=kwargs["create_graph"])
        is_python = type(function) is types.FunctionType
        # A backward pass runs the user's code too, and a functional calls the op that is wanted.
        if function in _ENTERED or (is_python and derivatives.is_at_fault(name)):
            with self:
                result = redispatch_function(function, kinds, args, kwargs)  # type: ignore[no-untyped-call]
            if function is torch.autograd.grad and isinstance(args[1], tuple):
                self._note_primals(result, args[1])
            return result
        if name == "scaled_dot_product_attention":
            result = attention.attend(trace, *args, **kwargs)
            if result is not NotImplemented:
                return result
        if function is nn.functional.one_hot:
            return _one_hot(*args, **kwargs)
        if derivatives.is_at_fault(name):
            return derivatives.apply(name, function, args, kwargs, trace.is_order_open)
        if (attribute, name) == ("data", "__set__"):
            return self._set_data(*args)
        if function in (Tensor.__getitem__, Tensor.__setitem__):
            return _index(function, *args)
        if name.startswith("as_strided") and (len(args) > 3 or "storage_offset" in kwargs):
            trace.recorder.place_of(layers(args[0])[-1]).buffer.is_addressed = True
        return function(*args, **kwargs)

    def _note_gradient(self, outputs: Any, targets: Any, *_: Any, is_recorded: bool) -> None:
        trace = self._trace
        trace.is_order_open |= is_recorded and are_transforms_active()
        wanted = set(map(id, leaves(Tensor, targets)))
        if ends := [x for x in trace.inputs if id(x.stand_in) in wanted]:
            outputs = leaves(Tensor, outputs)
            found = find_sources(outputs, [x.stand_in for x in trace.inputs])
            starts = [trace.inputs[n] for sources in found for n in sources]
            starts += [x for x in trace.inputs if any(x.stand_in is y for y in outputs)]
            trace.unrelated.append((starts, ends, user_line()))

    def _note_primals(self, gradients: Any, targets: Any) -> None:
        for pair in zip(gradients, targets, strict=True):
            if all(isinstance(x, Tensor) for x in pair):
                gradient, primal = (self._trace.recorder.value_of(layers(x)[-1]) for x in pair)
                if gradient.node and gradient.type.shape == primal.type.shape:
                    gradient.primal = primal

    def _is_callers(self, tensor: Tensor) -> bool:
        is_argument = any(x.stand_in is tensor for x in self._trace.inputs)
        return is_argument or self._trace.stand_in(tensor) is not tensor

    def _as_input(self, symbol: Symbol) -> Tensor:
        return self._trace.number(symbols.term_of(symbol))

    def _set_data(self, tensor: Tensor, data: Tensor) -> None:
        recorder = self._trace.recorder
        if len(layers(tensor)) > 1 or recorder.place_of(tensor).buffer.mirror:
            # One example cannot be given other memory than the rest of its batch.
            tensor.data.copy_(data.detach())
            return
        alias, born = layers(data.detach())[-1], recorder.place_of(tensor).born
        tensor.data = alias
        recorder.set_place(tensor, recorder.place_of(alias))
        recorder.place_of(tensor).born = born
        for scope in recorder.path:
            scope.forget(tensor)


def _apply_function(cls: type, /, *args: Any, **kwargs: Any) -> Any:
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


def _is_called_by_user() -> bool:
    """For torch.autograd.grad, which torch.func is built on too."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code is not torch.autograd.grad.__code__:
        frame = frame.f_back
    return frame.f_back is not None and frame.f_back.f_globals is not vars(eager_transforms)


def _on_stand_in(wrap: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def wrap_stand_in(tensor: Tensor, *settings: int) -> Tensor:
        trace = current_trace()
        return wrap(trace.stand_in(tensor) if trace else tensor, *settings)

    return wrap_stand_in


_ENTRY_POINTS = (
    (torch.autograd.Function, "apply", classmethod(_apply_function)),
    (nn.Parameter, "__new__", staticmethod(_new_parameter)),
    *((module, name, _on_stand_in(vars(module)[name])) for module, name in TRANSFORM_WRAPPERS),
)


def _name_in_torch(function: Any) -> str:
    """Without an overload. A function or an op of the user's has none."""
    if isinstance(function, OpOverload | OpOverloadPacket):
        packet: Any = getattr(function, "overloadpacket", function)
        return str(packet.__name__) if qualified_name_of(packet).startswith("aten::") else ""
    is_foreign = type(function) is types.FunctionType and not function.__module__.startswith(
        "torch"
    )
    return "" if is_foreign else getattr(function, "__name__", "")


def _subclass_among(kinds: Any) -> Any:
    """The first subclass of the user's that has a __torch_function__ of its own."""
    for kind in kinds:
        is_users = issubclass(kind, Tensor) and origins.of_class(kind) >= Origin.LIBRARY
        own = getattr(kind.__torch_function__, "__func__", disabled_torch_function)
        if is_users and own not in (disabled_torch_function, Tensor.__torch_function__.__func__):  # type: ignore[attr-defined]
            return kind if is_torch_function_enabled() else None
    return None


def _one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """On fake tensors PyTorch leaves out its check of the classes. A lookup has the same."""
    if num_classes > 0 and input.dtype == torch.int64:
        input = torch.embedding(torch.arange(num_classes)[:, None], input)[..., 0]
    return nn.functional.one_hot(input, num_classes)


def _index(function: Callable[..., Any], tensor: Tensor, index: Any, *value: Any) -> Any:
    """Indexing by a 0-d tensor is a gather here, where PyTorch would ask for its value."""
    items = index if isinstance(index, tuple) else (index,)
    if not any(map(_is_position, items)):
        return function(tensor, index, *value)
    spare = tensor.ndim - sum(map(_dims_taken, items))
    dims, dim = [], 0
    for item in items:
        if _is_position(item):
            dims.append(dim)
        dim += spare if item is Ellipsis else _dims_taken(item)
    positions = [item.long() for item in items if _is_position(item)]
    others = tuple(item for item in items if not _is_position(item))
    front = tensor.movedim(dims, list(range(len(dims))))
    picked = torch.ops.aten.index.Tensor(front, positions)
    if not value:
        return picked[others]
    picked[others] = value[0]
    front.index_put_(tuple(positions), picked)
    return None


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype in (torch.bool, torch.uint8)


def _is_position(item: Any) -> bool:
    is_scalar = isinstance(item, Tensor) and item.ndim == 0
    return is_scalar and not item.is_floating_point() and not _is_mask(item)


def _dims_taken(item: Any) -> int:
    if item is None or item is Ellipsis or isinstance(item, bool):
        return 0
    return item.ndim if _is_mask(item) else 1
