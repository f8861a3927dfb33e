"""The scope of vmesh.vmap."""

from collections.abc import Sequence

from torch import Tensor

from vmesh._torch.aten import Builder, TensorType, Value, commas, format_dims
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.nodes import Body, Port
from vmesh._torch.scopes.crossing import TracedScope


class Batch(TracedScope):
    """A form is the dim that holds the examples."""

    name = "vmesh.vmap"
    residual_form = 0
    hoists = lets_write = takes_padding = True

    def __init__(self, trace: Trace, size: int, options: str) -> None:
        super().__init__(trace)
        self.size, self._options = size, options
        # The memory of a chunked vmap must not follow the batch.
        self.keeps_values = "chunk_size" not in options

    def inner_type(self, outer: TensorType, form: int) -> TensorType:
        return TensorType(outer.shape[:form] + outer.shape[form + 1 :], outer.dtype)

    def outer_type(self, inner: TensorType, form: int) -> TensorType:
        return TensorType((*inner.shape[:form], self.size, *inner.shape[form:]), inner.dtype)

    def collect(self, gradient: Tensor) -> Tensor:
        return self.exit(gradient, 0).sum(0)

    def last(self, tensor: Tensor) -> Tensor | None:
        return self.exit(tensor, 0)[-1] if self.size else None

    def batched(self, form: int) -> int:
        return form + 1

    def emit(
        self,
        builder: Builder,
        inputs: Sequence[Port[Value]],
        outputs: Sequence[Port[TensorType]],
        body: Body,
    ) -> list[Value]:
        with builder.region([self.inner_type(x.type, dim) for x, dim in inputs]) as region:
            builder.terminate("vmesh.yield", body(region.arguments))
        values = [value for value, _ in inputs]
        in_dims, out_dims = (format_dims(dim for _, dim in ports) for ports in (inputs, outputs))
        text = f"vmesh.vmap ({commas(values)}) in_dims = {in_dims} out_dims = {out_dims}"
        return builder.op(f"{text} {self._options} {region}", values, [t for t, _ in outputs])
