"""The check of the layers refuses what it is there to refuse."""

import importlib

import pytest

from programs import ROOT


@pytest.fixture
def layers(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("layers")


@pytest.mark.parametrize(
    ("source", "header", "is_refused"),
    [
        ("lib/Runtime/A.cpp", "llvm/ADT/StringRef.h", True),
        ("lib/Runtime/A.cpp", "../Emulator/Fiber.h", True),
        ("lib/Runtime/A.cpp", "vmesh-c/compiler.h", True),
        ("lib/Reference/A.cpp", "vmesh/Transforms/Normalize/Simplify.h", True),
        ("lib/Codegen/CPU/A.cpp", "vmesh/Codegen/GPU/Target.h", True),
        ("lib/Codegen/CPU/A.cpp", "vmesh/Base/Array.h", False),
        ("lib/Misc/A.cpp", "vector", True),
        ("python/native/A.cpp", "vmesh/Runtime/World.h", True),
        ("python/native/A.cpp", "vmesh-c/compiler.h", False),
    ],
)
def test_an_include(source, header, is_refused, layers):
    assert bool(layers.find_faults(source, f'#include "{header}"\n')) == is_refused


def test_a_circle_through_sources(layers):
    texts = {"lib/A.h": "", "lib/B.h": "", "lib/A.cpp": '#include "B.h"', "lib/B.cpp": ""}
    assert not layers.find_circle(texts)
    assert set(layers.find_circle(texts | {"lib/B.cpp": '#include "A.h"'})) == {"A", "B"}


@pytest.mark.parametrize(
    ("source", "others", "is_refused"),
    [
        ("lib/Reference/A.cpp", 4, False),
        ("lib/Reference/A.cpp", 3, True),
        ("lib/Codegen/A.cpp", 4, True),
    ],
)
def test_the_reach_of_a_family(source, others, is_refused, layers):
    family = "vmesh/Dialect/VMesh/IR/ShapeOps.h"
    texts = {f"lib/{i}.cpp": "" for i in range(others)}
    texts |= {f"include/{family}": "", "include/vmesh/Between.h": f'#include "{family}"'}
    texts[source] = '#include "vmesh/Between.h"'
    assert bool(layers.find_far_families(texts)) == is_refused
