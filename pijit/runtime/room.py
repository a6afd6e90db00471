"""Says whether the compiler has room. Short of it, LLVM ends the process and does not raise."""

from pijit.cpython import memory
from pijit.platform import address_space, machine

_STACK_BYTES, _LLVM_STACK_BYTES = 50_000, 200_000
_WORKING_BYTES, _LLVM_BYTES = 16 << 20, 256 << 20


def _has(stack_bytes: int, heap_bytes: int) -> bool:
    if not machine.is_supported():
        return True
    return address_space.can_allocate(heap_bytes) and memory.stack_pointer() - address_space.stack_end() >= stack_bytes


def to_compile(natively: bool) -> bool:
    return _has(_LLVM_STACK_BYTES, _LLVM_BYTES) if natively else _has(_STACK_BYTES, _WORKING_BYTES)
