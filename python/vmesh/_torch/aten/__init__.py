"""Translates ATen ops into vmesh ops. docs/aten.md says how to add a rule."""

from vmesh._torch.aten import rules as rules
from vmesh._torch.aten.builder import Builder
from vmesh._torch.aten.decompositions import decompositions
from vmesh._torch.aten.registry import NoTranslation, UnsupportedRandomOp, translate
from vmesh._torch.aten.syntax import (
    TensorType,
    commas,
    format_dims,
    format_location,
    format_string,
)
from vmesh._torch.aten.value import Value

__all__ = [
    "Builder",
    "NoTranslation",
    "TensorType",
    "UnsupportedRandomOp",
    "Value",
    "commas",
    "decompositions",
    "format_dims",
    "format_location",
    "format_string",
    "translate",
]
