"""Python callables as the bodies of custom calls."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from vmesh import _native
from vmesh._dense import ELEMENTS, Host, describe, to_host, view_host
from vmesh._errors import RunError, summarise
from vmesh._forking import Lock

if TYPE_CHECKING:
    from vmesh._native import _Tensor

_T = TypeVar("_T")
# A vmesh_custom_call. It carries no context, so each body needs a C function of its own.
_BODY = ctypes.CFUNCTYPE(ctypes.c_size_t, *[ctypes.c_size_t, ctypes.c_int64] * 2)


class Bodies:
    """The C functions of one program's custom calls. They must outlive the program."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._failures: list[BaseException] = []
        self._turn = Lock()
        self._callbacks = {
            name: _BODY(
                functools.partial(
                    _native.serve_custom_call,
                    functools.partial(_serve, name, function),
                    self._failures,
                )
            )
            for name, function in functions.items()
        }

    @property
    def addresses(self) -> dict[str, int]:
        return {
            name: ctypes.cast(callback, ctypes.c_void_p).value or 0
            for name, callback in self._callbacks.items()
        }

    def guard(self, call: Callable[[], _T]) -> _T:
        """Makes a call of the program, and gives its failure the body's exception as a cause."""
        _native.check_outside_custom_call()
        # One call at a time, so that the failures are this call's.
        with self._turn.hold():
            try:
                return call()
            except RunError as error:
                # Ctrl-C and sys.exit must stay what they are.
                for failure in self._failures:
                    if not isinstance(failure, Exception):
                        raise failure from None
                # Several ranks may have failed, and the message is the lowest one's.
                causes = (cause for cause in self._failures if summarise(cause) in str(error))
                raise error from next(causes, None)
            finally:
                self._failures.clear()


def _serve(
    name: str, function: Callable[..., Any], operands: list[_Tensor], results: list[_Tensor]
) -> None:
    # One of vmesh's own may work in place. If that fails, the usual way shows why.
    if in_place := getattr(function, "_in_place", None):
        with contextlib.suppress(Exception):
            return in_place(*([_view(x).export() for x in each] for each in (operands, results)))  # type: ignore[no-any-return]
    # The body gets copies. It may keep or change what it is given, and a traceback does keep it,
    # while the rank's memory is reused or freed.
    copies = [Host(bits.copy(), element) for bits, element in map(_view, operands)]
    returned = function(*(copy.export() for copy in copies))
    if returned is None:
        returned = ()
    values = returned if isinstance(returned, tuple | list) else (returned,)
    if len(values) != len(results):
        raise ValueError(
            f"@{name} has {len(results)} result(s), but its body returned {len(values)}"
        )
    for index, (value, (bits, element)) in enumerate(zip(values, map(_view, results), strict=True)):
        host = to_host(value, element)
        if host.bits.shape != bits.shape or host.element is not element:
            raise TypeError(
                f"result #{index} of @{name} is {describe(bits.shape, element.name)}, but its body "
                f"returned {host}"
            )
        np.copyto(bits, host.bits)


def _view(tensor: _Tensor) -> Host:
    address, shape, code = tensor
    return Host(view_host(address, shape, ELEMENTS[code], tensor), ELEMENTS[code])
