"""When a function is traced again, what is refused, and what a trace leaves as it found it."""

import cProfile
import gc
import random
import sys
import types
import warnings
import weakref

import numpy as np
import peft
import pytest
import torch
import transformers
from sharded import S0, assert_close, assert_names_marked_line, compare_with_eager, put, refused
from torch import nn

import vmesh

X = torch.linspace(-1, 2, 12).view(4, 3)


def test_sharded_state_keeps_its_placements():
    model = nn.Module()
    model.plain, model.sharded = torch.zeros(3), put(torch.zeros(5, 3), S0)

    @vmesh.jit
    def step(x):
        model.plain, model.sharded = model.plain + x.sum(0), model.sharded + x.sum(0)

    for _ in range(3):
        step(put(X, S0))
    assert (type(model.plain), model.sharded.placements) == (torch.Tensor, (S0,))
    assert_close((model.plain, model.sharded[4]), (3 * X.sum(0),) * 2)
    assert not step.recompilations


def test_a_recompilation_names_its_cause_and_repeated_ones_warn():
    layer = nn.Softmax(0)

    def function(x):
        return x * len(layer.name)  # here

    step = vmesh.jit(function)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for n in range(9):
            layer.name = "x" * n
            assert_close(step(X), X * n)
    [warning] = caught
    assert warning.category is vmesh.RecompileWarning
    assert "layer.name was 'xxx', and is 'xxxx'" in str(warning.message)
    assert_names_marked_line(step.recompilations[0].location)
    step(X[:2])
    assert "shape (2, 3), and had (4, 3)" in step.recompilations[-1].reason


def draws_from_random(x):
    return x * random.random()  # here


def draws_from_numpy(x):
    return x + torch.from_numpy(np.random.rand(3))  # here


def draws_from_a_generator(x, rng=np.random.default_rng(0)):  # noqa: B008  # here
    return x * rng.normal()


def swallows_a_refusal(x):
    try:
        return x * float(x.sum())  # here
    except RuntimeError:
        return x


def writes_to_an_array(x, array=np.zeros(3, np.float32)):  # noqa: B008
    torch.from_numpy(array).add_(x[0])  # here


def logs_each_example(x, log=[]):  # noqa: B006
    vmesh.vmap(lambda row: log.append(row))(x)  # here


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (draws_from_random, "draw with torch"),
        (draws_from_numpy, "draw with torch"),
        (draws_from_a_generator, "draw with torch"),
        (swallows_a_refusal, "value of a tensor"),
        (writes_to_an_array, "pass that tensor"),
        (logs_each_example, "differs within a vmesh.vmap; return"),
    ],
)
def test_refusals(function, message):
    before = random.getstate(), np.random.get_state()[1].tolist()
    with refused(message):
        vmesh.jit(function)(X)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


def test_a_failed_trace_and_explain_change_nothing():
    model, log = nn.BatchNorm1d(3), []

    def function(x, fails):
        model.extra, model.running_mean = x * 2, x[0]
        log.append(x)
        torch.manual_seed(5)
        torch.set_default_dtype(torch.float64)
        return x.nonzero() if fails else x  # here

    state, hooks = torch.get_rng_state(), dict(vars(nn.BatchNorm1d))
    vmesh.jit(function).explain(X, False)
    with refused("depends on data"):
        vmesh.jit(function)(X, True)
    assert (log, hasattr(model, "extra"), type(model.running_mean)) == ([], False, torch.Tensor)
    assert torch.equal(state, torch.get_rng_state())
    assert (torch.get_default_dtype(), sys.getprofile()) == (torch.float32, None)
    assert hooks == vars(nn.BatchNorm1d)


def test_a_profiler_goes_on_after_a_trace():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        vmesh.jit(torch.sin)(X)
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in profile.getstats()]


def test_a_trace_keeps_no_argument_alive():
    step = vmesh.jit(lambda batch, x: batch.x + x)
    batch, x = types.SimpleNamespace(x=torch.ones(3)), torch.ones(3)
    alive = weakref.ref(batch.x), weakref.ref(x)
    step(batch, x)
    del batch, x
    gc.collect()
    assert [ref() for ref in alive] == [None, None]


def tiny_llama():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=20, num_attention_heads=2, **sizes)
    )


def test_peft_s_adapters_switch_and_merge():
    def switching(jit):
        config = peft.LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False)
        model = peft.get_peft_model(tiny_llama(), config).eval()
        model.add_adapter("other", config)
        forward, ids = jit(model), torch.randint(20, (2, 5))

        def against_the_base(ids):
            with model.disable_adapter():
                base = model(ids).logits
            return model(ids).logits - base

        yield forward(ids).logits
        with model.disable_adapter():
            yield forward(ids).logits
        model.set_adapter("other")
        yield forward(ids).logits, jit(against_the_base)(ids)
        yield [p.requires_grad for p in model.parameters()]
        model.merge_adapter()
        yield forward(ids).logits
        model.unmerge_adapter()
        yield forward(ids).logits

    with torch.no_grad():
        compare_with_eager(switching)


def test_a_kv_cache_passes_from_call_to_call():
    def decoding(jit):
        forward, ids = jit(tiny_llama().eval()), torch.randint(20, (2, 6))
        cache = forward(ids[:, :4]).past_key_values
        for position in (4, 5):
            yield forward(ids[:, position, None], past_key_values=cache).logits
            yield cache.layers[0].keys

    with torch.no_grad():
        compare_with_eager(decoding)


def test_a_transformer_is_traced_once():
    forward, ids = vmesh.jit(tiny_llama()), torch.randint(20, (2, 5))
    for _ in range(3):
        forward(ids, labels=ids).loss.backward()
    assert not forward.recompilations


def test_a_generator_of_pythons_that_seeds_itself_is_drawn_again():
    step = vmesh.jit(lambda x: x * random.Random().random())
    assert not torch.equal(step(X), step(X))


def test_an_attribute_that_comes_and_goes():
    layer = nn.Identity()
    step = vmesh.jit(lambda x: x * getattr(layer, "gain", 1))
    layer.gain = 2
    assert_close(step(X), X * 2)
    del layer.gain
    assert_close(step(X), X)
    layer.gain = 3
    assert_close(step(X), X * 3)
    reasons = [x.reason for x in step.recompilations]
    assert reasons == ["layer.gain was 2, and is nothing", "layer.gain was nothing, and is 3"]
