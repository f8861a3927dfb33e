"""Windows that slide over a dim, and the way back from them."""

from dataclasses import dataclass

from vmesh._torch.aten.syntax import Number
from vmesh._torch.aten.tables import Access
from vmesh._torch.aten.value import Value

# A fold adds shifted copies, which keeps the dim split. Past this many it scatters.
MAX_SHIFTS = 8


@dataclass(frozen=True)
class Sliding:
    """Element `w` of window `i` is element `i * stride + w * dilation - padding` of the dim."""

    dim: int
    size: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def unfold(self, x: Value, count: int, fill: Number = 0) -> Value:
        """`count` windows, each along a new last dim. What lies outside `x` is `fill`."""
        high = (count - 1) * self.stride + self.span - self.padding - x.shape[self.dim]
        # A rest too short for a window need not be cut off.
        padded = x.pad(self.dim, self.padding, 0 if -self.stride < high < 0 else high, fill)
        return padded.unfold(self.dim, self.size, self.stride, self.dilation)

    def fold(self, windows: Value, length: int) -> Value:
        """The transpose of `unfold`: adds the windows, along the last dim, into one of `length`."""
        last = windows.ndim - 1
        if self.span > MAX_SHIFTS * self.stride:
            return self._scatter(windows, length)
        phases = self._phases(windows, last)
        shifts = phases.shape[last]
        copies = [phases.at(last, j).pad(self.dim, j, shifts - 1 - j) for j in range(shifts)]
        return self._interleave(sum(copies[1:], copies[0]), last, length)

    def _phases(self, x: Value, dim: int) -> Value:
        """Cuts the `dim` that runs along a window in two: whole strides, and the rest."""
        if self.dilation > 1:
            spaced = x.unsqueeze(dim + 1).pad(dim + 1, 0, self.dilation - 1)
            x = spaced.reshape(x.resized(dim, self.size * self.dilation))
        shifts = -(-self.span // self.stride)
        x = x.pad(dim, 0, shifts * self.stride - x.shape[dim])
        return x.reshape((*x.shape[:dim], shifts, self.stride, *x.shape[dim + 1 :]))

    def _interleave(self, x: Value, phase_dim: int, length: int) -> Value:
        """Merges a later dim, of places within a stride, into the dim, and cuts the padding off."""
        x = x.move_dim(phase_dim, self.dim + 1)
        size = x.shape[self.dim] * self.stride
        merged = x.reshape((*x.shape[: self.dim], size, *x.shape[self.dim + 2 :]))
        return merged.pad(self.dim, -self.padding, length + self.padding - size)

    def _scatter(self, windows: Value, length: int) -> Value:
        builder, last = windows.builder, windows.ndim - 1
        starts = builder.iota((windows.shape[self.dim], 1), 0) * self.stride - self.padding
        places = starts + builder.arange(self.size) * self.dilation
        zeros = builder.full(windows.resized(self.dim, length)[:last], 0, windows.dtype)
        table_dims = [None if dim == self.dim else dim for dim in range(last)]
        access = Access(zeros, [places], table_dims, [self.dim, last], unchecked=True)
        return access.write(windows, "sum")
