"""Random ops follow their generators' states, as eager ones do."""

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, assert_close, put, refused, whole
from torch.utils.checkpoint import checkpoint

import vmesh


def masked(x):
    return F.dropout(x) * torch.rand(x.shape)


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("where", ["inside", "outside", "all inside"])
def test_a_checkpoint_draws_the_same_again(is_mapped, where):
    def mapped(function):
        return vmesh.vmap(function, randomness="different") if is_mapped else function

    def checkpointed(function):
        return lambda x: checkpoint(function, x, use_reentrant=False)

    def with_gradient(function):
        return lambda x: (y := function(x), *torch.autograd.grad(y.sum(), x))

    step = {
        "inside": with_gradient(vmesh.jit(mapped(checkpointed(masked)))),
        "outside": with_gradient(checkpointed(vmesh.jit(mapped(masked)))),
        "all inside": vmesh.jit(with_gradient(mapped(checkpointed(masked)))),
    }[where]
    x = put(torch.ones(5, 64, requires_grad=True), S0)
    (first, gradient), (second, _) = whole((step(x), step(x)))
    assert_close(gradient, first, 0)
    assert not torch.equal(first, second)
    assert not torch.equal(first[0], first[1])


def test_fork_rng_repeats_values_and_leaves_the_generator():
    @vmesh.jit
    def twice():
        with torch.random.fork_rng():
            first = torch.rand(9)
        with torch.random.fork_rng():
            return first, torch.rand(9), torch.rand(9)

    state, (first, second, third) = torch.get_rng_state(), twice()
    assert torch.equal(first, second)
    assert not torch.equal(second, third)
    assert torch.equal(state, torch.get_rng_state())


def test_seeding_inside_is_as_seeding_outside():
    def draw(seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        return torch.randn(9)

    step = vmesh.jit(draw)
    for seed in (1, 2, 1):
        inside = step(seed), torch.rand(3)
        torch.manual_seed(seed)
        assert_close(inside, (step(), torch.rand(3)), 0)
    own = vmesh.jit(lambda: torch.randn(9, generator=torch.Generator().manual_seed(1)))
    assert_close((own(), own()), (step(1),) * 2, 0)


def test_each_generator_has_its_own_values():
    step = vmesh.jit(lambda g: (torch.randn(9), torch.randn(9, generator=g)))
    generator = torch.Generator().manual_seed(0)
    first, second = step(generator), step(generator)
    # They had one seed.
    assert_close(*first, 0)
    assert not torch.equal(first[1], second[1])
    other = step(torch.Generator().manual_seed(0))
    assert torch.equal(other[1], first[1])
    assert not torch.equal(other[0], first[0])
    assert not step.recompilations


@pytest.mark.parametrize(
    "draw",
    [
        lambda g: torch.rand(5, 8, generator=g),
        lambda g: torch.randn(5, 8, generator=g),
        lambda g: torch.randint(3, 99, (5, 8), generator=g),
        lambda g: torch.randperm(40, generator=g).view(5, 8),
        lambda g: torch.empty(5, 8).bernoulli_(torch.full((8,), 0.5), generator=g),
    ],
)
def test_a_named_generator_is_native_on_any_mesh(draw):
    step = vmesh.jit(lambda x, g: x + draw(g))
    calls = [(put(torch.zeros(5, 8), p), torch.Generator().manual_seed(3)) for p in (S0, S1)]
    assert "custom_call" not in step.mlir("source", *calls[0])
    assert_close(step(*calls[0]), step(*calls[1]), 0)


def test_a_state_cannot_cross_the_boundary():
    state = torch.get_rng_state()
    with refused("get and set it outside"):
        vmesh.jit(lambda: torch.set_rng_state(state))()  # here
    with refused("get and set it outside"):
        vmesh.jit(torch.get_rng_state)()  # here
    assert torch.equal(state, torch.get_rng_state())


def test_generators_that_are_the_same_only_at_first():
    step = vmesh.jit(lambda g: (torch.rand(4), torch.rand(4, generator=g)))
    step(torch.manual_seed(3))
    first, second = (step(torch.Generator().manual_seed(3)) for _ in range(2))
    assert torch.equal(first[1], second[1])
    assert not torch.equal(first[0], second[0])


def test_a_clone_of_a_generator_follows_it():
    generator = torch.Generator()
    step = vmesh.jit(lambda: torch.rand(4, generator=generator.clone_state()))
    first, second = step(), step()
    generator.manual_seed(1)
    assert torch.equal(first, second)
    assert not torch.equal(first, step())
