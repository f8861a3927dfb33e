"""Makes a checkpoint's second run a computation of its own.

It repeats the forward's ops on the forward's values, so the compiler would merge the two and keep
all that the checkpoint was to free. Its arguments therefore pass through a select on an input of
the program, which is always true.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from vmesh._torch.aten import TensorType
from vmesh._torch.capture.state.symbols import Term
from vmesh._torch.capture.trace import Trace, current_trace
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.graph.nodes import Primitive
from vmesh._torch.private import DisableTorchFunction
from vmesh._torch.tensors.boundary import layers


def with_own_rerun(begin: Callable[..., Any]) -> Callable[..., Any]:
    """`begin` is what PyTorch gives the function that it will run again, and its arguments."""

    def begin_traced(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if trace := current_trace():
            with DisableTorchFunction():
                kept = [layers(trace.stand_in(x))[-1] for x in leaves(Tensor, (args, kwargs))]
                trace.checkpointed += map(trace.recorder.value_of, kept)
            function = functools.partial(_rerun, trace, function)
        return begin(function, *args, **kwargs)

    return begin_traced


def _rerun(trace: Trace, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def disguise(tensor: Tensor) -> Any:
        if isinstance(tensor, nn.Parameter) or not tensor.is_floating_point():
            return tensor
        return _Disguise.apply(trace, trace.stand_in(tensor))

    with DisableTorchFunction():
        args, kwargs = map_leaves(disguise, Tensor, (args, kwargs))
    return function(*args, **kwargs)


def _one() -> int:
    return 1


class _Disguise(torch.autograd.Function):
    """The same strides too, or PyTorch might choose other ops than in the forward."""

    @staticmethod
    def forward(trace: Trace, tensor: Tensor) -> Tensor:
        one = trace.number(trace.watch.tape.add(Term(int, "a checkpoint", _one)))
        op = Primitive(lambda _, x, flag: [flag.ne(0).where(x, 0)], name="alias")
        [result] = trace.recorder.apply(op, [tensor, one], [TensorType.of(tensor)])
        return trace.recorder.new_tensor(trace.recorder.value_of(result), like=tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient
