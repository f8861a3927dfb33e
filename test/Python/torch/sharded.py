"""What the tests of the PyTorch front end share."""

import contextlib
import functools
import re
from pathlib import Path

import pytest
import torch
from torch.utils import _pytree as pytree

import vmesh

ROOT = Path(__file__).resolve().parents[3]
R, S0, S1, S2 = vmesh.Replicate(), vmesh.Shard(0), vmesh.Shard(1), vmesh.Shard(2)
# Over four ranks, sizes 8, 7 and 5 give even, uneven and empty shards.
LINE = vmesh.Mesh(x=4)
GRID = vmesh.Mesh(dp=2, tp=2)


def put(tensor, *placements):
    """On the mesh that has an axis for each placement."""
    return vmesh.distribute(tensor, LINE if len(placements) == 1 else GRID, placements)


def whole(tree):
    return pytree.tree_map_only(vmesh.ShardedTensor, lambda x: x.full_tensor(), tree)


def assert_close(got, want, tolerance=1e-4):
    torch.testing.assert_close(whole(got), whole(want), rtol=tolerance, atol=tolerance)


def loop(function, *batches):
    """The oracle: one eager call for each example."""
    rows = [function(*example) for example in zip(*batches, strict=True)]
    return pytree.tree_map(lambda *column: torch.stack(column), *rows)


class Eager:
    """What a script is given in place of vmesh."""

    def __call__(self, function):
        return function

    def vmap(self, function):
        return lambda *batches: loop(function, *batches)

    def put(self, tensor, *placements):
        return tensor.detach().clone().requires_grad_(tensor.requires_grad)


class Compiling(list):
    def __call__(self, function):
        self.append(vmesh.jit(function))
        return self[-1]

    vmap, put = staticmethod(vmesh.vmap), staticmethod(put)


def snapshot(tree):
    """The leaves as they are now, and the structure."""
    leaves, structure = pytree.tree_flatten(tree)
    return [whole(x.detach()).clone() if torch.is_tensor(x) else x for x in leaves], structure


def assert_same_snapshot(got, want, where, tolerance=1e-4):
    assert got[1] == want[1], where
    for position, (x, y) in enumerate(zip(got[0], want[0], strict=True)):
        if torch.is_tensor(y):
            allowed = dict.fromkeys(("rtol", "atol"), 2e-2 if y.itemsize == 2 else tolerance)
            message = functools.partial("{}, leaf {}: {}".format, where, position)
            torch.testing.assert_close(x, y, **allowed, equal_nan=True, msg=message)
        else:
            assert (type(x), x) == (type(y), y), f"{where}, leaf {position}"


def compare_with_eager(script):
    """Runs `script(jit)` with and without vmesh, and compares all that it yields, as it was then.

    `jit.vmap` and `jit.put` are vmesh's, or their plain meaning. Returns the compiled functions.
    """
    runs, compiled = [], Compiling()
    for jit in (compiled, Eager()):
        torch.manual_seed(0)
        runs.append(list(map(snapshot, script(jit))))
    assert runs[0]
    for step, (got, want) in enumerate(zip(*runs, strict=True)):
        assert_same_snapshot(got, want, f"step {step}")
    return compiled


@contextlib.contextmanager
def refused(pattern):
    """The error must match, and name a line of a test that ends in the comment `# here`."""
    with pytest.raises(vmesh.Error, match=re.compile(pattern, re.DOTALL)) as caught:
        yield
    assert_names_marked_line(str(caught.value))


def assert_names_marked_line(message):
    file, line = re.search(r"(/\S+\.py):(\d+)", message).groups()
    assert Path(file).read_text().splitlines()[int(line) - 1].endswith("# here"), message
