"""Values, blocks, effects and snapshots."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from types import CoroutineType, FunctionType

from pijit.cpython.frames import NULL
from pijit.cpython.listing import Listing
from pijit.cpython.protocol import Then as Then
from pijit.graph import ops
from pijit.graph.attributes import Catch
from pijit.graph.form import Detail, Form
from pijit.graph.kinds import ANY, UNBOUND, Kind
from pijit.graph.ops import Op
from pijit.graph.scope import Scope
from pijit.platform.light_typing import Any, Generic, NamedTuple

RARE = 3  # runs of an instruction, which may be those of a first pass alone
HOISTED = "hoisted"  # a failure of a site: its guard failed before a loop that might never have reached it
RAISED = "raised"  # a failure of a site: an exception has passed through it
STOPPED = "stopped"  # likewise, for the `StopIteration` that has ended a loop
STUBBORN = "stubborn"  # a failure of a site: its rule has kept exiting, and capture knew no better way
FINALISED = "finalised"  # a failure of a site: something with a finaliser has died just before it
SELDOM = "seldom"  # a failure of a site: its call was left to an exit, which was seldom taken
LEFT = "left"  # a failure of a site: a region has left it to CPython, so it is known to run
DEAD_VARIABLES = "dead variables"  # a failure of a gate's site: do not guess what they hold


def needed_as_object(generator: Listing) -> str:
    """Name the failure of a gate's site for which this code's generators or coroutines are not made virtual."""
    return f"generator {generator.code.co_qualname} at {generator.code.co_firstlineno}"


class Site:
    """What running one instruction has shown."""

    __slots__ = ("count", "failures", "inner", "lengths", "operands", "raises", "results", "taken")

    def __init__(self) -> None:
        self.count = 0
        self.taken = 0  # times that a branch jumped
        self.raises = 0  # times that an exception was seen to pass
        self.operands: dict[int, dict[Kind, int]] = {}  # by distance from the top of the stack
        self.lengths: set[int] = set()  # of starred arguments
        self.failures: set[str] = set()  # speculations that went wrong here
        self.results: dict[Any, Any] = {}  # of the pure calls made here
        self.inner: dict[int, dict[int, Site]] = {}  # the sites of the models that are called here


class Place(NamedTuple):
    """Whom to tell when a node's guard fails."""

    listing: Listing
    pc: int
    site: Site
    operand: int = 0
    is_tried: bool = False  # an exception here would meet a handler of the same unit


class EffectKind(Enum):
    """What a write does. The kinds in `deferred_ops.ACCESSES` can be deferred."""

    DEFAULT = "Default"  # it may also look into the containers among its operands, which no other does
    SET_ATTR = "SetAttr"
    SET_GLOBAL = "SetGlobal"
    SET_CELL = "SetCell"
    LIST_SET_ITEM = "ListSetItem"
    LIST_APPEND = "ListAppend"
    DICT_SET_ITEM = "DictSetItem"
    DICT_POP = "DictPop"
    DELETE = "Delete"
    ARRAY_STORE = "ArrayStore"


class SideEffect(NamedTuple):
    """A write: what it is, and which loads it can change."""

    kind: EffectKind
    heap: int
    name: str | None = None  # of the field or global

    def changes(self, reads: int, name: str | None) -> bool:
        if name is not None and name == self.name:  # a module's dict may be an instance's too
            return True
        return bool(self.heap & reads) and (self.name is None or name is None)


class ValueNode:
    __slots__ = ("args", "attr", "checkpoint", "effect", "hoisted", "kind", "op", "place", "viewed")

    def __init__(self, op: Op, args: tuple["ValueNode", ...] = (), attr: Any = None, kind: Kind = ANY) -> None:
        self.op, self.args, self.attr, self.kind = op, args, attr, kind
        self.viewed: ValueNode | None = None  # a guard's result is the same object as its operand
        self.checkpoint: ValueNode | None = None  # where an exit resumes
        self.place: Place | None = None
        self.effect: SideEffect | None = None
        self.hoisted = False

    @property
    def base(self) -> "ValueNode":
        """The node that gives the object. One that held itself would leave each graph to the collector."""
        return self.viewed or self

    @property
    def is_const(self) -> bool:
        return self.op is ops.CONST

    @property
    def outlasts_others(self) -> bool:
        """Whether its answer stays true while others run. Machine numbers are nobody else's to change."""
        return self.op.steady or (not self.op.reads and bool(self.args) and all(arg.kind.unboxed for arg in self.args))

    def is_displaced_since(self, checkpoint: "ValueNode | None") -> bool:
        """Whether a write has since taken it out of its place. If it dies, it does so before the write's operands."""
        is_old_value = self.op.fresh and self.op.writes & ~ops.Heap.OTHER and not self.op.others_run
        return bool(is_old_value) and (checkpoint is None or self not in checkpoint.args)

    @property
    def location(self) -> str | None:
        """The name of the field or global that it touches."""
        return self.attr.name if self.op.reads | self.op.writes in (ops.Heap.FIELD, ops.Heap.GLOBAL) else None


NO_OBJECT = ValueNode(ops.CONST, (), NULL, UNBOUND)  # for a frame that has none


class DeferredWrite(NamedTuple):
    """A write that memory may not show yet."""

    effect: SideEffect
    has_own_float: bool  # an earlier write has put a float there, which nobody has seen since
    address: ValueNode  # 0 if there is nothing to restore
    number: ValueNode

    @property
    def values(self) -> tuple[ValueNode, ValueNode]:
        return self.address, self.number


class Virtual:
    """An object that the region has made but not built. Its contents belong to each state."""

    __slots__ = ()

    @property
    def base(self) -> "Virtual":
        return self


Value = ValueNode | Virtual


class Shape(NamedTuple, Generic[Detail]):
    """The contents of a virtual object. Two of them merge if `form` and `detail` agree."""

    form: Form[Detail]
    detail: Detail
    fields: tuple[Value, ...]

    @property
    def is_iterator(self) -> bool:
        return self.form.is_iterator and self.form.class_for(self.detail) is not CoroutineType

    @property
    def sources(self) -> Sequence[Value]:
        """The iterators from which it takes its items."""
        return self.form.sources_among(self.fields)


class Link(NamedTuple):
    """The work of the C code that stood between two frames: `finish(answer, *extras)`, then `then`."""

    then: Then = Then.PUSH
    finish: Any = None
    extras: tuple[Value, ...] = ()


class FrameState(NamedTuple):
    listing: Listing
    scope: Scope
    pc: int
    slots: tuple[Value, ...]
    link: Link | None  # to the frame before it
    hidden: bool
    object: ValueNode  # the frame's, once it has caught a real exception


class Snapshot:
    """All that CPython needs to go on. The checkpoint's operands are the nodes that it mentions."""

    __slots__ = ("aliases", "can_stand", "catch", "frames", "leaves", "link", "shapes", "waiting")

    def __init__(
        self,
        frames: tuple[FrameState, ...],
        shapes: dict[Virtual, Shape[Any]],
        aliases: dict[Any, ValueNode],
        leaves: frozenset[ValueNode],
        waiting: bool = False,
        link: Link | None = None,
        can_stand: bool = False,
        catch: Catch | None = None,
    ) -> None:
        self.frames = frames
        self.shapes = shapes
        self.aliases = aliases  # the virtual objects that were built
        self.leaves = leaves  # those operands that may be numbers or strings
        self.waiting = waiting  # the last frame is inside a call of another unit
        self.link = link  # to that unit's frame
        self.can_stand = can_stand  # for a call out: no variable is virtual, nor an exception that is being handled
        self.catch = catch  # with this, the call may give its exception in the place of a result

    def with_frames(self, frames: tuple[FrameState, ...]) -> "Snapshot":
        return Snapshot(
            frames, self.shapes, self.aliases, self.leaves, self.waiting, self.link, self.can_stand, self.catch
        )


class Jump:
    __slots__ = ("args", "target")
    __match_args__ = ("target", "args")

    def __init__(self, target: "Block", args: tuple[ValueNode, ...] = ()) -> None:
        self.target = target
        self.args = args


class Branch:
    __slots__ = ("condition", "no", "yes")
    __match_args__ = ("condition", "yes", "no")

    def __init__(self, condition: ValueNode, yes: "Block", no: "Block") -> None:
        self.condition = condition
        self.yes = yes
        self.no = no


class Return:
    __slots__ = ("checkpoint", "left", "place", "raises", "value")
    __match_args__ = ("value",)
    op = ops.CALL_CONSTANT
    hoisted = False

    def __init__(
        self, value: ValueNode, left: dict[int, ValueNode], place: Place, checkpoint: ValueNode, raises: bool = False
    ) -> None:
        self.value = value
        self.left = left  # objects handed back to the real frame, which releases them
        self.place = place
        self.checkpoint = checkpoint  # in case the result cannot be boxed
        self.raises = raises  # the value is an exception, which has ended the unit's frames already


class Leave:
    """The region ends at the current checkpoint: as planned, or on a path that was not expected."""

    __slots__ = ("checkpoint", "culprit", "is_light", "is_untried", "place", "planned", "reason")
    __match_args__ = ("reason", "planned")

    def __init__(
        self,
        reason: Any,
        planned: bool,
        place: Place,
        checkpoint: ValueNode,
        culprit: ValueNode | None = None,
        is_untried: bool = False,
        is_light: bool = False,
    ) -> None:
        self.reason = reason
        self.planned = planned
        self.place = place
        self.checkpoint = checkpoint
        self.culprit = culprit
        self.is_untried = is_untried  # it would be a call out, were it known to run
        self.is_light = is_light  # only the region's own frame goes on, and nothing in it is virtual


Terminator = Jump | Branch | Return | Leave


class Block:
    __slots__ = ("assumed", "end", "nodes", "params", "work")

    def __init__(self) -> None:
        self.params: list[ValueNode] = []
        self.nodes: list[ValueNode] = []
        self.end: Terminator | None = None
        self.work = 0  # the instructions that it stands for
        self.assumed: list[set[Any]] = [set()]  # at its start, and after each call that waits

    @property
    def successors(self) -> tuple["Block", ...]:
        end = self.end
        return (end.target,) if type(end) is Jump else (end.yes, end.no) if type(end) is Branch else ()

    @property
    def end_operands(self) -> tuple[ValueNode, ...]:
        end = self.end
        if isinstance(end, Jump):
            return end.args
        if isinstance(end, Return):
            return (end.value, *end.left.values())
        if isinstance(end, Leave):
            return (end.culprit,) if end.culprit else ()
        return (end.condition,) if end else ()


class Graph:
    """One unit: the region itself, whose parameters are the frame's slots, or a function that it calls."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.blocks: list[Block] = []
        self.taken: set[ValueNode] = set()  # the parameters whose references it takes over
        self.keeps_unused = False
        self.deferred: dict[ValueNode, tuple[DeferredWrite, ...]] = {}  # what a node's exit restores
        self.primed: dict[ValueNode, ValueNode] = {}  # the address, for each access of a primed place

    def nodes(self) -> Iterator[ValueNode]:
        return (node for block in self.blocks for node in block.nodes)

    @property
    def params(self) -> list[ValueNode]:
        return self.blocks[0].params


class Paused(NamedTuple):
    """Where a generator stands. The line tells its yields apart in any host code; 0 if it has not started."""

    listing: Listing
    scope: Scope
    pc: int
    line: int


class Expect(NamedTuple):
    """What an iterator on the stack must look like for the region to take it apart."""

    kind: Kind
    private: int = 1  # its reference count, if all of those go with it; else 0
    words: tuple[tuple[int, int], ...] = ()  # offset and value
    parts: tuple[tuple[int, "Expect"], ...] = ()
    twins: tuple[tuple[int, int], ...] = ()  # offsets that hold the same
    paused: Paused | None = None


class Slot(NamedTuple):
    """How a slot of the real frame becomes a parameter."""

    position: int
    form: str  # "any", "object", "empty" or "tagged"
    expect: Expect | None = None


class Premise(NamedTuple):
    """A call whose answer stays true in this process, and so needs no guard. Another process has to make it again."""

    function: Callable[..., object]
    args: tuple[object, ...]
    answer: object


class Terms(NamedTuple):
    """The little that a back end or the budget may ask of capture. Native code and the evaluator ask nothing."""

    avoided: frozenset[Op] = frozenset()  # capture takes another way where it has one
    interruptible: frozenset[Op] = frozenset()  # a signal handler may run once it is done, so a checkpoint precedes it
    ends: Mapping[tuple[Listing, int] | Site, str] = {}  # the instructions that are left to CPython, and why
    allowance: int = 0  # the operations, beyond which it is abandoned; 0 for any number
    may_arm: Callable[[FunctionType], bool] | None = None  # whether a callee could have a region of its own


class Program:
    """A region and the units that it calls."""

    def __init__(
        self,
        units: list[Graph],
        scope: Scope,
        slots: list[Slot],
        assumptions: list[Any],
        depth: int,
        uses_names: bool,
        walked: set[tuple[Listing, int]],
        apart: Sequence[FunctionType],
        called_by_c: Sequence[FunctionType] = (),
        premises: Sequence[Premise] = (),
        general_forms: frozenset[str] = frozenset(),
        is_for_bytecode: bool = False,
    ) -> None:
        self.units = units
        self.scope = scope
        self.slots = slots
        self.assumptions = assumptions
        self.depth = depth  # of the deepest inlining
        self.uses_names = uses_names  # the frame must look up names in its globals, as a module's does
        self.walked = walked  # the instructions that it stands for
        self.apart = apart  # the callees that it leaves to regions of their own
        self.called_by_c = called_by_c  # the functions that its calls out are known to come down to
        self.premises = premises
        self.general_forms = general_forms  # the instructions that could have become calls out
        self.is_for_bytecode = is_for_bytecode  # the graphs have been rewritten for that back end
        self.counted_gate: int | None = None  # its instruction, if native code counts its passes
        self.counts_entries = False  # as passes; the others are polls
