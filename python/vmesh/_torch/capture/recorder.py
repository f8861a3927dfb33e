"""Runs PyTorch code on fake tensors, and records its ATen ops as nodes.

The recorder is a dispatch mode, so it stands below autograd and torch.func, and sees their work as
plain ops. In the one pass it also decomposes ops, and turns writes into new values.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from vmesh._errors import CompileError
from vmesh._torch.aten import TensorType, decompositions
from vmesh._torch.aten.registry import RULES
from vmesh._torch.capture import lazy_zeros
from vmesh._torch.capture.fakes import Fakes
from vmesh._torch.capture.generators import Generators
from vmesh._torch.graph.aliasing import (
    SAME_VALUE,
    Buffer,
    Place,
    View,
    Write,
    functional_variant,
    with_defaults,
    written_arguments,
)
from vmesh._torch.graph.evaluation import evaluate, is_evaluable
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.graph.nodes import Enter, Exit, Node, Path, Primitive, Var, join, needed_nodes
from vmesh._torch.graph.sizes import SYMBOLIC
from vmesh._torch.location import Location, refusal, user_line
from vmesh._torch.private import (
    DataDependentOutputException,
    DisableFuncTorch,
    DisableTorchFunction,
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
    OpOverload,
    PlainDispatchMode,
    can_decompose,
    current_autograd_node,
    disable_current_modes,
    forward_level,
    guard_scalar,
    next_sequence_number,
    run_composite,
    schema_of,
    sequence_number_of,
    set_forward_level,
)
from vmesh._torch.tensors.boundary import stale_tensor

aten = torch.ops.aten

_COPIES = (aten.clone.default, aten.lift_fresh_copy.default)
_COLLECTIVES = (
    "c10d",
    "c10d_functional",
    "_c10d_functional",
    "_c10d_functional_autograd",
    "_dtensor",
)
_DEVICE = torch.ops.prim.device.default
_METADATA_OPS = (_DEVICE, aten._assert_tensor_metadata.default)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Ops run for real, and on tensors as they are."""
    with disable_current_modes(), DisableFuncTorch(), DisableTorchFunction():
        yield


class Recorder(PlainDispatchMode):
    def __init__(
        self,
        capture: Callable[[Tensor], Tensor],
        generators: Generators,
        unwatched: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        """`capture` gives the fake tensor for a real one. Ops run within `unwatched`."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.fake_mode = FakeTensorMode()
        #: The scopes that are open, outermost first.
        self.path: Path = ()
        #: All of them, by number.
        self.nodes: list[Node] = []
        #: The nodes that must run though nothing uses their results.
        self.effects: list[Node] = []
        self.writes: list[Write] = []
        #: The constants that share memory with an array of NumPy's, and their first values.
        self.borrowed: list[tuple[Tensor, Buffer, Var]] = []
        self._capture, self._generators, self._unwatched = capture, generators, unwatched
        self.fakes = Fakes(self.fake_mode, self.place_of)
        self._zeros: set[Var] = set()
        self._decomposing: set[OpOverload] = set()
        self._location = user_line()
        self._is_within_op = False
        self._tape_positions = [next_sequence_number()]
        self._tape_locations = [self._location]

    # Tensors and their values.

    def new_tensor(self, value: Var, like: Tensor | None = None) -> Tensor:
        """A tensor with memory of its own. It has the strides of `like`, or is contiguous."""
        return self._bind(self.new_fake(value.type, like), value)

    def new_fake(self, type_: TensorType, like: Tensor | None = None) -> Tensor:
        """A tensor that has no place yet, with the strides of `like`."""
        with untraced():
            meta = torch.empty(type_.shape, dtype=type_.dtype, device="meta")
            if like is not None:
                meta.set_(meta.untyped_storage(), like.storage_offset(), like.shape, like.stride())
            return FakeTensor(self.fake_mode, meta, torch.device("cpu"))

    def place_of(self, tensor: Tensor) -> Place:
        if not isinstance(tensor, FakeTensor):
            tensor = self._capture(tensor)
        elif tensor.fake_mode is not self.fake_mode or "_vmesh_place" not in vars(tensor):
            raise stale_tensor()
        place: Place = vars(tensor)["_vmesh_place"]
        return place

    @staticmethod
    def set_place(tensor: Tensor, place: Place) -> Tensor:
        vars(tensor)["_vmesh_place"] = place
        return tensor

    def value_of(self, tensor: Tensor) -> Var:
        """The present value of a tensor. This is for callers above the dispatcher."""
        place = self.place_of(tensor)
        if place.current is None or not _is_settled(place.buffer):
            # Taking its views again is the work of the handler, where this mode is off.
            with DisableFuncTorch(), DisableTorchFunction(), torch.no_grad():
                aten.detach.default(tensor)
        assert place.current
        return place.current

    def known_value_of(self, fake: Tensor) -> Var | None:
        """The same, unless a write has come between."""
        place = vars(fake).get("_vmesh_place")
        return place.current if place else None

    def _bind(self, tensor: Tensor, value: Var) -> Tensor:
        buffer = Buffer(value, tensor.stride(), self.path)
        return self.set_place(tensor, Place(buffer, (), self.path))

    def _read(self, tensor: Tensor) -> Var:
        place = self.place_of(tensor)
        self._settle(place.buffer)
        return self._value_at(place)

    def _value_at(self, place: Place) -> Var:
        if place.current is None:
            place.remember(self._values_along(place.buffer.value, place.views)[-1])
        assert place.current
        return place.current

    def _settle(self, buffer: Buffer) -> None:
        """Brings a buffer up to date with the writes to the others that are tied to its memory."""
        root = buffer.root
        if root.written is buffer:
            return
        inner, root.written = root.written, None
        while inner and inner.mirror:
            self._put(inner.mirror.outer, inner.mirror.exit(inner.value))
            inner.mirror.base = inner.mirror.outer.buffer.value
            inner = inner.mirror.outer.buffer
        if mirror := buffer.mirror:
            self._settle(mirror.outer.buffer)
            if mirror.base is not mirror.outer.buffer.value:
                buffer.value = mirror.enter(self._value_at(mirror.outer))
                mirror.base = mirror.outer.buffer.value

    def _values_along(self, base: Var, views: Sequence[View]) -> list[Var]:
        values = [base]
        for view in views:
            tensor = self.new_tensor(values[-1])
            args, kwargs = (tensor, *view.args), dict(view.kwargs)
            result = view.op(*args, **kwargs)
            values.append(self._compute(view.op, args, kwargs, result)[view.piece or 0])
        return values

    def _write(self, tensor: Tensor, value: Var) -> None:
        place = self.place_of(tensor)
        for scope in self.path:
            if scope not in place.buffer.born and (scope in value.path or not scope.lets_write):
                raise refusal(
                    f"this writes, inside {scope.name}, to a tensor from outside it; clone the "
                    "tensor first, or pass it as an argument that is mapped or sharded"
                )
        self._settle(place.buffer)
        self._put(place, value)
        if place.buffer.mirror:
            place.buffer.mirror.is_written, place.buffer.root.written = True, place.buffer

    def _put(self, place: Place, value: Var) -> None:
        written = value
        bases = self._values_along(place.buffer.value, place.views[:-1])
        for view, base in reversed(list(zip(place.views, bases, strict=False))):
            base_tensor, new = self.new_tensor(base), self.new_tensor(value)
            with self:
                result = view.put(base_tensor, new)
            value = self._read(result)
        place.buffer.value = value
        self.writes.append(
            Write(place.buffer, value, self.path, self._location, len(self.nodes) - 1)
        )
        place.remember(written)

    # Nodes.

    def add_node(
        self,
        op: OpOverload | Enter | Exit | Primitive,
        args: tuple[Any, ...],
        types: Sequence[TensorType],
        path: Path,
        kwargs: dict[str, Any] | None = None,
    ) -> Node:
        kwargs = kwargs or {}
        location = self._location if self._is_within_op else self._locate()
        node = Node(op, args, kwargs, leaves(Var, (args, kwargs)), path, location)
        node.number = len(self.nodes)
        self.nodes.append(node)
        node.results = [Var(t, path[:-1] if isinstance(op, Exit) else path, node) for t in types]
        return node

    def apply(
        self, op: Primitive, tensors: Sequence[Tensor | None], types: Sequence[TensorType]
    ) -> tuple[Tensor, ...]:
        """Records one of vmesh's own ops. This is for callers above the dispatcher."""
        if not op.name:
            types = [TensorType(tuple(map(int, x.shape)), x.dtype) for x in types]
        values = map_leaves(self.value_of, Tensor, tuple(tensors))
        path = self.path_for(leaves(Var, values), pinned=op.communicates)
        return tuple(map(self.new_tensor, self.add_node(op, values, types, path).results))

    def path_for(self, operands: Sequence[Var], *others: Path, pinned: bool = False) -> Path:
        """Where an op stands. Unless it is pinned, it leaves the vmaps that it uses nothing of."""
        around = self.path
        while around and around[-1].hoists and not pinned:
            around = around[:-1]
        return join([around, *others, *(var.path for var in operands)], self.path)

    def _locate(self) -> Location:
        """The user's line, or in a backward pass, that of the op which is being differentiated."""
        location = None
        if (forward := current_autograd_node()) is not None:
            position = bisect.bisect_right(self._tape_positions, sequence_number_of(forward))
            if 0 < position < len(self._tape_positions):
                location = self._tape_locations[position]
        location = location or user_line()
        self._tape_positions.append(next_sequence_number())
        self._tape_locations.append(location)
        return location

    def _constant(self, real: Tensor) -> Tensor:
        with untraced():
            copy = real.detach().cpu().clone()
        op = Primitive(lambda builder: [builder.constant(copy)], evaluate=lambda: [copy])
        return self.new_tensor(self.add_node(op, (), [TensorType.of(copy)], ()).results[0])

    def _lazy_zero(self, type_: TensorType) -> Var:
        type_ = TensorType(tuple(map(int, type_.shape)), type_.dtype)
        op = Primitive(lambda builder: [builder.full(type_.shape, 0, type_.dtype)])
        [value] = self.add_node(op, (), [type_], ()).results
        self._zeros.add(value)
        return value

    # Ops.

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if op is _DEVICE and type(args[0]) is FakeTensor:
            # C++ code asks this many times for each op.
            return args[0].fake_device
        if self._is_within_op:
            return self._handle(op, args, kwargs or {})
        with self._unwatched(), DisableTorchFunction():
            # Fake kernels print their arguments as they try overloads, and below autograd that
            # fails while it has a level of forward mode.
            level = forward_level()
            set_forward_level(-1)
            self._location = self._location if op in _METADATA_OPS else self._locate()
            self._is_within_op = True
            try:
                return self._handle(op, args, kwargs or {})
            finally:
                self._is_within_op = False
                set_forward_level(level)

    def _handle(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        if op is aten.lift_fresh.default and not isinstance(args[0], FakeTensor):
            constant = self._constant(args[0])
            if not args[0].untyped_storage().resizable():
                buffer = self.place_of(constant).buffer
                self.borrowed.append((args[0], buffer, buffer.value))
            return constant
        if op.namespace in _COLLECTIVES:
            raise refusal(
                f"{op} cannot run inside a compiled function; call it outside, or pass DTensors "
                "and let vmesh place the collectives, or use vmesh.comm in a vmesh.local_map"
            )
        args, kwargs = map_leaves(self._as_fake, Tensor, (args, kwargs))
        if op in _METADATA_OPS:
            return op(*args, **kwargs)
        if op is lazy_zeros.MAKE:
            type_ = TensorType(tuple(args[0]), kwargs.get("dtype") or torch.get_default_dtype())
            return self.new_tensor(self._lazy_zero(type_))
        if kwargs.get("device") is not None and kwargs["device"].type != "meta":
            kwargs["device"] = torch.device("cpu")
        return self._dispatch(op, args, kwargs)

    def _as_fake(self, tensor: Tensor) -> Tensor:
        if isinstance(tensor, FakeTensor):
            self.place_of(tensor)
            return tensor
        return self._capture(tensor)

    def _dispatch(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        if composite := _composite_kernel(op):
            with self:
                result = composite(*args, **kwargs)
            if result is not NotImplemented:
                return result
        if torch.Tag.inplace_view in op.tags:
            return self._restride(op, args, kwargs)
        if schema_of(op).is_mutable:
            return self._mutate(op, args, kwargs)
        try:
            result = self.fakes.run(op, args, kwargs)
        except (DataDependentOutputException, DynamicOutputShapeException) as error:
            return self._evaluate(op, args, kwargs, error)
        if op.is_view:
            return self._view(op, args, kwargs, result)
        if schema_of(op).returns and not leaves(Tensor, result):
            return result
        values = iter(self._compute(op, args, kwargs, result))
        return map_leaves(lambda fake: self._bind(self._own(fake), next(values)), Tensor, result)

    def _own(self, fake: Tensor) -> Tensor:
        """Some fake kernels return an argument, or one tensor twice."""
        return self.new_fake(TensorType.of(fake), fake) if "_vmesh_place" in vars(fake) else fake

    def _view(self, op: OpOverload, args: Any, kwargs: Any, result: Any) -> Any:
        parent = self.place_of(args[0])
        if op is aten.as_strided.default:
            parent.buffer.is_addressed |= not parent.buffer.is_dense
            place = Place(parent.buffer, parent.buffer.strided(result), self.path)
            return self.set_place(self._own(result), place)
        views = []
        values = self._compute(op, args, kwargs, result)
        for piece, (fake, value) in enumerate(zip(leaves(Tensor, result), values, strict=True)):
            view = View.of(op, args, kwargs, None if isinstance(result, Tensor) else piece)
            added = () if op in SAME_VALUE else (view,)
            place = Place(parent.buffer, parent.views + added, self.path)
            place.remember(value)
            views.append(self.set_place(self._own(fake), place))
        return views[0] if isinstance(result, Tensor) else views

    def _restride(self, op: OpOverload, args: Any, kwargs: Any) -> Tensor:
        """An op such as squeeze_, which makes a tensor another view of its memory."""
        tensor: Tensor = args[0]
        place, variant = self.place_of(tensor), functional_variant(op)
        if op.overloadpacket in (aten.resize_, aten.resize_as_):
            had = tensor.numel()
            op(*args, **kwargs)
            if not had:
                with self:
                    fresh = torch.zeros_like(tensor)
                return self._bind(tensor, self._read(fresh))
            if tensor.numel() <= had:
                return self.set_place(
                    tensor, Place(place.buffer, place.buffer.strided(tensor), place.born)
                )
        elif variant and variant.is_view:
            view = self._dispatch(variant, args, kwargs)
            op(*args, **kwargs)
            return self.set_place(tensor, self.place_of(view))
        raise refusal(
            f"{op} gives a tensor other memory, which cannot be traced; make a new tensor"
        )

    def _mutate(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        targets = leaves(Tensor, written_arguments(op, args, kwargs))
        variant = functional_variant(op)
        outs = {argument.name for argument in schema_of(op).arguments if argument.is_out}
        if variant is None:
            result = self.fakes.run(op, args, kwargs)
            fakes = leaves(Tensor, (result, targets))
            news = [self.new_tensor(x) for x in self._record(op, args, kwargs, fakes)]
        else:
            inputs = {name: value for name, value in kwargs.items() if name not in outs}
            if outs and any(argument.name == "dtype" for argument in schema_of(variant).arguments):
                inputs.setdefault("dtype", targets[0].dtype)
            news = leaves(Tensor, self._dispatch(variant, with_defaults(op, args), inputs))
            # This checks that the targets can hold the results, and resizes an `out`.
            result = self.fakes.run(op, args, kwargs)

        first = len(news) - len(targets)
        for target, new in zip(targets, news[first:], strict=True):
            with self:
                new = new.to(target.dtype).expand(target.shape) if _differ(new, target) else new
            place = self.place_of(target)
            if outs and not place.views and place.buffer.value.type.shape != target.shape:
                self._bind(target, self._read(new))
            else:
                self._write(target, self._read(new))
        fresh = iter(news)
        return map_leaves(
            lambda fake: fake if any(fake is x for x in targets) else next(fresh), Tensor, result
        )

    def _compute(self, op: OpOverload, args: Any, kwargs: Any, result: Any) -> list[Var]:
        """The values of the tensors in `result`, which is what the op gives for fake tensors."""
        if op in SAME_VALUE or op in _COPIES:
            return [self._read(args[0])]
        if self._zeros and args:
            are_zeros = [isinstance(x, Tensor) and self._read(x) in self._zeros for x in args]
            if lazy_zeros.gives_zeros(op, are_zeros):
                return [self._lazy_zero(TensorType.of(x)) for x in leaves(Tensor, result)]
        if op is aten.copy.default and not _differ(args[0], args[1]):
            return [self._read(args[1])]
        parts = self._decompose(op, args, kwargs)
        fakes = result if isinstance(result, tuple | list) else [result]
        if parts is None or len(parts) != len(fakes):
            return self._record(op, args, kwargs, result)
        # A decomposition may give a placeholder for a result that only a backward op would use.
        pairs = [(p, fake) for p, fake in zip(parts, fakes, strict=True) if fake is not None]
        usable = [isinstance(part, Tensor) and not _differ(part, fake) for part, fake in pairs]
        whole = [] if all(usable) else self._record(op, args, kwargs, result)
        return [self._read(pairs[n][0]) if good else whole[n] for n, good in enumerate(usable)]

    def _decompose(self, op: OpOverload, args: Any, kwargs: Any) -> Sequence[Any] | None:
        if op not in decompositions() or op in self._decomposing:
            return None
        self._decomposing.add(op)
        try:
            with self:
                parts = decompositions()[op](*args, **kwargs)
        except (RuntimeError, AssertionError):
            # The op took these arguments, so it is the decomposition that cannot.
            return None
        finally:
            self._decomposing.remove(op)
        if parts is NotImplemented or parts is None:
            return None
        return parts if isinstance(parts, tuple | list) else [parts]

    def _record(self, op: OpOverload, args: Any, kwargs: Any, result: Any) -> list[Var]:
        strided = None
        if schema_of(op).name.startswith("aten::as_strided"):
            # Its rule reads the strides, so the trace holds for these sizes alone.
            geometry = args[0].shape, args[0].stride(), args[0].storage_offset(), *args[1:]
            map_leaves(
                guard_scalar, SYMBOLIC, [list(x) if isinstance(x, tuple) else x for x in geometry]
            )
            strided = self.new_fake(TensorType.of(args[0]), args[0])
        args, kwargs = map_leaves(self._read, Tensor, (args, kwargs))
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        operands, draw = leaves(Var, (args, kwargs)), None
        path = self.path_for(operands, pinned=is_random)
        if is_random:
            generator = next(iter(leaves(torch.Generator, (args, kwargs))), None)
            args, kwargs = map_leaves(lambda _: None, torch.Generator, (args, kwargs))
            with untraced():
                draw, first_path = self._generators.draw(generator, path)
            if current_autograd_node() is not None:
                # A checkpoint repeats a draw, and may do so when its vmap has ended.
                path = self.path_for(operands, first_path, pinned=True)
        types = [TensorType.of(fake) for fake in leaves(Tensor, result)]
        node = self.add_node(op, args, types, path, kwargs)
        node.draw = draw
        node.fake_result = map_leaves(TensorType.of, Tensor, result)
        node.fake_input = strided
        if operands and not types:
            self.effects.append(node)
        return node.results

    def _evaluate(self, op: OpOverload, args: Any, kwargs: Any, error: Exception) -> Any:
        """Runs an op that looks at elements, if they come from constants alone."""
        args, kwargs = map_leaves(self._read, Tensor, (args, kwargs))
        operands = leaves(Var, (args, kwargs))
        nodes = needed_nodes(operands)
        if not all(map(is_evaluable, nodes)) or any(not x.node for n in nodes for x in n.operands):
            raise _depends_on_data(op, error) from None
        for node in nodes:
            # The trace then holds for these sizes alone.
            node.args, node.kwargs = map_leaves(guard_scalar, SYMBOLIC, (node.args, node.kwargs))
        with untraced():
            known = evaluate(nodes, {})
            if not all(var in known for var in operands):
                raise _depends_on_data(op, error) from None
            args, kwargs = map_leaves(known.__getitem__, Var, (args, kwargs))
            result = op(*args, **kwargs)
        return map_leaves(self._constant, Tensor, result)


def _is_settled(buffer: Buffer) -> bool:
    written, mirror = buffer.root.written, buffer.mirror
    if written or not mirror:
        return written in (None, buffer)
    return mirror.base is mirror.outer.buffer.value and _is_settled(mirror.outer.buffer)


def _differ(first: Tensor, second: Tensor) -> bool:
    return first.shape != second.shape or first.dtype != second.dtype


@functools.cache
def _composite_kernel(op: OpOverload) -> Callable[..., Any] | None:
    """How PyTorch itself writes `op` as other ops, if that is the way to trace it."""
    if schema_of(op).name.startswith("aten::_foreach_"):
        return lambda *args, **kwargs: run_composite(op, args, kwargs)
    # The schemas of these do not say whether they alias or write to an argument.
    is_vague = op.is_view or op is aten.native_batch_norm.default
    has_own_way = op in RULES or op in decompositions()
    return op.decompose if (is_vague or not has_own_way) and can_decompose(op) else None


def _depends_on_data(op: OpOverload, error: Exception) -> CompileError:
    if isinstance(error, DynamicOutputShapeException):
        return refusal(
            f"the shape of the result of {op} depends on data, and compiled shapes are "
            "fixed; keep the shape and mask with torch.where, use torch.nonzero_static, or do this "
            "outside vmesh, on .full_tensor()"
        )
    return needs_value()


def needs_value() -> CompileError:
    return refusal(
        "Python needs the value of a tensor here (an `if`, a `while`, float(), a string or the "
        "like), which is not known while the function is traced; use torch.where, torch.cond or "
        "torch.while_loop, return the tensor or its .item() and look at it outside, or make this "
        "call outside the compiled function"
    )
