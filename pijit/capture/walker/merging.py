"""Joins the states that reach one point, and checks a state against the loop header that it jumps back to."""

from dataclasses import dataclass, field
from typing import Any

from pijit.capture.walker.hints import kind_of_example
from pijit.capture.walker.narrowing import Narrower
from pijit.capture.walker.state import Opaque, State
from pijit.graph import kinds, ops
from pijit.graph.kinds import SHADOWS, UNBOUND, Kind
from pijit.graph.nodes import Block, Jump, Value, ValueNode, Virtual

Path = tuple[Any, ...]
_FACTS_KEPT = 300
_FRAME_OBJECT = -1000  # in a path, in the place of a slot's index


@dataclass
class Widening:
    """What earlier passes over a loop have shown about its header."""

    kinds: dict[Path, Kind] = field(default_factory=dict)
    examples: dict[Path, list[Any]] = field(default_factory=dict)
    built: set[Path] = field(default_factory=set)
    bare: bool = False  # it is also reached from elsewhere, so earlier facts do not hold
    bypassed: set[int] = field(default_factory=set)  # the ids of those of the earlier headers that they go round
    others_run: bool = False  # in the loop, so only the facts that outlast them hold
    peel: bool = False


@dataclass
class Header:
    block: Block
    state: State
    paths: list[Path]
    size: int  # of the graph when it was made


class Unbuildable(Exception):
    def __init__(self, state: State, cause: Opaque) -> None:
        self.state, self.cause = state, cause


class _Walk:
    """Lines up the values of several states, going inside virtual objects where they all agree."""

    def __init__(self, states: list[State], built: set[Path]) -> None:
        self.states, self.built = states, built
        self.columns: list[tuple[Path, list[Any]]] = []
        self.clashes: list[tuple[Path, list[Value]]] = []
        self._paths: list[dict[Virtual, Path]] = [{} for _ in states]
        for depth, frames in enumerate(zip(*(state.frames for state in states), strict=True)):
            for index, values in enumerate(zip(*(frame.slots for frame in frames), strict=True)):
                self._visit((depth, index), values)
            for index, values in enumerate(
                zip(*(frame.link.extras if frame.link else () for frame in frames), strict=True)
            ):
                self._visit((depth, ~index), values)
            self.columns.append(((depth, _FRAME_OBJECT), [frame.object for frame in frames]))

    def _visit(self, path: Path, column: tuple[Any, ...]) -> None:
        if Virtual not in map(type, column):
            self.columns.append((path, list(column)))
            return
        values: list[Any] = [state.built.get(value, value) for state, value in zip(self.states, column, strict=True)]
        virtual = [type(value) is Virtual for value in values]
        if not any(virtual):
            self.columns.append((path, values))
            return
        if all(virtual) and path not in self.built:
            seen = {paths.get(value) for paths, value in zip(self._paths, values, strict=True)}
            shapes = [state.shapes[value] for state, value in zip(self.states, values, strict=True)]
            if len(seen) == 1 and len({(shape.form, shape.detail, len(shape.fields)) for shape in shapes}) == 1:
                if seen == {None}:
                    for paths, value in zip(self._paths, values, strict=True):
                        paths[value] = path
                    for index, fields in enumerate(zip(*(shape.fields for shape in shapes), strict=True)):
                        self._visit((*path, index), fields)
                return
        self.clashes.append((path, values))


def _build(cx: Narrower, state: State, value: Value) -> None:
    cx.state = state
    try:
        cx.real(value)
    except Opaque as cause:
        raise Unbuildable(state, cause) from None


def _is_dead(state: State, path: Path) -> bool:
    frame = state.frames[path[0]]
    return (
        0 <= path[1] < len(frame.listing.names) and not frame.listing.live[frame.pc] >> path[1] & 1 and len(path) == 2
    )


def _as_passed(cx: Narrower, node: ValueNode, wanted: Kind, dead: bool) -> ValueNode:
    """The view of `node` to pass along an edge. A boxed number that meets unboxed ones brings its value along."""
    view = cx.view_of(node)
    if view.kind.unboxed and view is not node:
        if dead or not node.kind.holds_object or view.kind is kinds.BOOL:
            return view
        if view.kind in wanted.members or SHADOWS[view.kind] in wanted.members:
            shadow = cx.emit(ops.SHADOW, node, view, kind=SHADOWS[view.kind])
            shadow.viewed = node
            return shadow
        return node
    return view


def _guess_number(cx: Narrower, node: ValueNode, wanted: Kind) -> None:
    """Guard a boxed value that is about to meet numbers of the one kind that its examples have."""
    view = cx.view_of(node)
    if view.kind.rep is not kinds.Rep.OBJECT or view.is_const or UNBOUND in view.kind.members:
        return
    likely = cx.hints.kinds(view)
    if len(likely) == 1 and likely[0].unboxed and likely[0] in wanted.members and kinds.admits(view.kind, likely[0]):
        cx.speculate(view, likely[0])


def _varying(walk: _Walk, memo: Widening) -> list[tuple[Path, list[ValueNode], Kind]]:
    """The columns that need a parameter, each with a kind that holds all its values."""
    return [
        (path, values, kinds.join([memo.kinds.get(path, values[0].kind), *(value.kind for value in values)]))
        for path, values in walk.columns
        if path in memo.kinds or len(set(values)) > 1
    ]


def _checkpoint_changes_variables(cx: Narrower) -> bool:
    """Take a checkpoint. It unboxes dead variables, after which values that were lined up before are out of date."""
    before = [frame.slots.copy() for frame in cx.state.frames]
    cx.checkpoint()
    return before != [frame.slots for frame in cx.state.frames]


def merge(cx: Narrower, states: list[State], widening: Widening | None = None) -> tuple[State, list[Path]]:
    """End each state's block with a jump to a new one, and return the state there and the paths of its parameters."""
    memo = widening or Widening()
    while (walk := _Walk(states, memo.built)).clashes:
        for state, value in zip(states, walk.clashes[0][1], strict=True):
            _build(cx, state, value)
    varying, has_changed = _varying(walk, memo), False
    for n, state in enumerate(states):
        cx.state = state
        for path, values, kind in varying:
            if (widening or kinds.BOOL in kind.members) and not _is_dead(state, path):
                _guess_number(cx, values[n], kind)
        has_changed |= _checkpoint_changes_variables(cx)
    if has_changed:
        varying = _varying(_Walk(states, memo.built), memo)
    passed = []
    for n, state in enumerate(states):
        cx.state = state
        passed.append([_as_passed(cx, values[n], kind, _is_dead(state, path)) for path, values, kind in varying])

    merged = states[0].copy(cx.new_block())
    _keep_common_facts(merged, states[1:])
    params = {}
    for (path, _, _), column in zip(varying, zip(*passed, strict=True), strict=True):
        kind = kinds.join([node.kind for node in column] + ([memo.kinds[path]] if path in memo.kinds else []))
        params[path] = param = ValueNode(ops.PARAM, (), None, kind)
        examples = [example for node in column if node.kind is not UNBOUND for example in cx.hints.of(node)]
        cx.hints.set(param, examples + memo.examples.get(path, []))
    merged.block.params = list(params.values())
    for state, args in zip(states, passed, strict=True):
        state.block.end = Jump(merged.block, tuple(args))
    _substitute(merged, params)
    if widening is not None:
        merged.loaded = {}
        dominating = [(block, loop) for block, loop in merged.within if loop not in widening.bypassed]
        merged.within = frozenset(dominating if widening.bare else [*dominating, (merged.block, id(widening))])
        if widening.others_run:
            merged.forget_what_others_change()
        if widening.bare:
            merged.known, merged.truths, merged.computed = {}, {}, {}
    cx.state = merged
    merged.checkpoint = None
    for node in cx.checkpoint().args:
        views = [state.known.get(node) for state in states]
        if node not in merged.known and node not in cx.entry_known and all(views) and not memo.bare:
            kind = kinds.join(view.kind for view in views if view)
            if kind.rep is kinds.Rep.OBJECT and all(
                member.test == "type" and kinds.is_final(member) for member in kind.members
            ):
                cx.assume_kind(node, kind)
    return merged, list(params)


def _keep_common_facts(merged: State, others: list[State]) -> None:
    for other in others:
        merged.known = {key: node for key, node in merged.known.items() if other.known.get(key) is node}
        merged.truths = {key: answer for key, answer in merged.truths.items() if other.truths.get(key) is answer}
        merged.computed = {key: node for key, node in merged.computed.items() if other.computed.get(key) is node}
        merged.loaded = {key: row for key, row in merged.loaded.items() if other.loaded.get(key) is row}
        merged.within &= other.within
        merged.cold &= other.cold
    merged.truths, merged.computed = _newest(merged.truths), _newest(merged.computed)


def _newest(facts: dict[Any, Any]) -> dict[Any, Any]:
    """Drop the oldest facts. Every branch copies them, so a long function would otherwise take quadratic time."""
    return facts if len(facts) < 2 * _FACTS_KEPT else dict(list(facts.items())[-_FACTS_KEPT:])


def _substitute(state: State, params: dict[Path, ValueNode]) -> None:
    seen: set[Virtual] = set()

    def renamed(path: Path, value: Value) -> Value:
        value = params.get(path) or (state.built.get(value, value) if isinstance(value, Virtual) else value)
        if isinstance(value, Virtual) and value not in seen:
            seen.add(value)
            shape = state.shapes[value]
            fields = tuple([renamed((*path, index), field) for index, field in enumerate(shape.fields)])
            state.shapes[value] = shape._replace(fields=fields)
        return value

    for depth, frame in enumerate(state.frames):
        frame.slots = [renamed((depth, index), value) for index, value in enumerate(frame.slots)]
        frame.object = params.get((depth, _FRAME_OBJECT), frame.object)
        if frame.link and frame.link.extras:
            extras = tuple(renamed((depth, ~index), value) for index, value in enumerate(frame.link.extras))
            frame.link = frame.link._replace(extras=extras)
    state.built = {}


def _lined_up(cx: Narrower, state: State, header: Header, memo: Widening, may_peel: bool) -> _Walk | None:
    """Build what the header does not have as a virtual object. Give None if the header has to change instead."""
    while (walk := _Walk([header.state, state], set())).clashes:
        path, (expected, found) = walk.clashes[0]
        if type(found) is Virtual and may_peel and not memo.peel:
            memo.peel = True
            memo.kinds.clear()
            memo.built.clear()
            return None
        if type(expected) is Virtual:
            memo.built.add(path)
            return None
        _build(cx, state, found)
    return walk


def jump_back(cx: Narrower, state: State, header: Header, memo: Widening, may_peel: bool) -> bool:
    """Jump to the header and return True, or widen `memo` so that the next pass fits."""
    is_from_inside = (header.block, id(memo)) in state.within
    missed = () if is_from_inside else header.state.within - state.within
    bypassed = {loop for _, loop in missed} - {id(memo)}
    others_run = any(
        state.computed.get(key) is not node and not node.outlasts_others for key, node in header.state.computed.items()
    )
    fits = (is_from_inside or memo.bare) and not bypassed and not others_run
    walk = _lined_up(cx, state, header, memo, may_peel and fits)
    # Only now is it certain that the path gets here, and so that a header with these marks will be made.
    memo.bare |= not is_from_inside
    memo.bypassed |= bypassed
    memo.others_run |= others_run
    if walk is None:
        return False
    cx.state = state
    params = dict(zip(header.paths, header.block.params, strict=True))
    for path, (_, found) in walk.columns:
        if path in params and not _is_dead(state, path):
            _guess_number(cx, found, params[path].kind)
    if _checkpoint_changes_variables(cx):
        walk = _Walk([header.state, state], set())
    args = {}
    for path, (expected, found) in walk.columns:
        if path not in params and found is expected:
            continue
        args[path] = node = _as_passed(cx, found, expected.kind, _is_dead(state, path))
        examples = [] if found.kind is UNBOUND else cx.hints.of(node)
        new_examples = {*map(kind_of_example, examples)} - {*cx.hints.kinds(expected)}
        if (
            path not in params
            or not kinds.covers(expected.kind, node.kind)
            or (new_examples and path not in memo.examples)
        ):
            memo.kinds[path] = kinds.join((node.kind, memo.kinds.get(path, node.kind)))
            memo.examples[path] = memo.examples.get(path, []) + examples
            fits = False
    if fits:
        state.block.end = Jump(header.block, tuple(args[path] for path in header.paths))
    return fits
