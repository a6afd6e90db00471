"""The record of one run, from which its gradient is computed.

The program's values stay ordinary floats and arrays. One that depends on the arguments is *active*, and has an
*address* in one flat vector of adjoints. A float is known by its identity, and an array by its memory, so views and
aliases share their addresses as they share their elements. Address 0 stands for all that is not active.
"""

import array
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType, FunctionType
from typing import Any, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pijit.cpython.listing import original_of
from pijit.gradients import locating

Array = np.ndarray[Any, Any]
Pull = Callable[[Array, Any], None]  # takes the adjoints and what was recorded with it

FLOATS = (float, np.floating)
UNKNOWN = -1  # in the place of an address that has yet to be looked up
_FEW = 64  # elements, which are quicker to copy than to watch
_FIRST_EDGES = 1024
LATEST_MASK = 8190
_NO_FLOATS = array.array("q", [0]) * (LATEST_MASK + 2)


class GradientError(TypeError):
    """A value that the gradient depends on has met something that cannot be differentiated."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        if (tape := CURRENT.get(None)) is not None:
            tape.refusals.append(self)


class Place:
    """The addresses of an array's elements: the first, and the step along each axis."""

    __slots__ = ("_addresses", "_adjoints", "_view", "overlaps", "root", "shape", "start", "steps", "strides")

    def __init__(self, start: int, shape: tuple[int, ...] = (), steps: tuple[int, ...] = (), root: int = 0) -> None:
        self.start, self.shape, self.steps = start, shape, steps
        self.root = root  # the identity of the array that holds the memory
        self.strides = tuple([8 * step for step in steps])
        self.overlaps = False  # whether two elements may have one address
        self._addresses: Array | None = None
        self._adjoints: Array | None = None
        self._view: Array

    def within(self, adjoints: Array) -> Array:
        if self._adjoints is not adjoints:
            self._view = np.ndarray(self.shape, np.float64, adjoints, 8 * self.start, self.strides)
            self._adjoints = adjoints
        return self._view

    def addresses(self) -> Array:
        if self._addresses is None:
            found = np.array(self.start)
            for size, step in zip(self.shape, self.steps):
                found = found[..., None] + step * np.arange(size)
            self._addresses = found
        return self._addresses

    def add(self, adjoints: Array, values: Any) -> None:
        if self.overlaps:
            np.add.at(adjoints, self.addresses().ravel(), np.broadcast_to(values, self.shape).ravel())
        else:
            view = self.within(adjoints)
            view += values


def _may_overlap(shape: tuple[int, ...], steps: tuple[int, ...]) -> bool:
    reach = 0
    for step, size in sorted((abs(step), size) for step, size in zip(steps, shape) if size > 1):
        if step <= reach:
            return True
        reach += step * (size - 1)
    return False


def root_of(values: Array) -> Array:
    """Find the array whose memory this one shows."""
    holder: Any = values.base
    while holder is not None:
        if isinstance(holder, np.ndarray):
            values = holder
        holder = holder.obj if type(holder) is memoryview else getattr(holder, "base", None)
    return values


def fresh(number: Any) -> Any:
    """Make an equal float that nothing else refers to."""
    return number * 1 if type(number) is float or isinstance(number, np.floating) else type(number)(float(number))


def is_nonzero(adjoint: Array) -> bool:
    return bool(adjoint.size and (adjoint.item(0) or adjoint.item(adjoint.size // 2) or adjoint.any()))


class Buffers:
    """The memory of a tape, which the next one takes over, since fresh pages cost more than filling them."""

    def __init__(self) -> None:
        self.links = array.array("q", bytes(16 * _FIRST_EDGES))
        self.weights = array.array("d", bytes(8 * _FIRST_EDGES))
        self.adjoints = array.array("d")


class Twins(Protocol):
    def of(self, function: Any) -> Any: ...
    def is_twin(self, code: Any) -> bool: ...


class Tape:
    """Holds *edges* for operations on numbers, and *records* for those on arrays, in the order in which they ran.

    An edge adds a weight times one adjoint to another. With a negated target it moves the adjoint, as a store needs.
    """

    def __init__(self, twins: Twins, buffers: Buffers) -> None:
        self.twins, self.buffers = twins, buffers
        self.size, self.count = 1, 0  # of addresses, and of edges
        self.links, self.weights, self.room = buffers.links, buffers.weights, len(buffers.weights)
        self.records: list[tuple[int, Pull, Any]] = []  # each with the number of edges before it
        self.nodes: dict[int, int] = {}  # the addresses of floats
        # The identity and address of the latest float in each slot. It answers most of compiled code's lookups.
        self.latest = _NO_FLOATS[:]
        self.places: dict[int, Place] = {}
        self.kept: list[object] = []  # so that no identity is used twice
        self.borrowed: dict[int, list[tuple[Any, Any]]] = {}  # where records hold arrays, by their roots
        self.refusals: list[GradientError] = []  # a program that catches one has left its plain path
        self.spelt: set[float] = set()  # the active values that have been turned into text
        self.callees: dict[int, Any] = {}  # what is called in the place of each function
        self.codes: dict[int, CodeType] = {}  # of closures; compiled code cannot read it from them
        self._origins: dict[int, int] = {}  # the lowest address of each active root
        self._layouts: dict[tuple[Any, ...], Place] = {}  # so that a loop finds the same view's place again
        self._idle: dict[int, Array] = {}  # those in `places` that are not active

    def code_of(self, function: FunctionType) -> CodeType:
        self.kept.append(function)
        return self.codes.setdefault(id(function), original_of(function.__code__))

    def location(self) -> str:
        return locating.location(self.twins.is_twin)

    # Numbers.

    def grow(self) -> None:
        self.links.frombytes(bytes(16 * self.room))
        self.weights.frombytes(bytes(8 * self.room))
        self.room *= 2

    def link(self, target: int, source: int, weight: float) -> None:
        count = self.count
        if count == self.room:
            self.grow()
        self.links[2 * count], self.links[2 * count + 1], self.weights[count] = target, source, weight
        self.count = count + 1

    def link_sum(self, target: int, sources: list[int]) -> None:
        first, end = self.count, self.count + len(sources)
        while end > self.room:
            self.grow()
        links = array.array("q", [target, 0]) * len(sources)
        links[1::2] = array.array("q", sources)
        self.links[2 * first : 2 * end], self.weights[first:end] = links, array.array("d", [1.0]) * len(sources)
        self.count = end

    def new_node(self, number: object) -> int:
        """Make a float active. Nothing else may refer to it yet."""
        address = self.size
        self.size = address + 1
        self._enter(number, address)
        return address

    def _enter(self, number: object, address: int) -> None:
        key, latest = id(number), self.latest
        slot = key >> 4 & LATEST_MASK
        latest[slot] = key
        latest[slot + 1] = self.nodes[key] = address
        self.kept.append(number)

    def publish(self, value: Any, address: int) -> Any:
        """Enter a float or a new vector whose address only a variable knew. The result is to take its place."""
        if type(value) is np.ndarray:
            if id(value) not in self._origins:
                self._origins[id(value)] = address
                self.kept.append(value)
        elif self.nodes.get(id(value)) != address:
            value = value * 1  # a new object, since compiled code may use one object for equal numbers
            self._enter(value, address)
        return value

    # Arrays.

    def has_active(self, root: Array) -> bool:
        return id(root) in self._origins

    def locate(self, values: Array) -> Place | None:
        """Find the place of an array, if it is active."""
        place = self.places.get(id(values))
        if place is not None:
            return place if place.start else None
        root = values if values.base is None else root_of(values)
        start = self._origins.get(id(root))
        if start is None or not values.size:
            return None
        width = root.itemsize
        if values.dtype != root.dtype:
            raise GradientError(f"{self.location()}: a view of {root.dtype} as {values.dtype} has no derivative")
        if values is not root or root.base is not None:
            lowest = root.ctypes.data if root.base is None else byte_bounds(root)[0]
            start += (values.ctypes.data - lowest) // width
        layout = start, values.shape, values.strides
        place = self._layouts.get(layout)
        if place is None:
            steps = tuple([stride // width for stride in values.strides])
            place = self._layouts[layout] = Place(start, values.shape, steps, id(root))
            place.overlaps = not values.flags.forc and _may_overlap(values.shape, steps)
        self.places[id(values)] = place
        self.kept.append(values)
        return place

    def place_of(self, values: Array) -> Place:
        """Like `locate`, but an array that is not active has all its elements at address 0."""
        place = self.locate(values) or self.places.get(id(values))
        if place is None:
            if len(self._idle) > _FEW:
                self._forget_idle()
            place = self.places[id(values)] = Place(0, values.shape, (0,) * values.ndim, id(root_of(values)))
            self._idle[id(values)] = values
        return place

    def _forget_idle(self) -> None:
        for key in self._idle:
            del self.places[key]
        self._idle.clear()

    def forget_shape(self, values: Array) -> None:
        self._idle.pop(id(values), None)
        self.places.pop(id(values), None)

    def activate(self, values: Array) -> Place:
        """Give addresses to all the memory that an array is a part of, unless it has them."""
        root = values if values.base is None else root_of(values)
        if id(root) not in self._origins and values.size:
            if root.dtype != values.dtype:
                raise GradientError(f"{self.location()}: a view of {root.dtype} as {values.dtype} has no derivative")
            low, high = (0, root.nbytes) if root.base is None else byte_bounds(root)
            self._origins[id(root)] = self.size
            self.size += (high - low) // root.itemsize
            self.kept.append(root)
            self._forget_idle()
        return self.locate(values) or self.place_of(values)

    def find(self, value: Any) -> Place | None:
        """Find the place of an array or a float, if it is active."""
        if isinstance(value, np.ndarray):
            return self.locate(value)
        address = self.nodes.get(id(value))
        return Place(address) if address else None

    def adopt(self, value: Any) -> Place:
        """Make a new array or float active."""
        return self.activate(value) if isinstance(value, np.ndarray) else Place(self.new_node(value))

    def record(self, pull: Pull, data: Any) -> None:
        self.records.append((self.count, pull, data))

    def borrow(self, holder: Any, key: Any) -> None:
        """Have `holder[key]`, an array that a record needs, replaced by a copy before anything writes to it."""
        values = holder[key]
        if values.size <= _FEW:
            holder[key] = values.copy()
        else:
            self.borrowed.setdefault(id(values if values.base is None else root_of(values)), []).append((holder, key))

    def before_write(self, values: Array) -> None:
        if self.borrowed:
            self.copy_borrowed(id(root_of(values)))

    def copy_borrowed(self, root: int) -> None:
        copies: dict[int, tuple[Array, Array]] = {}
        for holder, key in self.borrowed.pop(root, ()):
            values = holder[key]
            if id(values) not in copies:
                copies[id(values)] = values, values.copy("K")
            holder[key] = copies[id(values)][1]

    # The way back.

    def blank_adjoints(self) -> Array:
        if len(self.buffers.adjoints) < self.size:
            self.buffers.adjoints = array.array("d", [0.0]) * (self.size + self.size // 8)
        adjoints = np.frombuffer(self.buffers.adjoints, count=self.size)
        adjoints.fill(0.0)
        return adjoints

    def pull_back(self, adjoints: Array, sweep: Callable[..., None]) -> None:
        """Carry the adjoints of the results to the arguments. `sweep` does what `sweep_edges` does."""
        end = self.count
        with np.errstate(all="ignore"):
            for count, pull, data in reversed(self.records):
                if count < end:
                    sweep(self.links, self.weights, self.buffers.adjoints, count, end)
                    end = count
                pull(adjoints, data)
            sweep(self.links, self.weights, self.buffers.adjoints, 0, end)


def sweep_edges(links: Any, weights: Any, adjoints: Any, first: int, end: int) -> None:
    for edge in range(end - 1, first - 1, -1):
        target = links[2 * edge]
        if target < 0:
            adjoint = adjoints[-target]
            adjoints[-target] = 0.0
        else:
            adjoint = adjoints[target]
        if adjoint != 0.0:  # an infinite slope of a value that does not matter must not make a NaN
            adjoints[links[2 * edge + 1]] += weights[edge] * adjoint


CURRENT: ContextVar[Tape] = ContextVar("pijit's tape")


def current_or(default: None) -> Tape | None:
    """A twin runs without a tape if it outlives its call, as a generator may."""
    return CURRENT.get(default)
