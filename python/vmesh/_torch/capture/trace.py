"""One run of the user's function on fake tensors: its inputs, and what it captures."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from vmesh._mesh import Mesh
from vmesh._torch.aten import TensorType
from vmesh._torch.capture import settings
from vmesh._torch.capture.generators import Generators, Seed, identity
from vmesh._torch.capture.recorder import Recorder, untraced
from vmesh._torch.capture.state import origins
from vmesh._torch.capture.state.nodes import Node
from vmesh._torch.capture.state.symbols import Term
from vmesh._torch.capture.state.watch import History, Watch
from vmesh._torch.graph.aliasing import Buffer, Place, View
from vmesh._torch.graph.nodes import Path, Var
from vmesh._torch.location import Location, refusal, user_line
from vmesh._torch.private import (
    DTENSOR_MODULE,
    DisableTorchFunction,
    FakeTensor,
    are_transforms_active,
    disabled_torch_function,
    handle_of,
    maybe_current_level,
)
from vmesh._torch.tensors.boundary import Layout, layers, memory_of, needs_gradient, plain_layout
from vmesh._torch.tensors.dense import whole_storage

# These wrap a module in communication, and in memory that comes and goes, behind autograd's back.
_WRAPPERS = {
    "torch.distributed.fsdp": "fully_shard",
    "torch.distributed.tensor.parallel": "parallelize_module",
    "torch.nn.parallel.distributed": "DistributedDataParallel",
}
_ON_SHARDS = tuple(
    f"{DTENSOR_MODULE}.{name}"
    for name in (
        *("DTensor.from_local", "DTensor.to_local", "DTensor.full_tensor", "DTensor.redistribute"),
        "distribute_tensor",
    )
)


class _State(threading.local):
    trace: Trace | None = None


_state = _State()
#: A trace changes settings and classes that all threads share, and must put them back in order.
tracing_lock = threading.RLock()
os.register_at_fork(
    before=tracing_lock.acquire,
    after_in_parent=tracing_lock.release,
    after_in_child=tracing_lock.release,
)


def current_trace() -> Trace | None:
    return _state.trace


@dataclass(frozen=True, eq=False)
class StorageOf:
    member: Input


@dataclass(eq=False)
class Input:
    """A real tensor that the function reads. Views of one array share `value` and `buffer`."""

    stand_in: Tensor
    layout: Layout
    #: The array as the call finds it.
    value: Var
    buffer: Buffer
    views: tuple[View, ...]
    requires_grad: bool
    #: Where a call gets it, if it is no argument. A tensor here is the one that the trace found.
    source: Tensor | Term | Seed | StorageOf | None = None
    #: Whether the program is given its memory, and not that of another input.
    is_owner: bool = True
    #: Whether it aliases nothing, and a write to it is of no use to the caller.
    is_scratch: bool = False
    #: The real tensor, if autograd may have recorded that and not its stand-in.
    on_tape: Tensor | None = None


class Interception(Protocol):
    """Rewrites calls before autograd sees them."""

    def __enter__(self) -> Any: ...
    def __exit__(self, *error: Any) -> Any: ...
    def installed(self) -> contextlib.AbstractContextManager[None]: ...
    def replace_builtin(self, builtin: Any) -> Any: ...


class Trace:
    """The forward and each backward pass add to the one graph, each with a watch of its own."""

    interceptor: Interception
    watch: Watch

    def __init__(self) -> None:
        self.generators = Generators(self._add_seed, self._is_new)
        self.recorder = Recorder(self._capture_late, self.generators, lambda: self.watch.paused())
        self.location = user_line()
        self.mesh: Mesh | None = None
        self.keep_order = False
        #: Those of the present pass.
        self.inputs: list[Input] = []
        #: The tensors whose gradients it has asked autograd to keep.
        self.retained: list[Tensor] = []
        #: For each gradient that it takes of inputs: those that it flows to, and those it is for.
        self.unrelated: list[tuple[list[Input], list[Input], Location]] = []
        #: Whether the function records gradients by torch.autograd.grad, within torch.func.
        self.is_order_open = False
        self._joined: frozenset[int] = frozenset()
        self._inherited: dict[int, tuple[Tensor, Input]] = {}
        self._captured: dict[int, Input] = {}
        self._owners: dict[object, Input] = {}
        self._numbers: dict[Term, Input] = {}
        self._is_transformed = self._is_watched = False

    @contextlib.contextmanager
    def active(
        self,
        history: History,
        joined: frozenset[int],
        inherited: dict[int, tuple[Tensor, Input]] | None,
    ) -> Iterator[None]:
        """One pass. `joined` has
        the ids of the tensors that are to be views of their storage. A backward pass `inherited`
        the tensors that its forward captured.
        """
        with contextlib.ExitStack() as stack:
            stack.enter_context(tracing_lock)
            self._is_transformed = are_transforms_active()
            self._is_watched, self._joined = not history.is_pure, joined
            self.inputs, self._inherited = [], inherited or {}
            self.retained, self.unrelated = [], []
            self.watch = Watch(self, history, is_backward=inherited is not None)
            stack.callback(self._forget)
            stack.callback(setattr, _state, "trace", _state.trace)
            _state.trace = self
            stack.enter_context(settings.for_tracing())
            stack.enter_context(self.recorder.fake_mode)
            stack.enter_context(self.recorder)
            stack.enter_context(self.interceptor.installed())
            yield

    def _forget(self) -> None:
        """The tensors may be freed now, and their ids be given to others."""
        del self.watch
        self._inherited, self._captured, self._owners, self._numbers = {}, {}, {}, {}

    def use_mesh(self, mesh: Mesh) -> None:
        if not isinstance(mesh, Mesh):
            raise TypeError(f"expected a vmesh.Mesh, but got {mesh!r}")
        if self.mesh not in (None, mesh):
            raise refusal(
                f"a function runs on one mesh, but this one uses {self.mesh} and {mesh}; move a "
                "tensor with vmesh.distribute(x.full_tensor(), mesh, placements)"
            )
        self.mesh = mesh

    # Inputs.

    def add_input(self, tensor: Tensor, *, is_scratch: bool = False) -> Input:
        _check_is_its_elements(type(tensor))
        with untraced():
            memory, layout, views = memory_of(tensor)
            is_joined = id(tensor) in self._joined
            like = tensor if views or is_joined else None
            if layout.strides and like is None:
                like = torch.empty_strided(layout.shape, layout.strides, device="meta")
            stand_in = self.recorder.new_fake(TensorType.of(tensor), like)
            # The method of this name is refused inside a torch.func transform.
            stand_in.requires_grad = needs_gradient(tensor)
            value = Var(TensorType(layout.shape, layout.dtype))
            buffer = Buffer(value, layout.strides or _row_major(layout.shape), ())
            added = Input(stand_in, layout, value, buffer, views, stand_in.requires_grad)
            if is_joined:
                owner = self._storage_of(tensor, added)
                added.views = owner.buffer.strided(tensor)
            else:
                owner = added if is_scratch else self._owners.setdefault(id(memory), added)
        if layout.mesh:
            self.use_mesh(layout.mesh)
        added.value, added.buffer = owner.value, owner.buffer
        added.is_owner, added.is_scratch = owner is added, is_scratch
        self.recorder.set_place(stand_in, Place(added.buffer, added.views, ()))
        self.inputs.append(added)
        return added

    def add_argument(self, tensor: Tensor) -> Input:
        """The function may find the same tensor in Python's state."""
        self._captured[id(tensor)] = self.add_input(tensor)
        return self._captured[id(tensor)]

    def _storage_of(self, tensor: Tensor, member: Input) -> Input:
        key = "storage", handle_of(tensor.untyped_storage())
        if key not in self._owners:
            storage = self._owners[key] = self.add_input(whole_storage(tensor), is_scratch=True)
            storage.source, storage.is_scratch = StorageOf(member), False
        return self._owners[key]

    def number(self, term: Term) -> Tensor:
        """A tensor with no dims that holds each call's value of a symbol."""
        if term not in self._numbers:
            dtype = torch.int64 if hasattr(term.kind, "__index__") else torch.float64
            self._numbers[term] = self._add_scalar(term, dtype)
        return self._numbers[term].stand_in

    def _add_seed(self, seed: Seed) -> Var:
        return self._add_scalar(seed, torch.int64).value

    def _add_scalar(self, source: Term | Seed, dtype: torch.dtype) -> Input:
        value = Var(TensorType((), dtype))
        place = Place(Buffer(value, (), ()), (), ())
        stand_in = self.recorder.set_place(self.recorder.new_fake(value.type), place)
        layout = plain_layout((), dtype, False, None)
        self.inputs.append(Input(stand_in, layout, value, place.buffer, (), False, source))
        return self.inputs[-1]

    def stand_in(self, tensor: Tensor) -> Tensor:
        """What the function is to compute with, in place of a tensor that may be real."""
        *wrappers, base = layers(tensor)
        if isinstance(base, FakeTensor):
            return tensor
        if wrappers and maybe_current_level() is not None:
            if self._is_transformed:
                raise refusal(
                    "this tensor is captured between two torch.func transforms, one outside the "
                    "compiled function and one inside; pass it as an argument"
                )
            # A transform within the function wrapped it. The recorder meets what is inside.
            return tensor
        return self._capture(tensor).stand_in

    def localise(self, tensor: Tensor, path: Path | None = None) -> Tensor:
        """What stands for `tensor` within `path`, which is by default the open scopes."""
        tensor = self.stand_in(tensor)
        if torch.is_grad_enabled():
            with DisableTorchFunction():
                for scope in self.recorder.path if path is None else path:
                    tensor = scope.share(tensor)
        return tensor

    def _capture(self, tensor: Tensor) -> Input:
        if id(tensor) not in self._captured:
            # What a backward pass finds in Python's state, it reads as it is by then.
            if id(tensor) in self._inherited and id(tensor) not in self.watch.reach.known:
                return self._inherited[id(tensor)][1]
            with self.watch.paused(), untraced():
                self.generators.check_not_state(tensor)
                added = self._captured[id(tensor)] = self.add_input(tensor)
            added.source = tensor
        return self._captured[id(tensor)]

    def _capture_late(self, tensor: Tensor) -> Tensor:
        earlier = self._inherited.get(id(tensor))
        captured = earlier[1] if earlier and earlier[1].on_tape is tensor else self._capture(tensor)
        captured.on_tape = tensor
        return captured.stand_in

    # What the watch reports.

    def replace_builtin(self, builtin: Any) -> Any:
        return self.interceptor.replace_builtin(builtin)

    def on_torch_code(self, name: str) -> None:
        if name in _ON_SHARDS:
            raise no_shards()
        for package, wrapper in _WRAPPERS.items():
            if name.startswith(package):
                raise refusal(
                    f"vmesh cannot compile a module that {wrapper} has wrapped; place its "
                    "parameters with vmesh.distribute_module, and split the batch as a DTensor"
                )

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        _state.trace = None
        try:
            with untraced():
                yield
        finally:
            _state.trace = self

    def on_generator(self, generator: torch.Generator, method: str, is_done: bool) -> None:
        if method in ("seed", "initial_seed", "clone_state"):
            self.watch.give_up(f"it calls Generator.{method}", user_line())
        with untraced():
            self.generators.on_method(generator, method, is_done)

    def node_of(self, generator: torch.Generator) -> Node | None:
        nodes = (x for x in self.watch.reach.nodes if type(x.original) is torch.Generator)
        return next((x for x in nodes if identity(x.original) == identity(generator)), None)

    def _is_new(self, generator: torch.Generator) -> bool:
        defaults = (torch.default_generator, *torch.cuda.default_generators)
        is_default = identity(generator) in map(identity, defaults)
        return self._is_watched and not (is_default or self.node_of(generator))


def no_shards(location: Location | None = None) -> Exception:
    return refusal(
        "a compiled function sees whole tensors; use vmesh.local_map for shards and "
        "vmesh.redistribute for placements, or do this outside",
        location,
    )


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return torch.empty(shape, device="meta").stride()


def _check_is_its_elements(kind: type[Tensor]) -> None:
    """Some of PyTorch's subclasses mean what their __torch_function__ says, whatever they hold."""
    own = vars(kind).get("__torch_function__", disabled_torch_function)
    is_special = own is not disabled_torch_function and kind is not Tensor
    is_lazy = issubclass(kind, nn.UninitializedParameter | nn.UninitializedBuffer)
    if is_special and not is_lazy and origins.of_class(kind) is origins.Origin.TORCH:
        raise refusal(
            f"a {kind.__name__} cannot be traced, since its elements are not its meaning; use a "
            "plain tensor, such as a boolean mask"
        )
