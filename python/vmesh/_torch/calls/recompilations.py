"""Why a function was traced or compiled again."""

import collections
import warnings
from dataclasses import dataclass

from vmesh._errors import RecompileWarning
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.location import user_line

# Training and evaluation, each with a last batch that is smaller, stay below this.
_TO_WARN = 4


@dataclass(frozen=True)
class Recompilation:
    reason: str
    #: "file:line": where the function read what has changed, or else where it was called.
    location: str


class Recompilations:
    def __init__(self, what: str, capacity: int) -> None:
        self.latest: collections.deque[Recompilation] = collections.deque(maxlen=capacity)
        self._what = what
        self._causes: collections.Counter[str] = collections.Counter()

    def add(self, mismatch: Mismatch) -> None:
        file, line = mismatch.location or user_line()
        self.latest.append(Recompilation(mismatch.reason, f"{file}:{line}"))
        self._causes[mismatch.name] += 1
        if self._causes[mismatch.name] == _TO_WARN:
            message = (
                f"{self._what} has been compiled again {_TO_WARN} times for one cause, which is "
                f"slow: {mismatch.reason}. Keep that out of the compiled function, or pass it as a "
                "tensor of one shape"
            )
            warnings.warn_explicit(message, RecompileWarning, file, line)
