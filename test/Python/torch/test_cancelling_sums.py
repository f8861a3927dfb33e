"""A sum that is taken from a product's factors is as good as the loop, whatever they hold."""

import math

import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from sharded import S0, S1, R, assert_close, loop, put, whole
from torch.func import grad

import vmesh


def looped(function, **options):
    return lambda *batches: loop(function, *batches)


def assert_relative(got, want, tolerance):
    torch.testing.assert_close(whole(got), want, rtol=tolerance, atol=0, equal_nan=True)


def assert_near(got, want, tolerance):
    """The same infinities and NaNs, and the rest close beside the largest."""
    scale = want.nan_to_num(0, 0, 0).abs().max()
    torch.testing.assert_close(whole(got), want, rtol=0, atol=tolerance * scale, equal_nan=True)


def compiled(function, *arguments):
    """Fails unless the product is left unbuilt, which is what these tests are about."""
    step = vmesh.jit(function)
    assert "vmesh.factored_sum" in step.mlir("sharded", *arguments)
    return step


def product(x, d):
    """In f64, where the products of f32 are exact: the oracle for terms that cancel."""
    return (x.double().T @ d.double()).to(x.dtype)


def pairs(count, gaps, dtype=torch.float32, rows=301, columns=203):
    """Factors of products whose two terms differ by each example's gap, and nearly cancel."""
    gaps = torch.tensor(gaps, dtype=dtype).repeat(count)[:count, None, None]
    x, d = (torch.randn(count, 1, size, dtype=dtype) for size in (rows, columns))
    return x + gaps * torch.randn(count, 2, rows, dtype=dtype), torch.cat([d, -d], 1)


def clipping(multiply, vmap, **options):
    def clip(x, d):
        gradient = multiply(x, d)
        norm = gradient.square().sum().sqrt()
        return gradient / norm.clamp(min=1), norm

    def step(x, d, chosen):
        clipped, norms = vmap(clip, **options)(x, d)
        return (clipped * chosen[:, None, None]).sum(0), norms

    return step


def matmul(x, d):
    return x.T @ d


PLACEMENTS = {
    "even": (8, [S0], [S0]),
    "uneven": (7, [S0], [S0]),
    "empty": (5, [S0], [S0]),
    "columns": (7, [S0, R], [S0, vmesh.Shard(2)]),
    "rows": (7, [S0, vmesh.Shard(2)], [S0, R]),
    "terms": (7, [S0, S1], [S0, S1]),
}


@pytest.mark.parametrize("how", PLACEMENTS)
def test_norms_and_clipped_sums(how):
    count, of_x, of_d = PLACEMENTS[how]
    x, d = pairs(count, [1, 1e-2, 1e-4, 1e-7, 0])
    x, d = x * 1e6, d * 1e3
    arguments = put(x, *of_x), put(d, *of_d)
    of_batch = [S0, R][: len(of_x)]
    step = compiled(clipping(matmul, vmesh.vmap), *arguments, put(torch.ones(count), *of_batch))
    for chosen in [torch.ones(count), *torch.eye(count)]:
        total, norms = step(*arguments, put(chosen, *of_batch))
        want = clipping(product, looped)(x, d, chosen)
        assert_relative(norms, want[1], 1e-4)
        assert_near(total, want[0], 1e-4)
        assert whole(total).norm() <= chosen.sum() * (1 + 1e-5)


@pytest.mark.parametrize("chunk_size", [None, 3])
def test_only_the_sum_communicates_and_no_batch_of_products_is_held(chunk_size):
    x, d = pairs(29, [1, 1e-5])
    arguments = put(x, S0), put(d, S0), put(torch.ones(29), S0)
    step = compiled(clipping(matmul, vmesh.vmap, chunk_size=chunk_size), *arguments)
    report = step.explain(*arguments)
    assert not report.collectives
    assert report.temporary_bytes < 3 * 301 * 203 * 4
    (total, norms), want = step(*arguments), clipping(product, looped)(x, d, torch.ones(29))
    assert_relative(norms, want[1], 1e-4)
    assert_near(total, want[0], 1e-4)


def test_f64():
    x, d = pairs(7, [1, 1e-5, 1e-9], torch.float64)
    x, chosen = x * 1e9, torch.ones(7, dtype=torch.float64)
    arguments = put(x, S0), put(d, S0), put(chosen, S0)
    total, norms = compiled(clipping(matmul, vmesh.vmap), *arguments)(*arguments)
    want = clipping(matmul, looped)(x, d, chosen)
    assert_relative(norms, want[1], 1e-7)
    assert_near(total, want[0], 1e-6)


def test_nested_vmaps():
    def norms(vmap, multiply):
        return vmap(vmap(lambda x, d: multiply(x, d).norm()))

    x, d = (each.unflatten(0, (3, 5)) for each in pairs(15, [1, 1e-3, 1, 1e-6]))
    arguments = put(x, S0, S1), put(d, S0, S1)
    step = compiled(norms(vmesh.vmap, matmul), *arguments)
    assert not step.explain(*arguments).collectives
    assert_relative(step(*arguments), norms(looped, product)(x, d), 1e-4)


@pytest.mark.parametrize("placement", [R, S0, S1], ids=["whole", "rows", "columns"])
def test_an_embedding_that_cancels_against_itself_and_against_the_output_layer(placement):
    def step(vmap, table, ids, looked_up, outputs, hidden):
        def clip(ids, looked_up, outputs, hidden):
            def loss(table):
                rows = (F.embedding(ids, table) * looked_up).sum()
                return rows + (hidden @ table.T * outputs).sum()

            gradient = grad(loss)(table)
            norm = gradient.norm()
            return gradient / norm.clamp(min=1), norm

        clipped, norms = vmap(clip)(ids, looked_up, outputs, hidden)
        return clipped.sum(0), norms

    # Sums of these are exact, so the loop in f32 is an oracle.
    ids, hidden = torch.randint(1001, (7, 3)), torch.randint(-999, 999, (7, 3, 129)).float()
    ids[:, 1] = ids[:, 0]
    outputs, looked_up = torch.zeros(7, 3, 1001), hidden.clone()
    outputs[:, 2] = -F.one_hot(ids[:, 2], 1001)
    looked_up[:, 1] = -looked_up[:, 0]
    looked_up[:, 0, 5] += torch.tensor([0.25, 0, 2, 3e4, 0.5, 1, 8])
    table, batch = torch.zeros(1001, 129), (ids, looked_up, outputs, hidden)
    arguments = put(table, R, placement), *(put(x, S0, R) for x in batch)
    total, norms = compiled(lambda *xs: step(vmesh.vmap, *xs), *arguments)(*arguments)
    want = step(looped, table, *batch)
    assert_relative(norms, want[1], 1e-5)
    assert_near(total, want[0], 1e-5)


SUMS = {
    "dot": lambda p, q: (p * q).sum(),
    "flat dot": lambda p, q: p.flatten() @ q.flatten(),
    "sum of two": lambda p, q: (p + q).square().sum(),
    "row norms": lambda p, q: p.square().sum(1),
}


@pytest.mark.parametrize("name", SUMS)
def test_other_squares(name):
    def function(vmap, multiply):
        return vmap(lambda x, y, d: SUMS[name](multiply(x, d), multiply(y, d)))

    x, d = pairs(7, [1, 1e-2, 1e-4])
    y = x + (x[:, :1] - x[:, 1:]).abs() * torch.rand_like(x)
    arguments = put(x, S0), put(y, S0), put(d, S0)
    got = compiled(function(vmesh.vmap, matmul), *arguments)(*arguments)
    assert_relative(got, function(looped, product)(x, y, d), 1e-3)


def test_dots_of_every_pair_of_examples():
    def kernel(vmap, multiply, x, d):
        flat = vmap(multiply)(x, d).flatten(1)
        return flat @ flat.T

    x, d = pairs(7, [1, 1e-2, 1e-4])
    arguments = put(x, S0), put(d, S0)
    got = compiled(lambda *xs: kernel(vmesh.vmap, matmul, *xs), *arguments)(*arguments)
    want = kernel(looped, product, x, d)
    norms = want.diagonal().sqrt()
    assert_near(whole(got) / norms / norms[:, None], want / norms / norms[:, None], 1e-4)


@pytest.mark.parametrize("terms", [1, 3])
def test_factors_whose_squares_leave_the_range(terms):
    scales = [(1, 1), (1e-25, 1e25), (1e25, 1e-25), (1e-24, 1e12), (1e12, 1e-22), (0, 1), (1e20, 1)]
    of_x, of_d = torch.tensor(scales).T[..., None, None]
    x, d = of_x * torch.randn(7, terms, 301), of_d * torch.randn(7, terms, 203)
    arguments = put(x, S0), put(d, S0), put(torch.ones(7), S0)
    total, norms = compiled(clipping(matmul, vmesh.vmap), *arguments)(*arguments)
    want = clipping(matmul, looped)(x, d, torch.ones(7))
    assert_relative(norms, want[1], 1e-4)
    assert_near(total, want[0], 1e-4)


def scatter(x, d):
    return torch.zeros(301, 203).index_add(0, x.nan_to_num(0, 0, 0).argmax(1), d)


LINEAR = {
    "scaled": lambda p, s, v: (p * s[:, None, None]).sum(0),
    "divided": lambda p, s, v: (p / s[:, None, None]).sum(0),
    "dotted": lambda p, s, v: p.flatten(1) @ v.flatten(),
    "totals": lambda p, s, v: p.sum((1, 2)),
    "squared": lambda p, s, v: p.square().sum((1, 2)),
}


@pytest.mark.parametrize("multiply", [matmul, scatter])
@pytest.mark.parametrize("name", LINEAR)
def test_the_infinities_and_nans_are_those_of_the_loop(name, multiply):
    def function(vmap):
        return lambda x, d, s, v: LINEAR[name](vmap(multiply)(x, d), s, v)

    def place(x, d, s, v):
        return put(x, S0), put(d, S0), put(s, S0), put(v, R)

    plain = torch.randn(15, 3, 301), torch.randn(15, 3, 203), torch.randn(15), torch.randn(301, 203)
    step = compiled(function(vmesh.vmap), *place(*plain))
    for which in range(4):
        for special in (math.inf, math.nan, 0.0):
            arguments = [x.clone() for x in plain]
            arguments[which].view(-1)[7] = special
            assert_near(step(*place(*arguments)), function(looped)(*arguments), 1e-4)


def test_a_divisor_whose_reciprocal_overflows():
    def function(vmap):
        return lambda x, d, s: (vmap(matmul)(x, d) / s[:, None, None]).sum(0)

    batch = 1e-15 * torch.randn(15, 3, 301), 1e-15 * torch.randn(15, 3, 203), torch.ones(15) / 1e20
    batch[2][3] = 1e-40
    arguments = [put(x, S0) for x in batch]
    got = compiled(function(vmesh.vmap), *arguments)(*arguments)
    assert_near(got, function(looped)(*batch), 1e-4)


@pytest.mark.parametrize("chunk_size", [None, 1])
def test_clipping_by_the_norms_of_another_call(chunk_size):
    def clipped_sum(x, d, norms):
        return (vmesh.vmap(matmul)(x, d) / norms.clamp(min=1)[:, None, None]).sum(0)

    norm = vmesh.jit(vmesh.vmap(lambda x, d: matmul(x, d).norm(), chunk_size=chunk_size))
    x, d = pairs(29, [0, 1e-7, 1e-5, 1])
    step = compiled(clipped_sum, put(x, S0), put(d, S0), put(torch.ones(29), S0))
    for chosen in torch.eye(29)[:4]:
        arguments = put(x * 1e7, S0), put(d * chosen[:, None, None], S0)
        want = clipping(product, looped)(x * 1e7, d, chosen)[0]
        assert_close(step(*arguments, norm(*arguments)), want, 1e-6)


def test_adapters_beside_grouped_heads():
    """Several long sums are tried in another order here, and then left as they were."""
    sizes = {"hidden_size": 128, "intermediate_size": 136, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    llama = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=301, **sizes, **heads)
    )
    adapters = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model, ids = peft.get_peft_model(llama, adapters).eval(), torch.randint(300, (5, 5))
    weights = {name: x.detach() for name, x in model.named_parameters() if x.requires_grad}
    inputs = {"input_ids": ids, "labels": ids, "use_cache": False}
    slope = grad(lambda weights: torch.func.functional_call(model, weights, (), inputs).loss)
    assert_close(vmesh.jit(slope)(weights), slope(weights))
