"""The instructions that ask for a value's truth, or jump."""

from pijit.capture.opcodes.operators import identical, truth
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Invoke, Opaque
from pijit.graph.nodes import Then, ValueNode

_COLD_AFTER = 12  # runs of a branch, all one way


@instruction
def to_bool(cx: Interpreter, arg: None) -> None:
    cx.finish(truth(cx, cx.stack[-1]), 1)


@instruction
def not_(cx: Interpreter, arg: None) -> None:
    answer = truth(cx, cx.stack[-1])
    if isinstance(answer, Invoke):
        cx.finish(answer, 1, Then.AGAIN)
    else:
        cx.finish(cx.negate(answer), 1)


def _jump_if(cx: Interpreter, condition: ValueNode, expected: bool) -> bool:
    jumps = cx.choose(condition) == expected
    site = cx.site
    if site.count >= _COLD_AFTER and site.taken == (0 if jumps else site.count) and not condition.is_const:
        cx.state.cold = cx.options.prune_case
        if cx.is_in_numpy:  # it has many such branches, and each would double what follows
            cx.prune()
    if jumps:
        cx.next = cx.frame.listing.instructions[cx.frame.pc].target
    return jumps


@instruction
def branch(cx: Interpreter, when: str) -> None:
    condition = identical(cx, cx.stack[-1], cx.none) if "none" in when else truth(cx, cx.stack[-1])
    if isinstance(condition, Invoke):
        cx.finish(condition, 1, Then.AGAIN)
    else:
        _jump_if(cx, condition, when in ("true", "none"))
        cx.pop()


@instruction
def branch_or_pop(cx: Interpreter, when: bool) -> None:
    condition = truth(cx, cx.stack[-1])
    if isinstance(condition, Invoke):
        raise Opaque("`and` or `or` of an object with its own truth")
    if not _jump_if(cx, condition, when):
        cx.pop()


@instruction
def jump(cx: Interpreter, arg: None) -> None:
    cx.next = cx.frame.listing.instructions[cx.frame.pc].target
