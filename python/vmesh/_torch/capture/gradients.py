"""`.backward()` and `.grad` within a trace.

The `.grad` of a caller's tensor is state like any attribute: guarded where it is read, and assigned
again by each call. A backward pass is autograd's `grad` for all the leaves, whose results are then
accumulated here, so that no real tensor is touched.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.state import access
from vmesh._torch.capture.state.changes import Change
from vmesh._torch.capture.state.nodes import Node
from vmesh._torch.capture.trace import Input, Trace
from vmesh._torch.location import Location, refusal, user_line
from vmesh._torch.private import TENSOR_HOOKS, redispatch_function
from vmesh._torch.tape.edges import nodes_behind


@dataclass
class _Assigned:
    holder: Node
    gradient: Tensor | None
    location: Location


class Gradients:
    """Those of one pass. Its methods are for the interceptor, which is off while they run."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._assigned: dict[Input, _Assigned] = {}

    def get(self, source: Input) -> Tensor | None:
        if source in self._assigned:
            return self._assigned[source].gradient
        gradient: Tensor | None = self._read(source, "grad")
        return gradient

    def set(self, source: Input, gradient: Tensor | None) -> None:
        if self._trace.user_scopes:
            raise refusal(
                f"this sets a `.grad` inside {self._trace.user_scopes[-1].name}; use "
                "torch.func.grad there, or call .backward() on its result"
            )
        if gradient is not None:
            # PyTorch's own checks of the shape and the dtype.
            source.stand_in.grad = self._trace.stand_in(gradient).detach()
            source.stand_in.grad = None
        self._assigned[source] = _Assigned(self._trace.holder_of(source), gradient, user_line())

    def changes(self) -> list[Change]:
        """A gradient lies as its tensor does, which therefore counts as the old value."""
        return [
            Change(
                x.holder,
                _assign,
                x.gradient,
                lambda: None,
                f"{x.holder.name}.grad",
                x.location,
                old=x.holder.original,
            )
            for x in self._assigned.values()
        ]

    def backward(
        self,
        tensors: Any,
        grad_tensors: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> list[tuple[Tensor | None, Tensor]]:
        """Returns each gradient beside its leaf."""
        roots = _as_list(tensors)
        behind = nodes_behind(roots)
        leaves = [x.variable for x in behind if hasattr(x, "variable")]
        leaves = leaves if inputs is None else list(dict.fromkeys(_as_list(inputs)))
        sources = {
            id(x): each for each in self._trace.inputs for x in (each.stand_in, each.on_tape)
        }
        self._refuse_history(leaves, sources, behind, is_whole=inputs is None)
        options = {"retain_graph": retain_graph, "create_graph": create_graph, "allow_unused": True}
        with self._trace.interceptor:
            call = roots, leaves or roots, grad_tensors
            found = redispatch_function(torch.autograd.grad, (), call, options)
        if not (create_graph if retain_graph is None else retain_graph):
            self._trace.spent.update(x for x in behind if not hasattr(x, "variable"))
        totals: dict[Input, Tensor] = {}
        with torch.set_grad_enabled(create_graph):
            for leaf, gradient in zip(leaves, found, strict=True):
                if gradient is not None and (source := sources.get(id(leaf))):
                    totals[source] = totals[source] + gradient if source in totals else gradient
                elif gradient is not None and not leaf.retains_grad:
                    leaf.grad = self._accumulated(leaf.grad, gradient)
            for source, total in totals.items():
                total = self.after_hooks(source, self._trace.processes.settle(source, total))
                self.set(source, self._accumulated(self.get(source), total))
                for hook in self._hooks(source, TENSOR_HOOKS[1]):
                    with self._trace.interceptor:
                        hook(self._trace.holder_of(source).original)
        return list(zip(found, leaves, strict=True))

    def after_hooks(self, source: Input, gradient: Tensor) -> Tensor:
        """Those that the caller has put on a tensor, which its stand-in lacks."""
        for hook in self._hooks(source, TENSOR_HOOKS[0]):
            with self._trace.interceptor:
                gradient = gradient if (changed := hook(gradient)) is None else changed
        return gradient

    def _refuse_history(
        self, leaves: Sequence[Tensor], sources: dict[int, Input], behind: Any, is_whole: bool
    ) -> None:
        """To the trace each input is a leaf, but the caller's tape may go on behind it."""
        reached = [sources[id(x)] for x in leaves if id(x) in sources]
        reached += [x for x in self._trace.inputs if x.on_tape is not None and is_whole]
        for source in reached:
            is_behind = source.on_tape is None or source.on_tape.grad_fn in behind
            if is_behind and not self._read(source, "is_leaf"):
                raise refusal(
                    f"this backward pass reaches {self._trace.holder_of(source).name}, which was "
                    "computed before the call; compute it within the compiled function too, or "
                    "detach it"
                )

    def _accumulated(self, total: Tensor | None, gradient: Tensor) -> Tensor:
        if total is None:
            return gradient.clone()
        total = self._trace.stand_in(total)
        return total + gradient if torch.is_grad_enabled() else total.add_(gradient)

    def _hooks(self, source: Input, name: str) -> list[Any]:
        return list((self._read(source, name) or {}).values())

    def _read(self, source: Input, field: str) -> Any:
        holder, watch = self._trace.holder_of(source), self._trace.watch
        with watch.paused(), untraced():
            watch.reach.location = user_line()
            node = watch.reach.load(holder, access.FIELD, field)
        assert node
        return node.seen


def _as_list(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor | GradientEdge) else list(tensors)


def _assign(tensor: Tensor, gradient: Tensor | None) -> None:
    tensor.grad = gradient
