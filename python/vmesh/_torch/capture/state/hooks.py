"""Reports each access to an attribute of some classes' instances, for a while."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from vmesh._torch.capture.state import access
from vmesh._torch.capture.state.access import MISSING
from vmesh._torch.capture.state.reach import HOOKS


class AttributeHooks:
    def __init__(self, report: Callable[[Any, str, bool, FrameType], None]) -> None:
        """`report` takes the instance, the name, whether it is assigned, and the frame."""
        self._report = report
        self._own: dict[type, dict[str, Any]] = {}

    def add(self, cls: type) -> None:
        if cls not in self._own:
            self._own[cls] = {method: vars(cls).get(method, MISSING) for method in HOOKS}
            for method, own in self._own[cls].items():
                type.__setattr__(cls, method, self._hook(cls, method, own))

    def remove_all(self) -> None:
        assert access.IN_CLASS.put
        while self._own:
            cls, methods = self._own.popitem()
            for method, own in methods.items():
                access.IN_CLASS.put(cls, method, own)

    def _hook(self, cls: type, method: str, own: Any) -> Callable[..., Any]:
        def hooked(instance: Any, name: str, *value: Any) -> Any:
            if type(instance) is cls:
                self._report(instance, name, bool(value), sys._getframe(1))
            if own is MISSING:
                return getattr(super(cls, instance), method)(name, *value)
            return own(instance, name, *value)

        return hooked
