"""The values of tensors in Python: numbers that stay in the program, and mere checks."""

import logging
import math

import pytest
import torch
from sharded import S0, assert_close, compare_with_eager, loop, put, refused

import vmesh


def test_an_item_is_computed_with_stored_and_returned():
    def script(jit):
        log, each = {"total": 0.0, "right": 0}, []

        @jit
        def score(x):
            loss, right = x.sum().item(), (x > 0).sum().item()
            log["total"] += loss * len(x)
            log["right"] += right
            each.append(math.exp(-abs(loss) / 8))
            return x / (1 + right), right // 2, right > 3, torch.equal(x, x.abs())

        for _ in range(5):
            yield score(jit.put(torch.randint(-3, 9, (7,)).float(), S0)), log["total"], log["right"]
        yield torch.tensor(each)

    [score] = compare_with_eager(script)
    assert len(score.recompilations) <= 2


def test_a_counter_may_decide_a_branch():
    def script(jit):
        count = torch.tensor(0)

        @jit
        def tick(x):
            count.add_(1)
            return x * count.item() if count.item() % 2 else -x

        yield from (tick(torch.ones(2)) for _ in range(6))

    [tick] = compare_with_eager(script)
    assert len(tick.recompilations) == 1


def asserts(x):
    assert (x > 0).all(), "a weight is negative"  # here
    return x.log()


def raises(x):
    if x[0] < 0 or x[1:].min().item() < 0:  # here
        message = f"a weight is negative: {x}"
        raise ValueError(message)
    return x.log()


def raises_otherwise(x):
    if torch.allclose(x, x.abs()):  # here
        return x.log()
    raise ValueError("a weight is negative")


@pytest.mark.parametrize("function", [asserts, raises, raises_otherwise])
def test_a_branch_that_only_raises_is_checked_as_the_program_runs(function):
    x, compiled = torch.rand(5, 3), vmesh.jit(vmesh.vmap(function))
    assert_close(compiled(put(x, S0)), x.log())
    x[4, 2] = -1
    with refused("a weight is negative"):
        compiled(put(x, S0))


def test_distributions_check_their_arguments():
    def density(scale):
        normal = torch.distributions.Normal(0.0, scale, validate_args=True)  # here
        return normal.log_prob(torch.ones(()))

    scales, compiled = torch.rand(5) + 0.5, vmesh.jit(vmesh.vmap(torch.func.grad(density)))
    assert_close(compiled(put(scales, S0)), loop(torch.func.grad(density), scales))
    with refused("ValueError: Expected parameter"):
        compiled(put(-scales, S0))


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x if x.sum().item() > 0 else -x,  # here
        lambda x: f"{x.sum().item():.2f}",  # here
        lambda x: x[: x.argmax().item()],  # here
        lambda x: float(x.sum()),  # here
    ],
)
def test_what_needs_the_value_is_refused(use):
    with refused("Python needs the value"):
        vmesh.jit(use)(torch.ones(3))


def test_pythons_own_errors_of_arithmetic_are_kept():
    with refused("ZeroDivisionError"):
        vmesh.jit(lambda x: 1 / x.sum().item())(torch.zeros(2))  # here
    with refused("math domain error"):
        vmesh.jit(lambda x: math.log(x.sum().item()))(-torch.ones(2))  # here


@pytest.mark.parametrize("function", [lambda x: math.exp(x) + 1, lambda x: (-x) ** 0.5])
def test_an_item_with_no_finite_result_is_an_error(function):
    compiled = vmesh.jit(lambda x: x * function(x.sum().item()))
    with pytest.raises(vmesh.RunError, match=r"range error|no finite"):
        compiled(torch.full((3,), 1e3))


def test_a_logger_does_not_swallow_the_refusal_of_an_item():
    def logs(x):
        logging.getLogger(__name__).warning("%.2f", x.sum().item())  # here
        return x

    with refused("needs the value"):
        vmesh.jit(logs)(torch.ones(2))
