"""Makes a call out: a call of anything at all, during which the frames are real and after which no fact is left."""

from collections.abc import Sequence

from pijit.capture.objects import classes
from pijit.capture.opcodes import catching
from pijit.capture.walker import snapshots
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque, Restart
from pijit.cpython.originals import itertools
from pijit.cpython.semantics import OPERANDS_DIE_BACKWARDS, OPERANDS_DIE_FORWARDS_IN
from pijit.graph import kinds, ops
from pijit.graph.attributes import CallOut, Catch
from pijit.graph.kinds import Kind, Rep
from pijit.graph.nodes import STUBBORN, Value, ValueNode, Virtual
from pijit.reasons import Fallback, Reason

_COST, _VARIABLE_COST, _BOX_COST = 6, 0.5, 2  # what standing the frames takes, in instructions
_MOST_IN_NUMPY = 4  # calls out in one of its functions; with more, it is hardly faster than plain


def build_variables(cx: Interpreter) -> None:
    """Build the virtual objects that a look at the frames would show. Those on a stack stay as they are."""
    catching.require_real_exceptions(cx)
    for value in cx.state.variables:
        cx.real(value)


def _as_object(cx: Interpreter, node: ValueNode) -> ValueNode:
    if node.kind.rep is Rep.OBJECT:
        return node
    if node.is_const and node.kind.test != "scalar":
        return cx.const(node.attr, kinds.ANY)
    return cx.emit(ops.BOX, node)


def _with_order_of_release(cx: Interpreter, how: CallOut, given: Sequence[Value], operands: int) -> CallOut:
    """Have the operands released by their places on the stack, from which those of the call may be turned."""
    lowest = next((n for n, value in enumerate(given) if operands and value is cx.stack[-operands]), 0)
    is_backwards = (
        OPERANDS_DIE_BACKWARDS and cx.frame.listing.instructions[cx.frame.pc].name not in OPERANDS_DIE_FORWARDS_IN
    )
    return how._replace(first_released=(lowest - is_backwards) % len(given), releases_backwards=is_backwards)


def _emit(
    cx: Interpreter,
    how: CallOut,
    given: Sequence[Value],
    operands: int,
    staying: Sequence[Value] = (),
    kind: Kind = kinds.ANY,
    catch: Catch | None = None,
) -> ValueNode:
    how = how if how.only_releases else _with_order_of_release(cx, how, given, operands)
    build_variables(cx)
    nodes = [cx.real(value) for value in given]
    if not cx.is_root:
        cx.emit(ops.GUARD_CALL_OUT)
    passed = [_as_object(cx, node) for node in nodes]
    handed_over = {node.base for node in (*nodes, *passed)}
    shapes = {value: cx.state.shapes[value] for value in staying if isinstance(value, Virtual)}
    lent = [node for node in cx.checkpoint(held=passed).args if node not in handed_over]
    cx.stack[len(cx.stack) - operands :] = staying
    cx.state.shapes |= shapes
    cx.checkpoint(held=lent, waiting=True).attr.catch = catch
    variables = [cx.real(value) for value in cx.state.variables]
    boxes = sum(node.kind.rep is not Rep.OBJECT and not node.is_const for node in variables)
    cost = int(_COST + _VARIABLE_COST * len(variables) + _BOX_COST * boxes)
    cx.state.block.work -= cost
    return cx.emit(ops.CALL_OUT, *passed, attr=how._replace(cost=cost), kind=kind)


def _may_be_unbound(node: ValueNode) -> bool:
    return kinds.UNBOUND in node.kind.members


def _has_given_an_item(cx: Interpreter, step: ValueNode) -> bool:
    """Whether this is not the path on which the iterator has just ended."""
    test = cx.state.computed.get((ops.IS_BOUND, None, None, step))
    return test is None or cx.decided(test) is not False


def weigh_against_inlining(cx: Interpreter, is_heavy: bool) -> None:
    """Capture again without the code of a NumPy function that keeps calling out, or does so heavily once."""
    within, unrewarding = cx.session.calls_out_within, cx.session.lessons.unrewarding
    for frame in reversed(cx.state.frames[cx.is_root :]) if within and cx.is_in_numpy else ():
        if frame.listing in within and frame.listing not in unrewarding:
            within[frame.listing].add((cx.frame.listing, cx.frame.pc))
            if is_heavy or len(within[frame.listing]) > _MOST_IN_NUMPY:
                unrewarding.add(frame.listing)
                raise Restart


def call_out(
    cx: Interpreter,
    how: CallOut,
    given: Sequence[Value],
    operands: int,
    staying: Sequence[Value] = (),
    kind: Kind = kinds.ANY,
) -> ValueNode:
    """Call the first of `given` with the rest. The operands make way for `staying`, and the call releases them."""
    route = catching.expected_route(cx)
    is_class = classes.named_by(cx.view(given[0])) is not None  # its instances would have to be released in calls out
    weigh_against_inlining(cx, is_heavy=is_class or route is not None or STUBBORN in cx.site.failures)
    if route is None:
        return _emit(cx, how, given, operands, staying, kind)
    call = _emit(cx, how, given, operands, staying, catch=route.catch)
    catching.branch_off_if_raised(cx, call, route)
    if kind is not kinds.ANY:
        cx.assume_kind(call, kind)
    return cx.view_of(call)


def raise_out(cx: Interpreter, how: CallOut, given: Sequence[Value], operands: int, route: catching.Route) -> None:
    """Make a call out that always raises."""
    call = _emit(cx, how, given, operands, catch=route.catch)
    catching.follow(cx, call, route, cx.frame.pc if how.shown_pc is None else how.shown_pc)


def release(cx: Interpreter) -> None:
    """Let go of what the last instruction has dropped, with the frames standing, so that any finaliser may run."""
    state = cx.state
    needed = set(snapshots.take(state.copy(state.block), cx.entry_known, [], False, None).args)
    gone = [node for node in dict.fromkeys(state.alive) if node not in needed and not kinds.is_leaf(node.kind)]
    gone = [node for node in gone if node.op is not ops.ITERATOR_NEXT or _has_given_an_item(cx, node)]
    # A checkpoint releases those that may be unbound. It does so before the rest, so they have to come first.
    gone = list(itertools.dropwhile(_may_be_unbound, gone))
    if gone and not any(map(_may_be_unbound, gone)):
        cx.checkpoint(held=gone)
        how = CallOut(Fallback(Reason.FINALISER), only_releases=True, shown_pc=cx.frame.last_pc)
        try:
            _emit(cx, how, [cx.none, *gone], 0)
        except Opaque:  # as with a virtual generator in a variable; a further checkpoint has to release them
            state.moved = True
