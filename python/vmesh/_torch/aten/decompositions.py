"""The ops that are traced as other ops."""

import functools
from collections.abc import Callable
from typing import Any

from torch._decomp import core_aten_decompositions
from torch._ops import OpOverload

from vmesh._torch.aten.registry import RULES


@functools.cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """The table to give `make_fx`."""
    return {op: body for op, body in core_aten_decompositions().items() if op not in RULES}
