"""Rewrites calls of PyTorch's Python API, before autograd records them."""

import contextlib
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vmesh._errors import CompileError
from vmesh._torch.capture import (
    attention,
    autocast,
    derivatives,
    devices,
    functions,
    items,
    lists,
    scalars,
)
from vmesh._torch.capture.entry_points import ENTRY_POINTS, apply_function, replaced
from vmesh._torch.capture.gradients import Gradients
from vmesh._torch.capture.state import origins, symbols
from vmesh._torch.capture.state.changes import Change
from vmesh._torch.capture.state.origins import Origin
from vmesh._torch.capture.state.symbols import Symbol
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.location import refusal, user_line
from vmesh._torch.private import (
    MATMUL_NEEDS_PYTHON,
    HigherOrderOperator,
    OpOverload,
    OpOverloadPacket,
    are_transforms_active,
    disabled_torch_function,
    eager_transforms,
    enable_python_dispatcher,
    flex_attention_written_out,
    is_torch_function_enabled,
    python_assert,
    qualified_name_of,
    redispatch_function,
    top_saved_tensors_hooks,
)
from vmesh._torch.tape.edges import find_sources
from vmesh._torch.tensors.boundary import layers

_TENSOR_PROPERTIES = frozenset(("T", "mT", "H", "mH", "real", "imag"))
# These are about a tensor's identity, and not its value.
_ON_IDENTITY = (
    torch.autograd.grad,
    torch.autograd.backward,
    Tensor.backward,
    Tensor.requires_grad_,
    Tensor.register_hook,
    Tensor.retain_grad,
)
_ON_MEMORY = frozenset(("data_ptr", "numpy", "__array__", "__dlpack__", "apply_", "map_", "map2_"))
_NATIVE = (
    *(types.BuiltinFunctionType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, types.MethodWrapperType),
)
_TYPED_PRODUCTS = frozenset(("mm", "bmm", "addmm", "baddbmm"))
_USUAL = ((), (Tensor,))
_ENTERED = (
    nn.functional.multi_head_attention_forward,
    nn.functional.ctc_loss,
    nn.functional.gaussian_nll_loss,
    python_assert,
)


class Interceptor(TorchFunctionMode):
    def __init__(self, trace: Trace, with_bodies: Mapping[str, Callable[..., Any]]) -> None:
        """`with_bodies` traces the ops that become regions. Each takes the trace first."""
        super().__init__()
        self._trace, self._with_bodies = trace, with_bodies

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        self._gradients = Gradients(self._trace)
        try:
            with replaced(ENTRY_POINTS), self:
                yield
        finally:
            del self._gradients

    def changes(self) -> list[Change]:
        return self._gradients.changes()

    def replace_method(self, method: Any) -> Any:
        """For an `apply` that was looked up before the trace."""
        owner = getattr(method, "__self__", None)
        is_function = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
        # It is written in C++ in some versions.
        own = getattr(functions.APPLY, "__func__", None)
        is_apply = (
            is_function and method.__name__ == "apply" and getattr(method, "__func__", None) is own
        )
        return types.MethodType(apply_function, owner) if is_apply else method

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        try:
            if (
                type(function) not in _NATIVE
                or types not in _USUAL
                or top_saved_tensors_hooks(True)
            ):
                return self._rewrite(function, types, args, kwargs or {})
            # No code of the user's can run in it.
            with self._trace.watch.paused():
                return self._rewrite(function, types, args, kwargs or {})
        except CompileError as error:
            # Eager PyTorch raises nothing here, so a handler of the function's would mislead it.
            self._trace.watch.fail(error)
            raise

    def _rewrite(self, function: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
        trace = self._trace
        if isinstance(function, HigherOrderOperator) and function.__name__ in self._with_bodies:
            return self._with_bodies[function.__name__](trace, *args, **kwargs)
        if function is torch.ops.higher_order.flex_attention:
            with self:
                return flex_attention_written_out(*args, **kwargs)
        name = _name_in_torch(function)
        attribute = function.__self__.__name__ if name in ("__get__", "__set__") else None
        if not attribute and (subclass := _subclass_among(kinds)):
            with self:
                return subclass.__torch_function__(function, kinds, args, kwargs)
        if attribute == "grad" and (source := trace.input_of(args[0])):
            return getattr(self._gradients, name.strip("_"))(source, *args[1:])
        if function is Tensor.register_post_accumulate_grad_hook:
            raise refusal("this hook would outlast the call; register it outside")
        if name in _ON_MEMORY:
            raise refusal(
                f"Tensor.{name} needs a tensor's memory, and a traced tensor has none; use it "
                "outside, or in an op that is made with torch.library.custom_op"
            )
        if function in _ON_IDENTITY or (attribute and attribute not in _TENSOR_PROPERTIES):
            args, kwargs = map_leaves(trace.stand_in, Tensor, (args, kwargs))
        else:
            args, kwargs = map_leaves(trace.localise, Tensor, (args, kwargs))
        if trace.casts_as_gpu:
            args, kwargs = autocast.cast_operands(name, args, kwargs)

        if (
            name in lists.FUSED_ADAMS
            and kwargs.get("grad_scale") is kwargs.get("found_inf") is None
        ):
            with self:
                return lists.fused_adam(name, *args, **kwargs)
        if leaves(Symbol, (args, kwargs)):
            if name.startswith("_foreach_"):
                with self:
                    return lists.for_each(name, args, kwargs)
            result = scalars.apply(name, function, args, kwargs, self._as_input)
            if result is not NotImplemented:
                return result
            args, kwargs = map_leaves(symbols.demand, Symbol, (args, kwargs))
        if function in devices.MOVES and devices.is_for_gpu(trace):
            return devices.move(trace, function, *args, **kwargs)
        if function is Tensor.pin_memory:
            return args[0].clone()
        if function is Tensor.retain_grad:
            trace.retained.append(args[0])
        if function in (Tensor.backward, torch.autograd.backward):
            return self._backward(*args, **kwargs)
        if function is torch.autograd.grad:
            return self._grad(*args, **kwargs)
        if function is Tensor.item:
            return items.item(trace, *args)
        if function is Tensor.__bool__:
            return items.truth(trace, *args)
        if name in ("equal", "allclose") and len(args) > 1:
            return items.compare(trace, name, *args, **kwargs)
        if function is torch.ctc_loss and isinstance(args[2], Tensor):
            with self:
                return self._with_bodies[name](trace, *args, **kwargs)
        is_python = type(function) is types.FunctionType
        # These call the op that is wanted.
        if function in _ENTERED or (is_python and derivatives.is_at_fault(name)):
            with self:
                return redispatch_function(function, kinds, args, kwargs)
        if name == "scaled_dot_product_attention":
            result = attention.attend(trace, *args, **kwargs)
            if result is not NotImplemented:
                return result
        if name in _TYPED_PRODUCTS and (wider := leaves(torch.dtype, (args, kwargs))):
            # Only CUDA has these forms, and not all of them have a fake kernel.
            kwargs = {key: x for key, x in kwargs.items() if key != "out_dtype"}
            return function(*(x.to(wider[0]) for x in leaves(Tensor, args)), **kwargs)
        if function is nn.functional.one_hot:
            return _one_hot(*args, **kwargs)
        if derivatives.is_at_fault(name):
            return derivatives.apply(name, function, args, kwargs, trace.is_order_open)
        if name == "is_contiguous" and trace.varying:
            # The answer hangs on which sizes are 1, so the trace must hold for just those.
            _ = [bool(size == 1) for size in args[0].shape]
        if (attribute, name) == ("data", "__set__"):
            return self._set_data(*args)
        if function in (Tensor.__getitem__, Tensor.__setitem__):
            return _index(function, *args)
        if name.startswith("as_strided") and (len(args) > 3 or "storage_offset" in kwargs):
            trace.recorder.place_of(layers(args[0])[-1]).buffer.is_addressed = True
        if (
            MATMUL_NEEDS_PYTHON
            and trace.varying
            and name.strip("_") in ("matmul", "rmatmul", "linear")
        ):
            with enable_python_dispatcher():
                return function(*args, **kwargs)
        return function(*args, **kwargs)

    def _backward(self, roots: Any, *args: Any, gradient: Any = None, **options: Any) -> None:
        self._trace.takes_gradients = True
        options |= {} if gradient is None else {"grad_tensors": gradient}
        self._note_primals(self._gradients.backward(roots, *args, **options))

    def _grad(self, outputs: Any, targets: Any, *args: Any, **options: Any) -> Any:
        trace, is_users = self._trace, _is_called_by_user()
        trace.takes_gradients = True
        if is_users:
            self._note_gradient(outputs, targets, options["create_graph"])
        # A backward pass runs the user's code too.
        with self:
            found = redispatch_function(torch.autograd.grad, (), (outputs, targets, *args), options)
        if not isinstance(targets, tuple):
            return found
        self._note_primals(zip(found, targets, strict=True))
        if not is_users:
            return found
        sources = [trace.input_of(x) if isinstance(x, Tensor) else None for x in targets]
        return tuple(
            self._gradients.after_hooks(source, trace.processes.settle(source, gradient))
            if source and gradient is not None
            else gradient
            for source, gradient in zip(sources, found, strict=True)
        )

    def _note_gradient(self, outputs: Any, targets: Any, is_recorded: bool) -> None:
        trace = self._trace
        trace.is_order_open |= is_recorded and are_transforms_active()
        wanted = set(map(id, leaves(Tensor, targets)))
        if ends := [x for x in trace.inputs if id(x.stand_in) in wanted]:
            outputs = leaves(Tensor, outputs)
            found = find_sources(outputs, [x.stand_in for x in trace.inputs])
            starts = [trace.inputs[n] for sources in found for n in sources]
            starts += [x for x in trace.inputs if any(x.stand_in is y for y in outputs)]
            trace.unrelated.append((starts, ends, user_line()))

    def _note_primals(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        for pair in pairs:
            if all(isinstance(x, Tensor) for x in pair):
                gradient, primal = (self._trace.recorder.value_of(layers(x)[-1]) for x in pair)
                if gradient.node and gradient.type.shape == primal.type.shape:
                    gradient.primal = primal

    def _as_input(self, symbol: Symbol) -> Tensor:
        return items.as_tensor(self._trace, symbol)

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


def _is_called_by_user() -> bool:
    """For torch.autograd.grad, which torch.func is built on too."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code is not torch.autograd.grad.__code__:
        frame = frame.f_back
    return frame.f_back is not None and frame.f_back.f_globals is not vars(eager_transforms)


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
