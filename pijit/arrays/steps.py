"""Array operations as capture describes them, and the plan of a kernel that does several in one pass."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from pijit.arrays.errors import strictly
from pijit.arrays.originals import np
from pijit.cpython.originals import functools

DType = np.dtype[Any]
_array, _empty = np.array, np.empty
MOST_AXES = 8
LONGEST_CHAIN = 12  # kernels
CALL_WORK = 150  # what an operation costs NumPy however small its arrays are, in instructions


class Axis(Enum):
    """How an operand's size relates to the result's."""

    SAME = "same"
    ONE = "one"
    EITHER = "either"


class Basic(Enum):
    """The element-wise operations that are not ufuncs."""

    LEAF = "leaf"
    COPY = "copy"  # of its operand, cast if need be
    FILL = "fill"  # with its first operand; a second lends its layout
    WHERE = "where"


Function = np.ufunc | Basic


class Setting(NamedTuple):
    threads: int | None  # None leaves it to the run
    relaxed: bool  # O2


class Input(NamedTuple):
    dtype: DType
    wanted: DType  # what the operation casts it to
    axes: tuple[Axis, ...] | None  # its own, which line up with the last of the result's; None for a number

    def spans(self, rank: int) -> bool:
        """Whether it has just the result's shape."""
        return self.axes == (Axis.SAME,) * rank


@dataclass(frozen=True)
class Step:
    """The node's operands are one for each input, and then the sizes of the shape that it runs over."""

    setting: Setting
    inputs: tuple[Input, ...]
    rank: int
    dtype: DType
    row: int = field(default=0, kw_only=True, compare=False)  # the last size in the example, if it is known


@dataclass(frozen=True)
class Map(Step):
    function: Function

    @property
    def name(self) -> str:
        return self.function.value if isinstance(self.function, Basic) else self.function.__name__


@dataclass(frozen=True)
class Reduce(Step):
    function: np.ufunc
    axes: range
    keepdims: bool

    @property
    def name(self) -> str:
        return f"{self.function.__name__} over {list(self.axes)}"

    @property
    def result_rank(self) -> int:
        return self.rank if self.keepdims else self.rank - len(self.axes)

    @property
    def identity(self) -> Any:
        if self.function not in (np.maximum, np.minimum):
            return self.dtype.type(self.function.identity)
        kind = self.dtype.kind
        low, high = (-np.inf, np.inf) if kind == "f" else (0, 1) if kind == "b" else integer_range(self.dtype)
        return self.dtype.type(low if self.function is np.maximum else high)


@dataclass(frozen=True)
class Store(Step):
    """The inputs are the source, perhaps a mask that selects the elements to be written, and the target."""

    is_out: bool  # the target is a ufunc's own output
    is_reported: bool = False  # if that ufunc has a kernel to itself, its errors are reported afterwards

    name = "store"

    @property
    def is_masked(self) -> bool:
        return len(self.inputs) == 3


def integer_range(dtype: DType) -> tuple[int, int]:
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


class Leaf(NamedTuple):
    """What a kernel reads."""

    dtype: DType
    axes: tuple[Axis, ...] | None
    is_view: bool


class Term(NamedTuple):
    function: Function
    args: tuple[int, ...]  # earlier terms; or the number of a leaf
    wanted: tuple[DType, ...]
    dtype: DType


@dataclass(eq=False)
class Plan:
    """A kernel's operands are its leaves, the target if it stores, and its sizes."""

    setting: Setting
    rank: int
    leaves: list[Leaf]
    terms: list[Term]
    outputs: list[int]  # the terms that become new arrays; with rank 0, scalars
    end: Reduce | Store | None  # what is done with the term `last`
    last: int
    mask: int | None = None  # the term that selects what a store writes
    row: int = 0  # as of a step
    follows: bool = False  # in a chain; see `passes/chains.py`
    is_followed: bool = False
    is_disposable: bool = False  # no exit needs the target as it was
    spares: dict[int, int] = field(default_factory=dict)  # for an output, a leaf that nothing needs any more
    function: Callable[..., tuple[Any, ...]] | None = None  # that does the work, where there is no native code

    @property
    def name(self) -> str:
        names = [getattr(term.function, "__name__", None) for term in self.terms]
        return " ".join(filter(None, [*names, self.end.name if self.end else None])) or "copy"

    def is_number(self, term: Term) -> bool:
        return term.function is Basic.LEAF and self.leaves[term.args[0]].axes is None

    def input_of(self, index: int, wanted: DType) -> Input:
        """A term as an operation reads it."""
        term = self.terms[index]
        return Input(term.dtype, wanted, None if self.is_number(term) else (Axis.SAME,) * self.rank)

    @property
    def results(self) -> list[int]:
        """The terms that are needed at the end of the pass."""
        return [*self.outputs, self.last, *([] if self.mask is None else [self.mask])]

    @property
    def is_lone(self) -> bool:
        """Whether it is one operation of NumPy's, so that nothing is fused."""
        return self.is_lone_store or len(self.steps) + bool(self.end) == 1

    @property
    def is_lone_store(self) -> bool:
        """Whether it is one assignment, or one ufunc with `out=`, for which NumPy makes no temporary array."""
        return isinstance(self.end, Store) and len(self.steps) <= self.end.is_out and not self.outputs

    def leaves_of(self, term: Term) -> list[int]:
        """The arrays that the term reads directly."""
        found = [self.terms[arg].args[0] for arg in term.args if self.terms[arg].function is Basic.LEAF]
        return [leaf for leaf in found if self.leaves[leaf].axes is not None]

    @property
    def steps(self) -> list[Term]:
        return [term for term in self.terms if term.function is not Basic.LEAF]

    def __call__(self, *operands: Any) -> tuple[Any, ...]:
        assert self.function is not None
        return strictly(self.function, *operands)


@dataclass(frozen=True)
class Vector:
    """The recipe for a short vector of float64 that a region has not built. Calling it with the elements builds it."""

    length: int

    def __call__(self, *elements: float) -> object:
        vector = _empty(self.length)
        vector[:] = elements
        return vector


@dataclass(frozen=True)
class Integers:
    """The recipe for a short vector of `intp`, such as NumPy's own code makes of a shape."""

    def __call__(self, *elements: int) -> object:
        return _array(elements, np.intp)


@dataclass(frozen=True)
class Product:
    """Of two vectors or matrices of one dtype."""

    setting: Setting
    dtype: DType
    ranks: tuple[int, int]
    loop: int  # of np.matmul
    function: Any  # the one that the program has called

    name = "product"

    @property
    def is_dot(self) -> bool:
        """Whether it is `dot` of two vectors, which for single elements multiplies without adding to a zero."""
        return self.function is not np.matmul and self.ranks == (1, 1)

    def __call__(self, left: Any, right: Any) -> tuple[Any]:
        result = strictly(self.function, left, right)
        return (float(result) if self.ranks == (1, 1) else result,)


@dataclass(frozen=True)
class Loop:
    """One of NumPy's ufuncs on single floats, by its inner loop. Calling it gives None where NumPy would report."""

    function: np.ufunc
    index: int  # of the loop
    dtype: DType  # of the result
    stride: int  # that NumPy would give the result; some loops choose their way by it

    @property
    def name(self) -> str:
        return self.function.__name__

    def __call__(self, *reals: float) -> object:
        try:
            return strictly(self.function, *reals).item()
        except FloatingPointError:
            return None


@dataclass(frozen=True)
class Rows:
    """Makes a matrix of float64 from its elements; or a vector, if there is only one size."""

    sizes: tuple[int, ...]

    def __call__(self, elements: tuple[float, ...]) -> object:
        made = _empty(self.sizes)
        made.flat[:] = elements
        return made


@dataclass(frozen=True)
class Picking:
    """Reads, writes or updates the elements that index arrays name, or that a mask of the same shape chooses.

    Its operands are the array, the indexes, the values if it writes, and the sizes of the shape that it runs over. An
    update is refused if its floats are large enough to overflow.
    """

    dtype: DType
    function: Any  # `operator.getitem`, `operator.setitem`, `np.add` or `np.subtract`
    indexes: tuple[Input, ...]
    rank: int  # of the shape that the indexes broadcast to
    values: Input | None = None
    row: int | None = None  # if the array has one more axis than there are indexes: its size, or 0 if that may vary

    name = "picking"
    MOST = 1 << 24  # elements; beyond them NumPy works, and lets other threads run

    @property
    def is_masked(self) -> bool:
        return self.indexes[0].dtype.kind == "b"

    @property
    def has_rows(self) -> bool:
        return self.row is not None

    @property
    def updates(self) -> bool:
        return isinstance(self.function, np.ufunc)

    @property
    def limit(self) -> float:
        return float(np.finfo(self.dtype).max) / (4 * self.MOST)

    @property
    def ranks(self) -> list[int]:
        """Those of the operands before the sizes."""
        given = [*self.indexes, *filter(None, [self.values])]
        return [
            self.rank if self.is_masked else len(self.indexes) + self.has_rows,
            *(len(each.axes or ()) for each in given),
        ]

    def is_safe(self, target: Any, *others: Any) -> bool:
        touched = target[others[: len(self.indexes)]]
        may_overflow = self.updates and self.dtype.kind == "f"
        is_small = not may_overflow or all(np.all(abs(each) < self.limit) for each in (touched, others[-1]))
        return is_small and touched.size < self.MOST

    def __call__(self, target: Any, *others: Any) -> Any:
        count = len(self.indexes)
        return (self.function.at if self.updates else self.function)(target, others[:count], *others[count:])


@dataclass(frozen=True)
class Routine:
    """One of NumPy's own C functions, called as it is. It raises where NumPy would warn."""

    setting: Setting
    function: Callable[..., Any]
    count: int  # of its arguments
    may_warn: bool
    keywords: tuple[str, ...] = field(default=(), kw_only=True)  # the names of its last arguments
    is_view: bool = field(default=False, kw_only=True)  # its result is one, though the function mostly copies

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def may_view(self) -> bool:
        return (
            self.function in (np.ndarray.reshape, np.ndarray.ravel, np.ndarray.diagonal, np.ascontiguousarray, getattr)
            or self.name == "c_einsum"
            or bool(self.keywords)
            or self.is_view
        )

    def __call__(self, *args: Any) -> Any:
        function, first = self.function, len(args) - len(self.keywords)
        if self.keywords:
            function, args = functools.partial(function, **dict(zip(self.keywords, args[first:]))), args[:first]
        if self.may_warn and isinstance(self.function, np.ufunc) and self.function is not np.matmul:
            with np.errstate(invalid="raise"):  # LAPACK's way to say that a matrix is singular
                return strictly(function, *args)
        return strictly(function, *args) if self.may_warn else function(*args)
