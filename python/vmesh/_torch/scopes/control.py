"""torch.cond and torch.while_loop, as vmesh.if and vmesh.while."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from vmesh._torch.aten import Builder, TensorType, Value, commas
from vmesh._torch.capture.trace import Trace
from vmesh._torch.graph.nodes import Body, Port
from vmesh._torch.location import refusal
from vmesh._torch.private import pytree
from vmesh._torch.scopes.crossing import TracedScope

_CONDITION = "condition"


class _Branch(TracedScope):
    """Code that runs if a condition holds. Otherwise its results are zeros."""

    name = "torch.cond"
    takes_padding = True

    def collect(self, gradient: Tensor) -> Tensor:
        return self.exit(gradient, None)

    def batched(self, form: Any) -> Any:
        if form == _CONDITION:
            raise refusal("torch.vmap has mapped this condition; use vmesh.vmap in its place")
        return form

    def emit(
        self,
        builder: Builder,
        inputs: Sequence[Port[Value]],
        outputs: Sequence[Port[TensorType]],
        body: Body,
    ) -> list[Value]:
        values, types = [value for value, _ in inputs], [type_ for type_, _ in outputs]
        with builder.region() as taken:
            builder.terminate("vmesh.yield", body(values))
        with builder.region() as skipped:
            builder.terminate("vmesh.yield", [builder.full(t.shape, 0, t.dtype) for t in types])
        return builder.op(f"vmesh.if {values[0]} {taken} else {skipped}", values[:1], types)


class _Loop(TracedScope):
    name = "torch.while_loop"

    def collect(self, gradient: Tensor) -> NoReturn:
        raise refusal(
            "torch.while_loop has no gradient, since the number of its turns is not known; write a "
            "Python loop of a fixed length, with torch.where to stop early",
            self.location,
        )

    def exit_transposed(self, gradient: Tensor, form: Any) -> NoReturn:
        self.collect(gradient)

    def batched(self, form: Any) -> NoReturn:
        raise refusal("torch.vmap has mapped this loop; use vmesh.vmap in its place")

    def emit(
        self,
        builder: Builder,
        inputs: Sequence[Port[Value]],
        outputs: Sequence[Port[TensorType]],
        body: Body,
    ) -> list[Value]:
        if not len(inputs) == len(outputs) == len(self.fixed) // 2:
            raise refusal("torch.while_loop has no derivative; write a Python loop", self.location)
        # A count of the turns goes into the keys, so that each turn draws anew.
        values = [*(value for value, _ in inputs), builder.full((), 0, torch.int64)]
        types = [TensorType(value.shape, value.dtype) for value in values]
        with builder.region(types) as region:
            *carried, turn = region.arguments
            outer_key = builder.key
            builder.key = lambda: builder.fold_in(outer_key(), turn)
            results = body(carried)
            builder.key = outer_key
            builder.terminate("vmesh.yield", [*results, turn + 1])
        return builder.op(f"vmesh.while ({commas(values)}) {region}", values, types)[:-1]


def cond(
    trace: Trace,
    predicate: Any,
    on_true: Callable[..., Any],
    on_false: Callable[..., Any],
    operands: Sequence[Any],
) -> Any:
    condition = _as_condition(trace, predicate)
    firsts, structure = _run_branch(trace, condition, on_true, operands)
    seconds, other_structure = _run_branch(trace, ~condition, on_false, operands)
    if structure != other_structure or _describe(firsts) != _describe(seconds):
        raise refusal(
            f"the branches of torch.cond return {_describe(firsts)} and {_describe(seconds)}; "
            "give both the same structure, shapes and dtypes"
        )
    results = [
        a if a is None else torch.where(condition, a, b)
        for a, b in zip(firsts, seconds, strict=True)
    ]
    return pytree.tree_unflatten(results, structure)


def _run_branch(
    trace: Trace, condition: Tensor, function: Callable[..., Any], operands: Sequence[Any]
) -> tuple[list[Any], pytree.TreeSpec]:
    scope = _Branch(trace)
    with scope.opened():
        scope.take(condition, _CONDITION)
        results, structure = pytree.tree_flatten(function(*operands))
        results = [x if x is None else scope.give(torch.as_tensor(x), None) for x in results]
    scope.release()
    return results, structure


def while_loop(
    trace: Trace,
    test: Callable[..., Any],
    body: Callable[..., Any],
    carried: Sequence[Any],
    others: Sequence[Any],
) -> tuple[Tensor, ...]:
    starts = [torch.as_tensor(trace.stand_in(x) if isinstance(x, Tensor) else x) for x in carried]
    with trace.interceptor:
        condition = _as_condition(trace, test(*starts, *others))
    scope = _Loop(trace)
    with scope.opened():
        _, *values = [scope.take(tensor, None) for tensor in (condition, *starts)]
        results, structure = pytree.tree_flatten(body(*values, *others))
        results = [torch.as_tensor(result) for result in results]
        if _describe(results) != _describe(starts):
            raise refusal(
                f"the body of torch.while_loop takes {_describe(starts)} and returns "
                f"{_describe(results)}; keep the shapes and dtypes the same"
            )
        condition = _as_condition(trace, test(*results, *others))
        finals = [scope.give(tensor, None) for tensor in (condition, *results)]
    scope.release()
    scope.fixed += map(scope.value_of, finals)
    return pytree.tree_unflatten(finals[1:], structure)  # type: ignore[no-any-return]


def _as_condition(trace: Trace, predicate: Any) -> Tensor:
    tensor = trace.stand_in(predicate) if isinstance(predicate, Tensor) else torch.tensor(predicate)
    if tensor.numel() != 1:
        raise refusal(
            f"a condition has one element, but this has the shape {list(tensor.shape)}; "
            "reduce it with .any() or .all(), or use torch.where"
        )
    return tensor.reshape(()).bool()


def _describe(tensors: Sequence[Tensor | None]) -> str:
    return f"({commas(x if x is None else f'{x.dtype}{list(x.shape)}' for x in tensors)})"
