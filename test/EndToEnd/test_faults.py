"""A tool that is interrupted, killed or out of disk leaves each output as it was."""

import signal
import subprocess
import time

import numpy as np
import pytest

from processes import BIN, finish, started
from programs import ROOT, example

LARGE = """func.func @main() -> (tensor<3xf32>, tensor<100000000xi8>) {
  %a = vmesh.arange : tensor<3xf32>
  %b = vmesh.full 1 : tensor<100000000xi8>
  return %a, %b : tensor<3xf32>, tensor<100000000xi8>
}"""


@pytest.fixture
def old(tmp_path):
    """Two outputs of an earlier run, alone in their folder."""
    (tmp_path / "out").mkdir()
    paths = [tmp_path / "out" / name for name in ("a.npy", "b.npy")]
    for path in paths:
        path.write_text("old")
    return paths


def check_untouched(old):
    found = {path: path.read_bytes() for path in old[0].parent.iterdir()}
    assert found == dict.fromkeys(old, b"old")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def list_drafts(old):
    return list(old[0].parent.glob(".vmesh-*"))


def run_command(tmp_path, text, outputs):
    (tmp_path / "p.mlir").write_text(text)
    flags = [word for path in outputs for word in ("--output", path)]
    return [BIN / "vmesh-run", tmp_path / "p.mlir", *flags]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_an_endless_run(number, target, tmp_path, old):
    np.save(tmp_path / "x.npy", np.ones(4, np.float32))
    command = run_command(tmp_path, (ROOT / "test/Inputs/endless.mlir").read_text(), old[:1])
    # A shell starts its background jobs with SIGINT ignored.
    with started(
        ["env", "--default-signal", *command, *target, "--input", tmp_path / "x.npy"]
    ) as job:
        wait_until(lambda: list_drafts(old))
        time.sleep(0.1)
        job.send_signal(number)
        assert job.wait(10) == -number
    check_untouched(old)


def test_a_kill_while_results_are_written(tmp_path, old):
    with started(run_command(tmp_path, LARGE, old)) as job:
        # The first result is whole by then, and must wait for the second.
        wait_until(lambda: any(path.stat().st_size for path in list_drafts(old)))
        job.kill()
        assert job.wait() == -signal.SIGKILL
    for draft in list_drafts(old):
        draft.unlink()
    check_untouched(old)


def test_a_limit_on_the_size_of_files(tmp_path, old):
    limited = ["prlimit", "--fsize=200"]
    for command in (
        run_command(tmp_path, LARGE, old),
        [BIN / "vmesh-opt", tmp_path / "p.mlir", "--vmesh-to-cpu", "-o", old[1]],
    ):
        done = finish([*limited, *command])
        assert done.returncode == 1
        assert f"cannot write '{old[1]}': File too large" in done.stderr
        check_untouched(old)


def test_a_full_disk(tmp_path, old):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this machine does not allow mount namespaces")
    script = (
        'mount -t tmpfs -o size=1m none "$0" && cd "$0" && printf old | tee a.npy >b.npy && '
        '{ "$@"; echo $?; ls -A; cat a.npy b.npy; }'
    )
    command = run_command(tmp_path, LARGE, old)
    done = finish(["unshare", "-rm", "sh", "-c", script, old[0].parent, *command])
    assert done.stdout == "1\na.npy\nb.npy\noldold"
    assert f"cannot write '{old[1]}': No space left on device" in done.stderr


def test_a_pass_that_fails_leaves_the_module_that_it_would_replace(tmp_path):
    path = tmp_path / "p.mlir"
    path.write_text(example("fallback"))
    done = finish([BIN / "vmesh-opt", path, "--vmesh-to-spmd=fallback=error", "-o", path])
    assert (done.returncode, path.read_text()) == (1, example("fallback"))
    assert finish([BIN / "vmesh-opt", path, "--vmesh-to-spmd", "-o", path]).returncode == 0
    assert "vmesh.vmap" not in path.read_text()


def test_a_signal_that_is_ignored_costs_no_result(tmp_path, old):
    with started(["nohup", *run_command(tmp_path, LARGE, old)]) as job:
        wait_until(lambda: list_drafts(old))
        job.send_signal(signal.SIGHUP)
        assert job.wait(60) == 0
    assert np.load(old[0]).tolist() == [0, 1, 2]


def test_standard_output_that_is_full(tmp_path):
    (tmp_path / "p.mlir").write_text(example("init"))
    for tool in "vmesh-run", "vmesh-opt":
        done = finish(["sh", "-c", '"$@" >/dev/full', "sh", BIN / tool, tmp_path / "p.mlir"])
        assert (done.returncode, done.stderr) == (
            1,
            f"{tool}: error: cannot print: No space left on device\n",
        )


def test_an_output_keeps_what_stands_around_it(tmp_path):
    folder = tmp_path / "50% done"
    folder.mkdir()
    module, link, log = folder / "p.mlir", folder / "link", folder / "log"
    module.write_text(example("init"))
    link.symlink_to("not yet")
    for mode in None, 0o664, 0o444:
        if mode:
            link.chmod(mode)
        assert finish([BIN / "vmesh-opt", module, "-o", link]).returncode == 0
        assert link.is_symlink()
        assert "func.func" in (folder / "not yet").read_text()
        assert mode in (None, link.stat().st_mode & 0o777)

    log.write_text("earlier\n")
    finish(["sh", "-c", '"$@" -o /dev/stdout >>"$0"', log, BIN / "vmesh-opt", module])
    assert log.read_text() == "earlier\n" + link.read_text()
    assert finish([BIN / "vmesh-run", module, "--explain-html", log]).returncode == 0
    assert "<html" in log.read_text()


def test_a_deadlock_names_the_stray_rank_of_a_large_mesh():
    text = """vmesh.mesh @mesh <dp = 32>
!whole = !vmesh.tensor<32xf32, @mesh, [shard(0)]>
!t = tensor<1xf32>
func.func @main() -> !whole {
  %w = vmesh.arange : !whole
  %out = vmesh.local_map (%w) on @mesh[dp]
      in_placements = [[shard(0)]] out_placements = [[shard(0)]] {
  ^bb0(%x: !t):
    %rank = comm.rank @mesh[dp]
    %first = arith.constant 0 : index
    %last = arith.constant 31 : index
    %is_last = arith.cmpi eq, %rank, %last : index
    %y = scf.if %is_last -> !t {
      %got = comm.recv from %first on @mesh[dp] tag = 0 : !t
      scf.yield %got : !t
    } else {
      scf.yield %x : !t
    }
    vmesh.yield %y : !t
  } : (!whole) -> !whole
  return %out : !whole
}"""
    done = finish([BIN / "vmesh-run", "-"], text)
    assert done.stderr.endswith("rank 31 waits at <stdin>:14:14\n  and 16 more\n"), done.stderr
