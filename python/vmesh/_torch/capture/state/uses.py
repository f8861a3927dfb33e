"""What a function's bytecode does with the names that it loads.

`log.append(x)` reads nothing of a list, and `options["rate"]` only one item of a dict. Bytecode
that is not recognised counts as a use of the whole object, which costs guards but is never wrong.
"""

import bisect
import dis
import enum
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple


class Verb(enum.Enum):
    GET_ATTRIBUTE = enum.auto()
    SET_ATTRIBUTE = enum.auto()
    GET_ITEM = enum.auto()
    SET_ITEM = enum.auto()


class Step(NamedTuple):
    verb: Verb
    key: Any


#: What is done with a value, with the result of that, and so on. The last result may go anywhere.
Chain = tuple[Step, ...]


class Use(NamedTuple):
    name: str
    #: None for an assignment to the name.
    chain: Chain | None
    line: int


_GETS = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")


class Uses:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.globals: list[Use] = []
        self.cells: list[Use] = []
        self.imports: list[str] = []
        #: Every name that the code may look up on something.
        self.names = {*code.co_names, *(x for x in code.co_consts if isinstance(x, str))}
        self._steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
        self._offsets = [x.offset for x in self._steps]
        for position, instruction in enumerate(self._steps):
            verb, _, place = instruction.opname.partition("_")
            if place.endswith(("GLOBAL", "GLOBALS", "NAME")) and verb != "IMPORT":
                self.globals.append(self._use(position))
            elif place.endswith("DEREF") and instruction.argval in code.co_freevars:
                self.cells.append(self._use(position))
            elif instruction.opname == "IMPORT_NAME":
                self.imports.append(instruction.argval)

    def chain_at(self, offset: int, name: str) -> Chain:
        """What becomes of the attribute that the instruction at `offset` gets."""
        position = bisect.bisect_right(self._offsets, offset) - 1
        instruction = self._steps[position]
        is_plain = instruction.opname in _GETS and instruction.argval == name
        return _chain(self._steps, position + 1) if is_plain else ()

    def _use(self, position: int) -> Use:
        instruction = self._steps[position]
        is_load = instruction.opname.startswith("LOAD")
        line = instruction.positions and instruction.positions.lineno
        chain = _chain(self._steps, position + 1) if is_load else None
        return Use(instruction.argval, chain, line or self.code.co_firstlineno)


def _chain(instructions: Sequence[dis.Instruction], position: int) -> Chain:
    first, *rest = instructions[position : position + 4]
    if first.opname in _GETS:
        return Step(Verb.GET_ATTRIBUTE, first.argval), *_chain(instructions, position + 1)
    if first.opname == "STORE_ATTR":
        return (Step(Verb.SET_ATTRIBUTE, first.argval),)
    if first.opname in _CONSTANTS and isinstance(first.argval, str) and rest:
        if rest[0].opname == "BINARY_SUBSCR" or rest[0].argrepr == "[]":
            return Step(Verb.GET_ITEM, first.argval), *_chain(instructions, position + 2)
        if rest[0].opname == "STORE_SUBSCR":
            return (Step(Verb.SET_ITEM, first.argval),)
    return ()
