"""The negative log likelihood, which `cross_entropy` traces as, and two other losses' slopes."""

import torch

from vmesh._torch.aten.registry import Call, aten, rule
from vmesh._torch.aten.tables import elements, slices
from vmesh._torch.aten.value import Value

NONE, MEAN, SUM = range(3)


class Labels:
    """Labels with a dim of size one where the scores have their classes."""

    def __init__(self, scores: Value, target: Value, ignore_index: int) -> None:
        self.dim = min(scores.ndim - 1, 1)
        self.classes = target.cast(torch.int64).reshape(scores.resized(self.dim, 1))
        self.is_counted = self.classes.ne(ignore_index)

    def weigh(self, x: Value, weight: Value | None) -> Value:
        if weight is not None:
            x = x * slices(weight, 0, self.classes, unchecked=True).read().cast(x.dtype)
        return self.is_counted.where(x, 0)


@rule(aten.nll_loss_forward, aten.nll_loss2d_forward)
def nll_loss(
    call: Call, x: Value, target: Value, weight: Value | None, reduction: int, ignore_index: int
) -> list[Value]:
    labels = Labels(x, target, ignore_index)
    classes, count = labels.classes, x.shape[labels.dim]
    is_valid = ~labels.is_counted | ((classes >= 0) & (classes < count))
    message = f"target {{}} is out of range for {count} classes"
    call.builder.check(is_valid, classes, message)

    losses = labels.weigh(-elements(x, labels.dim, classes, unchecked=True).read().widen(), weight)
    if reduction == NONE and x.ndim > 1:
        return [losses.reshape(call.shape), losses.like(0)]
    total = losses.sum(range(x.ndim))
    total_weight = labels.weigh(total.like(1), weight).sum(range(x.ndim))
    return [total / total_weight if reduction == MEAN else total, total_weight]


@rule(aten.nll_loss_backward, aten.nll_loss2d_backward)
def nll_loss_backward(
    call: Call,
    grad: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignore_index: int,
    total_weight: Value,
) -> Value:
    labels, grad = Labels(x, target, ignore_index), grad.widen()
    if reduction == NONE:
        grad = grad.reshape(labels.classes.shape)
    elif reduction == MEAN:
        grad = grad / total_weight.widen()
    return x.positions(labels.dim).eq(labels.classes).where(labels.weigh(-grad, weight), 0)


def scale_slope(call: Call, slope: Value, gradient: Value, reduction: int) -> Value:
    return slope * call.promote(gradient) / (slope.numel if reduction == MEAN else 1)


@rule(aten.smooth_l1_loss_backward.default)
def smooth_l1_loss_backward(
    call: Call, gradient: Value, x: Value, target: Value, reduction: int, beta: float
) -> Value:
    """PyTorch's decomposition gives zero for NaN."""
    gap = call.promote(x) - call.promote(target)
    slope = (gap <= -beta).where(-1, (gap >= beta).where(1, gap / beta))
    return scale_slope(call, slope, gradient, reduction)


@rule(aten.soft_margin_loss_backward.default)
def soft_margin_loss_backward(
    call: Call, gradient: Value, x: Value, target: Value, reduction: int
) -> Value:
    """PyTorch's decomposition takes 1 from a sigmoid, which cancels at a wide margin."""
    sign = -call.promote(target)
    return scale_slope(call, sign * (sign * call.promote(x)).apply("sigmoid"), gradient, reduction)
