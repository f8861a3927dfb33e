"""vmesh-compile's libraries, and the installed package."""

import ctypes
import platform
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from mpi import MPIRUN, QUICK, needs_mpi
from processes import BIN, finish
from programs import ROOT, example
from test_custom_call import PROGRAM as CALLS_ROW_ENDS

pytestmark = pytest.mark.unsanitized

CC = shutil.which("clang-22") or "cc"
ROW_ENDS = Path(__file__).with_name("row_ends.c")


def output_of(*command):
    done = finish(command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_module(folder, text, *flags):
    (folder / "p.mlir").write_text(text)
    return finish([BIN / "vmesh-compile", "p.mlir", "-o", "libmodel.so", *flags], cwd=folder)


def load(folder):
    """The library, and its program or the message that says why there is none."""
    library = ctypes.CDLL(folder / "libmodel.so")
    for name in ("model_load", "vmesh_rt_load"):
        getattr(library, name).restype = ctypes.c_void_p
    library.vmesh_error_message.restype = ctypes.c_char_p
    error = ctypes.c_void_p(library.model_load(ctypes.byref(ctypes.c_void_p())))
    return library, library.vmesh_error_message(error).decode()


def exports(library):
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    return [line.split()[-1] for line in lines]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed vmesh, which has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    for component in ("Runtime", "Mpi", "Tools", "Development"):
        output_of(
            "cmake", "--install", BIN.parent, "--prefix", folder / "old", "--component", component
        )
    yield (folder / "old").rename(folder / "new prefix")
    shutil.rmtree(folder)


def build_project(source, build, prefix):
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_COMPILER={CC}"]
    strict = "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wpedantic -Werror"
    output_of("cmake", "-S", source, "-B", build, "-G", "Ninja", *settings, strict)
    output_of("cmake", "--build", build)


@pytest.fixture(scope="module")
def moments(prefix, tmp_path_factory):
    build = tmp_path_factory.mktemp("moments")
    build_project(ROOT / "examples/c", build, prefix)
    return build / "moments"


def check_moments(printed):
    x = np.outer(range(6), range(10))
    got = np.array(re.findall(r"variance (\S+), mean (\S+)", printed), float)
    np.testing.assert_allclose(got, np.stack([x.var(1, ddof=1), x.mean(1)], 1), rtol=1e-5)


def test_the_example_runs_without_llvm(moments, prefix):
    check_moments(output_of(moments))
    loaded = output_of("ldd", moments)
    assert re.search(rf"libvmesh_runtime\.so\.1 => {re.escape(str(prefix))}/", loaded)
    assert not re.search("libLLVM|libMLIR|libmpi|libcuda|omp", loaded), loaded


@needs_mpi
def test_the_example_runs_as_processes(moments):
    check_moments(output_of(*MPIRUN, *QUICK, "-n", 4, moments, "mpi"))


def test_the_runtime_exports_its_headers_functions_and_the_abi(prefix):
    [library] = prefix.glob("lib*/libvmesh_runtime.so.1")
    declared = re.findall(r"\b(vmesh_\w+)\(", (prefix / "include/vmesh-c/runtime.h").read_text())
    assert {name for name in exports(library) if not name.startswith("vmesh_rt_")} == set(declared)


@pytest.mark.parametrize("kind", ["SHARED", "STATIC"])
def test_custom_calls_are_linked(kind, prefix, tmp_path):
    (tmp_path / "ends.mlir").write_text(CALLS_ROW_ENDS)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(ends LANGUAGES C)
        set(CMAKE_POSITION_INDEPENDENT_CODE ON)
        find_package(vmesh 0.1 REQUIRED)
        add_library(bodies {kind} "{ROW_ENDS}")
        target_link_libraries(bodies PRIVATE vmesh::runtime)
        vmesh_add_library(ends ends.mlir LIBRARIES bodies FLAGS --fallback=ignore)
        add_executable(main "{ROW_ENDS.with_name("call_ends.c")}")
        target_link_libraries(main PRIVATE ends)""")
    build_project(tmp_path, tmp_path / "build", prefix)
    lines = output_of(tmp_path / "build/main").splitlines()
    assert re.search(r"ends\.mlir:7:\d+: error: .*the row starts below zero", lines[0])
    assert lines[1:] == ["3 6 9 12 15"]
    assert exports(tmp_path / "build/ends.vmesh/libends.so") == ["ends_load"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has features to check")
def test_a_library_for_another_cpu_says_so(tmp_path):
    # No CPU since 2017 has XOP.
    assert compile_module(tmp_path, example("var_mean"), "--cpu", "bdver4").returncode == 0
    assert re.search("compiled for a CPU with .*xop.*which this one lacks", load(tmp_path)[1])


def test_a_library_of_a_later_abi_is_refused(tmp_path):
    assert compile_module(tmp_path, example("index_add")).returncode == 0
    assert "argument 0: 6x9x4xf32" in (tmp_path / "model.h").read_text()
    library, message = load(tmp_path)
    assert message == ""
    error = ctypes.c_void_p(library.vmesh_rt_load(ctypes.c_int64(1000), None))
    assert b"needs version 1000 of the runtime's ABI" in library.vmesh_error_message(error)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (example("var_mean"), ["--name", "a(void); int b"], "cannot name the library's function"),
        (example("var_mean"), ["--name", "vmesh_rt"], "does not start with vmesh_"),
        (example("var_mean").replace("@main", '@"*/"'), ["--entry", "*/"], "C identifier"),
        (example("var_mean"), ["--header", "absent/model.h"], "cannot write 'absent/model.h'"),
        (example("var_mean"), ["--cc", "no-such-cc"], "there is no 'no-such-cc'"),
        (example("var_mean"), ["--library", "absent.so"], "cannot read 'absent.so'"),
        (example("var_mean").replace("dims = [0] c", "dims = [3] c"), [], r"p\.mlir:9:"),
        (CALLS_ROW_ENDS, [], r"p\.mlir:7:\d+: error: @rowEnds has no body"),
        (CALLS_ROW_ENDS.replace("@rowEnds", '@"a\\"b"'), [], "cannot be that of a C function"),
        (CALLS_ROW_ENDS, ["--library", BIN / "../lib/libVMeshBase.a"], "undefined .*rowEnds"),
    ],
    ids=range(10),
)
def test_a_refusal_leaves_the_old_files(text, flags, message, tmp_path):
    for name in ("libmodel.so", "model.h"):
        (tmp_path / name).write_text("old")
    done = compile_module(tmp_path, text, *flags)
    assert done.returncode == 1
    assert re.search(message, done.stderr), done.stderr
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == {"libmodel.so": "old", "model.h": "old", "p.mlir": text}


def test_unknown_sizes_are_given_by_a_flag(tmp_path):
    text = re.sub(r"<6x", "<?x", example("var_mean"))
    refused = compile_module(tmp_path, text)
    assert "needs the shapes of its arguments" in refused.stderr
    assert compile_module(tmp_path, text, "--shapes=7x10").returncode == 0
    assert "7x10xf32" in (tmp_path / "model.h").read_text()
