"""Compiles a stored program ahead of time, and calls its library through the C API."""

import ctypes
import os
import shutil
from ctypes import byref, c_char_p, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path

from processes import BIN, run
from programs import ROOT


class Mesh(ctypes.Structure):
    _fields_ = (("sizes", c_void_p), ("num_axes", c_int32))


def compile_library(case, form="p.mlir"):
    """Writes the folder's libprogram.so, for any x86-64."""
    source, body = Path(__file__).with_name("reverse.c"), case / "reverse.o"
    flags = ["--name=program", f"--header={os.devnull}", "--fallback=ignore", "--cpu=x86-64"]
    if b"reverse" in (case / form).read_bytes():
        compiler = shutil.which("clang-22") or "cc"
        run(compiler, "-c", "-fPIC", "-I", ROOT / "include", source, "-o", body)
        flags.append(f"--library={body}")
    run(BIN / "vmesh-compile", case / form, "-o", case / "libprogram.so", *flags)
    body.unlink(missing_ok=True)


def call_library(path, read_argument, seed):
    """The bytes of each result."""
    runtime = ctypes.CDLL(next(BIN.parent.glob("lib*/libvmesh_runtime.so.1")))

    def get(result, name, *arguments, library=runtime):
        function = library[name]
        function.restype = result
        return function(*arguments)

    def check(name, *arguments, library=runtime):
        error = get(c_void_p, name, *arguments, library=library)
        assert not error, get(c_char_p, "vmesh_error_message", c_void_p(error))

    program, world = c_void_p(), c_void_p()
    check("program_load", byref(program), library=ctypes.CDLL(path))
    check("vmesh_world_create", get(Mesh, "vmesh_program_mesh", program), 0, 0, byref(world))
    arguments = [c_void_p() for _ in range(get(c_int64, "vmesh_program_num_arguments", program))]
    for position, array in enumerate(arguments):
        type = get(c_void_p, "vmesh_program_argument", program, c_int64(position))
        check("vmesh_array_allocate", world, c_void_p(type), byref(array))
        data = read_argument(position)
        check("vmesh_array_distribute", array, data, c_int64(len(data)))
    results = (c_void_p * get(c_int64, "vmesh_program_num_results", program))()
    given = (c_void_p * len(arguments))(*arguments), c_int64(len(arguments))
    check("vmesh_call", world, program, *given, results, c_int64(len(results)), c_uint64(seed))

    buffers = []
    for array in map(c_void_p, results):
        size = get(c_int64, "vmesh_type_bytes", c_void_p(get(c_void_p, "vmesh_array_type", array)))
        buffers.append(ctypes.create_string_buffer(size))
        check("vmesh_array_assemble", array, buffers[-1], c_int64(size))
    for array in [*arguments, *map(c_void_p, results)]:
        get(None, "vmesh_array_free", array)
    get(None, "vmesh_world_free", world)
    get(None, "vmesh_program_free", program)
    return [buffer.raw for buffer in buffers]
