"""The operations that exist only in a graph that has been adapted for bytecode."""

from pijit.cpython.originals import functools
from pijit.graph.attributes import Field, GlobalName
from pijit.graph.kinds import ANY, INT, TUPLE, Kind
from pijit.graph.ops import Heap, Op
from pijit.reasons import Reason

_guard = functools.partial(Op, result=None, exits=True)
_giving = functools.partial(Op, result=ANY, steady=True, never_null=True)

# A guard that has the name of a note or of an operation is learnt from as that one would be.
GUARD_WORD = _guard("word.note", check="k[0] <= a <= k[1]", adapts=True, takes_numbers=True, attr=tuple[int, int])
GUARD_INDEX = _guard("buffer.index", check="0 <= a < b or -b <= a < 0", steady=True, cause=Reason.INDEX)
GUARD_SHORT = _guard("str.is_short", check="len(a) < k", steady=True, adapts=True, attr=int)
GUARD_NO_ATTRIBUTE = _guard(
    "attribute.is_absent", check="getattr(a, name(k), NULL) is NULL", reads=Heap.FIELD, attr=Field
)
GUARD_AS_IN_CLASS = _guard("attribute.is_inherited", check="a.k is type(a).k", reads=Heap.FIELD, attr=Field)
# The instance does not share the global's dict. Asking for its dict slows it, so the values are compared first.
GUARD_NOT_GLOBAL = _guard(
    "attribute.is_not_global",
    check="getattr(a, name(k), NULL) is not namespace.get(name(k), NULL) or a.__dict__ is not namespace",
    reads=Heap.TABLE,
    attr=GlobalName,
)
# `k` says whether the value is likely to be a leaf.
GUARD_INERT = _guard(
    "inert.guard", check="type(type(a)) is type and type(a) in LEAVES or is_inert(a)", reads=Heap.ALL, attr=bool | None
)

BUFFER_VIEW = _giving("buffer.view", meaning="memoryview(a)", exits=True)
INDEX_TUPLE = _giving("buffer.indexes", result=TUPLE, meaning="(*args,)")
ITEM_GET = Op("item.get", ANY, "a[b]", exits=True, reads=Heap.BUFFER)
ITEM_SET = Op("item.set", None, "a[b] = c", exits=True, writes=Heap.BUFFER)
ALIAS = _giving("alias", meaning="a")
SURE_KIND = _giving("kind.sure", meaning="a", narrows=True, attr=Kind)
STRIDE = _giving("array.slice_stride", result=INT, meaning="a * b")
SLICE = _giving("slice.new", meaning="slice(a, b, c)")
VIEW = _giving("array.view", meaning="a[b]", exits=True)
TRANSPOSE = _giving("array.transpose", meaning="a.transpose(k)", exits=True, attr=tuple[int, ...])
SURE_ITEM_SET = Op("item.set_surely", None, "a[b] = c", writes=Heap.BUFFER)
