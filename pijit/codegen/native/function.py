"""LLVM IR as text: one function's blocks, and the declarations that a module collects."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pijit.codegen.native.symbols import OBJECT_NAMES
from pijit.cpython.originals import struct
from pijit.platform import processor

ALIASES = ("count", "fixed", "number", "size", "item", "field", "buffer", "table", "state")
_SIGN = 1 << 63
_METADATA = "\n".join(
    [
        '!0 = !{!"branch_weights", i32 2000, i32 1}',
        '!1 = !{!"branch_weights", i32 1, i32 2000}',
        "!2 = !{}",
        '!3 = !{!"heap"}',
        *(
            f'!{10 + 2 * n} = !{{!"{name}", !3}}\n!{11 + 2 * n} = !{{!{10 + 2 * n}, !{10 + 2 * n}, i64 0}}'
            for n, name in enumerate(ALIASES)
        ),
    ]
)


class Value:
    """A run-time value. Anything else that the lowering language handles is a compile-time constant."""

    __slots__ = ("expected", "text", "type")

    def __init__(self, type: str, text: str, expected: bool | None = None) -> None:
        self.type, self.text, self.expected = type, text, expected  # the last is what a flag nearly always is

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def constant_data(name: str, words: Sequence[int]) -> str:
    listed = ", ".join(f"i64 {int(word)}" for word in words)
    return f"{name} = private constant [{len(words)} x i64] [{listed}]"


@dataclass(frozen=True)
class Data:
    """An address in constant data. What is loaded from it is known while expanding."""

    name: str
    words: tuple[int, ...]
    offset: int = 0

    @classmethod
    def define(cls, module: "Module", name: str, words: tuple[int, ...]) -> "Data":
        module.parts.append(constant_data(name, words))
        return cls(name, words)

    def __add__(self, offset: int) -> "Data":
        return Data(self.name, self.words, self.offset + offset)

    @property
    def word(self) -> int:
        return int(self.words[self.offset >> 3])


def as_value(value: Any, type: str | None = None) -> Value:
    if isinstance(value, Value):
        return value
    if value.__class__ is Data:
        return Value("i64", f"ptrtoint (ptr getelementptr (i8, ptr {value.name}, i64 {value.offset}) to i64)")
    if value.__class__ is int and type != "double" and -_SIGN <= value < _SIGN:
        return Value(type or "i64", str(value))
    type = type or ("i1" if isinstance(value, bool) else "double" if isinstance(value, float) else "i64")
    if type == "double":
        return Value(type, "0x" + struct.pack(">d", value).hex())
    return Value(type, str((int(value) + _SIGN) % (2 * _SIGN) - _SIGN))


@dataclass
class Module:
    parts: list[str] = field(default_factory=list)
    declarations: dict[str, str] = field(default_factory=dict)
    imports: dict[str, Any] = field(default_factory=dict)  # the shared functions that it calls

    def text(self) -> str:
        return "\n".join((*self.declarations.values(), *self.parts, _METADATA))


class Function:
    def __init__(self, module: Module, unrolls: bool = False) -> None:
        self.module, self.unrolls = module, unrolls  # a `while`, for as long as its test is known
        self.lines: list[str] = ["entry:"]
        self.label: str | None = "entry"  # None where the code cannot be reached
        self._count = 0

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def value(self, type: str, instruction: str) -> Value:
        self._count += 1
        name = f"%v{self._count}"
        self.lines.append(f"{name} = {instruction}")
        return Value(type, name)

    def start(self, label: str) -> None:
        self.lines.append(label + ":")
        self.label = label

    def end(self, instruction: str) -> str:
        label, self.label = self.label, None
        assert label is not None
        self.lines.append(instruction)
        return label

    def jump(self, label: str) -> str:
        return self.end(f"br label %{label}")

    def branch(self, condition: Value, yes: str, no: str, likely: bool | None = None) -> str:
        likely = condition.expected if likely is None else likely
        weights = "" if likely is None else f", !prof !{0 if likely else 1}"
        return self.end(f"br {condition}, label %{yes}, label %{no}{weights}")

    def phi(self, incoming: list[tuple[str, Any]]) -> Any:
        """The merge of one variable; tuples merge item by item."""
        first = incoming[0][1]
        if len(incoming) == 2 and incoming[1][1] is first:
            return first
        if all(value is first or (type(value) is type(first) is int and value == first) for _, value in incoming):
            return first
        if isinstance(first, tuple):
            return tuple(self.phi([(label, value[n]) for label, value in incoming]) for n in range(len(first)))
        kind = next((value.type for _, value in incoming if isinstance(value, Value)), as_value(first).type)
        return self.value(
            kind, f"phi {kind} " + ", ".join(f"[{as_value(value, kind).text}, %{label}]" for label, value in incoming)
        )

    def call(self, name: str, result: str, args: list[Value], attributes: str = "nounwind") -> Any:
        signature = f'{result} @"{name}"({", ".join(arg.type for arg in args)})'
        self.module.declarations.setdefault(name, f"declare {signature} {attributes}")
        instruction = f'call {result} @"{name}"({", ".join(map(str, args))})'
        return self.lines.append(instruction) if result == "void" else self.value(result, instruction)

    def symbol(self, name: str) -> Value:
        self.module.declarations.setdefault(name, f'@"{name}" = {processor.IMPORTED} global i8')
        return Value("i64", f'ptrtoint (ptr @"{name}" to i64)')

    def fail_unless(self, condition: Any) -> None:
        raise NotImplementedError("a shared function cannot exit")

    def address_of(self, value: object) -> Any:
        """The address of an object that lives as long as the process."""
        return self.symbol(OBJECT_NAMES[id(sys.intern(value) if type(value) is str else value)])

    def finish(self, header: str) -> None:
        self.module.parts.append(header + processor.FUNCTION_ATTRIBUTES + " {\n" + "\n".join(self.lines) + "\n}")
