"""Keeps all feedback, and forgets it on request."""

from weakref import WeakKeyDictionary, WeakSet  # programs patch those names in their module

from pijit.cpython import layout, memory
from pijit.cpython.listing import Listing
from pijit.graph import kinds
from pijit.graph.kinds import Kind
from pijit.graph.nodes import Site

_MOST_KINDS = 9  # one more than capture will tell apart
_MOST_CALLEES = 3  # in one variable, for each of which a gate has an entry
HAS_DICT, HAS_OWN_LAYOUT = 1, 2  # how far instances have strayed: their dict was made, or they left the shared layout
CALLED_FUNCTION = 1000  # the number, among a call's operands, of the function inside a method
VARIABLES = ""  # in the place of an origin, for a frame that fitted no entry


class Feedback:
    """What running one piece of code has shown. Each table goes by the position of an instruction, or of a gate."""

    def __init__(self) -> None:
        self.sites: dict[int, Site] = {}
        self.exits = 0  # that have left it in the midst of a call from compiled code
        self.raises_to_caller = False  # an exception has left it as a unit, or in the midst of a recursion
        self.keeps_exiting = False  # and nothing more can be learnt from that
        self.calls = self.work = 0  # that were observed, and their instructions, with those of their callees
        self.strays: set[Kind] = set()  # whose instances were found here to have left their usual layout
        self.entry_sites: dict[int, Site] = {}
        self._misses: dict[int, dict[str, int]] = {}

    @property
    def work_per_call(self) -> float:
        return self.work / max(1, self.calls)

    def site(self, pc: int) -> Site:
        return self.sites.get(pc) or self.sites.setdefault(pc, Site())

    def entry_site(self, pc: int) -> Site:
        """Return the site of a gate, whose failures name what its regions must not assume."""
        return self.entry_sites.setdefault(pc, Site())

    def misses(self, pc: int, origin: str) -> int:
        """Return how often a gate's regions could not start because that origin had changed."""
        return self._misses.get(pc, {}).get(origin, 0)

    def note_miss(self, pc: int, origin: str) -> None:
        self._misses.setdefault(pc, {})[origin] = self.misses(pc, origin) + 1


_listings: WeakSet[Listing] = WeakSet()  # those that have feedback
_strays: WeakKeyDictionary[Kind, int] = WeakKeyDictionary()


def feedback_of(listing: Listing) -> Feedback:
    """Return the listing's feedback. The listing carries it, since a table here would keep code that it names alive."""
    found = listing.attachment
    if not isinstance(found, Feedback):
        found = listing.attachment = Feedback()
        _listings.add(listing)
    return found


def note_operand(site: Site, operand: int, kind: Kind, count: int = 1) -> bool:
    """Record the kind of an operand. True if that is news."""
    seen = site.operands.setdefault(operand, {})
    if kind in seen:
        seen[kind] += count
        return False
    if len(seen) < _MOST_KINDS:
        seen[kind] = count
    return kind in seen


def note_variable(site: Site, index: int, value: object) -> bool:
    """Record the kind of a variable at a gate. True if it has had too many for each to get an entry.

    That is so for classes and functions, of which a program may have any number.
    """
    kind = kinds.kind_of(value)
    is_instance = memory.type_flags(type(value)) & layout.HEAP_TYPE_FLAG
    if not is_instance and kind.test not in ("function", "method", "builtin method", "identity"):
        return False
    note_operand(site, index, kind)
    return sum(each.is_alive for each in site.operands[index]) > (1 if is_instance else _MOST_CALLEES)


def straying_of(kind: Kind) -> int:
    """Return how far instances of the kind have strayed from their class's usual layout; 0 if none has."""
    return max([_strays.get(member, 0) for member in kind.members])


def note_layout(feedback: Feedback, instance: object) -> bool:
    """Record it if the instance has left its class's usual layout. True if that is news."""
    if memory.own_dict(instance) is None:
        return False
    kind, straying = kinds.exact(type(instance)), HAS_DICT if memory.inline_values(instance) else HAS_OWN_LAYOUT
    return note_straying(feedback, kind, straying)


def note_straying(feedback: Feedback, kind: Kind, straying: int) -> bool:
    feedback.strays.add(kind)
    is_news = straying > _strays.get(kind, 0)
    if is_news:
        _strays[kind] = straying
    return is_news


def forget(listing: Listing) -> None:
    """Forget what is known of the code, and of the layouts of the instances that it has met."""
    known, listing.attachment = listing.attachment, None
    _listings.discard(listing)
    for kind in known.strays if isinstance(known, Feedback) else ():
        _strays.pop(kind, None)


def forget_all() -> None:
    for listing in list(_listings):
        listing.attachment = None
    _listings.clear()
    _strays.clear()
