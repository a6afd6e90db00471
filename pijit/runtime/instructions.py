"""Hidden functions that each do the work of one instruction, for the call outs that no builtin stands for.

They are run by CPython, so their errors are the instruction's own.
"""

from collections.abc import Callable
from types import FunctionType, MethodType

from pijit.cpython import frames, layout
from pijit.cpython.host import hidden
from pijit.cpython.memory import WORDS
from pijit.cpython.originals import builtins
from pijit.cpython.semantics import HIDDEN_FRAMES_LEND_NAMES
from pijit.cpython.verbatim import PLACEHOLDER, Copy, with_copy
from pijit.platform.light_typing import Any
from pijit.runtime.remaking import remade

_NAMES: dict[str, Any] = {
    "getattr": builtins.getattr,
    "super": builtins.super,
    "WORDS": WORDS,
    "find": frames.current_frame_index,
}
_NAMES["FunctionType"] = FunctionType
_PLAINLY = "def instruction({parameters}):\n {body}"
_AS_THE_CALLER = f"""
def instruction({{parameters}}):
 current = find(); own = WORDS[current]
 try:
  WORDS[current] = WORDS[(own + {layout.FRAME_PREVIOUS}) >> 3]; {{body}}
 finally:
  WORDS[current] = own
"""


def _compiled(parameters: str, body: str, is_for_scope: bool = False) -> Callable[..., Any]:
    """Make a function whose callees find the program's frame to be the innermost one, or one for `in_scope`."""
    namespace: dict[str, Any] = {**_NAMES}
    template = _AS_THE_CALLER if HIDDEN_FRAMES_LEND_NAMES and not is_for_scope else _PLAINLY
    builtins.exec(template.format(parameters=parameters, body=body), namespace)
    function: Callable[..., Any] = namespace["instruction"]
    return hidden(function)


@remade
def unpacker(before: int, after: int | None = None) -> Callable[..., Any]:
    """Return a function that unpacks its argument into a tuple.

    With `after`, the targets have a starred one among them.
    """
    starred = [] if after is None else ["*rest", *(f"z{n}" for n in range(after))]
    targets = "".join(f"{name}, " for name in (*(f"a{n}" for n in range(before)), *starred))
    return _compiled("items", f"[{targets}] = items; return ({targets})")


@remade
def formatter(conversion: int, has_spec: bool) -> Callable[..., Any]:
    field = f"value!{'sra'[conversion - 1]}" + ":{spec}" * has_spec
    return _compiled("value, spec=None", f"return f'{{{field}}}'")


@remade
def verbatim(copy: Copy, is_for_scope: bool) -> Callable[..., Any]:
    parameters = [f"a{n}" for n in range(copy.inputs)] + ["WORDS=WORDS", "find=find"] * (not is_for_scope)
    function = _compiled(", ".join(parameters), f"return {PLACEHOLDER}", is_for_scope)
    function.__code__ = with_copy(function.__code__, copy)
    return function


@remade
def of_global(access: str, name: str) -> Callable[..., Any]:
    statement = {"load": "return name", "store": "name = value", "delete": "del name"}[access]
    function = _compiled("value" * (access == "store"), f"global name; {statement}", is_for_scope=True)
    function.__code__ = function.__code__.replace(co_names=(name,))
    return function


@remade
def thrower(operands: int) -> Callable[..., Any]:
    return _compiled("error, cause", "raise error from cause") if operands == 2 else _compiled("error", "raise error")


def blank_function(module: str) -> FunctionType:
    """Make a function for the frames of a module, which does not keep its globals alive."""
    function = FunctionType((lambda: None).__code__, {})
    function.__module__ = module
    return function


function_in = remade(blank_function)


@hidden
def bind(*found: Any) -> Any:
    """Make one object of a special method, which its owner precedes unless it is bound already."""
    return MethodType(found[1], found[0]) if found[1:] else found[0]


in_scope = _compiled("code, scope, *args", "return FunctionType(code, scope)(*args)")
listed = _compiled("items", "return [*items]")
call_starred = _compiled(
    "function, args, named", "return function(*args) if named is None else function(*args, **named)"
)
super_attribute = _compiled("start, instance, name", "return getattr(super(start, instance), name)")
