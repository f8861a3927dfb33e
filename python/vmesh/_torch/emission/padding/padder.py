"""Emits each node of a graph whose sizes vary, by its rule for padding."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from vmesh._torch.aten import Builder, NoTranslation, TensorType, UnsupportedRandomOp, Value
from vmesh._torch.aten.builder import Region
from vmesh._torch.emission.padding import rules
from vmesh._torch.emission.padding.examples import Zeros, batches_of, is_divisor, name_of
from vmesh._torch.emission.padding.extents import (
    CannotPad,
    Extents,
    Factors,
    Padded,
    Scalar,
    propose_factors,
)
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.graph.nodes import Node, Scope, Var
from vmesh._torch.graph.sizes import SYMBOLIC, Assignment, Size, expression_of, sizes_of, varies
from vmesh._torch.location import Location
from vmesh._torch.private import OpOverload, schema_of

#: The integer parameters that are sizes of tensors, or places in them.
_SHAPES = frozenset(
    """
    size sizes shape split_sizes split_size input_sizes input_size start end index length repeats
    num_weights bias_sizes eye.n eye.m constant_pad_nd.pad empty_strided.stride
    new_empty_strided.stride _reshape_alias.stride native_group_norm.N native_group_norm_backward.N
    """.split()  # noqa: SIM905
)


@dataclass
class Sizing:
    """The sizes that a graph is emitted for."""

    padded: Assignment
    #: How dims are laid out, as far as that is fixed. With None, every call has just those sizes.
    factors: Factors | None
    #: What emission finds: the last arguments of the program.
    scalars: list[tuple[Scalar, torch.dtype]] = field(default_factory=list)


class Unpaddable(Exception):
    def __init__(self, what: str, location: Location) -> None:
        super().__init__(what)
        self.location = location


class Padder:
    def __init__(
        self, builder: Builder, body: Region, sizing: Sizing, nodes: Sequence[Node]
    ) -> None:
        def add_input(scalar: Scalar, dtype: torch.dtype) -> Value:
            sizing.scalars.append((scalar, dtype))
            return builder.add_argument(body, TensorType((), dtype))

        assert sizing.factors is not None
        _lay_out(nodes, sizing.factors)
        self._builder, self._zeros = builder, Zeros(nodes)
        self._extents = Extents(builder, sizing.padded, sizing.factors, add_input)
        #: By the size of each vmap that is open: whether the example is a real one.
        self._examples: dict[Size, Value] = {}

    def examples_of(self, scope: Scope) -> Value | None:
        """What a region of this scope must take besides: which of its examples are real."""
        if not scope.takes_padding:
            raise Unpaddable(scope.name, scope.location)
        if not varies(size := expression_of(scope.size)):
            return None
        if size in self._examples:
            raise Unpaddable("a vmap within another of the same size", scope.location)
        self._extents.need_order(size)
        return self._extents.is_real(size)

    @contextlib.contextmanager
    def within(self, scope: Scope, is_real: Value | None) -> Iterator[None]:
        extents, builder = self._extents, self._builder
        outer = extents.masks, self._examples, builder.is_excused
        extents.masks = dict(extents.masks)
        if is_real is not None:
            self._examples = self._examples | {expression_of(scope.size): is_real}
            builder.is_excused = ~is_real if outer[2] is None else ~is_real | outer[2]
        yield
        extents.masks, self._examples, builder.is_excused = outer

    def emit(
        self,
        node: Node,
        value_of: Callable[[Var], Value],
        translate: Callable[..., Sequence[Value]],
    ) -> Sequence[Value] | None:
        """None if nothing about the node varies. `translate` takes its arguments and keywords."""
        variables = [*node.operands, *node.results]
        is_sized = any(varies(x) for var in variables for x in sizes_of(var.type.shape))
        numbers = map(expression_of, leaves(SYMBOLIC, (node.args, node.kwargs)))
        if not (is_sized or self._examples or any(map(varies, numbers))):
            return None
        name, padded = name_of(node), self._extents.padded
        is_pointwise = isinstance(node.op, OpOverload) and torch.Tag.pointwise in node.op.tags
        rule = rules.RULES.get(name, rules.elementwise if is_pointwise or not is_sized else None)
        if rule is None:
            raise Unpaddable(name or "an op", node.location)
        positions = iter(range(len(node.operands)))
        given = map_leaves(
            lambda x: self._operand(node, next(positions), value_of(x)),
            Var,
            (node.args, node.kwargs),
        )
        args, kwargs = map_leaves(expression_of, SYMBOLIC, given)

        def run(*first: Any) -> Sequence[Value]:
            named = [*enumerate((*first, *args[len(first) :])), *kwargs.items()]
            plain = {key: self._plain(node, key, x) for key, x in named}
            return translate(tuple(plain.values())[: len(args)], {x: plain[x] for x in kwargs})

        type_ = node.results[0].type if node.results else TensorType((), torch.bool)
        options = getattr(node.op, "options", None)
        op = rules.Op(self._extents, run, sizes_of(type_.shape), padded.type(type_), options)
        try:
            return (rule if is_sized else rules.elementwise)(op, *args, **kwargs)
        except CannotPad as error:
            raise Unpaddable(f"{name}: {error}", node.location) from None
        except (NoTranslation, UnsupportedRandomOp, TypeError):
            raise Unpaddable(f"this use of {name}", node.location) from None

    def _operand(self, node: Node, position: int, value: Value) -> Padded:
        var, extents = node.operands[position], self._extents
        sizes, fill = sizes_of(var.type.shape), int(is_divisor(node, position))
        batches = set(self._zeros.masked.get((node, var), ()))
        is_integer = not (
            value.dtype.is_floating_point or value.dtype.is_complex or value.dtype == torch.bool
        )
        # An index or a divisor of a padded example must fail no check.
        if is_integer and (fill or not _is_plain_arithmetic(node)):
            batches.update(batches_of(var))
        for size in sorted(batches, key=str):
            if size in sizes:
                value = extents.filled(Padded(value, sizes), fill, [sizes.index(size)])
            else:
                value = self._examples[size].where(value, fill)
        clean = frozenset(
            n for n, x in enumerate(sizes) if varies(x) and (var, x) in self._zeros.known
        )
        return Padded(value, sizes, clean)

    def _plain(self, node: Node, key: int | str, argument: Any) -> Any:
        """A size that stands for a shape is the padded one, and one that is a number the real."""
        if type(argument) in (list, tuple):
            return [self._plain(node, key, x) for x in argument]
        if not varies(argument):
            return argument.value if isinstance(argument, Padded) else argument
        assert isinstance(node.op, OpOverload)
        parameters = schema_of(node.op).arguments
        parameter = next(x for n, x in enumerate(parameters) if key in (n, x.name))
        name, kind = name_of(node), str(parameter.type)
        if any(x in kind for x in ("number", "Tensor", "float")) or name in ("tril", "triu"):
            return self._extents.real(argument)
        if parameter.name not in _SHAPES and f"{name}.{parameter.name}" not in _SHAPES:
            raise CannotPad(f"its {parameter.name}, which varies")
        return self._extents.padded(argument)


def _is_plain_arithmetic(node: Node) -> bool:
    op = node.op
    return not isinstance(op, OpOverload) or op.is_view or torch.Tag.pointwise in op.tags


def _lay_out(nodes: Sequence[Node], factors: Factors) -> None:
    for node in nodes:
        for sizes in (sizes_of(x.type.shape) for x in node.results):
            if name_of(node) in rules.RESHAPES:
                propose_factors(sizes_of(node.operands[0].type.shape), sizes, factors)
            for size in filter(varies, sizes):
                factors.setdefault(size, (size,))
