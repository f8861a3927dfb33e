"""The scope of vmesh.local_map."""

import math
from collections.abc import Sequence

from torch import Tensor

from vmesh._mesh import Mesh
from vmesh._placement import Partial, Placements, Replicate, Shard
from vmesh._torch.aten import Builder, TensorType, Value, commas
from vmesh._torch.capture.placing import shifted
from vmesh._torch.capture.trace import Trace
from vmesh._torch.emission.emit import format_axis, format_placements
from vmesh._torch.graph.nodes import Body, Port
from vmesh._torch.location import refusal
from vmesh._torch.scopes.crossing import TracedScope

Axes = str | Sequence[str]


def check_axes(axes: Axes, known: Sequence[str], whose: str) -> tuple[str, ...]:
    names = (axes,) if isinstance(axes, str) else tuple(axes)
    if not names or names != tuple(name for name in known if name in names):
        raise refusal(
            f"{list(names)} are not axes of {whose}; name some of {list(known)}, in that order"
        )
    return names


def format_group(axes: Sequence[str]) -> str:
    return f"@mesh[{commas(map(format_axis, axes))}]"


class Ranks(TracedScope):
    """A form is a placement for each axis, or None for the ranks' values stacked in a first dim."""

    name = "vmesh.local_map"

    def __init__(self, trace: Trace, mesh: Mesh, axes: tuple[str, ...]) -> None:
        super().__init__(trace)
        self.sizes = {axis: mesh.shape[axis] for axis in axes}

    def inner_type(self, outer: TensorType, form: Placements | None) -> TensorType:
        shape = list(outer.shape)
        if form is None:
            return TensorType(outer.shape[1:], outer.dtype)
        for (axis, size), placement in zip(self.sizes.items(), form, strict=True):
            if isinstance(placement, Shard):
                if shape[placement.dim] % size:
                    raise refusal(
                        f"vmesh.local_map needs even shards, but the {size} ranks of '{axis}' do "
                        f"not divide dim {placement.dim} of {list(outer.shape)}; pad that dim"
                    )
                shape[placement.dim] //= size
        return TensorType(tuple(shape), outer.dtype)

    def outer_type(self, inner: TensorType, form: Placements | None) -> TensorType:
        shape = list(inner.shape)
        if form is None:
            return TensorType((math.prod(self.sizes.values()), *shape), inner.dtype)
        for size, placement in zip(self.sizes.values(), form, strict=True):
            if isinstance(placement, Shard):
                shape[placement.dim] *= size
        return TensorType(tuple(shape), inner.dtype)

    def collect(self, gradient: Tensor) -> Tensor:
        return self.exit(gradient, (Partial(),) * len(self.sizes))

    def enter_transposed(self, gradient: Tensor, form: Placements) -> Tensor:
        if any(isinstance(placement, Partial) for placement in form):
            raise refusal(
                "a Partial argument of vmesh.local_map has no gradient, since its parts are cut in "
                "no promised way; pass it as Replicate or Shard",
                self.location,
            )
        return self.exit(gradient, tuple(p if isinstance(p, Shard) else Partial() for p in form))

    def exit_transposed(self, gradient: Tensor, form: Placements) -> Tensor:
        # The ranks that hold copies, or parts of a mean, each answer for a share.
        copies = 1
        for size, placement in zip(self.sizes.values(), form, strict=True):
            if placement in (Replicate(), Partial("avg")):
                copies *= size
            elif isinstance(placement, Partial) and placement.op != "sum":
                raise refusal(
                    f"a result of vmesh.local_map that is {placement} has no gradient; return it "
                    "as Shard, and reduce it outside",
                    self.location,
                )
        inner = self.enter(
            gradient, tuple(p if isinstance(p, Shard) else Replicate() for p in form)
        )
        return inner if copies == 1 else inner / copies

    def batched(self, form: Placements) -> Placements:
        return shifted(form)

    def emit(
        self,
        builder: Builder,
        inputs: Sequence[Port[Value]],
        outputs: Sequence[Port[TensorType]],
        body: Body,
    ) -> list[Value]:
        stacked = (Shard(0),) * len(self.sizes)
        types = [self.inner_type(value.type, form or stacked) for value, form in inputs]
        with builder.region(types) as region:
            pairs = zip(region.arguments, inputs, strict=True)
            results = body([x if form else x.squeeze(0) for x, (_, form) in pairs])
            yielded = [
                x if form else x.unsqueeze(0) for x, (_, form) in zip(results, outputs, strict=True)
            ]
            builder.terminate("vmesh.yield", yielded)
        values = [value for value, _ in inputs]
        ins, outs = (
            commas(format_placements(form or stacked) for _, form in ports)
            for ports in (inputs, outputs)
        )
        return builder.op(
            f"vmesh.local_map ({commas(values)}) on {format_group(list(self.sizes))} "
            f"in_placements = [{ins}] out_placements = [{outs}] {region}",
            values,
            [type_ for type_, _ in outputs],
        )
