"""Keeps the IR of a lowering that a unit uses again and again, since filling in names is much faster than expanding.

An expansion depends only on its constants, on the types of its run-time values, and on what it asks the unit. So it is
recorded once with blanks for the names. The calls of `require` and `address` are holes, which the unit fills each time.
A lowering that needs the unit for anything else, apart from a `fact`, is expanded every time.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pijit.codegen.native import language
from pijit.codegen.native.function import Function, Module, Value

F = TypeVar("F", bound=Callable[..., Any])
Question = tuple[str, tuple[Any, ...]]  # a fact's name and arguments

_USES_BEFORE_RECORDING = 2
# Braces are part of IR, so others stand for them until those have been escaped.
_OPEN, _CLOSE = "\x02", "\x03"
_TO_FORMAT = str.maketrans({"{": "{{", "}": "}}", _OPEN: "{", _CLOSE: "}"})


def fact(method: F) -> F:
    """Mark a unit's method that changes nothing, and whose answer is a number or flag that no template can change."""
    method.is_fact = True  # type: ignore[attr-defined]
    return method


class WithValue:
    """An argument that wraps a value. These three attributes are all that a template knows of it."""

    kind: Any
    value: Any
    is_const: bool


class _NotReusable(Exception):
    pass


class _WithBlank(WithValue):
    def __init__(self, kind: Any, value: Any, is_const: bool) -> None:
        self.kind, self.value, self.is_const = kind, value, is_const

    def __getattr__(self, name: str) -> Any:
        raise _NotReusable


def _is_compared_by_value(cls: type) -> bool:
    return cls is int or cls is str or cls is float or issubclass(cls, tuple)


def _describe(args: Any, key: list[Any], texts: list[str]) -> None:
    """Put all that decides the IR into `key`, and the run-time values into `texts`. No user code runs."""
    for arg in args:
        cls = type(arg)
        if cls is Value:
            key.append((arg.type, arg.expected))
            texts.append(arg.text)
        elif cls is int or cls is str:
            key.append(arg)
        elif cls is float:
            key.append(("real", arg.hex()) if arg == arg else ("object", id(arg)))
        elif issubclass(cls, WithValue):
            key.append(("operand", id(arg.kind), arg.is_const))
            _describe((arg.value,), key, texts)
        elif issubclass(cls, tuple):
            key.append(("tuple", id(cls), tuple.__len__(arg)))
            _describe(tuple.__iter__(arg), key, texts)
        else:
            key.append(("object", id(arg)))


def _with_blanks(arg: Any, blanks: Iterator[str]) -> Any:
    """Copy an argument, with a blank for each text that `_describe` finds."""
    cls = type(arg)
    if cls is Value:
        return Value(arg.type, next(blanks), arg.expected)
    if issubclass(cls, WithValue):
        return _WithBlank(arg.kind, _with_blanks(arg.value, blanks), arg.is_const)
    if issubclass(cls, tuple):
        items = [(item, _with_blanks(item, blanks)) for item in tuple.__iter__(arg)]
        return arg if all(old is new for old, new in items) else tuple.__new__(cls, [new for _, new in items])
    return arg


def _pattern_of(value: Any) -> Any:
    """Turn a recorded result into one whose texts are formats."""
    cls = type(value)
    if cls is Value:
        return Value(value.type, value.text.translate(_TO_FORMAT), value.expected)
    if cls is tuple:
        return tuple(map(_pattern_of, value))
    if value is None or cls is bool or cls is int or cls is float:
        return value
    raise _NotReusable


def _filled(pattern: Any, texts: list[Any]) -> Any:
    if type(pattern) is Value:
        return Value(pattern.type, pattern.text.format(*texts), pattern.expected)
    return tuple([_filled(item, texts) for item in pattern]) if type(pattern) is tuple else pattern


class _Template:
    """Its blanks are a fresh name, the label at its start, the run-time arguments, and the answer of each hole."""

    def __init__(self) -> None:
        self.facts: dict[Question, Any] = {}
        self.pieces: list[tuple[str, str | None, str, Any]] = []  # IR, the label at its end, a hole and its argument
        self.result: Any = None

    def write(self, out: Function, texts: list[Any]) -> Any:
        texts[0] = out.name()
        for lines, label, hole, argument in self.pieces:
            if lines:
                out.lines.append(lines.format(*texts))
            out.label = label and label.format(*texts)
            if hole == "require":
                out.fail_unless(_filled(argument, texts))
                texts.append(out.label)
            elif hole == "address":
                texts.append(out.address_of(argument).text)
        return _filled(self.result, texts)


class _Uses:
    """What is known of one lowering with arguments of one description."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.args = args  # the key has their ids
        self.count, self.is_reusable = 0, True
        self.templates: list[_Template] = []  # for different facts


class Reusing(Function):
    """A function that writes lowerings from templates where it can."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._uses: dict[tuple[Any, ...], _Uses] = {}

    def expand(self, function: Any, args: tuple[Any, ...]) -> Any:
        key: list[Any] = [function]
        texts: list[Any] = ["", self.label]
        _describe(args, key, texts)
        uses = self._uses.get(whole := tuple(key)) or self._uses.setdefault(whole, _Uses(args))
        if self.label is not None:
            for template in uses.templates:
                if not template.facts or all(self._answer(asked) == known for asked, known in template.facts.items()):
                    return template.write(self, texts)
            uses.count += 1
            if uses.is_reusable and uses.count > _USES_BEFORE_RECORDING:
                try:
                    uses.templates.append(_Recorder(self).record(function, args))
                except _NotReusable:
                    uses.is_reusable = False
                else:
                    return uses.templates[-1].write(self, texts)
        return language.expand(self, function, args)

    def phi(self, incoming: list[tuple[str, Any]]) -> Any:
        """Merge values by their texts, since a template that passes an argument on gives a copy of it."""
        first = incoming[0][1]
        if type(first) is Value and all(type(value) is Value and value.text == first.text for _, value in incoming):
            return first
        return super().phi(incoming)

    def _answer(self, question: Question) -> Any:
        return getattr(self, question[0])(*question[1])


class _Recorder(Function):
    """Stands for the unit while a template is made."""

    def __init__(self, unit: Reusing) -> None:
        super().__init__(unit.module)
        self._unit, self._template, self._blank_count = unit, _Template(), 0
        self._prefix, self.label, self.lines = self._blank(), self._blank(), []
        self._ended: list[str] = []  # the lines of the pieces so far

    def record(self, function: Any, args: tuple[Any, ...]) -> _Template:
        result = language.expand(self, function, _with_blanks(args, iter(self._blank, None)))
        self._template.result = _pattern_of(result)
        self._end_piece("", None)
        if self.lines != self._ended:  # a loop with a hole has completed its phis, with blanks that are filled too late
            raise _NotReusable
        return self._template

    def _blank(self) -> str:
        self._blank_count += 1
        return f"{_OPEN}{self._blank_count - 1}{_CLOSE}"

    def _end_piece(self, hole: str, argument: Any) -> None:
        lines, label = self.lines[len(self._ended) :], self.label and self.label.translate(_TO_FORMAT)
        self._template.pieces.append(("\n".join(lines).translate(_TO_FORMAT), label, hole, argument))
        self._ended += lines

    def name(self) -> str:
        return f"{self._prefix}.{super().name()[1:]}"

    def value(self, type: str, instruction: str) -> Value:
        name = f"%{self.name()}"
        self.lines.append(f"{name} = {instruction}")
        return Value(type, name)

    def fail_unless(self, condition: Any) -> None:
        self._end_piece("require", _pattern_of(condition))
        self.label = self._blank()

    def address_of(self, value: object) -> Value:
        if _is_compared_by_value(type(value)):  # the next use may have an equal one at another address
            raise _NotReusable
        self._end_piece("address", value)
        return Value("i64", self._blank())

    def __getattr__(self, name: str) -> Any:
        if name == "expand":
            raise AttributeError(name)
        if not hasattr(getattr(self._unit, name), "is_fact"):
            raise _NotReusable
        return lambda *args: self._template.facts.setdefault((name, args), getattr(self._unit, name)(*args))
