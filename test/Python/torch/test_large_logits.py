"""A loss over a large vocabulary, and its gradients, never hold the logits of all the tokens."""

import pytest
import torch
import torch.nn.functional as F
from sharded import assert_close

import vmesh

MESH, TOKENS, WORDS = vmesh.Mesh(x=2), 2101, 10000
LOGITS_BYTES = 2 * TOKENS * WORDS * 4


def loss(weight, hidden, labels):
    return F.cross_entropy((hidden.tanh() @ weight.T).flatten(0, 1), labels.flatten())


def arguments():
    labels = torch.randint(WORDS, (4, TOKENS))
    labels[:, ::7] = -100
    return torch.randn(WORDS, 8), torch.randn(4, TOKENS, 8), labels


def split(weight, *batch):
    rest = (vmesh.distribute(x, MESH, [vmesh.Shard(0)]) for x in batch)
    return vmesh.distribute(weight, MESH, [vmesh.Replicate()]), *rest


@pytest.mark.parametrize("step", [loss, torch.func.grad_and_value(loss, argnums=(0, 1))])
def test_the_logits_exist_a_chunk_at_a_time(step):
    given, compiled = arguments(), vmesh.jit(step)
    assert compiled.explain(*split(*given)).temporary_bytes < LOGITS_BYTES / 2
    assert_close(compiled(*split(*given)), step(*given), 1e-5)


def test_logits_that_are_wanted_take_no_loop():
    compiled = vmesh.jit(lambda weight, hidden, _: (hidden @ weight.T).softmax(-1))
    assert "vmesh.while" not in compiled.mlir("spmd", *split(*arguments()))
