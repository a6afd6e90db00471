"""Writes the rows for a value that consists of pijit's own records and the objects that they mention."""

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from enum import Enum
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType

from pijit.cpython import layout, memory
from pijit.cpython.abstract_classes import Token
from pijit.cpython.copies import original_of
from pijit.cpython.listing import Listing
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import builtins, functools
from pijit.feedback.store import feedback_of
from pijit.graph.form import Form
from pijit.graph.kinds import Kind
from pijit.graph.nodes import Place, Site
from pijit.graph.ops import Op
from pijit.graph.printer import describe
from pijit.graph.scope import Scope
from pijit.guard.holding import Address, hold
from pijit.guard.origins import builtins_of
from pijit.platform.light_typing import Any
from pijit.runtime import remaking
from pijit.store import finding, paths
from pijit.store.facts import LEAVES, facts_of, is_interned
from pijit.store.finding import Search, is_ours
from pijit.store.makers import maker_of_kind, maker_of_numpys
from pijit.store.rows import Given, Row

Way = Callable[[], int]  # writes the rows of a path, and gives the number of the last

_STRONG_HOLD = hold(0).__code__
_SINGLETONS = frozenset(map(id, (NoneType, bool, type(...))))
_CONTAINERS = frozenset(map(id, (list, set, dict)))


class Unstorable(Exception):
    """Something has no name that another process would understand."""


def _is_unique(value: Any) -> bool:
    """Whether an equal literal is the very same object."""
    cls = type(value)
    if cls is str:
        return is_interned(value) or (len(value) < 2 and value < "\u0100")
    is_short = (cls is bytes and len(value) < 2) or (cls is tuple and not value)
    return is_short or id(cls) in _SINGLETONS or (cls is int and value in layout.SMALL_INTS)


def _state_of(value: Any) -> dict[str, object]:
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ()) if name != "__weakref__"]
    return {name: getattr(value, name) for name in slots} | getattr(value, "__dict__", {})


class Writer:
    def __init__(self, given: Given) -> None:
        self.rows: list[Row] = []
        self.literals: list[object] = []
        self.made: list[object] = []  # what only weak references would hold in the process that reads the rows
        self.addressed: dict[int, object] = {}  # the objects for which an `Address` may stand
        self._given = given
        self._numbers = {id(value): number for number, value in enumerate(given)}
        self._places = self._numbers.copy()  # of objects on paths, whose facts may not have been written
        self._alive: list[object] = []  # so that their addresses stay theirs
        self._equal: dict[object, int] = {}
        self._ways: dict[int, list[Way]] = {}  # to the objects that are known to be the program's
        self._checked: set[int] = set()
        self._seeking: set[int] = set()
        self._searches: dict[int, Search] = {}
        self._modules = finding.modules()
        self._module_names = {id(module): name for name, module in reversed(self._modules.items())}
        self._namespaces = {id(finding.namespace_of(module)): module for module in self._modules.values()}
        self._sites: dict[int, Way] = {}
        self._scopes: dict[int, Scope] = {}
        self._listings: set[Listing] = set()
        for value in given.namespace, given.code:
            self.found(value)
        self._note_scope(given.scope)

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, cls: object, error: object, trace: object) -> None:
        """Let go of the program's objects now. The ways refer back to the writer, so it waits for the collector."""
        vars(self).clear()
        if isinstance(error, memory.IncompleteClass):
            raise Unstorable(str(error)) from None

    def row(self, verb: str, key: object, *operands: int) -> int:
        self.rows.append((verb, key, operands))
        return len(self._given) + len(self.rows) - 1

    def _shared_row(self, verb: str, key: object, *operands: int) -> int:
        """Add the row of something immutable, unless there is an equal one."""
        row = verb, key, operands
        return self._equal.get(row) or self._equal.setdefault(row, self.row(verb, key, *operands))

    def _literal(self, value: Any) -> int:
        is_numbers = type(value) is int or (type(value) is tuple and all(type(item) is int for item in value))
        if is_numbers and value in self._equal:
            return self._equal[value]
        self.literals.append(value)
        if is_numbers:
            self._equal[value] = -len(self.literals)
        return -len(self.literals)

    def call(self, function: object, *args: object) -> int:
        return self.row("call", None, *map(self.value, (function, *args)))

    # What is known to be the program's.

    def offer(self, value: object, way: Way) -> None:
        """Note a way to an object, and to what it immutably holds. Equal objects will then not do for them."""
        if _is_unique(value):
            return
        self._alive.append(value)
        self._ways.setdefault(id(value), []).append(way)
        if type(value) is tuple or type(value) is CodeType:
            self.offer_parts(value)

    def offer_parts(self, owner: object) -> None:
        for step, part in paths.steps_from(owner):
            if step[0] != "class" and id(part) not in self._ways:
                self.offer(part, functools.partial(self._step_from, owner, step))

    def _step_from(self, owner: object, step: paths.Step) -> int:
        return self.row(*step, self._place(owner))

    def note_listing(self, listing: Listing, scope: Scope | None = None) -> None:
        """The scope in which it runs is a place to look for code that has no file."""
        if scope is not None:
            self._scopes.setdefault(id(listing.code), scope)
        if listing not in self._listings:
            self._listings.add(listing)
            self.offer_parts(listing.code)

    def _note_scope(self, scope: Scope) -> None:
        self.offer(scope(), lambda: self.row("namespace", None, self._place(scope.anchor())))
        self.offer(builtins_of(scope()), lambda: self.call(builtins_of, scope()))

    def _note_sites(self, sites: dict[int, Site], write: Callable[[int], int]) -> None:
        for pc, site in [*sites.items()]:
            self._sites.setdefault(id(site), functools.partial(write, pc))
            for address, inner in site.inner.items():
                self._note_sites(inner, functools.partial(self._inner_site, site, memory.object_at(address)))

    def _inner_site(self, outer: Site, code: CodeType, pc: int) -> int:
        return self.row("inner site", pc, self.value(outer), self.value(code))

    def note_sites_of(self, listing: Listing) -> None:
        self._note_sites(feedback_of(listing).sites, lambda pc: self.row("site", pc, self.value(listing)))

    # Objects that are found.

    def _search_from(self, start: object) -> Search:
        if id(start) not in self._searches:
            is_module = memory.inherits(type(start), ModuleType)
            self._searches[id(start)] = Search(finding.namespace_of(start) if is_module else start)
            self._alive.append(start)
        return self._searches[id(start)]

    def _by_search(self, start: object, value: object) -> int:
        path = self._search_from(start).path_to(value)
        if path is None:
            raise Unstorable
        number = self._place(path[0])
        for step, reached in path[1]:
            if id(reached) not in self._places:
                self._places[id(reached)] = self.row(*step, number)
            number = self._places[id(reached)]
        return number

    def _as_subclass(self, cls: type) -> int:
        base, step = paths.step_from_base(cls)
        if base is None or len(paths.namesakes(base, step[1])) != 1:
            raise Unstorable
        return self._step_from(base, step)

    def _as_ours(self, value: object) -> int:
        if (name := finding.own_name_of(value)) is None:
            raise Unstorable
        return self.row("entry", name[1], self._place(vars(self._modules[name[0]])))

    def _ways_from(self, holder: object, value: object) -> Iterator[Way]:
        if type(holder) is FunctionType and value is holder.__globals__:
            yield functools.partial(self._step_from, holder, ("namespace", None))
        elif holder is not None:
            yield functools.partial(self._by_search, holder, value)

    def _ways_to(self, value: Any, holder: object) -> Iterator[Way]:
        if value is self._given.scope.anchor():
            yield lambda: self.call(Scope.owner, self._given.scope)
        if id(value) in self._namespaces:
            yield lambda: self.row("namespace", None, self._place(self._namespaces[id(value)]))
        if id(value) in self._module_names:
            yield lambda: self.row("module", self._module_names[id(value)])
        yield from self._ways_from(None if paths.is_class(value) else holder, value)
        yield from self._ways.get(id(value), ())
        for start in finding.homes_of(value, self._modules):
            yield functools.partial(self._by_search, start, value)
        if id(value) in self._scopes:
            yield functools.partial(self._by_search, self._scopes[id(value)].anchor(), value)
        if paths.is_class(value):
            yield functools.partial(self._as_subclass, value)
        yield functools.partial(self._as_ours, value)
        generated = self._modules.get("pijit.gradients")  # which holds the functions that gradients have made
        for start in holder, self._given.namespace, self._given.variables, generated:
            yield functools.partial(self._by_search, start, value)

    def _place(self, value: Any, holder: object = None) -> int:
        """Give the row that finds the object. Only its `holder` serves while another way to it is being tried."""
        if id(value) in self._places:
            return self._places[id(value)]
        is_sought = id(value) in self._seeking
        self._seeking.add(id(value))
        self._alive.append(value)
        try:
            for way in self._ways_from(holder, value) if is_sought else self._ways_to(value, holder):
                with contextlib.suppress(Unstorable):
                    return self._places.setdefault(id(value), way())
        finally:
            self._seeking -= set() if is_sought else {id(value)}
        raise Unstorable(f"no path leads to {describe(value)}")

    def found(self, value: object, holder: object = None) -> int:
        """Give the row that finds the object, and add one that checks its facts."""
        if _is_unique(value):
            return self.value(value)
        number = self._place(value, holder)
        if id(value) not in self._checked:
            self._checked.add(id(value))
            try:
                data, parts = facts_of(value)
                self.row("check", data, number, *[self.found(part, value) for part in parts])
            except (Unstorable, ValueError) as error:  # the latter, for code with odd constants
                self._checked.remove(id(value))
                raise Unstorable(error) from None
        return number

    # Values of any sort.

    def value(self, value: Any) -> int:
        number = self._numbers.get(id(value))
        if number is None:
            number = self._numbers[id(value)] = self._write(value)
            self._alive.append(value)
        return number

    def _write(self, value: Any) -> int:
        cls = type(value)
        if (maker := remaking.maker_of(value)) is not None:
            return self.call(*maker)
        if id(value) in self._ways and cls is not CodeType:
            return self.found(value)
        if id(cls) in LEAVES or id(cls) in _SINGLETONS:
            return self._literal(value)
        if cls is tuple:
            items = [*map(self.value, value)]
            return self._shared_row("tuple", None, *items) if items and max(items) >= 0 else self._literal(value)
        if cls is weakref.ref or (cls is FunctionType and value.__code__ is _STRONG_HOLD):
            return self._held(value)
        if value is MISSING:
            return self.row("missing", None)
        if paths.is_class(value) or cls is FunctionType or cls is CodeType:
            return self._definition(value)
        if is_ours(finding.module_name_of(cls)):
            return self._ours(value)
        return self._other(value)

    def _held(self, held: Any) -> int:
        value = held()
        if type(held) is not weakref.ref:
            return self.row("hold", None, self.value(value))
        if value is None:
            raise Unstorable("an object has died")
        number = self.value(value)
        if self._places.get(id(value)) != number:
            self.made.append(value)
        return self.row("weak", None, number)

    def _definition(self, value: Any) -> int:
        if type(value) is CodeType:
            return self.found(original_of(value))
        home = value.__globals__.get("__name__") if type(value) is FunctionType else finding.module_name_of(value)
        if (is_ours(home) or home is None) and finding.own_name_of(value):
            return self._places.setdefault(id(value), self._as_ours(value))  # it is as settled as pijit's release is
        return self._place(value) if is_ours(home) else self.found(value)

    def _ours(self, value: Any) -> int:
        cls = type(value)
        if cls is Address:
            if value not in self.addressed:
                raise Unstorable("a class has changed")
            return self.row("address", None, self.value(self.addressed[value]))
        if cls is Token:
            return self.call(Token)
        if cls is Place and id(value.site) not in self._sites:
            self.note_sites_of(value.listing)
        if isinstance(value, tuple):
            return self._shared_row("record", None, self.value(cls), *map(self.value, value))
        if cls is Site:
            return self._sites[id(value)]() if id(value) in self._sites else self.row("new site", None)
        if cls is Listing:
            self.note_listing(value)
            return self.row("listing", None, self.value(value.code))
        if cls is Scope:
            return self._scope(value)
        if isinstance(value, Op):
            return self.row("operation", value.name)
        if isinstance(value, Enum):
            return self.row("member", value.name, self.value(cls))
        if cls is Kind and (maker := maker_of_kind(value)):
            return self.call(*maker)
        if finding.own_name_of(value) or isinstance(value, Form | Kind):
            return self._place(value)
        state = _state_of(value)
        return self.row("object", tuple(state), self.value(cls), *map(self.value, state.values()))

    def _scope(self, scope: Scope) -> int:
        if scope() is None:
            raise Unstorable("a module has died")
        if scope == self._given.scope:
            return self._numbers[id(self._given.scope)]
        self._note_scope(scope)
        number = self._shared_row("scope", None, self._place(scope.anchor()))
        self.row("same", "a scope", self.found(scope()), self.row("call", None, number))
        return number

    def _other(self, value: Any) -> int:
        cls = type(value)
        if value is sys.modules:  # the one container of the program's that code has as a constant
            return self.call(builtins.getattr, sys, "modules")
        if id(cls) in _CONTAINERS and id(value) not in self._namespaces and not finding.own_name_of(value):
            parts = [part for pair in value.items() for part in pair] if cls is dict else value
            return self.row(cls.__name__, None, *map(self.value, parts))
        if cls is functools.partial:
            return self.row("partial", None, *map(self.value, (value.func, value.args, value.keywords)))
        if cls is slice or cls is range:
            return self.call(cls, value.start, value.stop, value.step)
        is_of_class = cls is BuiltinFunctionType and paths.is_class(value.__self__)
        if is_of_class and memory.lookup(value.__self__, value.__name__) is not value:  # it is bound anew each time
            return self.call(builtins.getattr, value.__self__, value.__name__)
        if maker := maker_of_numpys(value):
            return self.call(*maker)
        return self.found(value)

    def pairs(self, pairs: set[tuple[Listing, int]]) -> None:
        """Write a set of instructions in a short form."""
        grouped: dict[Listing, list[int]] = {}
        for listing, pc in pairs:
            grouped.setdefault(listing, []).append(pc)
        self._numbers[id(pairs)] = self.row("pairs", [*grouped.values()], *map(self.value, grouped))
        self._alive.append(pairs)
