"""Files as users save them give the results of clean ones, or a message."""

import io
import random

import numpy as np
import pytest
import safetensors.torch
import torch

from programs import element_of, tensor_type
from vmesh import _tools


def identity(shape, element):
    type_ = tensor_type(shape, element)
    return f"func.func @main(%x: {type_}) -> {type_} {{\n  return %x : {type_}\n}}\n"


@pytest.fixture
def through(tmp_path):
    """Passes a file through a function that returns its argument."""

    def run(path, shape, element):
        program = tmp_path / "p.mlir"
        program.write_text(identity(shape, element))
        return _tools.run_files(program, [path], [tmp_path / "out.npy"], "--target=reference")

    return run


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save, through, tmp_path, rng):
    arrays = {
        "fortran": np.asfortranarray(rng.standard_normal((3, 5), np.float32)),
        "big endian": np.arange(6, dtype=">i4"),
        "zero:d": np.array(True),
        "empty": np.zeros((0, 3)),
    }
    path = tmp_path / "my data.npz"
    save(path, **arrays)
    for name, array in arrays.items():
        [got] = through(f"{path}:{name}", array.shape, element_of(array)).results
        np.testing.assert_array_equal(got, array)
    with pytest.raises(_tools.ToolError, match="several arrays; add ':' and one of big endian, e"):
        through(path, (), "i1")
    with pytest.raises(_tools.ToolError, match="no array 'x', but has big endian"):
        through(f"{path}:x", (), "i1")


def test_safetensors_carry_bf16_in_and_out(tmp_path):
    weight = torch.randn(3, 5, generator=torch.manual_seed(0)).bfloat16()
    source, result = tmp_path / "model.safetensors", tmp_path / "out.safetensors"
    safetensors.torch.save_file({"a": torch.ones(7), "fc[0]": weight}, source, {"format": "pt"})
    flags = ["-", f"--input={source}:fc[0]", f"--output={result}:twice"]
    text = identity((3, 5), "bf16").replace("3x5", "?x5")
    text = text.replace("return %x", "%y = vmesh.add %x, %x : tensor<?x5xbf16>\n return %y")
    _tools._invoke("vmesh-run", flags, text)
    torch.testing.assert_close(safetensors.torch.load_file(result), {"twice": 2 * weight})


def test_a_result_does_not_replace_an_archive_of_other_arrays(tmp_path):
    model, data = tmp_path / "model.safetensors", tmp_path / "data.npz"
    safetensors.torch.save_file({"a": torch.ones(2), "b": torch.ones(3)}, model)
    np.savez(data, a=np.ones(2))
    before = model.read_bytes(), data.read_bytes()

    def write(output):
        flags = ["-", f"--input={model}:a", f"--output={output}"]
        _tools._invoke("vmesh-run", flags, identity((2,), "f32"))

    for output, words in (f"{model}:a", "'b', which would be lost"), (data, "not as .npz"):
        with pytest.raises(_tools.ToolError, match=words):
            write(output)
    assert (model.read_bytes(), data.read_bytes()) == before
    for _ in range(2):
        write(tmp_path / "again.safetensors:a")


def test_a_type_that_vmesh_lacks_is_named_beside_the_arguments(through, tmp_path):
    np.save(tmp_path / "x.npy", np.array(["ab", "c"]))
    with pytest.raises(_tools.ToolError, match=r"U2.*the argument is 2xf32"):
        through(tmp_path / "x.npy", (2,), "f32")


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.array([-128, 127]), np.int8),
        (np.array([0, 255], np.uint8), np.int64),
        (np.array([0.1, np.nan, -np.inf, 1e-60]), np.float32),
        # Rounded to f32 first, this would be a tie, and go down.
        (np.array([1 + 2.0**-11 + 2.0**-40, 65504]), np.float16),
        (np.array([0.1 + 2j]), np.complex64),
    ],
)
def test_default_types_are_narrowed(array, dtype, through, tmp_path):
    want = array.astype(dtype)
    run = through(*_tools.save_arrays(tmp_path, [array]), array.shape, element_of(want))
    np.testing.assert_array_equal(run.results[0], want, strict=True)
    assert ("note:" in run.stderr) == (array.dtype.kind in "fc")


@pytest.mark.parametrize(
    ("stored", "dtype"),
    [
        (np.float16, np.float32),
        (np.float16, np.float64),
        (np.float32, np.float64),
        (np.complex64, np.complex128),
    ],
)
def test_narrower_floats_are_widened(stored, dtype, through, tmp_path):
    array = np.array([0.1, 6e-8, np.nan, -np.inf, 65504]).astype(stored)
    want = array.astype(dtype)
    run = through(*_tools.save_arrays(tmp_path, [array]), array.shape, element_of(want))
    np.testing.assert_array_equal(run.results[0], want, strict=True)
    assert not run.stderr


@pytest.mark.parametrize(
    ("array", "element", "message"),
    [
        (np.array([1, 128]), "i8", "holds i64, and its value 128 does not fit in i8"),
        (np.array([1, -1]), "ui64", "value -1 does not fit in ui64"),
        (np.array([1, 1e39]), "f32", r"value 1e\+39 does not fit in f32"),
        (np.array([1, 0]), "f32", "is 2xf32, but .* holds 2xi64"),
        (np.array([1, 0]), "i1", "is 2xi1, but .* holds 2xi64"),
        (np.array([1, None]), "i64", "pickled"),
    ],
)
def test_other_types_are_refused(array, element, message, through, tmp_path):
    with pytest.raises(_tools.ToolError, match=message):
        through(*_tools.save_arrays(tmp_path, [array]), array.shape, element)


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_a_damaged_archive_is_refused_or_harmless(suffix, through, tmp_path):
    x, stream, rng = np.arange(4), io.BytesIO(), random.Random(0)
    np.savez_compressed(stream, x=x)
    whole = stream.getvalue() if suffix == "npz" else safetensors.torch.save({"x": torch.tensor(x)})
    # The elements of a safetensors file have no checksum.
    checked = len(whole) - (0 if suffix == "npz" else x.nbytes)
    damaged = [whole[:at] for at in rng.sample(range(len(whole)), 6)]
    damaged += [whole[:at] + b"\xff" + whole[at + 1 :] for at in rng.sample(range(checked), 18)]
    damaged.append((1 << 20).to_bytes(8, "little") + b"[" * (1 << 20))
    path, statuses = tmp_path / f"x.{suffix}", []
    for content in damaged:
        path.write_bytes(content)
        try:
            np.testing.assert_array_equal(through(path, (4,), "i64").results[0], x)
        except _tools.ToolError as refusal:
            statuses.append(refusal.status)
    assert set(statuses) == {1}


def test_a_module_from_another_editor(tmp_path):
    program = tmp_path / "my module é.mlir"
    text = "// Größe: 3 → 3\n" + identity((3,), "i64")
    program.write_text(text, "utf-8-sig", newline="\r\n")
    assert _tools.run(program, [np.arange(3)], 1).results[0].tolist() == [0, 1, 2]
    assert "func.func @main" in _tools._invoke("vmesh-opt", [program]).stdout
