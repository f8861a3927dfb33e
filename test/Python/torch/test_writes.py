"""In-place ops, views, and writes to the caller's tensors."""

import pytest
import torch
from sharded import S0, S1, R, assert_close, loop, put

import vmesh


def through_views(x):
    y = x.clone()
    row, flat = y[0], y.view(-1)
    y.t()[1:, 0] += 1
    y.diagonal().mul_(2)
    first, second = y.split([1, 3], dim=1)
    second.sub_(first)
    y.unbind(0)[2].neg_()
    y[None].permute(2, 0, 1)[3].zero_()
    y.unfold(1, 2, 2)[1, 1].fill_(7)
    flat[::5] = row[:3] + 0
    return y, row, flat


def through_strides(x):
    y = x.t().clone()
    y.as_strided((2, 2), (4, 1), 1).add_(10)
    return y, y[1:].as_strided((3,), (2,))


def with_out_and_metadata(x):
    total, joined = torch.empty(0), torch.zeros(6, 4)
    torch.sum(x, 0, out=total)
    torch.mul(x, 2, out=joined[3:])
    values, places = torch.empty(3), torch.empty(3, dtype=torch.long)
    torch.max(x, 1, out=(values, places))
    counts = torch.zeros(3, 4, dtype=torch.int32).add_(x > 0)
    counts |= 4
    return total.unsqueeze_(0).t_(), joined, values, places, counts, x.clone().gt_(0)


def with_lists_and_masks(x):
    parts = [x[0].clone(), x[1:].clone()]
    torch._foreach_mul_(parts, 3.0)
    parts[1][parts[1] < 0] = 0
    return parts


@pytest.mark.parametrize(
    "function", [through_views, through_strides, with_out_and_metadata, with_lists_and_masks]
)
def test_writes_to_temporaries(function):
    x = torch.randn(5, 3, 4)
    assert_close(vmesh.vmap(function)(put(x, S0)), loop(function, x))


@pytest.mark.parametrize("placements", [(S0,), (S0, S1), None])
def test_index_add_updates_the_caller_s_tensor(placements):
    tables, ids, rows = torch.randn(5, 7, 2), torch.randint(7, (5, 9)), torch.randn(5, 9, 2)
    want = loop(lambda t, i, r: t.index_add(0, i, r), tables, ids, rows)
    target = put(tables, *placements) if placements else tables
    memory = (target.to_local(0) if placements else target).data_ptr()

    @vmesh.jit
    @vmesh.vmap
    def update(table, ids, rows):
        table.index_add_(0, ids, rows)

    assert update(target, ids, rows) is None
    assert_close(target, want)
    assert (target.to_local(0) if placements else target).data_ptr() == memory
    assert update.explain(target, ids, rows).temporary_bytes < want.nbytes * 4


def test_a_returned_argument_is_the_caller_s_own():
    x = put(torch.ones(5), S0)
    assert vmesh.jit(lambda x: x.mul_(2))(x) is x
    assert_close(x, torch.full((5,), 2.0))


def test_results_do_not_share_memory_with_what_is_written():
    x = put(torch.ones(5), S0)
    before, after = vmesh.jit(lambda x: (x.clone(), x.add_(1).clone()))(x)
    x.zero_()
    assert_close((before, after), (torch.ones(5), torch.full((5,), 2.0)))


def test_arguments_that_share_memory():
    @vmesh.jit
    def function(a, b):
        a.add_(1)
        return b * 2

    x, y = put(torch.zeros(4, 4), S0), put(torch.zeros(4, 4), S0)
    assert_close(function(x, y), torch.zeros(4, 4))
    assert_close(function(x, x), torch.full((4, 4), 4.0))
    assert_close(function(x[1], x.t())[0], torch.tensor([4.0, 6, 4, 4]))


def test_swaps_and_captured_counters():
    calls = torch.zeros(())

    @vmesh.jit
    def swap(a, b):
        old = a.clone()
        a.copy_(b)
        b.data = old
        calls.add_(1)

    a, b = put(torch.zeros(5), S0), put(torch.ones(5), R)
    for _ in range(3):
        swap(a, b)
    assert_close((a, b, calls), (torch.ones(5), torch.zeros(5), torch.tensor(3.0)))
    assert (a.placements, b.placements) == ((S0,), (R,))


def append_rows(cache, row):
    cache[:, 100:102] = row
    cache[:, 7] = cache[:, 100] + 1
    cache[:, -1, :5] = 3
    cache[:, 5:1900][:, 8] = row[:, 0]


@pytest.mark.parametrize("placement", [S0, S1])
def test_a_few_rows_of_a_sharded_cache_need_no_copy_of_it(placement):
    cache, row = torch.randn(4, 2001, 64), torch.randn(4, 2, 64)
    sharded, function = put(cache, placement), vmesh.jit(append_rows)
    if placement == S0:
        assert function.explain(sharded, put(row, S0)).temporary_bytes < cache[0].nbytes / 8
    function(sharded, put(row, S0))
    append_rows(cache, row)
    assert_close(sharded, cache, 0)


def test_a_plain_tensor_is_written_where_it_lies():
    cache, row = torch.randn(4, 2001, 64), torch.randn(4, 2, 64)
    want, view, version = cache.clone(), cache[1], cache._version

    def write(cache, row):
        append_rows(cache, row)
        cache[1, 9] = row[0, 0]
        for layer in (0, 2):
            cache[layer].index_copy_(0, row[0, :, 0].argsort() + 50, row[layer])
        cache[:3, 11:13, 1] = row[1:, :, 0]

    function = vmesh.jit(write)
    function(cache, row)
    write(want, row)
    assert_close([cache, view], [want, want[1]], 0)
    assert cache._version > version
    assert "vmesh.donate" in function.mlir()
    assert function.explain(cache, row).temporary_bytes < cache.nbytes / 32


@pytest.mark.filterwarnings("error")
def test_a_tensor_at_an_odd_address_is_copied_with_one_warning():
    table = torch.frombuffer(bytearray(2**20 + 1), dtype=torch.float32, offset=1).normal_()
    function = vmesh.jit(lambda table: table.mul_(2) + 1)
    want = table.clone()
    with pytest.warns(vmesh.CompileWarning, match="table is copied at each call") as caught:
        results = [function(table) for _ in range(2)]
    assert_close([*results, table], [want * 2 + 1, want * 4 + 1, want * 4], 0)
    assert [x.filename for x in caught] == [__file__]
    table.data = table.data.clone()
    assert_close(vmesh.jit(lambda table: table + 1)(table), want * 4 + 1, 0)


def test_each_row_of_a_loop_has_its_own_offset():
    def fill(x):
        out, offsets = torch.zeros_like(x), []
        for t in range(1, len(x)):
            out[t] = out[t - 1] * 0.5 + x[t]
            out[t, t:] += 1
            offsets += [
                out[t].storage_offset(),
                x[t, t:].storage_offset(),
                (x[t] * 2).storage_offset(),
            ]
        return out, out[2].as_strided((3,), (2,)).clone(), offsets

    x = torch.randn(5, 7)
    (*got, offsets), (*want, expected) = vmesh.jit(fill)(x), fill(x)
    assert_close(got, want)
    assert offsets == expected


def test_a_transposed_tensor_is_read_where_it_lies():
    x, function = torch.randn(3, 5, 7).permute(2, 0, 1), vmesh.jit(lambda x: x.mul_(2).cumsum(1))
    want = x * 2
    assert_close([function(x), x], [want.cumsum(1), want])
    assert "tensor<3x5x7xf32>" in function.mlir()
