"""The table of rules, and the checks that stand around every use of one."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from vmesh._torch.aten.builder import Builder
from vmesh._torch.aten.syntax import ELEMENT_TYPES, Number, Shape, TensorType
from vmesh._torch.aten.value import Value, widened
from vmesh._torch.private import OpOverload, OpOverloadPacket, pytree, schema_of

aten = torch.ops.aten
prims = torch.ops.prims

Operand = Value | Number

# These say where a tensor lives or the seed comes from, or repeat what the result's type says.
IGNORED_KEYWORDS = frozenset(
    ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator")
)


class NoTranslation(Exception):
    """The op, or this use of it, must take the fallback."""


class UnsupportedRandomOp(Exception):
    """The plain fallback will not do for a random op: each replica would draw values of its own."""


@dataclass(frozen=True)
class Call:
    """What a rule knows beside the op's arguments."""

    builder: Builder
    #: The types that PyTorch gives the results. None stands for one that was not asked for.
    results: Sequence[TensorType | None]
    #: The traced tensor of the first argument, for the few ops that depend on its strides.
    fake_input: torch.Tensor | None

    @property
    def result(self) -> TensorType:
        return next(type_ for type_ in self.results if type_)

    @property
    def shape(self) -> Shape:
        return self.result.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.result.dtype

    def full(self, number: Number) -> Value:
        return self.builder.full(self.shape, number, self.dtype)

    def zeros(self) -> list[Value | None]:
        return [self.builder.full(t.shape, 0, t.dtype) if t else None for t in self.results]

    def convert(self, operand: Operand, dtype: torch.dtype | None = None) -> Value:
        """As a value of `dtype`, or of the result's."""
        if isinstance(operand, Value):
            return operand.cast(dtype or self.dtype)
        return self.builder.full((), operand, dtype or self.dtype)

    def promote(self, operand: Operand) -> Value:
        """As PyTorch computes with it. Beside f16 or bf16 a scalar keeps the precision of f32."""
        if isinstance(operand, Value) and operand.ndim > 0:
            operand = operand.cast(self.dtype)
        return self.convert(operand, widened(self.dtype))


Translated = Value | Sequence[Value | None] | None
Function = TypeVar("Function", bound=Callable[..., Translated])
Operator = OpOverload | OpOverloadPacket


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Translated]
    signature: inspect.Signature
    takes_complex: bool


RULES: dict[OpOverload, Rule] = {}


def overloads(op: Operator) -> list[OpOverload]:
    """An overload itself, or those of a packet that make tensors and write to no argument."""
    if isinstance(op, OpOverload):
        return [op]
    return [
        overload
        # Iterating over the packet would give only those that someone has looked up.
        for overload in (getattr(op, name) for name in op.overloads())  # type: ignore[no-untyped-call]
        if not schema_of(overload).is_mutable
        and any("Tensor" in str(result.type) for result in schema_of(overload).returns)
    ]


def rule(*ops: Operator, takes_complex: bool = False) -> Callable[[Function], Function]:
    """Makes `function(call, *args, **kwargs)` the rule of `ops`."""

    def register(function: Function) -> Function:
        entry = Rule(function, inspect.signature(function), takes_complex)
        for overload in (overload for op in ops for overload in overloads(op)):
            assert overload not in RULES, f"{overload} has two rules"
            RULES[overload] = entry
        return function

    return register


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NoTranslation(otherwise)


def translate(
    builder: Builder,
    op: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    fake_result: Any,
    fake_input: torch.Tensor | None = None,
) -> Any:
    """Emits `op`, whose tensor arguments are given as values.

    Returns what `fake_result` is, with values in place of its tensors or their types. Raises
    NoTranslation, having emitted nothing, if the op must take the fallback.
    """
    fakes, structure = pytree.tree_flatten(fake_result)
    types = [TensorType.of(x) if isinstance(x, torch.Tensor) else x for x in fakes]
    types = [x if isinstance(x, TensorType) else None for x in types]
    call = Call(builder, types, fake_input)
    try:
        with builder.attempt():
            return pytree.tree_unflatten(_apply(call, op, args, kwargs), structure)
    except NoTranslation as reason:
        if torch.Tag.nondeterministic_seeded not in getattr(op, "tags", ()):
            raise
        raise UnsupportedRandomOp(str(reason)) from None


def _apply(
    call: Call, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Value | None]:
    tensors = [type_ for type_ in call.results if type_]
    operands = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Value)]
    dtypes = {tensor.dtype for tensor in tensors} | {operand.dtype for operand in operands}
    require(op in RULES, "it has no rule")
    require(dtypes <= ELEMENT_TYPES.keys(), "vmesh lacks one of its dtypes")
    if tensors and all(0 in tensor.shape for tensor in tensors):
        return call.zeros()

    entry = RULES[op]
    is_complex = any(dtype.is_complex for dtype in dtypes)
    require(entry.takes_complex or not is_complex, "its rule is for real numbers")
    kwargs = {name: value for name, value in kwargs.items() if name not in IGNORED_KEYWORDS}
    try:
        entry.signature.bind(call, *args, **kwargs)
    except TypeError:
        raise NoTranslation("its rule does not take these arguments") from None
    results = pytree.tree_leaves(entry.function(call, *args, **kwargs))
    require(len(results) == len(call.results), "its rule gives another number of results")
    return [_finish(x, t) if t else None for x, t in zip(results, call.results, strict=True)]


def _finish(value: Value | None, type_: TensorType) -> Value:
    """A rule may compute an f16 or bf16 result in f32. It is rounded here, once."""
    if value is None or value.shape != type_.shape:
        raise NoTranslation(f"its rule does not give the shape of {type_}")
    require(value.dtype in (type_.dtype, widened(type_.dtype)), f"its rule does not give {type_}")
    return value.cast(type_.dtype)
