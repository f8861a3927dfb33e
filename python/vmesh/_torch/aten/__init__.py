"""Translates ATen ops into vmesh ops. docs/aten.md says how to add a rule."""

from vmesh._torch.aten import rules as rules
from vmesh._torch.aten.builder import KEY_TYPE, Builder, Region
from vmesh._torch.aten.decompositions import decompositions
from vmesh._torch.aten.registry import NoTranslation, UnsupportedRandomOp, translate
from vmesh._torch.aten.syntax import (
    ELEMENT_TYPES,
    TensorType,
    commas,
    format_dims,
    format_location,
    format_string,
)
from vmesh._torch.aten.value import Value

__all__ = [
    "ELEMENT_TYPES",
    "KEY_TYPE",
    "Builder",
    "NoTranslation",
    "Region",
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
