"""The line of the user's code that is running, and the errors that name it."""

import contextlib
import functools
import os
import sys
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
def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def user_line() -> Location:
    """The innermost line on the stack that is neither PyTorch's nor vmesh's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not _is_library(frame.f_code.co_filename):
            return Location(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return Location("<unknown>", 1)


def refusal(message: str, location: Location | None = None) -> CompileError:
    """The error for code that cannot be traced. `message` gives the cause and then the way out."""
    file, line = location or user_line()
    diagnostic = Diagnostic("error", message, file, line, 1)
    return CompileError(str(diagnostic), [diagnostic])


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)
