"""The abstract state of one path through the bytecode."""

from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pijit.cpython.listing import Listing
from pijit.graph import forms
from pijit.graph.nodes import NO_OBJECT, Block, Link, Place, Shape, Site, Value, ValueNode, Virtual
from pijit.graph.scope import Scope
from pijit.reasons import Fallback, Reason


@dataclass(slots=True)
class Frame:
    listing: Listing
    scope: Scope
    pc: int
    slots: list[Value]  # the variables, then the stack
    sites: dict[int, Site]
    link: Link | None = None
    hidden: bool = False  # it stands for C code
    laps: frozenset[int] = frozenset()  # the loops whose first pass it is in, which gets blocks of its own
    object: ValueNode = NO_OBJECT  # a real traceback may refer to it
    last_pc: int | None = None  # of the instruction that it has run last, which a finaliser sees

    def copy(self) -> "Frame":
        return Frame(
            self.listing,
            self.scope,
            self.pc,
            self.slots.copy(),
            self.sites,
            self.link,
            self.hidden,
            self.laps,
            self.object,
            self.last_pc,
        )


@dataclass(slots=True)
class State:
    block: Block
    frames: list[Frame]
    shapes: dict[Virtual, Shape[Any]] = field(default_factory=dict)
    built: dict[Virtual, ValueNode] = field(default_factory=dict)
    known: dict[ValueNode, ValueNode] = field(default_factory=dict)  # the narrowest view of each value
    truths: dict[ValueNode, bool] = field(default_factory=dict)
    computed: dict[tuple[Any, ...], ValueNode] = field(default_factory=dict)
    loaded: dict[tuple[Any, ...], tuple[ValueNode, int, str | None]] = field(default_factory=dict)  # until written
    checkpoint: ValueNode | None = None  # None after an effect
    alive: tuple[ValueNode, ...] = ()  # the objects of the last checkpoint, and the new references since
    moved: bool = True  # the checkpoint no longer describes this state
    # The loop headers with facts that dominate it, each with the id of its widening, which outlasts a rollback.
    within: frozenset[tuple[Block, int]] = frozenset()
    cold: bool = False  # it took a branch that was never seen taken

    @property
    def is_handling(self) -> bool:
        """Whether a handler is running whose exception is virtual."""
        stacks = (value for frame in self.frames for value in frame.slots[len(frame.listing.names) :])
        shapes = (self.shapes[value] for value in stacks if type(value) is Virtual and value not in self.built)
        return any(shape.form is forms.HANDLING and type(shape.fields[0]) is Virtual for shape in shapes)

    @property
    def variables(self) -> list[Value]:
        """The values that a look at the frames would show."""
        return [value for frame in self.frames if not frame.hidden for value in frame.slots[: len(frame.listing.names)]]

    @property
    def can_stand(self) -> bool:
        """Whether the frames could be shown to a callee as they are."""
        is_virtual = any(type(value) is Virtual and value not in self.built for value in self.variables)
        return not is_virtual and not self.is_handling

    def forget_what_others_change(self) -> None:
        """End the facts about mutable state, since another thread may have run."""
        self.loaded = {}
        self.computed = {key: node for key, node in self.computed.items() if node.outlasts_others}

    @property
    def size(self) -> int:
        """The number of entries in its tables, of which each path has its own copy."""
        tables: list[Sized] = [self.shapes, self.built, self.known, self.truths, self.computed, self.loaded]
        return sum(map(len, tables))

    def copy(self, block: Block) -> "State":
        return State(
            block,
            [frame.copy() for frame in self.frames],
            self.shapes.copy(),
            self.built.copy(),
            self.known.copy(),
            self.truths.copy(),
            self.computed.copy(),
            self.loaded.copy(),
            self.checkpoint,
            self.alive,
            self.moved,
            self.within,
            self.cold,
        )


class Invoke(NamedTuple):
    """An operation's answer when Python code has to compute it: `finish(function(*args), *extras)`."""

    function: Value
    args: tuple[Value, ...]
    keywords: tuple[str, ...] = ()
    finish: Any = None
    extras: tuple[Value, ...] = ()


Outcome = Value | Invoke


class Opaque(Exception):
    """The instruction has no rule. CPython runs it, in a real frame."""

    def __init__(self, subject: str = "", reason: Reason = Reason.OPERATION) -> None:
        self.fallback = Fallback(reason, subject)

    def anew(self) -> "Opaque":
        """Give a copy to raise. One in a variable is in a cycle with its frame, which would keep the program's too."""
        return Opaque(self.fallback.subject, self.fallback.reason)


class Unexpected(Exception):
    """Nothing is known of this path. It exits, and is compiled once it has been seen to run."""

    def __init__(self, reason: Reason, culprit: ValueNode | None = None, operand: int = 0) -> None:
        self.fallback, self.culprit, self.operand = Fallback(reason), culprit, operand
        self.place: Place | None = None  # if it is not the running instruction's


class Fork(Exception):
    """The instruction is captured twice, once for each value of the condition."""

    def __init__(self, condition: ValueNode) -> None:
        self.condition = condition


class Restart(Exception):
    """Something that was assumed earlier has turned out false."""
