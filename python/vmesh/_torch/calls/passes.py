"""A pass is one traced run of Python: the function itself, or one of its backwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from vmesh._torch.calls.conditions import Call, Conditions
from vmesh._torch.calls.program import Output, Program
from vmesh._torch.calls.sized import Instance
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.state.symbols import Term, Values
from vmesh._torch.capture.trace import Input, Trace

# For one kind of call. A function whose state never repeats must not fill the memory.
MOST_VARIANTS = 32
#: Among the numbers of a backward pass, how its residuals are padded.
PADDING = Term(object, "the padding")


class Traced(NamedTuple):
    """What a run of Python gave."""

    result: Any
    #: The inputs that a call is handed, and the tensors that this one was.
    given: Sequence[Input]
    tensors: Sequence[Tensor]
    #: By id, the tensors of the result that must lie in a certain way, and alias nothing.
    wishes: dict[int, Output]
    #: Whether its writes are left to another pass, which runs the same code.
    is_rehearsal: bool = False
    #: Of the first of those inputs, as the user knows them.
    names: Sequence[str] = ()


class Pass(Protocol):
    """What a backward needs of its forward's recording, and of its own."""

    program: Program
    conditions: Conditions

    @property
    def is_general(self) -> bool: ...

    #: Of the forward's objects, those that a backward pass uses.
    inherited: dict[int, str]

    def bind(
        self, roots: Sequence[Any], given: Sequence[Tensor], values: Values | None = None
    ) -> Call | Mismatch: ...

    def run(self, call: Call) -> Any: ...

    def instance_for(self, values: Values, saves: bool = True) -> Instance | None: ...
    def compute(
        self, instance: Instance, tensors: Sequence[Tensor], values: Values
    ) -> tuple[list[Tensor], list[Tensor]]: ...

    def record_backward(
        self, run: Callable[[Trace], Traced], values: Values
    ) -> tuple[Pass, Call]: ...
