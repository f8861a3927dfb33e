"""Softmax, the norm layers, and their gradients."""

import math
from collections.abc import Sequence

from vmesh._torch.aten.arguments import reduced_dims, with_dim
from vmesh._torch.aten.registry import Call, aten, rule
from vmesh._torch.aten.syntax import Shape, TensorType, commas, format_dims, format_real
from vmesh._torch.aten.value import Value, reduced_shape


@rule(aten._softmax)
def softmax(call: Call, x: Value, dim: int, half_to_float: bool = False) -> Value:
    x, dim = with_dim(call.convert(x), dim)
    return x.along("softmax", dim).reshape(call.shape)


@rule(aten._log_softmax)
def log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    x, dim = with_dim(call.convert(x), dim)
    return x.along("log_softmax", dim).reshape(call.shape)


@rule(aten._safe_softmax)
def safe_softmax(call: Call, x: Value, dim: int, dtype: object = None) -> Value:
    """Attention's softmax, which gives zeros for a row that is masked throughout."""
    x = call.convert(x)
    peak = x.widen().reduce("max", reduced_dims(x, dim), keepdim=True)
    return peak.eq(-math.inf).where(0, softmax(call, x, dim))


@rule(aten._softmax_backward_data)
def softmax_backward(call: Call, grad: Value, y: Value, dim: int, input_dtype: object) -> Value:
    grad, y = grad.widen(), y.widen()
    return y * (grad - (grad * y).sum(reduced_dims(y, dim), keepdim=True))


@rule(aten._log_softmax_backward_data)
def log_softmax_backward(call: Call, grad: Value, y: Value, dim: int, input_dtype: object) -> Value:
    grad = grad.widen()
    return grad - y.widen().exp() * grad.sum(reduced_dims(y, dim), keepdim=True)


def normalize(
    x: Value, dims: Sequence[int], eps: float, weight: Value | None, bias: Value | None
) -> list[Value]:
    """The result, the mean and 1 / std."""
    x = x.widen()
    kept = TensorType(reduced_shape(x.shape, dims, keepdim=False), x.dtype)
    text = f"vmesh.normalize {x} dims = {format_dims(dims)} eps = {format_real(eps)}"
    y, mean, scale = x.builder.op(text, [x], [TensorType(x.shape, x.dtype), kept, kept])
    y = y if weight is None else y * weight.cast(y.dtype)
    return [y if bias is None else y + bias.cast(y.dtype), mean, scale]


def normalize_backward(
    grad: Value,
    x: Value,
    dims: Sequence[int],
    moments: Sequence[Value],
    weight: Value | None,
    shared_dims: Sequence[int],
) -> list[Value]:
    """The gradients of the input, and of a weight and a bias that lack `shared_dims`."""
    grad, x = grad.widen(), x.widen()
    mean, scale = (moment.cast(x.dtype) for moment in moments)
    normal = (x - mean) * scale
    inner = grad if weight is None else grad * weight.cast(x.dtype)
    others = [
        x,
        *(each.reshape(reduced_shape(x.shape, dims, keepdim=False)) for each in (mean, scale)),
    ]
    text = f"normalize_grad {commas([inner, *others])} dims = {format_dims(dims)}"
    return [
        inner.derive(text, x.shape, *others),
        (grad * normal).sum(shared_dims),
        grad.sum(shared_dims),
    ]


def as_results(call: Call, values: Sequence[Value]) -> list[Value | None]:
    pairs = zip(values, call.results, strict=True)
    return [value.reshape(t.shape).cast(t.dtype) if t else None for value, t in pairs]


@rule(aten.native_layer_norm)
def layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> list[Value | None]:
    return as_results(call, normalize(x, range(x.ndim - len(shape), x.ndim), eps, weight, bias))


@rule(aten.native_layer_norm_backward)
def layer_norm_backward(
    call: Call,
    grad: Value,
    x: Value,
    shape: Sequence[int],
    mean: Value,
    scale: Value,
    weight: Value | None,
    bias: Value | None,
    wanted: Sequence[bool],
) -> list[Value | None]:
    lead = x.ndim - len(shape)
    grads = normalize_backward(grad, x, range(lead, x.ndim), (mean, scale), weight, range(lead))
    return as_results(call, grads)


def grouped(x: Value, groups: int) -> Shape:
    """Only the channels are cut. The image keeps its dims, and so its splits."""
    return (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])


def per_channel(parameter: Value | None, shape: Shape) -> Value | None:
    return None if parameter is None else parameter.reshape(shape[1:3] + (1,) * (len(shape) - 3))


@rule(aten.native_group_norm)
def group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> list[Value | None]:
    shape = grouped(x, groups)
    weight, bias = per_channel(weight, shape), per_channel(bias, shape)
    return as_results(call, normalize(x.reshape(shape), range(2, len(shape)), eps, weight, bias))


@rule(aten.native_group_norm_backward)
def group_norm_backward(
    call: Call,
    grad: Value,
    x: Value,
    mean: Value,
    scale: Value,
    weight: Value | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    wanted: Sequence[bool],
) -> list[Value | None]:
    shape = grouped(x, groups)
    dims = range(2, len(shape))
    moments = [moment.reshape(shape[:2] + (1,) * len(dims)) for moment in (mean, scale)]
    grad, x, weight = grad.reshape(shape), x.reshape(shape), per_channel(weight, shape)
    return as_results(call, normalize_backward(grad, x, dims, moments, weight, [0, *dims[1:]]))
