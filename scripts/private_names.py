"""Checks that one module alone reaches the private names of PyTorch.

The class of an object is not known here. So any attribute that begins with `_` counts as PyTorch's,
unless the package itself defines one of that name, or it is Python's, or it is an operator.
"""

import ast
import re
from collections.abc import Iterator

from tree import ROOT

PACKAGE = ROOT / "python/vmesh"
HOME = PACKAGE / "_torch/private.py"
_OF_PYTHON = {"_getframe", "_replace", "_SimpleCData"}
_OPERATOR = re.compile(r"(torch\.ops\.)?(aten|prims)\.\w+")
_PRIVATE_PATH = re.compile(r"torch(\.\w+)*\._(?!_)[\w.]*")


def _defined_in(module: ast.Module) -> Iterator[str]:
    """The members of its classes."""
    for cls in (x for x in ast.walk(module) if isinstance(x, ast.ClassDef)):
        for member in cls.body:
            if isinstance(member, ast.FunctionDef):
                yield member.name
            elif isinstance(member, ast.Assign):
                yield from map(ast.unparse, member.targets)
            elif isinstance(member, ast.AnnAssign):
                yield ast.unparse(member.target)
        for node in ast.walk(cls):
            match node:
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    yield name


def _find_private(node: ast.AST, own: set[str]) -> list[str]:
    paths = []
    match node:
        case ast.Import(names):
            paths = [x.name for x in names]
        case ast.ImportFrom(module, names):
            paths = [f"{module}.{x.name}" for x in names]
        case ast.Constant(str(text)):
            paths = [text]
        case ast.Attribute(attr=name) if re.match("_(?!_)", name):
            if _OPERATOR.fullmatch(text := ast.unparse(node)):
                return []
            if name not in own:
                return [text]
            paths = [text]
    return list(filter(_PRIVATE_PATH.fullmatch, paths))


def check() -> bool:
    modules = {x: ast.parse(x.read_text()) for x in sorted(PACKAGE.rglob("*.py")) if x != HOME}
    own = _OF_PYTHON.union(*map(_defined_in, modules.values()))
    passed = True
    for path, module in modules.items():
        for node in (x for x in ast.walk(module) if isinstance(x, ast.stmt | ast.expr)):
            for name in _find_private(node, own):
                place = f"{path.relative_to(ROOT)}:{node.lineno}"
                print(f"{place}: {name} is private; give it a name in {HOME.relative_to(ROOT)}")
                passed = False
    return passed
