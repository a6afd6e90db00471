"""Keeps the twins of functions, and hands them and their generated code to the compiler."""

import builtins
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from pijit import options as settings
from pijit.cache.armed import ArmedCode
from pijit.cpython import probe
from pijit.cpython.listing import Listing, listing_of, original_of
from pijit.engine import arming, gates
from pijit.gradients import tape
from pijit.gradients.rewriting import rewrite
from pijit.gradients.sites import Owner, Site
from pijit.gradients.source import INLINED
from pijit.gradients.stretches import Stretch, find_stretches, steps_of
from pijit.options import Options
from pijit.platform.allocator import keep_freed_memory

_MOST_TWINS = 2000
_KEPT_BYTES = 31 << 20  # the most that glibc allows. A tape's arrays die together, and the next one needs as many


def _arm(function: FunctionType, options: Options) -> ArmedCode | None:
    if options.disable or not probe.can_compile():
        return None
    armed = arming.arm(function.__code__, options, explicit=options.force, with_gates=options.force)
    if not options.force:  # like a callee of a compiled function, it first has to do some work
        armed.is_invited = True
        gates.open_gates(armed, at_start=True)
    armed.adopt(function)
    return armed


class TwinCode(Owner):
    def __init__(self, listing: Listing, model: FunctionType, options: Options) -> None:
        super().__init__(listing, steps_of(listing), options.force)
        self._options = options
        self.sites: list[Site] = []
        self.functions: list[FunctionType] = []  # those that are armed
        found = find_stretches(listing, lambda name: name in model.__globals__ or hasattr(builtins, name))
        self.code = rewrite(listing, [] if options.disable else found, self._site_for)
        self.armed = None
        if self.sites and listing.loops:
            home = {name: model.__globals__.get(name) for name in ("__name__", "__file__")}  # for the store
            cells = tuple(type(cell)() for cell in model.__closure__ or ())
            self.functions.append(FunctionType(self.code, home, closure=cells))  # which keeps the compiled code alive
            self.armed = _arm(self.functions[0], options)

    def _site_for(self, stretch: Stretch) -> Site:
        self.sites.append(Site(self, stretch))
        return self.sites[-1]

    def compile(self, function: FunctionType) -> None:
        if _arm(function, self._options):
            self.functions.append(function)

    def check_premises(self) -> None:
        for site in self.sites:
            if not all([holds() for holds in site.premises]):  # noqa: C419
                site.clear()


class Workshop:
    """All that is made under one set of options."""

    holds_no_numbers = True

    def __init__(self, options: Options) -> None:
        # The tape knows floats by identity, which compiled code does not promise for those that it computes. So what
        # keeps the tape is called, and only generated code is taken in.
        self.options = settings.Options({**options.values(), "allowed_inline_modules": (INLINED,)})
        self.codes: dict[int, TwinCode] = {}
        self.sweep = FunctionType(tape.sweep_edges.__code__, vars(tape))
        self.spare: list[tape.Buffers] = []
        _arm(self.sweep, self.options)
        if probe.can_compile():
            keep_freed_memory(_KEPT_BYTES)

    def take_buffers(self) -> tape.Buffers:
        try:
            return self.spare.pop()
        except IndexError:
            return tape.Buffers()

    def code_for(self, function: FunctionType) -> TwinCode:
        key = id(original_of(function.__code__))
        if key not in self.codes:
            if len(self.codes) == _MOST_TWINS:
                del self.codes[next(iter(self.codes))]
            self.codes[key] = TwinCode(listing_of(function.__code__), function, self.options)
        return self.codes[key]


_workshops: dict[str, Workshop] = {}


def workshop_for(options: Options) -> Workshop:
    return _workshops.get(options.key) or _workshops.setdefault(options.key, Workshop(options))


class Twins:
    """Those of one run."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self.used: dict[int, TwinCode] = {}  # by the identity of the twin's code

    def of(self, function: FunctionType) -> Callable[..., Any]:
        made = self._workshop.code_for(function)
        if id(made.code) not in self.used:
            self.used[id(made.code)] = made
            made.check_premises()
        twin = FunctionType(
            made.code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
        )
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
        if made.armed:
            made.armed.adopt(twin)
        return twin

    def is_twin(self, code: CodeType) -> bool:
        return id(original_of(code)) in self.used
