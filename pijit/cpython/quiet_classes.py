"""The C classes whose instances do nothing by dying but let go of what the collector sees in them.

A region may free those itself. They are known by the names that C gives them, so no module has to be imported.
"""

import builtins
from collections.abc import Iterator

from pijit.cpython import layout, memory

_NAMES = frozenset(
    """
    object tuple list dict set frozenset range slice str bytes bytearray complex int float cell function method
    builtin_function_or_method method-wrapper super mappingproxy types.SimpleNamespace traceback frame array.array
    enumerate zip map filter reversed iterator callable_iterator range_iterator longrange_iterator
    list_iterator list_reverseiterator tuple_iterator str_iterator str_ascii_iterator bytes_iterator bytearray_iterator
    set_iterator array.arrayiterator dict_keys dict_values dict_items dict_keyiterator dict_valueiterator
    dict_itemiterator dict_reversekeyiterator dict_reversevalueiterator dict_reverseitemiterator
    collections.deque collections._deque_iterator _collections._deque_iterator collections.defaultdict
    collections.OrderedDict odict_keys odict_values odict_items odict_iterator
    itertools.accumulate itertools.batched itertools.chain itertools.combinations itertools.compress itertools.count
    itertools.combinations_with_replacement itertools.cycle itertools.dropwhile itertools.filterfalse itertools.groupby
    itertools._grouper itertools.islice itertools.pairwise itertools.permutations itertools.product itertools.repeat
    itertools.starmap itertools.takewhile itertools.zip_longest
    operator.itemgetter operator.attrgetter operator.methodcaller functools.partial
    re.Match re.Pattern _sre.SRE_Scanner decimal.Decimal time.struct_time _hashlib.HASH _hashlib.HMAC
    datetime.date datetime.timedelta datetime.datetime datetime.time
    _contextvars.Token
    numpy.bool numpy.int8 numpy.int16 numpy.int32 numpy.int64 numpy.uint8 numpy.uint16 numpy.uint32 numpy.uint64
    numpy.float16 numpy.float32 numpy.float64 numpy.complex64 numpy.complex128 numpy.datetime64 numpy.timedelta64
    """.split()
)
# These hold a time zone that the collector does not see, at this offset, if their flag is set.
_ZONES = {"datetime.datetime": layout.DATETIME_ZONE, "datetime.time": layout.TIME_ZONE}
# These release their members in another order than the one in which they show them to the collector.
UNORDERED = -1
_UNORDERED = (
    "slice filter itertools.accumulate itertools.dropwhile itertools.filterfalse itertools.starmap itertools.takewhile"
)
_ODDITIES = _ZONES | dict.fromkeys(_UNORDERED.split(), UNORDERED)

FOUND: dict[type, int] = {}  # with its oddity, or 0
_seen: set[int] = set()


def _c_classes(base: type) -> Iterator[type]:
    yield base
    subclasses: list[type] = type.__subclasses__(base)
    for cls in subclasses:
        if memory.type_flags(cls) & layout.IMMUTABLE_TYPE_FLAG:
            yield from _c_classes(cls)


def _is_builtin_error(cls: type) -> bool:
    return memory.inherits(cls, BaseException) and vars(builtins).get(memory.c_name_of(cls)) is cls


def find_new() -> None:
    """Add those of the modules that the program has imported meanwhile."""
    new = [cls for cls in _c_classes(object) if id(cls) not in _seen]
    _seen.update(map(id, new))
    names = {cls: name for cls in new if (name := memory.c_name_of(cls)) in _NAMES or _is_builtin_error(cls)}
    FOUND.update({cls: _ODDITIES.get(name, 0) for cls, name in names.items()})
