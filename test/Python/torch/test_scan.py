"""scan, and what is built on it, against Python loops."""

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, assert_close, loop, put, refused
from torch._higher_order_ops.scan import scan
from torch.func import grad

import vmesh


def unrolled(step, state, xs, reverse=False):
    rows = []
    for x in xs.flip(0) if reverse else xs:
        state, row = step(state, x)
        rows.append(row)
    return state, torch.stack(rows[::-1] if reverse else rows)


def network(run, wanted, **options):
    def loss(weight, xs):
        def step(state, x):
            hidden, count = state
            hidden = torch.tanh(hidden @ weight.T + x)
            return (hidden, count + 1), (hidden * x).sum() / (1 + count)

        (last, _), rows = run(step, (torch.zeros(3), torch.tensor(0)), xs, **options)
        return {"last": last.sum(), "rows": rows.cumsum(0).sum(), "both": last[0] * rows[1]}[wanted]

    return loss


DERIVATIVES = {
    "none": lambda f: f,
    "grad": lambda f: grad(f, (0, 1)),
    "twice": lambda f: grad(lambda w, x: grad(f)(w, x).square().sum(), (0, 1)),
    "jacrev": lambda f: torch.func.jacrev(lambda w, x: f(w, x) * torch.arange(2)),
    "hessian": torch.func.hessian,
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize(("wanted", "reverse"), [("last", False), ("rows", False), ("both", True)])
def test_under_vmap(derivative, wanted, reverse):
    weight, xs = torch.randn(3, 3) / 2, torch.randn(5, 4, 3)
    ours, plain = (
        DERIVATIVES[derivative](network(x, wanted, reverse=reverse)) for x in (scan, unrolled)
    )
    function = vmesh.jit(vmesh.vmap(ours, in_dims=(None, 0)))
    assert_close(function(weight, put(xs, S0)), loop(lambda x: plain(weight, x), xs))
    assert not function.explain(weight, put(xs, S0)).collectives


@pytest.mark.parametrize("is_inside", [False, True])
def test_the_gradient_of_a_shared_weight(is_inside):
    weight, xs = (torch.randn(3, 3) / 2).requires_grad_(), torch.randn(5, 4, 3)
    [want] = torch.autograd.grad(
        loop(lambda x: network(unrolled, "both")(weight, x), xs).sum(), weight
    )

    def total(xs):
        return vmesh.vmap(lambda x: network(scan, "both")(weight, x))(xs).sum()

    if is_inside:
        vmesh.jit(lambda xs: total(xs).backward())(put(xs, S0))
    else:
        vmesh.jit(total)(put(xs, S0)).backward()
    assert_close(weight.grad, want)


def test_the_program_does_not_grow_with_the_count():
    function, weight = vmesh.jit(grad(network(scan, "rows"))), torch.eye(3)
    texts = [function.mlir("source", weight, torch.ones(count, 3)) for count in (5, 5000)]
    assert texts[0].count("\n") == texts[1].count("\n")


def test_each_turn_draws_anew_and_its_gradient_knows_what():
    def noisy(xs):
        return scan(lambda state, x: (state + 1, F.dropout(x)), torch.zeros(()), xs)[1]

    xs = torch.ones(6, 64, requires_grad=True)
    rows = vmesh.jit(noisy)(xs)
    rows.sum().backward()
    assert len(rows.unique(dim=0)) == 6
    assert torch.equal(xs.grad, rows)


def test_bad_bodies():
    count = torch.zeros(())

    def counts(state, x):
        count.add_(1)  # here
        return state + x, x.clone()

    with refused("from outside it"):
        vmesh.jit(lambda xs: scan(counts, xs[0], xs))(torch.ones(4))
    with refused("keep the shapes"):
        vmesh.jit(lambda xs: scan(lambda s, x: (s[None], x), xs[0], xs))(torch.ones(4))  # here
    assert count == 0


@pytest.mark.parametrize("options", [{}, {"reduction": "none", "zero_infinity": True, "blank": 4}])
@pytest.mark.parametrize("is_joined", [False, True])
def test_ctc_with_lengths_that_are_tensors(options, is_joined):
    scores, labels = torch.randn(7, 4, 5).log_softmax(2), torch.randint(1, 4, (4, 3))
    frames, letters = torch.tensor([7, 5, 2 if options else 6, 6]), torch.tensor([3, 0, 3, 2])
    labels = (
        torch.cat([x[:n] for x, n in zip(labels, letters, strict=True)]) if is_joined else labels
    )

    def loss(scores, *rest):
        return F.ctc_loss(scores, *rest, **options).sum()

    function = torch.func.grad_and_value(loss)
    assert_close(
        vmesh.jit(function)(scores, labels, frames, letters),
        function(scores, labels, frames, letters),
    )
    with pytest.raises(vmesh.RunError, match="more than there are frames"):
        vmesh.jit(loss)(scores, labels, frames + 1, letters)
