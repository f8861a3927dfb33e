"""Budgets, chosen placements, reports and profiles."""

import copy
import json
import pickle
import re
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
import transformers
from sharded import GRID, LINE, S0, S1, R, assert_close, loop, put, refused
from torch import nn
from torch._higher_order_ops.scan import scan
from torch.func import functional_call, grad

import vmesh

QUICK = vmesh.Hardware(latency=0)


def least_for(function, *args, **options):
    with pytest.raises(vmesh.CompileError, match="memory") as caught:
        vmesh.jit(function, memory=1, **options).explain(*args)
    return int(re.search(r"the least that would fit is (\d+)", str(caught.value))[1])


def sent(report):
    return sum(x.sent_bytes * x.count for x in report.collectives)


def tower(weights, x):
    for up, down in weights:
        x = x + F.dropout(F.gelu(x @ up), 0.25) @ down
    return x.square().mean()


def make_tower(layers=6, width=16, hidden=256, rows=1024):
    weights = [
        [torch.randn(width, hidden) / 8, torch.randn(hidden, width) / 16] for _ in range(layers)
    ]
    return weights, torch.randn(rows, width)


def test_every_budget_down_to_the_least_is_kept_with_the_same_random_bits():
    weights, x = make_tower()
    args = vmesh.distribute((weights, x), LINE, ([R], [S0]))
    results, reports = [], []
    free, least = (
        vmesh.jit(grad(tower)).explain(*args).bytes_per_rank,
        least_for(grad(tower), *args),
    )
    assert least < free / 3
    for budget in (free, (free + least) // 2, least):
        step = vmesh.jit(grad(tower), memory=budget)
        torch.manual_seed(1)
        results.append(step(*args))
        reports.append(step.explain(*args))
        assert reports[-1].bytes_per_rank <= budget
        assert_close(results[-1], results[0], 1e-6)
    assert reports[0].flops_per_rank < reports[1].flops_per_rank < reports[2].flops_per_rank
    assert reports[1].flops_per_rank < 1.34 * reports[0].flops_per_rank


def test_a_refusal_names_the_line_and_the_largest_tensors():
    def widen(table, x):
        return (x @ table["wide"]).sort(0)[0].sum(1).cumsum(0)

    with refused(r"least that would fit.*largest.*table\['wide'\]"):
        vmesh.jit(widen, memory=1000)({"wide": torch.ones(64, 512)}, torch.ones(8, 64))  # here


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"memory": 0}, ValueError),
        ({"memory": "2 GiB"}, TypeError),
        ({"memory": float("nan")}, ValueError),
        ({"hardware": "abacus"}, ValueError),
        ({"hardware": 3}, TypeError),
    ],
)
def test_bad_options(options, error):
    with pytest.raises(error, match=next(iter(options))):
        vmesh.jit(torch.sin, **options)


def test_gathered_weights_are_dropped_and_gathered_again():
    def loss(weights, x):
        for weight in weights:
            x = (x @ weight).tanh()
        return x.sum()

    def step(weights, x):
        for weight, gradient in zip(weights, grad(loss)(weights, x), strict=True):
            weight.sub_(1e-3 * gradient)

    weights, x = [torch.randn(128, 128) / 12 for _ in range(12)], torch.randn(1024, 128)
    args = vmesh.distribute((weights, x), LINE, [S0])
    slow = vmesh.Hardware(flops=1e9)
    free = vmesh.jit(step, hardware=slow).explain(*args)
    compiled = vmesh.jit(step, memory=free.bytes_per_rank - 6 * 128 * 128 * 4, hardware=slow)
    tight = compiled.explain(*args)
    assert any("dropped" in each.reason for each in tight.collectives)
    assert sent(free) < sent(tight) <= 1.5 * sent(free)
    assert tight.flops_per_rank < 1.02 * free.flops_per_rank
    compiled(*args)
    step(weights, x)
    assert_close(args[0], weights)


def test_a_vmap_gets_chunks():
    def spread(row):
        return (row[:, None] - row).abs().sort(1)[0][:, 1:3].sum()

    x = torch.randn(96, 64)
    step = vmesh.jit(vmesh.vmap(spread), memory=300_000)
    assert step.explain(put(x, S0)).bytes_per_rank <= 300_000
    assert "vmesh.while" in step.mlir("spmd", put(x, S0))
    assert_close(step(put(x, S0)), loop(spread, x))


def test_a_budget_for_the_largest_batch_serves_smaller_ones():
    def loss(weights, x):
        for weight in weights:
            x = (x @ weight).tanh()
        return x.square().mean()

    weights = [torch.randn(32, 32) / 6 for _ in range(5)]
    placed = vmesh.distribute(weights, LINE, [R])
    least = least_for(grad(loss), placed, put(torch.zeros(2101, 32), S0))
    step = vmesh.jit(grad(loss), memory=int(1.02 * least))
    for rows in (2101, 2000, 2070, 1500):
        x = torch.randn(rows, 32)
        assert_close(step(placed, put(x, S0)), grad(loss)(weights, x))


def test_a_scan_computes_its_turns_again():
    def layer(x, weights):
        x = x + F.gelu(x @ weights[0]) @ weights[1]
        return x, x.mean()

    def scanned(weights, x):
        x, means = scan(layer, x, weights)
        return x.square().mean() + means.sum()

    def unrolled(weights, x):
        total = 0
        for pair in zip(*weights, strict=True):
            x, mean = layer(x, pair)
            total = total + mean
        return x.square().mean() + total

    weights, x = (torch.randn(9, 8, 96) / 4, torch.randn(9, 96, 8) / 16), torch.randn(1001, 8)
    args = vmesh.distribute((weights, x), LINE, ([R], [S0]))
    budget = vmesh.jit(grad(scanned)).explain(*args).bytes_per_rank // 3
    step = vmesh.jit(grad(scanned), memory=budget)
    assert step.explain(*args).bytes_per_rank <= budget
    assert_close(step(*args), grad(unrolled)(weights, x))


def test_placements_chosen_for_the_least_budget_keep_it():
    args = make_tower(layers=3, rows=202)
    with pytest.raises(vmesh.CompileError) as caught:
        vmesh.jit(grad(tower), memory=1).choose_placements(GRID, *args)
    least = int(re.search(r"the least that would fit is (\d+)", str(caught.value))[1])
    step = vmesh.jit(grad(tower), memory=least)
    placed = vmesh.distribute(args, GRID, step.choose_placements(GRID, *args))
    assert step.explain(*placed).bytes_per_rank <= least


def test_a_backward_outside_keeps_the_budget():
    weights, x = make_tower()
    model = nn.Sequential(
        *(nn.Sequential(nn.Linear(16, 256), nn.GELU(), nn.Linear(256, 16)) for _ in weights)
    )
    twin = copy.deepcopy(model)
    vmesh.jit(model, memory=5 * 2**20)(x).square().sum().backward()
    twin(x).square().sum().backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in twin.parameters()], 1e-3)


def small_llama(private):
    sizes = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=4, num_key_value_heads=2, use_cache=False
    )
    model = transformers.LlamaForCausalLM(config)

    def loss(weights, ids):
        return functional_call(model, weights, (ids,), {"labels": ids}).loss

    def clipped(weights, row):
        parts = grad(loss)(weights, row[None])
        norm = sum(part.square().sum() for part in parts.values()).sqrt()
        return {name: part / norm.clamp(min=1) for name, part in parts.items()}

    def step(weights, means, ids, mapped=vmesh.vmap):
        if private:
            each = mapped(lambda row: clipped(weights, row))(ids)
            gradients = {name: x.sum(0) for name, x in each.items()}
        else:
            gradients = grad(loss)(weights, ids)
        for name, weight in weights.items():
            weight.sub_(means[name].lerp_(gradients[name], 0.5))

    weights = {name: x.detach().clone() for name, x in model.named_parameters()}
    return step, (
        weights,
        {name: torch.zeros_like(x) for name, x in weights.items()},
        torch.randint(96, (8, 48)),
    )


@pytest.mark.parametrize(("mesh", "private"), [(GRID, False), (LINE, False), (GRID, True)])
def test_a_chosen_plan_runs_as_it_was_reported(mesh, private):
    step, args = small_llama(private)
    whole = vmesh.jit(step).explain(*args).bytes_per_rank
    compiled = vmesh.jit(step, memory=whole // 4, hardware=QUICK)
    placements = compiled.choose_placements(mesh, *args)
    assert pickle.loads(pickle.dumps(placements)) == placements
    placed = vmesh.distribute(args, mesh, placements)
    report, profile = compiled.explain(*placed), compiled.profile(*placed)
    step(*args, mapped=lambda function: lambda rows: loop(function, rows))
    assert_close(placed, args)
    assert {name: list(x.placements) for name, x in placed[0].items()} == placements[0]
    assert report.bytes_per_rank <= whole // 4
    assert len(str(report).splitlines()) <= 120
    assert "weights['model.layers.*.mlp.up_proj.weight'] (2 of them)" in str(report)
    # Those of a message to itself go nowhere.
    to_self = sum(x.sent_bytes * x.count for x in report.collectives if x.kind == "send")
    assert sent(report) - to_self <= sum(x.sent_bytes for x in profile.collectives) <= sent(report)
    assert sum(x.count for x in profile.collectives) == sum(x.count for x in report.collectives)


@pytest.mark.parametrize(("slow", "quick"), ["ab", "ba"])
def test_the_slower_link_carries_less(slow, quick):
    def forward(x, up, down):
        return (x @ up).relu() @ down

    with torch.device("meta"):
        args = torch.empty(4, 4096), torch.empty(4096, 65536), torch.empty(65536, 4096)
    mesh, hardware = vmesh.Mesh(a=4, b=4), vmesh.Hardware("h100", bandwidth={slow: 1e8})
    step = vmesh.jit(forward, out_placements=[R, R], hardware=hardware)
    report = step.explain(*vmesh.distribute(args, mesh, step.choose_placements(mesh, *args)))
    along = {axis: sum(x.sent_bytes for x in report.collectives if axis in x.axes) for axis in "ab"}
    assert along[slow] < along[quick] / 2


def test_a_plan_needs_no_memory_and_no_ranks():
    mesh = vmesh.Mesh(dp=512, tp=8)
    with torch.device("meta"):
        table, x = torch.empty(2**20, 2**20), torch.empty(2**12, 2**20)
    table, x = vmesh.distribute((table, x), mesh, ([R, S1], [S0, R]))
    report = vmesh.jit(torch.matmul).explain(x, table)
    assert (report.collectives, report.flops_per_rank) == ([], 2 * 2**52 // 4096)
    assert "zeros" in repr(table)
    assert vmesh.distribute(torch.empty(5, 3, device="meta"), LINE, [S0]).add_(1).sum().item() == 15


def test_placements_that_do_not_match_name_the_path():
    tree = {"layers": [torch.ones(4), torch.ones(4)]}
    for placements, path in (
        ({"layers": [[S0]]}, "[1]"),
        ({"layers": [S0], "head": [R]}, "['head']"),
    ):
        with refused(re.escape(path)):
            vmesh.distribute(tree, LINE, placements)  # here


def test_a_collective_in_a_loop_is_counted_and_a_name_stays_text():
    def rows(weights, x):
        return vmesh.vmap(lambda row: (row @ weights["<b>\n"]).tanh().sum(), chunk_size=2)(x)

    args = {"<b>\n": put(torch.randn(8, 4), S0)}, put(torch.randn(6, 8), S1)
    report = vmesh.jit(rows).explain(*args)
    assert [x.count for x in report.collectives] == [3]
    assert "&lt;b&gt;" in report.html
    assert "<b>\\n" not in report.html


def test_a_profile_has_each_line_and_a_trace(tmp_path):
    def function(x):
        y = x @ x.T
        return y.sort(1)[0].sum(0).exp()

    x = torch.randn(512, 64) / 100
    profile = vmesh.jit(function).profile(put(x, S0))
    assert_close(profile.result, function(x), 1e-3)
    line = function.__code__.co_firstlineno + 1
    assert any(
        f"test_planning.py:{line}:" in x.location and x.predicted_seconds > 0 for x in profile.lines
    )
    assert 0 < profile.accounted_seconds <= profile.seconds
    assert "on [x]" in str(profile)
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len({x["tid"] for x in events if x["ph"] == "X"}) == 4


MEASURE = """
import torch, vmesh
from torch.func import grad

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096

def loss(weights, x):
    for up, down in weights:
        x = x + torch.nn.functional.gelu(x @ up) @ down
    return x.square().mean()

mesh, shapes = vmesh.Mesh(dp=2), [[(32, 1024), (1024, 32)]] * 6
for rows in (512, 16384):
    weights = [[torch.randn(shape) / 32 for shape in pair] for pair in shapes]
    placements = [vmesh.Replicate()], [vmesh.Shard(0)]
    args = vmesh.distribute((weights, torch.randn(rows, 32)), mesh, placements)
    step = vmesh.jit(grad(loss), memory=200 * 2**20)
    step.mlir("spmd", *args)
    before = resident()
    result = step(*args)
print((resident() - before) / 2, step.explain(*args).bytes_per_rank)
"""


def test_a_rank_holds_what_the_plan_says():
    output = subprocess.run(
        [sys.executable, "-c", MEASURE], capture_output=True, text=True, check=True
    )
    measured, planned = map(float, output.stdout.split())
    assert 0.9 * planned <= measured <= min(1.1 * planned, 200 * 2**20)
