"""What an op gives for fake tensors.

A model asks the same few questions many thousand times, and PyTorch's own cache of the answers
takes several times as long as this one.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.graph.aliasing import Place
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.graph.sizes import SYMBOLIC, expression_of, is_symbolic, sizes_of
from vmesh._torch.location import refusal
from vmesh._torch.private import (
    DisableTorchDispatch,
    FakeTensor,
    FakeTensorMode,
    OpOverload,
    UnsupportedOperatorException,
    enable_python_dispatcher,
    schema_of,
)
from vmesh._torch.tensors.dense import channels_last_form

aten = torch.ops.aten

_CPU = torch.device("cpu")
_ITS_TARGET = object()
# Their real kernels do, and their fake ones do not.
_KEEP_CHANNELS_LAST = (
    aten.native_group_norm.default,
    aten.channel_shuffle.default,
    aten.roll.default,
)
# Each step of a loop over rows asks these anew, and meta tensors answer several times as fast.
_BY_POSITION = (
    aten.select.int,
    aten.slice.Tensor,
    aten.select_scatter.default,
    aten.slice_scatter.default,
    aten.copy.default,
)


class Fakes:
    def __init__(self, mode: FakeTensorMode, place_of: Callable[[Tensor], Place]) -> None:
        self._mode, self._place_of = mode, place_of
        #: With a meta tensor in place of each fake one.
        self._answers: dict[object, Any] = {}
        self._geometries: dict[object, int] = {}

    def run(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        if op.namespace != "aten" or "out" in kwargs:
            return self._ask(op, args, kwargs)
        settings = torch.get_default_dtype(), torch.is_inference_mode_enabled()
        is_placed = not _ignores_offsets(op)
        key = op, settings, *kwargs, self._key_of((args, *kwargs.values()), is_placed)
        if (answer := self._answers.get(key)) is _ITS_TARGET:
            return args[0]
        if answer is None and op in _BY_POSITION and not (self._mode.shape_env or kwargs):
            answer = self._answers[key] = _ask_meta(op, args)
        if answer is not None:
            with DisableTorchDispatch():
                return map_leaves(lambda x: FakeTensor(self._mode, x.data, _CPU), Tensor, answer)
        result = self._ask(op, args, kwargs)
        fakes = leaves(Tensor, result)
        if schema_of(op).is_mutable:
            if args and result is args[0]:
                self._answers[key] = _ITS_TARGET
        elif fakes and all(map(_is_plain, fakes)):
            with DisableTorchDispatch():
                self._answers[key] = map_leaves(_meta_like, Tensor, result)
        return result

    def forget(self) -> None:
        """The answers that rest on what one pass found of the sizes."""
        self._answers.clear()

    def _key_of(self, value: Any, is_placed: bool) -> object:
        """Where in its memory a tensor lies counts only if `is_placed`."""
        cls = type(value)
        if cls is FakeTensor:
            place = self._place_of(value)
            if place.geometry is None:
                sizes = sizes_of((*value.shape, *value.stride()))
                form = sizes, value.dtype, value.device, value.is_conj(), value.is_neg()
                memory = sizes_of((value.storage_offset(), value.untyped_storage().nbytes()))
                place.geometry = self._number(form), self._number((form, memory))
            return place.geometry[is_placed]
        if cls in (list, tuple):
            return (tuple, *(self._key_of(x, is_placed) for x in value))
        return cls, expression_of(value) if cls in SYMBOLIC else value

    def _number(self, geometry: object) -> int:
        return self._geometries.setdefault(geometry, len(self._geometries))

    def _ask(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        if op is aten._grouped_mm.default and (result := _grouped_product(*args)) is not None:
            return result
        if schema_of(op).is_mutable:
            # It may resize them.
            for fake in leaves(Tensor, kwargs):
                self._place_of(fake).geometry = None
        try:
            # Only the kernels that are written in Python take symbolic sizes.
            with enable_python_dispatcher() if self._mode.shape_env else contextlib.nullcontext():
                result = _call(op, args, kwargs)
        except UnsupportedOperatorException:
            raise refusal(
                f"the shapes of the results of {op} are not known; "
                "state them with torch.library.register_fake"
            ) from None
        if op in _KEEP_CHANNELS_LAST and (form := channels_last_form(args[0])):
            first, *rest = leaves(Tensor, result)
            first = torch.empty_like(first, memory_format=form)
            result = (first, *rest) if rest else first
        if any(fake.layout != torch.strided for fake in leaves(Tensor, result)):
            raise refusal(
                f"{op} makes a sparse tensor, and vmesh has only dense ones; keep it dense"
            )
        return result


@functools.cache
def _ignores_offsets(op: OpOverload) -> bool:
    return op is aten.copy_.default or (torch.Tag.pointwise in op.tags and not op.is_view)


def _is_plain(fake: Tensor) -> bool:
    """Whether a meta tensor can stand for it."""
    return fake.device == _CPU and not (fake.is_conj() or fake.is_neg())


def _ask_meta(op: OpOverload, args: Any) -> Any:
    if not all(map(_is_plain, leaves(Tensor, args))):
        return None
    with DisableTorchDispatch():
        return op(*map_leaves(_meta_like, Tensor, args))


def _call(op: OpOverload, args: Any, kwargs: Any) -> Any:
    """A kernel that fails on symbolic sizes is given their values, which binds the trace."""
    try:
        return op(*args, **kwargs)
    except (UnsupportedOperatorException, ZeroDivisionError):
        is_sized = any(is_symbolic(x.shape) for x in leaves(Tensor, (args, kwargs)))
        if not is_sized or op.is_view or schema_of(op).is_mutable:
            raise

    def fixed(x: Tensor) -> Tensor:
        return x.new_empty_strided(list(map(int, x.shape)), list(map(int, x.stride())))

    args, kwargs = map_leaves(fixed, Tensor, (args, kwargs))
    return op(*args, **kwargs)


def _meta_like(fake: Tensor) -> Tensor:
    """Forward mode compares the sizes of storages too."""
    memory = torch.empty(fake.untyped_storage().nbytes(), dtype=torch.uint8, device="meta")
    meta = torch.empty(0, dtype=fake.dtype, device="meta")
    return meta.set_(memory.untyped_storage(), fake.storage_offset(), fake.shape, fake.stride())


def _grouped_product(x: Tensor, y: Tensor, ends: Tensor | None = None, *_: Any) -> Any:
    """PyTorch's fake kernel asks for bf16 and aligned rows, as a GPU does. It words the errors."""
    counts = {each.shape[0] for each in (x, y, ends) if each is not None and each.ndim != 2}
    is_valid = {x.ndim, y.ndim} <= {2, 3} and (ends is None) == (x.ndim == y.ndim == 3)
    if not is_valid or len(counts) != 1 or (x.dtype, x.shape[-1]) != (y.dtype, y.shape[-2]):
        return None
    return x.new_empty(*(counts if x.ndim == y.ndim else ()), x.shape[-2], y.shape[-1])
