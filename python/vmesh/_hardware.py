"""What a plan is made for: a budget of memory, and the rates of the devices and their links."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields

from vmesh import _native
from vmesh._errors import CompileError
from vmesh._mesh import Mesh


@dataclass(frozen=True)
class Hardware:
    """A device that docs/planning.md lists, and any rates that differ from its own.

    They are one rank's, in seconds, bytes and flops. A link's rate may be a dict by mesh axis.
    """

    device: str | None = None
    _: KW_ONLY
    flops: float | None = None
    #: Of products of f16 and bf16.
    half_flops: float | None = None
    memory_bandwidth: float | None = None
    memory: float | None = None
    #: How many consecutive ranks share a node, and so do without the network.
    node_size: int | None = None
    latency: float | Mapping[str, float] | None = None
    bandwidth: float | Mapping[str, float] | None = None
    network_latency: float | None = None
    network_bandwidth: float | None = None

    def __post_init__(self) -> None:
        _check("hardware", str(self))

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        """As the tools' --hardware takes it."""
        items = [str(self.device).lower()] if self.device else []
        for name, value in ((x.name, getattr(self, x.name)) for x in fields(self)[1:]):
            if isinstance(value, Mapping):
                items += [f"{axis}.{name}={rate}" for axis, rate in value.items()]
            elif value is not None:
                items.append(f"{name.replace('_', '-')}={value}")
        return ",".join(items)


def check_hardware(hardware: Hardware | str | None) -> Hardware | None:
    if not isinstance(hardware, Hardware | str | None):
        raise TypeError(f"hardware must be a vmesh.Hardware or a name, but got {hardware!r}")
    return Hardware(hardware) if isinstance(hardware, str) else hardware


def check_memory(memory: float | None) -> int | None:
    if memory is None:
        return None
    if not isinstance(memory, numbers.Real) or isinstance(memory, bool):
        raise TypeError(f"memory must be a number of bytes, such as 2 * 2**30, but got {memory!r}")
    _check("memory", str(memory))
    return int(memory)


def spell_options(memory: int | None, hardware: Hardware | None, mesh: Mesh) -> dict[str, str]:
    """For vmesh_compiler_set."""
    text = str(hardware or "")
    # Processes must reach one plan, and their machines may differ.
    if mesh.device == "cpu" and not mesh._wire:
        text = f"shared-memory={_native.machine_memory()},{text}"
    return {"hardware": text} | ({} if memory is None else {"memory": str(memory)})


def _check(option: str, value: str) -> None:
    try:
        _native.Compiler(b"", b"").set(option, value)
    except CompileError as error:
        raise ValueError(str(error)) from None
