"""Modules from `fully_shard` and `parallelize_module`, with the meaning that they have in PyTorch.

In such code a plain tensor is each process's own, and only a DTensor is global. So the whole
function stands in one scope of ranks, and its plain inputs are values within it. An op on DTensors
alone uses nothing of the scope, and is hoisted out. `to_local` enters the scope and `from_local`
leaves it. A weight of `fully_shard`'s is seen whole, and its gradient is the mean of the ranks'.

A trace learns that it is such code when it meets one of those hooks, and then starts again.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn

from vmesh._mesh import Mesh
from vmesh._placement import Partial, Placements, Replicate, without_partials
from vmesh._torch.capture.entry_points import replaced
from vmesh._torch.capture.placing import constrain
from vmesh._torch.capture.recorder import untraced
from vmesh._torch.capture.trace import Input, Trace, current_trace, no_shards
from vmesh._torch.graph.nodes import Exit, Path, Var, needed_nodes
from vmesh._torch.location import refusal
from vmesh._torch.private import (
    FSDP_HOOKS,
    FSDP_REDUCE_HOOK,
    FSDP_STATE,
    DisableTorchFunction,
    fsdp_groups_of,
    fsdp_modules_of,
    fsdp_policy_of,
    own_parameters_of,
    pytree,
)
from vmesh._torch.scopes.ranks import Ranks
from vmesh._torch.tensors import dtensor
from vmesh._torch.tensors.boundary import layers


class _AllRanks(Ranks):
    """As DTensor does, it trusts that the gradient of what is replicated is replicated."""

    name = "process's own code"
    hoists = lets_write = keeps_values = True

    def share(self, tensor: Tensor) -> Tensor:
        return tensor

    def enter_transposed(self, gradient: Tensor, form: Placements) -> Tensor:
        return self.exit(gradient, without_partials(form))

    def exit_transposed(self, gradient: Tensor, form: Placements) -> Tensor:
        return self.enter(gradient, without_partials(form))


class Processes:
    def __init__(self, trace: Trace) -> None:
        self.path: Path = ()
        self.wanted: Mesh | None = None
        self._trace = trace
        self._global: dict[Var, bool] = {}
        #: What the code has said of the placements of some values.
        self._placements: dict[Var, Placements] = {}
        #: For each module of `fully_shard`'s that is running, the weights whose place a cast has.
        self._casts: list[list[tuple[dict[str, Any], str, Tensor]]] = []
        #: The weights whose gradients are not the ranks' mean, but a multiple of that.
        self._scales: dict[Var, float] = {}

    def begin(self, mesh: Mesh) -> None:
        self._trace.use_mesh(mesh)
        self._scope = _AllRanks(self._trace, mesh, tuple(mesh.shape))
        self.path = self._trace.recorder.path = (self._scope,)

    def is_global(self, value: Var) -> bool:
        """Whether eager PyTorch would have a DTensor here."""
        if not value.path and value not in self._global:
            self._global |= {x.value: True for x in self._trace.inputs if x.layout.mesh}
            for node in needed_nodes([value], given=self._global):
                has_left = isinstance(node.op, Exit) and node.op.scope is self._scope
                is_so = has_left or any(self._global.get(x) for x in node.operands)
                self._global |= dict.fromkeys(node.results, is_so)
        return self._scope not in value.path and self._global.get(value, False)

    def settle(self, source: Input, gradient: Tensor) -> Tensor:
        """The gradient that an input is given."""
        if not (self.path and source.layout.mesh and self._value_of(gradient).path == self.path):
            return gradient
        mean = self._scope.exit(gradient, (Partial("avg"),) * len(self._scope.sizes))
        return mean * self._scales[source.value] if source.value in self._scales else mean

    def _value_of(self, tensor: Tensor) -> Var:
        with DisableTorchFunction():
            return self._trace.recorder.value_of(layers(self._trace.stand_in(tensor))[-1])

    def _require(self, device_mesh: Any) -> None:
        with self._trace.watch.paused(), self._trace.suspended():
            mesh = Mesh.from_device_mesh(device_mesh)
        if not self.path:
            self.wanted = mesh
            self._trace.watch.fail(error := no_shards())
            raise error
        self._trace.use_mesh(mesh)

    # What takes the place of DTensor's methods.

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        entries: list[tuple[Any, str, Any]] = []
        if theirs := getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None):
            own = theirs.from_local

            def from_local(*args: Any, **kwargs: Any) -> Any:
                return (self._from_local if current_trace() else own)(*args, **kwargs)

            entries.append((theirs, "from_local", staticmethod(from_local)))
        methods = {"redistribute": self._redistribute, "to_local": self._to_local}
        methods["full_tensor"] = self._full_tensor
        for name in (*methods, "placements") if self.path else ():
            getter = functools.partial(self._attribute, name, methods.get(name))
            entries.append((Tensor, name, property(getter)))
        with replaced(entries):
            yield

    def _attribute(self, name: str, method: Callable[..., Any] | None, tensor: Tensor) -> Any:
        if current_trace() is not self._trace or not self.is_global(self._value_of(tensor)):
            raise AttributeError(f"a plain tensor has no {name}")
        # The compiler chooses the placements, so those that code asks for are never there yet.
        return functools.partial(method, tensor) if method else ()

    def _from_local(
        self, local: Tensor, device_mesh: Any = None, placements: Any = None, **_: Any
    ) -> Tensor:
        if device_mesh is None:
            raise refusal("from_local needs its mesh in a compiled function; pass it")
        self._require(device_mesh)
        local = self._trace.localise(local)
        wanted = self._convert(placements, local)
        is_global = self.is_global(self._value_of(local))
        return self._placed(local if is_global else self._scope.exit(local, wanted), wanted)

    def _redistribute(
        self, tensor: Tensor, device_mesh: Any = None, placements: Any = None, **_: Any
    ) -> Tensor:
        wanted = self._convert(placements, tensor)
        return self._placed(constrain(self._trace, tensor, wanted), wanted)

    def _to_local(self, tensor: Tensor) -> Tensor:
        if (placements := self._placements.get(self._value_of(tensor))) is None:
            raise refusal(
                "the compiler chooses how this DTensor lies; call .redistribute before .to_local, "
                "or leave use_local_output off"
            )
        return self._scope.enter(self._trace.localise(tensor), placements)

    def _full_tensor(self, tensor: Tensor) -> Tensor:
        return self._to_local(self._redistribute(tensor))

    def _convert(self, placements: Any, tensor: Tensor) -> Placements:
        if placements is None:
            return (Replicate(),) * len(self._scope.sizes)
        return tuple(dtensor.from_torch(x, tensor.ndim) for x in placements)

    def _placed(self, tensor: Tensor, placements: Placements) -> Tensor:
        self._placements[self._value_of(tensor)] = placements
        return tensor

    # What takes the place of the hooks of `fully_shard`.

    def replace_method(self, method: Any) -> Any:
        cls = type(method.__self__)
        is_fsdp = any(f"{x.__module__}.{x.__name__}" == FSDP_STATE for x in cls.__mro__)
        if not (is_fsdp and method.__name__ in FSDP_HOOKS):
            return method
        hooks = self._before_forward, self._after_forward, _cast_result
        return types.MethodType(hooks[FSDP_HOOKS.index(method.__name__)], method.__self__)

    def _before_forward(self, state: Any, _: nn.Module, args: Any, kwargs: Any) -> Any:
        policy, casts = fsdp_policy_of(state), list[tuple[dict[str, Any], str, Tensor]]()
        scale = self._scale_of(state)
        for table in (x for module in fsdp_modules_of(state) for x in _tables_of(module)):
            for name, weight in table.items():
                if weight is None or self._is_stand_in(weight):
                    continue
                if not dtensor.is_dtensor(weight):
                    raise refusal(
                        f"the parameter {name} of this fully_shard module is not sharded, as after "
                        "a forward with no backward; call the module's .reshard() first"
                    )
                self._require(weight.device_mesh)
                if scale != 1:
                    self._scales[self._value_of(weight)] = scale
                casts += [(table, name, weight)] if policy.param_dtype else []
        for table, name, weight in casts:
            table[name] = _cast(weight, policy.param_dtype)
        self._casts.append(casts)
        return _cast((args, kwargs), policy.param_dtype if policy.cast_forward_inputs else None)

    def _scale_of(self, state: Any) -> float:
        scales, reach = {1.0}, self._trace.watch.reach
        for number, group in enumerate(fsdp_groups_of(state)):
            with self._trace.watch.paused(), untraced():
                for name in ("gradient_divide_factor", FSDP_REDUCE_HOOK):
                    reach.attribute(reach.pin(group, "a fully_shard module"), name, ())
                ranks = group.mesh_info.mesh.size()
            factor = group.gradient_divide_factor
            scale = 1.0 if factor is None else ranks / float(factor)
            scales = scales | {scale} if number else {scale}
            if getattr(group, FSDP_REDUCE_HOOK) or len(scales) > 1:
                raise refusal(
                    "a compiled function reduces the gradients itself, so it takes no "
                    "set_all_reduce_hook and one divide factor; change .grad after the backward"
                )
        return scales.pop()

    def _after_forward(self, state: Any, _: nn.Module, args: Any, result: Any) -> Any:
        for table, name, weight in self._casts.pop():
            table[name] = weight
        return _cast_result(state, result)

    def _is_stand_in(self, tensor: Tensor) -> bool:
        return self._trace.stand_in(tensor) is tensor


def _tables_of(module: nn.Module) -> Iterator[dict[str, Any]]:
    """The parameters of a module, and of those within it that have no `fully_shard` of theirs."""
    yield own_parameters_of(module)
    for child in module.children():
        if not isinstance(child, sys.modules["torch.distributed.fsdp"].FSDPModule):
            yield from _tables_of(child)


def _cast_result(state: Any, result: Any) -> Any:
    return _cast(result, fsdp_policy_of(state).output_dtype)


def _cast(tree: Any, dtype: Any) -> Any:
    if dtype is None:
        return tree
    return pytree.tree_map_only(Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, tree)
