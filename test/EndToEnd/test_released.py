"""Modules that a release read or wrote still run. The files in Released/ are never edited.

Each release adds a folder, with the examples as text, as bytecode, and as the bytecode of one
rank's program.
"""

from pathlib import Path

import pytest

from test_examples import EXAMPLES

STORED = sorted(Path(__file__).parent.glob("Released/*/*"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_module_runs(path):
    EXAMPLES[path.name.split(".")[0]].run(path)
