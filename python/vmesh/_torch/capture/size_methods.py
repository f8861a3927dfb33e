"""The methods of a symbolic size that would give the function something else than a number's do."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from torch import SymFloat, SymInt

from vmesh._torch.capture.state import origins
from vmesh._torch.capture.trace import current_trace
from vmesh._torch.private import guard_scalar

_Entry = tuple[type, str, Callable[..., Any]]


def _by_value(
    cls: type, name: str, function: Callable[..., Any], is_needed: Callable[..., bool]
) -> _Entry:
    own = getattr(cls, name, lambda *_: NotImplemented)

    def method(*operands: Any) -> Any:
        caller = origins.of_globals(sys._getframe(1).f_globals)
        if current_trace() and caller >= origins.Origin.LIBRARY and is_needed(*operands):
            return function(*map(guard_scalar, operands))
        return own(*operands)

    return cls, name, method


def _are_real(*operands: Any) -> bool:
    kinds = set(map(type, operands))
    return kinds <= {int, float, SymInt, SymFloat} and not kinds <= {int, SymInt}


SIZE_METHODS = tuple(
    entry
    for cls in (SymInt, SymFloat)
    for entry in (
        _by_value(cls, "__repr__", repr, lambda _: True),
        _by_value(cls, "__round__", round, lambda _, digits=None: digits is not None),
        _by_value(cls, "__mod__", operator.mod, _are_real),
        _by_value(cls, "__rmod__", lambda x, y: y % x, _are_real),
    )
)
