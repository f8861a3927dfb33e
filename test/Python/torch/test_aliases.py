"""Tensors that share memory do so within a compiled call, and after it."""

import pytest
import torch
from sharded import LINE, S0, assert_close, compare_with_eager, put, refused, whole
from tensordict import TensorDict
from torch import nn

import vmesh

KINDS = pytest.mark.parametrize("is_sharded", [False, True], ids=["plain", "sharded"])


def placing(jit, is_sharded):
    return (lambda x: jit.put(x, S0)) if is_sharded else torch.clone


@KINDS
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_overlapping_arguments(is_sharded, depth):
    def bump(left, right):
        before = right + 0
        left.add_(100)
        right.mul_(2)
        return before + left * right

    def script(jit):
        function = bump
        for _ in range(depth):
            function = jit.vmap(function)
        step, place = jit(function), placing(jit, is_sharded)
        yield step(place(torch.randn(5, 2, 4)), place(torch.randn(5, 2, 4)))
        for first, second in ((0, 2), (1, 2), (2, 2), (0, 4)):
            base = place(torch.randn(5, 2, 8))
            yield step(base[..., first : first + 4], base[..., second : second + 4]), base

    compare_with_eager(script)


@KINDS
def test_an_argument_that_overlaps_a_captured_tensor(is_sharded):
    def script(jit):
        table = placing(jit, is_sharded)(torch.randn(5, 3))
        step = jit(lambda rows: rows.mul_(3).sum() + table.sum(0))
        yield step(table[1:3]), step(table.t()[0]), step(table.detach()), table

    compare_with_eager(script)


@KINDS
def test_results_that_are_views(is_sharded):
    def function(x):
        y = x.sin()
        return x[1:].t(), x.detach(), y, y[:, 0], (z := x.cos())[:3], z[2:]

    def script(jit):
        x = placing(jit, is_sharded)(torch.randn(5, 3))
        results = jit(function)(x)
        for result in results:
            result.mul_(2)
            yield x, results

    compare_with_eager(script)


def test_a_copy_or_a_view_by_the_strides_of_the_argument():
    def script(jit):
        step = jit(lambda x: (x.contiguous().add_(1), x.reshape(-1).mul_(2)))
        for view in (lambda x: x, torch.t, lambda x: x[:, ::2], lambda x: x[0].expand(4, 4)):
            base = torch.randn(4, 4)
            yield step(view(base)), base

    compare_with_eager(script)


def test_strides_that_reach_into_the_storage():
    def script(jit):
        base = torch.arange(24.0).view(4, 6)
        step = jit(lambda x: x.as_strided((2, 2), (6, 1), 1) + 0)
        yield step(base[1:3]), step(base[2:]), step(base[:, 1:3])
        yield jit(lambda x: x.as_strided((2, 2), (6, 1)) + 0)(base[:, 1:3])

    compare_with_eager(script)


@KINDS
def test_data_and_metadata_inside_a_function(is_sharded):
    def perturbed(w, x):
        old = w.data
        w.data = w.data + 1
        y = (w * w).sum()
        w.data = old * 0.5
        x.t_()
        return y, old

    def script(jit):
        place, step = placing(jit, is_sharded), jit(perturbed)
        w, x = place(torch.randn(5, 3)), place(torch.randn(5, 3))
        row = w[0]
        for _ in range(2):
            yield step(w, x), w, x, row

    compare_with_eager(script)


def test_requires_grad_inside_a_function():
    def slope(x):
        [dx] = torch.autograd.grad(x.requires_grad_().sin().sum(), x, create_graph=True)
        return dx.square().sum()

    def script(jit):
        step = jit(slope)
        for _ in range(2):
            x = torch.randn(4)
            step(x).backward()
            yield x.requires_grad, x.grad

    compare_with_eager(script)


def test_data_of_a_sharded_module():
    def script(jit):
        model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 7))
        if jit.put is put:
            vmesh.distribute_module(model, LINE, {"*.weight": [S0]})
        step, ids = jit(model), torch.tensor([0, 4, 2])
        vector = nn.utils.parameters_to_vector(model.parameters()).detach()
        for change in (
            lambda: nn.utils.vector_to_parameters(vector * 2, model.parameters()),
            lambda: nn.utils.vector_to_parameters(whole(vector) - 1, model.parameters()),
            lambda: setattr(model[0].weight, "data", torch.randn(9, 4)),
            lambda: setattr(model[1].weight, "data", model[0].weight.data[:7]),
            lambda: model[0].weight.data.mul_(3),
            model.double,
            model.bfloat16,
        ):
            change()
            model.zero_grad()
            step(ids).sum().backward()
            yield model.state_dict(), model[1].weight.grad

    compare_with_eager(script)


def test_an_optimiser_and_hooks_from_before_distribute_module():
    def script(jit):
        model, x = nn.Linear(3, 5), torch.randn(4, 3)
        optimiser, forward = torch.optim.Adam(model.parameters(), lr=0.1), jit(model)
        model.weight.register_hook(lambda g: -g)
        model.weight.is_decayed = True
        for step in range(3):
            loss = forward(x).square().sum()
            loss.backward()
            if step == 1 and jit.put is put:
                vmesh.distribute_module(model, LINE, {"weight": [S0]})
                assert model.weight.placements == model.weight.grad.placements == (S0,)
            optimiser.step()
            optimiser.zero_grad()
            yield model.state_dict(), model.weight.is_decayed, isinstance(model.bias, nn.Parameter)

    compare_with_eager(script)


def test_a_shard_stays_a_view():
    a, b = put(torch.ones(5, 2), S0), put(torch.zeros(5, 2), S0)
    shards = a.to_local(1), b.to_local(1)

    def swap(a, b):
        old, result = a.clone(), a + 5
        a.copy_(b.flip(1))
        b.copy_(old)
        return result

    result = vmesh.jit(swap)(a, b)
    assert [shard[0, 0].item() for shard in shards] == [0, 1]
    a.fill_(2)
    shards[0].add_(1)
    assert_close((a[2:4], result), (torch.full((2, 2), 3.0), torch.full((5, 2), 6.0)))


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.share_memory_(),
        lambda x: x.apply_(abs),
        lambda x: x.data_ptr(),
        lambda x: x.untyped_storage().tolist(),
        lambda x: x.untyped_storage().share_memory_(),
        lambda x: torch.zeros(5).map_(x, max),
        lambda x: torch.zeros(5).set_(x.untyped_storage()).sum(),
        lambda x: torch.utils.dlpack.to_dlpack(x),
        lambda x: setattr(torch.zeros(5), "data", x),
    ],
)
def test_raw_access_is_refused(use):
    x = put(torch.ones(5), S0)
    with pytest.raises((RuntimeError, TypeError, BufferError), match=r"full_tensor|subclass"):
        use(x)
    assert_close(x, torch.ones(5))


def test_tensors_with_no_memory():
    double = vmesh.jit(lambda x: x * 2 + 1)
    assert_close(double(torch._efficientzerotensor(3)), torch.ones(3))
    freed = torch.ones(3)
    freed.untyped_storage().resize_(0)
    with refused("freed"):
        double(freed)  # here
    with pytest.warns(UserWarning, match="prototype"):
        masked = torch.masked.masked_tensor(torch.ones(3), torch.ones(3).bool())
    with refused("MaskedTensor"):
        vmesh.jit(torch.sin)(masked)  # here


def test_a_subclass_keeps_its_meaning():
    class Negated(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            with torch._C.DisableTorchFunctionSubclass():
                result = function(*args, **(kwargs or {}))
            return -result if function is torch.sin else result

    x = torch.ones(3).as_subclass(Negated)
    assert_close(vmesh.jit(torch.sin)(x), -torch.ones(3).sin())


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        return g * w, 0.5 * g * x


halved = Halved.apply


@pytest.mark.parametrize(
    "apply", [lambda *args: Halved.apply(*args), halved], ids=["late", "early"]
)
def test_a_custom_function_of_what_a_vmap_captures(apply):
    def script(jit):
        w, x = torch.randn(3, requires_grad=True), torch.randn(5, 3)

        def function(x):
            v = w.exp()
            rows = jit.vmap(lambda row: apply(row, w).sin() + apply(row, v) + w * v)(x)
            return rows + apply(w, w)

        [first] = torch.autograd.grad(jit(function)(jit.put(x, S0)).sum(), w, create_graph=True)
        yield first, torch.autograd.grad(first.square().sum(), w)

    compare_with_eager(script)


def test_tensordicts():
    def step(row):
        row["inner", "sum"] = row["inner", "y"] + row["x"].sum()
        return row.set("size", torch.tensor([len(row.batch_size)]).expand(row.batch_size))

    def batch():
        torch.manual_seed(0)
        inner = TensorDict({"y": torch.randn(2, 5, 3)}, [2, 5, 3])
        return TensorDict({"x": torch.randn(2, 5), "inner": inner}, [2, 5])

    want = torch.stack([step(row) for row in batch().unbind(1)], 1)
    compiled = vmesh.jit(vmesh.vmap(step, in_dims=1, out_dims=1))
    for _ in range(2):
        got = compiled(batch())
        assert (got.batch_size, got["inner"].batch_size) == (want.batch_size, (2, 5, 3))
        assert_close(got.to_dict(), want.to_dict())

    written = TensorDict({"x": put(torch.ones(5), S0)}, [5])
    vmesh.jit(lambda td: td.set("y", td["x"] * 2))(written)
    assert_close(written["y"], torch.full((5,), 2.0))
