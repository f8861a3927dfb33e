"""A result that is shaped after a tensor is also split as that is.

Zeros, random values and the gradient of a table read nothing that is split, so each rank would
otherwise make all of them.
"""

from collections.abc import Container

import torch

from vmesh._torch.aten import Value, commas, format_dims
from vmesh._torch.graph.nodes import Enter, Exit, Var
from vmesh._torch.graph.sizes import same_shape, sizes_of
from vmesh._torch.private import OpOverload

_FILL_NAMES = """
    bernoulli cauchy empty_like exponential fill full_like geometric log_normal normal_functional
    ones_like rand_like randint_like randn_like random uniform zero zeros_like
"""
_FILLS = frozenset(_FILL_NAMES.split())
_MOST_SEARCHED = 32


def find_model(var: Var) -> Var | None:
    """It is found through the ops that change each element of one tensor, and through a vmap."""
    model = None
    while var.primal is None and var.node and isinstance(op := var.node.op, OpOverload):
        is_fill = op.overloadpacket.__name__ in _FILLS
        tensors = {x for x in var.node.operands if x.type.shape}
        if not _passes_on(op) or [sizes_of(x.type.shape) for x in tensors] != [
            sizes_of(var.type.shape)
        ]:
            break
        [var] = tensors
        model = var if is_fill else model
    return var.primal or model or _find_outside(var)


def find_template(var: Var, inputs: Container[Var | None], is_strict: bool) -> Var | None:
    """The input after which a value that is stored is to lie, as an optimiser's state does after
    its weight. Unless `is_strict`, it may be a gradient, or be computed element by element.
    """
    op = var.node.op if var.node else None
    if isinstance(op, OpOverload) and op.overloadpacket.__name__ in _FILLS:
        is_strict = False
    pending, seen = [] if is_strict else [var], {var}
    while pending and len(seen) < _MOST_SEARCHED:
        each = pending.pop(0)
        if (found := each.primal or each) in inputs:
            return found
        if each.node and isinstance(each.node.op, OpOverload) and _passes_on(each.node.op):
            pending += [x for x in each.node.operands if same_shape(x.type.shape, var.type.shape)]
            seen.update(pending)
    return None


def _passes_on(op: OpOverload) -> bool:
    name = op.overloadpacket.__name__
    return name in _FILLS or name == "_to_copy" or torch.Tag.pointwise in op.tags


def _find_outside(var: Var) -> Var | None:
    """For a result of a scope: the tensor that its model came in as, if it came in the same way."""
    if not var.node or not isinstance(leaving := var.node.op, Exit):
        return None
    inner = find_model(var.node.operands[0])
    if inner and inner.node and inner.node.op == Enter(leaving.scope, leaving.form):
        return inner.node.operands[0]
    return None


def split_like(value: Value, model: Value) -> Value:
    models, dims = [model] * value.ndim, format_dims(range(value.ndim))
    text = f"keep_batch {value} dims = {dims} like({commas(models)}) like_dims = {dims}"
    return value.derive(text, value.shape, *models) if models else value
