"""PyTorch's programs on emulated GPUs, with eager PyTorch on the CPU as the oracle."""

import copy
import itertools
import re

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, R, assert_close, whole
from torch import nn
from torch.func import grad, vjp
from torch.utils import _pytree as pytree

import vmesh
from vmesh import _native

HALF = torch.bfloat16
_names = itertools.count()


def emulated(ranks):
    """With a new axis, so that its ranks start afresh and read the environment."""
    mesh = vmesh.Mesh(**{f"x{next(_names)}": ranks}, device="cuda-emulated")
    try:
        vmesh.distribute(torch.zeros(1), mesh, [R])
    except vmesh.RunError as error:
        if "install the CUDA toolkit" not in str(error):
            raise
        pytest.skip("vmesh was built without the CUDA toolkit")
    return mesh


@pytest.fixture(params=["stand-ins", "generated code"])
def libraries(request, monkeypatch):
    """What a report must say of each call of a library."""
    if request.param == "stand-ins":
        return lambda call: call.ran == f"{call.library}'s stand-in"
    monkeypatch.setenv("VMESH_CUDA_WITHOUT", "cudnn, cuFFT,cusolver,cublaslt")
    return lambda call: call.ran.startswith("generated code, since VMESH_CUDA_WITHOUT")


def widen(tree):
    def wide(x):
        return x.to(torch.complex128 if x.is_complex() else torch.float64)

    is_inexact = lambda x: torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())  # noqa: E731
    return pytree.tree_map_only(is_inexact, wide, whole(tree))


def check(libraries, function, args, ops, tolerance=1e-4, placement=S0, ranks=2):
    placed, step = vmesh.distribute(args, emulated(ranks), [placement]), vmesh.jit(function)
    assert all(call.ran is None for call in step.explain(*placed).library_calls)
    want = function(*widen(args))
    # The third call replays a graph.
    for _ in range(3 if ranks == 1 else 1):
        got = widen(step(*placed))
    for x, y in zip(pytree.tree_leaves(got), pytree.tree_leaves(want), strict=True):
        torch.testing.assert_close(x, y, rtol=0, atol=tolerance * max(float(y.abs().max()), 1e-30))
    report = step.explain(*placed)
    assert {call.op for call in report.library_calls} == set(ops)
    assert all(libraries(call) and call.ran in str(report) for call in report.library_calls[:7])


def with_gradients(function):
    def both(pull, *args):
        result, back = vjp(function, *args)
        return result, back(pull)

    return both


@pytest.mark.parametrize("kind", ["causal", "grouped", "masked", "forward", "tiny gradients"])
def test_attention(libraries, kind):
    query, pull = torch.randn(2, 2, 4, 17, 8, dtype=HALF)
    key, value = torch.randn(2, 2, 2 if kind == "grouped" else 4, 20, 8, dtype=HALF)
    mask = (torch.rand(2, 1, 17, 20) < 0.5).index_fill(2, torch.tensor(3), False)

    def run(pull, mask, *qkv):
        def attend(*qkv):
            given = {"attn_mask": mask} if kind == "masked" else {"is_causal": True}
            return F.scaled_dot_product_attention(*qkv, **given, enable_gqa=True)

        return attend(*qkv) if kind == "forward" else with_gradients(attend)(pull, *qkv)

    pull = pull * 1e-25 if kind == "tiny gradients" else pull.index_fill(2, torch.tensor(5), 0)
    ops = ["attention"] if kind == "forward" else ["attention", "attention_grad"]
    check(libraries, run, (pull, mask, query, key, value), ops, 2e-2)


def test_attention_with_its_backward_outside(libraries):
    qkv, mesh = torch.randn(3, 2, 2, 16, 8, dtype=HALF), emulated(1)
    attend = lambda qkv: F.scaled_dot_product_attention(*qkv, is_causal=True)  # noqa: E731
    placed, wide = vmesh.distribute(qkv, mesh, [R]).requires_grad_(), qkv.double().requires_grad_()
    vmesh.jit(attend)(placed).square().sum().backward()
    attend(wide).square().sum().backward()
    assert_close(widen(placed.grad), wide.grad, 5e-2)


def test_long_attention_needs_little_memory():
    def loss(*qkv):
        return F.scaled_dot_product_attention(*qkv, is_causal=True).float().square().sum()

    step = vmesh.jit(grad(loss, argnums=(0, 1, 2)))
    for dtype in (HALF, torch.float32):
        qkv = [torch.empty(1, 8, 4096, 64, dtype=dtype, device="meta") for _ in range(3)]
        report = step.explain(*vmesh.distribute(qkv, emulated(1), [R]))
        assert report.temporary_bytes <= 128 * 2**20
        assert len(report.library_calls) == (2 if dtype is HALF else 0)


@pytest.mark.parametrize(
    ("convolve", "image", "weight", "dtype", "options"),
    [
        (F.conv2d, (4, 12, 13, 12), (16, 6, 3, 2), HALF, {"groups": 2, "padding": (2, 1)}),
        (
            F.conv2d,
            (2, 16, 19, 18),
            (16, 16, 3, 3),
            torch.float32,
            {"stride": (2, 3), "padding": 1},
        ),
        (F.conv1d, (2, 16, 101), (16, 16, 3), torch.float32, {"dilation": 2}),
        (F.conv3d, (2, 8, 6, 7, 6), (8, 8, 2, 3, 2), torch.float16, {}),
    ],
)
def test_convolutions(libraries, convolve, image, weight, dtype, options):
    x, w = torch.randn(image, dtype=dtype), torch.randn(weight, dtype=dtype)
    pull = torch.randn_like(convolve(x, w, **options))
    run = with_gradients(lambda x, w: convolve(x, w, **options))
    ops = ["convolution", "convolution_input_grad", "convolution_weight_grad"]
    check(libraries, run, (pull, x, w), ops, 1e-2 if x.itemsize == 2 else 1e-5, R, ranks=1)


def test_fourier_transforms(libraries):
    def run(x):
        spectrum = torch.fft.rfft(x, 30, dim=1)
        return spectrum, torch.fft.irfft(spectrum, dim=1), torch.fft.ifft(x), torch.fft.fft2(x)

    check(libraries, run, (torch.randn(3, 20, 17),), ["fft"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_factorisations(libraries, dtype):
    def run(a, b):
        factor = torch.linalg.cholesky(a @ a.mT + torch.eye(6))
        lower = torch.linalg.solve_triangular(factor, b, upper=False)
        upper = torch.linalg.solve_triangular(a, b, upper=True, unitriangular=True)
        return (
            factor,
            lower,
            upper,
            *map(torch.linalg.lu_factor, (a, b)),
            *map(torch.linalg.qr, (b, b.mT)),
        )

    args = torch.randn(3, 6, 6, dtype=dtype), torch.randn(3, 6, 4, dtype=dtype)
    check(libraries, run, args, ["cholesky", "lu", "qr", "triangular_solve"])


def test_cholesky_names_the_minor_that_fails(libraries):
    a = torch.eye(5).repeat(3, 1, 1)
    a[1, 2, 2], a[2, 0, 0] = -1, 0
    check(libraries, lambda a: torch.linalg.cholesky_ex(a).info, (a,), ["cholesky"], 0)


@pytest.mark.parametrize("form", ["tanh", "none"])
@pytest.mark.parametrize("dtype", [HALF, torch.float32])
def test_a_bias_and_only_the_tanh_gelu_go_into_the_product(libraries, form, dtype):
    def run(x, w, v, b):
        return F.gelu(F.linear(x, w, b), approximate=form), torch.addmm(b, x[0], v)

    args = [torch.randn(shape, dtype=dtype) / 2 for shape in ((2, 16, 16), (24, 16), (16, 24), 24)]
    check(libraries, run, args, ["linear"], 1e-2 if dtype is HALF else 1e-6, R, ranks=1)


def test_a_matrix_for_each_example_is_not_copied_for_each():
    def loss(experts, x, picks):
        return vmesh.vmap(lambda row, pick: row @ experts[pick])(x, picks).square().sum()

    def plain(experts, x, picks):
        return torch.einsum("ni,nio->no", x, experts[picks]).square().sum()

    args = torch.randn(4, 24, 20), torch.randn(70, 24), torch.tensor([0, 3, 3, 3, 2] * 14)
    step, placed = vmesh.jit(grad(loss, argnums=(0, 1))), vmesh.distribute(args, emulated(1), [R])
    assert_close(step(*placed), grad(plain, argnums=(0, 1))(*args), 1e-3)
    assert step.explain(*placed).temporary_bytes < 70 * 24 * 20 * 4 / 2


def count_host_bytes():
    found = re.findall(r"bytes copied to [\w ]+: (\d+)", _native.emulator_counters())
    return sum(map(int, found))


def test_a_repeated_training_step_stays_on_the_devices():
    mesh, model = emulated(2), nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Linear(8, 3))
    twin, batch = copy.deepcopy(model), (torch.randn(5, 6), torch.randint(3, (5,)))
    vmesh.distribute_module(model, mesh)

    def make_step(model):
        optimiser = torch.optim.AdamW(model.parameters())

        def step(x, labels):
            optimiser.zero_grad()
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            return loss.detach()

        return step

    step, eager = vmesh.jit(make_step(model)), make_step(twin)
    placed = vmesh.distribute(batch, mesh, [S0])
    for _ in range(5):
        before, loss = count_host_bytes(), step(*placed)
        moved = count_host_bytes() - before
        assert_close(loss, eager(*batch))
    # A rank resets three words of its status, and reads all four.
    assert moved == 2 * (24 + 32)

    before, kept = count_host_bytes(), placed[0]._storage.array.copy()
    assert count_host_bytes() == before
    assert torch.equal(torch.from_dlpack(kept.full()), batch[0])


def test_tf32_follows_pytorch():
    x = vmesh.distribute(torch.full((16, 16), 1 + 2.0**-12), emulated(1), [R])
    square = vmesh.jit(lambda x: x @ x)
    assert whole(square(x))[0, 0] > 16
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        assert whole(square(x))[0, 0] == 16
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def test_atomics_follow_pytorch_where_no_ranks_must_agree():
    def is_atomic(ranks, placement):
        args = torch.ones(2, 40, dtype=torch.int64), torch.ones(2, 40)
        placed = vmesh.distribute(args, emulated(ranks), [placement])
        step = vmesh.jit(vmesh.vmap(lambda ids, x: torch.zeros(3).index_add(0, ids, x)))
        assert whole(step(*placed)).tolist() == [[0, 40, 0]] * 2
        return "sort_" not in step.mlir("llvm", *placed)

    assert (is_atomic(1, R), is_atomic(2, S0), is_atomic(2, R)) == (True, True, False)
    torch.use_deterministic_algorithms(True)
    try:
        assert not is_atomic(1, R)
    finally:
        torch.use_deterministic_algorithms(False)


def autocast_probe(x, w):
    y = x @ w
    with torch.autocast(x.device.type, enabled=False):
        exact = x @ w
    return [
        *(y, exact, y.softmax(0), F.layer_norm(y, (4,)), y.sum(), y.mean(), y**2, y.exp(), 1 / y),
        *(y.tanh(), x.mv(x[0]), torch.einsum("ij,ij->i", x, w), y.sum(dtype=torch.float16)),
        *(F.normalize(y), y.norm(), y[0].dot(x[0]), F.mse_loss(y, y), y.cumsum(0), y.square()),
    ]


@pytest.mark.parametrize("is_inside", [False, True])
def test_autocast_follows_cudas_lists(monkeypatch, is_inside):
    """The oracle is CUDA's own autocast, on fake tensors."""
    args, mesh = (torch.randn(4, 4), torch.randn(4, 4)), emulated(1)
    with monkeypatch.context() as patched:
        patched.setattr(torch.cuda, "is_available", lambda: True)
        autocast = torch.autocast("cuda")
    mode = torch._subclasses.FakeTensorMode()
    fakes = [
        torch._subclasses.FakeTensor(mode, x.to("meta"), torch.device("cuda", 0)) for x in args
    ]
    with autocast, mode:
        want = [x.dtype for x in autocast_probe(*fakes)]
    placed = vmesh.distribute(args, mesh, [R])
    step = vmesh.jit(autocast(autocast_probe)) if is_inside else autocast(vmesh.jit(autocast_probe))
    got = step(*placed)
    assert [x.dtype for x in got] == want
    assert_close(got[0], args[0].half() @ args[1].half(), 1e-2)
    assert vmesh.jit(autocast_probe)(*placed)[0].dtype == torch.float32


def test_eager_attention_and_batch_norm():
    def run(x, norm):
        y = norm(F.scaled_dot_product_attention(x, x, x, is_causal=True))
        return y, norm.running_mean, torch.autograd.grad(y.square().sum() + y[0].sum(), x)

    mesh, x, norm = emulated(2), torch.randn(3, 2, 4, 4), nn.BatchNorm2d(2)
    placed = vmesh.distribute(x, mesh, [S0]).requires_grad_()
    got = run(placed, vmesh.distribute_module(copy.deepcopy(norm), mesh))
    assert_close(got, run(x.requires_grad_(), norm), 1e-3)
    assert isinstance(got[0], vmesh.ShardedTensor)


def test_a_mask_hides_a_huge_score(monkeypatch):
    monkeypatch.setenv("VMESH_CUDA_WITHOUT", "cudnn")
    query, key = torch.full((2, 1, 16, 8), 300.0), torch.zeros(2, 1, 16, 8)
    key[..., -1, :] = 300
    mask = torch.ones(2, 1, 16, 16, dtype=torch.bool)
    mask[..., -1] = False
    args = query.to(HALF), key.to(HALF), torch.randn(2, 1, 16, 8, dtype=HALF), mask
    is_generated = lambda call: call.ran.startswith("generated")  # noqa: E731
    check(is_generated, F.scaled_dot_product_attention, args, ["attention"], 2e-2)


@pytest.mark.parametrize(
    ("move", "is_copy"),
    [
        (lambda x: x.cuda(), False),
        (lambda x: x.to("cuda", non_blocking=True), False),
        (lambda x: x.to(device=torch.device("cuda")), False),
        (lambda x: x.to(x.device), False),
        (lambda x: x.to("cuda", copy=True), True),
        (lambda x: x.to("cuda", torch.float64), True),
        (lambda x: x.cpu(), True),
        (lambda x: x.to("cpu"), True),
        (lambda x: x.cpu().pin_memory(), True),
    ],
)
def test_a_move_copies_only_to_another_device(move, is_copy):
    x = vmesh.distribute(torch.zeros(3), emulated(2), [S0])
    assert vmesh.jit(lambda x: move(x).add_(1) + 0)(x).tolist() == [1] * 3
    assert x.tolist() == [0 if is_copy else 1] * 3


def test_a_host_tensor_is_copied_to_the_gpu():
    x, host = vmesh.distribute(torch.ones(3), emulated(2), [S0]), torch.zeros(3)
    vmesh.jit(lambda x: (host.cuda().add_(x), host.cpu().add_(2)))(x)
    assert host.tolist() == [2] * 3


def test_a_function_that_asks_for_f32_under_autocast():
    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(ctx, x):
            return x * x

    x = vmesh.distribute(torch.full((2,), 300.0).half(), emulated(1), [R])
    torch.set_autocast_enabled("cuda", True)
    try:
        square = vmesh.jit(Square.apply)
        assert square(x).tolist() == square(x).tolist() == [90000] * 2
        assert not square.recompilations
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_a_capturable_optimiser():
    def train(model, x, jit, **options):
        optimiser = torch.optim.AdamW(model.parameters(), 0.1, **options)

        @jit
        def step(x):
            optimiser.zero_grad()
            model(x).square().sum().backward()
            optimiser.step()

        for _ in range(5):
            step(x)
        assert len(getattr(step, "recompilations", ())) <= 2
        return model.weight.detach()

    mesh, model, x = emulated(2), nn.Linear(3, 2), torch.randn(5, 3)
    placed = vmesh.distribute_module(copy.deepcopy(model), mesh), vmesh.distribute(x, mesh, [S0])
    assert_close(train(*placed, vmesh.jit, capturable=True), train(model, x, lambda f: f))


def test_products_into_a_wider_type():
    def run(x, y, bias):
        return (
            torch.mm(x[0], y[0], out_dtype=torch.float32),
            torch.baddbmm(bias, x, y, out_dtype=torch.float32, beta=2, alpha=3),
        )

    x, y, bias = torch.randn(2, 3, 5).half(), torch.randn(2, 5, 4).half(), torch.randn(2, 3, 4)
    exact = x.float() @ y.float()
    got = vmesh.jit(run)(*vmesh.distribute((x, y, bias), emulated(2), [R]))
    assert_close(got, (exact[0], 2 * bias + 3 * exact), 1e-5)


def test_lengths_that_vary_share_a_program(libraries):
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x, is_causal=True).float().square().mean()

    mesh, step = emulated(2), vmesh.jit(grad(attend))
    for tokens in (17, 18, 19, 21, 20, 22):
        x = torch.randn(2, 1, tokens, 8, dtype=HALF)
        got, want = widen(step(vmesh.distribute(x, mesh, [S0]))), grad(attend)(x.double())
        assert (got - want).norm() < 2e-2 * want.norm()
    assert len(step.recompilations) <= 2
