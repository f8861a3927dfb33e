"""Why a trace does not hold for a call."""

from typing import NamedTuple

from vmesh._torch.location import Location


class Mismatch(NamedTuple):
    #: What changed. The same cause has the same name every time.
    name: str
    reason: str
    #: Where the function read it, if it did.
    location: Location | None = None
