"""Byte offsets into CPython's structures, and the facts about each release that pijit relies on.

The offsets hold for 64-bit release builds with the GIL. `probe.py` checks some against live objects; the tests check
all against the C headers or, where a structure has none, against live objects.
"""

import sys

from pijit.platform import IS_MACOS, IS_WINDOWS, LONG_BYTES
from pijit.platform.light_typing import TypeVar

T = TypeVar("T")

MINOR = sys.version_info[1]
SUPPORTED = range(11, 16)


def since(**values: T) -> T:
    """Pick the value for this release. `since(v11=a, v13=b)` is `a` on 3.11 and 3.12, and `b` from 3.13 on."""
    found = [value for name, value in values.items() if int(name[1:]) <= MINOR]
    return found[-1]


# Calling conventions.
NULL_BELOW_CALLABLE = since(v11=True, v13=False)
ITERATOR_SLOTS = since(v11=1, v15=2)
C_CALLS_COUNT = since(v11=True, v12=False)  # towards the recursion limit
ERRORS_ARE_MADE_LATE = since(v11=True, v12=False)  # until it is caught, an error may be a class and its arguments
SWAP_LOSES_FUNCTION_VERSION = since(v11=False, v13=True)

# Every object.
TYPE, SIZE = 8, 16  # the reference count comes first
REFCOUNT_BITS = since(v11=64, v14=32)
TUPLE_HASH = since(v11=0, v14=24)
DEFERS_ANY_DEALLOCATION = since(v11=False, v14=True)  # when the C stack is low; before, only that of containers
HAS_IMMORTALS = since(v11=False, v12=True)  # the low half of their count is negative

# Numbers.
FLOAT_VALUE, COMPLEX_REAL, COMPLEX_IMAG = 16, 16, 24
INT_DIGITS, DIGIT_BITS = 24, 30
SMALL_INTS = range(-5, 257)  # of which there is one object each; later releases have more
INT_HAS_TAG = since(v11=False, v12=True)  # digits << 3 | sign, instead of a signed size

# Sequences.
LIST_ITEMS, LIST_CAPACITY = 24, 32
TUPLE_ITEMS = since(v11=24, v14=32)
BYTES_DATA, BYTEARRAY_DATA = 32, 40
STR_HASH, STR_STATE = 24, 32
STR_INTERNED, STR_KIND_SHIFT, STR_COMPACT, STR_ASCII = 3, 2, 0x20, 0x40
STR_WIDE_COPY = since(v11=40, v12=0)
STR_ASCII_DATA, STR_COMPACT_DATA = since(v11=(48, 72), v12=(40, 56))
RANGE_START, RANGE_STOP, RANGE_STEP = 16, 24, 32  # a slice has the same
ARRAY_DATA, ARRAY_DESCRIPTOR = 24, 40  # array.array
BUFFERED_CLOSED_CHECKS, BUFFERED_POSITION, BUFFERED_READ_END = 40, 64, 80  # io.BufferedReader
PARTIAL_FUNCTION, PARTIAL_ARGUMENTS, PARTIAL_KEYWORDS = 16, 24, 32
GETTER_COUNT, GETTER_KEYS = 16, 24  # of an `itemgetter` or an `attrgetter`
MEMO_TYPED, MEMO_TABLE, MEMO_HITS, MEMO_FUNCTION, MEMO_MOST, MEMO_MISSES = range(64, 112, 8)  # of an `lru_cache`
LINK_OLDER, LINK_NEWER, LINK_RESULT = 16, 24, 48  # in a bounded one's ring, which starts and ends at the cache itself
DEQUE_MAXLEN, DEQUE_ITERATOR_BLOCK, DEQUE_ITERATOR_INDEX, DEQUE_ITERATOR_SOURCE = 64, 16, 24, 32
DEQUE_ITERATOR_STATE, DEQUE_ITERATOR_LEFT = 40, 48
DEQUE_LEFT_BLOCK, DEQUE_RIGHT_BLOCK, DEQUE_LEFT_INDEX, DEQUE_RIGHT_INDEX, DEQUE_STATE = 24, 32, 40, 48, 56
BLOCK_PREVIOUS, BLOCK_ITEMS, BLOCK_LENGTH, BLOCK_NEXT = 0, 8, 64, 520  # of a deque
HAS_ZONE, TIME_ZONE, DATETIME_ZONE = 24, 32, 40

# Iterators.
ITERATOR_INDEX, ITERATOR_SOURCE = 16, 24
RANGE_ITERATOR_INDEX = since(v11=16, v12=0)  # 0: the start moves instead
RANGE_ITERATOR_START = since(v11=16 + LONG_BYTES, v12=16)  # its members are of C's `long`
RANGE_ITERATOR_STEP, RANGE_ITERATOR_LENGTH = RANGE_ITERATOR_START + LONG_BYTES, RANGE_ITERATOR_START + 2 * LONG_BYTES
ENUMERATE_INDEX, ENUMERATE_SOURCE, ENUMERATE_BIG_INDEX = 16, 24, 40
ZIP_SOURCES, ZIP_STRICT = 24, 40
COUNT_OBJECT, COUNT_STEP = 24, 32
DICT_ITERATOR_USED, DICT_ITERATOR_INDEX, DICT_ITERATOR_RESULT, DICT_ITERATOR_LEFT = 24, 32, 40, 48
VIEW_SOURCE = 16  # of dict views, and of dict, set and their iterators

# Dicts and sets.
DICT_TAG, DICT_KEYS, DICT_VALUES = 24, 32, 40
DICT_HAS_VERSION = since(v11=True, v14=False)  # in its tag, which each write makes unique; C extensions cache by it
DICT_WATCHER_BITS = since(v11=0, v12=0xFF)  # of the tag
DICT_VERSION_STEP = 1 << 12  # no release keeps anything but the version above these bits
KEYS_LOG_SIZE, KEYS_LOG_INDEX_BYTES, KEYS_KIND, KEYS_USABLE, KEYS_COUNT, KEYS_INDICES = 8, 9, 10, 16, 24, 32
DEFAULTDICT_FACTORY = 48
KEYS_VERSION = 12
SET_FILL, SET_USED, SET_MASK, SET_TABLE, SET_HASH = 16, 24, 32, 40, 48
ORDERED_FIRST, ORDERED_LAST, ORDERED_NODES, ORDERED_NODE_COUNT, ORDERED_KEYS, ORDERED_STATE = 48, 56, 64, 72, 80, 88
NODE_KEY, NODE_NEXT, NODE_PREVIOUS = 0, 16, 24  # of an OrderedDict's list

# Instances: the word that leads to their inline values, and the values themselves.
VALUES_STYLE = since(v11="pointer", v12="tagged", v13="embedded")
VALUES_WORD = since(v11=-32, v12=-24)  # embedded values follow the object instead
VALUES_VALID = -5  # of embedded values, from the first
VALUES_ITEMS = since(v11=0, v13=8)
VALUES_SIZE = since(v11=-2, v13=-7)  # how many fields are set, from the first value
MANAGED_DICT = -24
HAS_VALUES_FLAG = since(v11=1 << 4, v13=1 << 2)
MANAGED_DICT_FLAG, MATCHES_SELF_FLAG, DICT_FLAG, METACLASS_FLAG = 1 << 4, 1 << 22, 1 << 29, 1 << 31
DICTS_TRACK_LAZILY = since(v11=True, v14=False)

# Types.
TYPE_DEALLOC, TYPE_FLAGS, TYPE_TRAVERSE, TYPE_WEAKLIST, TYPE_ITERNEXT = 48, 168, 184, 208, 224
TYPE_NAME, TYPE_HASH, TYPE_COMPARE, TYPE_GETATTR, TYPE_SETATTR = 24, 120, 200, 144, 152
TYPE_BASE, TYPE_NEW, TYPE_DEL, TYPE_VERSION, TYPE_FINALIZE = 256, 312, 376, 384, 392
TYPE_SIZE, TYPE_VECTORCALL_OFFSET, TYPE_INIT = 32, 56, 296
TYPE_SHARED_KEYS = since(v11=872, v12=880, v15=888)
EXCEPTION_FLAG, METHOD_DESCRIPTOR_FLAG = 1 << 30, 1 << 17
IMMUTABLE_TYPE_FLAG, HEAP_TYPE_FLAG, COLLECTED_FLAG, ABSTRACT_FLAG = 1 << 8, 1 << 9, 1 << 14, 1 << 20
MEMBER_DEFINITION, MEMBER_TYPE, MEMBER_OFFSET, MEMBER_FLAGS = 40, 8, 16, 24
MEMBER_IS_OBJECT, MEMBER_IS_AUDITED = 16, 2  # a type, and a flag
TYPE_DESCRIPTOR_GET, TYPE_DESCRIPTOR_SET, TYPE_DICT_OFFSET = 272, 280, 288
TYPE_NAME_OBJECT = TYPE_SHARED_KEYS - 24  # of a class on the heap
TYPE_NUMBER_METHODS, TYPE_SEQUENCE_METHODS, TYPE_MAPPING_METHODS, NUMBER_BOOL, METHODS_LENGTH = 96, 104, 112, 72, 0
DESCRIPTOR_CLASS, PROPERTY_GETTER, GETSET_GETTER = 16, 16, 8
TUPLE_GETTER_INDEX = 16

# Callables.
CELL_VALUE = 16
METHOD_FUNCTION, METHOD_SELF = 16, 24
BUILTIN_DEFINITION, BUILTIN_SELF, DESCRIPTOR_DEFINITION = 16, 24, 40
METH_FASTCALL = 0x80
ARGUMENTS_OFFSET_FLAG = -1 << 63  # of a vector call's count: the callee may use the word before the arguments
FUNCTION_GLOBALS, FUNCTION_CODE, FUNCTION_DEFAULTS, FUNCTION_KWDEFAULTS, FUNCTION_CLOSURE = 16, 48, 56, 64, 72
FUNCTION_BUILTINS, FUNCTION_NAME, FUNCTION_QUALNAME, FUNCTION_DOC = 24, 32, 40, 80
FUNCTION_VERSION = since(v11=128, v12=136, v14=144)
CODE_CONSTANTS = 24
CODE_WARM_UP = since(v11=52, v12=0)  # counts up to zero, and then the code is specialised
CODE_INSTRUCTIONS = since(v11=184, v12=192, v13=200, v14=208)
CODE_MONITORING = since(v11=0, v12=168, v13=176)
ACTIVE_MONITORS = since(
    v11=0, v12=15, v13=10, v14=11, v15=16
)  # a byte of tools for each event; the first 8 end with jumps
MONITORING_TOOLS = 0x3F3F3F3F3F3F3F3F  # all but the two that serve `settrace` and `setprofile`
WEAKREF_OBJECT = 16
EXCEPTION_ARGS = 24
GENERATOR_WEAKLIST, GENERATOR_NAME, GENERATOR_STATE, GENERATOR_FRAME = since(v11=(24, 32, 75, 80), v12=(16, 24, 67, 72))
GENERATOR_CREATED, GENERATOR_SUSPENDED = since(v11=(254, 255), v13=(253, 254), v15=(0, 1))
GENERATOR_CLEARED = since(v11=4, v15=5)
GENERATOR_CODE = since(v11=16, v12=0)

# Frames.
FRAME_OBJECT_BACK, FRAME_OBJECT_FRAME, TRACEBACK_FRAME = 16, 24, 24
FRAME_FUNCTION, FRAME_GLOBALS, FRAME_NAMES, FRAME_OBJECT = since(v11=(0, 8, 24, 40), v12=(16, 24, 40, 48))
FRAME_OBJECT_DATA = since(v11=48, v13=64, v14=72)  # where it keeps a frame that has ended
FRAME_OWNER, OWNED_BY_FRAME_OBJECT = since(v11=69, v12=70, v14=74), 2
FRAME_BUILTINS = FRAME_GLOBALS + 8
FRAME_OBJECT_TRACE, FRAME_OBJECT_EXTRA_LOCALS = 32, since(v11=0, v13=48)
FRAME_CODE, FRAME_PREVIOUS = since(v11=(32, 48), v12=(0, 8))
FRAME_INSTRUCTION, FRAME_TOP = 56, 64
FRAME_RETURN_OFFSET = since(v11=0, v12=68, v14=72)
FRAME_SLOTS = since(v11=72, v14=80)
INSTRUCTION_LAG = since(v11=2, v13=0)  # the frame names the unit before the next instruction
TAGGED_SLOTS = since(v11=False, v14=True)  # bit 0: the slot owns no reference; both low bits: an integer
NULL_SLOT = BORROWED_TAG = int(TAGGED_SLOTS)

# Threads and the interpreter.
THREAD_INTERPRETER = 16
THREAD_HANDLED = since(v11=120, v12=104, v13=120, v15=144)  # leads to the exception that is being handled
THREAD_RECURSION = since(v11=32, v12=28, v13=44, v14=48, v15=52)
THREAD_C_RECURSION = since(v11=0, v12=36, v13=52, v14=0)  # 0: calls of C have no count of their own
THREAD_C_FRAME = since(v11=56, v13=0)  # 0: the thread names its frame itself
CURRENT_FRAME = since(v11=8, v12=0, v13=72)
THREAD_ORIGIN_DEPTH = since(v11=184, v12=168, v15=192) + 2 * LONG_BYTES  # of the stack that each new coroutine records
THREAD_PROFILER, THREAD_TRACER = since(v11=(64, 72), v13=(80, 88), v15=(104, 112))
BREAKER_IN_THREAD = since(v11=False, v13=True)
EVAL_BREAKER = since(v11=100, v12=368, v13=24)
SIGNAL_BITS = since(v11=1, v13=2)  # of the breaker; before 3.13 it is one flag for all causes

RUNTIME_MAIN_THREAD = since(v11=80, v12=64, v13=656, v14=832, v15=960)
# 0: a signal raises the main thread's breaker in any case. On 3.12 it follows a table of the system's signals.
RUNTIME_SIGNALS_PENDING = since(v11=352, v12=1236 if IS_WINDOWS else 1420 if IS_MACOS else 2008, v13=0)
SIGNAL_CHECKS_COLLECT = since(v11=False, v12=True)  # if a collection has been scheduled

# The collector: a tracked object's header, and the young generation that follows its list head.
GC_NEXT, GC_FLAGS, GC_FINALISED = -16, -8, 1
YOUNG_THRESHOLD, YOUNG_COUNT = 16, 20

# NumPy 2.
NDARRAY_DATA, NDARRAY_RANK, NDARRAY_SHAPE, NDARRAY_STRIDES, NDARRAY_BASE = 16, 24, 32, 40, 48
NDARRAY_DTYPE, NDARRAY_FLAGS = 56, 64
NDARRAY_C_ORDER, NDARRAY_FORTRAN_ORDER, NDARRAY_OWNS_DATA = 1, 2, 4
NDARRAY_ALIGNED, NDARRAY_WRITEABLE, NDARRAY_WARNS_ON_WRITE = 0x100, 0x400, 1 << 31
DTYPE_SCALAR_TYPE, DTYPE_KIND, DTYPE_BYTE_ORDER, DTYPE_ITEM_SIZE = 16, 24, 26, 40
DTYPE_FIELDS, DTYPE_NAMES, DTYPE_TIME_DATA, TIME_DATA_UNIT = 96, 104, 112, 32
SCALAR_VALUE, TIME_UNIT = 16, 24
RECORD_DATA, RECORD_DTYPE, RECORD_FLAGS, RECORD_BASE = 24, 32, 40, 48
FLAT_LAST_AXIS, FLAT_INDEX, FLAT_SIZE, FLAT_COORDINATES, FLAT_LAST, FLAT_STRIDES = 16, 24, 32, 40, 296, 552
FLAT_BACKSTRIDES, FLAT_FACTORS, FLAT_ARRAY, FLAT_DATA, FLAT_IS_CONTIGUOUS = 808, 1064, 1320, 1328, 1336
