"""What Python may do with the value of a tensor, which a trace does not have.

`.item()` of a counter, which is computed from the caller's scalars alone, is a symbol that each
call computes before its program runs. Any other is a number that lives in the program: it can be
computed with, stored and returned. A branch on either kind of value, of which one side only raises
an error, becomes a check in the program.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from vmesh._errors import CompileError
from vmesh._torch.capture.recorder import needs_value, untraced
from vmesh._torch.capture.state import branches, origins, symbols
from vmesh._torch.capture.state.symbols import Term
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.evaluation import evaluate, is_evaluable
from vmesh._torch.graph.nodes import Node, Var
from vmesh._torch.private import DisableFuncTorch, DisableTorchFunction, is_batchedtensor
from vmesh._torch.tensors.boundary import layers

_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}
_OPERATORS = "add sub mul truediv floordiv mod pow eq ne lt le gt ge neg pos"
_MATH = "sqrt exp expm1 log log1p log2 log10 sin cos tanh floor ceil trunc isnan isinf isfinite"
_ON_TENSORS: dict[Any, Callable[..., Any]] = {
    **{x: x for x in (abs, *(getattr(operator, name) for name in _OPERATORS.split()))},
    **{getattr(math, name): getattr(torch, name) for name in _MATH.split()},
}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_DOMAIN_ERROR = "ValueError: math domain error"
_ERRORS: dict[Any, str] = {
    **dict.fromkeys((math.exp, math.expm1), "OverflowError: math range error"),
    operator.pow: "this power is no finite real number",
}
# Each call runs these in PyTorch.
_MOST_ON_HOST = 16


class Item(symbols.Unknown):
    __slots__ = ("_trace", "tensor")

    def __init__(self, trace: Trace, tensor: Tensor, kind: type) -> None:
        super().__init__(Term(kind, "the value of a tensor"), kind(1))
        self._trace, self.tensor = trace, tensor.detach().reshape(()).to(_DTYPES[kind], copy=True)

    def refuse(self) -> Exception:
        # A logger would catch it, and print the error in place of its line.
        self._trace.watch.fail(error := needs_value(), even_if_silent=True)
        return error

    def combine(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if function is bool:
            if (truth := expect(self._trace, self.tensor)) is None:
                raise self.refuse()
            return truth
        is_binary = function is abs or function.__module__ == operator.add.__module__
        if function not in _ON_TENSORS or (len(operands) > 1 and not is_binary):
            raise self.refuse()
        samples = [x.__class__(1) for x in operands]
        is_real = any(isinstance(x, float) for x in (*samples, function(*samples)))
        if function is operator.pow and not is_real:
            raise self.refuse()
        with DisableTorchFunction():
            dtype = torch.float64 if is_real else torch.int64
            tensors = [as_tensor(self._trace, x).to(dtype) for x in operands]
            if function in _DIVISIONS:
                check(tensors[1] != 0, "ZeroDivisionError")
            result = _ON_TENSORS[function](*tensors)
            if not is_binary or function is operator.pow:
                was_finite = functools.reduce(operator.and_, map(torch.isfinite, tensors))
                check(result.isfinite() | ~was_finite, _ERRORS.get(function, _DOMAIN_ERROR))
            return _item(self._trace, result, _kind_of(type(function(*samples))))


class _Integer(Item):
    __slots__ = ()

    def __index__(self) -> int:
        raise self.refuse()


def _item(trace: Trace, tensor: Tensor, kind: type) -> Item:
    return (_Integer if kind is int else Item)(trace, tensor, kind)


def _kind_of(cls: type) -> type:
    """NumPy's numbers count as Python's."""
    return cls if cls in _DTYPES else type(cls(1).item())


def as_tensor(trace: Trace, number: Any) -> Tensor:
    if isinstance(number, Item):
        return number.tensor
    if symbols.is_symbol(number):
        return trace.number(symbols.term_of(number))
    return torch.tensor(number, dtype=_DTYPES[_kind_of(type(number))])


def item(trace: Trace, tensor: Tensor) -> Any:
    *wrappers, base = layers(tensor)
    if tensor.numel() != 1 or tensor.is_complex() or any(map(is_batchedtensor, wrappers)):
        return tensor.item()
    kind = float if tensor.is_floating_point() else bool if tensor.dtype == torch.bool else int
    value = trace.recorder.value_of(base)
    found = _on_host(trace, value)
    if found and found[1]:
        return _symbol(trace, kind, value, *found)
    try:
        return tensor.item()
    except CompileError:
        return _item(trace, tensor, kind)


def _on_host(trace: Trace, value: Var) -> tuple[list[Node], dict[Var, Any]] | None:
    """The few nodes that compute a value, and the caller's scalars that they start from."""
    pending, nodes, holders = [value], set[Node](), {}
    while pending:
        var = pending.pop()
        if var.node is None:
            source = next((x for x in reversed(trace.inputs) if x.value is var), None)
            real = source and not source.views and trace.real_of(source)
            if type(real) is not Tensor or len(layers(real)) > 1 or real.ndim or not real.is_cpu:
                return None
            assert source
            holders[var] = trace.holder_of(source)
        elif not is_evaluable(var.node) or len(nodes) == _MOST_ON_HOST:
            return None
        elif var.node not in nodes:
            nodes.add(var.node)
            pending += var.node.operands
    return sorted(nodes, key=lambda node: node.number), holders


def _symbol(
    trace: Trace, kind: type, value: Var, nodes: list[Node], holders: dict[Var, Any]
) -> Any:
    function = functools.partial(_compute, value, nodes, tuple(holders))
    operands = tuple(map(trace.watch.term_for, holders.values()))
    with trace.watch.paused(), untraced():
        number = function(*(x.original for x in holders.values()))
    term = trace.watch.tape.add(Term(kind, operands[0].name, function, operands))
    symbol = symbols.symbol_for(term, number)
    return symbols.demand(symbol) if kind is bool else symbol


def _compute(value: Var, nodes: list[Node], inputs: Sequence[Var], *tensors: Tensor) -> Any:
    return evaluate(nodes, dict(zip(inputs, tensors, strict=True)))[value].item()


def truth(trace: Trace, tensor: Tensor) -> bool:
    try:
        return bool(layers(tensor)[-1] if tensor.numel() == 1 else tensor)
    except CompileError:
        if (expected := expect(trace, tensor)) is not None:
            return expected
        if len(layers(tensor)) == 1 and not isinstance(number := item(trace, tensor), Item):
            return bool(number)
        raise


def compare(
    trace: Trace, name: str, first: Tensor, second: Tensor, *args: Any, **kwargs: Any
) -> Any:
    """torch.equal and torch.allclose, which give a bool of Python's."""
    if name == "equal" and first.shape != second.shape:
        return False
    each = first == second if name == "equal" else torch.isclose(first, second, *args, **kwargs)
    return item(trace, each.all())


def expect(trace: Trace, tensor: Tensor) -> bool | None:
    """The truth with which the code that asks goes on, if with the other it only raises."""
    frame = sys._getframe()
    while frame.f_back and origins.of_globals(frame.f_globals) is origins.Origin.VMESH:
        frame = frame.f_back
    with trace.watch.paused():
        guard = branches.find_guard(frame)
    if guard is not None:
        with DisableFuncTorch(), DisableTorchFunction():
            check(layers(tensor)[-1].bool() == guard.expected, guard.words)
    return guard and guard.expected


def check(condition: Tensor, message: str) -> None:
    with DisableFuncTorch():
        torch.ops.aten._assert_async.msg(layers(condition)[-1].all(), message)
