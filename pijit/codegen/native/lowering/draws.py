"""One random float from one of NumPy's generators."""

from pijit.arrays import abi, generators
from pijit.codegen.native.language import primitive
from pijit.codegen.native.lowering import context, sharing
from pijit.codegen.native.lowering.arrays import array_call
from pijit.codegen.native.lowering.references import decref_harmless
from pijit.codegen.native.lowering.values import unbox
from pijit.codegen.native.primitives import Operand, ask, call_at, unlikely, word
from pijit.graph.kinds import FLOAT

_WORK = 60  # what the method costs, in instructions
_normal = primitive(lambda out, address: out.symbol("numpy.random_standard_normal", address))


def array_draw(k: generators.Draw, generator: Operand, *objects: Operand) -> float:
    """Only another thread could hold the generator's lock."""
    if unlikely(sharing.has_company()):
        box = array_call(k, generator, *objects)
        value = unbox(box, FLOAT)
        decref_harmless(box)
        return value
    context.add_work(_WORK)
    bits = ask("borrow", generator) + k.offset
    if k.normal:
        return call_at("double", _normal(k.normal), bits)
    return call_at("double", word(bits + abi.BITS_NEXT_DOUBLE, ""), word(bits + abi.BITS_STATE, ""))
