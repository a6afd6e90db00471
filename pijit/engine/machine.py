"""Runs the state machine: stamps each event with the time, keeps what comes of it, and can record and replay all."""

from collections.abc import Callable, Iterable

from pijit.cache.armed import Gate
from pijit.engine import clock, events, life
from pijit.engine.life import Moment
from pijit.engine.states import NOTHING, Order, State
from pijit.platform.light_typing import NamedTuple, Protocol, cast
from pijit.strategy.facts import Budget, Mandate, Record


class Happening(NamedTuple):
    """One line of a recording."""

    now: float
    gate: int | None  # its number; None for an event of the budget
    event: events.GateEvent | events.BudgetEvent


class Decision(NamedTuple):
    """What came of an event of a gate."""

    gate: int
    state: State
    order: Order


class Recording(NamedTuple):
    budget: Budget  # at its start
    happenings: list[Happening]
    decisions: list[Decision]


def state_of(gate: Gate) -> State:
    return cast(State, gate.state)


class Witness(Protocol):
    """Follows the gates for a report."""

    def moved(self, gate: Gate, event: events.GateEvent, order: Order) -> None:
        """The gate has its new state, and the order is yet to be carried out."""

    def waits(self, gate: Gate) -> None:
        """The gate has been shut until a snapshot delivers."""


class Machine:
    def __init__(self, read_clock: Callable[[], float]) -> None:
        self.read_clock = read_clock
        self.budget = Budget()
        self.witness: Witness | None = None
        self._recording: Recording | None = None
        self._spent = 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        """Return the program's own time, which stands still while pijit observes, decides and compiles."""
        return (self.read_clock() if self._stopped_at is None else self._stopped_at) - self._spent

    def stop_clock(self) -> None:
        self._stopped_at = self.read_clock()

    def seconds_stopped(self) -> float:
        return 0.0 if self._stopped_at is None else self.read_clock() - self._stopped_at

    def start_clock(self, mandate: Mandate) -> None:
        """Let the program's time run again, and charge the pause to code with this mandate."""
        seconds, self._stopped_at = self.seconds_stopped(), None
        self.spend(mandate, seconds)

    def spend(self, mandate: Mandate, seconds: float) -> None:
        self._spent += seconds
        self.charge(events.Spent(seconds, mandate))

    def charge(self, event: events.BudgetEvent) -> None:
        now = self.now()
        self.budget = life.charge(self.budget, now, event)
        if self._recording is not None:
            self._recording.happenings.append(Happening(now, None, event))

    def fire(self, gate: Gate, event: events.GateEvent) -> Order:
        """Move the gate to its next state, and return the order that the caller is to carry out.

        If that is interrupted, the gate's next `Passed` takes it up again.
        """
        now = self.now()
        (state, record, order), budget = life.advance(Moment(state_of(gate), gate.record, self.budget, now), event)
        gate.state, gate.record, self.budget = state, record, budget
        if self._recording is not None:
            self._recording.happenings.append(Happening(now, gate.number, event))
            self._recording.decisions.append(Decision(gate.number, state, order))
        if self.witness is not None:
            self.witness.moved(gate, event, order)
        return order

    def record(self) -> Recording:
        """Note every event and decision from now on. Only gates that are made later can be replayed."""
        self._recording = Recording(self.budget, [], [])
        return self._recording


def replay(budget: Budget, happenings: Iterable[Happening]) -> list[Decision]:
    """Return the decisions to which these events lead. That takes no clock, no gates and no program."""
    lives: dict[int, life.Move] = {}
    decisions = []
    for now, number, event in happenings:
        if number is None:
            budget = life.charge(budget, now, cast(events.BudgetEvent, event))
            continue
        state, record, _ = lives.get(number, (State.IDLE, Record(), NOTHING))
        move, budget = life.advance(Moment(state, record, budget, now), cast(events.GateEvent, event))
        lives[number] = move
        decisions.append(Decision(number, move.state, move.order))
    return decisions


MACHINE = Machine(clock.running_seconds)
