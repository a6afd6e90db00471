"""What pijit assumes of CPython's and NumPy's C structures, compared with the running interpreter's headers."""

import array
import collections
import functools
import itertools
import operator
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from pijit.arrays import abi
from pijit.cpython import gil, layout, listing, memory
from pijit.cpython.layout import since
from pijit.platform import LONG_BYTES

INCLUDE = Path(sysconfig.get_path("include"))
COMPILER = shutil.which("cc")


def members(structure, **names):
    """A member that a release lacks is None, and pijit's offset for it is 0."""
    return {name: f"offsetof({structure}, {member})" if member else "0" for name, member in names.items()}


CPYTHON = {
    **members("PyVarObject", TYPE="ob_base.ob_type", SIZE="ob_size"),
    "REFCOUNT_BITS": "8 * sizeof(((PyObject *)0)->ob_refcnt)",
    "HAS_IMMORTALS": since(
        v11="0", v12="(int32_t)_Py_IMMORTAL_REFCNT < 0", v14="(int32_t)_Py_IMMORTAL_INITIAL_REFCNT < 0"
    ),
    **members("PyFloatObject", FLOAT_VALUE="ob_fval"),
    **members("PyComplexObject", COMPLEX_REAL="cval.real", COMPLEX_IMAG="cval.imag"),
    **members("PyLongObject", INT_DIGITS=since(v11="ob_digit", v12="long_value.ob_digit")),
    "DIGIT_BITS": "PyLong_SHIFT",
    "INT_HAS_TAG": since(v11="0", v12="_PyLong_NON_SIZE_BITS == 3 && _PyLong_SIGN_MASK == 3"),
    **members("PyListObject", LIST_ITEMS="ob_item", LIST_CAPACITY="allocated"),
    **members("PyTupleObject", TUPLE_ITEMS="ob_item", TUPLE_HASH=since(v11=None, v14="ob_hash")),
    **members("PyBytesObject", BYTES_DATA="ob_sval"),
    **members("PyByteArrayObject", BYTEARRAY_DATA="ob_start"),
    **members("PyASCIIObject", STR_HASH="hash", STR_STATE="state", STR_WIDE_COPY=since(v11="wstr", v12=None)),
    "STR_KIND_SHIFT": "__builtin_ctz(STATE_BITS(kind))",
    "STR_INTERNED": "3 * STATE_BITS(interned)",
    "STR_COMPACT": "STATE_BITS(compact)",
    "STR_ASCII": "STATE_BITS(ascii)",
    "STR_ASCII_DATA": "sizeof(PyASCIIObject)",
    "STR_COMPACT_DATA": "sizeof(PyCompactUnicodeObject)",
    **members("PySliceObject", RANGE_START="start", RANGE_STOP="stop", RANGE_STEP="step"),
    **members("_PyDictViewObject", VIEW_SOURCE="dv_dict"),
    **members(
        "PyDictObject",
        DICT_TAG=since(v11="ma_version_tag", v14="_ma_watcher_tag"),
        DICT_KEYS="ma_keys",
        DICT_VALUES="ma_values",
    ),
    **members(
        "PyDictKeysObject",
        KEYS_LOG_SIZE="dk_log2_size",
        KEYS_LOG_INDEX_BYTES="dk_log2_index_bytes",
        KEYS_KIND="dk_kind",
        KEYS_VERSION="dk_version",
        KEYS_USABLE="dk_usable",
        KEYS_COUNT="dk_nentries",
        KEYS_INDICES="dk_indices",
    ),
    "DEFAULTDICT_FACTORY": "sizeof(PyDictObject)",
    **members("PySetObject", SET_USED="used", SET_MASK="mask", SET_TABLE="table", SET_FILL="fill", SET_HASH="hash"),
    **members("PyDictValues", VALUES_ITEMS="values"),
    "VALUES_WORD": since(
        v11="FROM_OBJECT(_PyObject_ValuesPointer)",
        v12="FROM_OBJECT(_PyObject_DictOrValuesPointer)",
        v13="MANAGED_DICT_OFFSET",
    ),
    "MANAGED_DICT": since(
        v11="FROM_OBJECT(_PyObject_ManagedDictPointer)",
        v12="FROM_OBJECT(_PyObject_DictOrValuesPointer)",
        v13="MANAGED_DICT_OFFSET",
    ),
    "HAS_VALUES_FLAG": since(v11="Py_TPFLAGS_MANAGED_DICT", v13="Py_TPFLAGS_INLINE_VALUES"),
    "MANAGED_DICT_FLAG": "Py_TPFLAGS_MANAGED_DICT",
    "MATCHES_SELF_FLAG": "_Py_TPFLAGS_MATCH_SELF",
    "DICT_WATCHER_BITS": since(v11="0", v12="(1 << DICT_MAX_WATCHERS) - 1"),
    "EXCEPTION_FLAG": "Py_TPFLAGS_BASE_EXC_SUBCLASS",
    "METHOD_DESCRIPTOR_FLAG": "Py_TPFLAGS_METHOD_DESCRIPTOR",
    "DICT_FLAG": "Py_TPFLAGS_DICT_SUBCLASS",
    "METACLASS_FLAG": "Py_TPFLAGS_TYPE_SUBCLASS",
    "IMMUTABLE_TYPE_FLAG": "Py_TPFLAGS_IMMUTABLETYPE",
    "HEAP_TYPE_FLAG": "Py_TPFLAGS_HEAPTYPE",
    "COLLECTED_FLAG": "Py_TPFLAGS_HAVE_GC",
    "ABSTRACT_FLAG": "Py_TPFLAGS_IS_ABSTRACT",
    **members(
        "PyTypeObject",
        TYPE_NAME="tp_name",
        TYPE_SIZE="tp_basicsize",
        TYPE_VECTORCALL_OFFSET="tp_vectorcall_offset",
        TYPE_DEALLOC="tp_dealloc",
        TYPE_HASH="tp_hash",
        TYPE_GETATTR="tp_getattro",
        TYPE_SETATTR="tp_setattro",
        TYPE_FLAGS="tp_flags",
        TYPE_TRAVERSE="tp_traverse",
        TYPE_COMPARE="tp_richcompare",
        TYPE_WEAKLIST="tp_weaklistoffset",
        TYPE_ITERNEXT="tp_iternext",
        TYPE_BASE="tp_base",
        TYPE_INIT="tp_init",
        TYPE_NEW="tp_new",
        TYPE_DEL="tp_del",
        TYPE_VERSION="tp_version_tag",
        TYPE_FINALIZE="tp_finalize",
    ),
    **members("PyHeapTypeObject", TYPE_SHARED_KEYS="ht_cached_keys"),
    **members("PyMemberDescrObject", MEMBER_DEFINITION="d_member"),
    **members("PyMemberDef", MEMBER_TYPE="type", MEMBER_OFFSET="offset", MEMBER_FLAGS="flags"),
    "MEMBER_IS_OBJECT": "T_OBJECT_EX",
    "MEMBER_IS_AUDITED": "PY_AUDIT_READ",
    **members("PyTypeObject", TYPE_DESCRIPTOR_GET="tp_descr_get", TYPE_DESCRIPTOR_SET="tp_descr_set"),
    **members("PyTypeObject", TYPE_DICT_OFFSET="tp_dictoffset", TYPE_NUMBER_METHODS="tp_as_number"),
    **members("PyTypeObject", TYPE_SEQUENCE_METHODS="tp_as_sequence", TYPE_MAPPING_METHODS="tp_as_mapping"),
    **members("PyHeapTypeObject", TYPE_NAME_OBJECT="ht_name"),
    **members("PyNumberMethods", NUMBER_BOOL="nb_bool"),
    **members("PyMappingMethods", METHODS_LENGTH="mp_length"),
    **members("PyDescrObject", DESCRIPTOR_CLASS="d_type"),
    **members("PyGetSetDef", GETSET_GETTER="get"),
    "METH_FASTCALL": "METH_FASTCALL",
    "ARGUMENTS_OFFSET_FLAG": "PY_VECTORCALL_ARGUMENTS_OFFSET",
    **members("PyDateTime_Time", HAS_ZONE="hastzinfo", TIME_ZONE="tzinfo"),
    **members("PyDateTime_DateTime", DATETIME_ZONE="tzinfo"),
    **members("PyCellObject", CELL_VALUE="ob_ref"),
    **members("PyMethodObject", METHOD_FUNCTION="im_func", METHOD_SELF="im_self"),
    **members("PyCFunctionObject", BUILTIN_DEFINITION="m_ml", BUILTIN_SELF="m_self"),
    **members("PyMethodDescrObject", DESCRIPTOR_DEFINITION="d_method"),
    **members(
        "PyFunctionObject",
        FUNCTION_GLOBALS="func_globals",
        FUNCTION_BUILTINS="func_builtins",
        FUNCTION_NAME="func_name",
        FUNCTION_DOC="func_doc",
        FUNCTION_QUALNAME="func_qualname",
        FUNCTION_CODE="func_code",
        FUNCTION_DEFAULTS="func_defaults",
        FUNCTION_KWDEFAULTS="func_kwdefaults",
        FUNCTION_CLOSURE="func_closure",
        FUNCTION_VERSION="func_version",
    ),
    **members(
        "PyCodeObject",
        CODE_CONSTANTS="co_consts",
        CODE_WARM_UP=since(v11="co_warmup", v12=None),
        CODE_INSTRUCTIONS="co_code_adaptive",
        CODE_MONITORING=since(v11=None, v12="_co_monitoring"),
    ),
    "ACTIVE_MONITORS": since(v11="0", v12="offsetof(_PyCoMonitoringData, active_monitors)"),
    "MONITORING_TOOLS": since(
        v11="0x3F3F3F3F3F3F3F3F",
        v12="0x0101010101010101 * (255 & ~(1 << PY_MONITORING_SYS_PROFILE_ID | 1 << PY_MONITORING_SYS_TRACE_ID))",
    ),
    **members("PyWeakReference", WEAKREF_OBJECT="wr_object"),
    **members("PyBaseExceptionObject", EXCEPTION_ARGS="args"),
    **members(
        "PyGenObject",
        GENERATOR_CODE=since(v11="gi_code", v12=None),
        GENERATOR_WEAKLIST="gi_weakreflist",
        GENERATOR_NAME="gi_name",
        GENERATOR_STATE="gi_frame_state",
        GENERATOR_FRAME="gi_iframe",
    ),
    "GENERATOR_CREATED": "(unsigned char)FRAME_CREATED",
    "GENERATOR_SUSPENDED": "(unsigned char)FRAME_SUSPENDED",
    **members(
        "PyFrameObject",
        FRAME_OBJECT_BACK="f_back",
        FRAME_OBJECT_FRAME="f_frame",
        FRAME_OBJECT_TRACE="f_trace",
        FRAME_OBJECT_DATA="_f_frame_data",
        FRAME_OBJECT_EXTRA_LOCALS=since(v11=None, v13="f_extra_locals"),
    ),
    "GENERATOR_CLEARED": "FRAME_CLEARED",
    **members("PyTracebackObject", TRACEBACK_FRAME="tb_frame"),
    **members(
        "_PyInterpreterFrame",
        FRAME_FUNCTION=since(v11="f_func", v12="f_funcobj"),
        FRAME_GLOBALS="f_globals",
        FRAME_BUILTINS="f_builtins",
        FRAME_NAMES="f_locals",
        FRAME_OBJECT="frame_obj",
        FRAME_CODE=since(v11="f_code", v13="f_executable"),
        FRAME_PREVIOUS="previous",
        FRAME_INSTRUCTION=since(v11="prev_instr", v13="instr_ptr"),
        FRAME_TOP=since(v11="stacktop", v14="stackpointer"),
        FRAME_RETURN_OFFSET=since(v11=None, v12="return_offset"),
        FRAME_OWNER="owner",
        FRAME_SLOTS="localsplus",
    ),
    "OWNED_BY_FRAME_OBJECT": "FRAME_OWNED_BY_FRAME_OBJECT",
    "TAGGED_SLOTS": since(v11="0", v14="Py_TAG_REFCNT == 1 && Py_INT_TAG == 3"),
    "BORROWED_TAG": since(v11="0", v14="Py_TAG_REFCNT"),
    "NULL_SLOT": since(v11="0", v14="PyStackRef_NULL.bits"),
    **members(
        "PyThreadState",
        THREAD_INTERPRETER="interp",
        THREAD_HANDLED="exc_info",
        THREAD_RECURSION=since(v11="recursion_remaining", v12="py_recursion_remaining"),
        THREAD_C_RECURSION=since(v11=None, v12="c_recursion_remaining", v14=None),
        THREAD_C_FRAME=since(v11="cframe", v13=None),
        THREAD_ORIGIN_DEPTH="coroutine_origin_tracking_depth",
        THREAD_PROFILER="c_profilefunc",
        THREAD_TRACER="c_tracefunc",
    ),
    **members(since(v11="_PyCFrame", v13="PyThreadState"), CURRENT_FRAME="current_frame"),
    "EVAL_BREAKER": since(
        v11="offsetof(PyInterpreterState, ceval.eval_breaker)", v13="offsetof(PyThreadState, eval_breaker)"
    ),
    "SIGNAL_BITS": since(v11="1", v13="_PY_SIGNALS_PENDING_BIT"),
    **members(
        "_PyRuntimeState",
        RUNTIME_MAIN_THREAD="main_thread",
        RUNTIME_SIGNALS_PENDING=since(v11="ceval.signals_pending", v13=None),
    ),
    "GC_NEXT": "offsetof(PyGC_Head, _gc_next) - sizeof(PyGC_Head)",
    "GC_FLAGS": "offsetof(PyGC_Head, _gc_prev) - sizeof(PyGC_Head)",
    "GC_FINALISED": "_PyGC_PREV_MASK_FINALIZED",
    **members("struct gc_generation", YOUNG_THRESHOLD="threshold", YOUNG_COUNT="count"),
    **members(
        "PyArrayObject_fields",
        NDARRAY_DATA="data",
        NDARRAY_RANK="nd",
        NDARRAY_SHAPE="dimensions",
        NDARRAY_STRIDES="strides",
        NDARRAY_BASE="base",
        NDARRAY_DTYPE="descr",
        NDARRAY_FLAGS="flags",
    ),
    "NDARRAY_C_ORDER": "NPY_ARRAY_C_CONTIGUOUS",
    "NDARRAY_FORTRAN_ORDER": "NPY_ARRAY_F_CONTIGUOUS",
    "NDARRAY_OWNS_DATA": "NPY_ARRAY_OWNDATA",
    "NDARRAY_ALIGNED": "NPY_ARRAY_ALIGNED",
    "NDARRAY_WRITEABLE": "NPY_ARRAY_WRITEABLE",
    **members(
        "PyArray_Descr",
        DTYPE_SCALAR_TYPE="typeobj",
        DTYPE_KIND="kind",
        DTYPE_BYTE_ORDER="byteorder",
        DTYPE_ITEM_SIZE="elsize",
    ),
    **members("_PyArray_LegacyDescr", DTYPE_FIELDS="fields", DTYPE_NAMES="names", DTYPE_TIME_DATA="c_metadata"),
    **members("PyArray_DatetimeDTypeMetaData", TIME_DATA_UNIT="meta"),
    **members("PyDatetimeScalarObject", TIME_UNIT="obmeta"),
    **members(
        "PyVoidScalarObject", RECORD_DATA="obval", RECORD_DTYPE="descr", RECORD_FLAGS="flags", RECORD_BASE="base"
    ),
    **members(
        "PyArrayIterObject",
        FLAT_LAST_AXIS="nd_m1",
        FLAT_INDEX="index",
        FLAT_SIZE="size",
        FLAT_COORDINATES="coordinates",
        FLAT_LAST="dims_m1",
        FLAT_STRIDES="strides",
        FLAT_BACKSTRIDES="backstrides",
        FLAT_FACTORS="factors",
        FLAT_ARRAY="ao",
        FLAT_DATA="dataptr",
        FLAT_IS_CONTIGUOUS="contiguous",
    ),
    **members("PyCDoubleScalarObject", SCALAR_VALUE="obval"),
}
CPYTHON |= since(
    v11={},
    v12={
        **members("_PyListIterObject", ITERATOR_INDEX="it_index", ITERATOR_SOURCE="it_seq"),
        **members(
            "_PyRangeIterObject", RANGE_ITERATOR_START="start", RANGE_ITERATOR_STEP="step", RANGE_ITERATOR_LENGTH="len"
        ),
    },
)
CPYTHON |= since(
    v11={},
    v13={
        "VALUES_VALID": "offsetof(PyDictValues, valid) - offsetof(PyDictValues, values)",
        "VALUES_SIZE": "offsetof(PyDictValues, size) - offsetof(PyDictValues, values)",
    },
)

FOUND = members("PyInterpreterState", INTERPRETER_EVAL_HOOK="eval_frame")
GIL = members("struct _gil_runtime_state", _HOLDER="last_holder", _LOCKED="locked", _SWITCHES="switch_number")
CODE_FLAGS = {
    name: f"CO_{name}"
    for name in (
        "OPTIMIZED",
        "VARARGS",
        "VARKEYWORDS",
        "GENERATOR",
        "COROUTINE",
        "ITERABLE_COROUTINE",
        "ASYNC_GENERATOR",
    )
}
NUMPY = {
    **members("PyUFuncObject", UFUNC_LOOPS="functions", UFUNC_LOOP_DATA="data", UFUNC_LOOP_COUNT="ntypes"),
    **members("bitgen_t", BITS_STATE="state", BITS_NEXT_DOUBLE="next_double"),
    "BITS_BYTES": "sizeof(bitgen_t)",
    "BUFFER_SIZE": "NPY_BUFSIZE",
}

INTERNAL = ("runtime", "interp", "ceval", "frame", "dict", "gc", "long", "object", "list", "range", "stackref")
INTERNAL += ("interpframe", "genobject", "instruments")
PROGRAM = """
#define Py_BUILD_CORE 1
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <structmember.h>
#include <datetime.h>
%s
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/random/bitgen.h>
#include <numpy/ufuncobject.h>

#define STATE_BITS(name) ({PyASCIIObject s = {0}; s.state.name = 1; int bits; memcpy(&bits, &s.state, 4); bits;})
#define FROM_OBJECT(find) ({PyObject some[8]; (char *)find(some + 4) - (char *)(some + 4);})

int main(void) {
%s
}
"""


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    if COMPILER is None or not (INCLUDE / "internal").is_dir():
        pytest.skip("needs a C compiler and CPython's headers")
    folder = tmp_path_factory.mktemp("headers")
    headers = [name for part in INTERNAL if (INCLUDE / (name := f"internal/pycore_{part}.h")).exists()]

    def run(expressions):
        lines = [f'printf("%lld\\n", (long long)({expression}));' for expression in expressions.values()]
        (folder / "facts.c").write_text(PROGRAM % ("\n".join(f"#include <{n}>" for n in headers), "\n".join(lines)))
        command = [COMPILER, "-O1", "-DNDEBUG", "-w", f"-I{INCLUDE}", f"-I{np.get_include()}", "facts.c", "-o", "facts"]
        built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr
        return dict(zip(expressions, map(int, subprocess.check_output(folder / "facts").split()), strict=True))

    return run


def test_the_headers_agree(evaluate):
    tables = {layout: CPYTHON, memory: FOUND, gil: GIL, listing: CODE_FLAGS, abi: NUMPY}
    ours = {name: getattr(module, name) for module, table in tables.items() for name in table}
    assert ours == evaluate({name: expression for table in tables.values() for name, expression in table.items()})


def test_the_place_in_numpys_table_of_functions():
    header = (Path(np.get_include()) / "numpy" / "__multiarray_api.h").read_text()
    assert re.search(r"#define PyArray_NewFromDescr\b.*?PyArray_API\[(\d+)\]", header, re.S)[1] == str(
        abi.NEW_FROM_DESCR
    )


# The structures that only a `.c` file declares.


def advanced(iterator, steps):
    for _ in range(steps):
        next(iterator)
    return iterator


def buffered_reader():
    with open(__file__, "rb", buffering=4096) as file:
        file.read(7)
        words = [memory.field(file, getattr(layout, f"BUFFERED_{name}")) for name in ("POSITION", "READ_END")]
        return [*words, memory.field(file, layout.BUFFERED_CLOSED_CHECKS) >> 32]


RING = functools.lru_cache(2)(abs)
RING(-1), RING(-2)
LINKS = list(memory.object_at(memory.field(RING, layout.MEMO_TABLE)).values())
PARTIAL, MEMO = functools.partial(abs, 1, a=2), functools.cache(abs)
for _number in -1, -2, -1, -1, -1:
    MEMO(_number)
ITEMS, TABLE, MEMBERS, QUEUE = [1, 2, 3, 4], {"a": 1}, {1}, collections.deque([1], 77)
SOURCE, NUMBERS, LARGE = iter(ITEMS), array.array("d", ITEMS), 2**70
RANGE = advanced(iter(range(100, 1000, 9)), 3)
SEQUENCES = ITEMS, tuple(ITEMS), "abcd", "\xe9bcd", b"abcd", bytearray(4), np.empty(4)

# Each offset, with objects and the word that each must have there.
WORDS = {
    "ARRAY_DATA": [(NUMBERS, NUMBERS.buffer_info()[0])],
    "ARRAY_DESCRIPTOR": [(NUMBERS, memory.field(array.array("d"), layout.ARRAY_DESCRIPTOR))],
    "DEQUE_MAXLEN": [(QUEUE, 77), (collections.deque(), -1)],
    "DEQUE_ITERATOR_BLOCK": [(iter(QUEUE), memory.field(QUEUE, layout.DEQUE_LEFT_BLOCK))],
    "DEQUE_ITERATOR_INDEX": [(advanced(iter(QUEUE), 1), memory.field(QUEUE, layout.DEQUE_LEFT_INDEX) + 1)],
    "DEQUE_ITERATOR_STATE": [(advanced(iter(collections.deque(range(9))), 2), 9)],
    "DEQUE_ITERATOR_LEFT": [(advanced(iter(collections.deque(range(9))), 2), 7)],
    "DICT_ITERATOR_USED": [(advanced(iter(dict.fromkeys(range(9))), 2), 9)],
    "DICT_ITERATOR_INDEX": [(advanced(iter(dict.fromkeys(range(9))), 2), 2)],
    "DICT_ITERATOR_LEFT": [(advanced(iter(dict.fromkeys(range(9))), 2), 7)],
    "DEQUE_ITERATOR_SOURCE": [(iter(QUEUE), id(QUEUE))],
    "ITERATOR_INDEX": [(advanced(iter(items), 3), 3) for items in (*SEQUENCES, NUMBERS)]
    + [(reversed(items), 3) for items in SEQUENCES[:3]],
    "ITERATOR_SOURCE": [(iter(items), id(items)) for items in SEQUENCES] + [(reversed(ITEMS), id(ITEMS))],
    "RANGE_START": [(range(11, 22, 3), id(11))],
    "RANGE_STOP": [(range(11, 22, 3), id(22))],
    "RANGE_STEP": [(range(11, 22, 3), id(3))],
    "RANGE_ITERATOR_INDEX": [(RANGE, 3)] if layout.RANGE_ITERATOR_INDEX else [],
    "RANGE_ITERATOR_START": [(RANGE, 100 if layout.RANGE_ITERATOR_INDEX else 127)],
    "RANGE_ITERATOR_STEP": [(RANGE, 9)],
    "RANGE_ITERATOR_LENGTH": [(RANGE, 100 if layout.RANGE_ITERATOR_INDEX else 97)],
    "ENUMERATE_INDEX": [(enumerate(SOURCE, 77), 77)],
    "ENUMERATE_SOURCE": [(enumerate(SOURCE), id(SOURCE))],
    "ENUMERATE_BIG_INDEX": [(enumerate(SOURCE), 0), (enumerate(SOURCE, LARGE), id(LARGE))],
    "COUNT_OBJECT": [(itertools.count(), 0), (itertools.count(LARGE), id(LARGE))],
    "COUNT_STEP": [(itertools.count(0, LARGE), id(LARGE))],
    "VIEW_SOURCE": [(iter(MEMBERS), id(MEMBERS)), *((of, id(TABLE)) for of in (TABLE.items(), iter(TABLE.items())))],
    "DEFAULTDICT_FACTORY": [(collections.defaultdict(list), id(list))],
    "PARTIAL_FUNCTION": [(PARTIAL, id(abs))],
    "PARTIAL_ARGUMENTS": [(PARTIAL, id(PARTIAL.args))],
    "PARTIAL_KEYWORDS": [(PARTIAL, id(PARTIAL.keywords))],
    "GETTER_COUNT": [(operator.itemgetter(5, 6, 7), 3), (operator.itemgetter((5, 6)), 1)],
    "MEMO_TYPED": [(MEMO, 0), (functools.lru_cache(typed=True)(abs), 1)],
    "MEMO_MOST": [(MEMO, -1), (functools.lru_cache(77)(abs), 77)],
    "MEMO_FUNCTION": [(MEMO, id(abs))],
    "LINK_OLDER": [(RING, id(LINKS[1])), (LINKS[1], id(LINKS[0])), (LINKS[0], id(RING))],
    "LINK_NEWER": [(RING, id(LINKS[0])), (LINKS[0], id(LINKS[1])), (LINKS[1], id(RING))],
    "LINK_RESULT": [(LINKS[0], id(1)), (LINKS[1], id(2))],
    "PROPERTY_GETTER": [(property(abs, len), id(abs))],
    "MEMO_HITS": [(MEMO, 3)],
    "MEMO_MISSES": [(MEMO, 2)],
    "TUPLE_GETTER_INDEX": [(collections.namedtuple("Row", "a b c d").d, 3)],
}
# Likewise, with the value of the object that the word leads to.
OBJECTS = {
    "GETTER_KEYS": [
        (operator.itemgetter(5), 5),
        (operator.itemgetter(5, 6), (5, 6)),
        (operator.attrgetter("a"), ("a",)),
    ],
    "MEMO_TABLE": [(MEMO, {-1: 1, -2: 2})],
    "ZIP_SOURCES": [(zip(SOURCE, SOURCE), (SOURCE, SOURCE))],
    "DICT_ITERATOR_RESULT": [(iter(TABLE.items()), (None, None))],
}
# Likewise, with an `int` of C.
FLAGS = {
    "ZIP_STRICT": [(zip(SOURCE, strict=True), 1), (zip(SOURCE), 0)],
}


@pytest.mark.parametrize(
    ("table", "read"),
    [(WORDS, int), (OBJECTS, memory.object_at), (FLAGS, lambda word: word & 0xFFFFFFFF)],
    ids=["words", "objects", "flags"],
)
def test_live_objects_agree(table, read):
    def member(of, name):
        return memory.number(of, getattr(layout, name), LONG_BYTES if name.startswith("RANGE_ITERATOR") else 8)

    found = {name: [(of, read(member(of, name))) for of, _ in table[name]] for name in table}
    assert found == table


def test_a_buffered_reader():
    assert buffered_reader() == [7, 4096, 1]


def test_the_blocks_of_a_deque():
    queue = collections.deque(range(100))
    state = memory.field(queue, layout.DEQUE_STATE)
    queue.pop()
    left, right = memory.field(queue, layout.DEQUE_LEFT_BLOCK), memory.field(queue, layout.DEQUE_RIGHT_BLOCK)
    first, last = memory.field(queue, layout.DEQUE_LEFT_INDEX), memory.field(queue, layout.DEQUE_RIGHT_INDEX)
    assert (memory.word(left + layout.BLOCK_NEXT), memory.word(right + layout.BLOCK_PREVIOUS)) == (right, left)
    assert memory.word(left + layout.BLOCK_ITEMS + 8 * first) == id(0)
    assert memory.word(right + layout.BLOCK_ITEMS + 8 * last) == id(98)
    assert (last + layout.BLOCK_LENGTH - first, memory.field(queue, layout.DEQUE_STATE)) == (98, state + 1)


def test_the_nodes_of_an_ordered_dict():
    table = collections.OrderedDict(a=1, b=2)
    first, last = memory.field(table, layout.ORDERED_FIRST), memory.field(table, layout.ORDERED_LAST)
    assert (memory.word(first + layout.NODE_NEXT), memory.word(last + layout.NODE_PREVIOUS)) == (last, first)
    assert memory.word(last + layout.NODE_KEY) == id("b")
    assert memory.word(memory.field(table, layout.ORDERED_NODES) + 8) == last
    assert memory.field(table, layout.ORDERED_KEYS) == memory.field(table, layout.DICT_KEYS)
    assert (memory.field(table, layout.ORDERED_NODE_COUNT), memory.field(table, layout.ORDERED_STATE)) == (8, 2)


def test_the_flag_of_an_array_that_warns_when_it_is_written():
    stretched = np.broadcast_arrays(np.zeros(1), np.zeros(3))[0]
    flags = [memory.field(of, layout.NDARRAY_FLAGS) & layout.NDARRAY_WARNS_ON_WRITE for of in (stretched, np.zeros(3))]
    assert flags == [layout.NDARRAY_WARNS_ON_WRITE, 0]


def test_small_integers_are_shared():
    assert all(int(str(number)) is int(str(number)) for number in layout.SMALL_INTS)


def test_no_offset_goes_unchecked():
    apart = {"BUFFERED_CLOSED_CHECKS", "BUFFERED_POSITION", "BUFFERED_READ_END", "NDARRAY_WARNS_ON_WRITE"}
    behaviour = {
        "MINOR",
        "LONG_BYTES",
        "ITERATOR_SLOTS",
        "INSTRUCTION_LAG",
        "VALUES_VALID",
        "VALUES_SIZE",
        "DICT_VERSION_STEP",
    }
    numbers = {name for name, value in vars(layout).items() if type(value) is int}
    apart |= {name for name in numbers if name.startswith(("DEQUE_", "BLOCK_", "ORDERED_", "NODE_"))}
    assert numbers - {*CPYTHON, *WORDS, *OBJECTS, *FLAGS} - apart - behaviour == set()
