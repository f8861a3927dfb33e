"""Derivatives of every order, in both modes, against finite differences."""

import itertools
import warnings

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, assert_close, loop, put

import vmesh

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

C = torch.arange(9.0, dtype=torch.float64).view(3, 3).cos()
SPD = C @ C.T + 2 * torch.eye(3)


def running_statistics(x):
    return F.batch_norm(x, C[0].clone(), C[1].exp(), x[0], x[1], training=False)


class Sine(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.sin())
    backward = jvp = staticmethod(lambda ctx, slope: slope * ctx.saved_tensors[0].cos())

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)


ROWS = torch.tensor([[0, 0, 1], [0, 2, 1], [0, 0, 1]])


def scattered_products(x):
    y = x[0].clone().index_reduce_(0, ROWS[0], x[1], "prod", include_self=False)
    return x.scatter_reduce(0, ROWS, x.t(), "prod") + y


FUNCTIONS = {
    "custom_function": Sine.apply,
    "scattered_products": scattered_products,
    "constant_product": lambda x: (x.sin() @ C).tanh() * C,
    "l1_loss": lambda x: F.l1_loss(x.sin(), C) * x,
    "layer_norm": lambda x: F.layer_norm(x, (3,), x[0], x[1]),
    "batch_norm": lambda x: F.batch_norm(x, None, None, x[0], x[1], training=True),
    "running_statistics": running_statistics,
    "instance_norm": lambda x: F.instance_norm(x[None], weight=x[0]),
    "weight_norm": lambda x: torch._weight_norm(x, x[:, :1], 0),
    "det": lambda x: torch.det(x + SPD) / 9 + torch.linalg.slogdet(x - SPD)[1] + (x + SPD).logdet(),
    "solve": lambda x: torch.linalg.solve(x + SPD, x[0]) + torch.linalg.solve_ex(x + SPD, x)[0],
    "tensorsolve": lambda x: torch.linalg.tensorsolve((x + SPD)[None], x[:1]),
    "triangular_solve": lambda x: torch.triangular_solve(x, x + SPD, transpose=True)[0],
    "householder_product": lambda x: torch.linalg.householder_product(x[:, :2], x[0, :2]),
    "products_with_zeros": lambda x: (y := x - x.detach().tril()).cumprod(1) + y.prod(0),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
}


def direction(order):
    return (C * (order + 2)).sin()


def nest(function, modes):
    """A scalar, differentiated in each mode in turn, each time in another direction."""

    def along(inner, mode, v):
        if mode == "jvp":
            return lambda x: torch.func.jvp(inner, (x,), (v,))[1]
        return lambda x: (torch.func.grad(inner)(x) * v).sum()

    def scalar(x):
        return function(x).cos().sum()

    for order, mode in enumerate(modes):
        scalar = along(scalar, mode, direction(order))
    return scalar


def by_differences(function, x, order):
    """From values alone. Two step sizes cancel the leading error."""
    if function is FUNCTIONS["products_with_zeros"]:
        start = x.tril()
        function = lambda x: (x - start).cumprod(1) + (x - start).prod(0)  # noqa: E731

    def estimate(step):
        total = 0
        for signs in itertools.product((1, -1), repeat=order):
            shift = sum(sign * step * direction(n) for n, sign in enumerate(signs))
            total += torch.tensor(signs).prod() * function(x + shift).cos().sum()
        return total / (2 * step) ** order

    return (4 * estimate(5e-4) - estimate(1e-3)) / 3


MODES = ["jvp", "vjp vjp", "jvp vjp", "jvp jvp", "vjp vjp vjp", "vjp jvp vjp"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_transforms(name):
    function, x = FUNCTIONS[name], torch.randn(2, 3, 3, dtype=torch.float64) / 2
    with warnings.catch_warnings(action="ignore", category=vmesh.FallbackWarning):
        got = vmesh.vmap(lambda x: [nest(function, m.split())(x) for m in MODES])(put(x, S0))
    want = loop(lambda x: [by_differences(function, x, len(m.split())) for m in MODES], x)
    assert_close(got, want, 2e-3)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (torch.det, C * C[0].gt(0)),
        (lambda x: torch.block_diag(x, x[:2, :2] + torch.eye(2)).det(), C.tril(-1)),
        (torch.sinc, C.tril() / 4),
        (scattered_products, C.tril(-1)),
    ],
    ids=["det", "large_det", "sinc", "scattered_products"],
)
def test_where_a_formula_would_divide_by_zero(function, x):
    got = vmesh.jit(lambda x: [nest(function, m.split())(x) for m in MODES])(x)
    assert_close(got, [by_differences(function, x, len(m.split())) for m in MODES], 2e-3)


def test_autograd_within_a_transform():
    def curvature(w):
        y = FUNCTIONS["layer_norm"](w).cos().sum()
        for order in range(2):
            y = (torch.autograd.grad(y, w, create_graph=True)[0] * direction(order)).sum()
        return y

    x = torch.randn(3, 3, dtype=torch.float64) / 2
    got = (vmesh.jit(torch.func.grad(curvature))(x) * direction(2)).sum()
    assert_close(got, by_differences(FUNCTIONS["layer_norm"], x, 3), 2e-3)


def test_a_loop_that_captures_a_tangent_is_refused():
    def power(x):
        return torch.while_loop(lambda n, y: n < 3, lambda n, y: (n + 1, y * x), (0, C))[1]

    with pytest.raises(vmesh.CompileError, match="while_loop has no derivative"):
        vmesh.jit(lambda x: torch.func.jvp(power, (x,), (x,)))(C)


@pytest.mark.parametrize("name", ["layer_norm", "batch_norm", "instance_norm", "weight_norm"])
@pytest.mark.parametrize("inside", [0, 2])
def test_autograd_to_the_third_order(name, inside):
    def derive(y, x, order):
        return (torch.autograd.grad(y, x, create_graph=True)[0] * direction(order)).sum()

    def first_orders(x):
        y = FUNCTIONS[name](x).cos().sum()
        for order in range(inside):
            y = derive(y, x, order)
        return y

    x = (torch.randn(3, 3, dtype=torch.float64) / 2).requires_grad_()
    y = vmesh.jit(first_orders)(x)
    for order in range(inside, 3):
        y = derive(y, x, order)
        assert_close(y, by_differences(FUNCTIONS[name], x.detach(), order + 1), 2e-3)


def test_a_constant_has_no_tangent_beside_an_infinity():
    def slope(x):
        return torch.func.jvp(lambda x: (x * C[0] / C[1]).view(1, 3), (x,), (C[2],))[1]

    x = torch.tensor([1, torch.inf, torch.nan], dtype=torch.float64)
    assert_close(vmesh.jit(slope)(x), (C[2] * C[0] / C[1])[None])


def test_running_statistics_are_updated_once():
    layer, twin = torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3)
    x = torch.randn(5, 3, requires_grad=True)
    for model in (vmesh.jit(layer), twin):
        torch.autograd.grad(model(x).cos().sum(), x, create_graph=True)[0].square().sum().backward()
    assert_close((layer.state_dict(), layer.weight.grad), (twin.state_dict(), twin.weight.grad))


def test_forward_mode_outlives_a_failed_trace():
    def slope(function, x):
        return torch.func.jvp(function, (x,), (x,))[1]

    def fails(x):
        # This raises within PyTorch's printing, which keeps a guard in a local variable.
        with torch._tensor_str.printoptions(precision="x"):
            return repr(torch._C._functorch.get_unwrapped(x)) + x.nonzero()

    x = torch.randn(5)
    with pytest.raises((RuntimeError, ValueError, TypeError)) as kept:
        vmesh.jit(lambda x: slope(fails, x))(x)
    assert_close(vmesh.jit(lambda x: slope(lambda x: x.nanquantile(0.3), x))(x), x.quantile(0.3))
    del kept
    assert_close(slope(torch.sin, x), x * x.cos())


def test_a_tangent_is_never_dropped():
    with torch.autograd.forward_ad.dual_level(), pytest.raises(vmesh.CompileError, match="inside"):
        vmesh.jit(torch.sin)(torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(3)))


def test_keywords_of_the_ops_that_are_written_out():
    def spelled(x):
        y = torch.batch_norm(x, None, None, None, None, True, 0.1, eps=1e-5, cudnn_enabled=False)
        y = y.scatter_reduce(axis=0, index=ROWS, src=x, reduce="prod").cumprod(axis=1)
        return y * torch.prod(x, axis=0, keepdims=True) + torch.det(input=x)

    assert_close(
        vmesh.jit(nest(spelled, ["jvp", "jvp"]))(SPD), by_differences(spelled, SPD, 2), 2e-3
    )
