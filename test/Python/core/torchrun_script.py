"""What test_torchrun.py runs in each of two processes. It prints a line for each check."""

import contextlib
import datetime
import os
import re
import signal
import sys
import threading
import time
import warnings

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
import torch.nn.functional as F
from core_modules import EXAMPLES, calling_per_row
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import vmesh

dist.init_process_group("gloo")
RANK, FOLDER = dist.get_rank(), sys.argv[1]
LINE = init_device_mesh("cpu", (2,), mesh_dim_names=("dp",))
GRID = init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp", "tp"))
lookup = vmesh.jit(vmesh.vmap(F.embedding))


def place(tensor, *placements):
    mesh = LINE if len(placements) == 1 else GRID
    return distribute_tensor(tensor.detach(), mesh, placements, src_data_rank=None)


def lookup_case(batch):
    ids, tables = torch.randint(7, (batch, 4)), torch.randn(batch, 7, 5)
    return ids, tables, torch.stack(list(map(F.embedding, ids, tables)))


def even_uneven_and_empty_shards():
    for batch in 4, 3, 1:
        ids, tables, expected = lookup_case(batch)
        out = lookup(place(ids, Shard(0)), place(tables, Shard(0)))
        assert (type(out), out.device_mesh, out.placements) == (DTensor, LINE, (Shard(0),))
        assert_close(out.to_local(), place(expected, Shard(0)).to_local(), rtol=0, atol=0)
        assert_close(out.full_tensor(), expected, rtol=0, atol=0)


def collectives_on_named_axes():
    x, w = torch.randn(3, 5), torch.randn(5, 3)
    layer = vmesh.jit(lambda x, w: (x @ w, x.softmax(1)))
    arguments = place(x, Shard(0), Shard(1)), place(w, Replicate(), Shard(0))
    assert {collective.axes for collective in layer.explain(*arguments).collectives} == {("tp",)}
    product, shares = layer(*arguments)
    assert_close(product.full_tensor(), x @ w)
    assert_close(shares.full_tensor(), x.softmax(1))
    parts = DTensor.from_local(torch.full((3,), RANK + 1.0), LINE, [Partial()])
    assert_close(vmesh.jit(torch.square)(parts).full_tensor(), torch.full((3,), 9.0))


def backward_reaches_arguments_and_a_modules_parameters():
    plain, sharded, x = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3), torch.randn(5, 4)
    sharded.weight = torch.nn.Parameter(place(plain.weight, Shard(0)))
    sharded.bias.data.copy_(plain.bias)
    rows = place(x, Shard(0)).requires_grad_()
    vmesh.jit(vmesh.vmap(lambda row: sharded(row).tanh()))(rows).full_tensor().sum().backward()
    plain(x.requires_grad_()).tanh().sum().backward()
    assert sharded.weight.grad.placements == (Shard(0),)
    assert_close(rows.grad.full_tensor(), x.grad)
    assert_close(sharded.weight.grad.full_tensor(), plain.weight.grad)
    assert_close(sharded.bias.grad, plain.bias.grad)


def an_in_place_op_updates_the_dtensor():
    x, index, source = torch.randn(3, 6), torch.randint(6, (3, 4)), torch.randn(3, 4)
    table = place(x.clone(), Shard(0))
    vmesh.jit(vmesh.vmap(lambda x, i, s: x.index_add_(0, i, s)))(table, index, source)
    assert_close(table.full_tensor(), x.scatter_add(1, index, source))


def random_values_are_those_of_threads():
    x, jitter = torch.ones(5, 40), vmesh.jit(lambda x: x + torch.rand_like(x))
    torch.manual_seed(7)
    expected = jitter(vmesh.distribute(x, vmesh.Mesh(dp=3), [vmesh.Shard(0)])).full_tensor()
    torch.manual_seed(7 + RANK)
    assert_close(jitter(place(x, Replicate())).to_local(), expected, rtol=0, atol=0)


def what_differs_by_rank_is_refused_on_both():
    rows = place(torch.ones(4), Shard(0))
    own, scale = torch.full((4,), float(RANK)), 1.0
    step = vmesh.jit(lambda x: x * scale)
    for function, message in (
        (lambda: vmesh.jit(lambda x: x + own)(rows), "own differs from process to process"),
        (lambda: vmesh.jit(torch.add)(rows, own), "an argument differs"),
        (lambda: vmesh.jit(lambda x: x.roll(RANK))(rows), "different programs"),
    ):
        with pytest.raises(vmesh.CompileError, match=message):
            function()
    for scale in (1.0, 2.0, 3.0):
        assert_close(step(rows).full_tensor(), torch.full((4,), scale))
    scale += RANK
    with pytest.raises(vmesh.CompileError, match="scale differs"):
        step(rows)


def pytorchs_own_collectives_are_refused_inside():
    def layer():
        return torch.nn.Linear(4, 4)

    x = torch.ones(2, 4)
    for function, message in (
        (lambda x: dist.all_reduce(x), "cannot run inside"),
        (lambda x: dist.barrier(), "cannot run inside"),
        (lambda x: functional.all_reduce(x, "sum", LINE), "cannot run inside"),
        (DistributedDataParallel(layer()), "DistributedDataParallel"),
    ):
        with pytest.raises(vmesh.CompileError, match=message):
            vmesh.jit(function)(x)
    time.sleep(RANK / 2)
    pending = functional.all_reduce(x + RANK, "sum", LINE)
    assert_close(vmesh.jit(torch.neg)(pending), -3 * x)


def an_optimiser_from_before_distribute_module_trains():
    layer, x = torch.nn.Linear(4, 3), torch.randn(5, 4)
    want = layer.weight.detach() - 0.1 * x.sum(0)
    optimiser = torch.optim.SGD(layer.parameters(), lr=0.1)
    vmesh.distribute_module(layer, vmesh.Mesh.from_device_mesh(LINE), {"weight": [vmesh.Shard(0)]})
    vmesh.jit(layer)(place(x, Shard(0))).full_tensor().sum().backward()
    optimiser.step()
    assert_close(layer.weight.full_tensor(), want)


def placing_takes_the_first_ranks_values():
    mesh, first = vmesh.Mesh.from_device_mesh(LINE), torch.nn.Linear(3, 2)
    torch.manual_seed(RANK)
    layer = torch.nn.Linear(3, 2)
    earlier, x = list(layer.parameters()), torch.ones(4, 3)
    vmesh.distribute_module(layer, mesh, {"weight": [vmesh.Shard(0)]})
    assert_close(layer.bias.to_local(), first.bias)
    for model in (first, vmesh.jit(layer)):
        model(x).sum().backward()
    norm = torch.nn.utils.clip_grad_norm_(earlier, 1)
    assert_close(norm.full_tensor(), torch.nn.utils.clip_grad_norm_(first.parameters(), 1))
    assert_close(layer.weight.grad.full_tensor(), first.weight.grad)
    torch.optim.SGD(earlier).zero_grad()
    assert layer.weight.grad is None
    with pytest.raises(vmesh.CompileError, match="take it from the module again"):
        vmesh.jit(torch.sin)(earlier[0])


def placing_again_and_any_dtype():
    mesh, tokens = vmesh.Mesh.from_device_mesh(LINE), torch.arange(6).view(2, 3).to(torch.uint16)
    placed = vmesh.distribute(tokens, mesh, [vmesh.Shard(0)])
    assert placed.to_local().tolist() == [tokens[RANK].tolist()]
    first, second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    second.weight, want = first.weight, first.weight.detach().clone()
    for dim, layer in enumerate((first, second)):
        vmesh.distribute_module(layer, mesh, {"weight": [vmesh.Shard(dim)]})
    assert (first.weight is second.weight, first.weight.placements) == (True, (Shard(1),))
    assert_close(vmesh.jit(torch.neg)(first.weight).full_tensor(), -want)


def shards_are_refused_inside():
    for function, argument in (
        (lambda x: distribute_tensor(x, LINE, [Shard(0)]), torch.ones(2)),
        (lambda x: x.to_local() if isinstance(x, DTensor) else x, place(torch.ones(4), Shard(0))),
    ):
        with pytest.raises(vmesh.CompileError, match=r"torchrun_script.*sees whole tensors"):
            vmesh.jit(function)(argument)


def fully_sharded(**options):
    torch.manual_seed(0)
    norm = nn.Identity() if options else nn.BatchNorm1d(6)
    model = nn.Sequential(nn.Linear(4, 6), norm, nn.Tanh(), nn.Linear(6, 3))
    fully_shard(model[0], mesh=LINE, **options)
    return fully_shard(model, mesh=LINE, **options)


def state_of(model):
    tensors = [*model.state_dict().values(), *(x.grad for x in model.parameters())]
    return [x.full_tensor() if isinstance(x, DTensor) else x for x in tensors]


def train(model, compiled, batches, is_inside):
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    forward = model if is_inside else compiled(model)

    def step(x):
        optimiser.zero_grad()
        loss = forward(x).float().square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()
        return loss.detach()

    step = compiled(step) if is_inside else step
    return [step(x) for x in batches], state_of(model)


def each_rank_brings_its_batch_to_a_fully_sharded_module():
    batches = torch.randn(2, 3, 5, 4)[RANK]
    half = {"mp_policy": MixedPrecisionPolicy(torch.bfloat16, torch.float32)}
    for is_inside, options, tolerance in ((False, {}, 1e-4), (True, {}, 1e-4), (True, half, 3e-2)):
        models = [fully_sharded(**options) for _ in range(2)]
        got, want = (
            train(model, compiled, batches, is_inside)
            for model, compiled in zip(models, (vmesh.jit, lambda x: x), strict=True)
        )
        assert_close(got, want, atol=tolerance, rtol=tolerance)
    for is_inside in (False, True):
        found = []
        for compiled in (vmesh.jit, lambda x: x):
            model = fully_sharded()
            model[0].set_force_sum_reduction_for_comms(True)
            model[0].set_gradient_divide_factor(7.0)
            found.append(train(model, compiled, batches, is_inside))
        assert_close(*found)
    forward = vmesh.jit(model)
    forward(batches[0])
    model.set_all_reduce_hook(print)
    with pytest.raises(vmesh.CompileError, match="set_all_reduce_hook"):
        forward(batches[0])
    model = fully_sharded()
    model(batches[0])
    with pytest.raises(vmesh.CompileError, match="reshard"):
        vmesh.jit(model)(batches[0])


def a_tensor_parallel_module_sees_its_shards():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(4, 6), nn.Linear(6, 4)

        def forward(self, x):
            # A softmax of this rank's columns alone.
            return x + self.down(self.up(x).softmax(-1))

    def block():
        torch.manual_seed(0)
        return parallelize_module(
            Block(), LINE, {"up": ColwiseParallel(), "down": RowwiseParallel()}
        )

    x, models = torch.randn(5, 4, requires_grad=True), [block(), block()]
    found = []
    for function, model in zip((vmesh.jit(models[0]), models[1]), models, strict=True):
        y, x.grad = function(x), None
        y.sin().sum().backward()
        found.append((y + 0, x.grad + 0, state_of(model)))
    assert_close(*found)
    assert len(vmesh.jit(models[0]).explain(x).collectives) == 1


def a_chosen_plan_keeps_its_budget_and_sends_what_it_says():
    def loss(weights, x):
        for weight in weights:
            x = (x @ weight).tanh()
        return x.square().mean()

    def step(weights, x):
        for weight, gradient in zip(weights, torch.func.grad(loss)(weights, x), strict=True):
            weight.sub_(gradient)

    mesh, budget = vmesh.Mesh.from_device_mesh(LINE), 2 * 2**20
    args = [torch.randn(128, 128) / 11 for _ in range(8)], torch.randn(1024, 128)
    compiled = vmesh.jit(step, memory=budget)
    placed = vmesh.distribute(args, mesh, compiled.choose_placements(mesh, *args))
    report, profile = compiled.explain(*placed), compiled.profile(*placed)
    step(*args)
    assert_close([x.full_tensor() for x in placed[0]], args[0])
    assert report.bytes_per_rank <= budget < vmesh.jit(step).explain(*placed).bytes_per_rank
    reported = sum(x.sent_bytes * x.count for x in report.collectives)
    assert sum(x.sent_bytes for x in profile.collectives) == reported > 0


def lengths_that_vary_share_a_program():
    function = vmesh.jit(lambda x: x.softmax(1))
    for length in range(3, 11):
        x = torch.randn(3, length)
        assert_close(function(place(x, Shard(0))).full_tensor(), x.softmax(1))
    assert len(function.recompilations) == 2
    for length in range(3, 8):
        x = torch.randn(length, 3)
        assert_close(function(place(x, Shard(0))).full_tensor(), x.softmax(1))


def a_view_of_an_argument_shares_its_shards():
    x = place(torch.ones(3, 4), Shard(0))
    vmesh.jit(lambda x: x.t()[1:3])(x).zero_()
    assert x.full_tensor().tolist() == [[1, 0, 0, 1]] * 3


def a_failure_on_one_rank_stops_both():
    ids, tables, expected = lookup_case(4)
    bad = ids.clone()
    bad[3, 0] = 99
    with pytest.raises(vmesh.RunError, match=r"torchrun_script\.py:\d+.*index 99"):
        lookup(place(bad, Shard(0)), place(tables, Shard(0)))
    assert_close(lookup(place(ids, Shard(0)), place(tables, Shard(0))).full_tensor(), expected)


def on_each_rank(body):
    """`body` makes %y of the rank's %x and its number, %rank."""
    text = f"""vmesh.mesh @mesh <dp = 2>
!whole = !vmesh.tensor<2xf32, @mesh, [shard(0)]>
!t = tensor<1xf32>
func.func @main() -> !whole {{
  %w = vmesh.arange : !whole
  %out = vmesh.local_map (%w) on @mesh[dp]
      in_placements = [[shard(0)]] out_placements = [[shard(0)]] {{
  ^bb0(%x: !t):
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %rank = comm.rank @mesh[dp] {body}
    vmesh.yield %y : !t
  }} : (!whole) -> !whole
  return %out : !whole
}}"""
    return vmesh.compile(text, mesh=vmesh.Mesh.from_device_mesh(LINE))


def a_failure_stops_a_rank_that_never_waits():
    spin = on_each_rank("""
    %id = comm.rank @mesh[dp] : tensor<i64>
    %table = vmesh.broadcast %x dims = [0] : (!t) -> tensor<1x1xf32>
    %row = vmesh.embedding %table, %id : (tensor<1x1xf32>, tensor<i64>) -> !t
    %many = arith.constant 1000000000000 : index
    %y = scf.for %i = %zero to %many step %one iter_args(%a = %row) -> !t {
      %b = vmesh.sin %a : !t
      scf.yield %b : !t
    }""")
    with pytest.raises(vmesh.RunError, match="index 1 is out of range"):
        spin()


def a_failure_leaves_replicas_equal():
    @vmesh.jit
    def step(count, ids, tables):
        rows = vmesh.vmap(F.embedding)(ids, tables)
        count.add_(1)
        return rows

    ids, tables, _ = lookup_case(4)
    ids[3, 0] = 7
    count = place(torch.zeros(3), Replicate())
    with pytest.raises(vmesh.RunError, match="index 7 is out of range"):
        step(count, place(ids, Shard(0)), place(tables, Shard(0)))
    both = [torch.empty(3), torch.empty(3)]
    dist.all_gather(both, count.to_local())
    assert both[0].tolist() == both[1].tolist() in ([0, 0, 0], [1, 1, 1])


def a_circle_of_waits_is_reported():
    circle = on_each_rank("""
    %peer = arith.subi %one, %rank : index
    %y = comm.recv from %peer on @mesh[dp] tag = 0 : !t
    comm.send %x to %peer on @mesh[dp] tag = 0 : !t""")
    waits = r"\n  rank 0 waits at <module>:13:\d+\n  rank 1 waits at <module>:13:"
    with pytest.raises(vmesh.RunError, match="deadlock.*" + waits):
        circle()


def ctrl_c_ends_the_call_on_both():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    path, mesh = EXAMPLES.parent / "test/Inputs/endless.mlir", vmesh.Mesh.from_device_mesh(LINE)
    endless = vmesh.compile(path, mesh=mesh)
    for _ in range(3):
        dist.barrier()
        # Rank 0 has no work, and waits. Its signal comes first, since rank 1's ends the call.
        threading.Timer(0.3 + 0.5 * RANK, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            endless(np.float32([0, 0, 0, 1]))
    assert endless(np.full(4, -1, np.float32))[0].full().sum() == -4


def a_rank_may_compute_for_longer_than_the_groups_timeout():
    def slow(row):
        time.sleep(0.5)
        return -row

    mesh, x = vmesh.Mesh.from_device_mesh(LINE), np.ones((16, 3), np.float32)
    text = calling_per_row(16, ranks=2)
    negate = vmesh.compile(text, custom_calls={"body": slow}, mesh=mesh, fallback="ignore")
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=3))
    (y,) = negate(x)
    dist.distributed_c10d._set_pg_timeout(dist.default_pg_timeout)
    assert (y.full() == -1).all()


def the_manuals_example():
    page = (EXAMPLES.parent / "docs/python.md").read_text()
    code = re.search(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]
    names = {}
    with contextlib.chdir(FOLDER):
        exec(code.replace('dist.init_process_group("gloo")', ""), names)
    ids, tables = names["ids"].full_tensor(), names["tables"].full_tensor()
    assert_close(names["rows"].full_tensor(), torch.stack(list(map(F.embedding, ids, tables))))
    assert names["tables"].grad.full_tensor().sum() == names["rows"].numel()


def a_call_that_one_rank_refuses_fails_on_both():
    mesh, x = vmesh.Mesh.from_device_mesh(LINE), np.arange(9, dtype=np.float32).reshape(3, 3)
    text = calling_per_row(3, ranks=2)
    negate = vmesh.compile(text, custom_calls={"body": np.negative}, mesh=mesh, fallback="ignore")
    with pytest.raises(TypeError if RANK else vmesh.RunError, match="is 3x3xf32, but got 2x3xf32"):
        negate(x[RANK:])
    assert (mesh.local_ranks, negate(x)[0].full().tolist()) == ((RANK,), (-x).tolist())


def a_checkpoint_saves_and_loads_results():
    ids, tables, expected = lookup_case(3)
    out = lookup(place(ids, Shard(0), Replicate()), place(tables, Shard(0), Shard(2)))
    assert out.placements[1] == Shard(2)
    checkpoint.save({"rows": out}, checkpoint_id=FOLDER)
    state = {"rows": place(torch.zeros_like(expected), Shard(0))}
    checkpoint.load(state, checkpoint_id=FOLDER)
    assert_close(state["rows"].full_tensor(), expected, rtol=0, atol=0)


def a_rank_that_ends_is_an_error_on_the_other():
    ids, tables, _ = lookup_case(4)
    arguments = place(ids, Shard(0)), place(tables, Shard(0))
    dist.barrier()
    if RANK == 1:
        os._exit(0)
    with pytest.raises(vmesh.RunError, match=r"(?i)connection"):
        lookup(*arguments)


warnings.simplefilter("error", vmesh.FallbackWarning)
for name in sys.argv[2:]:
    torch.manual_seed(0)
    globals()[name]()
    os.write(1, f"rank {RANK} passed {name}\n".encode())
