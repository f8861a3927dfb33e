"""transformers, peft and the savers at their defaults, and the containers that they use."""

import copy
import dataclasses

import peft
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from safetensors.torch import load_file, load_model, save_file, save_model
from sharded import GRID, LINE, S0, S1, R, assert_close, compare_with_eager, loop, put, refused
from torch import nn
from torch.func import functional_call, grad
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import vmesh

SIZES = {"vocab_size": 31, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "pad_token_id": 0}


def language_model(kind="llama", **changes):
    config = transformers.AutoConfig.for_model(kind, **SIZES | changes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def tokenized(count=3, length=6):
    mask = torch.arange(length) < torch.randint(2, length + 1, (count, 1))
    ids = torch.randint(3, 31, (count, length))
    return transformers.BatchEncoding(
        {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.where(mask, -100)}
    )


@pytest.mark.filterwarnings("ignore::vmesh.RecompileWarning")
def test_a_tokenizers_records_count_only_if_they_are_read():
    def encoded(count):
        batch = tokenized(count)
        batch._encodings = [f"record {n}" for n in range(count)]
        return batch

    total = vmesh.jit(vmesh.vmap(lambda text: text["input_ids"].sum()))
    counted = vmesh.jit(vmesh.vmap(lambda text: text["input_ids"].sum() + len(text.encodings)))
    same = vmesh.jit(vmesh.vmap(lambda text: text))
    for count in (9, 10, 11, 12, 10, 13):
        batch = encoded(count)
        assert_close(total(batch), batch["input_ids"].sum(1))
        assert_close(counted(batch), batch["input_ids"].sum(1) + count)
        assert same(batch).encodings == batch.encodings
    assert not any("_encodings" in each.reason for each in total.recompilations)


@pytest.mark.parametrize("kind", ["llama", "mixtral", "opt"])
def test_the_gradient_of_each_padded_text(kind):
    model, batch = language_model(kind, ffn_dim=8, word_embed_proj_dim=16), tokenized()
    weights = {name: x.detach() for name, x in model.named_parameters()}

    def loss(weights, text):
        return functional_call(model, weights, (), {name: x[None] for name, x in text.items()}).loss

    rows = [{name: x[n] for name, x in batch.items()} for n in range(3)]
    function = vmesh.jit(vmesh.vmap(grad(loss), in_dims=(None, 0)))
    assert_close(
        function(weights, vmesh.distribute(batch, LINE, [S0])),
        loop(lambda x: grad(loss)(weights, x), rows),
    )


def test_an_adapter_trains_on_batches_of_any_size():
    def script(jit):
        model = peft.get_peft_model(language_model(), peft.LoraConfig(r=2, init_lora_weights=False))
        model.gradient_checkpointing_enable()
        optimiser = torch.optim.SGD(model.train().parameters(), 0.1, momentum=0.5)

        @jit
        def step(batch):
            loss = model(**batch).loss
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            return loss

        for count, length in ((3, 6), (4, 9), (2, 7), (5, 12), (3, 10), (4, 5), (2, 13)):
            yield step(tokenized(count, length)), list(model.parameters())

    [step] = compare_with_eager(script)
    assert len(step.recompilations) <= 3


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate(cache):
    eager, ids = language_model(), torch.randint(3, 31, (2, 3))
    model = vmesh.distribute_module(copy.deepcopy(eager), LINE, {"*.up_proj.weight": [S0]})
    model.forward = vmesh.jit(model.forward)
    options = {"max_new_tokens": 9, "min_new_tokens": 9, "cache_implementation": cache}
    assert_close(model.generate(ids, **options), eager.generate(ids, **options))
    assert len(model.forward.recompilations) <= 4


def test_an_error_within_a_library_names_the_callers_line_too():
    model = language_model(
        "llama", rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    )
    function = vmesh.jit(lambda ids: model(ids[:, :3], position_ids=ids[:, 3:]))  # here
    with refused("value of a tensor.*note: the library does this here"):
        function(tokenized()["input_ids"])


@dataclasses.dataclass(frozen=True)
class Sample:
    x: torch.Tensor
    more: dict
    name: str = "a"


def test_any_container_is_placed_mapped_and_returned():
    x = torch.randn(5, 4)
    placed = vmesh.distribute([Sample(x, {"y": x, "z": -x})], LINE, [{"x": [S0], "more": [S1]}])[0]
    assert [y.placements for y in (placed.x, *placed.more.values())] == [(S0,), (S1,), (S1,)]
    result = vmesh.vmap(lambda s: Sample(s.x.sum(), {"y": s.more["z"]}, s.name + "b"))(placed)
    assert_close((result.x, result.more), (x.sum(1), {"y": -x}))
    assert result.name == "ab"
    with refused(r"\['step'\].*has 0 dim"):
        vmesh.distribute({"x": x, "step": torch.ones(())}, LINE, [S0])  # here
    with refused(r"\['y'\] has no placements"):
        vmesh.distribute({"x": x, "y": x}, LINE, {"x": [S0]})  # here


def test_a_list_of_sharded_numbers_becomes_a_tensor():
    x = put(torch.arange(5), S0)
    assert torch.tensor([x.sum(), x.max()]).tolist() == [10, 4]
    assert torch.tensor([x.float().mean()]).tolist() == [2]


def test_safetensors_and_save_pretrained(tmp_path):
    eager = language_model(tie_word_embeddings=True)
    model = vmesh.distribute_module(
        copy.deepcopy(eager), LINE, {"*_proj.weight": [S1], "lm*": [S0]}
    )
    model.save_pretrained(tmp_path)
    assert_close(type(eager).from_pretrained(tmp_path).state_dict(), eager.state_dict(), 0)
    save_model(model, tmp_path / "model")
    other = vmesh.distribute_module(
        language_model(tie_word_embeddings=True), GRID, {"lm*": [R, S1]}
    )
    load_model(other, tmp_path / "model")
    assert_close(other.state_dict(), eager.state_dict(), 0)
    x = put(torch.arange(20).view(5, 4), S0)
    for _ in range(2):
        save_file({"rows": x.add_(1)[1:3]}, tmp_path / "rows")
        assert_close(load_file(tmp_path / "rows")["rows"], x[1:3])
    with pytest.raises(RuntimeError, match="several pieces"):
        x.data_ptr()


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_loads_on_another_mesh(tmp_path):
    first, second = nn.Linear(7, 5), nn.Linear(7, 5)
    vmesh.distribute_module(first, LINE, {"*": [S0]})
    vmesh.distribute_module(second, GRID, {"weight": [S1, S0]})
    dcp.save(first.state_dict(), checkpoint_id=tmp_path)
    dcp.load(second.state_dict(), checkpoint_id=tmp_path)
    assert_close(second.state_dict(), first.state_dict(), 0)
    assert second.weight.placements == (S1, S0)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention():
    slopes, qkv = torch.rand(2), torch.randn(3, 5, 1, 2, 6, 16)
    mask = create_block_mask(lambda b, h, row, column: row >= column, None, None, 6, 6, "cpu")

    def attend(*qkv):
        return flex_attention(
            *qkv, lambda x, b, h, row, column: x + slopes[h] * (column - row), mask
        )

    bias = slopes[:, None, None] * (torch.arange(6) - torch.arange(6)[:, None])
    bias = bias.where(torch.ones(6, 6).tril().bool(), -torch.inf)
    want = nn.functional.scaled_dot_product_attention(*qkv, bias)
    assert_close(vmesh.jit(vmesh.vmap(attend))(*(put(x, S0) for x in qkv)), want)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        nn.utils.parametrizations.weight_norm,
        nn.utils.parametrizations.spectral_norm,
        nn.utils.parametrizations.orthogonal,
    ],
)
def test_a_weight_that_is_computed(wrap):
    def script(jit):
        layer = wrap(nn.Linear(5, 3))
        step = jit(lambda x: layer(x).sin().sum().backward())
        for _ in range(3):
            step(torch.randn(4, 5))
            jit(layer)(torch.randn(4, 5)).sum().backward()
            yield [x.grad for x in layer.parameters()], list(layer.buffers())
        weights = {name: x.detach() for name, x in layer.eval().named_parameters()}
        each = grad(lambda weights, x: functional_call(layer, weights, x).sin().sum())
        yield jit(jit.vmap(lambda x: each(weights, x)))(torch.randn(4, 5))

    compare_with_eager(script)


def test_a_channels_last_result_has_its_strides():
    layer = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4)).to(
        memory_format=torch.channels_last
    )
    x = torch.randn(2, 3, 6, 5).to(memory_format=torch.channels_last)
    got, want = vmesh.jit(layer)(x), layer(x)
    assert got.stride() == want.stride()
    assert_close(
        torch.autograd.grad(got.relu_().sum(), layer[0].weight),
        torch.autograd.grad(want.relu().sum(), layer[0].weight),
    )
    assert_close(got, want.relu())


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("is_aligned", [True, False])
def test_an_encoder_in_inference_has_eagers_values_at_padded_positions(is_aligned):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8)).eval()
    nn.init.normal_(encoder.norm.bias)
    x, padding = torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [2], [3]])
    padding[0, 1] = not is_aligned
    for is_inference in (True, False):
        with torch.set_grad_enabled(not is_inference):
            want = encoder(x, src_key_padding_mask=padding)
            assert_close(vmesh.jit(encoder)(x, src_key_padding_mask=padding), want)
