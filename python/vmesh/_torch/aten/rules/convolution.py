"""Convolutions: grouped, transposed, and their gradients. Each is one contraction with windows."""

from collections.abc import Sequence
from dataclasses import dataclass

from vmesh._torch.aten.arguments import for_each_dim
from vmesh._torch.aten.contraction import contract
from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.syntax import Shape
from vmesh._torch.aten.tables import flip
from vmesh._torch.aten.value import Value
from vmesh._torch.aten.windows import Sliding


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
        """Each place within a stride has its own smaller window, so no zeros are multiplied."""
        output, weight = self._cut(output, 1), self._cut(weight, 0)
        for sliding in self.slidings:
            dim = sliding.dim
            if sliding.stride == 1:
                weight, gap = weight.unsqueeze(dim + 1), sliding.dilation
            else:
                weight, gap = sliding.phases(weight, dim), 1
            weight = flip(weight.move_dim(dim + 1, weight.ndim - 1), dim)
            reach = (weight.shape[dim] - 1) * gap
            output = output.pad(dim, reach, reach).unfold(dim, weight.shape[dim], 1, gap)
        image = self._contract("ngoxyzijk,gocijkrst->ngcxyzrst", output, weight)
        phase_dim = self.slidings[-1].dim + 1
        for sliding, length in zip(self.slidings, shape[2:], strict=True):
            image = sliding.interleave(image, phase_dim, length)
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
