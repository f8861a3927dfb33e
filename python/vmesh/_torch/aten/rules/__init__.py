"""The rules, a file for each family of ops. Importing a file registers its rules."""

from vmesh._torch.aten.rules import (  # noqa: F401
    arithmetic,
    assertions,
    complex_numbers,
    convolution,
    elementary,
    embeddings,
    factories,
    indexing,
    losses,
    movement,
    normalization,
    ordering,
    pooling,
    products,
    reductions,
    resampling,
    sampling,
    strided,
    views,
)
