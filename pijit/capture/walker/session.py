"""What the units of one program share while it is captured."""

from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from pijit.capture.walker.hints import Hints
from pijit.cpython.abstract_classes import Token
from pijit.graph.kinds import Kind
from pijit.graph.nodes import (
    Premise,
    Site,
    Terms,
    ValueNode,
)
from pijit.guard.assumptions import Assumption
from pijit.options import Options
from pijit.platform import unpatched


@dataclass
class Lessons:
    """What earlier attempts at one program have found out."""

    variable_globals: set[str]  # the region assigns them
    constants: list[ValueNode]
    broken: set[Any] = field(default_factory=set)  # the listings of callees in which the region would end
    unrewarding: set[Any] = field(default_factory=set)  # the listings of NumPy's functions that would call out too much
    writes_containers: bool = False
    calling_out: set[Any] = field(default_factory=set)  # the listings of the units that may call out
    raising_for_real: set[Any] = field(default_factory=set)  # the positions whose exceptions a callee may see
    started: float = field(default_factory=unpatched.thread_time)  # the first attempt
    steps: int = 0  # of all attempts, roughly
    returned: dict[Any, list[Any]] = field(default_factory=dict)  # examples of the results of units


class Session:
    def __init__(self, options: Options, terms: Terms, site: Site, lessons: Lessons) -> None:
        self.options, self.terms, self.lessons = options, terms, lessons
        self.site = site  # of the entry point; its failures name what must not be assumed
        self.package = ""  # of the entry point
        self.root: Any = None  # its listing
        self.gate = 0  # its instruction
        self.hides_passes = False  # some passes of the gate's own loop have no poll
        self.peels_gate = False  # its first has none
        self.apart: dict[FunctionType, None] = {}  # the callees that are left to regions of their own
        self.borrowed: set[Any] = set()  # the listings of other packages that were entered without feedback
        self.calls_out_within: dict[Any, set[Any]] = {}  # the places of those in each of NumPy's inlined functions
        self.hints = Hints()
        self.constants: dict[Any, ValueNode] = {}
        self.assumptions: dict[Any, Assumption] = {}
        self.answers: dict[Any, tuple[Any, set[Assumption]]] = {}  # see `ask_once`
        self.premises: dict[tuple[object, ...], Premise] = {}
        self.token = Token()
        self.origins: dict[Any, Any] = {}
        self.origin_depths: dict[int, int] = {}  # of the modules and classes that are constants
        self.new_fields: set[str] = set()  # that the region may be the first to give to an instance
        self.pruned: set[Site] = set()
        self.fixes_containers = False
        self.has_met_words = False  # integers that need all 64 bits
        self.unknowable: set[ValueNode] = set()  # the values whose kinds are not to be guessed
        self.units: dict[Any, Any] = {}
        self.dispatchers: set[Any] = set()  # the listings that were found to be called again by their callees
        self.inlined: dict[Any, set[Any]] = {}  # the call sites of each inlined function
        self.returned: dict[Any, list[Any]] = {}  # examples of each unit's results
        self.classes: dict[Kind, None] = {}  # the user's, as they have been met
        self.walked: set[tuple[Any, int]] = set()  # the instructions that were compiled
        self.called_by_c: list[FunctionType] = []
        self.depth = 1
        self.steps = 0
        self.size = 0  # of the units that are complete
        self.uses_names = False
