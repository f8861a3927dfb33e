"""State that lives in C, where no guard can read it."""

import contextlib
import datetime
import functools
import gc
import os
import pickle
import random
import types
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor

from vmesh._torch.state import kinds, symbols
from vmesh._torch.state.kinds import Kind

#: What functools.cache makes of a function.
CACHED_FUNCTION = type(functools.cache(len))
#: Those behind the functions of `random` and of `numpy.random`.
GLOBAL_GENERATORS = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]

_IMPURE_MODULES = ("time", "posix", "io", "_io", "_socket", "select", "_uuid", "resource")
# A trace has values of its own for these.
_TRACING_FLAGS = ("mkldnn_enabled", "sdp_enabled")
_PURE = (os.fspath, os.getpid)


def asks_the_world(builtin: Any, owner: Any, caller: types.FrameType) -> bool:
    """Whether a built-in function reads the clock, a file or the like."""
    if caller.f_code is random.Random.seed.__code__:
        return caller.f_locals["a"] is None
    if type(owner) is types.ModuleType:
        return (owner.__name__ in _IMPURE_MODULES and builtin not in _PURE) or builtin is input
    return (owner is datetime.datetime or owner is datetime.date) and builtin.__name__.endswith(
        ("now", "today")
    )


def flag_behind(builtin: Any, caller: types.FrameType) -> Any:
    """The getter of the flag that a function of torch._C gets or sets, if it is a user's flag."""
    module, name = str(caller.f_globals.get("__name__")), builtin.__name__
    is_public = module == "torch" or module.startswith("torch.backends")
    if not is_public or name[:5] not in ("_get_", "_set_") or name.endswith(_TRACING_FLAGS):
        return None
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):
        getter, _ = (getattr(torch._C, f"_{verb}_{name[5:]}") for verb in ("get", "set"))
        return getter if type(getter()) in (bool, str) else None
    return None


def random_state(generator: Any) -> bytes:
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(getattr(generator, "bit_generator", generator).state)


def set_random_state(generator: Any, state: bytes) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(pickle.loads(state))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(pickle.loads(state))
    else:
        getattr(generator, "bit_generator", generator).state = pickle.loads(state)


def holds_fake(value: Any, depth: int = 5) -> bool:
    """Whether a cache has kept a tensor or a symbol of a trace."""
    if symbols.is_symbol(value):
        return True
    if issubclass(type(value), torch.Tensor):
        return type(value) is FakeTensor or torch._C._functorch.is_functorch_wrapped_tensor(value)
    is_data = kinds.kind_of(value) is Kind.OBJECT or type(value) is CACHED_FUNCTION
    return is_data and depth > 0 and any(holds_fake(x, depth - 1) for x in gc.get_referents(value))
