"""Python callables as the bodies of custom calls."""

import threading

import numpy as np
import pytest
from core_modules import calling_per_row
from numpy.testing import assert_array_equal

import vmesh


def compile_with(body, rows=5, element="f32"):
    text = calling_per_row(rows, element)
    return vmesh.compile(text, custom_calls={"body": body}, fallback="ignore")


def make_rows(count=5):
    return np.arange(count * 3, dtype=np.float32).reshape(count, 3)


@pytest.mark.parametrize("rows", [8, 7, 5])
def test_runs_once_for_each_real_example_on_its_rank(rows):
    seen, threads = [], set()

    def body(row):
        seen.append(row)
        threads.add(threading.get_ident())
        return row[::-1]

    x = make_rows(rows)
    assert_array_equal(compile_with(body, rows)(x)[0].full(), x[:, ::-1], strict=True)
    # The body may keep its operands.
    assert sorted(row.tolist() for row in seen) == x.tolist()
    assert len(threads) == (rows + 1) // 2


def test_a_body_cannot_change_an_argument():
    x = make_rows()
    assert_array_equal(compile_with(lambda row: np.negative(row, out=row))(x)[0], -make_rows())
    assert_array_equal(x, make_rows())


def test_several_results_and_python_numbers():
    compiled = vmesh.compile(
        """func.func private @both(tensor<3xf32>) -> (tensor<f32>, tensor<i32>)
func.func @main(%x: tensor<3xf32>) -> (tensor<f32>, tensor<i32>) {
  %a, %b = vmesh.custom_call @both(%x) : (tensor<3xf32>) -> (tensor<f32>, tensor<i32>)
  return %a, %b : tensor<f32>, tensor<i32>
}""",
        custom_calls={"both": lambda x: (x.max(), len(x))},
    )
    assert [out.full().item() for out in compiled(make_rows()[2])] == [8, 3]


def test_bf16_crosses_by_dlpack():
    import torch

    x = torch.from_numpy(make_rows()).bfloat16()
    (out,) = compile_with(lambda row: torch.from_dlpack(row).cumsum(0), element="bf16")(x)
    torch.testing.assert_close(torch.from_dlpack(out.full()), x.cumsum(1), rtol=0, atol=0)


def test_an_exception_is_the_cause_and_the_mesh_stays_usable():
    def body(row):
        if row[0] < 0:
            raise LookupError(f"no row {row[0]:.0f} \udcff")
        return row

    compiled, x = compile_with(body), make_rows()
    bad = np.where(x == 12, -12, x)
    words = "model.py:7:4: error: the custom call failed: LookupError: no row -12"
    with pytest.raises(vmesh.RunError, match=words) as caught:
        compiled(bad)
    assert isinstance(caught.value.__cause__, LookupError)
    assert_array_equal(compiled(x)[0], x)


def test_an_interrupt_stays_an_interrupt():
    def body(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compile_with(body)(make_rows())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda row: row[:1], "result #0 of @body is 3xf32, but its body returned 1xf32"),
        (lambda row: row.astype(np.int32), "is 3xf32, but its body returned 3xi32"),
        (lambda row: (row, row), r"has 1 result\(s\), but its body returned 2"),
        (lambda row: None, "its body returned 0"),
        (lambda row: "row", "but got str"),
    ],
)
def test_results_are_checked(body, words):
    with pytest.raises(vmesh.RunError, match=f"model.py:7:4: .*{words}"):
        compile_with(body)(make_rows())


def test_a_body_that_uses_its_own_mesh_fails_and_does_not_hang():
    x = vmesh.distribute(make_rows(), vmesh.Mesh(dp=4), [vmesh.Shard(0)])
    recursive = compile_with(lambda row: recursive(x))
    for compiled in recursive, compile_with(lambda row: x.full()[0]):
        with pytest.raises(vmesh.RunError, match="a custom call cannot use a mesh"):
            compiled(x)
