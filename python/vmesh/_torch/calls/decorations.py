"""What a function leaves on tensors, apart from their values: attributes, hooks and requests."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.aten import TensorType
from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.trace import Trace
from vmesh._torch.private import PARAMETER_MARK, backward_hooks_of

#: A tensor, its attributes, its hooks, whether it retains its gradient, and that gradient.
Decoration = tuple[Tensor, dict[str, Any], dict[int, Callable[..., Any]] | None, bool, Any]


def find(trace: Trace, fakes: Iterable[Tensor]) -> list[Decoration]:
    """Those of the pass's inputs, and of `fakes`. A hook on a tensor that the function made runs in
    its backward. One on an input must also see the caller's other uses of that tensor.
    """
    inputs = {id(x.stand_in): x.stand_in for x in trace.inputs}
    retained = set(map(id, trace.retained))
    own = {
        *vars(trace.recorder.new_fake(TensorType((), torch.bool))),
        PARAMETER_MARK,
        "_vmesh_place",
    }
    found: list[Decoration] = []
    with untraced():
        for key, fake in (inputs | {id(x): x for x in fakes}).items():
            attributes = {name: x for name, x in vars(fake).items() if name not in own}
            hooks = backward_hooks_of(fake) if key in inputs else None
            gradient = fake.grad if fake.is_leaf or fake.retains_grad else None
            if attributes or hooks or key in retained or gradient is not None:
                found.append((fake, attributes, hooks or None, key in retained, gradient))
    return found


def apply(decoration: Decoration) -> None:
    tensor, attributes, hooks, is_retained, gradient = decoration
    if gradient is not None:
        tensor.grad = gradient
    vars(tensor).update(attributes)
    if is_retained and tensor.requires_grad:
        tensor.retain_grad()
    if not hooks:
        return

    # The handles that the function kept refer to this dict.
    def run_hooks(gradient: Tensor) -> Tensor:
        for hook in list(hooks.values()):
            gradient = gradient if (changed := hook(gradient)) is None else changed
        return gradient

    tensor.register_hook(run_hooks)  # type: ignore[no-untyped-call]
