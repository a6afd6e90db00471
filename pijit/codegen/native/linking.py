"""Lays out the object file that LLVM has made, so that loading it takes only a copy and a table of addresses."""

import mmap

from pijit.codegen.native import coff, elf
from pijit.codegen.native.images import Image
from pijit.platform import processor


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % max(1, alignment)


def image_of(data: bytes) -> Image:
    sections, symbols, relocations = (elf if data.startswith(elf.MAGIC) else coff).read(data)
    imports = {symbol.name: None for _, _, _, symbol, _ in relocations if not symbol.home}
    numbers = {name: number for number, name in enumerate(imports)}

    code, places = bytearray(), {}
    for index, section in sections.items():
        if section.contents is not None:
            places[index] = _aligned(len(code), section.alignment)
            code += bytes(places[index] - len(code)) + section.contents
    stubs = _aligned(len(code), processor.STUB_BYTES)
    addresses = _aligned(stubs + processor.STUB_BYTES * len(imports), mmap.PAGESIZE)
    code += bytes(stubs - len(code))
    for number in numbers.values():
        processor.add_stub(code, addresses + 8 * number)
    end = addresses + 8 * len(imports)
    for index, section in sections.items():
        if section.contents is None:
            places[index] = _aligned(end, section.alignment)
            end = places[index] + section.size

    for index, offset, sort, (name, _, home, value), addend in relocations:
        if home and sort not in processor.TO_TABLE:
            target = places[home] + value
        elif not home and sort in processor.TO_FUNCTION:
            target = stubs + processor.STUB_BYTES * numbers[name]
        elif not home and sort in processor.TO_TABLE:
            target = addresses + 8 * numbers[name]
        else:
            raise NotImplementedError(f"relocation {sort} for {name}")
        processor.relocate(code, places[index] + offset, sort, target + addend)
    exports = {name: places[home] + value for name, is_global, home, value in symbols if is_global and home}
    return Image(bytes(code), addresses, end, tuple(imports), exports)
