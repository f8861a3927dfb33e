"""Finds, in bytecode, the branches of which one side does nothing but raise an error."""

import bisect
import dis
import re
from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

_BEFORE_JUMP = ("TO_BOOL", "EXTENDED_ARG")
_BRANCH = re.compile(r"POP_JUMP_(FORWARD_|BACKWARD_)?IF_(TRUE|FALSE)")
_WAYS_OUT = ("RETURN", "YIELD", "RERAISE")
# Building a message takes fewer.
_MOST_INSTRUCTIONS = 300


class Guard(NamedTuple):
    #: The truth with which the code goes on.
    expected: bool
    #: The names and the strings on the other side, from which it would make its error.
    words: str


def find_guard(frame: FrameType) -> Guard | None:
    """For a frame that is asking for the truth of a value."""
    steps = list(dis.get_instructions(frame.f_code))
    offsets = [x.offset for x in steps]
    position = bisect.bisect_right(offsets, frame.f_lasti) - 1
    position += steps[position].argrepr.startswith("bool(")
    while steps[position].opname in _BEFORE_JUMP:
        position += 1
    if not (branch := _BRANCH.fullmatch(steps[position].opname)):
        return None
    jumps_on = branch[2] == "TRUE"
    jumped = _raising_from(steps, offsets, offsets.index(steps[position].argval))
    passed = _raising_from(steps, offsets, position + 1)
    if bool(jumped) == bool(passed):
        return None
    return Guard(jumps_on == bool(passed), _words_of(jumped or passed))


def _raising_from(
    steps: Sequence[dis.Instruction], offsets: list[int], first: int
) -> list[dis.Instruction]:
    """The instructions that follow, if every way through them ends in a `raise`."""
    pending, seen = [first], set[int]()
    while pending:
        if (position := pending.pop()) in seen:
            continue
        seen.add(position)
        step = steps[position]
        if step.opname.startswith(_WAYS_OUT) or position < first or len(seen) > _MOST_INSTRUCTIONS:
            return []
        if step.opcode in dis.hasjrel:
            pending.append(offsets.index(step.argval))
        is_last = step.opname == "RAISE_VARARGS" or re.match("JUMP_(?!IF)", step.opname)
        pending += [] if is_last else [position + 1]
    return [steps[position] for position in sorted(seen)]


def _words_of(steps: Sequence[dis.Instruction]) -> str:
    names = [x.argval for x in steps if "GLOBAL" in x.opname and x.argval.endswith("Error")]
    texts = [x.argval for x in steps if x.opname == "LOAD_CONST" and isinstance(x.argval, str)]
    return ": ".join(filter(None, [*names[-1:], "...".join(texts)])) or "an assertion fails"
