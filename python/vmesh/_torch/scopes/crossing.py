"""Carries tensors in and out of scopes, in a way that autograd and torch.func can follow.

Entering and leaving are linear, and each is the other's transpose. A tensor from outside that a
scope uses whole is *shared*, and its gradient is collected from the examples or the ranks.
"""

from __future__ import annotations

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.aten import TensorType
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.aliasing import Buffer, Mirror, Place
from vmesh._torch.graph.nodes import Enter, Exit, Scope, Var, escaped
from vmesh._torch.location import refusal, user_line
from vmesh._torch.private import DisableTorchFunction, function_modes, maybe_current_level
from vmesh._torch.tensors.boundary import layers, needs_gradient
from vmesh._torch.tensors.dense import may_overlap


class TracedScope(Scope):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace.recorder.path, user_line())
        self.trace, self.recorder = trace, trace.recorder
        # The transforms of torch.func up to this level are outside the scope.
        self._level = maybe_current_level() or 0
        self._shared: dict[int, tuple[Tensor, Tensor]] = {}
        self._arguments: list[_Argument] = []

    @abstractmethod
    def collect(self, gradient: Tensor) -> Tensor:
        """The gradient of a shared tensor, from the gradient that it has inside."""

    def enter_transposed(self, gradient: Tensor, form: Any) -> Tensor:
        return self.exit(gradient, form)

    def exit_transposed(self, gradient: Tensor, form: Any) -> Tensor:
        return self.enter(gradient, form)

    def batched(self, form: Any) -> Any:
        """The form for a tensor to which torch.vmap has added a first dim."""
        return form

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            # PyTorch switches it off within its own functions, which may call the user's.
            if self.trace.interceptor not in function_modes():
                stack.enter_context(self.trace.interceptor)
            stack.callback(setattr, self.recorder, "path", self.outer)
            self.recorder.path = (*self.outer, self)
            yield

    def enter(self, tensor: Tensor, form: Any) -> Tensor:
        return _Cross.cross(Enter(self, form), tensor)

    def exit(self, tensor: Tensor, form: Any) -> Tensor:
        return _Cross.cross(Exit(self, form), tensor)

    def take(self, tensor: Tensor, form: Any) -> Tensor:
        """Enters an argument of the user's function. The scope must be open."""
        outer = self.trace.localise(tensor, self.outer)
        inner = self.enter(outer, form)
        value = self.value_of(inner)
        self.fixed.append(value)
        place = self.recorder.place_of(layers(outer)[-1])
        buffer = self.recorder.place_of(layers(inner)[-1]).buffer
        assert value.node
        # Under torch.vmap the form is not the one that was asked for.
        entry: Any = value.node.op
        if value.node.operands[0] is place.current:
            enter = functools.partial(self.crossed, entry)
            leave = functools.partial(self.crossed, Exit(self, entry.form))
            buffer.mirror = Mirror(place, enter, leave, place.buffer.value)
        self._arguments.append(_Argument(outer, inner, form, value, inner.grad_fn, buffer))
        return inner

    def give(self, tensor: Tensor, form: Any) -> Tensor:
        """Takes out a result of the user's function. The scope must be open."""
        return self.exit(self.trace.localise(tensor), form)

    def write_back(self) -> None:
        """Copies what the function wrote to its arguments into the tensors that they came from."""
        written = [x for x in self._arguments if x.is_written]
        for argument in written:
            has_history = argument.inner.grad_fn is not argument.history
            if has_history and argument.is_overlapped(self._arguments):
                raise refusal(
                    f"two arguments of this {self.name} overlap, and one is given a value that "
                    "needs a gradient; pass a clone of the other",
                    self.location,
                )
            self.value_of(argument.inner)
        self.release()
        for argument in written:
            with torch.set_grad_enabled(argument.inner.grad_fn is not argument.history):
                argument.outer.copy_(self.exit(argument.inner, argument.form))
            outer = self.recorder.place_of(layers(argument.outer)[-1])
            if not outer.views and outer.buffer is not argument.buffer:
                argument.buffer.part_of = outer.buffer

    def release(self) -> None:
        """Unties the arguments from the tensors that they came from."""
        for argument in self._arguments:
            if argument.buffer.root.written is argument.buffer:
                argument.buffer.root.written = None
            argument.buffer.mirror = None

    def last(self, tensor: Tensor) -> Tensor | None:
        """What a variable holds once the scope has ended, if it was given `tensor` inside."""
        return None

    def crossed(self, op: Enter | Exit, value: Var) -> Var:
        if self in value.path[:-1]:
            raise escaped(value.path[-1])
        outside = tuple(other for other in value.path if other is not self)
        around = self.recorder.path_for([], outside, self.outer)
        path = (*(other for other in around if other is not self), self)
        convert = self.inner_type if isinstance(op, Enter) else self.outer_type
        return self.recorder.add_node(op, (value,), [convert(value.type, op.form)], path).results[0]

    def value_of(self, tensor: Tensor) -> Var:
        return self.recorder.value_of(layers(tensor)[-1])

    def forget(self, tensor: Tensor) -> None:
        self._shared.pop(id(tensor), None)

    def share(self, tensor: Tensor) -> Tensor:
        if not needs_gradient(tensor, self._level):
            return tensor
        if self in self.recorder.place_of(layers(tensor)[-1]).born:
            return tensor
        if id(tensor) not in self._shared:
            self._shared[id(tensor)] = tensor, _Share.apply(self, tensor)
        return self._shared[id(tensor)][1]


@dataclass(frozen=True)
class _Argument:
    outer: Tensor
    inner: Tensor
    form: Any
    value: Var
    history: object
    buffer: Buffer

    @property
    def is_written(self) -> bool:
        mirror = self.buffer.mirror
        return mirror.is_written if mirror else self.buffer.value is not self.value

    def is_overlapped(self, others: Sequence[_Argument]) -> bool:
        """Whether another argument has been read again since this one was written."""
        siblings = [x for x in others if x is not self and x.buffer.root is self.buffer.root]
        return any(x.buffer.value is not x.value and self.overlaps(x) for x in siblings)

    def overlaps(self, other: _Argument) -> bool:
        return may_overlap(layers(self.outer)[-1], layers(other.outer)[-1])


class _Cross(torch.autograd.Function):
    @staticmethod
    def cross(op: Enter | Exit, tensor: Tensor) -> Tensor:
        with DisableTorchFunction():
            crossed: Tensor = _Cross.apply(op, tensor)
        return crossed

    @staticmethod
    def forward(op: Enter | Exit, tensor: Tensor) -> Tensor:
        scope = op.scope
        assert isinstance(scope, TracedScope)
        recorder = scope.recorder
        crossed = recorder.new_tensor(scope.crossed(op, recorder.value_of(tensor)))
        if isinstance(op, Exit):
            place = recorder.place_of(crossed)
            place.born = place.buffer.born = tuple(x for x in place.born if x is not scope)
        return crossed

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.op = inputs[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        scope = ctx.op.scope
        transposed = scope.enter_transposed if isinstance(ctx.op, Enter) else scope.exit_transposed
        return None, transposed(gradient, ctx.op.form)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> Tensor:
        return _Cross.cross(ctx.op, tangent)

    @staticmethod
    def vmap(_: Any, dims: Any, op: Any, tensor: Tensor) -> tuple[Tensor, int]:
        batched = type(op)(op.scope, op.scope.batched(op.form))
        return _Cross.cross(batched, tensor.movedim(dims[1], 0)), 0


class _Share(torch.autograd.Function):
    @staticmethod
    def forward(scope: TracedScope, tensor: Tensor) -> Tensor:
        recorder, value = scope.recorder, scope.value_of(tensor)
        outer = recorder.place_of(tensor)
        place = Place(outer.buffer, outer.views, (*scope.outer, scope))
        place.remember(value)
        return recorder.set_place(recorder.new_fake(TensorType.of(tensor), like=tensor), place)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.scope = inputs[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        # A gradient that is taken inside the scope is that of one example.
        is_inside = ctx.scope in ctx.scope.recorder.path
        return None, gradient if is_inside else ctx.scope.collect(gradient)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> Tensor:
        return ctx.scope.share(tangent).clone()  # type: ignore[no-any-return]

    @staticmethod
    def vmap(_: Any, dims: Any, scope: TracedScope, tensor: Tensor) -> tuple[Tensor, int]:
        return _Share.apply(scope, tensor), dims[1]
