import math

import pytest
import torch
import torch.nn.functional as F
from against_eager import check, split, with_gradients

import vmesh


def test_views_and_their_gradients():
    def views(x):
        slices = x[1:, ::2], x[-1], x[:, -9:3], x[:, 4:2], x.split([2, 3]), x.unfold(1, 3, 2)
        moves = x.roll((2, -8), (0, 1)), x.flip(0), x.repeat(2, 1, 2), x.diagonal(-1), x.triu(1)
        return slices, moves, F.pad(x, (2, -1, -3, 4), value=2.0), x[:, 0].diag_embed(1)

    check(with_gradients(views), torch.randn(5, 7), dims=[1])


def test_writes_through_views():
    def write(x, y):
        x = x.clone()
        x[1:4, 2] = y[:3]
        x[::2] *= 2
        x.diagonal(1).add_(y)
        x[x > 1] = -1.0
        x[y > 0] = x[0].clone()
        x.as_strided((2, 2), (7, 2), 1).neg_()
        return x, x.as_strided((3, 4), (2, 3), 5)

    check(write, torch.randn(5, 7), torch.randn(5), dims=[0, None])


def test_advanced_indexing_wraps_and_places_its_dims():
    def index(x, i, j):
        reads = x[i], x[:, i, j], x[i, :, j], x[torch.arange(3), j], x.take(i * 20)
        return reads, x.index_put((i, j), x[0, 0], accumulate=True), x.index_fill(1, j, 9)

    i, j = torch.tensor([[-1], [2]]), torch.tensor([-4, 3, 3])
    check(index, torch.randint(99, (3, 4, 5)), i, j, dims=[1, None, 0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_scatters(dtype):
    def scatters(x, index, new):
        reduced = [
            x.scatter_reduce(0, index, new, how, include_self=include_self)
            for how in ("sum", "prod", "mean", "amax", "amin")
            for include_self in (True, False)
        ]
        rows = x.index_add(0, index[:, 0], new, alpha=2), x.masked_scatter(x > 0, new)
        return reduced, rows, x.scatter(0, index, 7), x.gather(0, index)

    x, new = (torch.randn(5, 4) * 5).to(dtype), (torch.randn(6, 4) * 5).to(dtype)
    check(scatters, x, torch.randint(4, (6, 3)), new, dims=[0, 0, None])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embeddings_and_their_gradients(mode):
    def run(table, ids, offsets):
        def look_up(table):
            ragged = F.embedding_bag(ids.flatten(), table, offsets, mode=mode, padding_idx=2)
            rows = F.embedding(ids, table, padding_idx=1, scale_grad_by_freq=True)
            return ragged, F.embedding_bag(ids, table, mode=mode), rows

        return with_gradients(look_up)(table)

    ids, offsets = torch.randint(7, (4, 3)), torch.tensor([0, 2, 2, 9])
    check(run, torch.randn(7, 5), ids, offsets, dims=[0, None, None])


def test_order_with_ties_and_nan():
    def order(x):
        extremes = x.max(1), x.argmin(), x.cummax(1), x.median(1), x.nanmedian(1)
        bounds = x[0].sort().values
        found = torch.searchsorted(bounds, x, right=True), torch.bucketize(x, bounds)
        return extremes, found, x.sort(dim=1, descending=True, stable=True), x.topk(2).values

    x = torch.randint(3, (4, 7)).float()
    x[1, 2] = x[1, 5] = math.nan
    check(order, x, dims=[1])


def test_tensors_with_no_dims_or_no_elements():
    def degenerate(scalar, empty):
        along = scalar.sum(0), scalar.softmax(-1), scalar.cumsum(0), scalar.sort(), scalar.argmax()
        totals = empty.sum(0), empty.prod(), empty.all(0), empty.mean(), empty.T @ empty
        return along, totals, torch.cat([empty, scalar.expand(1, 3)]), empty + scalar

    check(degenerate, torch.tensor(2.0), torch.zeros(0, 3))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: x[i - 4], "index -5 is out of range"),
        (lambda x, i: x.index_select(0, i), "index -1 is out of range"),
        (lambda x, i: F.nll_loss(x[:1], i), "target -1 is out of range for 3 classes"),
    ],
)
def test_a_bad_index_is_an_error(function, message):
    with pytest.raises(Exception, match=message):
        vmesh.jit(function)(split(torch.randn(4, 3), 0), torch.tensor([-1]))
