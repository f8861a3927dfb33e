"""Ops that have no result, and only check their argument."""

import torch

from vmesh._torch.aten.registry import Call, aten, rule
from vmesh._torch.aten.value import Value


@rule(aten._assert_async.default, aten._assert_async.msg)
def assert_async(call: Call, condition: Value, message: str = "an assertion failed") -> None:
    call.builder.check(condition.cast(torch.bool), condition, message.replace("{}", "{ }"))


@rule(aten._linalg_check_errors.default)
def check_linalg_errors(call: Call, info: Value, name: str, is_matrix: bool) -> None:
    problem = (
        "is not positive-definite (its leading minor of order {} is not)"
        if "cholesky" in name
        else "is singular or ill-conditioned (error code {})"
    )
    call.builder.check(info.eq(0), info, f"{name}: the input {problem}")


@rule(aten._assert_tensor_metadata.default, takes_complex=True)
def assert_metadata(call: Call, x: Value, *expected: object, **more: object) -> None:
    """Tracing has checked it already."""
