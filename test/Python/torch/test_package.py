"""What the front end asks of its surroundings, and what of it users may have stored."""

import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

import vmesh
from vmesh._torch.private import SUPPORTED_VERSIONS


@pytest.mark.parametrize("version", ["2.1.0+cpu", "2.10.1", "2.15.0.dev1"])
def test_another_version_of_torch_is_refused_before_its_parts_are_missed(version, tmp_path):
    (tmp_path / "torch.py").write_text(f"__version__ = {version!r}")
    script = f"import sys, vmesh; sys.path.insert(0, {str(tmp_path)!r}); vmesh.jit"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == (
        "ImportError: vmesh needs PyTorch 2.11 to 2.14, whose internals it uses, but found "
        f"{version}; run: pip install 'torch==2.14.*'"
    )


def test_the_wheel_asks_for_the_supported_version():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    (major, oldest), (_, newest) = SUPPORTED_VERSIONS
    wanted = f"torch>={major}.{oldest},<{major}.{newest + 1}"
    assert project["optional-dependencies"]["torch"] == [wanted]


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("_array", "ShardedArray _restore distribute"),
        ("_layout", "ArrayType"),
        ("_mesh", "Mesh"),
        ("_placement", "Partial Replicate Shard"),
        ("_torch.comm", " ".join(vmesh.comm.__all__)),
        ("_torch.jit", "Jitted JittedModule Recompilation jit"),
        ("_torch.local_map", "local_map"),
        ("_torch.location", "Location"),
        ("_torch.modules", "distribute_module"),
        ("_torch.tensor", "ShardedTensor redistribute"),
        ("_torch.vmap", "vmap"),
    ],
)
def test_the_paths_that_pickles_hold_still_load(module, names):
    for name in names.split():
        assert pickle.loads(f"cvmesh.{module}\n{name}\n.".encode()).__name__ == name


def test_a_compiled_module_is_pickled_with_its_weights():
    model, x = vmesh.jit(torch.nn.Linear(3, 2)), torch.randn(4, 3)
    expected = model(x)
    assert pickle.loads(pickle.dumps(model))(x).equal(expected)
