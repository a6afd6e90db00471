"""Chooses between inlining a function and calling it as a unit of its own, and makes such calls."""

import contextlib
from dataclasses import dataclass
from types import CodeType
from typing import Any

from pijit.capture.objects import classes
from pijit.capture.opcodes import catching
from pijit.capture.walker.calling_out import build_variables, weigh_against_inlining
from pijit.capture.walker.hints import kind_of_example
from pijit.capture.walker.interpreter import Interpreter, passes_errors_on
from pijit.capture.walker.state import Opaque
from pijit.cpython.listing import Listing, original_of
from pijit.feedback.store import feedback_of
from pijit.graph import kinds, ops
from pijit.graph.kinds import ANY, Kind
from pijit.graph.nodes import Graph, Link, Value, ValueNode, Virtual
from pijit.graph.scope import Scope
from pijit.limits import is_too_long

TINY = 22  # instructions of a function that is smaller than its call
_SMALL = 50  # ... of one that is inlined while there is room
_MEDIUM = 160  # ... and of one that is inlined in a few places
_ROOM = 700  # nodes of one unit
_FULL = 3000  # nodes, past which only functions that call nothing are inlined
_FULL_PROGRAM = 20_000  # instructions walked; likewise where units are avoided, and all else is inlined
_MANY_EXITS = 20
_MOST_VARIANTS = 3  # units for one function
_MOST_BORROWED = 900  # instructions


@dataclass
class Unit:
    """A function that is called rather than inlined, with the kinds of its variables at the call."""

    graph: Graph
    listing: Listing
    scope: Scope
    kinds: tuple[Kind | None, ...]  # None: unbound
    examples: list[list[Any]]

    @property
    def name(self) -> str:
        return self.graph.name


def _module_of(scope: Scope) -> str:
    name = dict.get(scope(), "__name__")
    return name if type(name) is str else ""


def is_allowed(cx: Interpreter, listing: Listing, scope: Scope) -> bool:
    """Whether the options and the limits let the function into the region at all."""
    if listing in cx.session.lessons.broken or is_too_long(listing.code):
        return False
    if _module_of(scope).startswith("pijit.gradients."):  # a tape knows floats by identity, which a region may not keep
        return False
    if cx.options.allowed_inline_modules is None:
        return True
    caller = next(frame for frame in reversed(cx.state.frames) if not frame.hidden)
    allowed = (*cx.options.allowed_inline_modules, package_of(caller.scope))
    return any(f"{_module_of(scope)}.".startswith(f"{name}.") for name in allowed)


def is_armed(function: Value, listing: Listing) -> bool:
    """Whether the callee is a known function that has gates of its own."""
    return isinstance(function, ValueNode) and function.is_const and function.attr.__code__ is not listing.code


def takes_generator(cx: Interpreter, slots: list[Value]) -> bool:
    return any(shape.form.is_generator for shape in map(cx.shape, slots) if shape)


def is_better_alone(cx: Interpreter, function: Value, listing: Listing) -> bool:
    """Forced code is compiled whether or not it pays. It need not take in, for every caller anew, a large callee that
    has gates of its own and does not run to its end in a region anyway.
    """
    if not (cx.options.force and is_armed(function, listing)):
        return False
    if not (exits := feedback_of(listing).exits):
        return False
    in_loop = any(frame.listing.enclosing_loops(frame.pc) for frame in cx.state.frames)
    return len(listing.instructions) > TINY and (not in_loop or exits > _MANY_EXITS)


def strays(cx: Interpreter, listing: Listing, scope: Scope) -> bool:
    """Whether a call that was never seen to run would bring in too much of other packages.

    Without feedback every branch is followed, so `re.sub` alone would bring in the whole compiler of patterns.
    """
    session = cx.session
    if cx.site.count or listing in session.borrowed or package_of(scope) == session.package:
        return False
    if sum(len(each.instructions) for each in (listing, *session.borrowed)) > _MOST_BORROWED:
        return True
    session.borrowed.add(listing)
    return False


def package_of(scope: Scope) -> str:
    return _module_of(scope).partition(".")[0]


def _defines(outer: Listing, inner: Listing) -> bool:
    """Say whether one function's code defines the other, as when a region starts in a generator expression that
    recurses.
    """
    codes = (value for value in outer.code.co_consts if type(value) is CodeType)
    return any(original_of(code) is inner.code for code in codes)


def has_room_for_generator(cx: Interpreter, listing: Listing) -> bool:
    """Whether to inline a generator. It cannot be a unit, so a program that is full makes a large one in a call out."""
    return not cx.calls_out or cx.session.steps <= _FULL_PROGRAM or len(listing.instructions) <= _MEDIUM


def should_inline(cx: Interpreter, listing: Listing, scope: Scope, slots: list[Value]) -> bool:
    frames, size = cx.state.frames, len(listing.instructions)
    depth = sum(not frame.hidden for frame in frames)
    recursion = sum(frame.listing is listing for frame in frames)
    if recursion:
        is_direct = frames[-1].listing is listing  # a generator that stands between cannot be inlined in itself
        if not is_direct:
            cx.session.dispatchers.add(listing)
        return is_direct and recursion < 2 and size <= _SMALL and depth <= 2 and not cx.is_root and cx.size < 300
    if depth > cx.options.max_inline_depth or _defines(listing, frames[0].listing):
        return False
    inlines_all = cx.avoids(ops.CALL_UNIT)
    is_full = cx.size > _FULL or (inlines_all and cx.session.steps > _FULL_PROGRAM)
    if is_full and any(step.is_call for step in listing.instructions):  # a tree of calls has no other end
        return False
    within = cx.session.calls_out_within
    is_index_trick = listing.code.co_name == "__getitem__" and _module_of(scope) == "numpy.lib._index_tricks_impl"
    if is_index_trick and cx.runs_often and listing not in cx.session.lessons.unrewarding:  # `np.r_` and its like
        within.setdefault(listing, set())
    if listing in within or (cx.is_in_numpy and any(frame.listing in within for frame in frames)):
        return True  # NumPy's code comes to little only with its constants
    if cx.expects_error and not passes_errors_on(listing):  # within one unit an exception can stay virtual
        return True
    if takes_generator(cx, slots):  # a virtual generator does not cross from one unit to another
        return True
    if listing in cx.session.dispatchers and not inlines_all:  # however small it is, it would bring in its whole cycle
        return False
    if size <= (_SMALL if cx.size < _ROOM else TINY) or inlines_all:
        return True
    places = cx.session.inlined.setdefault(listing, set())
    place = cx.graph.name, *((frame.listing, frame.pc) for frame in frames)
    is_unit = (listing, scope) in cx.session.units
    if cx.size < _ROOM and not is_unit and len(places) < (3 if size <= _MEDIUM and not listing.loops else 1):
        places.add(place)
    return place in places


def call_unit(
    cx: Interpreter, listing: Listing, scope: Scope, slots: list[Value], link: Link, operands: int
) -> ValueNode:
    weigh_against_inlining(cx, is_heavy=True)
    passed = [cx.real(value) for value in slots]
    if listing in cx.session.lessons.calling_out:
        with contextlib.suppress(Opaque):  # then the unit exits where it would call out
            build_variables(cx)
    views: list[Any] = [cx.view(node) for node in passed]
    wanted = [_parameter_kind(node, view) for node, view in zip(passed, views, strict=True)]
    variants = cx.session.units.setdefault((listing, scope), [])
    unit = next((u for u in variants if all(_accepts(k, w) for k, w in zip(u.kinds, wanted, strict=True))), None)
    if unit is None:
        if len(variants) >= _MOST_VARIANTS - 1:
            wanted = [kind and kinds.join((ANY, *kinds.UNBOXED, *kinds.SHADOWS.values())) for kind in wanted]
        graph = Graph(f"{listing.code.co_qualname}.{len(cx.session.units)}.{len(variants)}")
        unit = Unit(
            graph, listing, scope, tuple(wanted), [cx.hints.of(view) if view is not cx.null else [] for view in views]
        )
        variants.append(unit)
    args = [
        view if node.kind.rep is kinds.Rep.OBJECT and not view.kind.unboxed else node
        for node, view, kind in zip(passed, views, unit.kinds, strict=True)
        if kind
    ]
    given = {node.base for index, node in enumerate(passed) if index in listing.rebound}
    given -= {node.base for index, node in enumerate(passed) if index not in listing.rebound}
    kept = {extra: shape for extra in link.extras if isinstance(extra, Virtual) and (shape := cx.shape(extra))}
    inside = [cx.real(field) for shape in kept.values() for field in shape.fields]
    lent = [node for node in cx.checkpoint(held=[*args, *inside]).args if node not in given]
    cx.state.shapes |= kept  # no frame leads to them yet
    del cx.stack[len(cx.stack) - operands :]
    if link.then.is_generator:
        cx.set_running(link.extras[0])
    route = catching.expected_route(cx, link) if cx.calls_out and passes_errors_on(listing) else None
    cx.checkpoint(held=lent, waiting=True, link=link).attr.catch = route and route.catch
    returned = kinds.join((ANY, *(kind for kind in kinds.UNBOXED if kind is not kinds.CHAR)))
    result = cx.emit(ops.CALL_UNIT, *args, attr=unit, kind=returned)
    if route is not None:
        catching.branch_off_if_raised(cx, result, route)
    numbers = [example for view in views for example in cx.hints.of(view) if kind_of_example(example).unboxed]
    known = cx.session.returned.get(listing) or cx.session.lessons.returned.get(listing)
    cx.hints.set(result, known or _constant_results(listing) or numbers[:1])
    return result


def _constant_results(listing: Listing) -> list[Any]:
    """Guess what a function returns, before it has been captured."""
    found = []
    for pc, step in enumerate(listing.instructions):
        if step.name == "return_const":
            found.append(step.arg)
        elif step.name == "return" and listing.instructions[pc - 1].name == "load_const":
            found.append(listing.instructions[pc - 1].arg)
    return found


def _parameter_kind(node: ValueNode, view: ValueNode) -> Kind | None:
    if node.kind is kinds.UNBOUND:
        return None
    if node.kind.rep is not kinds.Rep.OBJECT:
        return node.kind
    shared = (
        view.kind.test == "union"
        or view.kind is kinds.NONE
        or (view.kind.test == "type" and view.kind.cls and classes.is_mutable(view.kind.cls))
    )
    return ANY if view.kind.unboxed or shared else view.kind


def _accepts(kind: Kind | None, wanted: Kind | None) -> bool:
    return kind is wanted or (
        kind is not None and wanted is not None and kind.test == "union" and kinds.covers(kind, wanted)
    )
