"""Batched, sharded tensors. docs/python.md is the reference.

The core needs only NumPy. The names that work on PyTorch tensors import it when first used.
"""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

from vmesh._array import ArrayType, ShardedArray, distribute
from vmesh._compile import Compiled, compile
from vmesh._errors import CompileError, CompileWarning, Error, FallbackWarning, RunError
from vmesh._mesh import Mesh
from vmesh._placement import Partial, Placement, Replicate, Shard
from vmesh._report import Report

__all__ = [
    "ArrayType",
    "CompileError",
    "CompileWarning",
    "Compiled",
    "Error",
    "FallbackWarning",
    "Mesh",
    "Partial",
    "Placement",
    "Replicate",
    "Report",
    "RunError",
    "Shard",
    "ShardedArray",
    "compile",
    "distribute",
]

# What vmesh._torch exports. They are not in __all__, since `import *` would then need PyTorch.
_TORCH_NAMES = (
    "ShardedTensor",
    "comm",
    "distribute_module",
    "jit",
    "local_map",
    "redistribute",
    "vmap",
)


def __getattr__(name: str) -> Any:
    if name not in _TORCH_NAMES:
        raise AttributeError(f"module 'vmesh' has no attribute '{name}'")
    if importlib.util.find_spec("torch") is None:
        raise ImportError(
            f"vmesh.{name} needs PyTorch, which is not installed; run: pip install 'vmesh[torch]'"
        )
    globals()[name] = getattr(importlib.import_module("vmesh._torch"), name)
    return globals()[name]
