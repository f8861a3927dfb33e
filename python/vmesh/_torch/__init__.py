"""The PyTorch front end. docs/pytorch.md is the guide, and docs/tracing.md says how it works.

The modules that define these names stay where they are, since pickles refer to them by path.
"""

# It checks PyTorch's version, before another module asks for what an old one lacks.
from vmesh._torch import private  # noqa: F401

# isort: split
from vmesh._torch import comm
from vmesh._torch.jit import jit
from vmesh._torch.local_map import local_map
from vmesh._torch.modules import distribute_module
from vmesh._torch.tensor import ShardedTensor, distribute, redistribute
from vmesh._torch.vmap import vmap

__all__ = [
    "ShardedTensor",
    "comm",
    "distribute",
    "distribute_module",
    "jit",
    "local_map",
    "redistribute",
    "vmap",
]
