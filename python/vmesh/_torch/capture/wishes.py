"""What the user has asked of the compiler, for one function."""

from __future__ import annotations

from dataclasses import dataclass

from vmesh._hardware import Hardware


@dataclass(frozen=True)
class Wishes:
    keep_order: bool = False
    memory: int | None = None
    hardware: Hardware | None = None

    def around(self, inner: Wishes) -> Wishes:
        """A compiled function that another calls is part of that one's program, and its budget."""
        return Wishes(
            self.keep_order or inner.keep_order,
            self.memory or inner.memory,
            self.hardware or inner.hardware,
        )
