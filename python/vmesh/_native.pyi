"""The C API, as python/native binds it. Failures are the exceptions of vmesh._errors."""

import datetime
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

# DLPack's code for a kind of number, and its bits.
_Format: TypeAlias = tuple[int, int]
# A shape, an element type, and the kind and value of each placement.
_Described: TypeAlias = tuple[list[int], int, list[tuple[int, int]]]
# An address, a shape and an element type.
_Tensor: TypeAlias = tuple[int, list[int], int]

def identity() -> str: ...
def machine_memory() -> float: ...
def gpu_architectures() -> str: ...
def emulator_counters() -> str: ...
def finds_pytorch() -> bool:
    """Whether a world could take its memory and its streams from PyTorch."""

def begin_exit() -> int:
    """Stops the calls of other threads, and lets them start none. Returns how many still run."""

class Compiler:
    def __init__(self, text: bytes, name: bytes, /) -> None: ...
    def set(self, option: str, value: str, /) -> None: ...
    def compile(self) -> bytes: ...
    def print(self, stage: str, /) -> bytes: ...
    def step(self) -> str: ...
    def report(self) -> str: ...

class Type:
    def __init__(
        self,
        mesh: Sequence[int],
        shape: Sequence[int],
        element: int,
        placements: Sequence[tuple[int, int]],
        /,
    ) -> None: ...
    def shard(self, rank: int, /) -> tuple[list[int], list[int], list[int]]:
        """The offsets and sizes of the rank's elements, and the shape of its buffer."""

class _Wire(Protocol):
    """A vmesh_wire over a process group of PyTorch's."""

    rank: int
    size: int
    size_on_machine: int
    device: int
    group: weakref.ref[Any]
    peers: list[int]
    tag: int
    no_timeout: datetime.timedelta

    def as_tensor(self, data: memoryview, /) -> object: ...

class World:
    def __init__(
        self, mesh: Sequence[int], target: str, wire: _Wire | None, first_gpu: int, is_guest: bool
    ) -> None: ...
    @property
    def is_guest(self) -> bool:
        """Whether its memory on a GPU is PyTorch's, and its work follows PyTorch's streams."""

    def gpu(self, rank: int, /) -> int: ...
    def routine(self, title: str, /) -> str: ...
    def marks(self, member: int, /) -> list[int]: ...
    def refuse(self, message: str, /) -> None: ...

class Array:
    @staticmethod
    def allocate(world: World, type: Type, /) -> Array: ...
    @staticmethod
    def adopt(world: World, type: Type, addresses: Sequence[int], owner: object, /) -> Array: ...
    def address(self, rank: int, /) -> int: ...
    def assign(self, other: Array, /) -> None: ...
    def distribute(self, host: NDArray[Any], /) -> None: ...
    def assemble(self, host: NDArray[Any]) -> None: ...
    def write_shard(self, rank: int, host: NDArray[Any], /) -> None: ...
    def read_shard(self, rank: int, host: NDArray[Any]) -> None: ...

class Program:
    def __init__(self, code: bytes, bodies: Mapping[str, int], /) -> None: ...
    def arguments(self) -> list[tuple[_Described, bool]]:
        """Each with whether it is donated."""

    def results(self) -> list[tuple[_Described, int]]:
        """Each with its donor, or -1."""

    def call(self, world: World, arguments: list[Array], seed: int, /) -> list[Any]:
        """A result with a donor is None."""

class Imported:
    """Holds the memory of a DLPack capsule. Strides count elements, here and below."""

    address: int
    shape: list[int]
    strides: list[int]
    format: _Format
    is_writable: bool

    def __init__(self, capsule: object, /) -> None: ...

def view_as_numpy(
    address: int,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    format: _Format,
    owner: object,
) -> NDArray[Any]: ...
def view_as_dlpack(
    address: int,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    format: _Format,
    owner: object,
    gpu: int | None = None,
) -> Any: ...
def serve_custom_call(
    body: Callable[[list[_Tensor], list[_Tensor]], None],
    failures: list[BaseException],
    operands: int,
    num_operands: int,
    results: int,
    num_results: int,
    /,
) -> int:
    """Given its first two arguments, a vmesh_custom_call. What `body` raises joins `failures`."""

def check_outside_custom_call() -> None: ...
