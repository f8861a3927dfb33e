"""vmesh.local_map: a function of one rank's shards, as a function of global tensors."""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from vmesh._mesh import Mesh
from vmesh._placement import Placements, Replicate
from vmesh._torch.capture.placing import PlacementLists, for_each
from vmesh._torch.capture.trace import current_trace
from vmesh._torch.jit import call_traced
from vmesh._torch.private import pytree
from vmesh._torch.scopes.ranks import Axes, Ranks, check_axes


def local_map(
    func: Callable[..., Any],
    mesh: Mesh,
    axes: Axes | None = None,
    *,
    in_placements: PlacementLists,
    out_placements: PlacementLists,
) -> Callable[..., Any]:
    """Runs `func` on each rank's shards along `axes`, by default all. It may use vmesh.comm.

    The placements have one entry for each of `axes`. They are one list for all the tensors among
    the positional arguments, or the results, or a list for each. Other tensors are seen whole.
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(f"expected a vmesh.Mesh, but got {mesh!r}")
    names = check_axes(list(mesh.shape) if axes is None else axes, list(mesh.shape), str(mesh))

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        trace = current_trace()
        if trace is None:
            return call_traced(mapped, args, kwargs)
        trace.use_mesh(mesh)
        scope = Ranks(trace, mesh, names)
        whole = (Replicate(),) * len(names)

        def cross(tree: Any, lists: Any, what: str, move: Callable[..., Tensor]) -> Any:
            tensors = [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]
            forms = iter(for_each(lists, tensors, names, what))
            return pytree.tree_map_only(Tensor, lambda x: move(x, next(forms)), tree)

        def take(tensor: Tensor, form: Placements | None) -> Tensor:
            return scope.take(tensor, form) if form else trace.localise(tensor)

        with scope.opened():
            result = func(*cross(args, in_placements, "in_placements", take), **kwargs)
            result = cross(
                result,
                out_placements,
                "out_placements",
                lambda x, form: scope.give(x, form or whole),
            )
        scope.write_back()
        return result

    return mapped
