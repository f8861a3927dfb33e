"""Starts the tools, and other programs, as a shell would."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from programs import ROOT

BIN = Path(os.environ.get("VMESH_BIN_DIR") or ROOT / "build/bin")


@contextmanager
def started(command, **options):
    """The job is ended if the test leaves it running."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), text=True, **pipes, **options) as job:
        try:
            yield job
        finally:
            job.terminate()


def finish(command, stdin="", **options):
    with started(command, **options) as job:
        stdout, stderr = job.communicate(stdin, timeout=120)
    return subprocess.CompletedProcess(command, job.returncode, stdout, stderr)


def run(*command):
    """For a step that must succeed, however long it takes."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
