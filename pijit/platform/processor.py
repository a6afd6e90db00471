"""What LLVM is to make code for, and how that code is linked.

macOS gets the code that Linux gets. On x86-64 their conventions are the same. On Arm, Apple's differs in that it keeps
`x18` for itself, wants frame pointers, and puts variadic arguments, and those after the eighth, on the stack in ways of
its own. So all code for Arm leaves `x18` alone and has frame pointers, and no call passes such arguments.
"""

from pijit.platform import IS_WINDOWS
from pijit.platform.machine import ARM, PROCESSOR

IS_ARM = PROCESSOR == ARM
TRIPLE = f"{PROCESSOR}-pc-windows-msvc" if IS_WINDOWS else f"{PROCESSOR}-unknown-linux-gnu"
# The processor's name and features. Every 64-bit Arm has all that is used; elsewhere LLVM is asked for the host's.
BASELINE = ("generic", "+neon,+reserve-x18") if IS_ARM else None
FUNCTION_ATTRIBUTES = ' "frame-pointer"="non-leaf"' * IS_ARM
IMPORTED = "external dllimport" if IS_WINDOWS else "external"  # data, which is reached through a table
# An instruction that divides two words by one, if there is any, with its constraints.
WIDE_DIVISION = None if IS_ARM else '"divq $4", "={ax},={dx},0,1,r,~{flags}"'

# Relocations, by their numbers in ELF. Position-independent code in the small model has no others.
RELATIVE_CALL, RELATIVE_TO_TABLE = 4, 9  # of x86-64
_RELATIVE = (261,) if IS_ARM else (2, RELATIVE_CALL, RELATIVE_TO_TABLE, 41, 42)
_BRANCHES, _PAGES = (282, 283), (275, 311)
_IN_PAGE = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, 312: 3}  # with the bits by which each is scaled
TO_FUNCTION = _BRANCHES if IS_ARM else (RELATIVE_CALL,)
TO_TABLE = (311, 312) if IS_ARM else (RELATIVE_TO_TABLE, 41, 42)
STUB_BYTES = 16 if IS_ARM else 8


def relocate(code: bytearray, place: int, sort: int, target: int) -> None:
    """Make the instruction at one offset refer to another. The code will start at a page."""
    if sort in _RELATIVE:
        code[place : place + 4] = (target - place).to_bytes(4, "little", signed=True)
        return
    if sort in _BRANCHES:
        bits = (target - place) >> 2 & 0x3FFFFFF
    elif sort in _PAGES:
        pages = (target >> 12) - (place >> 12)
        bits = (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    elif sort in _IN_PAGE:
        bits = (target & 0xFFF) >> _IN_PAGE[sort] << 10
    else:
        raise NotImplementedError(f"relocation {sort}")
    code[place : place + 4] = (int.from_bytes(code[place : place + 4], "little") | bits).to_bytes(4, "little")


def add_stub(code: bytearray, slot: int) -> None:
    """Append a jump to the address that will stand at this offset."""
    start = len(code)
    if IS_ARM:
        code += bytes.fromhex("10000090 100240f9 00021fd6 00000000")  # adrp x16; ldr x16, [x16]; br x16
        relocate(code, start, TO_TABLE[0], slot)
        relocate(code, start + 4, TO_TABLE[1], slot)
    else:
        code += bytes.fromhex("ff25 00000000 0000")  # jmp [rip]
        relocate(code, start + 2, RELATIVE_TO_TABLE, slot - 4)
