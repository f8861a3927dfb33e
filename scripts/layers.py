"""Checks what the C++ includes: layers, circles, and how far a family of ops reaches."""

import graphlib
import posixpath
import re
from collections import Counter
from pathlib import Path

from tree import ROOT, c_family_sources

# What each layer stands on. It may also use whatever those stand on.
LAYERS = {
    "Base": [],
    "Runtime": ["Base"],
    "Runtime/Files": ["Runtime"],
    "Runtime/Threads": ["Runtime"],
    "Runtime/Wires": ["Runtime/Threads"],
    "Runtime/Ranks": ["Runtime/Threads"],
    "Runtime/Vectors": ["Runtime"],
    "Runtime/Kernels": ["Runtime/Ranks", "Runtime/Vectors"],
    "Runtime/Cuda": ["Runtime/Ranks"],
    "Runtime/CAPI": ["Runtime/Wires"],
    "Emulator": ["Runtime", "llvm"],
    "mlir": ["llvm"],
    "Interfaces": ["Base", "mlir"],
    "Dialect/VMesh": ["Interfaces"],
    "Dialect/Comm": ["Dialect/VMesh"],
    "Dialect/Kernel": ["Dialect/Comm"],
    "Reference": ["Dialect/Comm"],
    "Passes": ["Dialect/Kernel"],
    "Transforms/Import": ["Passes"],
    "Transforms/Inline": ["Passes"],
    "Transforms/Specialize": ["Transforms/Inline"],
    "Transforms/Check": ["Passes"],
    "Transforms/Normalize": ["Transforms/Check"],
    "Transforms/Batching": ["Transforms/Check"],
    "Transforms/Factors": ["Transforms/Normalize"],
    "Transforms/Algebra": ["Transforms/Normalize"],
    "Transforms/Raising": ["Transforms/Normalize"],
    "Transforms/Placement": ["Dialect/Comm"],
    "Transforms/Propagation": ["Transforms/Normalize", "Transforms/Placement"],
    "Transforms/Partitioning": ["Transforms/Normalize", "Transforms/Placement"],
    "Transforms/Scheduling": ["Transforms/Normalize"],
    "Lowering/Rewrites": ["Transforms/Inline", "Transforms/Normalize"],
    "Lowering/Kernels": ["Lowering/Rewrites", "Lowering/Fusion"],
    "Lowering/Fusion": ["Dialect/Kernel"],
    "Lowering/Buffers": ["Lowering/Rewrites", "Lowering/Fusion"],
    "Lowering/Memory": ["Passes", "Transforms/Placement"],
    "Codegen": ["Passes", "Runtime"],
    "Codegen/CPU": ["Codegen"],
    "Codegen/GPU": ["Codegen"],
    "Pipelines": [
        "Lowering/Buffers",
        "Lowering/Memory",
        "Transforms/Propagation",
        "Codegen/CPU",
        "Codegen/GPU",
    ],
    "ExecutionEngine": ["Pipelines", "Transforms/Specialize"],
    "CAPI": ["ExecutionEngine", "Emulator"],
}
# The C headers use only each other, and are all that the Python module may use.
C_HEADERS = {"vmesh-c/runtime.h": "Runtime", "vmesh-c/compiler.h": "CAPI"}
FAMILY = re.compile(r"include/vmesh/Dialect/VMesh/IR/\w+Ops\.h")
# A module's mesh is the one op of the language that is left when a back end sees it.
MESH = "include/vmesh/Dialect/VMesh/IR/MeshOps.h"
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


def _list_included(name: str, texts: dict[str, str]) -> set[str]:
    folders = (posixpath.dirname(name), "include")
    included = INCLUDE.findall(texts[name])
    return {posixpath.normpath(f"{x}/{y}") for x in folders for y in included} & texts.keys()


def _get_module(name: str) -> str:
    """A header and its source are one. The ops of a dialect build each other, so there the source
    stands apart."""
    return name if "/Dialect/" in name else re.sub(r"^(lib|include/vmesh)/|\.\w+$", "", name)


def find_circle(texts: dict[str, str]) -> list[str]:
    """`texts` has each file's, by its path from the root."""
    uses: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for name in texts:
        module = _get_module(name)
        uses.add(module, *set(map(_get_module, _list_included(name, texts))) - {module})
    try:
        uses.prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def find_far_families(texts: dict[str, str]) -> list[str]:
    """A change to a family of ops must rebuild under a quarter of the sources, and no back end."""
    reached: dict[str, set[str]] = {}
    included = {name: _list_included(name, texts) for name in texts}
    for name in graphlib.TopologicalSorter(included).static_order():
        reached[name] = {name}.union(*(reached[header] for header in included[name]))
    sources = [name for name in texts if name.endswith(".cpp")]
    pairs = [(x, y) for x in sources for y in sorted(reached[x]) if FAMILY.fullmatch(y)]
    return [
        f"{source} reaches {family}"
        for source, family in pairs
        if source.startswith("lib/Codegen/") and family != MESH
    ] + [
        f"{count} of {len(sources)} sources reach {family}"
        for family, count in Counter(family for _, family in pairs).items()
        if 4 * count >= len(sources)
    ]


def check() -> bool:
    texts = {str(Path(x).relative_to(ROOT)): Path(x).read_text() for x in c_family_sources()}
    faults = [
        f"{name} may not include {header}"
        for name, text in texts.items()
        if name.startswith(("include/", "lib/", "python/"))
        for header in find_faults(name, text)
    ]
    if circle := find_circle(texts):
        faults.append("a circle: " + " <- ".join(circle))
    else:
        faults += find_far_families(texts)
    for fault in faults:
        print(fault)
    return not faults
