"""Times each operator of PyTorch's database beside eager PyTorch, on one core.

The database's samples are tiny, so each is enlarged: see `enlargements`. Run with names, this
prints a row for each of those.
"""

import itertools
import os
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

import vmesh
from timing import Row, emit, run_apart, time_once

ELEMENTS = 1 << 20
#: An operator that takes eager longer than this gets fewer elements.
LONGEST_MS = 60
#: What a call costs whatever it does, which the table's ratios leave out.
CALL_MS = 0.2

Function = Callable[..., list[Tensor]]
Case = tuple[Function, list[Tensor]]


def list_operators() -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return {
        f"{op.name}.{op.variant_test_name}".rstrip("."): op
        for op in op_db
        if op.dtypes and "empty" not in op.name
    }


def choose_samples(op: Any) -> list[Any]:
    """The largest first."""
    usual = (torch.float32, torch.int64, torch.complex64, *op.supported_dtypes("cpu"))
    dtype = next(each for each in usual if op.supports_dtype(each, "cpu"))
    samples = itertools.islice(op.sample_inputs_func(op, "cpu", dtype, False), 30)
    trees = [(each.input, each.args, each.kwargs) for each in samples]

    def rate(tree: Any) -> tuple[bool, int]:
        sizes = [x.numel() for x in pytree.tree_leaves(tree) if isinstance(x, Tensor)]
        numbers = [x for x in pytree.tree_leaves(tree) if type(x) is int]
        return all(sizes), sum(sizes or numbers)

    return sorted(trees, key=rate, reverse=True)[:3]


def is_alias(x: Tensor, y: Tensor) -> bool:
    is_dense = x.layout == y.layout == torch.strided
    return is_dense and x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr()


def bind(op: Any, tree: Any) -> Case:
    """A view is copied on both sides, since a compiled function gives memory of its own."""
    leaves, structure = pytree.tree_flatten(tree)

    def function(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        values = [next(given) if isinstance(x, Tensor) else x for x in leaves]
        first, args, kwargs = pytree.tree_unflatten(values, structure)
        results = pytree.tree_leaves(op.op(first, *args, **kwargs))
        return [
            x.clone(memory_format=torch.contiguous_format)
            if any(is_alias(x, each) for each in tensors)
            else x
            for x in results
            if isinstance(x, Tensor)
        ]

    return function, [x for x in leaves if isinstance(x, Tensor)]


def refill(x: Tensor, shape: Sequence[int]) -> Tensor:
    """With floats from the same range, or with whole numbers that it has."""
    picks = x.flatten()[torch.randint(max(x.numel(), 1), tuple(shape))]
    if not x.is_floating_point() or not x.isfinite().all():
        return picks
    return picks.lerp(x.flatten()[torch.randint(x.numel(), picks.shape)], torch.rand_like(picks))


def enlargements(op: Any, tree: Any, elements: int) -> Iterator[Case]:
    """From the most lifelike to the least. The first that eager PyTorch takes is used."""
    tensors = bind(op, tree)[1]
    if not tensors:
        count = sum(type(x) is int and x > 1 for x in pytree.tree_leaves(tree))
        side = round(elements ** (1 / max(count, 2 if op.name == "eye" else 1)))
        yield bind(op, pytree.tree_map(lambda x: side if type(x) is int and x > 1 else x, tree))
        return
    largest = max(tensors, key=Tensor.numel)

    def scale(which: Callable[[Tensor, int], bool], fill: Any = refill) -> Case:
        dims = sum(which(largest, dim) for dim in range(largest.ndim))
        factor = max(2, round((elements / largest.numel()) ** (1 / max(dims, 1))))

        def grow(x: Tensor) -> Tensor:
            return fill(x, [size * factor ** which(x, dim) for dim, size in enumerate(x.shape)])  # type: ignore[no-any-return]

        return bind(op, pytree.tree_map_only(Tensor, grow, tree))

    def repeat(x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.repeat([new // old for new, old in zip(shape, x.shape, strict=True)])

    def is_image(x: Tensor, dim: int) -> bool:
        return x.shape[dim] > 1 and (dim < 2 or x is tensors[0])

    if "conv" in op.name:
        yield scale(is_image)
    # A dim of size one broadcasts, and must stay.
    yield scale(lambda x, dim: x.shape[dim] > 1)
    for fill in (refill, repeat):
        yield scale(lambda x, dim: dim == 0 and x.shape[0] == largest.shape[0], fill)
        yield scale(lambda x, dim: dim == 0 and x is tensors[0], fill)


def choose_case(op: Any) -> tuple[Case, float] | None:
    for tree, way in itertools.product(choose_samples(op), range(6)):
        chosen = None
        try:
            for elements in (ELEMENTS >> 8, ELEMENTS >> 6, ELEMENTS >> 4, ELEMENTS >> 2, ELEMENTS):
                function, tensors = next(
                    itertools.islice(enlargements(op, tree, elements), way, None)
                )
                ms = min(time_once(lambda: function(*tensors)) for _ in range(2))  # noqa: B023
                sizes = [x.numel() for x in [*tensors, *function(*tensors)]]
                chosen = ((function, tensors), ms) if max(sizes) > 1024 else None
                if ms > LONGEST_MS / 4 or max(sizes) > ELEMENTS:
                    break
        except Exception:
            continue
        if chosen:
            return chosen
    return None


def measure(name: str, op: Any) -> Row:
    torch.manual_seed(0)
    if not (chosen := choose_case(op)):
        return {"name": name, "skipped": "no sample can be enlarged"}
    (function, tensors), _ = chosen
    compiled = vmesh.jit(function)
    try:
        if not compiled(*tensors):
            return {"name": name, "skipped": "it gives no tensor"}
    except (vmesh.CompileError, TypeError, RuntimeError):
        return {"name": name, "skipped": "jit refuses it"}
    calls = [lambda: compiled(*tensors), lambda: function(*tensors)]
    ours, theirs = map(min, zip(*([time_once(x) for x in calls] for _ in range(5)), strict=True))
    return {
        "name": name,
        "ms": ours,
        "eager": theirs,
        "shapes": [list(x.shape) for x in tensors[:3]],
        "fallback": bool(compiled.explain(*tensors).fallbacks),
    }


def ratio_of(row: Row) -> float:
    return float(max(row["ms"] - CALL_MS, 0.01) / max(row["eager"], 0.01))


def compare() -> str:
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    with ThreadPoolExecutor(len(cores)) as pool:
        rows = list(itertools.chain(*pool.map(lambda x: run_apart(__file__, "--core", x), cores)))
    timed = sorted((row for row in rows if "ms" in row), key=ratio_of, reverse=True)
    ratios = list(map(ratio_of, timed))
    shares = [f"{statistics.mean(x <= most for x in ratios):.1%}" for most in (1, 2, 10)]
    slowest = ", ".join(f"`{row['name']}` ({ratio_of(row):.1f})" for row in timed[:8])
    return (
        "| Operators | Up to eager's time | Up to twice | Up to ten times | Median |\n"
        "|---:|---:|---:|---:|---:|\n"
        f"| {len(timed)} | {' | '.join(shares)} | {statistics.median(ratios):.2f} |\n\n"
        f"The slowest are {slowest}. {sum(row['fallback'] for row in timed)} take the fallback. "
        f"Another {len(rows) - len(timed)} have no sample that can be enlarged and compiled."
    )


def main(arguments: list[str]) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    operators, cores = list_operators(), sorted(os.sched_getaffinity(0))
    names, core = arguments, cores[-1]
    if arguments[0] == "--core":
        core = int(arguments[1])
        names = list(operators)[cores.index(core) :: len(cores)]
    os.sched_setaffinity(0, {core})
    for name in names:
        emit(measure(name, operators[name]))


if __name__ == "__main__":
    main(sys.argv[1:])
