"""Reads the object files that LLVM makes for Linux."""

from typing import NamedTuple

from pijit.codegen.native.object_files import ObjectFile, Section, Symbol
from pijit.cpython.originals import struct

MAGIC = b"\x7fELF"
_SYMBOLS, _RELOCATIONS, _ZEROS = 2, 4, 8  # sorts of section
_IS_ALLOCATED, _IS_GLOBAL = 2, 1


class _Header(NamedTuple):
    name: int
    sort: int
    flags: int
    address: int
    start: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def read(data: bytes) -> ObjectFile:
    def contents(header: _Header) -> bytes:
        return data[header.start : header.start + header.size]

    first, count = struct.unpack_from("<40xQ12xH", data)
    headers = [_Header(*row) for row in struct.iter_unpack("<IIQQQQIIQQ", data[first : first + 64 * count])]
    table = next(header for header in headers if header.sort == _SYMBOLS)
    text = contents(headers[table.link])
    symbols = [
        Symbol(text[name : text.index(0, name)].decode(), info >> 4 == _IS_GLOBAL, home, value)
        for name, info, home, value in struct.iter_unpack("<IBxHQ8x", contents(table))
    ]
    sections = {
        number: Section(None if header.sort == _ZEROS else contents(header), header.size, header.alignment)
        for number, header in enumerate(headers)
        if header.flags & _IS_ALLOCATED
    }
    relocations = [
        (header.info, offset, sort, symbols[symbol], addend)
        for header in headers
        if header.sort == _RELOCATIONS and header.info in sections
        for offset, sort, symbol, addend in struct.iter_unpack("<QIIq", contents(header))
    ]
    return ObjectFile(sections, symbols, relocations)
