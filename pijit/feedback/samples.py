"""Keeps the latest samples of what the program was running, and says what share of its time some code takes."""

from collections.abc import Iterable
from types import CodeType

from pijit.cpython.copies import original_of
from pijit.cpython.host import instruction_at
from pijit.cpython.listing import listing_of
from pijit.cpython.originals import collections
from pijit.cpython.stacks import Running

_KEPT, _LEAST = 12, 4  # samples; a share is to follow the program's phases

_latest: collections.deque[dict[int, list[int]]] = collections.deque(maxlen=_KEPT)  # instructions by original code


def add(frames: Iterable[Running]) -> None:
    """Only in code that has gates is the instruction worked out, since nothing else has been decoded."""
    sample: dict[int, list[int]] = {}
    for code, offset, _, _ in frames:
        original = original_of(code)
        instructions = sample.setdefault(id(original), [])
        if original is not code and "instructions" in vars(listing := listing_of(original)):
            instructions.append(instruction_at(code, listing, offset))
    _latest.append(sample)


def hits(code: CodeType) -> int:
    return sum([id(code) in sample for sample in _latest])


def share(code: CodeType, loop: range | None) -> float:
    """Give the part of the time that goes into the code, or into one of its loops, with all that they call."""
    samples = [sample.get(id(code)) for sample in _latest.copy()]
    found = [each for each in samples if each is not None and (loop is None or any(pc in loop for pc in each))]
    return len(found) / len(samples) if len(samples) >= _LEAST and len(found) > 1 else 0.0
