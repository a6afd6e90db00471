"""What the engine needs to know of a captured program, whether or not code is made of it."""

from collections.abc import Sequence
from types import FunctionType

from pijit.cpython.listing import Listing
from pijit.platform.light_typing import NamedTuple
from pijit.reasons import Fallback
from pijit.strategy.facts import Outline


class Findings(NamedTuple):
    outline: Outline
    notes: list[tuple[Listing, int, Fallback]]  # what is left to CPython, and why
    apart: list[tuple[FunctionType, int]]  # the callees that have regions of their own, with the work seen in them
    called_by_c: Sequence[FunctionType]
    breaks: list[int]  # the instructions of its own frame at which it ends as planned
