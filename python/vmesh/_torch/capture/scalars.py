"""Arithmetic of tensors with a Python number, when the number is an input of the program.

PyTorch promotes a Python number in another way than a tensor with no dims, so each op here is
written out with the dtypes that it would have had.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vmesh._torch.capture.lists import FUSED_ADAMS
from vmesh._torch.capture.state import symbols
from vmesh._torch.capture.state.symbols import Symbol
from vmesh._torch.graph.leaves import leaves, map_leaves
from vmesh._torch.private import CLAMP_PASSES_ITS_BOUND


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor is None else factor * x


# As PyTorch does, these compute f16 and bf16 in f32.
_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": lambda input, other, alpha=None: input + _scaled(other, alpha),
    "sub": lambda input, other, alpha=None: input - _scaled(other, alpha),
    "rsub": lambda input, other, alpha=None: other - _scaled(input, alpha),
    "mul": lambda input, other: input * other,
    "div": lambda input, other: input / other,
    "rdiv": lambda input, other: other / input,
    "pow": lambda input, exponent: input**exponent,
    "rpow": lambda input, other: other**input,
    "addcmul": lambda input, x, y, value=None: input + _scaled(x, value) * y,
    "addcdiv": lambda input, x, y, value=None: input + _scaled(x, value) / y,
    "lerp": torch.lerp,
}


def _clamp(input: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    """An element that equals a tensor's bound would share its gradient with that."""
    is_below = torch.le if CLAMP_PASSES_ITS_BOUND else torch.lt
    is_within: Any = (min is None or is_below(min, input)) & (max is None or is_below(input, max))
    return input.where(is_within, input.detach().clamp(min, max))


# These round the number to the tensor's dtype first.
_EXACT: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "clamp_max": lambda input, max: _clamp(input, max=max),
    "where": torch.where,
    "masked_fill": lambda input, mask, value: torch.where(mask, value, input),
}
_SYNONYMS = {
    **{"radd": "add", "rmul": "mul", "multiply": "mul", "subtract": "sub", "clip": "clamp"},
    **dict.fromkeys(("truediv", "true_divide", "divide"), "div"),
    **{"rtruediv": "rdiv", "iadd": "add_", "isub": "sub_", "imul": "mul_", "ipow": "pow_"},
    **dict.fromkeys(("itruediv", "idiv"), "div_"),
}
_KEYWORDS = {"alpha", "value", "weight", "min", "max", "other", "exponent"}
# These make a tensor of the number, which is their last argument or has a name of this kind.
_FILLS = (
    "tensor",
    "as_tensor",
    "scalar_tensor",
    "new_tensor",
    "full",
    "full_like",
    "new_full",
    "fill",
)


def _split(name: str) -> tuple[str, bool]:
    """The op's plain name, and whether it writes to its first argument."""
    name = name.strip("_") if name.startswith("__") else name
    name = _SYNONYMS.get(name, name)
    stem = name.removesuffix("_")
    return _SYNONYMS.get(stem, stem), stem != name


def is_arithmetic(name: str) -> bool:
    return _split(name)[0] in _ARITHMETIC or name in FUSED_ADAMS


def apply(
    name: str, function: Any, args: Any, kwargs: Any, as_input: Callable[[Symbol], Tensor]
) -> Any:
    """Runs a function of PyTorch's that is given symbols, unless it needs their values."""
    name, is_write = _split(name)
    numbers = [x for x in (*args, *kwargs.values()) if symbols.is_symbol(x)]
    if len(numbers) != len(leaves(Symbol, (args, kwargs))):
        return NotImplemented
    # These have the types of the numbers, and no value that PyTorch would refuse.
    samples = map_leaves(lambda x: type(symbols.peek(x))(1), Symbol, (args, kwargs))
    if name in _FILLS:
        last = next((kwargs[x] for x in ("fill_value", "value", "data") if x in kwargs), None)
        is_fill = len(numbers) == 1 and numbers[0] is (args[-1] if last is None else last)
        if not is_fill or kwargs.keys() & {"requires_grad", "out"}:
            return NotImplemented
        return function(*samples[0], **samples[1]).copy_(as_input(numbers[0]))

    formula = _ARITHMETIC.get(name) or _EXACT.get(name)
    is_method = name == "where" and function is not torch.where
    if formula is None or is_method or not kwargs.keys() <= _KEYWORDS:
        return NotImplemented
    # PyTorch's own checks, and its dtype for the result.
    with torch.no_grad():
        samples = map_leaves(torch.empty_like, Tensor, samples)
        dtype = result_dtype = function(*samples[0], **samples[1]).dtype
    if dtype == torch.bool and len(args) == 2:
        dtype = torch.result_type(*samples[0])
    if not (dtype.is_floating_point or (dtype == torch.int64 and "pow" not in name)):
        return NotImplemented
    if name in _ARITHMETIC and dtype.is_floating_point:
        dtype = torch.promote_types(dtype, torch.float32)
    # A backward needs the values from before a write.
    must_copy = is_write and torch.is_grad_enabled()

    def convert(x: Any) -> Any:
        x = as_input(x) if symbols.is_symbol(x) else x
        if not isinstance(x, Tensor):
            return x if x is None else torch.tensor(x, dtype=dtype)
        is_mask = x.dtype == torch.bool and name in ("where", "masked_fill")
        return x if is_mask else x.to(dtype, copy=must_copy)

    result = formula(*map(convert, args), **{key: convert(x) for key, x in kwargs.items()})
    return args[0].copy_(result) if is_write else result.to(result_dtype)
