"""What is kept of each way out of a region, so that `landing.py` can restore it from a tuple of values.

A recipe refers to values by position in one list: those that the exit delivers, then constants, then virtual objects.
It outlives the graph, so it holds the user's classes and functions only weakly.
"""

from collections.abc import Callable

from pijit.cpython.listing import Listing
from pijit.graph.form import Form
from pijit.graph.nodes import Link, Place
from pijit.graph.ops import Op
from pijit.graph.scope import Scope
from pijit.platform.light_typing import Any, NamedTuple
from pijit.reasons import Fallback

DEEPEST_CALLS = 4000  # in a region; an exit makes a real frame of each, and a signal has to wait for that

# In the place of an exit's number, before the region has started.
STALE = -1  # an assumption has failed
OTHER_ENTRY = -2  # the frame does not fit
PROVED = -3  # a draft has proved itself
UNPAID = -4  # its runs are too short to pay for entering
NOT_IN_FRONT = -5  # it could run, and should do so from the function's own code
LAPPED = -6  # it has made as many passes as it was to


class FrameRecipe(NamedTuple):
    listing: Listing
    scope: Scope
    pc: int
    slots: tuple[int, ...]
    link: Link | None  # its extras are positions
    hidden: bool
    object: int | None  # the position of its frame object, which may be NULL


class Recipe(NamedTuple):
    delivered: int  # how many values; any beyond are only to be released
    constants: list[Callable[[], Any]]
    shapes: list[tuple[Form[Any], Any, tuple[int, ...]]]
    frames: list[FrameRecipe]
    link: Link | None  # to the frames of the unit that this one was calling


class Exit:
    __slots__ = (
        "boxes",
        "count",
        "fallback",
        "has_taught",
        "hoisted",
        "is_lone",
        "is_untried",
        "op",
        "place",
        "planned",
        "recipe",
    )

    def __init__(
        self,
        recipe: Recipe | None,
        place: Place | None,
        op: Op | None = None,
        fallback: Fallback | None = None,
        planned: bool = False,
        hoisted: bool = False,
        is_untried: bool = False,
        boxes: tuple[tuple[int, type], ...] = (),
        count: int = 0,
        has_taught: bool = False,
        is_lone: bool = False,
    ) -> None:
        self.recipe = recipe  # None: nothing has happened yet, and the frame is as it was
        self.place = place  # None: a guard on the kind of a parameter
        self.op = op  # whose guard failed
        self.fallback = fallback  # or why the path ends
        self.planned = planned
        self.hoisted = hoisted
        self.is_untried = is_untried  # capture would make it a call out, once it is known to run
        self.boxes = boxes  # delivered values that still have to become NumPy scalars
        self.count = count
        self.has_taught = has_taught  # the feedback has changed by it
        self.is_lone = is_lone  # it is of a kernel with one operation, which loses no fusion as a call out

    @property
    def adapts(self) -> bool:
        """Whether capture has another way for the operation, once it knows that it has failed."""
        assert self.op is not None and self.place is not None
        return self.hoisted or self.op.adapts or self.place.is_tried
