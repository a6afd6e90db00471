"""What a meaning may ask of the run in which it is used."""

from dataclasses import dataclass, field

from pijit.codegen.support import has_watcher
from pijit.cpython import memory


class Declined(Exception):
    """The operation is left to CPython."""


def require(condition: object) -> None:
    if not condition:
        raise Declined


def require_no_watcher(table: object) -> None:
    """Decline if the dict has a watcher, which CPython would call in the midst of the region."""
    require(not (memory.inherits(type(table), dict) and has_watcher(table)))


@dataclass(slots=True)
class World:
    frame: int  # the address of the region's real frame
    watched: frozenset[int]  # the identities of the namespaces about which the region has assumed things
    dropped: list[object] = field(default_factory=list)
    must_leave: bool = False  # a callee has kept a frame, or changed what the region relies on

    def drop(self, *values: object) -> None:
        """Keep what an operation is about to let go of, so that it dies at the next checkpoint and in this order."""
        self.dropped += values

    def require_unwatched(self, table: object) -> None:
        """Decline a write to a dict with a watcher, or to a namespace, which would get past the assumptions."""
        require(id(table) not in self.watched)
        require_no_watcher(table)
