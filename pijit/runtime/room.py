"""Says whether the compiler has room. Short of it, LLVM ends the process and does not raise."""

from pijit.cpython import memory
from pijit.platform import address_space, machine

_STACK_BYTES, _LLVM_STACK_BYTES = 50_000, 200_000
_WORKING_BYTES, _LLVM_BYTES = 16 << 20, 256 << 20


def shortage(natively: bool) -> str | None:
    """Say what there is too little of, if anything."""
    stack_bytes, heap_bytes = (_LLVM_STACK_BYTES, _LLVM_BYTES) if natively else (_STACK_BYTES, _WORKING_BYTES)
    if not machine.is_supported():
        return None
    if not address_space.can_allocate(heap_bytes):
        return f"the process may have less than {heap_bytes >> 20} MiB more of memory"
    if memory.stack_pointer() - address_space.stack_end() < stack_bytes:
        return f"a thread has less than {stack_bytes // 1000} KB of stack left"
    return None
