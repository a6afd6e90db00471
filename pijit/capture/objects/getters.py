"""The attributes of C classes that can be read without running user code."""

import contextlib
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython import layout, memory
from pijit.graph import ops
from pijit.graph.nodes import Value, ValueNode

# A member is a plain load, in any class. A getter may do anything, so the harmless ones are listed here, under the
# names that C gives their classes. Each row has an example of the result, which a member may have too.
_ROWS: list[tuple[str, str, object]] = [
    ("int", "real imag numerator denominator", 0),
    ("float", "real imag", 0.0),
    ("type", "__name__ __qualname__", ""),
    ("function", "__name__ __qualname__", ""),
    ("builtin_function_or_method", "__name__", ""),
    ("collections.deque", "maxlen", 0),
    ("array.array", "itemsize", 0),
    ("array.array", "typecode", ""),
    ("datetime.date", "year month day", 0),
    ("datetime.datetime", "hour minute second microsecond fold", 0),
    ("datetime.datetime", "tzinfo", None),
    ("datetime.time", "hour minute second microsecond fold", 0),
    ("datetime.time", "tzinfo", None),
    ("datetime.timedelta", "days seconds microseconds", 0),
    ("pandas._libs.internals.Block", "values", None),
    ("re.Match", "lastindex", 0),
    ("re.Match", "lastgroup string", ""),
]
_EXAMPLES = {(cls, name): example for cls, names, example in _ROWS for name in names.split()}


def _key(descriptor: Any) -> tuple[str, str]:
    return memory.c_name_of(descriptor.__objclass__), descriptor.__name__


def is_harmless(cx: Interpreter, descriptor: object) -> bool:
    """Whether `read` may be used for it."""
    if cx.failed(ops.DESCRIPTOR_GET):
        return False
    if type(descriptor) is MemberDescriptorType:
        definition = memory.field(descriptor, layout.MEMBER_DEFINITION)
        return not memory.INTS[(definition + layout.MEMBER_FLAGS) >> 2] & layout.MEMBER_IS_AUDITED
    if type(descriptor) is not GetSetDescriptorType:
        return False
    return _key(descriptor) in _EXAMPLES  # Python's classes have only `__dict__` and `__weakref__`, whatever their name


def read(cx: Interpreter, owner: Value, descriptor: Any) -> ValueNode:
    node = cx.real(owner)
    value = cx.emit(ops.DESCRIPTOR_GET, node, attr=descriptor)
    examples = []
    for example in cx.hints.of(node):
        if memory.inherits(type(example), descriptor.__objclass__):
            with contextlib.suppress(AttributeError, ValueError):  # it is empty, or its text is not UTF-8
                examples.append(descriptor.__get__(example))
    if not examples and _key(descriptor) in _EXAMPLES:
        examples.append(_EXAMPLES[_key(descriptor)])
    cx.hints.set(value, examples)
    return value
