"""Bytecode runs as text does, and says which version of the dialect wrote it."""

import numpy as np
import pytest

from programs import example
from vmesh import _tools


def write_bytecode(text, path):
    _tools.opt(text, "--emit-bytecode", "-o", str(path))
    return path


def test_bytecode_runs(tmp_path, rng, target):
    x = rng.integers(0, 100, (6, 10))
    program = write_bytecode(example("positions"), tmp_path / "p.mlirbc")
    (result,) = _tools.run(program, [x], 1, *target).results
    np.testing.assert_array_equal(result, x + np.arange(10))


def test_a_later_version_is_refused(tmp_path):
    program = write_bytecode(example("init"), tmp_path / "p.mlirbc")
    # A version is section 7 of the dialect's entry. Its length and its number are varints, in which
    # a small n is the byte 2n + 1.
    version_1, version_2 = bytes([7, 3, 3]), bytes([7, 3, 5])
    program.write_bytes(program.read_bytes().replace(version_1, version_2, 1))
    with pytest.raises(_tools.ToolError, match="version 2 of the 'vmesh' dialect") as refusal:
        _tools.run(program, [], 4)
    assert refusal.value.status == 1
