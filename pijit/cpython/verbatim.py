"""Copies one instruction into a function of its own, which takes its operands and returns its results."""

import opcode
from types import CodeType

from pijit.cpython.host import encoded
from pijit.cpython.listing import Listing
from pijit.platform.light_typing import NamedTuple

_ROOM = 64  # units, for the instruction with its caches and for what passes the values
# An expression for the function to return. `with_copy` overwrites its operators.
PLACEHOLDER = "~" * _ROOM + "None"


class Copy(NamedTuple):
    instruction: bytes
    names: tuple[str, ...]
    inputs: int
    outputs: int  # which it leaves on top of the inputs that it has only read
    kept: int  # those inputs
    is_method: bool  # its outputs are a function and its owner or NULL, and go to a call of the first input


def copy_of(listing: Listing, pc: int, reads: int, pops: int) -> Copy:
    """Describe the instruction, which looks at so many values of the stack, and replaces so many."""
    step, code = listing.instructions[pc], listing.code
    raw, is_method = step.raw[-1], step.name == "load_special"
    outputs = pops + listing.instructions[pc + 1].depth - step.depth
    names = code.co_names if raw.op in opcode.hasname else ()
    instruction = code.co_code[2 * raw.start : 2 * raw.end]
    return Copy(instruction, names, reads + is_method, 1 if is_method else outputs, reads - pops, is_method)


def with_copy(code: CodeType, copy: Copy) -> CodeType:
    """Put the copy in the place of the placeholder. The inputs are the first parameters, and the code names nothing.

    The function returns the only output, or else a tuple of them.
    """
    parts = [encoded("POP_TOP")]
    parts += [encoded("LOAD_FAST", index) + encoded("DELETE_FAST", index) for index in range(copy.inputs)]
    parts.append(copy.instruction)
    if copy.is_method:
        parts += [encoded("SWAP", 2), encoded("CALL", 1)]
    if copy.outputs != 1:
        parts.append(encoded("BUILD_TUPLE", copy.outputs))
    parts += [encoded("SWAP", 2), encoded("POP_TOP")] * copy.kept
    body, placeholder = b"".join(parts), encoded("UNARY_INVERT") * _ROOM
    assert len(body) <= len(placeholder) and placeholder in code.co_code and not code.co_names
    return code.replace(
        co_code=code.co_code.replace(placeholder, body + encoded("NOP") * (_ROOM - len(body) // 2)),
        co_names=copy.names,
        co_stacksize=code.co_stacksize + copy.inputs + copy.outputs + 1,
    )
