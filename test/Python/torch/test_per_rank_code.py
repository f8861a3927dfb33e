"""vmesh.local_map and vmesh.comm."""

import pytest
import torch
from sharded import GRID, LINE, S0, S1, R, assert_close, put

import vmesh
from vmesh import comm

# What each rank does with its two rows, and the same for the ranks' blocks stacked in a first dim.
COLLECTIVES = {
    "all_reduce": (comm.all_reduce, lambda x: x.sum(0).expand_as(x)),
    "all_gather": (comm.all_gather, lambda x: x.flatten(0, 1).expand(4, 8, 4)),
    "reduce_scatter": (
        lambda x: comm.reduce_scatter(x, "avg", -1),
        lambda x: x.mean(0).t()[..., None],
    ),
    "all_to_all": (lambda x: comm.all_to_all(x, 1, 0), lambda x: x.flatten(0, 1).t()[..., None]),
    "broadcast": (lambda x: comm.broadcast(x, root=2), lambda x: x[2].expand_as(x)),
    "permute": (comm.permute, lambda x: x.roll(1, 0)),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collectives_and_their_gradients(name):
    collective, stacked = COLLECTIVES[name]
    x, w = torch.randn(8, 4, requires_grad=True), torch.randn((), requires_grad=True)

    def per_rank(mine):
        return (collective(mine * w) * (comm.rank() + 1)).sin()

    def weigh(y):
        return (y * torch.arange(y.numel()).view(y.shape)).mean()

    function = vmesh.local_map(per_rank, LINE, in_placements=[S0], out_placements=[S0])
    got = vmesh.jit(torch.func.grad_and_value(lambda x: weigh(function(x))))(put(x.detach(), S0))
    want = weigh(
        (stacked(x.view(4, 2, 4) * w) * torch.arange(1, 5).view(4, 1, 1)).sin().flatten(0, 1)
    )
    x_gradient, w_gradient = torch.autograd.grad(want, (x, w))
    assert_close(got, (x_gradient, want), 1e-3)
    assert_close(torch.autograd.grad(got[1], w), (w_gradient,), 1e-3)


def test_replicated_and_partial_results():
    def function(x, w):
        return comm.all_reduce(x @ w), x @ w

    mapped = vmesh.local_map(
        function, GRID, "tp", in_placements=[[S1], [S0]], out_placements=[[R], [vmesh.Partial()]]
    )
    x, w = torch.randn(5, 4), torch.randn(4, 3, requires_grad=True)
    first, second = mapped(put(x, S0, R), w)
    assert_close((first, second), (x @ w, x @ w))
    got = torch.autograd.grad((first * second).sum(), w)
    assert_close(got, torch.autograd.grad((x @ w).square().sum(), w))


def test_a_ring_under_vmap_sends_one_message():
    def pass_on(mine):
        comm.send(mine, (comm.rank() + 1) % comm.size())
        comm.barrier()
        return comm.recv(mine, (comm.rank() - 1) % comm.size())

    ring = vmesh.local_map(pass_on, GRID, ["tp"], in_placements=[S0], out_placements=[S0])
    function, x = vmesh.jit(vmesh.vmap(ring)), torch.randn(5, 6)
    assert_close(function(put(x, S0, S1)), x.roll(3, 1))
    assert [c.kind for c in function.explain(put(x, S0, S1)).collectives].count("send") == 1


def test_a_pipeline_of_branches():
    def stage(x, layer):
        me = comm.rank()
        x = torch.cond(me == 0, lambda: x, lambda: comm.recv(x, me - 1))
        y = (x @ layer[0]).tanh()
        torch.cond(me < 3, lambda: comm.send(y, me + 1), lambda: None)
        return comm.broadcast(y, root=3)

    x, layers = torch.randn(2, 3), torch.randn(4, 3, 3)
    got = vmesh.local_map(stage, LINE, in_placements=[None, [S0]], out_placements=[R])(x, layers)
    for layer in layers:
        x = (x @ layer).tanh()
    assert_close(got, x)


def test_writes_to_a_shard():
    x = put(torch.zeros(8), S0)
    vmesh.local_map(lambda x: x.add_(comm.rank()), LINE, in_placements=[S0], out_placements=[S0])(x)
    assert x.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
