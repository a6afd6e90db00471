"""How an instruction takes the answer of Python code that it has called."""

from enum import Enum


class Then(Enum):
    """What a frame does with the answer of the frame it waits for."""

    PUSH = "push"
    DISCARD = "discard"
    AGAIN = "again"  # push it, and run the same instruction on it
    ITERATOR = "iterator"  # push it, in as many slots as a loop's iterator takes
    NEXT = "next"  # push it as the iterator's next item; StopIteration ends the loop
    ITERATE = "iterate"  # the same, from the generator that is the first extra; a second extra numbers the item
    SENT = "sent"  # push what the generator that is the first extra yields; its return raises StopIteration

    __hash__ = object.__hash__  # an enum's own is in Python, and each state's key has one for each frame

    @property
    def is_generator(self) -> bool:
        return self is Then.ITERATE or self is Then.SENT
