"""What the observer remembers in order to be quick must not change what it notes."""

import gc
import sys
import weakref
from collections import Counter

import pytest

from pijit.feedback.observer import Observer
from pijit.graph import kinds
from tests.harness import isolated


def operands_of_is(function, *args):
    """Observe the call, and give the names of the kinds that stood to the left of `is`, with their counts."""
    listings = []
    observer = Observer(10**5, 10**5, listings.append, lambda callee: False, lambda seconds: None, lambda error: False)

    def run():
        observer.start(sys._getframe(), 1)
        function(*args)

    run()
    assert sys.gettrace() is None
    (listing,) = [listing for listing in listings if listing.code is function.__code__]
    (pc,) = [pc for pc, step in enumerate(listing.instructions) if step.name == "is"]
    return {kind.name: count for kind, count in listing.attachment.sites[pc].operands[2].items()}


def test_a_value_that_was_seen_before_has_its_own_kind():
    def look(values):
        for value in values:
            value is values  # noqa: B015

    values = [1, -(2**63), 2**63, 1.5, look, len, [].append, Counter, Counter().update] * 3
    assert operands_of_is(look, values) == Counter(kinds.kind_of(value).name for value in values)


def test_arrays_that_were_seen_before_have_their_own_kinds():
    np = pytest.importorskip("numpy")
    import pijit.arrays.kinds  # noqa: F401  (it tells arrays apart)

    def look(values):
        for value in values:
            value is values  # noqa: B015

    unaligned, noted = np.zeros(17, np.uint8)[1:].view(float), np.zeros(2, np.dtype(float, metadata={"a": 1}))
    values = [np.zeros(2), unaligned, noted, np.zeros((2, 2)), np.zeros(2, int), np.zeros(2, ">f8")] * 2
    assert operands_of_is(look, values) == Counter(kinds.kind_of(value).name for value in values)


@isolated
def test_classes_and_functions_die_on_time_and_their_addresses_are_forgotten():
    gc.callbacks.clear()  # that of Hypothesis would end the observation
    gc.collect()
    gc.freeze()

    def look():
        for name in "ABCD":
            for source in f"{name} = type('{name}', (), {{}})()", f"def {name.lower()}(): pass":
                scope = {}
                run_source(source, scope)
                value = scope.popitem()[1]
                value is scope  # noqa: B015
                watched = weakref.ref(value if callable(value) else type(value))
                del value
                gc.collect()
                survivors.append(watched())

    def run_source(source, scope):
        type(look)(compile(source, "<test>", "exec"), scope)()  # `exec` would end the observation

    survivors = []
    assert operands_of_is(look) == dict.fromkeys("ABCDabcd", 1)
    assert survivors == [None] * 8
