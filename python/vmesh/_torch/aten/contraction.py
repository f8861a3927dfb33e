"""Sums of products."""

from vmesh._torch.aten.value import Value, widened


def contract(equation: str, lhs: Value, rhs: Value) -> Value:
    """An einsum of two values, in which a letter that the result lacks stands in both. For f16 and
    bf16 it gives the sums in f32, before they are rounded."""
    operands, result = equation.split("->")
    sizes = dict(zip(operands.replace(",", ""), lhs.shape + rhs.shape, strict=True))
    shape = [sizes[letter] for letter in result]
    return lhs.derive(f'contract "{equation}" {lhs}, {rhs}', shape, rhs, dtype=widened(lhs.dtype))
