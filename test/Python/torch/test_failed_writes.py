"""A call that fails leaves in a tensor only what the function writes to it, and copies no more."""

import pytest
import torch
from sharded import S0, S1, R, assert_close, put

import vmesh

GOOD, BAD = torch.tensor([1]), torch.tensor([9])


def through_a_temporary(a, b, index):
    y = a + 5
    a.copy_(b.roll(1, 1))
    b.index_add_(0, index, y[:1])
    return y


def into_each_other(a, b, index):
    b.copy_(a * b)
    scale = b.cumsum(1)[index]
    a.copy_(b * scale)
    b.zero_()


def on_a_clone(a, b, index):
    draft = a.clone()
    draft.index_add_(0, torch.tensor([1]), b[:1])
    draft.index_add_(0, index, b[:1])
    a.copy_(draft)


def after_a_test(a, b, index):
    new = a / (b - 2)
    torch._assert_async(new.amax() + index[0] < new.amax() + 4)
    a.copy_(new)


def after_a_test_in_a_vmap(a, b, index):
    new = a * b
    vmesh.vmap(lambda _: torch._assert_async(index[0] < 4))(b)
    a.copy_(new)


def in_two_steps(a, b, index):
    a.mul_(b)
    sums = a.cumsum(1)
    b.add_(sums[index])
    a.add_(sums)


@pytest.mark.parametrize("placements", [(S0,), (S1,), (R, S0)])
@pytest.mark.parametrize(
    "function",
    [
        through_a_temporary,
        into_each_other,
        on_a_clone,
        after_a_test,
        after_a_test_in_a_vmap,
        in_two_steps,
    ],
)
def test_each_element_is_old_or_as_eager_pytorch_leaves_it(function, placements):
    olds = [torch.rand(5, 4) + 3, torch.rand(5, 4) + 3]
    compiled = vmesh.jit(function)
    failed, finished = ([x.clone() for x in olds] for _ in range(2))
    with pytest.raises((IndexError, RuntimeError)):
        function(*failed, BAD)
    function(*finished, GOOD)

    tensors = [put(x, *placements) for x in olds]
    with pytest.raises(vmesh.RunError):
        compiled(*tensors, BAD)
    for tensor, old, written in zip(tensors, olds, failed, strict=True):
        found = tensor.full_tensor()
        assert (found.eq(old) | found.isclose(written)).all(), found

    tensors = [put(x, *placements) for x in olds]
    compiled(*tensors, GOOD)
    assert_close(tensors, finished)


def two_updates(table, ids, rows):
    table.index_add_(0, ids, rows)
    table.index_add_(0, ids.flip(0), table[ids])


def decay_and_update(table, ids, rows):
    table.mul_(0.9).index_add_(0, ids, rows)


def update_and_normalise(table, ids, rows):
    table.index_add_(0, ids, rows)
    table.div_(table.abs().amax())


def update_and_look_up(table, ids, rows):
    table.index_add_(0, ids, rows)
    return table[table[ids].argmax(1)]


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize(
    "function", [two_updates, decay_and_update, update_and_normalise, update_and_look_up]
)
def test_steps_on_a_table_need_no_second_table(function, is_mapped):
    tables, ids, rows = torch.randn(4, 2000, 8), torch.randint(2000, (4, 3)), torch.randn(4, 3, 8)
    want = tables.clone()
    for example in zip(want, ids, rows, strict=True):
        function(*example)
    if is_mapped:
        step, arguments = vmesh.jit(vmesh.vmap(function)), (put(tables, S0), ids, rows)
    else:
        step, arguments = vmesh.jit(function), (put(tables[0], S1), ids[0], rows[0])
    shard = arguments[0].to_local(0).nbytes
    step(*arguments)
    assert_close(arguments[0], want if is_mapped else want[0])
    assert step.explain(*arguments).bytes_per_rank < 1.2 * shard


def test_an_optimiser_step_needs_no_second_copy_of_its_state():
    def adam(parameters, gradients, means, squares, labels):
        torch._foreach_mul_(parameters, 0.99)
        torch._foreach_lerp_(means, gradients, 0.1)
        torch._foreach_mul_(squares, 0.999)
        torch._foreach_addcmul_(squares, gradients, gradients, 0.001)
        steps = [m / (v.sqrt() + 1e-8) for m, v in zip(means, squares, strict=True)]
        news = [p - 0.1 * step for p, step in zip(parameters, steps, strict=True)]
        hot = torch.nn.functional.one_hot(labels, 4)
        for parameter, new in zip(parameters, news, strict=True):
            parameter.copy_(new)
        return hot

    state = [[torch.rand(64, 256) for _ in range(3)] for _ in range(4)]
    sharded = [[put(x, S0) for x in tensors] for tensors in state]
    step = vmesh.jit(adam)
    step(*sharded, GOOD)
    adam(*state, GOOD)
    assert_close(sharded, state)
    assert step.explain(*sharded, GOOD).bytes_per_rank < 12.1 * sharded[0][0].to_local(0).nbytes
