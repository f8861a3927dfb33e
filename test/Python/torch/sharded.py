"""What the tests of the PyTorch front end share."""

import contextlib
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


@contextlib.contextmanager
def refused(pattern):
    """The error must match, and name a line of a test that ends in the comment `# here`."""
    with pytest.raises(vmesh.Error, match=re.compile(pattern, re.DOTALL)) as caught:
        yield
    assert_names_marked_line(str(caught.value))


def assert_names_marked_line(message):
    file, line = re.search(r"(/\S+\.py):(\d+)", message).groups()
    assert Path(file).read_text().splitlines()[int(line) - 1].endswith("# here"), message
