"""What the child of a fork must not inherit: a lock that some other thread holds."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class Lock:
    """A reentrant lock that is free in the child of a fork."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def hold(self) -> threading.RLock:
        """For a `with`, which then releases the lock that it took, even across a fork."""
        return self._lock


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _free_locks() -> None:
    for lock in _locks:
        lock._lock = threading.RLock()


os.register_at_fork(after_in_child=_free_locks)


class cached_property(Generic[_T]):
    """That of functools, without the one lock for all objects that it has before Python 3.12."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, owner: object, kind: type | None = None) -> _T:
        if owner is None:
            return self  # type: ignore[return-value]
        value: _T = vars(owner).setdefault(self._compute.__name__, self._compute(owner))
        return value
