"""What a call that fails leaves in its donated arguments, on every rank."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vmesh
from vmesh import Replicate, Shard

PRELUDE = """vmesh.mesh @mesh <dp = 4>
!rows = !vmesh.tensor<7x8xf64, @mesh, [shard(0)]>
!columns = !vmesh.tensor<64x8xf64, @mesh, [shard(1)]>
!whole = !vmesh.tensor<8xf64, @mesh, [replicate]>
!ids = !vmesh.tensor<7xi64, @mesh, [shard(0)]>
!table = !vmesh.tensor<5x8xf64, @mesh, [replicate]>
"""
TABLE = np.arange(1.0, 41).reshape(5, 8)
IDS = np.arange(7) % 5


@pytest.fixture(params=["cpu", "cuda-emulated"])
def mesh(request):
    mesh = vmesh.Mesh(dp=4, device=request.param)
    try:
        vmesh.distribute(np.ones(1), mesh, [Replicate()])
    except vmesh.RunError:
        pytest.skip("this build has no CUDA")
    return mesh


def spoiled(ids, position):
    return np.where(np.arange(len(ids)) == position, 99, ids)


def check(mesh, text, old, new, good, *bad):
    """Argument 0 holds `old`, and becomes `new` in place if the others are `good`."""
    function = vmesh.compile(PRELUDE + text, mesh=mesh)
    assert 0 in function.donors
    placements = function.argument_types[0].placements
    # A GPU replays a call that it has seen twice.
    for arguments in (*bad, good, good, good, *bad):
        x = vmesh.distribute(old, mesh, placements)
        if arguments is good:
            function(x, *good)
            assert_array_equal(x.full(), new)
            continue
        with pytest.raises(vmesh.RunError, match="index 99 is out of range"):
            function(x, *arguments)
        whole = x.full()
        assert ((whole == old) | (whole == new)).all(), whole
        for rank in range(mesh.size):
            assert_array_equal(x.to_local(rank), whole[x.local_slices(rank)])
    return function


def check_lookup(mesh, text, old, new):
    """The other arguments are a table and ids. The first or the last rank has a bad id."""
    bad = [(TABLE, spoiled(IDS, position)) for position in (0, 6)]
    return check(mesh, text, old, new, (TABLE, IDS), *bad)


def test_a_temporary_does_not_lie_in_the_argument(mesh):
    text = """func.func @main(%x: !rows {vmesh.donate}, %t: !table, %i: !ids) -> !rows {
      %twice = vmesh.add %x, %x : !rows
      %sums = vmesh.scan sum %twice dim = 1 : !rows
      %found = vmesh.embedding %t, %i : (!table, !ids) -> !rows
      %both = vmesh.add %sums, %found : !rows
      %y = vmesh.add %twice, %both : !rows
      return %y : !rows
    }"""
    x = np.arange(1.0, 57).reshape(7, 8)
    function = check_lookup(mesh, text, x, 2 * x + (2 * x).cumsum(1) + TABLE[IDS])
    assert not function.explain().collectives


def test_another_result_does_not_lie_in_the_argument(mesh):
    text = """func.func @main(%x: !rows {vmesh.donate = 1}, %t: !table, %i: !ids)
        -> (!rows, !rows) {
      %other = vmesh.add %x, %x : !rows
      %found = vmesh.embedding %t, %i : (!table, !ids) -> !rows
      return %other, %found : !rows, !rows
    }"""
    assert check_lookup(mesh, text, np.full((7, 8), 0.25), TABLE[IDS]).donors == (None, 0)


def test_a_healthy_rank_does_not_write_what_a_failed_one_would_have_sent(mesh):
    text = """func.func @main(%x: !whole {vmesh.donate}, %t: !table, %i: !ids) -> !whole {
      %found = vmesh.embedding %t, %i : (!table, !ids) -> !rows
      %sum = vmesh.reduce sum %found dims = [0] : (!rows) -> !whole
      %y = vmesh.add %x, %sum : !whole
      return %y : !whole
    }"""
    check_lookup(mesh, text, np.ones(8), 1 + TABLE[IDS].sum(0))


def test_nor_what_a_message_would_have_passed_on(mesh):
    text = """!x = !vmesh.tensor<4x8xf64, @mesh, [shard(0)]>
    !i = !vmesh.tensor<4xi64, @mesh, [shard(0)]>
    !row = tensor<1x8xf64>
    func.func @main(%x: !x {vmesh.donate}, %t: !table, %i: !i) -> !x {
      %found = vmesh.embedding %t, %i : (!table, !i) -> !x
      %moved = vmesh.local_map (%found) on @mesh[dp]
          in_placements = [[shard(0)]] out_placements = [[shard(0)]] {
      ^bb0(%mine: !row):
        %one = arith.constant 1 : index
        %rank = comm.rank @mesh[dp]
        %peer = arith.xori %rank, %one : index
        comm.send %mine to %peer on @mesh[dp] tag = 0 : !row
        %theirs = comm.recv from %peer on @mesh[dp] tag = 0 : !row
        %farther = comm.permute %theirs on @mesh[dp] shift = 2 : !row
        vmesh.yield %farther : !row
      } : (!x) -> !x
      %y = vmesh.mul %x, %moved : !x
      return %y : !x
    }"""
    ids, x = np.arange(4), np.full((4, 8), 0.5)
    check(mesh, text, x, x * TABLE[[3, 2, 1, 0]], (TABLE, ids), (TABLE, spoiled(ids, 2)))


def test_replicas_stay_equal_though_the_ranks_stop_at_different_places(mesh):
    text = """func.func @main(%x: !whole {vmesh.donate}, %t: !table, %i: !ids) -> (!whole, !rows) {
      %found = vmesh.embedding %t, %i : (!table, !ids) -> !rows
      %y = vmesh.neg %x : !whole
      return %y, %found : !whole, !rows
    }"""
    check_lookup(mesh, text, np.ones(8), -np.ones(8))


@pytest.mark.parametrize("placement", ["replicate", "shard(0)"])
def test_a_rank_that_holds_all_the_indices_checks_all(mesh, placement):
    """Each would check only its own part: %own has split them, and %first has gathered them."""
    text = f"""!i = !vmesh.tensor<64xi64, @mesh, [{placement}]>
    !split = !vmesh.tensor<64xi64, @mesh, [shard(0)]>
    !big = !vmesh.tensor<100x8xf64, @mesh, [shard(1)]>
    !small = !vmesh.tensor<5x8xf64, @mesh, [shard(1)]>
    func.func @main(%x: !columns {{vmesh.donate}}, %big: !big, %small: !small, %i: !i)
        -> (!columns, !columns, !split) {{
      %own = vmesh.redistribute %i : (!i) -> !split
      %first = vmesh.embedding %big, %i : (!big, !i) -> !columns
      %second = vmesh.embedding %small, %i : (!small, !i) -> !columns
      %y = vmesh.mul %x, %second : !columns
      return %y, %first, %own : !columns, !columns, !split
    }}"""
    ids, x, tables = np.arange(64) % 5, np.full((64, 8), 0.5), (np.ones((100, 8)), TABLE)
    bad = [(*tables, spoiled(ids, position)) for position in (0, 63)]
    check(mesh, text, x, x * TABLE[ids], (*tables, ids), *bad)


@pytest.mark.parametrize("element", ["f64", "i64"])
def test_a_scatter_waits_for_its_check_and_so_does_its_table(mesh, element):
    text = f"""!x = !vmesh.tensor<5x8x{element}, @mesh, [shard(1)]>
    !i = !vmesh.tensor<64xi64, @mesh, [replicate]>
    !u = !vmesh.tensor<64x8x{element}, @mesh, [shard(1)]>
    func.func @main(%x: !x {{vmesh.donate}}, %i: !i, %u: !u) -> !x {{
      %negated = vmesh.neg %x : !x
      %y = vmesh.index_add %negated, %i, %u dim = 0 : (!x, !i, !u) -> !x
      return %y : !x
    }}"""
    x, ids = TABLE.astype(element[0] + "8"), np.arange(64) % 5
    ones = np.ones((64, 8), x.dtype)
    new = np.bincount(ids)[:, None] - x
    check(mesh, text, x, new, (ids, ones), (spoiled(ids, 9), ones))


def test_a_partial_argument_is_left_whole(mesh):
    text = """!parts = !vmesh.tensor<8xf64, @mesh, [partial(sum)]>
    func.func @main(%x: !parts {vmesh.donate}, %t: !table, %i: !ids) -> !parts {
      %found = vmesh.embedding %t, %i : (!table, !ids) -> !rows
      %sum = vmesh.reduce sum %found dims = [0] : (!rows) -> !parts
      %y = vmesh.add %x, %sum : !parts
      return %y : !parts
    }"""
    function = vmesh.compile(PRELUDE + text, mesh=mesh)
    x = vmesh.distribute(np.ones(8), mesh, [vmesh.Partial()])
    with pytest.raises(vmesh.RunError):
        function(x, TABLE, vmesh.distribute(spoiled(IDS, 6), mesh, [Shard(0)]))
    assert_array_equal(x.full(), np.ones(8))
    function(x, TABLE, IDS)
    assert_array_equal(x.full(), 1 + TABLE[IDS].sum(0))
