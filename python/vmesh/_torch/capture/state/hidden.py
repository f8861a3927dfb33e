"""State that lives in C, where no guard can read it."""

import contextlib
import datetime
import os
import pickle
import random
import types
from typing import Any

import numpy as np

from vmesh._torch.private import native_module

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
    """The getter of the flag that a native function gets or sets, if it is a user's flag."""
    module, name = str(caller.f_globals.get("__name__")), builtin.__name__
    is_public = module == "torch" or module.startswith("torch.backends")
    if not is_public or name[:5] not in ("_get_", "_set_") or name.endswith(_TRACING_FLAGS):
        return None
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):
        getter = getattr(native_module, f"_get_{name[5:]}")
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
