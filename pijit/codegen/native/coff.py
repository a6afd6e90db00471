"""Reads the object files that LLVM makes for Windows."""

from pijit.codegen.native.object_files import ObjectFile, Section, Symbol
from pijit.cpython.originals import struct
from pijit.platform import processor

_HEAD_BYTES, _SECTION_BYTES, _SYMBOL_BYTES, _RELOCATION_BYTES = 20, 40, 18, 10
_ZEROS, _IS_REMOVED, _HAS_MANY_RELOCATIONS = 0x80, 0x800, 1 << 24  # of a section
_UNWINDING = (b".pdata", b".xdata")
_EXTERNAL = 2
_RELATIVE = range(4, 10)  # to the end of the four bytes, and so many more
_SLOT = "__imp_"  # before a name, it means the word that holds the address


def _symbols(data: bytes, first: int, count: int) -> dict[int, Symbol]:
    found, index, text = {}, 0, data[first + _SYMBOL_BYTES * count :]
    while index < count:
        name, value, home, storage, extras = struct.unpack_from("<8sIh2xBB", data, first + _SYMBOL_BYTES * index)
        if not any(name[:4]):
            name = text[(start := int.from_bytes(name[4:], "little")) : text.index(0, start)]
        found[index] = Symbol(name.rstrip(b"\0").decode(), storage == _EXTERNAL, home, value)
        index += 1 + extras
    return found


def read(data: bytes) -> ObjectFile:
    count, *table = struct.unpack_from("<2xH4xII", data)
    symbols, sections, relocations = _symbols(data, *table), {}, []
    headers = struct.iter_unpack("<8s8xIII4xH2xI", data[_HEAD_BYTES : _HEAD_BYTES + _SECTION_BYTES * count])
    for number, (name, size, start, first, rows, flags) in enumerate(headers, 1):
        if flags & _IS_REMOVED or name.startswith(_UNWINDING):
            continue
        contents = None if flags & _ZEROS else data[start : start + size]
        sections[number] = Section(contents, size, 1 << (flags >> 20 & 15) >> 1)
        if flags & _HAS_MANY_RELOCATIONS:
            rows, first = struct.unpack_from("<I", data, first)[0] - 1, first + _RELOCATION_BYTES
        for offset, index, sort in struct.iter_unpack("<IIH", data[first : first + _RELOCATION_BYTES * rows]):
            symbol, addend = symbols[index], struct.unpack_from("<i", data, start + offset)[0] - sort
            if sort not in _RELATIVE:
                raise NotImplementedError(f"relocation {sort} for {symbol.name}")
            sort = processor.RELATIVE_TO_TABLE if symbol.name.startswith(_SLOT) else processor.RELATIVE_CALL
            relocations.append((number, offset, sort, symbol._replace(name=symbol.name.removeprefix(_SLOT)), addend))
    return ObjectFile(sections, [symbol for symbol in symbols.values() if symbol.home in sections], relocations)
