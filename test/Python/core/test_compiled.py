import resource
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from core_modules import EXAMPLES, calling_per_row, doubling, embedding_case
from numpy.testing import assert_allclose, assert_array_equal

import vmesh
from vmesh import ArrayType, Mesh, Replicate, Shard

MESH = Mesh(dp=2, tp=2)


@pytest.fixture(scope="module")
def embedding():
    return vmesh.compile(EXAMPLES / "embedding.mlir")


def test_takes_sharded_and_plain_arrays(embedding):
    ids, tables, expected = embedding_case()
    assert embedding.mesh == MESH
    assert embedding.argument_types == (
        ArrayType((6, 16), "i64", (Shard(0), Replicate())),
        ArrayType((6, 100, 32), "f32", (Shard(0), Shard(2))),
    )
    (out,) = embedding(ids, vmesh.distribute(tables, MESH, [Shard(0), Shard(2)]))
    assert (out.type,) == embedding.result_types
    assert_array_equal(out.full(), expected, strict=True)


@pytest.mark.parametrize("shape", [(4, 6), (5, 3), (1, 6), (2, 1), (0, 2)])
@pytest.mark.parametrize(
    "placements",
    ["shard(0), shard(0)", "shard(0), shard(1)", "replicate, shard(1)", "partial(sum), shard(0)"],
)
def test_a_plain_argument_is_cut_as_the_program_wants(shape, placements):
    double = vmesh.compile(
        doubling(f"!vmesh.tensor<{shape[0]}x{shape[1]}xi32, @mesh, [{placements}]>")
    )
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    x.flags.writeable = False
    for given in x, np.asfortranarray(x):
        assert_array_equal(double(given)[0].full(), 2 * x, strict=True)


def test_a_program_with_no_mesh_runs_on_one_rank():
    (out,) = vmesh.compile(doubling("tensor<f32>", mesh=""))(1.5)
    assert (out.mesh, out.placements, out.to_local().item()) == (Mesh(), (), 3)


def test_the_seed_decides_the_random_values():
    init = vmesh.compile(EXAMPLES / "init.mlir")
    first, again, other = (init(seed=seed)[0].full() for seed in (2**64 - 1, -1, 2))
    assert_array_equal(first, again)
    assert (first != other).mean() > 0.99
    with pytest.raises(ValueError, match="64 bits"):
        init(seed=2**64)


def test_bad_arguments(embedding):
    ids, tables, _ = embedding_case()
    with pytest.raises(TypeError, match=r"@main takes 2 argument\(s\), but got 1"):
        embedding(ids)
    with pytest.raises(TypeError, match=r"argument #1 of @main is 6x100x32xf32, but got .*xf64"):
        embedding(ids, tables.astype(np.float64))
    with pytest.raises(TypeError, match="argument #0 of @main: expected a NumPy array"):
        embedding("ids", tables)
    with pytest.raises(ValueError, match=r"#0 .* as \[Shard\(0\), Replicate\(\)\], .*distribute"):
        embedding(vmesh.distribute(ids, MESH, [Shard(1), Replicate()]), tables)
    with pytest.raises(ValueError, match=r"got an array on Mesh\(a=2, b=2\)"):
        embedding(vmesh.distribute(ids, Mesh(a=2, b=2), [Shard(0), Replicate()]), tables)


def test_a_failed_run_is_located_and_leaves_the_mesh_usable(embedding):
    ids, tables, expected = embedding_case()
    with pytest.raises(vmesh.RunError, match=r"embedding.mlir:10:\d+: error: .*index 123"):
        embedding(np.where(ids == ids[5, 0], 123, ids), tables)
    assert_array_equal(embedding(ids, tables)[0].full(), expected)


def test_compile_errors_are_located_and_give_the_fix_in_python():
    text = (EXAMPLES / "positions.mlir").read_text().replace("{implicit_replication}", "")
    with pytest.raises(vmesh.CompileError) as caught:
        vmesh.compile(text)
    error, note = caught.value.diagnostics
    assert (error.severity, error.file, error.line, note.line) == ("error", "<module>", 10, 9)
    assert "or pass implicit_replication=True" in note.message
    assert text.splitlines()[9].strip() in str(caught.value)
    assert vmesh.compile(text, implicit_replication=True).mesh.size > 1


@pytest.mark.parametrize(
    ("text", "options", "error", "words"),
    [
        ("func.func @main(", {}, vmesh.CompileError, "<module>:1:16: error: expected"),
        ("\0\udcff", {}, vmesh.CompileError, "error"),
        (doubling("tensor<f32>"), {"entry": "f"}, vmesh.CompileError, 'pass entry="main"'),
        (EXAMPLES / "var_mean.mlir", {"strict_collectives": True}, vmesh.CompileError, "mlir:9:"),
        (EXAMPLES / "fallback.mlir", {"fallback": "error"}, vmesh.CompileError, "@moments"),
        (EXAMPLES / "var_mean.mlir", {"mesh": Mesh(dp=4)}, ValueError, "written for Mesh"),
        (calling_per_row(4), {"fallback": "ignore"}, vmesh.CompileError, "custom_calls={'body'"),
        ("", {"fallback": "loud"}, ValueError, "warn, ignore, error"),
        ("", {"device": "cuda", "mesh": MESH}, ValueError, "the mesh is on 'cpu'"),
        (b"", {}, TypeError, "text or its Path"),
    ],
)
def test_refused_compiles(text, options, error, words):
    with pytest.raises(error, match=words):
        vmesh.compile(text, **options)


def test_text_that_is_too_deep_to_parse():
    with pytest.raises(vmesh.CompileError, match="<module>:2:400: error: brackets nest more"):
        vmesh.compile("module attributes {a.b =\n" + "[" * 100_000)


def test_a_fallback_warns_at_its_line_and_is_explained():
    with pytest.warns(vmesh.FallbackWarning, match='@body.*fallback="ignore"') as caught:
        compiled = vmesh.compile(calling_per_row(7), custom_calls={"body": np.sin})
    assert [(warning.filename, warning.lineno) for warning in caught] == [("model.py", 7)]
    (fallback,) = compiled.explain().fallbacks
    assert (fallback.callee, fallback.location, fallback.examples) == ("body", "model.py:7:4", 2)
    with warnings.catch_warnings(action="error"):
        vmesh.compile(calling_per_row(7), custom_calls={"body": np.sin}, fallback="ignore")


def test_explain_lists_collectives_and_memory(embedding):
    assert embedding.explain().collectives == []
    assert embedding.explain().bytes_per_rank - embedding.explain().temporary_bytes == (
        3 * 16 * 8 + 3 * 100 * 16 * 4 + 3 * 16 * 16 * 4
    )
    report = vmesh.compile(EXAMPLES / "var_mean.mlir").explain()
    first = report.collectives[0]
    assert (first.kind, first.axes, first.nbytes) == ("all_reduce", ("tp",), 3 * 8)
    assert "var_mean.mlir:9:" in first.location
    assert f"{first.location}: all_reduce on [tp]" in str(report)
    assert first.location in report._repr_html_()


def test_a_mesh_too_large_to_run_can_be_explained():
    type_ = "!vmesh.tensor<4096xf32, @mesh, [shard(0)]>"
    double = vmesh.compile(doubling(type_, "vmesh.mesh @mesh <dp = 1024>"))
    assert double.explain().bytes_per_rank == 32
    with pytest.raises(vmesh.RunError, match="at most 256"):
        double(np.ones(4096, np.float32))


@pytest.mark.parametrize(
    ("stage", "present", "absent"),
    [
        ("source", "vmesh.vmap", "comm."),
        ("batched", "vmesh.var_mean", "vmesh.vmap"),
        ("sharded", "vmesh.redistribute", "comm."),
        ("spmd", "comm.all_reduce", "vmesh.redistribute"),
        ("llvm", "llvm.func", "comm."),
    ],
)
def test_mlir_gives_each_stage(stage, present, absent):
    text = vmesh.compile(EXAMPLES / "var_mean.mlir").mlir(stage)
    assert present in text
    assert absent not in text
    if stage != "llvm":
        x = np.arange(60, dtype=np.float32).reshape(6, 10) ** 2
        assert_allclose(vmesh.compile(text)(x)[0].full(), x.var(1, ddof=1), rtol=1e-5)


class TestDonation:
    TYPE = "!vmesh.tensor<5xf64, @mesh, [shard(0), replicate]>"

    def compile(self, second=""):
        return vmesh.compile(f"""vmesh.mesh @mesh <dp = 2, tp = 2>
func.func @main(%x: {self.TYPE} {{vmesh.donate}}, %y: {self.TYPE} {second}) -> {self.TYPE} {{
  %sum = vmesh.add %x, %y : {self.TYPE}
  return %sum : {self.TYPE}
}}""")

    @pytest.fixture
    def x(self):
        return vmesh.distribute(np.arange(5.0), MESH, [Shard(0), Replicate()])

    def test_the_result_is_computed_in_the_argument(self, x):
        add, view = self.compile(), x.to_local(3)
        assert add.donors == (0,)
        assert add(x, np.ones(5))[0] is x
        assert view.tolist() == [4, 5]

    def test_a_plain_array_is_never_changed(self):
        plain = np.arange(5.0)
        assert_array_equal(self.compile()(plain, plain)[0], 2 * np.arange(5.0))
        assert_array_equal(plain, np.arange(5.0))

    def test_a_donated_array_may_also_be_read(self, x):
        assert_array_equal(self.compile()(x, x)[0], 2 * np.arange(5.0))

    def test_a_refused_call_changes_nothing(self, x):
        with pytest.raises(TypeError, match="argument #1"):
            self.compile()(x, np.ones(4))
        with pytest.raises(ValueError, match="both donated"):
            self.compile("{vmesh.donate}")(x, x)
        views = [x.to_local(rank) for rank in range(4)]
        alias = vmesh.ShardedArray.from_local(views, MESH, x.placements, x.shape)
        with pytest.raises(vmesh.RunError, match="shares memory with argument #1"):
            self.compile()(x, alias)
        assert_array_equal(x, np.arange(5.0))


def test_a_repeated_call_touches_no_new_memory():
    size = 1 << 23
    double = vmesh.compile(doubling(f"!vmesh.tensor<{size}xf32, @mesh, [shard(0), shard(0)]>"))
    x = np.ones(size, np.float32)
    for call in range(12):
        if call == 2:
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        (out,) = double(x)
    # A new result, or a copy of x, takes 16 faults even with huge pages.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 10 * 8
    assert out.to_local(3).min() == 2


def test_a_result_is_not_reused_while_a_view_of_it_lives():
    double = vmesh.compile(doubling("tensor<4xf64>"))
    views = [double(np.full(4, float(value)))[0].to_local() for value in range(4)]
    assert [view[0] for view in views] == [0, 2, 4, 6]


def test_threads_share_a_mesh():
    programs = [vmesh.compile(EXAMPLES / "var_mean.mlir") for _ in range(2)]

    def take_means(value):
        return programs[value % 2](np.full((6, 10), value, np.float32))[1].full()

    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(take_means, range(100)))
    assert_array_equal(means, np.arange(100)[:, None] * np.ones(6))


def test_the_manuals_example_prints_what_it_says(monkeypatch, capsys):
    monkeypatch.chdir(EXAMPLES.parent)
    blocks = (EXAMPLES.parent / "docs/python.md").read_text().split("```")
    exec(blocks[1].removeprefix("python"), {})
    assert capsys.readouterr().out.strip() == blocks[3].strip()


def test_unknown_sizes_follow_the_arguments():
    text = doubling("!vmesh.tensor<?x3xi64, @mesh, [shard(0), replicate]>")
    double = vmesh.compile(text)
    for rows in (5, 1, 5):
        x = np.arange(rows * 3).reshape(rows, 3)
        assert_array_equal(double(x)[0].full(), 2 * x)
    with pytest.raises(vmesh.CompileError, match=r"but got the shape \[5, 4\]"):
        double(np.zeros((5, 4), np.int64))
    with pytest.raises(AttributeError, match="pass shapes="):
        double.explain()
    assert vmesh.compile(text, shapes=[(7, 3)]).result_types[0].shape == (7, 3)


def test_bytecode_and_a_byte_order_mark():
    ids, tables, expected = embedding_case()
    text = (EXAMPLES / "embedding.mlir").read_text()
    for module in EXAMPLES.parent / "test/EndToEnd/Released/0.1/embedding.mlirbc", "\ufeff" + text:
        assert (vmesh.compile(module)(ids, tables)[0].full() == expected).all()
