"""Whose code a module is, which decides how closely it is watched."""

import enum
import functools
import os
import sys
import sysconfig
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
import torch

from vmesh._torch.location import OWN_FOLDER, is_installed


class Origin(enum.IntEnum):
    VMESH = enum.auto()
    TORCH = enum.auto()
    #: Python's own library, NumPy, and the SymPy that PyTorch computes sizes with.
    STANDARD = enum.auto()
    #: Any other installed package.
    LIBRARY = enum.auto()
    USER = enum.auto()


def _folder_of(file: str) -> str:
    return os.path.dirname(file) + os.sep


_PACKAGES = (
    (OWN_FOLDER, Origin.VMESH),
    (_folder_of(torch.__file__), Origin.TORCH),
    (_folder_of(np.__file__), Origin.STANDARD),
    *(
        (_folder_of(sys.modules[x].__file__ or ""), Origin.STANDARD)
        for x in (sympy.__name__, "mpmath")
    ),
)


@functools.cache
def _of_file(file: str) -> Origin:
    for folder, origin in _PACKAGES:
        if file.startswith(folder):
            return origin
    if is_installed(file):
        return Origin.LIBRARY
    return Origin.STANDARD if file.startswith(sysconfig.get_path("stdlib")) else Origin.USER


def of_globals(names: Mapping[str, Any]) -> Origin:
    file = names.get("__file__")
    if isinstance(file, str) and os.path.isabs(file):
        return _of_file(file)
    # A native module, or one within it, may have no file.
    package = str(names.get("__name__")).partition(".")[0]
    if package == "torch":
        return Origin.TORCH
    return Origin.STANDARD if package in sys.stdlib_module_names else Origin.USER


def of_class(kind: type) -> Origin:
    name = str(kind.__module__)
    module = sys.modules.get(name)
    return of_globals({"__name__": name} if module is None else vars(module))


def is_own_function(value: object) -> bool:
    return type(value) is types.FunctionType and of_globals(value.__globals__) is Origin.VMESH
