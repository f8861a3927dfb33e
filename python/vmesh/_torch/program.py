"""A part of a trace, compiled: the function itself, or one of its backward passes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from vmesh._compile import Compiled, compile
from vmesh._forking import cached_property
from vmesh._mesh import Mesh
from vmesh._placement import Partial, Replicate
from vmesh._torch import boundary, dtensor
from vmesh._torch.emit import Module, Placements, Slot, emit_module
from vmesh._torch.graph import Node, needed_nodes
from vmesh._torch.location import refusal
from vmesh._torch.scopes import escaped
from vmesh._torch.trace import Input, Trace


@dataclass(frozen=True)
class Output:
    fake: Tensor
    placements: Placements | None = None
    #: Whether the caller gets a plain tensor, though the program has a mesh.
    is_plain: bool = False


class Program:
    """It takes a tensor for each of `inputs`, and gives one for each of `outputs`."""

    def __init__(
        self,
        trace: Trace,
        given: Sequence[Input],
        outputs: Sequence[Output],
        effects: Sequence[Node],
        *,
        is_backward: bool = False,
    ) -> None:
        """`trace` must be active. The inputs are `given`, and then what else it has captured."""
        self._trace, self._outputs, self._effects = trace, outputs, effects
        late = [x for x in trace.inputs if x.captured is not None and x not in given]
        self.inputs = [*given, *late]
        self.captured = [x.captured for x in late if x.captured is not None]
        self.mesh = trace.mesh
        self._is_on_gpu = not self.mesh and any(x.layout.is_on_gpu for x in self.inputs)

        owners = {x.value: n for n, x in reversed(list(enumerate(self.inputs)))}
        changed = [n for value, n in owners.items() if self.inputs[n].buffer.value is not value]
        self._updated = [] if is_backward else sorted(changed)
        results = [Slot(trace.recorder.value_of(x.fake), x.placements) for x in outputs]
        results += [self._update_of(self.inputs[n]) for n in self._updated]
        for slot in results:
            if slot.var.path:
                raise escaped(slot.var.path[-1])

        self._nodes = needed_nodes((slot.var for slot in results), effects)
        used = {var for node in self._nodes for var in node.operands} | {x.var for x in results}
        self._read = sorted(n for x, n in owners.items() if x in used or self.inputs[n].layout.mesh)
        self._results = results
        self.is_differentiable = any(output.fake.requires_grad for output in outputs)
        self._backwards: dict[object, tuple[Program, list[int]]] = {}
        self._generators = list({id(x): x for x in trace.recorder.generators}.values())

    @staticmethod
    def _update_of(changed: Input) -> Slot:
        if changed.stand_in.grad_fn is not None:
            raise refusal(
                "the function writes a value that needs a gradient into a tensor of its caller's; "
                "return the value, or write it under torch.no_grad()"
            )
        return Slot(changed.buffer.value, changed.layout.placements)

    @cached_property
    def module(self) -> Module:
        arguments = [
            Slot(self.inputs[n].value, self.inputs[n].layout.placements, self._is_donated(n))
            for n in self._read
        ]
        return emit_module(self.mesh, self._nodes, arguments, self._results, self._trace.location)

    def _is_donated(self, position: int) -> bool:
        return position in self._updated and self.inputs[position].layout.mesh is not None

    @cached_property
    def compiled(self) -> Compiled:
        module, keep_order = self.module, self._trace.keep_order
        mesh = Mesh(device="cuda") if self._is_on_gpu else self.mesh
        return _compile(_Source(module.text, repr(module.fallbacks), mesh, keep_order, module))

    @cached_property
    def layouts(self) -> list[boundary.Layout]:
        """Those of the outputs."""
        return [
            boundary.layout(type_.shape, slot.var.type.dtype, self.mesh, type_.placements)
            if self.mesh and not output.is_plain
            else boundary.plain_layout(type_.shape, slot.var.type.dtype, self._is_on_gpu)
            for output, slot, type_ in zip(
                self._outputs, self._results, self.compiled.result_types, strict=False
            )
        ]

    def __call__(self, tensors: Sequence[Tensor], seed: int | None = None) -> Sequence[Tensor]:
        if seed is None:
            seed = self._draw_seed() if self.module.is_random else 0
        if not (self.is_differentiable or torch._C._are_functorch_transforms_active()):
            return self.run(tensors, seed)
        # The backward computes again what it needs of the forward, from the inputs as they were.
        buffers = {self.inputs[n].buffer for n in self._updated}
        before = {
            n: boundary.snapshot(tensors[n])
            for n, x in enumerate(self.inputs)
            if x.buffer in buffers and self.is_differentiable
        }
        results: Sequence[Tensor] = _Call.apply(_Run(self, seed, before), *tensors)
        return results

    def run(self, tensors: Sequence[Tensor], seed: int) -> list[Tensor]:
        arrays = self.compiled(*[boundary.unwrap(tensors[n]) for n in self._read], seed=seed)
        for result, position in enumerate(self._updated, len(self._outputs)):
            boundary.store(tensors[position], arrays[result])
        return list(map(boundary.wrap, arrays, self.layouts))

    def _draw_seed(self) -> int:
        seed = 0
        with torch._C._DisableFuncTorch():
            for generator in self._generators:
                device = generator.device if generator else "cpu"
                word = torch.empty((), dtype=torch.int64, device=device)
                seed ^= int(word.random_(generator=generator))
        return dtensor.agree_on_seed(seed, self.mesh) if self.mesh and self.mesh._wire else seed

    def gradients(
        self, tensors: Sequence[Tensor], cotangents: Sequence[Tensor | None], seed: int
    ) -> list[Tensor | None]:
        """The gradient of each input, or None."""
        given = [x for x in cotangents if x is not None]
        kinds = [
            x if x is None else (*boundary.memory_of(x)[1:], x.requires_grad) for x in cotangents
        ]
        key = (torch.is_grad_enabled(), *kinds)
        if key not in self._backwards:
            self._backwards[key] = self._trace_backward(cotangents)
        backward, positions = self._backwards[key]
        found = dict(
            zip(positions, backward([*tensors, *given, *backward.captured], seed), strict=True)
        )
        return [
            found[n].to(tensor.device) if n in found else None for n, tensor in enumerate(tensors)
        ]

    def _trace_backward(self, cotangents: Sequence[Tensor | None]) -> tuple[Program, list[int]]:
        trace, effects = self._trace, self._trace.recorder.effects
        count = len(effects)
        seeds = [trace.add_input(x, may_alias=False) for x in cotangents if x is not None]
        trace.forget_memory()
        fakes = [y.fake for y, x in zip(self._outputs, cotangents, strict=True) if x is not None]
        sources = [(n, x.stand_in) for n, x in enumerate(self.inputs)]
        sources += [
            (n, x.captured)
            for n, x in enumerate(self.inputs)
            if x.captured is not None and x.is_on_tape
        ]
        sources = [(n, tensor) for n, tensor in sources if tensor.requires_grad]
        with trace.active(), torch._C.DisableTorchFunction():
            gradients = torch.autograd.grad(
                fakes,
                [tensor for _, tensor in sources],
                [x.stand_in for x in seeds],
                retain_graph=True,
                create_graph=torch.is_grad_enabled(),
                allow_unused=True,
            )
            totals: dict[int, Tensor] = {}
            for (n, _), gradient in zip(sources, gradients, strict=True):
                if gradient is not None:
                    totals[n] = totals[n] + gradient if n in totals else gradient
            outputs = [self._gradient_output(self.inputs[n], x) for n, x in totals.items()]
            all_effects = [*self._effects, *effects[count:]]
            backward = Program(
                trace, [*self.inputs, *seeds], outputs, all_effects, is_backward=True
            )
        return backward, list(totals)

    def _gradient_output(self, source: Input, gradient: Tensor) -> Output:
        """A gradient lies as its tensor does."""
        placements = source.layout.placements
        if placements is None:
            return Output(gradient, is_plain=True)
        if self._trace.recorder.place_of(source.stand_in).views:
            return Output(gradient)
        return Output(
            gradient, tuple(Replicate() if isinstance(p, Partial) else p for p in placements)
        )

    def constant_outputs(self, results: Sequence[Tensor]) -> list[Tensor]:
        return [x for x, y in zip(results, self._outputs, strict=True) if not y.fake.requires_grad]


@dataclass(frozen=True)
class _Source:
    text: str
    fallbacks: str
    mesh: Mesh | None
    keep_order: bool
    module: Module = field(compare=False)


# A vmap outside jit is traced at every call, and mostly gives the same text.
@functools.lru_cache(maxsize=64)
def _compile(source: _Source) -> Compiled:
    bodies = source.module.fallbacks
    return compile(source.text, custom_calls=bodies, keep_order=source.keep_order, mesh=source.mesh)


@dataclass(frozen=True)
class _Run:
    program: Program
    seed: int
    #: Copies of the inputs that the program overwrites.
    before: dict[int, Tensor]


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(run: _Run, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(run.program.run(tensors, run.seed))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        run, *tensors = inputs
        ctx.run = run
        ctx.save_for_backward(*(run.before.get(n, x) for n, x in enumerate(tensors)))
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*run.program.constant_outputs(output))

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *ctx.run.program.gradients(ctx.saved_tensors, cotangents, ctx.run.seed)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise refusal(
            "a compiled call has no forward derivative; put torch.func.jvp inside vmesh.jit"
        )

    @staticmethod
    def vmap(info: Any, dims: Any, run: _Run, *tensors: Tensor) -> tuple[tuple[Tensor, ...], int]:
        """torch.func.jacrev maps a backward pass in this way."""
        if run.program.module.is_random and info.randomness == "different":
            raise refusal("torch.vmap cannot vary a compiled call's random values; use vmesh.vmap")
        pairs = list(zip(tensors, dims[1:], strict=True))
        rows = [
            _Call.apply(run, *(x if dim is None else x.select(dim, n) for x, dim in pairs))
            for n in range(info.batch_size)
        ]
        return tuple(torch.stack(column) for column in zip(*rows, strict=True)), 0
