"""Ops with no translation run in PyTorch, on the examples that each rank holds."""

import warnings

import pytest
import torch
from sharded import S0, S1, R, assert_close, assert_names_marked_line, loop, put, refused, whole

import vmesh
from vmesh._torch.emission import fallback
from vmesh._torch.graph.aliasing import run_op

CALLS = []


@torch.library.custom_op("vmesh_test::extremes", mutates_args=())
def extremes(
    rows: list[torch.Tensor], weight: torch.Tensor | None, label: str, *, scale: float
) -> tuple[torch.Tensor, torch.Tensor]:
    CALLS.append(label)
    joined = torch.cat(rows) * scale
    if joined.isnan().any():
        raise ValueError("no NaN, please")
    return joined.max(), joined.argsort()


@extremes.register_fake
def _(rows, weight, label, *, scale):
    return rows[0].new_empty(()), torch.cat(rows).long()


@torch.library.custom_op("vmesh_test::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_a_custom_op_runs_once_for_each_example_and_warns_once():
    def function(x):
        return extremes([x, -x[:2]], None, "label", scale=2.0)  # here

    x, compiled = torch.randn(5, 3), vmesh.jit(vmesh.vmap(function))
    want = loop(function, x)
    CALLS.clear()
    with pytest.warns(
        vmesh.FallbackWarning, match="fallback.*extremes|extremes.*fallback"
    ) as caught:
        results = [compiled(put(x, S0)) for _ in range(2)]
    assert_close(results, [want, want])
    assert len(caught) == 1
    assert CALLS == ["label"] * 10
    report = compiled.explain(put(x, S0))
    assert not report.collectives
    assert_names_marked_line(report.fallbacks[0].location)


def test_explain_lists_a_fallback_outside_any_vmap():
    def function(x):
        return extremes([x], None, "label", scale=2.0)  # here

    report = vmesh.jit(function).explain(put(torch.randn(5), S0))
    [fallback] = report.fallbacks
    assert_names_marked_line(fallback.location)
    assert (fallback.examples, fallback.in_loop) == (1, False)
    assert fallback.callee in str(report)
    assert fallback.callee in report._repr_html_()


class TestQuietly:
    @pytest.fixture(autouse=True)
    def _quiet(self):
        warnings.simplefilter("ignore", vmesh.FallbackWarning)

    def test_linear_algebra_and_its_gradient(self):
        function = torch.func.grad_and_value(
            lambda a: torch.linalg.eigvalsh(a @ a.T).square().sum()
        )
        x = torch.randn(5, 3, 3)
        assert_close(vmesh.vmap(function)(put(x, S0, S1)), loop(function, x), 1e-3)

    def test_an_op_that_pytorch_can_batch_runs_once_for_each_rank(self, monkeypatch):
        calls = []
        monkeypatch.setattr(fallback, "run_op", lambda *call: calls.append(call) or run_op(*call))
        x, y = torch.randn(5, 6, 3).double(), torch.rand(6, 3).double() + 1
        function = vmesh.vmap(vmesh.vmap(torch.nextafter), in_dims=(0, None))
        assert_close(function(put(x, S0), put(y, R)), x.nextafter(y), 0)
        assert len(calls) == 3

    def test_a_rank_with_as_many_examples_as_an_operand_has_matrices(self):
        a, b = torch.randn(8, 2, 3, 3).cfloat() + 4 * torch.eye(3), torch.randn(8, 3, 3).cfloat()
        got = vmesh.vmap(torch.linalg.solve)(put(a, S0), put(b, S0))
        assert_close(got, loop(torch.linalg.solve, a, b))

    def test_autocast_reaches_no_op_twice(self):
        x = torch.randn(3, 3) + 4 * torch.eye(3)
        with torch.autocast("cpu"):
            got = vmesh.jit(torch.linalg.pinv)(x)
        assert_close(got, torch.linalg.pinv(x))

    def test_an_op_that_writes(self):
        x = torch.randn(5, 3).bfloat16()
        sharded = put(x, S0)
        vmesh.vmap(lambda x: double_(x[1:]))(sharded)
        assert_close(sharded, x * torch.tensor([1, 2, 2]), 0)

    def test_a_random_op_is_the_same_on_any_mesh(self):
        def draw(*placements):
            torch.manual_seed(3)
            return vmesh.vmap(torch.poisson, randomness="different")(put(rates, *placements))

        rates = torch.full((5, 16), 50.0)
        assert_close(draw(S0), draw(R, S1), 0)
        assert len(whole(draw(S0)).unique(dim=0)) == 5
        assert 45 < whole(draw(S0)).mean() < 55

    def test_an_exception_names_the_line_and_the_mesh_lives(self):
        @vmesh.jit
        @vmesh.vmap
        def function(x):
            return extremes([x], x, "label", scale=1.0)[0]  # here

        x = torch.randn(5, 3)
        with refused("no NaN, please.*on one example"):
            function(put(x.index_fill(0, torch.tensor(3), torch.nan), S0))
        assert_close(function(put(x, S0)), x.amax(1))
