"""Which of a pass's inputs the function has written to."""

from collections.abc import Mapping, Sequence

import numpy as np

from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.trace import Input, StorageOf, Trace
from vmesh._torch.graph.aliasing import Buffer
from vmesh._torch.graph.nodes import Var
from vmesh._torch.location import Location, refusal


def find_written(
    inputs: Sequence[Input], starts: Mapping[Buffer, Var], written_before: set[int]
) -> set[int]:
    """Their positions. `starts` has the values that an earlier pass left, and `written_before` the
    inputs that it wrote.
    """
    written = set()
    for position, source in enumerate(inputs):
        if source.is_scratch or source.buffer.value is starts.get(source.buffer, source.value):
            continue
        if source.stand_in.grad_fn is not None:
            raise refusal(
                "the function writes a value that needs a gradient into a tensor of its caller's; "
                "return the value, or write it under torch.no_grad()",
                _last_write(source.buffer),
            )
        if position in written_before:
            raise refusal(
                "the forward and the backward both write to this tensor; reach it in the backward "
                "through its module, and not through ctx",
                _last_write(source.buffer),
            )
        written.add(position)
    return written


def in_order(inputs: Sequence[Input], written: set[int]) -> list[int]:
    """Those that a call stores. A whole storage goes first: another input may lie within it."""
    owners = [n for n in written if inputs[n].is_owner]
    return sorted(owners, key=lambda n: (not isinstance(inputs[n].source, StorageOf), n))


def refuse_writes_to_arrays(trace: Trace) -> None:
    """A tensor that is made of an array is a constant of the program."""
    arrays = [x.original for x in trace.watch.reach.nodes if type(x.original) is np.ndarray]
    for real, buffer, value in trace.recorder.borrowed:
        with untraced():
            is_callers = any(np.may_share_memory(real.numpy(), array) for array in arrays)
        if is_callers and buffer.value is not value:
            raise refusal(
                "this writes to an array of NumPy's through a tensor; pass that tensor, from "
                "torch.from_numpy, in place of the array",
                _last_write(buffer),
            )


def _last_write(buffer: Buffer) -> Location | None:
    return buffer.value.node.location if buffer.value.node else None
