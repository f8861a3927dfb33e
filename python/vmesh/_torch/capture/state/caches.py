"""Functions that functools.cache or lru_cache has wrapped."""

import functools
import gc
from typing import Any

import torch

from vmesh._torch.capture.state import kinds, symbols
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.private import FakeTensor, is_functorch_wrapped_tensor

CACHED_FUNCTION = type(functools.cache(len))


def contents_of(function: Any) -> list[Any]:
    """Its results, among other things that it holds for as long as it does those."""
    own = (vars(function), function.__wrapped__)
    parts = [x for x in gc.get_referents(function) if all(x is not y for y in own)]
    return [y for x in parts for y in (x.values() if type(x) is dict else [x])]


def still_holds(function: Any, contents: list[Any]) -> bool:
    """It may have gained results since, or have put them in another order."""
    return set(map(id, contents_of(function))).issuperset(map(id, contents))


def holds_fake(value: Any, depth: int = 5) -> bool:
    """Whether a tensor or a symbol of a trace is within it."""
    if symbols.is_symbol(value):
        return True
    if issubclass(type(value), torch.Tensor):
        return type(value) is FakeTensor or is_functorch_wrapped_tensor(value)
    is_data = kinds.kind_of(value) is Kind.OBJECT or type(value) is CACHED_FUNCTION
    return is_data and depth > 0 and any(holds_fake(x, depth - 1) for x in gc.get_referents(value))
