"""vmesh.vmap: a function of one example, as a function of a batch."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from torch import Tensor

from vmesh._torch import trees
from vmesh._torch.capture.trace import current_trace
from vmesh._torch.jit import call_traced
from vmesh._torch.location import name_of, refusal
from vmesh._torch.private import broadcast_to_and_flatten, pytree
from vmesh._torch.scopes.batch import Batch
from vmesh._torch.tensors.boundary import needs_gradient

Randomness = Literal["error", "same", "different"]


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: Randomness = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Maps `func` over a dim of its positional arguments. The parameters are those of torch.vmap.

    Outside vmesh.jit it works too, but traces `func` at every call.
    """
    if randomness not in get_args(Randomness):
        raise ValueError(f"randomness must be one of {get_args(Randomness)}, not {randomness!r}")
    options = f"randomness = {randomness}"
    if chunk_size is not None:
        if type(chunk_size) is not int or chunk_size < 1:
            raise ValueError(f"chunk_size must be None or a positive int, not {chunk_size!r}")
        options += f" chunk_size = {chunk_size}"

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        trace = current_trace()
        if trace is None:
            return call_traced(mapped, args, kwargs)
        what = f"vmesh.vmap({name_of(func)})"
        given = tuple(in_dims) if isinstance(in_dims, list) else in_dims
        # An object that all examples share is passed as it is.
        pairs = zip(args, given, strict=False) if isinstance(given, tuple) else ()
        whole = {id(x) for x, dim in pairs if dim is None and pytree.tree_is_leaf(x)}
        plain, close = trees.opened(
            args, lambda x: id(x) in whole or _is_collection(x), trace.watch.copy
        )
        paths, structure = pytree.tree_flatten_with_path(plain, is_leaf=_is_collection)
        dims = _spread(given, structure, f"{what}: in_dims", "the positional arguments")
        dims = [_in_dim(what, path, x, dim) for (path, x), dim in zip(paths, dims, strict=True)]
        scope = Batch(trace, _batch_size(what, paths, dims), options)
        with scope.opened():
            examples = [_take(scope, x, dim) for (_, x), dim in zip(paths, dims, strict=True)]
            result = func(*close(pytree.tree_unflatten(examples, structure)), **kwargs)
            result, close = trees.opened(result, _is_collection)
            results, structure = pytree.tree_flatten(result, is_leaf=_is_collection)
            is_single = structure.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
            given = out_dims[0] if is_single else out_dims
            dims = _spread(given, structure, f"{what}: out_dims", "the result")
            stacks = [_give(what, scope, x, dim) for x, dim in zip(results, dims, strict=True)]
        scope.write_back()
        stacks = [finish() for finish in stacks]
        return close(pytree.tree_unflatten(stacks, structure))

    return mapped


def _spread(dims: Any, structure: pytree.TreeSpec, what: str, whose: str) -> list[Any]:
    """A dim for each leaf."""
    spread = broadcast_to_and_flatten(dims, structure)
    if spread is None or not all(dim is None or type(dim) is int for dim in spread):
        outline = pytree.tree_unflatten([0] * structure.num_leaves, structure)
        raise refusal(
            f"{what} is {dims!r}, which does not fit {whose}; give an int, None, or those in the "
            f"same structure, as in {outline!r}"
        )
    return spread


def _in_dim(what: str, path: pytree.KeyPath, argument: Any, dim: int | None) -> int | None:
    if dim is None:
        return None
    has_dims = isinstance(argument, Tensor) or _is_collection(argument)
    if has_dims and -argument.ndim <= dim < argument.ndim:
        return int(dim % argument.ndim)
    kind = f"has {argument.ndim} dim(s)" if has_dims else "is no tensor"
    raise refusal(
        f"{what} maps dim {dim} of args{pytree.keystr(path)}, which {kind}; "
        "write None in in_dims for an argument that all examples share"
    )


def _batch_size(what: str, paths: Sequence[tuple[pytree.KeyPath, Any]], dims: Sequence[Any]) -> int:
    examples: list[tuple[int, str]] = []
    for (path, argument), dim in zip(paths, dims, strict=True):
        if dim is not None and all(size != argument.shape[dim] for size, _ in examples):
            examples.append((argument.shape[dim], f"dim {dim} of args{pytree.keystr(path)}"))
    if not examples:
        raise refusal(f"{what} maps no argument; pass a tensor by position, with an int in in_dims")
    if len(examples) > 1:
        sizes = " and ".join(f"{where} has {size}" for size, where in examples)
        raise refusal(
            f"{what} needs one batch size, but {sizes}; correct in_dims, with None for an "
            "argument that all examples share"
        )
    return examples[0][0]


def _is_collection(value: object) -> bool:
    """Whether it is a TensorDict or one of its kin, whose tensors share their first dims."""
    module, trace = sys.modules.get("tensordict"), current_trace()
    # It keeps its answers in a dict, which is no state of the function's.
    with trace.watch.paused() if trace else contextlib.nullcontext():
        return module is not None and module.is_tensor_collection(value)


def _map_collection(
    collection: Any, function: Callable[[Any], Any], dim: int, size: int | None
) -> Any:
    """`function` gives each entry a dim of `size`, or with None, takes one away."""
    sizes, names = list(collection.batch_size), list(collection.names)
    sizes[dim : dim + (size is None)] = [] if size is None else [size]
    names[dim : dim + (size is None)] = [] if size is None else [None]
    options = {"call_on_nested": True, "filter_empty": False}
    return collection.apply(
        function, batch_size=sizes, names=names if any(names) else None, **options
    )


def _take(scope: Batch, argument: Any, dim: int | None) -> Any:
    if _is_collection(argument) and dim is not None:
        return _map_collection(argument, lambda x: _take(scope, x, dim), dim, None)
    if dim is not None:
        return scope.take(argument, dim)
    return scope.trace.localise(argument) if isinstance(argument, Tensor) else argument


def _give(what: str, scope: Batch, result: Any, dim: int | None) -> Callable[[], Any]:
    """Returns what gives the result for the batch, once the scope has ended."""
    if _is_collection(result) and dim is not None and -result.ndim - 1 <= dim <= result.ndim:
        dim %= result.ndim + 1
        stacks = _map_collection(result, lambda x: _give(what, scope, x, dim)(), dim, scope.size)
        return lambda: stacks
    if not isinstance(result, Tensor):
        if result is None or dim is None:
            return lambda: result
        raise refusal(
            f"{what} returns a {type(result).__name__}, which cannot be stacked; "
            "return a tensor, or write None for it in out_dims"
        )
    if dim is None:
        if scope in scope.value_of(result).path:
            raise refusal(
                f"{what} has None in out_dims for a result that differs by example; give a dim"
            )
        if not needs_gradient(result):
            return lambda: result
    elif not -result.ndim - 1 <= dim <= result.ndim:
        raise refusal(
            f"{what} has {dim} in out_dims for a result of {result.ndim} dim(s); "
            f"give a dim from {-result.ndim - 1} to {result.ndim}"
        )
    stack = scope.give(result, (dim or 0) % (result.ndim + 1))
    # The gradient of a shared result is to be counted once, and not for each example.
    return lambda: stack[0] if dim is None else stack
