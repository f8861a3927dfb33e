"""The check of the layers refuses what it is there to refuse."""

import pytest

from programs import ROOT


@pytest.mark.parametrize(
    ("source", "header", "is_refused"),
    [
        ("lib/Runtime/A.cpp", "llvm/ADT/StringRef.h", True),
        ("lib/Runtime/A.cpp", "../Emulator/Fiber.h", True),
        ("lib/Runtime/A.cpp", "vmesh-c/compiler.h", True),
        ("lib/Reference/A.cpp", "vmesh/Transforms/Decompose/Decompose.h", True),
        ("lib/Codegen/CPU/A.cpp", "vmesh/Codegen/GPU/Target.h", True),
        ("lib/Codegen/CPU/A.cpp", "vmesh/Base/Array.h", False),
        ("lib/Misc/A.cpp", "vector", True),
        ("python/native/A.cpp", "vmesh/Runtime/World.h", True),
        ("python/native/A.cpp", "vmesh-c/compiler.h", False),
    ],
)
def test_an_include(source, header, is_refused, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from layers import find_faults

    assert bool(find_faults(source, f'#include "{header}"\n')) == is_refused
