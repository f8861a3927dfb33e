"""Runs cases: for the scheduler, or one with its output in view."""

import argparse
import gc
import json
import subprocess
import sys
import warnings
from pathlib import Path

import torch

import vmesh
from kit import smoke, stored, suite, timings
from kit.cases import Case
from kit.channel import Channel, Result, attempt, has_passed
from kit.report import describe
from kit.target import Target, allow_tf32
from kit.timings import Watch
from vmesh._source import Source


def _run(case: Case, target: Target, channel: Channel, programs: Path, watch: Watch) -> Result:
    if case.group == "tests":
        channel.enter("running")
        return suite.run_test(case.subject)
    torch.manual_seed(0)
    allow_tf32(False)
    with warnings.catch_warnings(action="error", category=vmesh.FallbackWarning):
        if case.is_timed:
            return timings.measure(case, target, channel, watch)
        channel.enter("running")
        if case.group == "programs":
            stored.check_program(programs / case.subject, target.vmesh_device)
            return {}
        explanation = getattr(smoke, f"check_{case.subject}")(target)
        target.synchronize()
        return {"explanation": explanation} if explanation else {}


def _give_memory_back() -> int:
    """Returns the bytes that the process still holds on the card."""
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


def _describe(target: Target) -> int:
    try:
        machine = target.describe()
    # PyTorch's build for the CPU alone raises the second.
    except (RuntimeError, AssertionError) as error:
        print(f"The kit needs a GPU, or else --emulated. PyTorch says: {error}", file=sys.stderr)
        return 2
    target.load_libraries()
    print(json.dumps(machine))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--programs", type=Path)
    parser.add_argument("--case")
    for flag in ("--describe", "--emulated", "--no-tf32", "--profile"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    target = Target(options.emulated, not options.no_tf32)
    if options.describe:
        return _describe(target)

    channel = Channel() if options.case else Channel.connect()
    # The late imports of a first trace, and the start of the GPU, are no part of a run.
    vmesh.jit(lambda x: x + 1)(torch.ones(2))
    torch.ones(2, device=target.device)
    gc.freeze()
    # Nor is compiling, or the start of a process, whose caller gives it a limit of its own.
    for owner, function in [(Source, "compile"), (subprocess, "run")]:
        setattr(owner, function, channel.preparing()(getattr(owner, function)))

    watch = timings.time_calls
    if options.case:
        watch = timings.profile_call if options.profile else timings.mark_call

    def run(name: str) -> Result:
        result = _run(Case(*name.split("/")), target, channel, options.programs, watch)
        return {**result, "bytes_held": _give_memory_back()}

    if not options.case:
        channel.serve(run)
        return 0
    result = attempt(run, options.case)
    print(result.get("explanation", ""), describe(Case(*options.case.split("/")), result), sep="\n")
    return 0 if has_passed(result) else 1


if __name__ == "__main__":
    sys.exit(main())
