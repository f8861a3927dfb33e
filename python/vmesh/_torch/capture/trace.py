"""One run of the user's function on fake tensors: its inputs, and what it captures."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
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
from vmesh._torch.capture.state.changes import Change
from vmesh._torch.capture.state.nodes import Node
from vmesh._torch.capture.state.symbols import Term, Values
from vmesh._torch.capture.state.watch import History, Watch
from vmesh._torch.capture.varying import BUILTINS, ShapeHistory, Varying
from vmesh._torch.capture.wishes import Wishes
from vmesh._torch.graph.aliasing import Buffer, Place, View
from vmesh._torch.graph.nodes import Path, Var
from vmesh._torch.graph.sizes import is_symbolic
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
from vmesh._torch.tensors.resizing import is_resizable

# These communicate behind autograd's back.
_WRAPPERS = {
    "torch.distributed.fsdp": "this part of FSDP; call it outside the compiled function",
    "torch.nn.parallel.distributed": "DistributedDataParallel; wrap the module with fully_shard, "
    "or place it with vmesh.distribute_module",
}
_ON_SHARDS = tuple(
    f"{DTENSOR_MODULE}.{name}"
    for name in (
        *("DTensor.to_local", "DTensor.full_tensor", "DTensor.redistribute"),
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
    def replace_method(self, method: Any) -> Any: ...
    def changes(self) -> list[Change]: ...


class PerProcess(Protocol):
    """Code for which a plain tensor is each process's own. scopes/processes.py has the design."""

    #: The scope of the whole function, if it is such code.
    path: Path
    #: Set when a trace that has no such scope finds that it needs one.
    wanted: Mesh | None

    def begin(self, mesh: Mesh) -> None: ...
    def installed(self) -> contextlib.AbstractContextManager[None]: ...
    def replace_method(self, method: Any) -> Any: ...
    def is_global(self, value: Var) -> bool: ...
    def settle(self, source: Input, gradient: Tensor) -> Tensor: ...


class Trace:
    """The forward and each backward pass add to the one graph, each with a watch of its own."""

    interceptor: Interception
    processes: PerProcess
    watch: Watch

    def __init__(self, shapes: ShapeHistory | None = None) -> None:
        self.varying = Varying(shapes)
        self._is_backward = False
        self.generators = Generators(self._add_seed, self._is_new)
        self.recorder = Recorder(self._capture_late, self.generators, lambda: self.watch.paused())
        self.location = user_line()
        self.mesh: Mesh | None = None
        self.wishes = Wishes()
        #: As the present pass found them.
        self.switches = settings.read_switches()
        #: Whether autocast follows CUDA's lists of ops, and not the CPU's.
        self.casts_as_gpu = False
        #: Those of the present pass.
        self.inputs: list[Input] = []
        #: The tensors whose gradients it has asked autograd to keep.
        self.retained: list[Tensor] = []
        #: For each gradient that it takes of inputs: those that it flows to, and those it is for.
        self.unrelated: list[tuple[list[Input], list[Input], Location]] = []
        #: Whether the function records gradients by torch.autograd.grad, within torch.func.
        self.is_order_open = False
        #: Whether it takes any gradient itself.
        self.takes_gradients = False
        #: The nodes of autograd's that a backward pass of the function's has freed.
        self.spent: set[Any] = set()
        #: What checkpoints keep.
        self.checkpointed: list[Var] = []
        #: The real tensor of each input, and if it is an argument, its position from the end.
        self._reals: dict[Input, tuple[Tensor, int | None]] = {}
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
        values: Values,
    ) -> Iterator[None]:
        """One pass. `joined` has the ids of the tensors that are to be views of their storage. A
        backward pass `inherited` the tensors that its forward captured, and has the call's
        `values`.
        """
        with contextlib.ExitStack() as stack:
            stack.enter_context(tracing_lock)
            self._is_transformed = are_transforms_active()
            self._is_watched, self._joined = not history.is_pure, joined
            self.inputs, self._inherited = [], inherited or {}
            self.retained, self.unrelated = [], []
            self.switches = settings.read_switches()
            self.watch = Watch(self, history, is_backward=inherited is not None)
            self.watch.tape.symbol_of_size = self.varying.symbol_of
            self._is_backward = inherited is not None
            stack.callback(self._forget)
            stack.enter_context(self.varying.remembering())
            if self._is_backward and self.varying:
                stack.enter_context(self.varying.in_backward(values, self.watch.tape))
                stack.callback(self.recorder.fakes.forget)
            stack.callback(setattr, _state, "trace", _state.trace)
            _state.trace = self
            stack.enter_context(settings.for_tracing())
            stack.enter_context(self.recorder.fake_mode)
            stack.enter_context(self.recorder)
            stack.enter_context(self.interceptor.installed())
            stack.enter_context(self.processes.installed())
            yield

    def _forget(self) -> None:
        """The tensors may be freed now, and their ids be given to others."""
        del self.watch
        self._inherited, self._captured, self._owners, self._numbers = {}, {}, {}, {}
        self._reals = {}

    @property
    def user_scopes(self) -> Path:
        """Those that the function has opened."""
        return self.recorder.path[len(self.processes.path) :]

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

    def add_input(
        self, tensor: Tensor, *, is_scratch: bool = False, shape: Sequence[Any] | None = None
    ) -> Input:
        """A `shape` with symbols makes it count as contiguous."""
        _check_is_its_elements(type(tensor))
        with untraced():
            memory, layout, views = memory_of(tensor)
            path = () if layout.mesh else self.processes.path
            is_joined = id(tensor) in self._joined
            if shape is None or not is_symbolic(shape):
                shape = None
            elif not layout.mesh:
                layout = plain_layout(layout.shape, layout.dtype, layout.gpu, None)
            like = tensor if views or is_joined else None
            if layout.strides and like is None:
                like = torch.empty_strided(layout.shape, layout.strides, device="meta")
            stand_in = self.recorder.new_fake(
                TensorType(tuple(shape or tensor.shape), tensor.dtype), like
            )
            # The method of this name is refused inside a torch.func transform.
            stand_in.requires_grad = needs_gradient(tensor)
            value = Var(TensorType(tuple(shape or layout.shape), layout.dtype), path)
            buffer = Buffer(value, layout.strides or _row_major(value.type.shape), path)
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
        self.recorder.set_place(stand_in, Place(added.buffer, added.views, path))
        self.inputs.append(added)
        return added

    def add_arguments(self, tensors: Sequence[Tensor]) -> list[Input]:
        """The function may find the same tensors in Python's state."""
        for position, tensor in enumerate(tensors, -len(tensors)):
            added = self._captured[id(tensor)] = self.add_input(
                tensor, shape=self._shape_for(tensor, position)
            )
            self._reals[added] = tensor, position
        return [self._captured[id(tensor)] for tensor in tensors]

    def input_of(self, tensor: Tensor) -> Input | None:
        """For a tensor of the caller's, or what stands for one."""
        if len(layers(tensor)) > 1:
            return None
        if isinstance(tensor, FakeTensor):
            return next((x for x in self._reals if x.stand_in is tensor), None)
        if id(tensor) in self._inherited and id(tensor) not in self.watch.reach.known:
            self.watch.reach.pin(tensor, "a captured tensor")
        return self._capture(tensor)

    def real_of(self, source: Input) -> Tensor | None:
        return self._reals[source][0] if source in self._reals else None

    def holder_of(self, source: Input) -> Node:
        """The node for the real tensor of an input."""
        return self._holder(*self._reals[source])

    def _holder(self, tensor: Tensor, position: int | None) -> Node:
        with self.watch.paused(), untraced():
            if node := self.watch.reach.known.get(id(tensor)):
                return node
            if position is None:
                return self.watch.reach.pin(tensor, "a captured tensor")
            return self.watch.reach.add_root(tensor, "an argument", position)

    def _shape_for(self, tensor: Tensor, position: int | None) -> Sequence[Any] | None:
        """With symbols for the sizes that have differed between calls, if it could be padded."""
        node = self.watch.reach.known.get(id(tensor))
        if self._is_backward or self.processes.path or not (node or position):
            return None
        with untraced():
            if (
                isinstance(tensor, nn.Parameter)
                or id(tensor) in self._joined
                or not is_resizable(tensor)
            ):
                return None

            def read(dim: int) -> Term:
                whole = self.watch.term_for(self._holder(tensor, position))
                return self.watch.tape.add(
                    Term(int, f"a size of {whole.name}", Tensor.size, (whole, dim))
                )

            shape = self.varying.shape_for(node.name if node else f"#{position}", tensor, read)
        self.recorder.fake_mode.shape_env = self.varying.shapes
        self.watch.shadow_builtins()
        return shape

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
        value = Var(TensorType((), dtype), self.processes.path if isinstance(source, Seed) else ())
        place = Place(Buffer(value, (), ()), (), ())
        stand_in = self.recorder.set_place(self.recorder.new_fake(value.type), place)
        layout = plain_layout((), dtype, None, None)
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
                added = self._captured[id(tensor)] = self.add_input(
                    tensor, shape=self._shape_for(tensor, None)
                )
            added.source, self._reals[added] = tensor, (tensor, None)
        return self._captured[id(tensor)]

    def _capture_late(self, tensor: Tensor) -> Tensor:
        earlier = self._inherited.get(id(tensor))
        captured = earlier[1] if earlier and earlier[1].on_tape is tensor else self._capture(tensor)
        captured.on_tape = tensor
        return captured.stand_in

    # What the watch reports.

    def replace_method(self, method: Any) -> Any:
        return self.processes.replace_method(self.interceptor.replace_method(method))

    def builtins(self) -> Mapping[str, Any]:
        return BUILTINS if self.varying else {}

    def on_torch_code(self, name: str) -> None:
        if name in _ON_SHARDS:
            raise no_shards()
        for package, wrapper in _WRAPPERS.items():
            if name.startswith(package):
                raise refusal(f"vmesh cannot compile {wrapper}")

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
