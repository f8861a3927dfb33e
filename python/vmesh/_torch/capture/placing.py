"""The placements that a user writes, checked."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from vmesh._placement import Placement, Placements, Shard, check_placements
from vmesh._torch.aten import TensorType
from vmesh._torch.capture.linear import LinearOp
from vmesh._torch.capture.trace import Trace
from vmesh._torch.emission.emit import redistribute
from vmesh._torch.graph.nodes import Primitive
from vmesh._torch.location import Location, refusal

#: One list for all the tensors, or a list for each.
PlacementLists = Sequence[Placement] | Sequence[Sequence[Placement] | None]


def checked(
    placements: Any, axes: Iterable[str], ndim: int, what: str, location: Location | None = None
) -> Placements:
    try:
        return check_placements(placements, axes, ndim)
    except (TypeError, ValueError) as error:
        raise refusal(f"{what}: {error}", location) from None


def for_each(
    lists: Any,
    tensors: Sequence[Tensor],
    axes: Iterable[str],
    what: str,
    location: Location | None = None,
) -> list[Placements | None]:
    """The placements of each tensor, from one list for all or a list for each."""
    is_nested = isinstance(lists, list | tuple) and any(
        item is None or isinstance(item, list | tuple) for item in lists
    )
    if is_nested and len(lists) != len(tensors):
        raise refusal(
            f"{what} has {len(lists)} list(s) for {len(tensors)} tensor(s); "
            "give one list for all of them, or one for each",
            location,
        )
    return [
        None if item is None else checked(item, axes, tensor.ndim, what, location)
        for item, tensor in zip(
            lists if is_nested else [lists] * len(tensors), tensors, strict=True
        )
    ]


class _Constraint(LinearOp):
    def __init__(self, trace: Trace, placements: Placements) -> None:
        super().__init__(trace)
        self._placements = placements

    def primitive(self, operand: TensorType) -> tuple[Primitive, TensorType]:
        op = Primitive(lambda _, value: [redistribute(value, self._placements)], name="alias")
        return op, operand

    def transposed(self, gradient: Tensor) -> Tensor:
        return gradient

    def batched(self) -> "_Constraint":
        return _Constraint(self.trace, shifted(self._placements))


def constrain(trace: Trace, tensor: Tensor, placements: Placements) -> Tensor:
    return _Constraint(trace, placements)(tensor)


def shifted(placements: Placements) -> Placements:
    """The placements of a tensor that has gained a first dim."""
    return tuple(Shard(p.dim + 1) if isinstance(p, Shard) else p for p in placements)
