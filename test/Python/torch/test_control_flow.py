"""torch.cond and torch.while_loop, with conditions that differ by example."""

import torch
from sharded import S0, S1, assert_close, loop, put, whole
from torch.func import grad

import vmesh


def test_cond_and_its_gradient():
    def function(cond, w, x):
        # The branch that is not taken would give NaN, in its value and in its gradient.
        return cond(
            x.sum() > 0, lambda x: x.sum().sqrt() * w, lambda x: (-x.sum()).log() + w * w, (x,)
        )

    def python_cond(condition, on_true, on_false, operands):
        return (on_true if condition else on_false)(*operands)

    w, x = torch.randn(3, requires_grad=True), torch.randn(7, 4, requires_grad=True)
    sharded = put(x, S0, S1)
    got = vmesh.jit(vmesh.vmap(lambda x: function(torch.cond, w, x)))(sharded)
    want = loop(lambda x: function(python_cond, w, x), x)
    assert_close(got, want)
    assert_close(
        torch.autograd.grad(got.sum(), (w, sharded)), torch.autograd.grad(want.sum(), (w, x))
    )

    per_example = vmesh.vmap(grad(lambda x: function(torch.cond, w.detach(), x).sum()))
    assert_close(
        per_example(sharded.detach()), loop(grad(lambda x: function(python_cond, w, x).sum()), x)
    )


def test_a_branch_that_is_not_taken_raises_nothing():
    table = torch.arange(3.0)

    def lookup(i):
        return torch.cond(i < 3, lambda: {"value": table[i]}, lambda: {"value": torch.tensor(-1.0)})

    got = vmesh.vmap(lookup)(put(torch.tensor([2, 9, 0, 3, 1]), S0))
    assert got["value"].tolist() == [2, -1, 0, -1, 1]


def test_while_loop():
    def collatz(n):
        def step(count, n):
            return count + 1, torch.where(n % 2 == 0, n // 2, 3 * n + 1)

        return torch.while_loop(lambda count, n: n != 1, step, (0, n))[0]

    assert vmesh.vmap(collatz)(put(torch.tensor([1, 6, 7, 2, 27]), S0)).tolist() == [
        0,
        8,
        16,
        1,
        111,
    ]


def test_each_turn_draws_anew():
    def function(x):
        def step(i, x):
            x = x.clone()
            x[i] = torch.rand(())
            return i + 1, x

        return torch.while_loop(lambda i, x: i < len(x), step, (torch.tensor(0), x))[1]

    got = whole(vmesh.vmap(function, randomness="different")(put(torch.zeros(5, 6), S0)))
    assert len(got.unique()) == 30
