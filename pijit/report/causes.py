"""Finds the one reason for which a hot function or line ran as it did, and a remedy if any would help."""

import ast
import linecache
from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from types import FunctionType
from typing import NamedTuple, TypeVar

from pijit.cache import registry
from pijit.cache.armed import DOORSTEP, ArmedCode
from pijit.cache.journal import Event, exits_taken
from pijit.cache.watches import WATCHES
from pijit.cpython.copies import original_of
from pijit.cpython.host import has_loops
from pijit.cpython.listing import COROUTINE, Listing
from pijit.cpython.originals import collections, functools
from pijit.engine.machine import MACHINE
from pijit.reasons import Fallback, Reason
from pijit.report import NATIVE, PLAIN, WAITING, C, model
from pijit.report.samples import Sample, key_of
from pijit.report.stories import COMPILING, GIVEN_UP, Key, Story, key_of_code
from pijit.report.watcher import Spot
from pijit.store.catalogue import catalogue_of, section_of
from pijit.strategy import budget, heat
from pijit.strategy.constants import FIRST_LOOK, LEAST_SHARE

K = TypeVar("K", bound=Hashable)

_PREPARE = "run it once with --prepare, and later runs take the compiled code from the store"
_MOST_CALLERS, _MOST_NAMES, _LONGEST_NAME = 6, 4, 40
_SMALL_SHARE = 0.1  # with its callees; the engine's dozen samples seldom find less twice
_FEW_EXITS = 64


class Why(Enum):
    """The causes that only a whole run can show. Each is what happened, and what the user can do."""

    COMPILED = ("it was compiled {}", "")
    BYTECODE = ("it runs as specialised bytecode, which gains little", "")
    IN_C = ("the time goes into {}, which is C code", "")
    WAITS = ("it waits in {}", "")
    IMPORT = ("the time goes into importing", "")
    LATE = ("it ran plainly until it was compiled, after {} s", "run it again: the compiled code is in the store now")
    INSTALLED = ("it ran plainly until its stored code was installed, after {} s", "")
    UNFINISHED = ("it was still being compiled when the run ended", _PREPARE)
    BUDGET = ("it waited for the budget: a run of this length would not repay compiling it", _PREPARE)
    EARLY = ("the run ended before pijit looks for hot code, which is after {} s of work", _PREPARE)
    QUIET = ("an earlier run found nothing worth compiling, so this one did not look", _PREPARE)
    LITTLE = ("its own instructions take too little of the time to repay compiling", "")
    SCATTERED = ("it takes too little of the time to be compiled alone, and no caller took it in", "")
    OUTSIDE = ("it is compiled within {}, but these calls came from plain code", "")
    NO_GATE = ("its loop was entered before it had a gate, and went on plainly", "give --include {}")
    EXCLUDED = ("its module is excluded from compiling", "")
    IMPORTED = ("it ran during an import, when pijit arms nothing new", "")


class Cause(NamedTuple):
    name: str
    reason: str
    remedy: str


def _cause(why: Why | Reason, subject: str = "") -> Cause:
    return Cause(why.name, why.value[0].format(subject), why.value[1].format(subject))


def commonest(samples: Iterable[Sample], key: Callable[[Sample], K]) -> K:
    seconds = collections.defaultdict[K, float](float)
    for sample in samples:
        seconds[key(sample)] += sample.seconds
    return max(seconds, key=seconds.__getitem__)


def import_of(stack: tuple[Spot, ...]) -> int | None:
    """Give the depth of the outermost line that is importing, if one is."""
    depths = [depth + 1 for depth, spot in enumerate(stack[:-1]) if spot.file.startswith("<frozen importlib")]
    return depths[-1] if depths else None


def _operation(spot: Spot) -> str:
    """Name an instruction as the source does: a call by its callee, and anything else by its text."""
    last, start, end = (*spot.span, None, None, None)[:3]
    lines = [linecache.getline(spot.file, number).encode() for number in range(spot.line, (last or spot.line) + 1)]
    lines[-1] = lines[-1][:end]
    text = b"".join(lines)[start:].decode(errors="replace")
    try:
        node = ast.parse(f"({text})", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        node = None
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        return f"{name if len(name) <= _LONGEST_NAME else '...' + name[-_LONGEST_NAME:]}()"
    text = " ".join(text.partition("\n")[0].split())
    return (
        f"`{text[:_LONGEST_NAME]}{'...' * (len(text) > _LONGEST_NAME)}`"
        if text
        else f"an operation of line {spot.line}"
    )


class Causes:
    def __init__(
        self,
        samples: list[Sample],
        stories: list[Story],
        armed: list[ArmedCode],
        speeds: dict[Story, float],
        started: float,
        can_store: bool,
    ) -> None:
        self._stories, self._speeds, self._started, self._can_store = stories, speeds, started, can_store
        self._armed = {key_of_code(each.listing.code): each for each in armed}
        self._whole = sum(sample.seconds for sample in samples)
        self._of_line, self._of_function = (
            collections.Counter[tuple[str, int]](),
            collections.Counter[Key](),
        )  # with callees
        self._plainly_below, self._own = collections.Counter[Key](), collections.Counter[Key]()
        for sample in samples:
            functions = dict.fromkeys(map(key_of, sample.stack), sample.seconds)
            self._of_line.update({(spot.file, spot.line): sample.seconds for spot in sample.stack})
            self._of_function.update(functions)
            self._plainly_below.update(functions if sample.mode == PLAIN else {})
            self._own.update({key_of(sample.stack[0]): sample.seconds})

    def of(self, samples: list[Sample]) -> tuple[str, str, str, str]:
        """Give where most of these samples' time went, and the cause of that."""
        mode = commonest(samples, lambda sample: sample.mode)
        plain, in_c = (sum(sample.seconds for sample in samples if sample.mode == each) for each in (PLAIN, C))
        mode = PLAIN if mode == C and in_c < 2 * plain else mode  # many short calls, which are compiled with the rest
        if commonest(samples, lambda sample: sample.subject == "import"):
            return mode, *_cause(Why.IMPORT)
        samples = [sample for sample in samples if sample.mode == mode and sample.subject != "import"] or samples
        find = {NATIVE: self._native, C: self._in_c, WAITING: self._waiting, PLAIN: self._plain}[mode]
        return mode, *find(samples)

    def _native(self, samples: list[Sample]) -> Cause:
        if (story := commonest(samples, lambda sample: sample.story)) is None:
            return _cause(Why.COMPILED, "by now")
        inlined = sorted(story.functions - {story.key}, key=lambda key: (-self._own[key], key))
        names = [*dict.fromkeys(name for _, name, _ in inlined)]
        more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        when = "in an earlier run" if story.is_inherited else f"after {story.changes[0] - self._started:.1f} s"
        speed = f", and runs at about {self._speeds[story]:.1f}x the plain speed" if story in self._speeds else ""
        taken_in = f"; it includes {', '.join(names[:_MOST_NAMES])}{more}" * bool(names)
        return _cause(Why.COMPILED, f"{when}{speed}{taken_in}")

    def _waiting(self, samples: list[Sample]) -> Cause:
        return _cause(Why.WAITS, _operation(commonest(samples, lambda sample: sample.stack[0])))

    def _in_c(self, samples: list[Sample]) -> Cause:
        spot = commonest(samples, lambda sample: sample.stack[0])
        subject = commonest([sample for sample in samples if sample.stack[0] == spot], lambda sample: sample.subject)
        operation = _operation(spot) + f" on {subject}" * bool(subject)
        there = sum(sample.seconds for sample in samples if sample.stack[0] == spot)
        is_all = there > 0.75 * sum(sample.seconds for sample in samples)
        cause = _cause(Why.IN_C, operation)
        cause = cause if is_all else cause._replace(reason=f"the time goes into C code, most of all {operation}")
        if not subject.startswith("arrays"):
            return cause
        # pijit can compile operators on arrays, so there is a reason why it has not.
        notes = [why for at, pc, why in self._breaks() if (at.code.co_filename, at.line(pc)) == (spot.file, spot.line)]
        name, reason, remedy = _cause(*notes[0]) if notes else self._plain(samples)
        return Cause(name, f"NumPy computes {operation}; {reason}", remedy)

    def _breaks(self) -> list[tuple[Listing, int, Fallback]]:
        return [note for armed in self._armed.values() for note in model.breaks_of(armed)]

    def _plain(self, samples: list[Sample]) -> Cause:
        stack = commonest(samples, lambda sample: sample.stack)
        spot, key = stack[0], key_of(stack[0])
        places = [*{key_of(at): at for at in reversed(stack)}.values()]
        places.sort(key=stack.index)
        covering = [story for story in self._stories if story.changes and key in story.functions]
        around = [story for story in covering if any(self._has_compiled(story, at) for at in places)]
        if around and (cause := self._despite_compiling(samples, around)):
            return cause
        places = self._up_to_coroutine(places)
        for at in places[:_MOST_CALLERS]:
            if cause := self._decided(at, key):
                reason = cause.reason if at is spot else f"as a part of {at.name}, {cause.reason}"
                return cause._replace(reason=reason)
        if covering:
            return _cause(Why.OUTSIDE, covering[0].key[1])
        return self._undecided(places)

    def _up_to_coroutine(self, places: list[Spot]) -> list[Spot]:
        """An event loop does not take in what it runs."""
        codes = [function and function.__code__ for function in map(self._functions.get, map(key_of, places))]
        depths = [depth for depth, code in enumerate(codes) if code and code.co_flags & COROUTINE]
        return places[: depths[-1] + 1] if depths else places

    @staticmethod
    def _has_compiled(story: Story, spot: Spot) -> bool:
        return story.key == key_of(spot) and spot.line in story.lines

    def _despite_compiling(self, samples: list[Sample], stories: list[Story]) -> Cause | None:
        first = min(stories, key=lambda story: story.changes[0])

        def period(sample: Sample) -> str:
            if any(story.has_entries_at(sample.time) for story in stories):
                return "compiled"
            return "given up" if all(sample.time > story.changes[-1] for story in stories) else "early"

        is_given_up = all(story.phases[-1][1] == GIVEN_UP for story in stories)
        when = "given up" if is_given_up else commonest(samples, period)
        if when == "early":
            # Until its entries last, a gate runs plainly between them too.
            last = max(sample.time for sample in samples if period(sample) == "early")
            arrival = min((time for story in stories for time in story.changes[::2] if time >= last), default=last)
            is_stored = any(story.is_inherited and story.changes[0] == arrival for story in stories)
            cause = _cause(Why.INSTALLED if is_stored else Why.LATE, f"{arrival - self._started:.1f}")
            if mismatch := self._mismatch(first.key):
                return Cause(mismatch.reason.name, f"{cause.reason}; {mismatch}", "")
            return cause if first.is_stored and self._can_store else cause._replace(remedy="")
        if when == "given up":
            return None
        if not any(done.is_native for story in stories for done in story.done):
            return _cause(Why.BYTECODE)
        return self._commonest_exit(stories) or self._dearest_break(self._armed.get(first.key), samples[0].stack)

    def _mismatch(self, key: Key) -> Fallback | None:
        return next(iter(self._armed[key].journal.mismatches.values()), None) if key in self._armed else None

    def _commonest_exit(self, stories: list[Story]) -> Cause | None:
        gates = [gate for story in stories if (gate := story.gate())]
        regions = [region for gate in gates for region in gate.regions]
        events = [event for gate in gates for event in list(gate.armed.journal.events)]
        taken = [*events, *(event for region in regions for event in exits_taken(region))]
        taken += [
            Event(exit.place.listing, exit.place.pc, exit.fallback, exit.count)
            for region in regions
            for exit in region.exits
            if exit.planned and exit.place and exit.fallback and exit.fallback.reason is not Reason.SUSPENDS
        ]
        listing, pc, why, count = max(taken, key=lambda event: event.exits, default=(None, 0, None, 0))
        if listing is None or why is None or count < _FEW_EXITS:
            return None
        reason = f"there were {count:,} exits to CPython at {_line_of(listing, pc)} ({why})"
        return Cause(why.reason.name, reason, why.remedy)

    def _dearest_break(self, armed: ArmedCode | None, within: tuple[Spot, ...] | None = None) -> Cause | None:
        """Find the operation without a rule whose line has taken the most time, perhaps among the lines of a stack."""
        lines = None if within is None else {(spot.file, spot.line) for spot in within}
        timed = [
            (self._of_line[place], listing, pc, why)
            for listing, pc, why in (model.breaks_of(armed) if armed else ())
            if self._of_line[place := (listing.code.co_filename, listing.line(pc))] and (not lines or place in lines)
        ]
        if not timed:
            return None
        _, listing, pc, why = max(timed, key=lambda note: note[0])
        return Cause(
            why.reason.name,
            f"{_line_of(listing, pc)} is left to CPython ({str(why).removeprefix('calls out: ')})",
            why.remedy,
        )

    def _stories_at(self, spot: Spot) -> list[Story]:
        own = [story for story in self._stories if story.key == key_of(spot)]
        return [story for story in own if story.reach is None or spot.line in story.reach]

    def _decided(self, spot: Spot, running: Key) -> Cause | None:
        """Say what became of the gates around the spot, if any got further than being counted.

        A caller that was given up explains its callee only if it is known to have taken that in.
        """
        stories, armed = self._stories_at(spot), self._armed.get(key_of(spot))
        phases = {story.phases[-1][1] for story in stories if story.phases}
        mismatch = self._mismatch(key_of(spot))
        if COMPILING in phases:
            cause = self._if_preparing_helps(_cause(Why.UNFINISHED), spot)
            return cause._replace(reason=f"{mismatch}; {cause.reason}") if mismatch else cause
        elsewhere = {story.pc for story in self._stories if story.key == key_of(spot) and story not in stories}
        refusals = [why for pc, why in (model.refusals(armed) if armed else {}).items() if pc not in elsewhere]
        taken_in = {key_of(spot), *(key for story in stories for key in story.functions)}
        taken_in |= {key_of_code(listing.code) for listing, _, _ in (model.breaks_of(armed) if armed else ())}
        if (refusals or GIVEN_UP in phases) and running not in taken_in:
            return None
        if refusals:
            cause = _cause(*min(refusals, key=lambda why: why.reason in (Reason.NO_GAIN, Reason.NO_GAIN_BEFORE)))
            if cause.name not in model.FOR_BREAKS:
                return cause._replace(remedy="") if cause.name == Reason.NO_GAIN_BEFORE.name else cause
            detail = self._commonest_exit(stories) or self._dearest_break(armed)
            reason = f"{cause.reason}: {detail.reason}" if detail else cause.reason
            return Cause(cause.name, reason, detail.remedy if detail else "")
        if GIVEN_UP in phases and armed is None:  # its notes have gone with its code
            return _cause(Reason.NO_GAIN)._replace(remedy="")
        if mismatch and mismatch.reason is Reason.MISMATCH:
            return _cause(*mismatch)
        return self._waits(spot) if "" in phases else None

    def _if_preparing_helps(self, cause: Cause, spot: Spot) -> Cause:
        """It does if there is enough plain Python to compile, and a store."""
        plainly, whole = self._plainly_below[key_of(spot)], self._of_function[key_of(spot)]
        can_prepare = self._can_store and not MACHINE.budget.is_lifted
        helps = can_prepare and plainly > max(whole / 2, LEAST_SHARE * self._whole)
        return cause if helps else cause._replace(remedy="")

    def _waits(self, spot: Spot) -> Cause:
        if not budget.too_early_by(MACHINE.budget, MACHINE.now()):
            cause = _cause(Why.BUDGET)
        else:
            cause = _cause(Why.QUIET if MACHINE.now() > FIRST_LOOK else Why.EARLY, f"{FIRST_LOOK:.1f}")
        return self._if_preparing_helps(cause, spot)

    @functools.cached_property
    def _functions(self) -> dict[Key, FunctionType]:
        return {key_of_code(original_of(function.__code__)): function for function in registry.all_functions()}

    def _undecided(self, places: list[Spot]) -> Cause:
        spot, key = places[0], key_of(places[0])
        function, armed = self._functions.get(key), self._armed.get(key)
        if armed is None and function is not None and not any(watch.covers(function) for watch in WATCHES):
            return _cause(Why.EXCLUDED)
        if budget.too_early_by(MACHINE.budget, MACHINE.now()):
            is_judged = function is not None and _has_verdict(function)
            return _cause(Reason.NO_GAIN_BEFORE)._replace(remedy="") if is_judged else self._waits(spot)
        own = self._stories_at(spot)
        if armed is None and import_of(tuple(places)) is not None:
            return _cause(Why.IMPORTED)
        # Gates that have never been passed, in code that has gone on running, belong to a frame that cannot see them.
        gates = [*armed.gates.values()] if armed else []
        is_unpassed = bool(gates) and not own and not any(gate.record.span.passes for gate in gates)
        if function is not None and is_unpassed and has_loops(function.__code__):
            package = str(dict.get(function.__globals__, "__name__")).partition(".")[0]
            cause = _cause(Why.NO_GATE, package)
            return cause._replace(remedy="") if package == "__main__" else cause
        for at in places[:_MOST_CALLERS]:
            gates = [gate for story in self._stories_at(at) if (gate := story.gate())]
            if doorstep := key_of(at) in self._armed and self._armed[key_of(at)].gates.get(DOORSTEP):
                gates.append(doorstep)
            if any(gate.record.interval and not heat.is_cold(gate.record) for gate in gates):
                return self._waits(at)
        if own or (armed is not None and any(gate.record.interval for gate in armed.gates.values())):
            return _cause(Why.LITTLE)
        return _cause(Why.SCATTERED) if self._of_function[key] < _SMALL_SHARE * self._whole else self._waits(spot)


def _has_verdict(function: FunctionType) -> bool:
    """Whether the store says that compiling it has not paid."""
    section, code = section_of(function.__globals__), original_of(function.__code__)
    stored = (catalogue_of(watch.options.cache_dir).items(section, code, watch.options) for watch in WATCHES)
    return any(item.is_verdict for items in stored for item in items)


def _line_of(listing: Listing, pc: int) -> str:
    return f"line {listing.line(pc)} in {listing.code.co_qualname}"
