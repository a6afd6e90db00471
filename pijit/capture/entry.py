"""Captures a program from a live frame: the region at its current instruction, and the units that it calls."""

from typing import Any

from pijit.capture import handlers  # noqa: F401
from pijit.capture.objects import adopting, functions
from pijit.capture.opcodes import calls
from pijit.capture.walker import inlining
from pijit.capture.walker.inlining import Unit
from pijit.capture.walker.interpreter import GENERAL_FORMS, Interpreter
from pijit.capture.walker.session import Lessons, Session
from pijit.capture.walker.state import Frame, Restart, State
from pijit.capture.walker.walk import Walker
from pijit.cpython import frames, layout, memory
from pijit.cpython.data_stack import in_one_chunk
from pijit.cpython.frames import KEEP, NULL, TaggedInt
from pijit.cpython.listing import Listing
from pijit.feedback.store import feedback_of, note_variable
from pijit.graph import kinds, ops
from pijit.graph.flow import Flow, units_that_call_out
from pijit.graph.kinds import ANY, INT, Kind
from pijit.graph.nodes import DEAD_VARIABLES, Graph, Leave, Program, Site, Slot, Terms, Value, ValueNode
from pijit.graph.scope import Scope, scope_of_frame
from pijit.options import Options


def capture(
    listing: Listing, pc: int, frame: int, site: Site, options: Options, constants: list[ValueNode], terms: Terms
) -> Program:
    """The constants of every attempt are added to `constants`."""
    assigned = {step.arg for step in listing.instructions if step.name in ("store_global", "store_name")}
    lessons = Lessons(assigned, constants)
    try:
        return in_one_chunk(_capture_until_settled, lessons, listing, pc, frame, site, options, terms)
    finally:
        lessons.returned.clear()


def _capture_until_settled(
    lessons: Lessons, listing: Listing, pc: int, frame: int, site: Site, options: Options, terms: Terms
) -> Program:
    while True:
        session = Session(options, terms, site, lessons)
        session.uses_names = frames.runs_in_its_globals(frame)
        try:
            return _capture(session, listing, pc, frame)
        except Restart:
            continue
        finally:
            lessons.constants += session.constants.values()
            session.hints.clear()
            session.answers.clear()
            session.returned.clear()
            for variants in session.units.values():
                for unit in variants:
                    unit.examples.clear()


def _capture(session: Session, listing: Listing, pc: int, frame: int) -> Program:
    scope, failures = scope_of_frame(frames.function_of(frame), listing.code), len(session.site.failures)
    session.package, session.root, session.gate = inlining.package_of(scope), listing, pc
    cx = Walker(session, Graph(listing.code.co_qualname), calls.enter, is_root=True)
    slots = _enter_frame(cx, listing, scope, pc, frame)
    cx.run(cx.state)
    units, done = [cx.graph], set()
    for graph in units:
        graph.blocks = Flow(graph).order
        for node in graph.nodes():
            if node.op is ops.CALL_UNIT and node.attr.graph not in done:
                done.add(node.attr.graph)
                _capture_unit(session, node.attr)
                units.append(node.attr.graph)
        graph.keeps_unused = not session.options.enable_eliminate_unused_operation
    if _has_news_of_results(session, units) | _has_news_of_calls_out(session, units):
        raise Restart
    if len(session.site.failures) > failures:  # a generator has turned out to be needed as an object
        raise Restart
    if session.fixes_containers and any(_writes_containers(node) for graph in units for node in graph.nodes()):
        session.lessons.writes_containers = True  # any of them may be one whose contents were taken for granted
        raise Restart
    assumptions = list(session.assumptions.values())
    if not session.options.guard_detach_object:
        for assumption in assumptions:
            assumption.attach()
    rest = [*session.apart], session.called_by_c, [*session.premises.values()], frozenset(GENERAL_FORMS)
    program = Program(units, scope, slots, assumptions, session.depth, session.uses_names, session.walked, *rest)
    program.counted_gate = pc if _counts_passes(session, units) else None
    program.counts_entries = program.counted_gate is not None and (session.peels_gate or pc not in listing.loops)
    return program


def _counts_passes(session: Session, units: list[Graph]) -> bool:
    """Only code that has C do some work or make objects can lose to plain code. It counts its passes for a race."""
    nodes = [node for graph in units for node in graph.nodes()]
    callees = {*session.inlined, *[node.attr.listing for node in nodes if node.op is ops.CALL_UNIT]}
    may_lose = any(node.op is ops.CALL_OUT or node.op.on_arrays or node.op.fresh for node in nodes)
    is_hidden = session.hides_passes or (session.peels_gate and len(session.root.enclosing_loops(session.gate)) > 1)
    return may_lose and not (is_hidden or session.root in callees or session.options.force)


def _has_news_of_results(session: Session, units: list[Graph]) -> bool:
    """Say whether a unit's result type is now known where a caller wanted it.

    A unit is captured after its callers, whose paths may have ended for want of the type of its result.
    """
    ends: list[Any] = [block.end for graph in units for block in graph.blocks]
    culprits = [end.culprit.base for end in ends if isinstance(end, Leave) and end.culprit is not None]
    wanted = {node.attr.listing for node in culprits if node.op is ops.CALL_UNIT} - session.lessons.returned.keys()
    news = {listing: session.returned[listing] for listing in wanted if session.returned.get(listing)}
    session.lessons.returned |= news
    return bool(news)


def _has_news_of_calls_out(session: Session, units: list[Graph]) -> bool:
    """Say whether a unit has turned out to call out. It then needs callers whose variables are real."""
    calling_out, lessons = units_that_call_out(units), session.lessons
    calls = [
        node for graph in units for node in graph.nodes() if node.op is ops.CALL_UNIT and node.attr.graph in calling_out
    ]
    news = [node for node in calls if node.attr.listing not in lessons.calling_out]
    lessons.calling_out |= {node.attr.listing for node in news}
    return any(node.checkpoint and not node.checkpoint.attr.can_stand for node in news)


def _writes_containers(node: ValueNode) -> bool:
    return node.op is not ops.CALL_UNIT and bool(node.op.writes & (ops.Heap.LIST | ops.Heap.TABLE))


def _param(cx: Interpreter, kind: Kind, examples: list[Any]) -> ValueNode:
    node = ValueNode(ops.PARAM, (), None, kind)
    cx.graph.params.append(node)
    cx.hints.set(node, examples)
    return node


def _capture_unit(session: Session, unit: Unit) -> None:
    cx = Walker(session, unit.graph, calls.enter, is_root=False)
    listing, block = unit.listing, cx.new_block()
    slots: list[Value] = [
        _param(cx, kind, examples) if kind else cx.null
        for kind, examples in zip(unit.kinds, unit.examples, strict=True)
    ]
    unit.graph.taken = {node for index, node in enumerate(slots) if index in listing.rebound and node is not cx.null}  # type: ignore[misc]
    cx.state = State(block, [Frame(listing, unit.scope, listing.start, slots, feedback_of(listing).sites)])
    functions.run_prologue(cx, listing, slots)
    cx.checkpoint()
    cx.emit(ops.POLL, attr="call")
    cx.run(cx.state)


def _yields(listing: Listing) -> list[int]:
    """The yields that are likely to run. That of an `await` need not."""
    sites = feedback_of(listing).sites
    found = [pc for pc, step in enumerate(listing.instructions) if step.name == "yield"]
    return [pc for pc in found if not listing.delegates_at(pc) or (pc in sites and sites[pc].count)]


def _enter_frame(cx: Interpreter, listing: Listing, scope: Scope, pc: int, frame: int) -> list[Slot]:
    """Make the frame's slots the region's parameters, and the state in which it starts."""
    variables, block = len(listing.names), cx.new_block()
    failures, at_start = cx.session.site.failures, pc == listing.start and pc not in listing.joins
    if not at_start and any(step.is_call for step in listing.instructions[pc : listing.loops.get(pc, pc) + 1]):
        failures = failures | {DEAD_VARIABLES}  # a wrong guess would cost more than a right one gains
    slots: list[Value] = []
    laps = frozenset(listing.enclosing_loops(pc)) - {pc}
    cx.state = State(block, [Frame(listing, scope, pc, slots, feedback_of(listing).sites, laps=laps)])
    iterators = adopting.iterator_slots(listing, pc)
    expectations = {n: adopting.expect(cx, memory.word(frame + layout.FRAME_SLOTS + 8 * n)) for n in iterators}
    if cx.calls_out:  # they would have to be built again at each yield
        expectations |= dict.fromkeys(adopting.iterator_slots(listing, pc, _yields(listing)))
    values = frames.read_slots(frame, variables + listing.instructions[pc].depth)
    specs: list[Slot] = []
    for index, value in enumerate(values):
        dead = index < variables and not listing.live[pc] >> index & 1
        if type(value) is TaggedInt and index - 1 not in iterators:
            slots.append(cx.const(KEEP))
        elif value is NULL and (at_start or index >= variables or DEAD_VARIABLES not in failures):
            slots.append(cx.null)
            specs += [] if at_start else [Slot(index, "empty")]
        elif type(value) is TaggedInt:
            slots.append(_param(cx, INT, []))
            specs.append(Slot(index, "tagged"))
        else:
            certain = value is not NULL and not (dead and DEAD_VARIABLES in failures)
            node = _param(cx, ANY if certain else adopting.MAYBE, [] if value is NULL else [value])
            expect = expectations.get(index)
            slots.append(node)
            specs.append(Slot(index, "object" if certain else "any", expect))
            if index >= variables or index in listing.rebound:
                cx.graph.taken.add(node)
            if (
                certain
                and not kinds.kind_of(value).is_odd
                and not note_variable(cx.session.site, index, value)
                and (at_start or index not in listing.rebound or (dead and kinds.kind_of(value).unboxed))
            ):
                cx.entry_examples[node] = kinds.kind_of(value)
    cx.checkpoint()
    for spec in specs:
        node, index = slots[spec.position], spec.position  # type: ignore[assignment]
        if spec.expect is not None:
            slots[index] = adopting.take_apart(cx, node, values[index], spec.expect)
        elif spec.form == "tagged":
            base = type(values[index - 1])
            source = cx.assured(slots[index - 1], kinds.exact(base))
            slots[index - 1 : index + 1] = adopting.indexed(cx, source, base, node), cx.null
        elif (
            index < variables
            and node in cx.entry_examples
            and node in cx.graph.taken
            and not listing.live[pc] >> index & 1
        ):
            slots[index] = cx.narrow(node).base
    cx.state.moved = True
    if not at_start:
        cx.state.checkpoint = None
    return specs
