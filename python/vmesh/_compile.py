"""From a module's text to a function on sharded arrays."""

from __future__ import annotations

import functools
import operator
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from vmesh import _native
from vmesh._array import ShardedArray, borrow_from_gpu, borrow_global, cut_global
from vmesh._custom_calls import Bodies
from vmesh._dense import describe, to_host
from vmesh._errors import CompileError
from vmesh._forking import cached_property
from vmesh._hardware import Hardware, check_hardware, check_memory, spell_options
from vmesh._layout import ArrayType, decode_type, get_layout
from vmesh._mesh import Mesh
from vmesh._profile import Profile
from vmesh._report import Report, read_report
from vmesh._source import ShapesNeededError, Source
from vmesh._world import describe_routine_on, get_world, refuse

Stage = Literal["source", "batched", "sharded", "spmd", "llvm"]
Fallback = Literal["warn", "ignore", "error"]


class Compiled:
    """A compiled function. Get one from vmesh.compile."""

    mesh: Mesh
    argument_types: tuple[ArrayType, ...]
    result_types: tuple[ArrayType, ...]
    #: For each result, the donated argument in whose memory it is computed, if there is one.
    donors: tuple[int | None, ...]

    def __init__(
        self, source: Source, custom_calls: Mapping[str, Callable[..., Any]], mesh: Mesh | str
    ) -> None:
        """In the place of a mesh, a device gives one with the module's axes."""
        self._source, self._custom_calls = source, custom_calls
        self._name = f"@{source.options['entry']}"
        code, report = source.compile()
        self._explanation = report.get("explanation")
        self._steps = report.get("steps", [])
        self.mesh = _choose_mesh(dict(report["axes"]), mesh)
        self._bodies = _find_bodies(report["customCalls"], custom_calls)
        self._program = _native.Program(code, self._bodies.addresses if self._bodies else {})

        arguments, results = self._program.arguments(), self._program.results()
        self.argument_types = tuple(decode_type(*type) for type, _ in arguments)
        self.result_types = tuple(decode_type(*type) for type, _ in results)
        self.donors = tuple(None if donor < 0 else donor for _, donor in results)
        self._donated = {index for index, (_, is_donated) in enumerate(arguments) if is_donated}
        self._argument_layouts = [get_layout(self.mesh, type) for type in self.argument_types]
        self._result_layouts = [get_layout(self.mesh, type) for type in self.result_types]

    def __call__(self, *arrays: Any, seed: int = 0) -> tuple[ShardedArray, ...]:
        """Returns a tuple, however many results there are, once they are ready.

        An argument is a ShardedArray of the program's type, or a dense global array. A result with
        a donor is the very ShardedArray that was donated.
        """
        try:
            arguments, seed = self._take_arguments(arrays), _check_seed(seed)
        except Exception as error:
            refuse(self.mesh, error)
            raise
        shards = [argument._shards for argument in arguments]
        if self._bodies:
            results = self._bodies.guard(lambda: self._program.call(self._world, shards, seed))
        else:
            results = self._program.call(self._world, shards, seed)
        if not self._donated:
            return tuple(map(ShardedArray, self._result_layouts, results))
        return tuple(
            ShardedArray(layout, result) if donor is None else arguments[donor]
            for layout, result, donor in zip(
                self._result_layouts, results, self.donors, strict=True
            )
        )

    def explain(self) -> Report:
        """What each rank holds and sends, and which ops take the fallback."""
        if self._explanation is None:
            raise ValueError("explain needs the module from before --vmesh-to-kernels")
        return read_report(self._explanation, describe_routine_on(self.mesh))

    def profile(self, *arrays: Any, seed: int = 0) -> Profile:
        """Makes a call, and measures each of its kernels and collectives."""
        marked = self._marked
        start = time.perf_counter()
        result = marked(*arrays, seed=seed)
        return marked._read_profile(time.perf_counter() - start, result)

    @cached_property
    def _marked(self) -> Compiled:
        """The same program, which notes when each step begins."""
        self.explain()
        source = replace(self._source.with_options({"profile": "true"}), is_quiet=True)
        return Compiled(source, self._custom_calls, self.mesh)

    def _read_profile(self, seconds: float, result: Any) -> Profile:
        marks = {rank: self._world.marks(n) for n, rank in enumerate(self.mesh.local_ranks)}
        return Profile(self._steps, self.explain().collectives, marks, seconds, result)

    def mlir(self, stage: Stage = "source") -> str:
        """The module's text after a stage of the pipeline, which is run again."""
        _check_choice("stage", stage, get_args(Stage))
        return self._source.text if stage == "source" else self._source.lower(stage)

    def __repr__(self) -> str:
        arguments, results = (
            ", ".join(map(str, types)) for types in (self.argument_types, self.result_types)
        )
        return f"<Compiled {self._name}({arguments}) -> ({results}) on {self.mesh}>"

    @cached_property
    def _world(self) -> _native.World:
        return get_world(self.mesh)

    def _take_arguments(self, arrays: tuple[Any, ...]) -> list[ShardedArray]:
        layouts = self._argument_layouts
        if len(arrays) != len(layouts):
            raise TypeError(f"{self._name} takes {len(layouts)} argument(s), but got {len(arrays)}")
        arguments = [
            array
            if type(array) is ShardedArray and array._layout is layouts[index]
            else self._take_argument(index, array)
            for index, array in enumerate(arrays)
        ]
        if self._donated:
            self._separate_donated(arguments)
        return arguments

    def _take_argument(self, index: int, array: Any) -> ShardedArray:
        layout, name = self._argument_layouts[index], f"argument #{index} of {self._name}"
        expected = layout.type
        if isinstance(array, ShardedArray):
            shape, dtype = array.shape, array.dtype
        else:
            try:
                if index not in self._donated and (borrowed := borrow_from_gpu(array, layout)):
                    return borrowed
                host = to_host(array, layout.element)
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
            shape, dtype = host.bits.shape, host.element.name
        if (shape, dtype) != (expected.shape, expected.dtype):
            wanted = describe(expected.shape, expected.dtype)
            raise TypeError(f"{name} is {wanted}, but got {describe(shape, dtype)}")
        if not isinstance(array, ShardedArray):
            return (cut_global if index in self._donated else borrow_global)(host, layout)
        if (array.mesh, array.placements) != (self.mesh, expected.placements):
            raise ValueError(
                f"{name} lies on {self.mesh} as {list(expected.placements)}, but got an array on "
                f"{array.mesh} as {list(array.placements)}; move it with vmesh.distribute, or "
                "compile for the placements that it has"
            )
        return array

    def _separate_donated(self, arguments: list[ShardedArray]) -> None:
        """An array that is donated may be passed again, and must then keep its values there."""
        donated: dict[int, int] = {}
        for index in sorted(self._donated):
            if (first := donated.setdefault(id(arguments[index]), index)) != index:
                raise ValueError(
                    f"arguments #{first} and #{index} of {self._name} are both donated, and are "
                    "the same array; pass a copy() as one of them"
                )
        for index, argument in enumerate(arguments):
            if donated.get(id(argument), index) != index:
                arguments[index] = argument.copy()


class _Unsized(Compiled):
    """A function with a `?` in an argument, which is compiled for the shapes of each call."""

    _MAX_PROGRAMS = 256

    def __init__(
        self, source: Source, custom_calls: Mapping[str, Callable[..., Any]], mesh: Mesh | str
    ) -> None:
        self._source = source
        self._for_shapes = functools.lru_cache(self._MAX_PROGRAMS)(
            lambda shapes: Compiled(_with_shapes(source, shapes), custom_calls, mesh)
        )

    def __call__(self, *arrays: Any, seed: int = 0) -> tuple[ShardedArray, ...]:
        shapes = tuple(tuple(getattr(array, "shape", ())) for array in arrays)
        return self._for_shapes(shapes)(*arrays, seed=seed)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{self!r} has no types or plan yet; pass shapes= to vmesh.compile")

    def __repr__(self) -> str:
        return f"<Compiled @{self._source.options['entry']}, for any shapes>"


def _with_shapes(source: Source, shapes: Sequence[Sequence[int]]) -> Source:
    texts = ("x".join(str(operator.index(size)) for size in shape) or "scalar" for shape in shapes)
    return source.with_options({"shapes": ",".join(texts)})


def compile(
    text: str | os.PathLike[str],
    *,
    entry: str = "main",
    custom_calls: Mapping[str, Callable[..., Any]] | None = None,
    fallback: Fallback = "warn",
    implicit_replication: bool = False,
    strict_collectives: bool = False,
    keep_order: bool = False,
    memory: float | None = None,
    hardware: Hardware | str | None = None,
    shapes: Sequence[Sequence[int]] | None = None,
    device: str | None = None,
    mesh: Mesh | None = None,
) -> Compiled:
    """Compiles the function `entry` of a module, which is given as its text or as a Path.

    It runs on `mesh`, which must have the module's axes, or else on a new Mesh on `device`.
    `custom_calls` gives the bodies of functions that the module only declares. A body takes a dense
    array for each operand, and returns one result or a sequence of them.

    A function with a `?` is compiled for `shapes`, or without them for those of each call.
    `memory` is the most bytes that a rank may hold, and `hardware` what the plan is made for.
    """
    name = "<module>"
    if isinstance(text, os.PathLike):
        name, text = os.fspath(text), Path(text).read_bytes().decode(errors="surrogateescape")
    if not isinstance(text, str):
        raise TypeError(f"expected a module's text or its Path, but got {type(text).__name__}")
    _check_choice("fallback", fallback, get_args(Fallback))
    home = _choose_home(device, mesh)
    options = {
        **spell_options(check_memory(memory), check_hardware(hardware), home),
        "entry": entry,
        "target": home.device,
        "fallback": fallback,
        "implicit-replication": "true" if implicit_replication else "false",
        "strict-collectives": "true" if strict_collectives else "false",
        "keep-order": "true" if keep_order else "false",
    }
    source = Source(text.removeprefix("\ufeff"), name, options)
    try:
        return Compiled(_with_shapes(source, shapes or ()), custom_calls or {}, mesh or home._place)
    except ShapesNeededError:
        return _Unsized(source, custom_calls or {}, mesh or home._place)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, but got {value!r}")


def _check_seed(seed: int) -> int:
    number = operator.index(seed)
    if not -(1 << 63) <= number < 1 << 64:
        raise ValueError(f"the seed must fit in 64 bits, but is {seed}")
    return number % (1 << 64)


def _choose_home(device: str | None, mesh: Mesh | None) -> Mesh:
    if mesh is None:
        return Mesh(device="cpu" if device is None else device)
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a vmesh.Mesh, but got {type(mesh).__name__}")
    if device not in (None, mesh.device, mesh._place):
        raise ValueError(f"device is {device!r}, but the mesh is on {mesh.device!r}; leave it out")
    return mesh


def _choose_mesh(axes: dict[str, int], given: Mesh | str) -> Mesh:
    own = Mesh._of(axes, given if isinstance(given, str) else given._place)
    if isinstance(given, str) or not axes:
        return own
    if list(given.shape.items()) != list(axes.items()):
        raise ValueError(f"the module is written for {own}, and cannot run on {given}")
    return given


def _find_bodies(names: list[str], given: Mapping[str, Callable[..., Any]]) -> Bodies | None:
    for name in names:
        if name not in given:
            raise CompileError(
                f"the module declares @{name} with no body; pass one as "
                f"custom_calls={{{name!r}: function}}"
            )
        if not callable(given[name]):
            raise TypeError(f"the body of @{name} must be callable, but is {given[name]!r}")
    return Bodies({name: given[name] for name in names}) if names else None
