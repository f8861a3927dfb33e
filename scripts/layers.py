"""Checks that each layer includes only those that it may use."""

import re
from pathlib import Path

from tree import ROOT, c_family_sources

# What each layer stands on. It may also use whatever those stand on.
LAYERS = {
    "Base": [],
    "Runtime": ["Base"],
    "Emulator": ["Runtime", "llvm"],
    "mlir": ["llvm"],
    "Interfaces": ["Base", "mlir"],
    "Dialect/VMesh": ["Interfaces"],
    "Dialect/Comm": ["Dialect/VMesh"],
    "Dialect/Kernel": ["Dialect/Comm"],
    "Reference": ["Dialect/Comm"],
    "Passes": ["Dialect/Kernel"],
    "Transforms/Import": ["Passes"],
    "Transforms/Decompose": ["Transforms/Import"],
    "Transforms/Specialize": ["Transforms/Decompose"],
    "Transforms/Batching": ["Transforms/Decompose"],
    "Transforms/Algebra": ["Transforms/Decompose"],
    "Transforms/Sharding": ["Transforms/Decompose"],
    "Conversion": ["Transforms/Decompose"],
    "Codegen": ["Passes", "Runtime"],
    "Codegen/CPU": ["Codegen"],
    "Codegen/GPU": ["Codegen"],
    "Pipelines": ["Codegen/CPU", "Codegen/GPU"],
    "ExecutionEngine": ["Pipelines", "Transforms/Specialize"],
    "CAPI": ["ExecutionEngine", "Emulator"],
}
# The C headers use only each other, and are all that the Python module may use.
C_HEADERS = {"vmesh-c/runtime.h": "Runtime", "vmesh-c/compiler.h": "CAPI"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def _find_layer(name: str) -> str | None:
    """Of a file, named from the root or as it is included. None for a system header."""
    if name.removeprefix("include/") in C_HEADERS:
        return C_HEADERS[name.removeprefix("include/")]
    name = re.sub(r"^(lib|include/vmesh|vmesh)/", "", name)
    layers = [layer for layer in [*LAYERS, "llvm"] if re.match(rf"{layer}[/.]", name)]
    return max(layers, key=len, default=None)


def _list_usable(layer: str) -> set[str]:
    return {layer}.union(*map(_list_usable, LAYERS.get(layer, [])))


def find_faults(name: str, text: str) -> list[str]:
    """`name` is the file's path from the root."""
    included = INCLUDE.findall(text)
    if name.startswith("python/"):
        return [x for x in included if _find_layer(x) and x not in C_HEADERS]
    layer = _find_layer(name)
    if layer is None:
        return ["anything, since its folder is in no layer of scripts/layers.py"]
    faults = []
    for header in included:
        beside = (ROOT / name).parent / header
        is_beside = beside.is_file()
        used = _find_layer(str(beside.resolve().relative_to(ROOT)) if is_beside else header)
        if used and used not in _list_usable(layer):
            faults.append(header)
    return faults


def check() -> bool:
    passed = True
    for path in (Path(source).relative_to(ROOT) for source in c_family_sources()):
        if path.parts[0] in ("include", "lib", "python"):
            for header in find_faults(str(path), (ROOT / path).read_text()):
                print(f"{path} may not include {header}")
                passed = False
    return passed
