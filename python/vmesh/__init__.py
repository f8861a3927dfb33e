"""Batched, sharded tensors. docs/python.md is the reference.

Each name is imported when it is first used. So the command-line tools start quickly, and only the
names that work on PyTorch's tensors need PyTorch.
"""

from __future__ import annotations

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from vmesh import _front_end

if TYPE_CHECKING:
    from vmesh._array import ShardedArray, distribute
    from vmesh._compile import Compiled, compile
    from vmesh._errors import (
        CompileError,
        CompileWarning,
        Error,
        FallbackWarning,
        RecompileWarning,
        RunError,
    )
    from vmesh._hardware import Hardware
    from vmesh._layout import ArrayType
    from vmesh._mesh import Mesh
    from vmesh._placement import Partial, Placement, Replicate, Shard
    from vmesh._profile import Profile
    from vmesh._report import Report
    from vmesh._torch import ShardedTensor as ShardedTensor
    from vmesh._torch import comm as comm
    from vmesh._torch import distribute_module as distribute_module
    from vmesh._torch import redistribute as redistribute
    from vmesh._torch.jit import jit as jit
    from vmesh._torch.local_map import local_map as local_map
    from vmesh._torch.vmap import vmap as vmap

__all__ = [
    "ArrayType",
    "CompileError",
    "CompileWarning",
    "Compiled",
    "Error",
    "FallbackWarning",
    "Hardware",
    "Mesh",
    "Partial",
    "Placement",
    "Profile",
    "RecompileWarning",
    "Replicate",
    "Report",
    "RunError",
    "Shard",
    "ShardedArray",
    "compile",
    "distribute",
]

# The modules that define the names of __all__, each after those that it imports.
_MODULES = (
    "_errors",
    "_placement",
    "_mesh",
    "_hardware",
    "_report",
    "_profile",
    "_layout",
    "_array",
    "_compile",
)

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
    if name in _TORCH_NAMES:
        _require("torch", f"vmesh.{name} needs PyTorch; run: pip install 'vmesh[torch]'")
    elif name not in __all__:
        raise AttributeError(f"module 'vmesh' has no attribute '{name}'")
    _require("vmesh._native", "vmesh's native module is not built; run ./dev build")
    homes = ["_torch"] if name in _TORCH_NAMES else _MODULES
    modules = (importlib.import_module(f"vmesh.{home}") for home in homes)
    globals()[name] = getattr(next(module for module in modules if hasattr(module, name)), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *(_TORCH_NAMES if importlib.util.find_spec("torch") else ())]


def _require(module: str, advice: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ImportError(advice, name=module)


def _distribute_tensor(tensor: Any, mesh: Any, placements: Any) -> Any:
    from vmesh._torch.tensor import distribute_tree

    return distribute_tree(tensor, mesh, placements)


_front_end.distribute = _distribute_tensor
