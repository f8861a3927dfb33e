"""Convolutions: grouped, transposed, and their gradients."""

from collections.abc import Sequence

from vmesh._torch.aten.arguments import for_each_dim
from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.syntax import Shape, format_dims
from vmesh._torch.aten.value import Value, widened


class Convolution:
    """A product of an image, a weight and an output, any two of which give the third.

    The letters are n for the batch, g for groups, and c and o for the channels within a group.
    """

    def __init__(self, weight: Value, groups: int, *settings: Sequence[int]) -> None:
        self._window, self._groups = weight.shape[2:], groups
        self._settings = [for_each_dim(each, len(self._window)) for each in settings]

    def output(self, image: Value, weight: Value, shape: Shape) -> Value:
        windows = (*shape[:2], *self._count_windows(image.shape))
        return _fit(self._emit("convolution", "ngc,goc->ngo", image, weight, windows), shape)

    def image(self, output: Value, weight: Value, shape: Shape) -> Value:
        output = _fit(output, (*output.shape[:2], *self._count_windows(shape)))
        return self._emit("convolution_input_grad", "ngo,goc->ngc", output, weight, shape)

    def weight(self, image: Value, output: Value, shape: Shape) -> Value:
        output = _fit(output, (*output.shape[:2], *self._count_windows(image.shape)))
        return self._emit("convolution_weight_grad", "ngc,ngo->goc", image, output, shape)

    def _count_windows(self, image: Shape) -> list[int]:
        rows = zip(image[2:], self._window, *self._settings, strict=True)
        return [
            (room + 2 * padding - (size - 1) * dilation - 1) // stride + 1
            for room, size, stride, padding, dilation in rows
        ]

    def _emit(self, name: str, equation: str, lhs: Value, rhs: Value, shape: Shape) -> Value:
        equation = equation if self._groups > 1 else equation.replace("g", "")
        left, right, result = equation.replace("->", ",").split(",")
        lhs, rhs = lhs.reshape(self._cut(lhs.shape, left)), rhs.reshape(self._cut(rhs.shape, right))
        strides, padding, dilations = map(format_dims, self._settings)
        settings = f"strides = {strides} padding = {padding} dilations = {dilations}"
        text = f'{name} "{equation}" {lhs}, {rhs} {settings}'
        made = lhs.derive(text, self._cut(shape, result), rhs, dtype=widened(lhs.dtype))
        return made.reshape(shape)

    def _cut(self, shape: Shape, letters: str) -> Shape:
        dim, groups = letters.find("g"), self._groups
        return shape if dim < 0 else (*shape[:dim], groups, shape[dim] // groups, *shape[dim + 1 :])


def _fit(x: Value, shape: Shape) -> Value:
    """The output padding of a transposed convolution may leave room for windows with no output."""
    for dim, size in enumerate(shape):
        x = x.pad(dim, 0, size - x.shape[dim])
    return x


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
    product = Convolution(weight, groups, strides, padding, dilations)
    y = (product.image if transposed else product.output)(x, weight, call.shape)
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
    product = Convolution(weight, groups, strides, padding, dilations)
    image, output = (grad, x) if transposed else (x, grad)
    return [
        (product.output if transposed else product.image)(grad, weight, x.shape),
        product.weight(image, output, weight.shape),
        grad.widen().sum([0, *range(2, grad.ndim)]),
    ]
