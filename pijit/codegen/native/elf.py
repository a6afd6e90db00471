"""Lays out the object file that LLVM has made, so that loading it takes only a copy and a table of addresses."""

import mmap
from typing import NamedTuple

from pijit.codegen.native.images import Image
from pijit.cpython.originals import struct

_SYMBOLS, _RELOCATIONS, _ZEROS = 2, 4, 8  # sorts of section
_IS_ALLOCATED, _IS_GLOBAL = 2, 1
# The relocations of x86-64 that position-independent code in the small model has.
_RELATIVE, _TO_FUNCTION, _TO_TABLE = 2, 4, (9, 41, 42)
_JUMP_BY_TABLE, _STUB_BYTES = b"\xff\x25", 8


class _Section(NamedTuple):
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


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % max(1, alignment)


def image_of(data: bytes) -> Image:
    def contents(section: _Section) -> bytes:
        return data[section.start : section.start + section.size]

    first, count = struct.unpack_from("<40xQ12xH", data)
    sections = [_Section(*row) for row in struct.iter_unpack("<IIQQQQIIQQ", data[first : first + 64 * count])]
    table = next(section for section in sections if section.sort == _SYMBOLS)
    text = contents(sections[table.link])
    symbols = [
        (text[name : text.index(0, name)].decode(), info >> 4, home, value)
        for name, info, home, value in struct.iter_unpack("<IBxHQ8x", contents(table))
    ]
    imports = {name: None for name, _, home, _ in symbols if name and not home}
    numbers = {name: number for number, name in enumerate(imports)}

    code, places = bytearray(), {}
    allocated = [(index, section) for index, section in enumerate(sections) if section.flags & _IS_ALLOCATED]
    for index, section in allocated:
        if section.sort != _ZEROS:
            places[index] = _aligned(len(code), section.alignment)
            code += bytes(places[index] - len(code)) + contents(section)
    stubs = _aligned(len(code), _STUB_BYTES)
    addresses = _aligned(stubs + _STUB_BYTES * len(imports), mmap.PAGESIZE)
    code += bytes(stubs - len(code))
    for number in numbers.values():
        code += _JUMP_BY_TABLE + struct.pack("<i2x", addresses + 8 * number - len(code) - 6)
    end = addresses + 8 * len(imports)
    for index, section in allocated:
        if section.sort == _ZEROS:
            places[index] = _aligned(end, section.alignment)
            end = places[index] + section.size

    for section in sections:
        if section.sort == _RELOCATIONS and section.info in places:
            for offset, sort, symbol, addend in struct.iter_unpack("<QIIq", contents(section)):
                name, _, home, value = symbols[symbol]
                if home and sort in (_RELATIVE, _TO_FUNCTION):
                    target = places[home] + value
                elif not home and sort == _TO_FUNCTION:
                    target = stubs + _STUB_BYTES * numbers[name]
                elif sort in _TO_TABLE and not home:
                    target = addresses + 8 * numbers[name]
                else:
                    raise NotImplementedError(f"relocation {sort} for {name}")
                place = places[section.info] + offset
                struct.pack_into("<i", code, place, target + addend - place)
    exports = {name: places[home] + value for name, binding, home, value in symbols if binding == _IS_GLOBAL and home}
    return Image(bytes(code), addresses, end, tuple(imports), exports)
