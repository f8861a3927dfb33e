"""Imports, forks and exits, each in an interpreter of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import vmesh

PRELUDE = """
import os, sys, threading
import numpy as np
import vmesh
from core_modules import EXAMPLES, calling_per_row, embedding_case
ids, tables, expected = embedding_case()
embedding = vmesh.compile(EXAMPLES / "embedding.mlir")
"""


def run(script):
    done = subprocess.run(
        [
            sys.executable,
            "-W",
            "ignore::DeprecationWarning",
            "-c",
            PRELUDE + textwrap.dedent(script),
        ],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split("\n")[:-1]


def test_the_core_needs_no_torch():
    assert run("""
        from vmesh import *
        out, = embedding(ids, distribute(tables, Mesh(dp=2, tp=2), [Shard(0), Shard(2)]))
        print((out.full() == expected).all(), "torch" in sys.modules)
        sys.modules["torch"] = None
        try:
            vmesh.jit
        except ImportError as error:
            print(error)
    """) == ["True False", "vmesh.jit needs PyTorch; run: pip install 'vmesh[torch]'"]


def test_the_child_of_a_fork_uses_its_parents_programs_and_arrays():
    assert run("""
        tables = vmesh.distribute(tables, embedding.mesh, [vmesh.Shard(0), vmesh.Shard(2)])
        before, = embedding(ids, tables)
        embedding(ids, tables)
        if os.fork() == 0:
            outs = [embedding(ids, tables)[0].full() for _ in range(3)] + [before.full()]
            print("child", (np.stack(outs) == expected).all())
            sys.exit()
        print("status", os.wait()[1])
        print("parent", (embedding(ids, tables)[0].full() == expected).all())
    """) == ["child True", "status 0", "parent True"]


def test_exit_while_daemon_threads_are_in_calls():
    assert run("""
        running = threading.Barrier(3)
        def repeat(function, *arguments):
            function(*arguments)
            running.wait()
            while True:
                function(*arguments)
        rows = vmesh.compile(calling_per_row(8), custom_calls={"body": np.sin}, fallback="ignore")
        for call in (embedding, ids, tables), (rows, np.ones((8, 3), np.float32)):
            threading.Thread(target=repeat, args=call, daemon=True).start()
        running.wait()
        print("leaving")
    """) == ["leaving"]


def test_a_mesh_has_one_set_of_threads_which_ends_with_its_last_user():
    assert run("""
        count = lambda: len(os.listdir("/proc/self/task"))
        idle = count()
        out = embedding(ids, tables)
        busy = count()
        other = vmesh.distribute(ids, vmesh.Mesh(dp=2, tp=2), [vmesh.Replicate()] * 2)
        print(busy - idle >= 3, count() == busy)
        del out, embedding, other
        import time
        # A thread that has been joined may stay in /proc for a moment.
        print(any(count() == idle or time.sleep(0.01) for _ in range(1000)))
    """) == ["True True", "True"]


ENDLESS = """
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = vmesh.compile(EXAMPLES.parent / "test/Inputs/endless.mlir", device=DEVICE)
        on_rank = lambda rank: np.float32(np.arange(4) == 2 * rank)
        press = lambda: threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


@pytest.mark.parametrize("device", ["cpu", "cuda-emulated"])
def test_ctrl_c_ends_a_call_and_the_mesh_stays_usable(device):
    try:
        vmesh.distribute(np.ones(1), vmesh.Mesh(dp=1, device=device), [vmesh.Replicate()])
    except vmesh.RunError:
        pytest.skip("this build has no CUDA")
    script = """
        for rank in 0, 1:
            try:
                press()
                endless(on_rank(rank))
            except KeyboardInterrupt:
                print("interrupted", endless(np.full(4, -1, np.float32))[0].full().sum())
        try:
            press()
            time.sleep(60)
        except KeyboardInterrupt:
            print("and outside a call")
    """
    said = run(ENDLESS.replace("DEVICE", repr(device)) + script)
    assert said == ["interrupted -4.0", "interrupted -4.0", "and outside a call"]


def test_ctrl_c_ends_a_single_long_reduction():
    script = """
        long = vmesh.compile('''func.func @main() -> tensor<f64> {
          %x = vmesh.arange : tensor<100000000000xf64>
          %y = vmesh.sin %x : tensor<100000000000xf64>
          %s = vmesh.reduce sum %y dims = [0] : (tensor<100000000000xf64>) -> tensor<f64>
          return %s : tensor<f64>
        }''')
        try:
            press()
            long()
        except KeyboardInterrupt:
            print("interrupted")
    """
    for combiner in "sum", "max":
        source = ENDLESS.replace("DEVICE", "'cpu'") + script.replace("sum", combiner)
        assert run(source) == ["interrupted"]


def test_a_handler_of_the_users_lets_the_call_finish():
    assert run("""
        import signal
        signal.signal(signal.SIGINT, lambda *_: print("noted"))
        def body(row):
            if row[0] == 0:
                os.kill(os.getpid(), signal.SIGINT)
            return row
        rows = vmesh.compile(calling_per_row(8), custom_calls={"body": body}, fallback="ignore")
        print(rows(np.arange(24, dtype=np.float32).reshape(8, 3))[0].full().sum())
    """) == ["noted", "276.0"]


def test_exit_ends_a_daemon_threads_endless_call():
    script = """
        threading.Thread(target=endless, args=[on_rank(1)], daemon=True).start()
        time.sleep(0.3)
        print("leaving")
    """
    assert run(ENDLESS.replace("DEVICE", "'cpu'") + script) == ["leaving"]


def test_the_workers_of_a_data_loader_call_while_their_parent_does():
    assert (
        run("""
        import torch
        def collate(batch):
            return torch.from_numpy(embedding(ids, tables)[0].full())
        def keep_busy():
            while True:
                embedding(ids, tables)
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(3):
            loader = torch.utils.data.DataLoader(
                range(4), num_workers=2, collate_fn=collate, multiprocessing_context="fork"
            )
            print([(rows.numpy() == expected).all().item() for rows in loader])
    """)
        == ["[True, True, True, True]"] * 3
    )


def test_a_fork_while_another_thread_is_in_a_body():
    assert run("""
        parent, entered, forked = os.getpid(), threading.Event(), threading.Event()
        def body(row):
            entered.set()
            if os.getpid() == parent:
                forked.wait()
            return -row
        rows = vmesh.compile(calling_per_row(8), custom_calls={"body": body}, fallback="ignore")
        x = np.ones((8, 3), np.float32)
        threading.Thread(target=rows, args=[x]).start()
        entered.wait()
        if os.fork() == 0:
            print(rows(x)[0].full().sum(), flush=True)
            os._exit(0)
        forked.set()
        print(os.wait()[1])
    """) == ["-24.0", "0"]


def test_a_fork_while_another_thread_compiles():
    assert run("""
        import torch
        from vmesh._source import Source
        parent, entered, forked = os.getpid(), threading.Event(), threading.Event()
        def compile_slowly(source, compile=Source.compile):
            entered.set()
            if os.getpid() == parent:
                forked.wait()
            return compile(source)
        Source.compile = compile_slowly
        threading.Thread(target=vmesh.jit(torch.exp), args=[torch.ones(3)]).start()
        entered.wait()
        if os.fork() == 0:
            print(vmesh.jit(torch.neg)(torch.ones(2)).tolist(), flush=True)
            os._exit(0)
        forked.set()
        print(os.wait()[1])
    """) == ["[-1.0, -1.0]", "0"]
