"""PyTorch's own samples of its operators, under vmap, against a loop in eager PyTorch.

Every STRIDE-th operator runs, and one of its derivatives. VMESH_OPERATOR_STRIDE=1 runs all.
"""

import itertools
import os
import re
import warnings

import pytest
import torch
from against_eager import assert_same, split, whole
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import vmesh

STRIDE = int(os.environ.get("VMESH_OPERATOR_STRIDE", "16"))
BATCH = 5
OPERATORS = [
    op for op in op_db if op.supports_dtype(torch.float32, "cpu") and "empty" not in op.name
][::STRIDE]
#: Innermost first.
DERIVATIVES = [["vjp"], ["jvp"], ["jvp", "vjp"], ["vjp", "jvp"], ["vjp", "vjp"]]
# Eager PyTorch is no oracle for these. test_derivatives.py has them beside finite differences.
MISLEADING = re.compile("(layer|batch|instance)_norm|det$|solve|householder_product")
DIFFERENTIABLE = [x for x in OPERATORS if x.supports_forward_ad and not MISLEADING.search(x.name)]
CASES = [(op, []) for op in OPERATORS] + list(zip(DIFFERENTIABLE, itertools.cycle(DERIVATIVES)))


class OnlyTraceable(TorchDispatchMode):
    """Raises for an op that is random, or whose result's shape depends on data."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        tags = {torch.Tag.nondeterministic_seeded, torch.Tag.data_dependent_output}
        if op is not torch.ops.aten.index.Tensor or any(
            index is not None and index.dtype == torch.bool for index in args[1]
        ):
            tags.add(torch.Tag.dynamic_output_shape)
        if tags.intersection(op.tags):
            raise ValueError(f"{op} has no fixed result")
        return op(*args, **(kwargs or {}))


def samples_of(op, seed):
    torch.manual_seed(seed)
    samples = itertools.islice(op.sample_inputs_func(op, "cpu", torch.float32, False), 20)
    return [pytree.tree_flatten((each.input, each.args, each.kwargs)) for each in samples]


def differentiate(function, mode):
    """With respect to its float tensors, in a direction whose elements all differ."""

    def directions(tensors):
        return tuple(torch.arange(1.0, x.numel() + 1).sin().view(x.shape).to(x) for x in tensors)

    def derivative(*tensors):
        floats = {n: x for n, x in enumerate(tensors) if x.is_floating_point()}

        def of_floats(*values):
            given = dict(zip(floats, values, strict=True))
            results = function(*(given.get(*each) for each in enumerate(tensors)))
            return tuple(x for x in results if x.is_floating_point())

        values = tuple(floats.values())
        if mode == "jvp":
            return list(torch.func.jvp(of_floats, values, directions(values))[1])
        results, pull_back = torch.func.vjp(of_floats, *values)
        return list(pull_back(directions(results)))

    return derivative


def batch_of(op, draws, modes):
    """A function of one example's tensors, a batch of them, and the results of a loop."""
    leaves, structure = draws[0]
    slots = [slot for slot, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(slots, tensors, strict=True))
        first, args, kwargs = structure.unflatten([given.get(*each) for each in enumerate(leaves)])
        return pytree.tree_leaves(op.op(first, *args, **kwargs))

    for mode in modes:
        function = differentiate(function, mode)
    batch = [torch.stack([draw[slot] for draw, _ in draws]) for slot in slots]
    with OnlyTraceable():
        rows = [function(*(x[n].clone() for x in batch)) for n in range(BATCH)]
    expected = [torch.stack(column) for column in zip(*rows, strict=True)]
    # A sample counts if PyTorch's own vmap agrees with the loop.
    assert_same(torch.vmap(function)(*(x.clone() for x in batch)), expected)
    assert batch[0][0].numel() > 1
    return function, batch, expected


def first_usable_batch(op, modes):
    for draws in zip(*(samples_of(op, seed) for seed in range(BATCH)), strict=False):
        try:
            return batch_of(op, draws, modes)
        except (AssertionError, IndexError, RuntimeError, TypeError, ValueError):
            continue
    return pytest.skip("PyTorch cannot map any of its samples")


@pytest.mark.parametrize(
    ("op", "modes"),
    [pytest.param(op, modes, id="-".join([op.full_name, *modes])) for op, modes in CASES],
)
def test_operator(op, modes):
    with warnings.catch_warnings(action="ignore"):
        function, batch, expected = first_usable_batch(op, modes)
        compiled = vmesh.jit(vmesh.vmap(function))

        by_example = [split(x, 0) for x in batch]
        assert not compiled.explain(*by_example).collectives
        assert_same(whole(compiled(*by_example)), expected)

        by_data = [split(batch[0], -1), *(split(x, None) for x in batch[1:])]
        assert_same(whole(compiled(*by_data)), expected)
