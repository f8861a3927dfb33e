"""Tensors on a real GPU. PyTorch's own kernels for it are the oracle."""

import copy
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from sharded import LINE, S0, assert_close, loop
from torch import nn

import vmesh
from vmesh import _native

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")

ONE = vmesh.Mesh(x=1, device="cuda")
DOUBLING = """func.func @main(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %y = vmesh.add %x, %x : tensor<4x6xf32>
  return %y : tensor<4x6xf32>
}"""


def randn(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


def test_a_function_runs_where_its_plain_tensors_are():
    normalise, x = vmesh.jit(vmesh.vmap(lambda row: row.softmax(0))), randn(5, 300)
    for tensor in (x, x.cpu(), x, x[:, 1:], x.T, x[1:].flatten()[1:301].view(3, 100), x[:0]):
        assert_close(normalise(tensor), tensor.softmax(1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_products(dtype):
    a, b = (torch.randint(-2, 3, (3, 64, 64), device="cuda").to(dtype) for _ in range(2))
    assert torch.equal(vmesh.jit(vmesh.vmap(lambda x, y: x.T @ y))(a, b), a.mT @ b)


def test_an_argument_is_used_where_it_lies(monkeypatch):
    double, x = vmesh.compile(DOUBLING, device="cuda"), randn(4, 6)
    with monkeypatch.context() as patched:
        patched.delattr("vmesh._compile.to_host")
        (y,) = double(x)
    assert torch.equal(torch.from_dlpack(y.to_local()), x + x)
    with pytest.raises(TypeError, match="is 4x6xf32, but got 6x4xf32"):
        double(x.view(6, 4))
    with pytest.raises(TypeError, match="is 4x6xf32, but got 4x6xi32"):
        double(x.int())


def test_a_shard_is_adopted():
    x = randn(4, 6)
    array = vmesh.ShardedArray.from_local([x], ONE, [S0], x.shape)
    assert torch.from_dlpack(array.to_local()).data_ptr() == x.data_ptr()


def test_a_call_waits_for_the_stream_that_writes_its_argument():
    double, x = vmesh.jit(lambda x: x + x), randn(1000)
    double(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert double(x.fill_(3)).eq(6).all()


def test_a_replayed_call_sees_new_values_and_a_new_seed():
    noisy, x = vmesh.jit(lambda x: (x.sum(), torch.rand_like(x).sum())), randn(1000)
    draws = set()
    for value in range(6):
        total, draw = map(float, noisy(x.fill_(value)))
        assert total == 1000 * value
        draws.add(draw)
    assert len(draws) == 6


def test_writes_reach_the_tensor():
    x = randn(7)
    want = x + 1
    assert vmesh.jit(lambda x: x.add_(1))(x) is x
    assert_close(x, want)


def test_gradients_of_a_module():
    model, x = nn.Sequential(nn.Linear(40, 64), nn.GELU(), nn.Linear(64, 3)).cuda(), randn(50, 40)
    weights = list(model.parameters())
    got, want = (
        torch.autograd.grad(f(x).square().sum(), weights) for f in (vmesh.jit(model), model)
    )
    assert_close(got, want)


def test_gradients_for_each_example():
    def gradient(x, label):
        return torch.func.grad(lambda w: F.cross_entropy(x @ w, label))(weight)

    weight, x, labels = randn(40, 10), randn(9, 40), torch.randint(10, (9,), device="cuda")
    assert_close(vmesh.jit(vmesh.vmap(gradient))(x, labels), loop(gradient, x, labels))


@pytest.mark.parametrize("mesh", [ONE, LINE], ids=repr)
def test_sharded_tensors_mix_with_plain_ones(mesh):
    x, scale = randn(5, 8), randn(8, requires_grad=True)
    sharded = vmesh.distribute(x, mesh, [S0]).requires_grad_()
    y = vmesh.jit(vmesh.vmap(lambda row: row * scale))(sharded)
    assert y.device.type == y.to_local(0).device.type == mesh.device
    assert_close(y.detach(), (x * scale).detach().to(mesh.device))
    y.sum().backward()
    assert_close(scale.grad, x.sum(0))
    assert_close(sharded.grad, scale.detach().expand(5, 8).to(mesh.device))


def test_memory_comes_from_pytorch_and_goes_back():
    assert _native.finds_pytorch()
    total, x = vmesh.jit(lambda x: (x @ x.T).sort(1)[0][:, 0]), randn(2048, 64)
    total(x)
    held = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    total(x)
    assert torch.cuda.max_memory_allocated() >= held + 2048 * 2048 * 4
    assert torch.cuda.memory_allocated() < held + 2**20


LIBRARY_CALLS = {
    "cuDNN attention": (
        lambda x: F.scaled_dot_product_attention(x, x.flip(2), x.flip(3), is_causal=True),
        (2, 4, 256, 64),
        torch.bfloat16,
    ),
    "cuDNN convolution": (
        lambda x: F.conv2d(x, x[:, :, :3, :3] / 16, padding=1),
        (32, 32, 16, 16),
        torch.bfloat16,
    ),
    "cuFFT transform": (lambda x: torch.fft.rfft(x).abs(), (5, 100), torch.float32),
    "cuSOLVER Cholesky": (
        lambda x: torch.linalg.cholesky(x @ x.mT + torch.eye(12, device=x.device)),
        (5, 12, 12),
        torch.float32,
    ),
}


@pytest.mark.parametrize("case", LIBRARY_CALLS)
def test_a_library_runs(case):
    function, shape, dtype = LIBRARY_CALLS[case]

    def run(x, pull):
        y, backward = torch.func.vjp(function, x)
        return y, *backward(pull)

    x = randn(*shape, dtype=dtype)
    pull, compiled = torch.randn_like(function(x)), vmesh.jit(run)
    for got, want in zip(compiled(x, pull), run(x.double(), pull.double()), strict=True):
        assert (got - want).norm() < (2e-2 if dtype.itemsize == 2 else 1e-4) * want.norm()
    ran = [call.ran for call in compiled.explain(x, pull).library_calls]
    assert any(case.split()[0] in each for each in ran), ran
    assert not any("generated" in each for each in ran), ran


def test_autocast():
    model, x = nn.Sequential(nn.Linear(40, 64), nn.Softmax(1)).cuda(), randn(50, 40)
    with torch.autocast("cuda", torch.bfloat16):
        assert_close(vmesh.jit(model)(x), model(x), 2e-2)


def test_eager_attention_on_a_sharded_tensor():
    x = randn(3, 2, 32, 16)
    sharded = vmesh.distribute(x, ONE, [S0])
    assert_close(*(F.scaled_dot_product_attention(y, y, y) for y in (sharded, x)))


def test_the_fallback():
    x = randn(3, 4, 4)
    with pytest.warns(vmesh.FallbackWarning):
        assert_close(vmesh.jit(vmesh.vmap(torch.linalg.svdvals))(x), torch.linalg.svdvals(x))


def test_an_op_that_has_only_a_cuda_kernel():
    @torch.library.custom_op("vmesh_test::triple", mutates_args=(), device_types="cuda")
    def triple(x: torch.Tensor) -> torch.Tensor:
        return 3 * x

    triple.register_fake(torch.empty_like)
    x = randn(3, 4)
    with warnings.catch_warnings(action="ignore"):
        assert_close(vmesh.jit(vmesh.vmap(lambda row: triple(row)))(x), 3 * x)


def test_sizes_that_vary():
    step = vmesh.jit(lambda x: x.softmax(1))
    for size in (17, 18, 19, 21, 20):
        x = randn(3, size)
        assert_close(step(vmesh.distribute(x, ONE, [S0])), x.softmax(1))
    assert len(step.recompilations) <= 2


def test_a_recurrent_module_changes_its_type():
    lstm, x = nn.LSTM(4, 4).cuda(), randn(3, 2, 4, dtype=torch.float64)
    placed = vmesh.distribute_module(copy.deepcopy(lstm), ONE).double()
    assert_close(placed(vmesh.distribute(x, ONE, [vmesh.Replicate()]))[0], lstm.double()(x)[0])
    assert torch.zeros_like(placed.weight_hh_l0, device="cpu").is_cpu


def test_a_bad_index_leaves_the_gpu_usable():
    lookup, table = vmesh.jit(F.embedding), randn(10, 4)
    with pytest.raises(vmesh.RunError, match="index 12 is out of range"):
        lookup(torch.tensor([1, 12], device="cuda"), table)
    assert_close(lookup(torch.tensor([1, 2], device="cuda"), table), table[1:3])


def test_a_program_too_large_is_refused():
    with pytest.raises(vmesh.RunError, match="GPU 0"):
        vmesh.jit(lambda x: x[:, None] * x)(randn(1 << 19))


def test_over_two_to_the_31_elements():
    x = torch.ones((1 << 31) + 5, dtype=torch.int8, device="cuda")
    x[-1] = 9
    doubled, last = vmesh.jit(lambda x: (x + x, x.argmax()))(x)
    assert torch.equal(doubled, x + x)
    assert last == len(x) - 1


def test_calls_from_several_threads():
    total = vmesh.jit(lambda x: x.sum())

    def work(value):
        return {float(total(torch.full((100,), value, device="cuda"))) for _ in range(50)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1.0, 2.0, 3.0, 4.0])) == [{100}, {200}, {300}, {400}]


def test_dtensors_and_a_clean_exit(tmp_path):
    script = f"""
import torch, torch.distributed as dist, vmesh
from torch.distributed.tensor import Shard, distribute_tensor
dist.init_process_group("nccl", "file://{tmp_path}/store", world_size=1, rank=0)
mesh = dist.init_device_mesh("cuda", (1,), mesh_dim_names=("dp",))
x, scale = torch.randn(5, 8, device="cuda"), torch.randn(8, device="cuda")
y = vmesh.jit(vmesh.vmap(lambda row: row * scale))(distribute_tensor(x, mesh, [Shard(0)]))
torch.testing.assert_close(y.full_tensor(), x * scale)
dist.destroy_process_group()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
