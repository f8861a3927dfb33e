"""The examples that use PyTorch, and the code in the README and the guide."""

import copy
import itertools
import os
import re
import runpy
import types

import pytest
import tokenizers
import torch
import torch.nn.functional as F
import transformers
from sharded import GRID, ROOT, S0, R, assert_close, put

import vmesh


def example(name):
    return types.SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))


def test_embedding_tables():
    errors = example("embedding_tables").main()
    assert errors[-1] < errors[0] / 20


def test_ensemble():
    assert example("ensemble").main() > 0.9


def test_plan_llama(tmp_path):
    report = example("plan_llama").main(["--layers=4", "--gib=2", f"--html={tmp_path}/plan.html"])
    assert report.bytes_per_rank <= 2 * 2**30
    assert len(str(report).splitlines()) <= 120
    assert "q_proj" in (tmp_path / "plan.html").read_text()


def test_dp_sgd():
    losses = example("dp_sgd").main(["--tiny", "--steps=10"])
    assert losses[-1] < losses[0] - 0.2


@pytest.fixture
def small_model(tmp_path):
    """A folder with a random Llama, and a tokenizer of words."""
    words = sorted({"<end>", *" ".join(example("private_finetune").NOTES).split()})
    vocabulary = tokenizers.models.WordLevel({x: n for n, x in enumerate(words)}, "<end>")
    tokenizer = tokenizers.Tokenizer(vocabulary)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    folder = tmp_path / "model"
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>"
    ).save_pretrained(folder)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=len(words), **sizes)
    ).save_pretrained(folder)
    return str(folder)


def eager_private_losses(script, arguments):
    """Each text by itself, with no padding, in PyTorch alone."""
    options = script.parse(arguments)
    torch.manual_seed(options.seed)
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(options.model),
        script.load_model(options),
    )
    weights = [x for x in model.train().parameters() if x.requires_grad]
    optimiser, sampler = (
        torch.optim.AdamW(weights, options.rate),
        torch.Generator().manual_seed(options.seed),
    )
    for _ in range(options.steps):
        is_taken = torch.rand(len(script.NOTES), generator=sampler) < options.batch / len(
            script.NOTES
        )
        losses, totals = [], list(map(torch.zeros_like, weights))
        for text in itertools.compress(script.NOTES, is_taken):
            ids = tokenizer(text, return_tensors="pt")["input_ids"]
            losses.append(model(ids, labels=ids).loss)
            parts = torch.autograd.grad(losses[-1], weights)
            scale = min(options.clip / (torch.nn.utils.get_total_norm(parts).item() + 1e-6), 1)
            totals = [x + scale * y for x, y in zip(totals, parts, strict=True)]
        for weight, total in zip(weights, totals, strict=True):
            weight.grad = total / options.batch
        optimiser.step()
        yield torch.stack(losses).mean().item() if losses else None


needs_download = pytest.mark.skipif(
    not os.environ.get("VMESH_TEST_PRETRAINED"), reason="set VMESH_TEST_PRETRAINED=1 to download it"
)


@pytest.mark.parametrize("tiny", [True, pytest.param(False, marks=needs_download)])
def test_per_example_gradients_of_gpt2(tiny):
    dp_sgd = example("dp_sgd")
    model, ids = dp_sgd.load(tiny)
    # In f32, PyTorch's log_softmax over 50,257 words puts errors of 1e-3 into these gradients. The
    # model's own loss is in f32 whatever its weights are.
    exact = copy.deepcopy(model.eval()).double()
    plain = dict(exact.named_parameters())
    vmesh.distribute_module(model, GRID, dp_sgd.TENSOR_PARALLEL)
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    loss, batch = dp_sgd.loss_of(model), put(ids[:3], S0, R)

    function = vmesh.jit(vmesh.vmap(torch.func.grad(loss), in_dims=(None, 0)))
    gradients = function(weights, batch)
    report = function.explain(weights, batch)
    assert not report.fallbacks
    assert all(collective.axes == ("tp",) for collective in report.collectives)
    losses = (F.cross_entropy(exact(row[None]).logits[0, :-1], row[1:]) for row in ids[:3])
    wanted = [torch.autograd.grad(each, list(plain.values())) for each in losses]
    for name, *rows in zip(plain, *wanted, strict=True):
        assert_close(gradients.pop(name), torch.stack(rows).float(), 2e-4)


@pytest.mark.parametrize("tiny", [True, pytest.param(False, marks=needs_download)])
def test_the_private_fine_tune_follows_pytorch_and_resumes_on_another_mesh(
    tiny, small_model, tmp_path, capsys
):
    script = example("private_finetune")
    arguments = [f"--out={tmp_path / 'run'}", "--seed=1", "--noise=0", "--batch=2.5"]
    arguments += [f"--model={small_model}", "--rate=0.05", "--clip=0.01"] if tiny else []
    want = list(eager_private_losses(script, [*arguments, "--steps=20"]))
    got = script.main([*arguments, "--steps=10"])
    got += script.main([*arguments, "--steps=20", "--resume", "--dp=1", "--tp=2"])
    assert None in want
    assert got == [x and pytest.approx(x, rel=1e-4 if tiny else 2e-3) for x in want]
    assert "epsilon is inf" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["README.md", "docs/pytorch.md", "docs/planning.md"])
def test_the_code_in_the_docs(page):
    """A page's blocks run in order, and check themselves."""
    text = (ROOT / page).read_text()
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks
    names = {"__name__": "page"}
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], ROOT / page, "exec"), names)
