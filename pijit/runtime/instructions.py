"""Hidden functions that each do the work of one instruction, for the call outs that no builtin stands for.

They are run by CPython, so their errors are the instruction's own.
"""

from collections.abc import Callable
from typing import Any

from pijit.cpython import frames, layout
from pijit.cpython.host import hidden
from pijit.cpython.memory import WORDS
from pijit.cpython.originals import builtins, functools
from pijit.cpython.semantics import HIDDEN_FRAMES_LEND_NAMES

_NAMES = {"getattr": builtins.getattr, "super": builtins.super, "WORDS": WORDS, "find": frames.current_frame_index}
_PLAINLY = "def instruction({parameters}):\n {body}"
_AS_THE_CALLER = f"""
def instruction({{parameters}}):
 current = find(); own = WORDS[current]
 try:
  WORDS[current] = WORDS[(own + {layout.FRAME_PREVIOUS}) >> 3]; {{body}}
 finally:
  WORDS[current] = own
"""


def _compiled(parameters: str, body: str) -> Callable[..., Any]:
    """Make a function whose callees find the program's frame to be the innermost one."""
    namespace: dict[str, Any] = {**_NAMES}
    template = _AS_THE_CALLER if HIDDEN_FRAMES_LEND_NAMES else _PLAINLY
    builtins.exec(template.format(parameters=parameters, body=body), namespace)
    function: Callable[..., Any] = namespace["instruction"]
    return hidden(function)


@functools.cache
def unpacker(before: int, after: int | None = None) -> Callable[..., Any]:
    """Return a function that unpacks its argument into a tuple.

    With `after`, the targets have a starred one among them.
    """
    starred = [] if after is None else ["*rest", *(f"z{n}" for n in range(after))]
    targets = "".join(f"{name}, " for name in (*(f"a{n}" for n in range(before)), *starred))
    return _compiled("items", f"[{targets}] = items; return ({targets})")


@functools.cache
def formatter(conversion: int, has_spec: bool) -> Callable[..., Any]:
    field = f"value!{'sra'[conversion - 1]}" + ":{spec}" * has_spec
    return _compiled("value, spec=None", f"return f'{{{field}}}'")


throwers = {1: _compiled("error", "raise error"), 2: _compiled("error, cause", "raise error from cause")}
listed = _compiled("items", "return [*items]")
call_starred = _compiled(
    "function, args, named", "return function(*args) if named is None else function(*args, **named)"
)
super_attribute = _compiled("start, instance, name", "return getattr(super(start, instance), name)")
