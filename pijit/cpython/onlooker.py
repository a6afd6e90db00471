"""Reads what a process is running from a copy of it, through a file of its memory.

The process is neither stopped nor asked for its GIL, so any word may be out of date by the time it is read. A read
that leads nowhere raises one of `TORN`.
"""

import _struct
from collections.abc import Callable, Sequence
from types import CodeType

from pijit.cpython import gil, layout, memory
from pijit.cpython.originals import struct
from pijit.platform.light_typing import NamedTuple
from pijit.platform.unpatched import get_native_id, system

TORN = (OSError, OverflowError, ValueError, IndexError, _struct.error)  # type: ignore[attr-defined]

_MOST_FRAMES, _MOST_SLOTS, _MOST_THREADS, _MOST_BYTES = 250, 16, 200, 1 << 24
_NEWER_THREAD = 0  # in a thread's state
_HOLDER, _LOCKED = -16, -8  # from the GIL's count of switches
_FEW_DIGITS = 3  # of an integer that may fit in 64 bits
_CALLS = ("CALL", "PRECALL_")
_GENERAL_CALLS = "CALL CALL_ADAPTIVE CALL_KW CALL_NON_PY_GENERAL CALL_KW_NON_PY CALL_FUNCTION_EX".split()
# The calls that run no more C than any other instruction.
_LIGHT_CALLS = "_PY PRECALL_ADAPTIVE BOUND_METHOD _LEN _ISINSTANCE _APPEND _TYPE_1 _ENTER_INIT _INTRINSIC".split()
_OPERATORS = tuple("BINARY_ COMPARE_OP CONTAINS_OP STORE_SUBSCR STORE_SLICE UNARY_".split())
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE")
_word = struct.Struct("Q").unpack_from
_int = struct.Struct("i").unpack_from


class Code(NamedTuple):
    file: str
    name: str
    line: int
    positions: Sequence[tuple[int | None, ...]]  # of each unit
    instructions: int  # their address
    stack: int  # its offset in a frame
    stack_size: int


class Frame(NamedTuple):
    code: Code
    unit: int
    address: int


def _offset(start: int, value: int, size: int = 8) -> int:
    """Find where a structure of this process has a value."""
    return next(
        at for at in range(0, 512, size) if int.from_bytes(memory.BYTES[start + at :][:size], "little") == value
    )


def own_thread() -> tuple[int, int]:
    """Give this thread's state, and the offset of the system's number for it."""
    return memory.thread_state(), _offset(memory.thread_state(), get_native_id())


class Onlooker:
    """Make it in the copy, where all that is static has the same address. `main` is the original's `own_thread()`."""

    def __init__(self, file: int, main: tuple[int, int]) -> None:
        import dis

        self._file, (self.main, self._thread_id) = file, main
        self._names: list[str] = vars(dis)["_all_opname"]
        self._codes: dict[tuple[object, ...], Code] = {}
        self._blank = (lambda: None).__code__
        variables = tuple(f"v{n}" for n in range(776))
        probe = self._blank.replace(
            co_varnames=variables, co_nlocals=776, co_cellvars=("cell",), co_stacksize=7654, co_firstlineno=1234567
        ).replace(co_qualname="probe")
        texts = probe.co_filename, probe.co_qualname, probe.co_linetable
        self._words = [_offset(id(probe), id(text)) for text in texts]
        self._ints = [_offset(id(probe), number, 4) for number in (1234567, 777, 7654)]

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= size < _MOST_BYTES:
            raise ValueError(size)
        return system.pread(self._file, size, address)

    def word(self, address: int) -> int:
        return int(_word(self.read(address, 8))[0])

    def holder(self) -> int:
        """Give the thread that has the GIL, or 0."""
        lock = self.read(gil.switch_count_address() + _HOLDER, _LOCKED - _HOLDER + 4)
        return int(_word(lock)[0]) if _int(lock, _LOCKED - _HOLDER)[0] == 1 else 0

    def threads(self) -> list[int]:
        found = [self.main]
        while len(found) < _MOST_THREADS and (newer := self.word(found[-1] + _NEWER_THREAD)):
            found.append(newer)
        return found

    def native_id(self, thread: int) -> int:
        return self.word(thread + self._thread_id)

    def _text(self, address: int) -> str:
        head = self.read(address, layout.STR_ASCII_DATA)
        if _word(head, layout.TYPE)[0] != id(str):
            raise ValueError(address)
        state = head[layout.STR_STATE]
        width = state >> layout.STR_KIND_SHIFT & 7
        start = layout.STR_ASCII_DATA if state & layout.STR_ASCII else layout.STR_COMPACT_DATA
        data = self.read(address + start, width * _word(head, layout.SIZE)[0])
        return "".join([chr(int.from_bytes(data[at : at + width], "little")) for at in range(0, len(data), width)])

    def _code(self, address: int) -> Code:
        """Code is copied when it is first seen, since it may die before the end."""
        head = self.read(address, layout.CODE_INSTRUCTIONS)
        if _word(head, layout.TYPE)[0] != id(CodeType):
            raise ValueError(address)
        file, name, table = (_word(head, at)[0] for at in self._words)
        units = _word(head, layout.SIZE)[0]
        line, variables, stack_size = (_int(head, at)[0] for at in self._ints)
        key = address, file, name, table, units, line
        if key not in self._codes:
            lines = self.read(table + layout.BYTES_DATA, self.word(table + layout.SIZE))
            positions = [*self._blank.replace(co_linetable=lines, co_firstlineno=line).co_positions()]
            instructions, stack = address + layout.CODE_INSTRUCTIONS, layout.FRAME_SLOTS + 8 * variables
            self._codes[key] = Code(
                self._text(file), self._text(name), line, positions, instructions, stack, stack_size
            )
        return self._codes[key]

    def frames(self, thread: int) -> list[Frame]:
        """List the thread's frames, the innermost first."""
        holder = self.word(thread + layout.THREAD_C_FRAME) if layout.THREAD_C_FRAME else thread
        address, heads = self.word(holder + layout.CURRENT_FRAME), list[tuple[int, bytes]]()
        while address and len(heads) < _MOST_FRAMES:  # nothing else is done in between, since they soon change
            heads.append((address, head := self.read(address, layout.FRAME_SLOTS)))
            address = _word(head, layout.FRAME_PREVIOUS)[0]
        real = [(at, head) for at, head in heads if head[layout.FRAME_OWNER] < layout.OWNED_BY_FRAME_OBJECT]
        addresses = [_word(head, layout.FRAME_CODE)[0] & ~1 for _, head in real]
        codes = {address: self._code(address) for address in {*addresses}}
        return [
            Frame(code, max(0, _word(head, layout.FRAME_INSTRUCTION)[0] - code.instructions) // 2, at)
            for (at, head), code in zip(real, map(codes.__getitem__, addresses))
        ]

    def activity(self, frame: Frame) -> tuple[str, str]:
        """Say what the innermost frame does, and on what: "gate", "call out", "C", "ended" or "Python"."""
        before = min(frame.unit, 3)
        ops = self.read(frame.code.instructions + 2 * (frame.unit - before), 2 * (before + 5))[::2]
        names = [self._names[op] for op in ops]
        name = names[before]
        if name == "UNARY_NEGATIVE" and names[before + 1] == "COPY" and "IS_OP" in names[before:]:
            return "gate", ""
        if self._is_pad(names, before):
            return "call out", ""
        if name in _ENDS:
            return "ended", ""
        if name.startswith(_CALLS) and ("NON_PY" in name or not any(part in name for part in _LIGHT_CALLS)):
            makes_instance = name in _GENERAL_CALLS and self._on_stack(frame, self._python_class)
            return "Python" if makes_instance else "C", ""
        subject = self._on_stack(frame, self._foreign) if name.startswith(_OPERATORS) else ""
        is_general = not name.endswith(("_FLOAT", "_JUMP", "_DICT", "_LIST_INT", "_TUPLE_INT", "_UNICODE"))
        return ("C", subject) if subject and is_general else ("Python", "")

    @staticmethod
    def _is_pad(names: list[str], at: int) -> bool:
        """A frame that stands for a call out names the pad's first unit, or the last of the pad before it."""
        pad = ["POP_TOP", "EXTENDED_ARG", "EXTENDED_ARG", "JUMP_BACKWARD_NO_INTERRUPT"]
        plain = [name.removesuffix("_QUICK") for name in names]
        return any(plain[start : start + 4] == pad for start in range(at + 2))

    def _on_stack(self, frame: Frame, name: Callable[[int], str]) -> str:
        """Give the first name that a value on the stack gets. How high the stack is cannot be seen."""
        slots = self.read(frame.address + frame.code.stack, 8 * min(frame.code.stack_size, _MOST_SLOTS))
        for value in memoryview(slots).cast("Q"):
            try:
                if subject := name(value & ~1):
                    return subject
            except TORN:
                continue
        return ""

    def _python_class(self, value: int) -> str:
        is_class = self.word(self.word(value + layout.TYPE) + layout.TYPE_FLAGS) & layout.METACLASS_FLAG
        return "a class" if is_class and not self.word(value + layout.TYPE_FLAGS) & layout.IMMUTABLE_TYPE_FLAG else ""

    def _foreign(self, value: int) -> str:
        """Name a value whose operators are long C code."""
        head = self.read(value, layout.NDARRAY_DTYPE + 8)
        cls, size = map(int, struct.unpack_from("Qq", head, layout.TYPE))
        if cls == id(int):
            return "large integers" * (_FEW_DIGITS < (size >> 3 if layout.INT_HAS_TAG else abs(size)) < _MOST_BYTES)
        name = self._class_name(cls)
        if name == "numpy.ndarray":
            scalar = self.word(_word(head, layout.NDARRAY_DTYPE)[0] + layout.DTYPE_SCALAR_TYPE)
            return f"arrays of {self._class_name(scalar).removeprefix('numpy.')}"
        return name if "." in name and not name.startswith(("numpy._", "numpy.ufunc", "collections.")) else ""

    def _class_name(self, cls: int) -> str:
        """That of an extension's class starts with its module's."""
        if self.word(cls + layout.TYPE) != id(type):
            return ""
        return self.read(self.word(cls + layout.TYPE_NAME), 64).partition(b"\0")[0].decode("ascii")
