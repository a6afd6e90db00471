"""One random number from one of NumPy's generators."""

from typing import Any

from pijit.arrays import abi, generators
from pijit.arrays.originals import np
from pijit.arrays.steps import CALL_WORK
from pijit.codegen.native import offsets, operands
from pijit.codegen.native.language import primitive
from pijit.codegen.native.lowering import context, sharing
from pijit.codegen.native.lowering.arrays import array_call
from pijit.codegen.native.lowering.references import decref_harmless
from pijit.codegen.native.lowering.values import unbox
from pijit.codegen.native.primitives import Operand, ask, c, call_at, require, unlikely, word
from pijit.graph.kinds import BIG, FLOAT, INT, SCALARS, Kind

_WORK = 60  # what the method costs, in instructions
_exported = primitive(lambda out, name: out.symbol(f"numpy.{name}"))
_boxed = primitive(lambda out, box: operands.Operand(BIG, box))


def _by_method(k: generators.Draw, kind: Kind, *args: Operand) -> Any:
    """Draw by calling the generator's method, which takes its lock. Only another thread could hold that."""
    box = array_call(k, *args)
    value = unbox(box, kind)
    decref_harmless(box)
    return value


def array_draw(k: generators.Draw, generator: Operand, *objects: Operand) -> float:
    if unlikely(sharing.has_company_of_program()):
        return _by_method(k, FLOAT, generator, *objects)
    context.add_work(_WORK)
    bits = ask("borrow", generator) + k.offset
    if k.exported:
        return call_at("double", _exported(k.exported), bits)
    return call_at("double", word(bits + abi.BITS_NEXT_DOUBLE, ""), word(bits + abi.BITS_STATE, ""))


def array_draw_integer(k: generators.Draw, generator: Operand, low: Operand, high: Operand, *objects: Operand) -> int:
    """Draw an integer between two bounds, of which the second is the greater."""
    if unlikely(sharing.has_company_of_program()):
        first, last = c.PyLong_FromLong(low.value), c.PyLong_FromLong(high.value)
        require(first and last)
        value = _by_method(
            k, INT if k.is_masked else SCALARS[np.int64], generator, _boxed(first), _boxed(last), *objects
        )
        decref_harmless(first)
        decref_harmless(last)
        return value
    context.add_work(CALL_WORK)
    bits, span, place = (
        ask("borrow", generator) + k.offset,
        high.value - 1 - low.value,
        context.place(offsets.ARGUMENTS),
    )
    call_at("i64", _exported(k.exported), bits, low.value, span, 1, k.is_masked, place)
    return word(place, "")
