import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vmesh
from vmesh import Mesh, Partial, Replicate, Shard, ShardedArray

DTYPES = {
    **{"i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64"},
    **{"ui8": "uint8", "ui16": "uint16", "ui32": "uint32", "ui64": "uint64"},
    **{"f16": "float16", "f32": "float32", "f64": "float64"},
}


def test_meshes_with_the_same_axes_are_interchangeable():
    mesh = Mesh(dp=2, tp=3)
    assert list(mesh.shape.items()) == [("dp", 2), ("tp", 3)]
    assert (mesh.size, mesh.local_ranks) == (6, (0, 1, 2, 3, 4, 5))
    assert {mesh: 1}[Mesh(dp=2, tp=3)] == 1
    assert mesh not in (Mesh(tp=3, dp=2), Mesh(dp=2, sp=3), Mesh(dp=2, tp=3, device="cuda"))
    assert (Mesh().size, repr(mesh)) == (1, "Mesh(dp=2, tp=3)")


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: Mesh(dp=0), ValueError, "at least 1"),
        (lambda: Mesh(dp=2.0), TypeError, "must be an int"),
        (lambda: Mesh(a=300, b=300), ValueError, "65536 ranks"),
        (lambda: Mesh(device="tpu"), ValueError, "cpu, cuda"),
        (lambda: Partial("mean"), ValueError, "sum, avg"),
        (lambda: Shard("rows"), TypeError, "number of a dim"),
    ],
)
def test_bad_meshes_and_placements(make, error, words):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.parametrize(
    ("array", "mesh", "placements", "error", "words"),
    [
        (np.ones(4), Mesh(dp=2, tp=2), [Shard(0)], ValueError, "one placement for each"),
        (np.ones(4), Mesh(dp=2), Shard(0), TypeError, "must be a list"),
        (np.ones(4), Mesh(dp=2), [Shard(1)], ValueError, "has 1 dim"),
        (np.ones(4), Mesh(dp=2), [0], TypeError, "must be a vmesh.Shard"),
        (np.ones(4), (2,), [Shard(0)], TypeError, "expected a vmesh.Mesh"),
        (np.array(["a"]), Mesh(dp=2), [Shard(0)], TypeError, "no element type"),
        ([1, 2], Mesh(dp=2), [Shard(0)], TypeError, "but got list"),
        (np.ones([1] * 17), Mesh(dp=2), [Shard(0)], ValueError, "at most 16 dims"),
        (np.ones(4), Mesh(dp=300), [Shard(0)], vmesh.RunError, "at most 256"),
    ],
)
def test_bad_distribution(array, mesh, placements, error, words):
    with pytest.raises(error, match=words):
        vmesh.distribute(array, mesh, placements)


@pytest.mark.parametrize(
    ("rows", "ends"), [(8, [2, 4, 6, 8]), (7, [2, 4, 6, 7]), (5, [2, 4, 5, 5]), (0, [0] * 4)]
)
@pytest.mark.parametrize("dim", [0, -1])
def test_shards_are_cut_as_chunks(rows, ends, dim):
    whole = np.moveaxis(np.arange(rows * 3.0).reshape(rows, 3), 0, dim)
    parts = np.split(whole, ends[:-1], dim)
    array = vmesh.distribute(whole, Mesh(dp=4), [Shard(dim)])
    assert (array.shape, array.dtype) == (whole.shape, "f64")
    assert array.placements == (Shard(dim % 2),)
    for rank, part in enumerate(parts):
        assert_array_equal(array.to_local(rank), part, strict=True)
        assert_array_equal(whole[array.local_slices(rank)], part, strict=True)
    assert_array_equal(array.full(), whole, strict=True)
    joined = ShardedArray.from_local(parts, Mesh(dp=4), [Shard(dim)], whole.shape)
    assert_array_equal(joined.full(), whole, strict=True)


@pytest.mark.parametrize(("name", "dtype"), DTYPES.items())
def test_every_element_type_keeps_its_name_and_values(name, dtype):
    whole = (np.arange(15) % 4).astype(dtype).reshape(5, 3)
    array = vmesh.distribute(whole, Mesh(dp=2, tp=2), [Shard(0), Shard(1)])
    assert array.dtype == name
    assert_array_equal(array.full(), whole, strict=True)
    assert_array_equal(array.to_local(3), whole[3:, 2:], strict=True)
    type_ = f"tensor<5x3x{name}>"
    same = vmesh.compile(f"func.func @main(%x: {type_}) -> {type_} {{ return %x : {type_} }}")
    assert_array_equal(same(whole)[0].full(), whole, strict=True)


def test_byte_order_and_scalars():
    swapped = np.arange(6, dtype=np.dtype("i4").newbyteorder())
    assert vmesh.distribute(swapped, Mesh(dp=2), [Shard(0)]).full().tolist() == [0, 1, 2, 3, 4, 5]
    scalar = vmesh.distribute(np.float32(2.5), Mesh(dp=2), [Replicate()])
    scalar.to_local(0)[...] = 4
    assert_array_equal(scalar.full(), np.array(4, np.float32), strict=True)


def test_partial_values_are_combined():
    parts = [np.array([1.0, 5.0]), np.array([3.0, 2.0])]
    for op, expected in {"sum": [4, 7], "max": [3, 5], "avg": [2, 3.5], "prod": [3, 10]}.items():
        array = ShardedArray.from_local(parts, Mesh(tp=2), [Partial(op)], [2])
        assert array.full().tolist() == expected


def test_a_view_shares_memory_and_keeps_it_alive():
    array = vmesh.distribute(np.zeros((2, 1 << 19)), Mesh(dp=2), [Shard(0)])
    view = array.to_local(1)
    view[0, -1] = 7
    assert array.full()[1, -1] == 7
    del array
    gc.collect()
    assert view.sum() == 7


def test_from_local_adopts_only_what_needs_no_padding_and_may_be_written():
    frozen = np.ones(2)
    frozen.flags.writeable = False
    parts = [np.ones(2), frozen, np.ones(4)[::2], np.ones(1)]
    array = ShardedArray.from_local(parts, Mesh(dp=4), [Shard(0)], [7])
    shared = [np.shares_memory(array.to_local(rank), part) for rank, part in enumerate(parts)]
    assert shared == [True, False, False, False]


def test_from_local_checks_its_shards():
    mesh, ones = Mesh(dp=2), np.ones(2)
    with pytest.raises(ValueError, match="needs a shard for each, but got 1"):
        ShardedArray.from_local([ones], mesh, [Shard(0)], [4])
    with pytest.raises(ValueError, match="rank 0 holds 3xf64, but its shard is 2xf64"):
        ShardedArray.from_local([ones, np.ones(3)], mesh, [Shard(0)], [5])
    with pytest.raises(ValueError, match="rank 1 holds 2xf64, but its shard is 2xf32"):
        ShardedArray.from_local([ones, ones.astype(np.float32)], mesh, [Shard(0)], [4])


@pytest.mark.parametrize("rank", [None, 2, -1])
def test_to_local_needs_a_rank_of_the_mesh(rank):
    with pytest.raises(ValueError, match="holds the ranks 0 to 1"):
        vmesh.distribute(np.ones(4), Mesh(dp=2), [Shard(0)]).to_local(rank)


@pytest.mark.parametrize(
    "duplicate", [ShardedArray.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_have_their_own_memory(duplicate):
    array = vmesh.distribute(np.arange(5.0), Mesh(dp=2, tp=2), [Shard(0), Partial()])
    twin = duplicate(array)
    array.to_local(0)[:] = -1
    assert (twin.mesh, twin.type) == (array.mesh, array.type)
    assert_array_equal(twin, np.arange(5.0))


def test_repr_shows_how_it_lies():
    array = vmesh.distribute(np.ones((5, 3), np.float32), Mesh(dp=4, tp=2), [Shard(0), Replicate()])
    assert repr(array).splitlines() == [
        "ShardedArray(5x3xf32, Mesh(dp=4, tp=2), [Shard(0), Replicate()])",
        "  ranks 0, 1: [0:2, 0:3]",
        "  ranks 2, 3: [2:4, 0:3]",
        "  ranks 4, 5: [4:5, 0:3]",
        "  ranks 6, 7: nothing",
    ]


def test_bf16_crosses_to_torch_and_back_with_no_copy():
    import torch

    whole = torch.arange(15.0).reshape(3, 5).T.bfloat16()
    array = ShardedArray.from_global(whole, Mesh(dp=2), [Shard(1)])
    assert array.dtype == "bf16"
    torch.testing.assert_close(torch.from_dlpack(array.full()), whole, rtol=0, atol=0)
    assert_array_equal(np.asarray(array), whole.float().numpy(), strict=True)

    parts = [torch.from_dlpack(array.to_local(rank)) for rank in range(2)]
    parts[1][4] = -3
    joined = ShardedArray.from_local(parts, Mesh(dp=2), [Shard(1)], [5, 3])
    assert np.asarray(array)[4, 2] == np.asarray(joined)[4, 2] == -3
    assert torch.from_dlpack(joined.to_local(0)).data_ptr() == parts[0].data_ptr()
    with pytest.raises(TypeError, match=r"no element type for torch\.float8"):
        ShardedArray.from_global(whole.to(torch.float8_e5m2), Mesh(), [])
