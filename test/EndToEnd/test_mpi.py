"""vmesh-run with one process for each rank."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from mpi import MPIRUN, QUICK, Job, needs_mpi
from processes import BIN, finish, started
from programs import ROOT, Program, example
from test_examples import EXAMPLES
from vmesh import _tools

pytestmark = [needs_mpi, pytest.mark.unsanitized]

# Each rank says who it is, and then the ranks sum for ever.
ENDLESS = """\
!x = !vmesh.tensor<4xf32, @mesh, [shard(0)]>
!one = tensor<1xf32>
vmesh.mesh @mesh <dp = 4>
func.func private @announce(!one) -> !one
func.func @main(%x: !x) -> !x {
  %out = vmesh.local_map (%x) on @mesh[dp] in_placements = [[shard(0)]] out_placements = [[shard(0)]] {
  ^bb0(%mine: !one):
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %many = arith.constant 1000000000000 : index
    %first = vmesh.custom_call @announce(%mine) : (!one) -> !one
    %last = scf.for %i = %zero to %many step %one iter_args(%value = %first) -> !one {
      %next = comm.all_reduce max %value on @mesh[dp] : !one
      scf.yield %next : !one
    }
    vmesh.yield %last : !one
  } : (!x) -> !x
  return %out : !x
}
"""  # noqa: E501


@pytest.mark.parametrize(
    ("name", "mesh"),
    [("var_mean", (1, 7)), ("index_add", (2, 2)), ("fallback", (1, 1)), ("pipeline", (1, 3))],
)
def test_examples_match_numpy(name, mesh, tmp_path):
    case = EXAMPLES[name]
    job = Job(tmp_path, example(name, mesh), case.inputs, case.num_results)
    results = job.results(job.run(np.prod(mesh), "--repeat", "2"))
    for got, want in zip(results, case.expected(*case.inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=2e-4, atol=2e-4, strict=True)


def test_every_layout_and_placement_goes_through_files(tmp_path, rng):
    program = Program(mesh=(2, 2))
    x = rng.standard_normal((5, 3, 7))
    layouts = [x, np.asfortranarray(x), x.astype("f2"), x > 0, x[:1, :, :1], x[:0], x[0, 0, 0]]
    for array in layouts:
        for _ in range(3):
            program.output(program.argument(array))
    for placements in ("partial(sum), shard(1)", "partial(max), partial(prod)"):
        program.output(program.argument(x, placements))
    stored = [
        array.astype(array.dtype.newbyteorder(), order="K") if position % 2 else array
        for position, array in enumerate(program.inputs)
    ]
    job = Job(tmp_path, program.text(), stored, len(stored))
    for got, want in zip(job.results(job.run(4)), program.inputs, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_sums_have_the_bits_of_threads_in_many_pieces(tmp_path, rng):
    """Each rank's share of the 32 MB is more than MPI is given at once."""
    program = Program(mesh=(1, 3))
    x = rng.standard_normal((3, 8_000_000), np.float32)
    summed = program.op(
        "reduce sum {0} dims = [0]", [program.argument(x, "replicate, shard(0)")], x.shape[1:]
    )
    program.output(summed)
    job = Job(tmp_path, program.text(), [x], 1)
    np.testing.assert_array_equal(job.results(job.run(3))[0], x[0] + x[1] + x[2])


def test_only_the_first_rank_writes_an_output(tmp_path, rng):
    """The others may not write past 8 MiB in any file, which leaves MPI room for its own."""
    program = Program(mesh=(2, 2))
    x = rng.integers(1 << 60, size=(500_001, 3))
    program.output(program.argument(x, "shard(0), shard(1)"))
    job = Job(tmp_path, program.text(), [x], 1)
    limited = ["prlimit", f"--fsize={8 << 20}", *job.command]
    done = finish([*MPIRUN, *QUICK, "-n", 1, *job.command, ":", "-n", 3, *limited])
    np.testing.assert_array_equal(job.results(done)[0], x)

    job.outputs[0].unlink()
    done = finish([*MPIRUN, *QUICK, "-n", 1, *limited, ":", "-n", 3, *job.command])
    assert "cannot write" in job.refusal(done)


def test_all_is_said_once_and_as_threads_say_it(tmp_path):
    text = example("fallback")
    job = Job(tmp_path, text, EXAMPLES["fallback"].inputs, 0)
    flags = ["-", "--input", tmp_path / "in0.npy", "--explain"]
    alone = finish([BIN / "vmesh-run", *flags], text)
    many = finish([*MPIRUN, *QUICK, "-n", 4, BIN / "vmesh-run", *flags, "--comm", "mpi"], text)
    assert (many.returncode, many.stdout, many.stderr) == (0, alone.stdout, alone.stderr)
    assert many.stderr.count("warning:") == 1
    assert "result 1: 6x4xf32" in many.stdout
    assert job.files() == job.files_before


def test_an_index_out_of_range_on_one_rank(tmp_path):
    ids, tables = (array.copy() for array in EXAMPLES["embedding"].inputs)
    ids[4, 3] = 137
    job = Job(tmp_path, example("embedding", (2, 1)), [ids, tables], 1)
    assert re.search(r"p\.mlir:10:\d+: error: .*137.*100", job.refusal(job.run(2)))


def test_a_file_that_one_rank_lacks(tmp_path):
    job = Job(tmp_path, example("positions", (2, 1)), EXAMPLES["positions"].inputs, 1)
    other = [tmp_path / "absent.npy" if "in0" in str(word) else word for word in job.command]
    done = finish([*MPIRUN, *QUICK, "-n", 1, *job.command, ":", "-n", 1, *other])
    assert "cannot read" in job.refusal(done)
    assert "this happened on rank 1" in done.stderr


def test_a_rank_that_runs_out_of_memory(tmp_path):
    program = Program(mesh=(2, 1))
    program.output(program.emit("full 1.0 : {}", (2, 500_000_000), "f32", "shard(0), replicate"))
    job = Job(tmp_path, program.text(), [], 1)
    limited = ["prlimit", "--as=1900000000", *job.command]
    done = finish([*MPIRUN, *QUICK, "-n", 1, *job.command, ":", "-n", 1, *limited])
    assert "out of memory" in job.refusal(done)


def test_too_few_processes(tmp_path):
    job = Job(tmp_path, example("positions"), EXAMPLES["positions"].inputs, 1)
    assert re.search("4 rank.* 2 process.*mpirun -n 4", job.refusal(job.run(2)))


def test_mpi_is_loaded_only_when_asked_for(tmp_path):
    assert "libmpi" not in subprocess.check_output(["ldd", BIN / "vmesh-run"], text=True)
    (tmp_path / "bin").mkdir()
    shutil.copy(BIN / "vmesh-run", tmp_path / "bin")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VMESH_BIN_DIR", str(tmp_path / "bin"))
        with pytest.raises(_tools.ToolError, match="this build of vmesh has no MPI"):
            _tools.run(example("init"), [], 4, "--comm", "mpi")


@pytest.fixture(scope="module")
def announce(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "libannounce.so"
    source = Path(__file__).with_name("announce.c")
    compiler = shutil.which("clang-22") or "cc"
    command = [compiler, "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", path]
    subprocess.run(command, check=True)
    return ["--library", path]


def process_status(pid):
    """The fields of /proc/PID/stat from the state on, or None once the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields


def cpu_seconds(pids):
    ticks = sum(int(count) for pid in pids for count in process_status(pid)[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def expect_to_end(pids):
    """mpirun does not wait for those that it has killed, and they end when they next get a core."""
    deadline = time.monotonic() + 120
    while any(map(process_status, pids)):
        assert time.monotonic() < deadline, "a rank is still running"
        time.sleep(0.01)


def check_stop_and_kill(job, command, victim):
    """The ranks sleep while they wait for the victim, and end when it is killed."""
    with started(command) as mpirun:
        pids = dict(map(int, mpirun.stdout.readline().split()) for _ in range(4))
        others = [pid for rank, pid in pids.items() if rank != victim]
        os.kill(pids[victim], signal.SIGSTOP)
        try:
            before = cpu_seconds(others)
            time.sleep(2)
            assert cpu_seconds(others) - before < 0.5
        finally:
            os.kill(pids[victim], signal.SIGKILL)
        _, stderr = mpirun.communicate(timeout=120)
    expect_to_end(others)
    assert mpirun.returncode != 0
    assert re.search(rf"rank {victim}\b", stderr), stderr
    assert job.files() == job.files_before


def test_ctrl_c_ends_every_rank(tmp_path, announce):
    job = Job(tmp_path, ENDLESS, [np.arange(4, dtype=np.float32)], 1)
    with started(["env", "--default-signal", *MPIRUN, "-n", 4, *job.command, *announce]) as mpirun:
        pids = [int(mpirun.stdout.readline().split()[1]) for _ in range(4)]
        # So the ranks need no time to clean up, which a busy machine might not give them.
        assert job.files() == job.files_before
        mpirun.send_signal(signal.SIGINT)
        mpirun.communicate(timeout=120)
    assert mpirun.returncode != 0
    expect_to_end(pids)
    assert job.files() == job.files_before


def test_a_killed_rank_ends_the_others(tmp_path, announce):
    job = Job(tmp_path, ENDLESS, [np.arange(4, dtype=np.float32)], 1)
    check_stop_and_kill(job, [*MPIRUN, "-n", 4, *job.command, *announce], victim=0)


@pytest.fixture
def two_machines(tmp_path_factory):
    """An mpirun whose ranks lie in two network namespaces, which only a veth pair joins."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("making network namespaces needs root and iproute2")
    hosts = ["192.0.2.1", "192.0.2.2"]
    spaces = [f"vmesh-{os.getpid()}-{host}" for host in hosts]

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    if subprocess.run(["ip", "netns", "add", spaces[0]]).returncode:
        pytest.skip("this machine does not allow network namespaces")
    try:
        ip(f"netns add {spaces[1]}")
        ip(f"-n {spaces[0]} link add wire type veth peer name wire netns {spaces[1]}")
        for space, host in zip(spaces, hosts, strict=True):
            ip(f"-n {space} address add {host}/24 dev wire")
            ip(f"-n {space} link set wire up")
            ip(f"-n {space} link set lo up")
        # In place of ssh. The second machine needs a name and a scratch folder of its own.
        folder = tmp_path_factory.mktemp("agent")
        agent = folder / "agent"
        agent.write_text(
            f"#!/bin/sh\nshift\nTMPDIR={folder} exec ip netns exec {spaces[1]}"
            ' unshare --uts sh -c "hostname second; $*"\n'
        )
        agent.chmod(0o755)
        settings = {"plm_rsh_agent": agent, "pml": "ob1", "btl": "tcp,self"}
        yield [
            *("ip", "netns", "exec", spaces[0], *MPIRUN, "--bind-to", "none"),
            *(word for setting in settings.items() for word in ("--mca", *setting)),
            *("--host", ",".join(f"{host}:2" for host in hosts), "-n", 4),
        ]
    finally:
        for space in spaces:
            subprocess.run(["ip", "netns", "delete", space])


def test_a_run_across_two_machines(two_machines, tmp_path):
    spaces = finish([*two_machines, "readlink", "/proc/self/ns/net"]).stdout.split()
    assert (len(spaces), len(set(spaces))) == (4, 2)
    case = EXAMPLES["mlp"]
    job = Job(tmp_path, example("mlp", (1, 4)), case.inputs, 1)
    [got] = job.results(finish([*two_machines, *job.command]))
    np.testing.assert_allclose(got, case.expected(*case.inputs)[0], rtol=2e-4, atol=2e-4)


def test_a_rank_killed_on_the_other_machine(two_machines, tmp_path, announce):
    job = Job(tmp_path, ENDLESS, [np.arange(4, dtype=np.float32)], 1)
    check_stop_and_kill(job, [*two_machines, *job.command, *announce], victim=3)
