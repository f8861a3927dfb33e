"""The examples that use PyTorch, and the code in the README and the guide."""

import copy
import os
import re
import runpy
import types

import pytest
import torch
import torch.nn.functional as F
from sharded import GRID, ROOT, S0, R, assert_close, put

import vmesh


def example(name):
    return types.SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))


def test_embedding_tables():
    errors = example("embedding_tables").main()
    assert errors[-1] < errors[0] / 20


def test_ensemble():
    assert example("ensemble").main() > 0.9


def test_dp_sgd():
    losses = example("dp_sgd").main(["--tiny", "--steps=10"])
    assert losses[-1] < losses[0] - 0.2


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


@pytest.mark.parametrize("page", ["README.md", "docs/pytorch.md"])
def test_the_code_in_the_docs(page):
    """A page's blocks run in order, and check themselves."""
    text = (ROOT / page).read_text()
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks
    names = {"__name__": "page"}
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], ROOT / page, "exec"), names)
