"""The programs in examples/, on meshes that give even, uneven and empty shards."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

from programs import ROOT, example
from vmesh import _tools

MESHES = [(2, 2), (1, 1), (4, 3), (1, 7)]
# A local_map is written for one size of its axis.
TP_IS_3 = [(2, 3), (1, 3), (4, 3)]
MOVES_DATA = r"\bcomm\.(all_reduce|all_gather|reduce_scatter|all_to_all|broadcast|permute|send)\b"
_rng = np.random.default_rng(0)


def floats(*shape):
    return _rng.standard_normal(shape, np.float32)


@dataclass
class Example:
    inputs: list
    expected: Callable | None = None  # Global inputs to global results.
    judge: Callable | None = None  # For random results, which have no single right value.
    num_results: int = 1
    collectives: int = 0  # The most that it may take.
    fallback: str = ""  # The callee that it must warn of.
    meshes: list = field(default_factory=lambda: MESHES)

    def run(self, text, *flags):
        """Runs some form of the program, and checks its results."""
        run = _tools.run(text, self.inputs, self.num_results, *flags)
        if self.judge:
            self.judge(*run.results)
            return run
        for got, want in zip(run.results, self.expected(*self.inputs), strict=True):
            np.testing.assert_allclose(got, want, rtol=2e-4, atol=2e-4, strict=True)
        return run


def index_add(x, index, source):
    out = x.copy()
    np.add.at(out, (np.arange(len(x))[:, None], index), 2 * source)
    return [out]


def judge_init(normal, uniform, kaiming, constant):
    bound = np.sqrt(6 / 200)
    assert all(w.shape == (300, 200) for w in (normal, uniform, kaiming, constant))
    assert abs(normal.mean() - 1.5) < 0.02
    assert abs(normal.std() - 0.8) < 0.02
    assert abs((abs(normal - 1.5) < 0.8).mean() - 0.6827) < 0.01
    assert 0 <= uniform.min() < 0.01
    assert 1.19 < uniform.max() <= np.float32(1.2)
    assert 0.99 * bound < abs(kaiming).max() < 1.0001 * bound
    assert abs(np.corrcoef(uniform.ravel(), kaiming.ravel())[0, 1]) < 0.02, "streams are correlated"
    assert len(np.unique(uniform)) > 0.95 * uniform.size, "values repeat"
    assert (constant == np.float32(2.4)).all()


def judge_dropout(different, same):
    for out in (different, same):
        assert np.allclose(out[out != 0], 1 / 0.75)
        assert abs((out == 0).mean() - 0.25) < 0.03
    assert len(np.unique(different, axis=0)) == 6, "examples share a mask under `different`"
    assert len(np.unique(same, axis=0)) == 1, "examples differ under `same`"


def attention(q, k, v):
    weights = np.exp(q @ k.transpose(0, 2, 1) / 4)
    return [weights / weights.sum(2, keepdims=True) @ v]


EXAMPLES = {
    "embedding": Example(
        [_rng.integers(0, 100, (6, 16)), floats(6, 100, 32)],
        lambda ids, tables: [tables[np.arange(6)[:, None], ids]],
    ),
    "one_hot": Example(
        [_rng.integers(0, 7, (10, 6))],
        lambda labels: [np.eye(7, dtype=np.int64)[labels].transpose(0, 2, 1)],
    ),
    "positions": Example([_rng.integers(0, 100, (6, 10))], lambda x: [x + np.arange(10)]),
    # The offset defeats a variance taken as mean(x * x) - mean(x) ** 2.
    "var_mean": Example(
        [floats(6, 10) + 200], lambda x: [x.var(1, ddof=1), x.mean(1)], num_results=2, collectives=2
    ),
    "fallback": Example(
        [floats(6, 4, 10)], lambda x: [x.var(2), x.mean(2)], num_results=2, fallback="moments"
    ),
    "index_add": Example(
        [floats(6, 9, 4), _rng.integers(0, 9, (6, 12)), floats(6, 12, 4)], index_add
    ),
    "init": Example([], judge=judge_init, num_results=4),
    "dropout": Example([np.ones((6, 4000), np.float32)], judge=judge_dropout, num_results=2),
    "mlp": Example(
        [floats(6, 5, 24), floats(24, 70) / 5, floats(70, 24)],
        lambda x, w1, w2: [np.tanh(x @ w1) @ w2],
        collectives=1,
    ),
    "ring": Example(
        [floats(6, 12)], lambda x: [np.roll(x, 4, axis=1)], collectives=1, meshes=TP_IS_3
    ),
    "ring_attention": Example(
        [floats(6, 12, 16) for _ in "qkv"], attention, collectives=2, meshes=TP_IS_3
    ),
    "pipeline": Example(
        [floats(4, 6, 16), floats(3, 16, 16) / 4],
        lambda x, w: [np.tanh(np.tanh(np.tanh(x @ w[0]) @ w[1]) @ w[2])],
        collectives=2,
        meshes=TP_IS_3,
    ),
}


def same_bits(these, those):
    return all(np.array_equal(a, b) for a, b in zip(these.results, those.results, strict=True))


def test_every_example_is_checked():
    assert {path.stem for path in (ROOT / "examples").glob("*.mlir")} == set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_results(name, target):
    case = EXAMPLES[name]
    runs = {mesh: case.run(example(name, mesh), *target) for mesh in case.meshes}
    # The interpreter loops over every vmap, so a fallback is nothing to warn of there.
    if "reference" not in target:
        for run in runs.values():
            assert case.fallback in run.stderr
            assert ("fallback" in run.stderr) == bool(case.fallback)
    if case.judge:
        first = runs[MESHES[0]]
        assert [mesh for mesh, run in runs.items() if not same_bits(first, run)] == []
        assert not same_bits(first, case.run(example(name, MESHES[-1]), *target, "--seed", "7"))


@pytest.mark.parametrize(
    ("name", "mesh"),
    [(name, mesh) for name, case in EXAMPLES.items() for mesh in case.meshes],
    ids=str,
)
def test_one_ranks_program(name, mesh):
    case = EXAMPLES[name]
    spmd = _tools.opt(example(name, mesh), "--vmesh-to-spmd")
    assert not re.search(r"vmesh\.(vmap|redistribute)\b", spmd)
    moves = re.findall(MOVES_DATA, spmd)
    assert len(moves) <= case.collectives
    if case.collectives and mesh[1] > 1:
        assert moves, "the ranks must exchange data"
    case.run(spmd)


@pytest.mark.parametrize(
    "flags",
    [
        "--vmesh-eliminate-vmap",
        "--vmesh-eliminate-vmap --vmesh-propagate-sharding",
        "--vmesh-to-cpu",
    ],
)
@pytest.mark.parametrize("name", ["index_add", "fallback", "dropout", "mlp"])
def test_every_stage_runs(name, flags):
    EXAMPLES[name].run(_tools.opt(example(name, (4, 3)), *flags.split()))


def test_unmarked_factory_is_refused_with_the_fix(target):
    case = EXAMPLES["positions"]
    text = example("positions").replace(" {implicit_replication}", "")
    with pytest.raises(_tools.ToolError) as refusal:
        case.run(text, *target)
    assert refusal.value.status == 1
    for part in (
        "p.mlir:10:",
        "p.mlir:9:",
        "implicit_replication",
    ):  # The add, the arange, the fix.
        assert part in refusal.value.stderr
    case.run(text, *target, "--implicit-replication")


def test_explain_and_repeat():
    run = EXAMPLES["mlp"].run(example("mlp"), "--explain", "--repeat", "3")
    assert "Collectives: 1" in run.stdout.splitlines()
    assert re.search(r"^median [\d.]+ ms, least [\d.]+ ms, over 3 calls$", run.stdout, re.MULTILINE)


def test_results_are_printed_if_there_is_no_output():
    x = np.full((6, 10), 4200)
    printed = _tools.run(example("positions"), [x], 0).stdout
    assert re.findall(r"\b420\d\b", printed) == [str(n) for n in (x + np.arange(10)).ravel()]
