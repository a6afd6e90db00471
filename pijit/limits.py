"""How much the compiler takes on. Past any of these a function runs plainly; `docs/limits.md` lists them."""

from enum import Enum
from types import CodeType

from pijit.cpython.host import rough_size
from pijit.reasons import Fallback, Reason


class Limit(Enum):
    FUNCTION = 50_000, "instructions in one function"
    GRAPH = 12_000, "operations in one graph"
    PROGRAM = 20_000, "operations, with those of the functions that it calls"
    WALK = 100_000, "instructions walked"
    STATE = 500_000, "variables recorded for exits"
    MEMORY = 1_000_000, "facts held for unfinished paths"
    NESTING = 100, "new objects inside one another"
    ARGUMENTS = 96, "arguments to one C function"
    EXIT = 8192, "values at one exit"
    MACHINE_CODE = 400_000, "lines of LLVM IR"
    SECONDS = 20, "seconds of capture"

    def __init__(self, most: int, what: str) -> None:
        self.most, self.what = most, what

    @property
    def fallback(self) -> Fallback:
        return Fallback(Reason.TOO_LARGE, f"{self.most:,} {self.what}")

    def check(self, amount: float) -> None:
        if amount > self.most:
            raise TooLarge(self.fallback)


class TooLarge(Exception):
    def __init__(self, fallback: Fallback) -> None:
        self.fallback = fallback


class TooDear(Exception):
    """Capture has gone on for longer than the budget allows as yet."""


def is_too_long(code: CodeType) -> bool:
    return len(code.co_code) > 2 * Limit.FUNCTION.most and rough_size(code)[0] > Limit.FUNCTION.most
