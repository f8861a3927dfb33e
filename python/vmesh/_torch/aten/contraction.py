"""Sums of products, on the factors of their dims."""

import string

from vmesh._torch.aten import factors
from vmesh._torch.aten.value import Value


def contract(equation: str, lhs: Value, rhs: Value) -> Value:
    """An einsum of two values, in which a letter that the result lacks stands in both."""
    operands, result = equation.split("->")
    terms = list(zip(operands.split(","), (lhs, rhs), strict=True))
    sizes = {c: size for letters, x in terms for c, size in zip(letters, x.shape, strict=True)}
    agreed = [
        factors.agree(size, (x.factors[t.index(c)] for t, x in terms if c in t and x.splat is None))
        for c, size in sizes.items()
    ]
    parts = dict(zip(sizes, factors.limit(agreed), strict=True))
    unused = (c for c in string.ascii_letters if c not in sizes)
    names = {c: c + "".join(next(unused) for _ in parts[c][1:]) for c in sizes}

    lhs, rhs = (x.reshape(factors.flatten(parts[c] for c in letters)) for letters, x in terms)
    fine = lhs.derive(
        f'contract "{"".join(names.get(c, c) for c in equation)}" {lhs}, {rhs}',
        factors.flatten(parts[c] for c in result),
        rhs,
    )
    return fine.reshape([sizes[c] for c in result])
