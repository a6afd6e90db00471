"""Rules for what sorts, counts and picks elements, which is left to NumPy's own routines."""

from typing import Any

from numpy._core import multiarray

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.capture.numpy import arguments, elementwise, routines, shapes, small
from pijit.capture.numpy.functions.registry import MaybeValue, by_name, rule
from pijit.capture.numpy.shapes import Array, Family
from pijit.capture.objects import numbers, sequences
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Value


def _sample(cx: Interpreter, value: Value) -> Any:
    return routines.sample(shapes.describe(cx, value))


def _integers(cx: Interpreter, value: Value) -> Any:
    """The sample of an integer or an array of them."""
    given = elementwise.operand(cx, value)
    if not isinstance(given, Array):
        arguments.integer(cx, given)
        return 0
    if given.dtype.kind not in "iu":
        raise Opaque(f"an array of {given.dtype} in the place of integers")
    return routines.sample(given)


def _axis(cx: Interpreter, a: Value, axis: MaybeValue, default: int | None) -> int | None:
    if axis is None:
        return default
    return None if arguments.is_absent(cx, axis) else arguments.axis(cx, axis, shapes.describe(cx, a).rank)


def _sort_kind(cx: Interpreter, kind: MaybeValue) -> Value:
    if kind is None or arguments.is_absent(cx, kind):
        return cx.none
    if arguments.text(cx, kind) not in ("quicksort", "mergesort", "heapsort", "stable"):
        raise Opaque("this kind of sort")
    return kind


@by_name("argsort")
def _argsort(cx: Interpreter, a: Value, axis: MaybeValue = None, kind: MaybeValue = None) -> Value:
    along = _axis(cx, a, axis, -1)
    like = routines.tried(np.ndarray.argsort, _sample(cx, a), along)
    return routines.call(cx, np.ndarray.argsort, [a, cx.const(along), _sort_kind(cx, kind)], like)


@rule(Family.OPERATORS, np.ndarray.sort)
def _sort_in_place(cx: Interpreter, a: Value, /, axis: MaybeValue = None, kind: MaybeValue = None) -> MaybeValue:
    array, along = shapes.describe(cx, a), _axis(cx, a, axis, -1)
    if along is None or not array.rank:
        return None
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    routines.store(cx, np.ndarray.sort, [a, cx.const(along), _sort_kind(cx, kind)])
    return cx.none


@by_name("sort", method=False)
def _sort(cx: Interpreter, a: Value, axis: MaybeValue = None, kind: MaybeValue = None) -> MaybeValue:
    array = shapes.describe(cx, a)
    guess = shapes.examples_of(cx, array.sizes)
    copy = routines.call(cx, np.ndarray.copy, [a, cx.const("K")], routines.sample(array), shape=guess)
    return _sort_in_place(cx, copy, axis, kind) and copy


@rule(Family.OPERATORS, np.ndarray.partition)
def _partition(cx: Interpreter, a: Value, kth: Value, /, axis: MaybeValue = None) -> MaybeValue:
    array, along = shapes.describe(cx, a), _axis(cx, a, axis, -1)
    if numbers.kind_of(cx, cx.narrow(kth, kinds.INT)) is kinds.LIST:  # whose length may vary
        places = routines.nested_sample(cx, kth)
        places = places if all(type(place) is int for place in places) else []
    else:
        places = [_integers(cx, item) for item in arguments.items(cx, kth)]
    if along is None or not array.rank or not places:
        return None
    cx.guard(cx.emit(ops.ARRAY_WRITEABLE, shapes.root_of(cx, array)))
    routines.store(cx, np.ndarray.partition, [a, kth, cx.const(along)])
    return cx.none


@by_name("searchsorted")
def _searchsorted(cx: Interpreter, a: Value, v: Value, side: MaybeValue = None) -> MaybeValue:
    wanted, end = elementwise.operand(cx, v), "left" if side is None else arguments.text(cx, side)
    like = routines.tried(np.searchsorted, _sample(cx, a), routines.sample(wanted) if isinstance(wanted, Array) else 0)
    if end not in ("left", "right"):
        return None
    return routines.call(cx, np.ndarray.searchsorted, [a, v, cx.const(end)], like, may_warn=True)


@by_name("nonzero")
def nonzero(cx: Interpreter, a: Value, /) -> MaybeValue:
    rank = shapes.describe(cx, a).rank
    if not rank:
        return None
    found = routines.call(cx, np.ndarray.nonzero, [a], _sample(cx, a).nonzero())
    return cx.virtual(forms.TUPLE, None, *(sequences.item(cx, found, tuple, cx.const(axis)) for axis in range(rank)))


_UNIQUE_HASH = getattr(vars(multiarray)["_multiarray_umath"], "_unique_hash", None)  # from 2.3 on


@rule(Family.FUNCTIONS, *filter(None, [_UNIQUE_HASH]))
def _unique_hash(cx: Interpreter, a: Value, /, **named: Value) -> Value:
    flags = {name: arguments.flag(cx, value) for name, value in named.items()}
    like = routines.tried(_UNIQUE_HASH, _sample(cx, a), **flags)
    if like is NotImplemented:  # which goes by the dtype
        return cx.const(like)
    return routines.call(cx, _UNIQUE_HASH, [a], like, named={name: cx.const(flag) for name, flag in flags.items()})


@by_name("bincount")
def _bincount(cx: Interpreter, x: Value, /, weights: MaybeValue = None, minlength: MaybeValue = None) -> MaybeValue:
    shares = None if weights is None or arguments.is_absent(cx, weights) else _sample(cx, weights)
    least = arguments.integer(cx, minlength or cx.const(0))
    function = abi.implementation(np.bincount)
    like = routines.tried(function, _integers(cx, x), shares)
    return routines.call(cx, function, [x, weights or cx.none, least], like, may_warn=True)


def _picking(method: Any) -> Any:
    def run(cx: Interpreter, a: Value, integers: Value, /, axis: MaybeValue = None) -> Value:
        if method is np.ndarray.take and axis is None and (taken := small.take(cx, a, integers)) is not None:
            return taken
        along = _axis(cx, a, axis, None)
        like = routines.tried(method, _sample(cx, a), _integers(cx, integers), along)
        return routines.call(cx, method, [a, integers, cx.const(along)], like)

    return run


for _name in ("take", "repeat"):
    by_name(_name)(_picking(getattr(np.ndarray, _name)))


def _of_diagonal(method: Any) -> Any:
    def run(cx: Interpreter, a: Value, /, offset: MaybeValue = None) -> Value:
        like = routines.tried(method, _sample(cx, a))
        return routines.call(cx, method, [a, arguments.integer(cx, offset or cx.const(0))], like, may_warn=True)

    return run


for _name in ("diagonal", "trace"):
    by_name(_name)(_of_diagonal(getattr(np.ndarray, _name)))


@rule(Family.OPERATORS, np.ndarray.tolist)
def _tolist(cx: Interpreter, a: Value, /) -> MaybeValue:
    like = _sample(cx, a).tolist()
    if type(like) is not list:
        return None
    return sequences.made(cx, routines.call(cx, np.ndarray.tolist, [a], like), like)
