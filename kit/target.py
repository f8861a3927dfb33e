"""All that differs between a card and the emulator."""

import importlib.metadata
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F

import vmesh
from kit.sizes import Sizes


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


@dataclass(frozen=True)
class Target:
    is_emulated: bool
    #: Whether the jobs may round to TF32.
    has_tf32: bool

    @property
    def device(self) -> str:
        """Where PyTorch's plain tensors are."""
        return "cpu" if self.is_emulated else "cuda"

    @property
    def vmesh_device(self) -> str:
        return "cuda-emulated" if self.is_emulated else "cuda"

    @property
    def process_group(self) -> str:
        return "gloo" if self.is_emulated else "nccl"

    def mesh(self, ranks: int = 1) -> vmesh.Mesh:
        return vmesh.Mesh(x=ranks, device=self.vmesh_device)

    def choose(self, sizes: Sizes) -> dict[str, int]:
        return {name: both[self.is_emulated] for name, both in sizes.items()}

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Inductor's code for a CPU is slow to build, and shows nothing of its code for a GPU."""
        return torch.compile(function, backend="aot_eager" if self.is_emulated else "inductor")

    def synchronize(self) -> None:
        if not self.is_emulated:
            torch.cuda.synchronize()

    def mark_for_profiler(self, is_on: bool) -> None:
        """For `ncu --profile-from-start off` and its like."""
        if not self.is_emulated:
            profiler: Any = torch.cuda.profiler
            (profiler.start if is_on else profiler.stop)()

    def describe(self) -> dict[str, Any]:
        """Times may be compared where "name" is the same. "bandwidth" is in bytes a second."""
        details = [f"Python {platform.python_version()}", f"PyTorch {torch.__version__}"]
        details.append(f"transformers {importlib.metadata.version('transformers')}")
        if self.is_emulated:
            name, bandwidth = "the emulator, whose times say nothing of a GPU", 0.0
        else:
            card = torch.cuda.get_device_properties(0)
            # The clock is in kHz and the width in bits, and data moves twice in a cycle.
            name, bandwidth = card.name, 2e3 * card.memory_clock_rate * card.memory_bus_width / 8
            details.append(f"{card.total_memory / 2**30:.0f} GiB, rated {bandwidth / 1e9:.0f} GB/s")
        name += f", with TF32 {'on' if self.has_tf32 else 'off'} in the jobs"
        return {"name": name, "bandwidth": bandwidth, "details": ", ".join(details)}

    def load_libraries(self) -> None:
        """Reading NVIDIA's libraries from a cold disk could be taken for a hang."""
        x = torch.ones(2, 8, 64, 64, device=self.device)
        half = x.bfloat16()
        F.conv2d(x @ x, x[..., :3, :3])
        F.scaled_dot_product_attention(half, half, half @ half, is_causal=True)
        torch.fft.rfft(x)
        torch.linalg.cholesky(x + torch.eye(64, device=self.device))
        self.synchronize()
