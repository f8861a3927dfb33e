"""Bad input gets a located error in the user's own terms, status 1, and no output file."""

import re

import numpy as np
import pytest

from programs import example
from vmesh import _tools

IDS = np.zeros((6, 16), np.int64)
TABLES = np.zeros((6, 100, 32), np.float32)


@pytest.fixture
def refusal(tmp_path):
    """Runs a program that must be refused, at the first line that holds `at` if that is given.

    An input is an array or the bytes of a file. Returns the messages of the error and its notes.
    """

    def run(text, inputs, *flags, at=None, num_outputs=1):
        program = tmp_path / "p.mlir"
        program.write_text(text)
        paths = [tmp_path / f"in{position}.npy" for position in range(len(inputs))]
        for path, content in zip(paths, inputs, strict=True):
            if isinstance(content, bytes):
                path.write_bytes(content)
            elif content is not None:
                np.save(path, content)
        outputs = [tmp_path / f"out{position}.npy" for position in range(num_outputs)]

        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        with pytest.raises(_tools.ToolError) as caught:
            _tools.run_files(program, paths, outputs, *flags)
        stderr = caught.value.stderr
        assert caught.value.status == 1, stderr
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

        error = re.search(rf"^{re.escape(str(program))}:(\d+):\d+: error: ", stderr, re.MULTILINE)
        assert error, stderr
        if at:
            assert int(error[1]) == text[: text.index(at)].count("\n") + 1, stderr
        # Quoted source, dumped ops and paths would hold the numbers that the tests look for.
        messages = re.findall(r"(?:error|note): (?!see current operation)(.*)", stderr)
        return "\n".join(messages).replace(f"{tmp_path}/", "")

    return run


def numbers_in(message):
    return {int(number) for number in re.findall(r"-?\d+", message)}


def test_malformed_module(refusal):
    refusal(example("embedding").replace("out_dims = [0]", "out_dims = [0"), [], at="out_dims")


def test_undefined_value(refusal):
    text = example("embedding").replace("vmesh.yield %rows", "vmesh.yield %missing")
    refusal(text, [IDS, TABLES], at="%missing")


def test_missing_entry(refusal):
    assert "forward" in refusal(example("embedding"), [IDS, TABLES], "--entry", "forward")


def test_mismatched_batch_sizes(refusal):
    text = example("embedding").replace("<6x16xi64", "<13x16xi64")
    message = refusal(text, [np.zeros((13, 16), np.int64), TABLES], at="vmesh.vmap")
    assert {6, 13} <= numbers_in(message)


def test_fewer_placements_than_axes(refusal):
    text = example("embedding").replace("[shard(0), replicate]", "[shard(0)]")
    message = refusal(text, [IDS, TABLES])
    assert "mesh" in message
    assert {1, 2} <= numbers_in(message)


def test_shard_of_a_dim_that_the_tensor_lacks(refusal):
    text = example("embedding").replace("shard(2)", "shard(5)")
    assert 5 in numbers_in(refusal(text, [IDS, TABLES], at="shard(5)"))


def test_undeclared_mesh(refusal):
    text = example("embedding").replace("xi64, @mesh", "xi64, @elsewhere")
    assert "elsewhere" in refusal(text, [IDS, TABLES])


def test_two_meshes_in_one_op(refusal, target):
    text = """\
!a = !vmesh.tensor<8xf32, @north, [shard(0)]>
!b = !vmesh.tensor<8xf32, @south, [shard(0)]>
vmesh.mesh @north <x = 2>
vmesh.mesh @south <y = 2>
func.func @main(%a: !a, %b: !b) -> tensor<8xf32> {
  %sum = vmesh.add %a, %b : (!a, !b) -> tensor<8xf32>
  return %sum : tensor<8xf32>
}
"""
    message = refusal(text, [np.zeros(8, np.float32)] * 2, *target, at="vmesh.add")
    assert "north" in message
    assert "south" in message


def test_random_op_under_the_default_randomness(refusal, target):
    text = example("dropout").replace(" randomness = different", "")
    x = np.ones((6, 4000), np.float32)
    message = refusal(text, [x], *target, at="vmesh.dropout", num_outputs=2)
    for word in ("randomness", "same", "different"):
        assert word in message


def test_wrong_element_type(refusal):
    message = refusal(example("embedding"), [IDS, TABLES.astype("i4")], at="func.func")
    for part in ("in1.npy", "i32", "f32"):
        assert part in message


def test_wrong_shape(refusal):
    message = refusal(example("embedding"), [IDS[:, :13], TABLES], at="func.func")
    assert "in0.npy" in message
    assert {13, 16} <= numbers_in(message)


@pytest.mark.parametrize("length", [0, 20, -1], ids=["empty", "in_the_header", "in_the_data"])
def test_truncated_input(length, refusal, tmp_path):
    [path] = _tools.save_arrays(tmp_path, [IDS])
    content = path.read_bytes()[:length]
    assert "in0.npy" in refusal(example("embedding"), [content, TABLES], at="func.func")


@pytest.mark.parametrize("content", [b"1,2,3\n4,5,6\n", None], ids=["text", "no_such_file"])
def test_input_that_is_no_npy_file(content, refusal):
    assert "in1.npy" in refusal(example("embedding"), [IDS, content], at="func.func")


@pytest.mark.parametrize("count", [1, 3])
def test_wrong_number_of_inputs(count, refusal):
    message = refusal(example("embedding"), [IDS, TABLES, IDS][:count], at="func.func")
    assert {2, count} <= numbers_in(message)


@pytest.mark.parametrize("count", [1, 3])
def test_wrong_number_of_outputs(count, refusal):
    x = np.zeros((6, 10), np.float32)
    message = refusal(example("var_mean"), [x], at="func.func", num_outputs=count)
    assert {2, count} <= numbers_in(message)


@pytest.mark.parametrize("index", [137, -3])
def test_embedding_index_out_of_range(index, refusal, target):
    ids = IDS.copy()
    ids[4, 3] = index
    message = refusal(example("embedding"), [ids, TABLES], *target, at="vmesh.embedding")
    assert "embedding" in message
    assert {index, 100} <= numbers_in(message)


def test_index_out_of_range_leaves_an_old_output_alone(refusal, target, tmp_path):
    (tmp_path / "out0.npy").write_bytes(b"from an earlier run")
    index = np.zeros((6, 12), np.int64)
    index[5, 11] = 23
    inputs = [np.zeros((6, 9, 4), np.float32), index, np.zeros((6, 12, 4), np.float32)]
    # The rows are split over tp, so the bound must be the whole's and not a shard's.
    message = refusal(example("index_add"), inputs, *target, at="vmesh.index_add")
    assert "index_add" in message
    assert {23, 9} <= numbers_in(message)


def test_label_out_of_range(refusal, target):
    labels = np.zeros((10, 6), np.int64)
    labels[9, 5] = 11
    message = refusal(example("one_hot"), [labels], *target, at="vmesh.one_hot")
    assert "one_hot" in message
    assert {11, 7} <= numbers_in(message)


def test_division_by_zero(refusal, target):
    text = example("positions").replace("vmesh.add", "vmesh.floor_div")
    assert "zero" in refusal(text, [np.ones((6, 10), np.int64)], *target, at="vmesh.floor_div")
