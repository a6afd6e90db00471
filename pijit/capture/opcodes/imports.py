"""`import name` in a function, of a module that is already there."""

import sys
from types import BuiltinFunctionType, ModuleType

from pijit.capture.objects import tables
from pijit.capture.opcodes import variables
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Opaque
from pijit.cpython import memory
from pijit.cpython.listing import OPTIMIZED
from pijit.graph import kinds, ops


def _is_usual(hook: object) -> bool:
    return type(hook) is BuiltinFunctionType and hook.__name__ == "__import__"


def _is_complete(module: object) -> bool:
    """Whether the module's import has finished. If not, CPython waits for the thread that is importing it."""
    spec = vars(module).get("__spec__") if type(module) is ModuleType else None
    return type(spec) is type(sys.__spec__) and vars(spec).get("_initializing", False) is False


@instruction
def import_name(cx: Interpreter, name: str) -> None:
    level, names = cx.stack[-2:]
    module, origin = sys.modules.get(name), variables.entry(cx, cx.frame.scope, "builtin", "__import__")
    is_simple = level is cx.const(0) and names is cx.none and "." not in name and _is_complete(module)
    if not (is_simple and cx.frame.listing.code.co_flags & OPTIMIZED and type(origin.namespace()) is dict):
        raise Opaque(f"importing {name}")
    if origin.read() is memory.MISSING or not _is_usual(variables.read_entry(cx, origin).attr):
        raise Opaque("importing with another __import__")
    found, kind = tables.find_plainly(cx, cx.const(sys.modules), cx.const(name)), kinds.kind_of(module)
    cx.guard(found[1])
    cx.emit(ops.GUARD_KIND, cx.real(found[0]), attr=kind, kind=kind)
    cx.finish(cx.const(module), 2)
