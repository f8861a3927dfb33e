"""PyTorch's own samples of its operators, under vmap, against a loop in eager PyTorch.

Every STRIDE-th operator runs. Set VMESH_OPERATOR_STRIDE=1 for all of them.
"""

import itertools
import os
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


def batch_of(op, draws):
    """A function of one example's tensors, a batch of them, and the results of a loop."""
    leaves, structure = draws[0]
    slots = [slot for slot, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(slots, tensors, strict=True))
        first, args, kwargs = structure.unflatten([given.get(*each) for each in enumerate(leaves)])
        return pytree.tree_leaves(op.op(first, *args, **kwargs))

    batch = [torch.stack([draw[slot] for draw, _ in draws]) for slot in slots]
    with OnlyTraceable():
        rows = [function(*(x[n].clone() for x in batch)) for n in range(BATCH)]
    expected = [torch.stack(column) for column in zip(*rows, strict=True)]
    # A sample counts if PyTorch's own vmap agrees with the loop.
    assert_same(torch.vmap(function)(*(x.clone() for x in batch)), expected)
    assert batch[0][0].numel() > 1
    return function, batch, expected


def first_usable_batch(op):
    for draws in zip(*(samples_of(op, seed) for seed in range(BATCH)), strict=False):
        try:
            return batch_of(op, draws)
        except (AssertionError, IndexError, RuntimeError, TypeError, ValueError):
            continue
    return pytest.skip("PyTorch cannot map any of its samples")


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.full_name)
def test_operator(op):
    with warnings.catch_warnings(action="ignore"):
        function, batch, expected = first_usable_batch(op)
        compiled = vmesh.jit(vmesh.vmap(function))

        by_example = [split(x, 0) for x in batch]
        assert not compiled.explain(*by_example).collectives
        assert_same(whole(compiled(*by_example)), expected)

        by_data = [split(batch[0], -1), *(split(x, None) for x in batch[1:])]
        assert_same(whole(compiled(*by_data)), expected)
