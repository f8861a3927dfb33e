"""scaled_dot_product_attention is one op, with all of PyTorch's options and derivatives."""

import functools

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, S2, assert_close, loop, put, refused, whole
from torch import nn
from torch.func import grad, jvp, vjp
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.utils.checkpoint import checkpoint

import vmesh

attend = F.scaled_dot_product_attention
f64 = torch.float64


def eagerly(function, *args):
    with sdpa_kernel(SDPBackend.MATH):
        return function(*args)


def operands(heads=4, lead=(5,), dtype=f64):
    shapes = (*lead, 4, 11, 6), (*lead, heads, 9, 6), (*lead, heads, 9, 3)
    return [torch.randn(shape, dtype=dtype) for shape in shapes]


def with_gradients(function):
    def both(*args):
        y, pull = vjp(function, *args)
        return y, pull(y.cos())

    return both


SEEN = torch.arange(99).reshape(11, 9) % 4 > 0
SEEN[3] = False
OPTIONS = {
    "plain": {},
    "causal": {"is_causal": True, "scale": 0.7},
    "a_row_that_sees_nothing": {"attn_mask": SEEN},
    "a_mask_that_swallows_the_scores": {"attn_mask": (~SEEN).double() * -1e300},
    "grouped": {"enable_gqa": True, "is_causal": True},
}


@pytest.mark.parametrize("placement", [S0, S1, S2], ids=["batch", "heads", "tokens"])
@pytest.mark.parametrize("name", OPTIONS)
def test_options_on_each_split(name, placement):
    function = with_gradients(functools.partial(attend, **OPTIONS[name]))
    qkv = operands(heads=2 if name == "grouped" else 4)
    compiled, split = vmesh.jit(function), [put(x, placement) for x in qkv]
    assert_close(compiled(*split), eagerly(function, *qkv), 1e-10)
    assert "vmesh.attention_grad" in compiled.mlir("sharded", *split)
    assert placement is not S0 or not compiled.explain(*split).collectives


@pytest.mark.parametrize("vmap", [vmesh.vmap, torch.vmap])
def test_examples_that_share_keys(vmap):
    (q, _, _), (_, k, v) = operands(), operands(lead=())
    each = with_gradients(lambda q: attend(q, k, v[:1], is_causal=True))
    assert_close(vmesh.jit(vmap(each))(put(q, S0)), eagerly(loop, each, q), 1e-10)


def square(q, k, v, bias):
    return attend(q, k, v, bias, enable_gqa=True).square().sum()


def penalty(function, wrt):
    return lambda *args: grad(function, wrt)(*args).square().sum()


DERIVATIVES = {
    "of_the_mask": grad(square, (0, 3)),
    "second": grad(penalty(square, 0), (0, 1, 2)),
    "second_of_the_mask": grad(penalty(square, 1), 3),
    "third": grad(penalty(penalty(square, 0), 1), 2),
    "forward": lambda *args: jvp(square, args, args),
    "forward_over_reverse": lambda *args: jvp(grad(square, 1), args, args),
    "forward_over_a_pullback": lambda *args: jvp(vjp(attend, *args[:1] * 3)[1], args[:1], args[:1]),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivatives(name):
    args = *operands(heads=2, lead=()), torch.randn(11, 9, dtype=f64)
    assert_close(vmesh.jit(DERIVATIVES[name])(*args), eagerly(DERIVATIVES[name], *args), 1e-9)


@pytest.mark.parametrize("way", ["fused", "written_out", "checkpoint", "forward_mode"])
def test_dropout_and_its_gradient_keep_the_same_weights(way):
    """With the identity for values, the result is the weights."""
    q, k = (torch.randn(8, 40, 6, dtype=f64, requires_grad=True) for _ in range(2))
    v, bias = torch.eye(40, dtype=f64), torch.zeros(40, dtype=f64)
    bias.requires_grad_(way == "written_out")
    function = functools.partial(attend, value=v, attn_mask=bias, dropout_p=0.25)
    if way == "checkpoint":
        function = functools.partial(checkpoint, function, use_reentrant=False)
    if way == "forward_mode":
        function = functools.partial(lambda f, *qk: jvp(f, qk, qk)[0], function)
    got = vmesh.jit(function)(q, k)
    kept = got.detach() != 0
    assert 0.72 < kept.double().mean() < 0.78
    assert len(kept.flatten(0, 1).unique(dim=0)) == 320
    want = (q @ k.mT / 6**0.5).softmax(-1) * kept / 0.75
    assert_close(got, want, 1e-10)
    assert_close(*(torch.autograd.grad(y.sin().sum(), (q, k)) for y in (got, want)), 1e-10)


def test_dropout_has_the_same_bits_on_any_mesh():
    function, qkv, results = vmesh.jit(functools.partial(attend, dropout_p=0.5)), operands(), []
    for place in (torch.clone, lambda x: put(x, S1), lambda x: put(x, S0, S2)):
        torch.manual_seed(1)
        results.append(whole(function(*map(place, qkv))))
    assert_close(results[1:], results[:1] * 2, 1e-12)


def test_autocast():
    def function(*qkv):
        with torch.autocast("cpu"):
            return attend(*qkv, torch.ones(1, 9))

    qkv = operands(dtype=torch.float32)
    want = eagerly(with_gradients(lambda *qkv: attend(*(x.bfloat16() for x in qkv))), *qkv)
    assert_close(vmesh.jit(with_gradients(function))(*qkv), want, 3e-2)


def test_a_layer_of_pytorchs_own_needs_memory_linear_in_the_tokens():
    layer, x = nn.TransformerEncoderLayer(32, 2, 32, batch_first=True), torch.zeros(1, 4096, 32)
    report = vmesh.jit(grad(lambda x: layer(x).sum())).explain(x)
    assert report.temporary_bytes < 4096 * 4096 * 4 / 4


def test_heads_that_came_as_a_view_go_back_as_one():
    def function(x):
        heads = x.view(2, 11, 4, 6).transpose(1, 2)
        return attend(heads, heads, heads).transpose(1, 2).view(2, 11, 24)

    x = torch.randn(2, 11, 24)
    assert_close(vmesh.jit(function)(x), function(x))


def test_a_mask_whose_elements_are_not_its_meaning_is_refused():
    bias = causal_lower_right(11, 13)
    q, k = torch.randn(2, 11, 6), torch.randn(2, 13, 6)
    with refused("CausalBias"):
        vmesh.jit(lambda q, k: attend(q, k, k, bias))(q, k)  # here
    with refused("CausalBias"):
        vmesh.jit(attend)(q, k, k, bias)  # here


def test_a_bad_call_gets_pytorchs_error():
    q, k, v = operands()
    with pytest.raises(RuntimeError, match=r"size|shape"):
        vmesh.jit(attend)(q, k[..., :2], v)
