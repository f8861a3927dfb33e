"""A part of a trace, compiled: the function itself, or one of its backward passes."""

from __future__ import annotations

import contextvars
import copy
import functools
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from vmesh._array import ShardedArray, borrow_memory
from vmesh._compile import Compiled
from vmesh._errors import BudgetError, CompileWarning
from vmesh._forking import cached_property
from vmesh._hardware import spell_options
from vmesh._layout import Layout, get_layout
from vmesh._mesh import Mesh
from vmesh._placement import Placements, Replicate, Shard
from vmesh._report import Report, read_report
from vmesh._source import Source
from vmesh._torch.capture.trace import Input, Trace
from vmesh._torch.capture.wishes import Wishes
from vmesh._torch.emission.assignments import with_assignments
from vmesh._torch.emission.emit import Module, Slot, emit_module
from vmesh._torch.emission.padding.padder import Sizing
from vmesh._torch.graph.nodes import Exit, Node, Var, escaped, needed_nodes, stacks_of
from vmesh._torch.graph.sizes import Size, sizes_of, varies
from vmesh._torch.location import Location
from vmesh._torch.private import storage_address
from vmesh._torch.tensors import boundary, pieces
from vmesh._torch.tensors.dense import is_dense, order_in_memory
from vmesh._world import describe_routine_on

# More than the regions that may be nested.
_DEEPEST = 128
_NEAR_BUDGET = 0.8
_COSTLY_COPY = 1 << 20
_copying_lines = set[Location]()

#: The program whose calls are to leave marks.
profiled = contextvars.ContextVar[Compiled | None]("profiled", default=None)


@dataclass(frozen=True)
class Output:
    value: Var
    placements: Placements | None = None
    #: Whether the caller gets a plain tensor, though the program has a mesh.
    is_plain: bool = False
    #: The order in which its dims are to lie in memory, if it is plain.
    order: tuple[int, ...] | None = None


class Program:
    """It takes a tensor for each of `inputs`, and gives one for each of `outputs`."""

    def __init__(
        self,
        trace: Trace,
        inputs: Sequence[Input],
        outputs: Sequence[Output],
        updated: Sequence[int],
        effects: Sequence[Node],
    ) -> None:
        """The inputs at the positions `updated` are given what their buffers now hold."""
        self.inputs, self.mesh = inputs, trace.mesh
        self.updated, self._own = updated, trace.processes.path
        #: What it is emitted for, if its sizes vary.
        self.sizing: Sizing | None = None
        self._outputs = [
            x if self._is_plain(x) and not self._own else replace(x, order=None) for x in outputs
        ]
        self.location, self._wishes = trace.location, trace.wishes
        #: Of the inputs, as the user knows them.
        self.names: Sequence[str] = ()
        self._has_warned = False
        self._switches = trace.switches
        gpus = [x.layout.gpu for x in inputs if x.layout.gpu is not None]
        #: With no mesh, it runs where its first plain tensor on a GPU is.
        self._home = self.mesh or Mesh(device=f"cuda:{gpus[0]}" if gpus else "cpu")
        self._gpu = self._home._gpu if self._home.device == "cuda" else None
        #: The inputs that are each process's own.
        self.private = {
            n for n, x in enumerate(inputs) if self._own and x.value.path[:1] == self._own
        }
        self._orders = {
            n: None if n in self.private else order_in_memory(x.layout.strides)
            for n, x in enumerate(inputs)
        }
        stored = [
            Output(
                inputs[n].buffer.value,
                inputs[n].layout.placements,
                n in self.private,
                self._orders[n],
            )
            for n in updated
        ]
        for each in stored:
            if each.value.path not in ((), self._own):
                raise escaped(each.value.path[-1])
        self._results = [self._result(x, n) for n, x in enumerate((*self._outputs, *stored))]

        given = {x.value for x in inputs}
        self.nodes = needed_nodes((slot.var for slot in self._results), effects, given)
        used = {var for node in self.nodes for var in node.reads}
        used |= {slot.var for slot in self._results}
        #: The positions of the inputs whose values it needs, and of all that it is passed.
        self.used = {n for n, x in enumerate(inputs) if x.is_owner and x.value in used}
        self.read = [
            n for n, x in enumerate(inputs) if n in self.used or (x.is_owner and x.layout.mesh)
        ]
        self._donated_to = {
            n: result
            for result, n in enumerate(updated, len(outputs))
            if inputs[n].layout.mesh or self._may_lend(n)
        }
        self._lends = any(not inputs[n].layout.mesh for n in self._donated_to)
        donated = {
            inputs[n].buffer: k
            for k, n in enumerate(self.read)
            if n in self._donated_to and not self._orders[n]
        }
        self.nodes = with_assignments(self.nodes, trace.recorder.writes, used, donated)

    def at(self, sizing: Sizing) -> Program:
        """Of a program whose sizes vary, and which is itself never emitted."""
        instance = copy.copy(self)
        instance.sizing = sizing
        return instance

    @cached_property
    def input_shapes(self) -> list[tuple[Size, ...]]:
        return [sizes_of(stacks_of(x.value)[-1].type.shape) for x in self.inputs]

    @cached_property
    def output_shapes(self) -> list[tuple[Size, ...]]:
        return [sizes_of(x.var.type.shape) for x in self._results]

    @cached_property
    def varying_inputs(self) -> list[int]:
        return [n for n in self.read if any(map(varies, self.input_shapes[n]))]

    def _is_plain(self, output: Output) -> bool:
        return output.is_plain or not self.mesh

    def _result(self, output: Output, position: int) -> Slot:
        """A value within scopes leaves them, after all that was traced."""
        is_private = bool(self._own) and output.is_plain
        path = output.value.path or (self._own if is_private else ())
        stacks = stacks_of(output.value, path)
        for depth, (inner, outer) in zip(range(len(path), 0, -1), pairwise(stacks), strict=True):
            scope = path[depth - 1]
            op = Exit(scope, scope.residual_form)
            outer.node = Node(op, (inner,), {}, [inner], path[:depth], self.location, [outer])
            # Those of one scope stand together, and so share a region.
            outer.node.number = (_DEEPEST - depth << 96) + (scope.number << 32) + position
        placements = self._one_each if is_private else output.placements
        return Slot(stacks[-1], placements, order=output.order)

    @property
    def _one_each(self) -> Placements:
        return (Shard(0),) * len(self.mesh.shape if self.mesh else ())

    def _may_lend(self, position: int) -> bool:
        """On a mesh, every rank has a copy of its own."""
        layout = self.inputs[position].layout
        return not self.mesh and layout.gpu == self._gpu and is_dense(layout.shape, layout.strides)

    @cached_property
    def module(self) -> Module:
        return self._emit({})

    def _emit(self, opened: Mapping[int, Placements | None]) -> Module:
        """`opened` gives inputs other placements, or with None, leaves them to the compiler."""
        stacks = {n: stacks_of(self.inputs[n].value) for n in self.read}
        outers = {inner: outer for each in stacks.values() for inner, outer in pairwise(each)}
        arguments = [
            Slot(
                stacks[n][-1],
                self._one_each if n in self.private else self.inputs[n].layout.placements,
                self._donated_to.get(n),
                self._orders[n],
            )
            for n in self.read
        ]
        results = list(self._results)
        for k, n in enumerate(self.read):
            if n in opened:
                arguments[k] = replace(arguments[k], placements=opened[n], is_open=not opened[n])
            if n in opened and (result := self._donated_to.get(n)) is not None:
                results[result] = replace(
                    results[result], placements=opened[n], is_open=not opened[n]
                )
        return emit_module(
            self.mesh,
            self.nodes,
            arguments,
            results,
            outers,
            self.location,
            self.sizing,
            self._wishes.memory,
        )

    @cached_property
    def digest(self) -> int:
        """The same for the same program, wherever its source files lie."""
        text = re.sub(r" loc\(.*", "", self.module.text) + repr((self._wishes, self._gpu_options))
        bodies = re.sub(r" at 0x\w+", "", repr(self.module.fallbacks))
        return zlib.crc32((text + bodies).encode(errors="replace"))

    @cached_property
    def compiled(self) -> Compiled:
        module = self.module
        return _compile(
            _Source(
                module.text,
                repr(module.fallbacks),
                self._home,
                self._wishes,
                repr(self._gpu_options),
                module,
                self._to_source(module),
            )
        )

    def explain(self) -> Report:
        return read_report(self._to_source(self.module).plan(), describe_routine_on(self._home))

    def choose_placements(self, opened: Collection[int]) -> dict[int, Placements]:
        """For those of the inputs, which lie on the mesh.

        The search goes another way once they are given, so near the budget they are tried as a call
        would try them. The last resort does not depend on the budget, and so neither does the least
        that would fit.
        """
        source, memory = self._to_source(self._emit(dict.fromkeys(opened))), self._wishes.memory
        for aim in ({}, {"memory": "1"}):
            plan = source.with_options({"takes-least": "true", **aim}).plan()
            chosen: dict[int, Placements] = {
                n: tuple(Replicate() if dim < 0 else Shard(dim) for dim in dims)
                for n, dims in zip(self.read, plan["placements"], strict=False)
                if n in opened
            }
            try:
                if memory and plan["bytesPerRank"] > _NEAR_BUDGET * memory:
                    self._to_source(self._emit(chosen)).plan()
                break
            except BudgetError:
                if aim or plan["bytesPerRank"] > memory:
                    raise
        return chosen

    def fits_budget(self) -> bool:
        try:
            return not self._wishes.memory or bool(self.compiled)
        except BudgetError:
            return False

    @property
    def _gpu_options(self) -> dict[str, str]:
        matmul, convolution, any_order = self._switches
        if self._home.device == "cpu":
            return {}
        return {
            "tf32": ",".join(["matmul"] * matmul + ["convolution"] * convolution),
            "atomic-scatter": "true" if any_order else "false",
        }

    def _to_source(self, module: Module) -> Source:
        options = {
            **spell_options(self._wishes.memory, self._wishes.hardware, self._home),
            **self._gpu_options,
            "entry": "main",
            "target": self._home.device,
            "keep-order": "true" if self._wishes.keep_order else "false",
        }
        names = [self.names[n] for n in self.read] if self.names else []
        is_quiet, self._has_warned = self._has_warned, True
        return Source(module.text, "<module>", options, names, is_quiet)

    @cached_property
    def _layouts(self) -> list[boundary.Layout]:
        """Those of the outputs."""
        return [
            boundary.layout(type_.shape, output.value.type.dtype, self.mesh, type_.placements)
            if self.mesh and not output.is_plain
            else boundary.plain_layout(type_.shape, output.value.type.dtype, self._gpu, None)
            for output, type_ in zip(self._outputs, self.compiled.result_types, strict=False)
        ]

    @cached_property
    def _strays(self) -> list[tuple[int, int]]:
        """The results that are computed in the memory of another input, and that input."""
        own = dict(enumerate(self.updated, len(self._outputs)))
        donors = [(n, self.read[x]) for n, x in enumerate(self.compiled.donors) if x is not None]
        return [(result, donor) for result, donor in donors if own.get(result) != donor]

    @cached_property
    def _borrowable(self) -> dict[int, Layout]:
        """The plain inputs whose memory the ranks can read where it lies."""
        compiled = self.compiled
        layouts = (get_layout(compiled.mesh, type_) for type_ in compiled.argument_types)
        return {
            n: layout
            for n, layout in zip(self.read, layouts, strict=False)
            if not self.inputs[n].layout.mesh
            and n not in self.private
            and self.inputs[n].layout.gpu == self._gpu
            and (layout.offsets_in_global is not None if self._gpu is None else not self.mesh)
            and 0 not in layout.padded
        }

    @cached_property
    def _on_gpus(self) -> dict[int, Layout]:
        """The plain inputs on GPUs."""
        types = zip(self.read, self.compiled.argument_types, strict=False)
        on_gpus = [(n, type_) for n, type_ in types if self.inputs[n].layout.gpu is not None]
        return {n: get_layout(self.compiled.mesh, type_) for n, type_ in on_gpus}

    def _borrow(self, tensors: Sequence[Tensor], arguments: dict[int, Any]) -> set[int]:
        """Makes arrays of them in `arguments`. Returns those that the program will write to.

        What it would write while another input shares that memory is left to be copied.
        """
        memories = Counter(storage_address(tensors[n]) for n in self.read) if self._lends else {}
        lent = set()
        for n, layout in self._borrowable.items():
            tensor, memory = tensors[n], arguments[n]
            kind = self.inputs[n].layout
            fits = memory.shape == layout.type.shape and memory.dtype is kind.dtype
            if self._gpu is None:
                fits = fits and memory.is_cpu and self._check_alignment(n, memory)
            else:
                fits = (
                    fits and memory.get_device() == self._gpu and pieces.can_serve(memory, layout)
                )
            if not fits:
                continue
            if n in self._donated_to:
                is_alone = memories[storage_address(tensor)] == 1
                if not (is_alone and boundary.may_write_directly(tensor, memory)):
                    continue
                torch.autograd.graph.increment_version(tensor)
                lent.add(n)
            if self._gpu is None:
                arguments[n] = borrow_memory(memory.data_ptr(), memory, layout)
            else:
                arguments[n] = pieces.from_shards([memory], layout)
        return lent

    def _check_alignment(self, position: int, memory: Tensor) -> bool:
        """Says once for a line that a large tensor which is not aligned must be copied."""
        is_aligned = memory.data_ptr() % memory.itemsize == 0
        if not (is_aligned or self.location in _copying_lines or memory.nbytes < _COSTLY_COPY):
            _copying_lines.add(self.location)
            message = (
                f"{self.names[position] if self.names else 'a tensor'} is copied at each call, "
                "since its address is no multiple of its element's size. Some safetensors files "
                "load all their weights so. Give each such tensor memory of its own, once: "
                "`x.data = x.data.clone()`"
            )
            warnings.warn_explicit(message, CompileWarning, *self.location)
        return is_aligned

    def run(self, tensors: Sequence[Tensor], scalars: Sequence[Tensor] = ()) -> list[Tensor]:
        arguments = {n: boundary.unwrap(tensors[n], self._orders[n]) for n in self.read}
        for n in self.private.intersection(arguments):
            arguments[n] = self._as_stack(arguments[n])
        lent = self._borrow(tensors, arguments) if self._borrowable else ()
        for n, layout in self._on_gpus.items():
            if isinstance(whole := arguments[n], Tensor) and self._gpu is None:
                arguments[n] = whole.cpu()
            elif isinstance(whole, Tensor) and whole.shape == layout.type.shape:
                arguments[n] = pieces.cut(whole, layout, copies=n in self._donated_to)
        compiled = self.compiled._marked if profiled.get() is self.compiled else self.compiled
        arrays: Any = compiled(*arguments.values(), *scalars)
        if self._own:
            return self._finish_per_process(tensors, arrays)
        if self.updated:
            arrays = list(arrays)
            for result, donor in self._strays:
                if donor in lent or boundary.is_exposed(tensors[donor]):
                    arrays[result] = arrays[result].copy()
            for result, position in enumerate(self.updated, len(self._outputs)):
                if position not in lent or arrays[result] is not arguments[position]:
                    boundary.store(tensors[position], arrays[result], self._orders[position])
        results = list(map(boundary.wrap, arrays, self._layouts))
        for n, back in self._reordered:
            results[n] = results[n].permute(back).detach()
        return results

    @cached_property
    def _reordered(self) -> list[tuple[int, list[int]]]:
        orders = [(n, x.order) for n, x in enumerate(self._outputs) if x.order]
        return [(n, sorted(range(len(order)), key=order.__getitem__)) for n, order in orders]

    def _as_stack(self, own: Tensor) -> ShardedArray:
        assert self.mesh
        shape = self.mesh.size, *own.shape
        if self._gpu is not None:
            layout = pieces.layout_for(self.mesh, shape, own.dtype, self._one_each)
            return pieces.from_shards([own[None]], layout)
        return ShardedArray.from_local([own[None]], self.mesh, self._one_each, shape)

    def _finish_per_process(self, tensors: Sequence[Tensor], arrays: Any) -> list[Tensor]:
        def own(array: ShardedArray) -> Tensor:
            return torch.from_dlpack(array.to_local())[0].detach()

        arrays = list(arrays)
        for result, _ in self._strays:
            arrays[result] = arrays[result].copy()
        for array, position in zip(arrays[len(self._outputs) :], self.updated, strict=True):
            if position in self.private:
                tensors[position].detach().copy_(own(array))
            else:
                boundary.store(tensors[position], array)
        triples = zip(arrays, self._outputs, self._layouts, strict=False)
        return [own(x) if y.is_plain else boundary.wrap(x, layout) for x, y, layout in triples]


@dataclass(frozen=True)
class _Source:
    text: str
    fallbacks: str
    mesh: Mesh
    wishes: Wishes
    gpu_options: str
    module: Module = field(compare=False)
    source: Source = field(compare=False)


# A function that is traced again, as a vmap outside jit is at every call, often gives the same
# text.
@functools.lru_cache(maxsize=64)
def _compile(source: _Source) -> Compiled:
    return Compiled(source.source, source.module.fallbacks, source.mesh)
