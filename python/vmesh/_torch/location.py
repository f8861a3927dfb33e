"""The line of the user's code that is running, and the errors that name it."""

import contextlib
import functools
import os
import sys
import sysconfig
import traceback
from types import FrameType
from typing import NamedTuple

import torch

from vmesh._errors import CompileError, Diagnostic

#: What the name of every file of vmesh's begins with.
OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, OWN_FOLDER, contextlib.__file__)


class Location(NamedTuple):
    file: str
    line: int


@functools.cache
def is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def user_line() -> Location:
    """The innermost line on the stack that is neither PyTorch's nor vmesh's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_library(frame.f_code.co_filename):
            return Location(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return Location("<unknown>", 1)


@functools.cache
def is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))


def _is_foreign(file: str) -> bool:
    return is_installed(file) or file.startswith((sysconfig.get_path("stdlib"), "<frozen "))


def _own_line() -> Location | None:
    """The innermost line on the stack that is of no installed package, nor Python's."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if not (is_library(file) or _is_foreign(file)):
            return Location(file, line)
    return None


def refusal(message: str, location: Location | None = None) -> CompileError:
    """The error for code that cannot be traced. `message` gives the cause and then the way out."""
    cause = location or user_line()
    own = _own_line() if _is_foreign(cause.file) else None
    diagnostics = [Diagnostic("error", message, *(own or cause), 1)]
    diagnostics += [Diagnostic("note", "the library does this here", *cause, 1)] if own else []
    return CompileError("\n".join(map(str, diagnostics)), diagnostics)


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)
