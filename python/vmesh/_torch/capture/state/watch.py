"""Watches one run of a Python function.

A profile function sees each piece of code when it starts, and so its globals and its closure, and
each call of a built-in function. Hooks on the classes of the instances that were reached see their
attributes. Both are taken away when the run ends.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import dis
import math
import os
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from vmesh._torch.capture.state import access, caches, changes, hidden, kinds, origins, symbols
from vmesh._torch.capture.state.changes import Change
from vmesh._torch.capture.state.hooks import AttributeHooks
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.state.nodes import Node
from vmesh._torch.capture.state.origins import Origin
from vmesh._torch.capture.state.reach import Reach
from vmesh._torch.capture.state.uses import Uses
from vmesh._torch.location import Location, refusal, user_line
from vmesh._torch.private import MODULE_MEMBERS, native_module

# What these do, and all that they call, is no part of a function's result.
_SILENT = ("importlib", "_frozen_importlib", "logging", "warnings", "traceback", "linecache")
_WITH_STATE = ("torch.nn.modules.", "torch.nn.utils.", "torch.optim.")
_NOTHING = contextlib.nullcontext()
_MATCH_CLASS = dis.opmap["MATCH_CLASS"]
_SHADOWED = frozenset(("isinstance", "len"))
_MODULE_PLUMBING = tuple(
    getattr(torch.nn.Module, name).__code__
    for name in ("__getattr__", "__setattr__", "__delattr__")
)


@dataclass
class History:
    """The numbers that earlier traces found. One that has differed becomes a symbol."""

    #: Whether the function reads nothing but its arguments. Its numbers are then always symbols.
    is_pure: bool = False
    found: dict[str, set[str]] = field(default_factory=dict)
    varying: set[str] = field(default_factory=set)
    #: Those that a symbol could not stand for.
    plain: set[str] = field(default_factory=set)


class Tracer(Protocol):
    """What a watch tells the trace that it is part of."""

    def replace_method(self, method: Any) -> Any:
        """What the function is to see in place of a method that it reaches."""

    def on_torch_code(self, name: str) -> None:
        """A function of PyTorch's is about to run. The name begins with its module."""

    def builtins(self) -> Mapping[str, Any]:
        """What the function is to see in place of some of Python's."""

    def suspended(self) -> contextlib.AbstractContextManager[None]:
        """Within it, PyTorch runs as it does with no trace."""

    def on_generator(self, generator: torch.Generator, method: str, is_done: bool) -> None:
        """Called before and after each method of a generator."""


class _Pause:
    """Each call that it makes while the watch listens is an event, so it makes none."""

    def __init__(self, watch: Watch) -> None:
        self._watch = weakref.proxy(watch)

    def __enter__(self) -> None:
        sys.setprofile(None)
        self._watch._is_listening = False

    def __exit__(self, *_: object) -> None:
        self._watch._listen(True)


class Watch:
    def __init__(self, tracer: Tracer, history: History, *, is_backward: bool = False) -> None:
        self.reach = Reach(self)
        self.tape = symbols.Tape()
        self.changes: list[Change] = []
        #: Why no guard can tell if the next call would do the same.
        self.unwatched: Mismatch | None = None
        #: The error for a draw from a generator of Python's or NumPy's.
        self.random_draw: Exception | None = None
        #: The names that the user's own code may look up, each with a function that has it.
        self.user_names: dict[str, Location] = {}
        #: Those of the numbers that the function was given as they are, and not as symbols.
        self.plain_names: set[str] = set()
        #: The tensors that the tape reads, each with its term.
        self.readings: dict[Node, symbols.Term] = {}
        self._tracer, self._history, self._is_backward = tracer, history, is_backward
        self._failure: Exception | None = None
        # Code objects that are equal may be of different files, so all of these go by id.
        self._started: dict[int, tuple[types.CodeType, dict[str, Any]]] = {}
        self._uses: dict[int, Uses] = {}
        self._closures: dict[int, list[Node]] = collections.defaultdict(list)
        self._caches: dict[int, Node] = {}
        self._flags: dict[Callable[[], object], Node] = {}
        self._generators: list[tuple[Node, bytes]] = []
        self._hooks = AttributeHooks(self._on_attribute)
        self._accesses: set[tuple[int, str, int, int]] = set()
        self._imports: list[str] = []
        #: By their ids, the copies whose attributes count as those of a node.
        self._copies: dict[int, tuple[object, Node]] = {}
        self._silent: types.FrameType | None = None
        self._until_it_returns = contextlib.ExitStack()
        self._until_it_ends = contextlib.ExitStack()
        self._shadowable: dict[tuple[int, str], dict[str, Any]] = {}
        self._tells_sizes: Location | None = None
        self._pause = _Pause(self)
        self._thread = threading.get_ident()
        self._is_listening = self._is_over = self._tells_types = False

    @contextlib.contextmanager
    def active(self, *, keeps_draws: bool = False) -> Iterator[None]:
        """Around all that may reach an object. At its end each is as it was found."""
        outer, symbols.current.tape = symbols.current.tape, self.tape
        try:
            yield
        finally:
            try:
                self._finish(keeps_draws)
            finally:
                self._hooks.remove_all()
                symbols.current.tape = outer

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        for node in self.reach.nodes:
            if node.is_copied:
                node.contents = access.contents_of(node.seen)
        if self._history.is_pure:
            return function(*args, **kwargs)
        outer = sys.getprofile()
        self._listen(True)
        try:
            result = function(*args, **kwargs)
        finally:
            self._listen(False)
            self._until_it_returns.close()
            self._until_it_ends.close()
            # Before Python 3.12 cProfile's is no function.
            if hasattr(outer, "enable"):
                outer.enable()  # type: ignore[union-attr]
            elif callable(outer):
                sys.setprofile(outer)
        if self._failure:
            raise self._failure
        if self._tells_sizes and self._tracer.builtins():
            raise TypeError(
                "{}:{} may tell a size from an int by its type".format(*self._tells_sizes)
            )
        if self._tells_types and self.symbol_names():
            raise TypeError("the function may tell a symbol from a number by its type")
        return result

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """For vmesh's own work."""
        return self._pause if self._is_listening else _NOTHING

    def copy(self, value: Any) -> Any:
        """As copy.copy, which would read every list of the object's. A tokenizer's output has one
        that is as long as the batch, and here that is read only if the copy's is.
        """
        with self.paused():
            node = self.reach.known.get(id(value))
            if node and getattr(type(value), "__copy__", None) is collections.UserDict.__copy__:
                for name, member in list(vars(value).items()):
                    if type(member) is not list:
                        self.reach.attribute(node, name, ())
                twin = copy.copy(value)
                self._copies[id(twin)] = twin, node
                return twin
        return copy.copy(value)

    def fail(self, error: Exception, *, even_if_silent: bool = False) -> None:
        """Notes an error that the function must not get away from by catching it."""
        if even_if_silent or not self._silent:
            self._failure = self._failure or error

    def give_up(self, reason: str, location: Location) -> None:
        self.unwatched = self.unwatched or Mismatch(reason, reason, location)

    def term_for(self, node: Node) -> symbols.Term:
        return self.readings.setdefault(node, symbols.Term(type(node.original), node.name))

    def symbol_names(self) -> set[str]:
        return {node.name for node in self.reach.nodes if node.term}

    # What Reach reports.

    def reached(self, node: Node) -> None:
        value, cls = node.original, type(node.original)
        if node.kind is Kind.FUNCTION and value.__closure__:
            for code in _nested(value.__code__):
                self._closures[id(code)].append(node)
                if id(code) in self._started:
                    self._read_cells(node, self._uses_of(code))
        elif node.kind is Kind.OBJECT and kinds.is_python_class(cls):
            self._hooks.add(cls)
        elif node.kind is Kind.RANDOM and cls is not random.SystemRandom:
            self._generators.append((node, hidden.random_state(value)))
        elif cls is caches.CACHED_FUNCTION:
            self._caches[id(getattr(value.__wrapped__, "__code__", value))] = node
            self._read_cache(node)
        elif kinds.is_used_unseen(value):
            self.give_up(f"{node.name}, a {cls.__name__}, hides its state", node.location)

    def stand_in(self, node: Node) -> Any:
        value, history = node.original, self._history
        if self._is_over:
            return value
        if type(value) not in kinds.NUMBERS:
            has_symbols = history.found or history.varying or "item" in self.reach.names
            is_math = value.__self__ is math and has_symbols
            return symbols.lifted(value) if is_math else self._tracer.replace_method(value)
        name = node.name
        if history.is_pure or repr(value) not in history.found.get(name, {repr(value)}):
            history.varying.add(name)
        if name not in history.varying or name in history.plain:
            self.plain_names.add(name)
            return value
        node.term = symbols.Term(type(value), name)
        return symbols.symbol_for(node.term, value)

    # Code that runs.

    def _listen(self, is_on: bool) -> None:
        self._is_listening = is_on
        sys.setprofile(self._on_event if is_on else None)

    def _on_event(self, frame: types.FrameType, event: str, called: Any) -> None:
        if self._silent:
            if frame is self._silent and event == "return":
                self._silent = None
                self._guarded(self._end_silence, frame, called)
        elif event == "call":
            started = self._started.get(id(frame.f_code))
            if self._is_backward or not started or started[1] is not frame.f_globals:
                self._guarded(self._start, frame)
        elif event in ("c_call", "c_return"):
            owner = getattr(called, "__self__", None)
            if type(owner) is torch.Generator:
                is_done = event == "c_return"
                self._guarded(self._tracer.on_generator, owner, called.__name__, is_done)
            elif event == "c_call" and owner is native_module:
                self._guarded(self._use_flag, frame, called)
            elif event == "c_call" and self._is_impure(frame, called, owner):
                self._guarded(self._call_impure, frame, called)

    def _guarded(self, work: Callable[..., object], *args: Any) -> None:
        """An error in a profile function switches it off, and the function may then catch that."""
        self._is_listening = False
        try:
            work(*args)
        except Exception as error:
            self.fail(error)
            raise
        finally:
            self._is_listening = True

    def _start(self, frame: types.FrameType) -> None:
        code, names = frame.f_code, frame.f_globals
        module, origin = str(names.get("__name__")), origins.of_globals(names)
        if id(code) in self._caches:
            # Its result outlives the trace, so it must be real.
            given = [x for x in frame.f_locals.values() if not symbols.is_symbol(x)]
            if not caches.holds_fake(given, depth=2):
                self._until_it_returns.enter_context(self._tracer.suspended())
        if id(code) in self._caches or (origin is Origin.STANDARD and module.startswith(_SILENT)):
            self._silent = frame
            return
        if self._is_backward and origin >= Origin.LIBRARY:
            self._read_locals(frame)
        if self._started.get(id(code), (None, None))[1] is not names:
            self._started[id(code)] = code, names
            if origin is Origin.TORCH:
                self._tracer.on_torch_code(f"{module}.{code.co_qualname}")
            elif module == "os":
                self.reach.pin(os.environ, "os.environ")
            self._read_code(frame, origin, module)
            if self._is_backward:
                # Python copies this back into the frame's cells, where a symbol may now stand.
                _ = frame.f_locals

    def _end_silence(self, frame: types.FrameType, result: Any) -> None:
        self._until_it_returns.close()
        self._read_imports()
        if node := self._caches.get(id(frame.f_code)):
            self._read_cache(node, result)

    def _read_cache(self, node: Node, *new: Any) -> None:
        """A call that finds its result there runs no code. A library's hold only constants."""
        names = getattr(node.original.__wrapped__, "__globals__", None)
        if names and origins.of_globals(names) is Origin.USER:
            node.contents = caches.contents_of(node.original)
            for result in (*node.contents, *new):
                if kinds.kind_of(result) is Kind.OBJECT and not caches.holds_fake(result):
                    self.reach.follow(self.reach.pin(result, f"a result of {node.name}"))

    def _read_code(self, frame: types.FrameType, origin: Origin, module: str) -> None:
        code, reach = frame.f_code, self.reach
        # The rest of PyTorch and of Python keeps only caches and counts in its globals.
        has_state = origin >= Origin.LIBRARY or module.startswith(_WITH_STATE)
        if not (has_state or code.co_freevars):
            return
        uses, caller = self._uses_of(code), user_line()
        reach.location = caller
        for function in list(self._closures.get(id(code), ())):
            self._read_cells(function, uses)
        if not has_state:
            return
        reach.mention(uses.names)
        if origin is Origin.USER:
            self.user_names |= dict.fromkeys(uses.names, caller)
        names = reach.globals(frame.f_globals)
        for use in uses.globals:
            if origin is Origin.TORCH and origins.is_own_function(frame.f_globals.get(use.name)):
                # It stands in for one of PyTorch's only while the trace lasts.
                continue
            if origin is Origin.USER or use.chain is None or use.name in frame.f_globals:
                is_own = origin >= Origin.LIBRARY
                reach.location = Location(code.co_filename, use.line) if is_own else caller
                reach.use(names, access.ITEM, use.name, use.chain)
        reach.location = caller
        self._imports += uses.imports
        self._read_imports()
        loaded = {use.name for use in uses.globals}
        if not loaded.isdisjoint(("globals", "eval", "exec")):
            self.give_up(f"{code.co_name} may read any global", caller)
        if origin >= Origin.LIBRARY:
            self._shadowable |= {
                (id(frame.f_globals), x): frame.f_globals for x in loaded & _SHADOWED
            }
            self.shadow_builtins()
        if "type" in loaded and loaded & {"int", "float"} and not module.startswith("torch.optim."):
            self._tells_types = True
            lines = [{x.line for x in uses.globals if x.name == name} for name in ("type", "int")]
            for line in lines[0] & lines[1] if origin >= Origin.LIBRARY else ():
                self._tells_sizes = Location(code.co_filename, line)
        matches_int = "int" in loaded and _MATCH_CLASS in code.co_code[::2]
        if origin >= Origin.LIBRARY and (matches_int or "isscalar" in uses.names):
            self._tells_sizes = Location(code.co_filename, code.co_firstlineno)
        if uses.imports and any("random" in name for name in uses.names):
            for generator in hidden.GLOBAL_GENERATORS:
                reach.pin(generator)

    def shadow_builtins(self) -> None:
        """In the modules whose code has started, and uses them."""
        replacements = self._tracer.builtins()
        while replacements and self._shadowable:
            (_, name), names = self._shadowable.popitem()
            if name not in names:
                names[name] = replacements[name]
                self._until_it_ends.callback(names.pop, name)

    def _uses_of(self, code: types.CodeType) -> Uses:
        if id(code) not in self._uses:
            self._uses[id(code)] = Uses(code)
        return self._uses[id(code)]

    def _read_cells(self, function: Node, uses: Uses) -> None:
        reach, names = self.reach, function.original.__code__.co_freevars
        caller = reach.location
        is_own = origins.of_globals(function.original.__globals__) >= Origin.LIBRARY
        for use in uses.cells:
            if use.name in names:
                reach.location = Location(uses.code.co_filename, use.line) if is_own else caller
                cell = reach.load(function, access.CELL, (names.index(use.name), use.name), None)
                assert cell
                reach.use(cell, access.IN_CELL, None, use.chain)
        reach.location = caller

    def _read_imports(self) -> None:
        for name in [x for x in self._imports if x in sys.modules]:
            self._imports.remove(name)
            self.reach.follow(self.reach.pin(sys.modules[name], name))

    def _read_locals(self, frame: types.FrameType) -> None:
        """A backward pass gets at objects through closures and contexts that the forward made."""
        watched = {
            name
            for function in self._closures.get(id(frame.f_code), ())
            for name in function.original.__code__.co_freevars
        }
        values = [value for name, value in frame.f_locals.items() if name not in watched]
        for value in values:
            if isinstance(value, torch.autograd.function.FunctionCtx):
                values += vars(value).values()
            elif type(value) is tuple:
                values += value
            elif node := self.reach.known.get(id(value)):
                self.reach.follow(node)

    def _use_flag(self, frame: types.FrameType, builtin: Any) -> None:
        if (getter := hidden.flag_behind(builtin, frame)) and getter not in self._flags:
            self.reach.location = user_line()
            flag = self.reach.pin(getter, f"PyTorch's flag {getter.__name__.removeprefix('_get_')}")
            self._flags[getter] = flag
            self.reach.load(flag, access.FLAG, None)

    def _is_impure(self, frame: types.FrameType, builtin: Any, owner: Any) -> bool:
        node = self.reach.known.get(id(owner))
        is_stateful = node is not None and node.kind is Kind.OPAQUE and kinds.is_stateful(owner)
        return is_stateful or hidden.asks_the_world(builtin, owner, frame)

    def _call_impure(self, frame: types.FrameType, called: Any) -> None:
        caller: types.FrameType | None = frame
        while caller and origins.of_globals(caller.f_globals) is Origin.STANDARD:
            caller = caller.f_back
        if caller and origins.of_globals(caller.f_globals) >= Origin.LIBRARY:
            self.give_up(f"it calls {called.__qualname__}", user_line())

    # Attributes.

    def _on_attribute(
        self, instance: Any, name: str, is_store: bool, frame: types.FrameType
    ) -> None:
        is_foreign = threading.get_ident() != self._thread
        if is_foreign and is_store:
            self.reach.note_foreign_store(instance, name)
        if is_foreign or self._silent or not self._is_listening:
            return
        node = self.reach.known.get(id(instance))
        if id(instance) in self._copies and not is_store and name != "__class__":
            with self.paused():
                self.reach.attribute(self._copies[id(instance)][1], name, ())
        place = (id(instance), name, id(frame.f_code), frame.f_lasti)
        if not node or place in self._accesses:
            return
        self._accesses.add(place)
        with self.paused():
            self.reach.location = user_line()
            if is_store:
                self.reach.attribute(node, name, None)
            elif name == "__dict__" and frame.f_code in _MODULE_PLUMBING:
                for members in MODULE_MEMBERS:
                    self.reach.attribute(node, members, ())
            elif name != "__class__":
                chain = self._uses_of(frame.f_code).chain_at(frame.f_lasti, name)
                self.reach.attribute(node, name, chain)

    # The end.

    def _finish(self, keeps_draws: bool) -> None:
        reach, self._is_over = self.reach, True
        # An assignment that changed nothing now may change something in another call.
        for slot in list(reach.slots):
            if slot.is_stored and not slot.node:
                reach.load(slot.holder, slot.access, slot.key, None)
        self.changes = changes.find_changes(reach)
        changes.undo(reach, self.changes)

        found = collections.defaultdict(set)
        for node in reach.nodes:
            is_context = node.slot and node.slot.access is access.IN_CONTEXT
            if node.slot and is_context and node.slot.now is not node.original:
                self.give_up(f"it sets {node.name}", node.location)
            if type(node.original) in kinds.NUMBERS:
                found[node.name].add(repr(node.original))
        self._history.found.update(found)
        for getter, node in self._flags.items():
            if getter() != node.slots[access.FLAG, None].original:
                self.give_up(f"it sets {node.name}", node.location)
        for node in self._caches.values():
            if caches.holds_fake(node.original):
                node.original.cache_clear()
            node.contents = node.contents and caches.contents_of(node.original)
        for node, state in [] if keeps_draws else self._generators:
            if hidden.random_state(node.original) != state:
                hidden.set_random_state(node.original, state)
                self.random_draw = self.random_draw or refusal(
                    "this draws from a generator of Python's or NumPy's, which would run only "
                    "while the function is traced; draw with torch, or pass the value in",
                    node.location,
                )


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType) and constant.co_freevars:
            yield from _nested(constant)
