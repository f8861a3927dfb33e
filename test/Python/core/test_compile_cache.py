import io
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from core_modules import calling_per_row, doubling
from numpy.testing import assert_array_equal

import vmesh
from vmesh import _native, _progress
from vmesh._source import Source


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VMESH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Has an entry for each time that the compiler has run."""
    runs, run = [], Source._run
    monkeypatch.setattr(Source, "_run", lambda *arguments: runs.append(1) or run(*arguments))
    return runs


def check_doubling(size=4, **options):
    (out,) = vmesh.compile(doubling(f"tensor<{size}xf64>"), **options)(np.ones(size))
    assert out.full().tolist() == [2] * size


def test_a_hit_keeps_the_warning_and_the_report_and_takes_new_bodies(folder, compiles):
    x, reports = np.arange(15, dtype=np.float32).reshape(5, 3), []
    for body in np.square, np.negative:
        with pytest.warns(vmesh.FallbackWarning):
            compiled = vmesh.compile(calling_per_row(5), custom_calls={"body": body})
        assert_array_equal(compiled(x)[0], body(x))
        reports.append((compiled.explain(), str(compiled.explain())))
    assert len(compiles) == 1
    assert reports[0] == reports[1]
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


def test_the_key_has_the_text_the_options_and_the_build(folder, compiles, monkeypatch):
    check_doubling()
    check_doubling(5)
    check_doubling(strict_collectives=True)
    monkeypatch.setattr(_native, "identity", lambda: "another build")
    check_doubling()
    assert len(compiles) == len(list(folder.iterdir())) == 4


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"]
)
def test_a_damaged_entry_is_rebuilt(folder, compiles, damage):
    check_doubling()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    check_doubling()
    check_doubling()
    assert len(compiles) == 2


def test_the_entry_used_longest_ago_goes_first(folder, compiles, monkeypatch):
    check_doubling(4)
    (first,) = folder.iterdir()
    check_doubling(5)
    (second,) = set(folder.iterdir()) - {first}
    (folder / "notes.txt").write_text("not an entry")
    for age, path in enumerate([folder / "notes.txt", first, second]):
        os.utime(path, (age, age))
    monkeypatch.setenv("VMESH_CACHE_MIB", f"{2.5 * first.stat().st_size / 2**20:f}")
    check_doubling(4)
    check_doubling(6)
    assert (first.exists(), second.exists(), len(list(folder.iterdir()))) == (True, False, 3)


def test_the_folder_is_not_listed_for_each_entry(folder, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    for size in range(1, 5):
        check_doubling(size)
    assert (listed.count(folder), len(os.listdir(folder))) == (1, 4)


def test_it_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("VMESH_CACHE_MIB", "0")
    check_doubling()
    assert not folder.exists()
    monkeypatch.setenv("VMESH_CACHE_MIB", "lots")
    with pytest.raises(ValueError, match="VMESH_CACHE_MIB must be a number"):
        check_doubling()


def test_a_folder_that_others_can_write_is_not_used(folder, compiles):
    check_doubling()
    folder.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users can write there"):
        check_doubling()
    assert len(compiles) == 2


def test_a_folder_that_cannot_be_made_is_no_error(folder):
    folder.write_text("a file")
    check_doubling()
    assert folder.read_text() == "a file"


def test_writers_of_one_entry_leave_it_whole(folder, compiles):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_doubling, [4] * 4))
    compiles.clear()
    check_doubling()
    assert (compiles, len(list(folder.iterdir()))) == ([], 1)


def start_compiling(prelude):
    """Compiles and checks a few programs in a process of its own."""
    script = f"""{prelude}
from test_compile_cache import check_doubling
for size in range(1, 12):
    check_doubling(size)"""
    return subprocess.Popen([sys.executable, "-B", "-c", script], cwd=Path(__file__).parent)


def test_processes_share_a_cache_that_is_too_small_for_them(folder, monkeypatch):
    monkeypatch.setenv("VMESH_CACHE_MIB", "0.02")
    assert [job.wait(120) for job in [start_compiling("") for _ in range(3)]] == [0, 0, 0]
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= 0.02 * 2**20


def test_a_full_disk_leaves_no_entry_and_is_no_error(folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    assert start_compiling(limit).wait(120) == 0
    assert not list(folder.iterdir())


def test_a_kill_halfway_through_an_entry_leaves_none(folder, compiles):
    kill = """import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"""
    assert start_compiling(kill).wait(120) == -signal.SIGXFSZ
    assert [(path.suffix == ".vmesh", path.stat().st_size) for path in folder.iterdir()] == [
        (False, 500)
    ]
    check_doubling(1)
    check_doubling(1)
    assert len(compiles) == 1


def test_an_object_must_be_whole_and_of_this_build():
    code = _native.Compiler(doubling("tensor<f32>").encode(), b"m").compile()
    with pytest.raises(vmesh.CompileError, match="not a whole object"):
        _native.Program(code[:-1], {})
    identity = _native.identity().encode()
    with pytest.raises(vmesh.CompileError, match="another build"):
        _native.Program(code.replace(identity, identity[::-1]), {})


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_is_erased(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    with _progress.show_progress(lambda: "a step"):
        for _ in range(3000 if is_terminal else 5):
            if not stream.getvalue():
                time.sleep(0.01)
    shown = stream.getvalue()
    assert shown.endswith(" s: a step\r\x1b[K") if is_terminal else not shown


def test_the_step_can_be_read_while_the_compiler_runs():
    adds = "\n".join(f"%x{i + 1} = vmesh.add %x{i}, %x0 : !t" for i in range(1000))
    text = f"!t = tensor<8xf32> func.func @main(%x0: !t) -> !t {{ {adds} return %x1000 : !t }}"
    compiler, steps = _native.Compiler(text.encode(), b"m"), set()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(compiler.compile)
        while not running.done():
            steps.add(compiler.step())
            time.sleep(0.0005)
    assert any(step.startswith("vmesh-") for step in steps)
