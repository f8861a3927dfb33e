"""Convolutions: grouped, transposed, and their gradients. Each has one contraction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vmesh._torch.aten.arguments import for_each_dim
from vmesh._torch.aten.contraction import contract
from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.syntax import Shape
from vmesh._torch.aten.tables import Access
from vmesh._torch.aten.value import Value, Writer
from vmesh._torch.aten.windows import Sliding

# With fewer channels to sum over, a product is no matrix product, and fuses with its windows.
FEW_CHANNELS = 4


class Landing:
    """The places of an image along one dim, each with the outputs whose windows reach it.

    A place is a number of whole strides and a rest, its phase. The places of one stride read the
    same `count` outputs, and the phase says with which taps.
    """

    def __init__(self, sliding: Sliding, outputs: int, length: int) -> None:
        self.sliding, self.dim, self.outputs, self.length = sliding, sliding.dim, outputs, length
        stride, self.gap = sliding.stride, sliding.dilation if sliding.stride == 1 else 1
        self.count = sliding.size if stride == 1 else -(-sliding.span // stride)
        first, last = sliding.padding // stride, (sliding.padding + length - 1) // stride
        #: How many outputs the places read before the first, and after the last.
        self.margins = (self.count - 1) * self.gap - first, last + 1 - outputs

    def unfold(self, x: Value, dim: int) -> Value:
        return x.unfold(dim, self.count, 1, self.gap)

    def taps(self, builder: Writer) -> Value:
        """For each output that is read and each phase. One that is not there is out of range."""
        stride, dilation = self.sliding.stride, self.sliding.dilation // self.gap
        offset = (self.count - 1 - builder.iota((self.count, 1), 0)) * stride
        offset = offset + builder.arange(stride)
        return offset if dilation == 1 else (offset % dilation).eq(0).where(offset // dilation, -1)

    def mask(self, terms: Value, window_dim: int, phase_dim: int) -> Value:
        """Zero where the output or the tap is not there."""
        builder = terms.builder
        if max(self.margins) > 0:
            output = builder.iota((terms.shape[self.dim], 1), 0) - self.margins[0]
            output = output + builder.arange(self.count) * self.gap
            is_there = (output >= 0) & (output < self.outputs)
            terms = is_there.broadcast(terms.shape, [self.dim, window_dim]).where(terms, 0)
        if self.count * self.sliding.stride != self.sliding.size:
            is_there = (self.taps(builder) >= 0) & (self.taps(builder) < self.sliding.size)
            terms = is_there.broadcast(terms.shape, [window_dim, phase_dim]).where(terms, 0)
        return terms

    def interleave(self, x: Value, phase_dim: int) -> Value:
        rest = replace(self.sliding, padding=self.sliding.padding % self.sliding.stride)
        return rest.interleave(x, phase_dim, self.length)


def pick_taps(x: Value, landings: Sequence[Landing], others: range, window_dims: range) -> Access:
    """`x` has its taps at the landings' dims, and the rest become `others`. Phases come last."""
    count, first = len(landings), landings[0].dim
    shape = [each.count for each in landings] + [each.sliding.stride for each in landings]
    taps = [
        each.taps(x.builder).broadcast(shape, [n, count + n]) for n, each in enumerate(landings)
    ]
    table_dims = [*others[:first], *(None,) * count, *others[first:]]
    index_dims = range(window_dims.start, window_dims.stop + count)
    return Access(x, taps, table_dims, index_dims, unchecked=True)


@dataclass(frozen=True)
class Convolution:
    """A product of an image, a weight and an output, any two of which give the third.

    The letters are n for the batch, g for groups, c and o for the channels within a group, xyz for
    the output's places, ijk for the window's, and rst for places within a stride.
    """

    slidings: Sequence[Sliding]
    groups: int

    @staticmethod
    def of(weight: Value, groups: int, *settings: Sequence[int]) -> "Convolution":
        window = weight.shape[2:]
        require(len(window) <= 3, "its rule is for up to three dims")
        rows = zip(window, *(for_each_dim(each, len(window)) for each in settings), strict=True)
        first = 2 if groups == 1 else 3
        return Convolution([Sliding(dim, *row) for dim, row in enumerate(rows, first)], groups)

    def output(self, image: Value, weight: Value, shape: Shape) -> Value:
        windows, weight = self._windows(image, shape), self._cut(weight, 0)
        return self._contract("ngcxyzijk,gocijk->ngoxyz", windows, weight).reshape(shape)

    def weight(self, image: Value, output: Value, shape: Shape) -> Value:
        windows, output = self._windows(image, output.shape), self._cut(output, 1)
        return self._contract("ngcxyzijk,ngoxyz->gocijk", windows, output).reshape(shape)

    def image(self, output: Value, weight: Value, shape: Shape) -> Value:
        """The channels are summed first, for each tap, and then the taps that land on a place.

        One product with windows would multiply by the zeros around the output, or by those that
        fill the window up to whole strides, and so make NaN of an infinity that is out of reach.
        """
        output, weight = self._cut(output, 1), self._cut(weight, 0)
        landings = [
            Landing(sliding, output.shape[sliding.dim], length)
            for sliding, length in zip(self.slidings, shape[2:], strict=True)
        ]
        for each in landings:
            output = output.pad(each.dim, *each.margins)
        first, count = landings[0].dim, len(landings)
        window_dims = range(first + count, first + 2 * count)
        if output.shape[first - 1] < FEW_CHANNELS:
            for each in landings:
                output = each.unfold(output, each.dim)
            picked = pick_taps(weight, landings, range(first), range(first, first + count))
            terms = self._contract("ngoxyzijk,gocijkrst->ngcxyzijkrst", output, picked.read())
        else:
            terms = self._contract("ngoxyz,gocijk->ngcijkxyz", output, weight)
            for each in landings:
                terms = each.unfold(terms, each.dim + count)
            terms = pick_taps(terms, landings, range(first + 2 * count), window_dims).read()
        for each, dim in zip(landings, window_dims, strict=True):
            terms = each.mask(terms, dim, dim + count)
        image = terms.sum(window_dims)
        for each in landings:
            image = each.interleave(image, first + count)
        return image.reshape(shape)

    def _cut(self, x: Value, dim: int) -> Value:
        if self.groups == 1:
            return x
        return x.reshape(
            (*x.shape[:dim], self.groups, x.shape[dim] // self.groups, *x.shape[dim + 1 :])
        )

    def _windows(self, image: Value, output_shape: Shape) -> Value:
        image = self._cut(image, 1)
        for sliding, count in zip(self.slidings, output_shape[2:], strict=True):
            image = sliding.unfold(image, count)
        return image

    def _contract(self, equation: str, lhs: Value, rhs: Value) -> Value:
        count = len(self.slidings)
        absent = "xyz"[count:] + "ijk"[count:] + "rst"[count:] + "g" * (self.groups == 1)
        return contract("".join(c for c in equation if c not in absent), lhs, rhs)


@rule(aten.convolution)
def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    require(x.numel and weight.numel, "its rule is for tensors with elements")
    product = Convolution.of(weight, groups, strides, padding, dilations)
    y = (product.image if transposed else product.output)(x.widen(), weight.widen(), call.shape)
    return y if bias is None else y + bias.cast(y.dtype).broadcast(call.shape, [1])


@rule(aten.convolution_backward)
def convolution_backward(
    call: Call,
    grad: Value,
    x: Value,
    weight: Value,
    bias_shape: object,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> list[Value]:
    require(x.numel and grad.numel, "its rule is for tensors with elements")
    product = Convolution.of(weight, groups, strides, padding, dilations)
    grad, x, weight = grad.widen(), x.widen(), weight.widen()
    image, output = (grad, x) if transposed else (x, grad)
    return [
        (product.output if transposed else product.image)(grad, weight, x.shape),
        product.weight(image, output, weight.shape),
        grad.sum([0, *range(2, grad.ndim)]),
    ]
