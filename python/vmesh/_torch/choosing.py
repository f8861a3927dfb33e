"""Has the compiler place the arguments of a function."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from vmesh._mesh import Mesh
from vmesh._placement import Replicate
from vmesh._torch import trees
from vmesh._torch.calls.program import Program
from vmesh._torch.private import pytree
from vmesh._torch.tensors import boundary


def choose_placements(
    mesh: Mesh, arguments: Any, trace: Callable[[Any, Any], tuple[Program, Sequence[Tensor]]]
) -> Any:
    """`trace` gives the program for the two parts of `arguments`, and the tensor of each input."""
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"choose_placements takes a vmesh.Mesh first, but got {type(mesh).__name__}"
        )
    plain, close = trees.opened(arguments)
    whole = (Replicate(),) * len(mesh.shape)
    models = {id(x): x for x in pytree.tree_leaves(plain) if isinstance(x, Tensor)}
    stand_ins = {
        key: _stand_in(x, boundary.layout(x.shape, x.dtype, mesh, whole))
        for key, x in models.items()
    }
    chosen = {}
    if mesh.size > 1 and stand_ins:
        program, inputs = trace(
            *close(pytree.tree_map_only(Tensor, lambda x: stand_ins[id(x)], plain))
        )
        own = set(map(id, stand_ins.values()))
        opened = {n for n, tensor in enumerate(inputs) if id(tensor) in own}
        chosen = (
            {id(inputs[n]): each for n, each in program.choose_placements(opened).items()}
            if opened
            else {}
        )

    def look_up(leaf: Any) -> Any:
        return (
            list(chosen.get(id(stand_ins[id(leaf)]), whole)) if isinstance(leaf, Tensor) else None
        )

    return pytree.tree_map(look_up, plain)


def _stand_in(model: Tensor, layout: boundary.Layout) -> Tensor:
    def refuse() -> Any:
        raise AssertionError("a trace reads no values")

    tensor = boundary.OnMesh.wrap(boundary.Storage(refuse, layout))
    if isinstance(model, nn.Parameter):
        return nn.Parameter(tensor, model.requires_grad)
    return tensor.requires_grad_(model.requires_grad)
