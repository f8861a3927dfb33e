"""The copies that keep a GPU's tensors on their devices, here on the CPU's."""

import itertools
import pickle

import pytest
import torch
from sharded import GRID, S0, S1, R

import vmesh
from vmesh._torch.tensors import pieces, resizing

PLACEMENTS = (R, S0, S1, vmesh.Partial(), vmesh.Partial("max"))


@pytest.mark.parametrize("shape", [(4, 6), (5, 3), (1, 1), (0, 3)])
def test_cutting_and_joining_agree_with_the_runtime(shape):
    whole = torch.randint(-9, 9, shape).bfloat16()
    for placements in itertools.product(PLACEMENTS, repeat=2):
        layout = pieces.layout_for(GRID, shape, whole.dtype, placements)
        assert torch.equal(torch.from_dlpack(pieces.cut(whole, layout).full()), whole)
        array = vmesh.ShardedArray.from_global(whole, GRID, placements)
        assert torch.equal(pieces.join(array), whole)


@pytest.mark.parametrize("shape", [(7, 4), (2, 9), (1, 1)])
def test_resizing(shape):
    whole = torch.randn(5, 3)
    want = torch.nn.functional.pad(whole, (0, shape[1] - 3, 0, shape[0] - 5))
    for placements in itertools.product(PLACEMENTS[:4], repeat=2):
        array = vmesh.ShardedArray.from_global(whole, GRID, placements)
        layout = pieces.layout_for(GRID, shape, whole.dtype, placements)
        assert torch.equal(pieces.join(resizing._resized_by_torch(array, layout)), want)


def test_a_scalar():
    layout = pieces.layout_for(GRID, (), torch.float32, [R, R])
    assert pieces.join(pieces.cut(torch.tensor(3.0), layout)) == 3


def test_memory_is_lent_unless_a_copy_is_asked_for():
    whole = torch.arange(16.0)
    layout = pieces.layout_for(GRID, (16,), whole.dtype, [S0, R])
    lent, copied = (pieces.cut(whole, layout, copies=copies) for copies in (False, True))
    whole += 1
    assert (pieces.join(lent)[8], pieces.join(copied)[8]) == (9, 8)
    with pytest.raises(ValueError, match=r"rank 0 holds \[8\], but its shard has the shape \[3\]"):
        pieces.from_shards([whole[:3]] * 4, layout)


def test_a_mesh_may_start_at_another_gpu():
    second = vmesh.Mesh(x=2, device=torch.device("cuda", 1))
    assert (second.device, repr(second)) == ("cuda", "Mesh(x=2, device='cuda:1')")
    assert pieces.device_of(second) == torch.device("cuda:1")
    assert pickle.loads(pickle.dumps(second)) == second != vmesh.Mesh(x=2, device="cuda")
    assert vmesh.Mesh(device="cuda:0") == vmesh.Mesh(device="cuda")


def test_a_mesh_pickled_by_the_first_release():
    old = vmesh.Mesh.__new__(vmesh.Mesh)
    vars(old).update(_axes={"x": 2}, _device="cpu", _wire=None, _key=((("x", 2),), "cpu", None))
    assert pickle.loads(pickle.dumps(old)) == vmesh.Mesh(x=2)
