"""What the readers of LLVM's object files give."""

from typing import NamedTuple


class Section(NamedTuple):
    contents: bytes | None  # None for zeros
    size: int
    alignment: int


class Symbol(NamedTuple):
    name: str
    is_global: bool
    home: int  # the number of its section; 0 for an import
    value: int


class ObjectFile(NamedTuple):
    sections: dict[int, Section]  # those that are loaded, by their numbers
    symbols: list[Symbol]
    relocations: list[tuple[int, int, int, Symbol, int]]  # a section and an offset, ELF's sort, the target, an addend
