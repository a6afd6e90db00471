"""The operation table. A row gives an operation's result, its effects and its meaning.

The meaning is a Python expression over the operands `a`, `b`, `c`, `d` (or all of them, `args`) and the node's
attribute `k`. If it raises, or `check` is false of the result `r`, the region exits. A row without one has a function
in `codegen/meanings/`, and each has a lowering in `codegen/native/lowering/`: both go by its name, with `_` for `.`.
The bytecode back end emits the expression, unless `codegen/bytecode/` has another form for it.
"""

from types import FrameType, NoneType

from pijit.cpython.originals import functools
from pijit.graph import kinds
from pijit.graph.attributes import Callee, CallOut, Field, Function, GlobalName, Part, RecordedState, StoredNumber
from pijit.graph.kinds import ADDRESS, ANY, BOOL, CHAR, COMPLEX, DICT, FLOAT, INT, LIST, NUMBER, STR, TUPLE, UINT, Kind
from pijit.platform.light_typing import Any, Literal
from pijit.reasons import Reason


class Heap:
    """Parts of the heap that cannot overlap. Fields and globals are told apart further, by name."""

    LIST_SIZE = 1
    LIST_ITEM = 2
    FIELD = 4
    GLOBAL = 8
    CELL = 16
    TABLE_KEYS = 32  # which keys a dict or a set has, and where
    BUFFER_SHAPE = 64
    BUFFER = 128
    OTHER = 256  # iterators, deques, random generators
    TABLE_VALUES = 512
    LIST = LIST_SIZE | LIST_ITEM
    TABLE = TABLE_KEYS | TABLE_VALUES
    CONTENTS = LIST | TABLE | FIELD | GLOBAL  # what a comparison of containers can see
    ALL = 1023


class Op:
    """One row. Passes ask it, and keep no lists of their own. A fact that is left out costs only speed."""

    name: str
    result: Kind | None  # capture may know better
    meaning: str
    check: str = ""
    attr: object = NoneType  # the type of the node's attribute; see `attributes.py`
    lowering: str = ""  # the module of lowering/ that has it, if not one of the usual

    # What it does.
    exits: bool = False  # it may leave the region, before it has had any effect
    reads: int = 0
    writes: int = 0
    others_run: bool = False  # other threads may run during it, so all cached facts end, except the `steady` ones
    fresh: bool = False  # the result is a new reference
    frees: str = ""  # it may free "leaves" or "anything", so what is still needed must be owned
    waits: bool = False  # it is a call, whose checkpoint has the frame as it waits, without the operands
    error_stands: bool = False  # what it raises is the program's to see, since it cannot be done again
    pinned: bool = False  # it relies on a branch, and stays where it is
    twin_of: "Op | None" = None  # it stands for this load or store, at a place whose writes a loop defers

    # What passes may count on.
    steady: bool = False  # its answer lasts while others run, if its operands keep their classes and shapes
    never_null: bool = False  # even where nothing is known of the result's kind
    takes_null: bool = False  # an operand may be unbound
    takes_numbers: bool = False  # it needs only the value of a NumPy scalar, and not the object
    narrows: bool = False  # the result is its operand, as a narrower kind
    no_container: bool = False  # though the result is `fresh`, the collector gets nothing new to track
    repeatable: bool = False  # though the result is `fresh`, making it twice does no harm
    removable: bool = False  # though it `exits`, that is only for lack of memory
    skips_elements: bool = False  # of an array among its operands, it looks only at the place and the shape
    keeps_no_array: bool = False  # the result is no view of an operand, and holds none
    leaves_list: bool = False  # it neither keeps a list that is its first operand, nor puts anything in it
    stores_item: bool = False  # all that it does with such a list is to put its last operand there
    on_arrays: bool = False  # its result, if it is an object, is an array or a number
    is_kernel: bool = False  # it runs a loop over whole arrays
    fuses: bool = False  # it is a step on whole arrays, which becomes part of a kernel
    is_output: bool = False  # it takes a result from the kernel just before it
    is_note: bool = False  # it only records what capture has concluded from machine words or layouts

    # What the bytecode back end asks of capture.
    slow_in_bytecode: bool = False  # capture takes another way where it has one
    called_in_bytecode: bool = False  # a signal handler may run once the write is done, so a checkpoint precedes it

    # How the bytecode back end writes it.
    replaces: "Op | None" = None  # it is a store, and this load gives what it overwrites
    general: "Op | None" = None  # it stores a number in the old one's object, and this store takes any value
    is_statement: bool = False  # it is written out by hand, and may use each operand twice

    # What is learnt when it exits.
    adapts: bool = False  # capture has another way for it
    blames: bool = False  # its first operand is handed over as feedback
    cause: Reason | None = None  # what a report says, if it can say more than the operation's name

    def __init__(self, name: str, result: Kind | None = ANY, meaning: str = "", **facts: Any) -> None:
        assert facts.keys() <= vars(Op).keys(), facts
        vars(self).update(facts, name=name, result=result, meaning=meaning)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a row does not change")

    def twin(self, **changes: Any) -> "Op":
        """Make the row that stands for this one at a place whose writes a loop defers."""
        return Op(**{**vars(self), **changes, "lowering": "deferred", "twin_of": self})

    def __repr__(self) -> str:
        return self.name


OPS: dict[str, Op] = {}


def define(name: str, result: Kind | None = ANY, meaning: str = "", **facts: object) -> Op:
    op = OPS[name] = Op(name, result, meaning, **facts)
    return op


def _family(prefix: str, result: Kind, meanings: dict[str, str], **facts: object) -> dict[str, Op]:
    return {name: define(f"{prefix}.{name}", result, meaning, **facts) for name, meaning in meanings.items()}


# It gives a reference to something that the collector knows already or never will: an old item, say, or a string.
_giving = functools.partial(define, exits=True, fresh=True, no_container=True)

# Structure.
CONST = define("const", never_null=True, attr=object)
PARAM = define("param", pinned=True, never_null=True)
CHECKPOINT = define("checkpoint", None, pinned=True, cause=Reason.FINALISER, attr=RecordedState)
POLL = define(
    "poll", None, check="True", exits=True, pinned=True, is_statement=True, attr=Literal["call", "never"] | None
)
_calling = functools.partial(
    _giving, reads=Heap.ALL, writes=Heap.ALL, others_run=True, frees="anything", waits=True, never_null=True
)
CALL_UNIT = _calling("unit.call", slow_in_bytecode=True, is_statement=True, cause=Reason.RAISES, attr=Callee)
# It calls its first operand, and releases them all.
CALL_OUT = _calling(
    "call_out", no_container=False, error_stands=True, slow_in_bytecode=True, cause=Reason.RAISES, attr=CallOut
)
GUARD_CALL_OUT = define("call_out.guard", None, check="True", exits=True, steady=True, lowering="call_outs")
# After a call that catches. The evaluator exits with the exception instead.
HAS_RAISED = define("catch.has_raised", BOOL, "False", pinned=True, lowering="unwinding")
CATCHER = define("catch.frame_object", kinds.exact(FrameType), "None", pinned=True, fresh=True, lowering="unwinding")
RAISED_BY_UNIT = define("catch.error_of_unit", ANY, "a", pinned=True, fresh=True, lowering="unwinding")
OBJECT_IS_PRIVATE = define("frame_object.is_private", BOOL, "True", pinned=True, takes_null=True, lowering="unwinding")
ERROR_MATCHES = define("error.matches", BOOL, "type.__subclasscheck__(b, type(a))", lowering="unwinding")
BOX = _giving("box", ANY, "a", never_null=True, lowering="call_outs")  # any value, as an object
GUARD = define("guard", None, check="a if k else not a", exits=True, attr=bool)
_testing = functools.partial(define, steady=True, takes_null=True, leaves_list=True)
_narrowing = functools.partial(define, result=ANY, steady=True, never_null=True, narrows=True, attr=Kind)
GUARD_KIND = _narrowing("kind.guard", exits=True, takes_null=True, leaves_list=True, blames=True)
GUARD_BOUND = _testing("bound.guard", None, check="a is not NULL", exits=True)
GUARD_UNAUDITED = define("unaudited.guard", None, check="not is_audited()", exits=True, adapts=True)
TEST_KIND = _testing("kind.test", BOOL, attr=Kind)
ASSUME_KIND = _narrowing("kind.assume", meaning="unbox(a, k)", pinned=True, leaves_list=True)
UNBOX = define(
    "kind.unbox", ANY, "unbox(a, k)", steady=True, attr=Kind
)  # the result of a C function that always gives this kind
SHADOW = define("shadow", ANY, "a", steady=True, takes_numbers=True)
IS = define("is_same", BOOL, "a is b", steady=True, takes_null=True)
IS_BOUND = define("is_bound", BOOL, "a is not NULL", steady=True, takes_null=True)
SELECT = define("select", ANY, "b if a else c", steady=True, never_null=True, takes_numbers=True)
FRAME_IS_PRIVATE = define("frame.is_private", BOOL, pinned=True)

# Numbers.
NOT = define("bool.not", BOOL, "not a")
BOOL_OPS = _family("bool", BOOL, {"and": "a & b", "or": "a | b", "xor": "a ^ b"})
BOOL_TO_INT = define("bool.to_int", INT, "1 if a else 0")
INT_OPS = _family(
    "int", INT, {"and": "a & b", "or": "a | b", "xor": "a ^ b", "invert": "~a", "bit_length": "a.bit_length()"}
)
INT_OPS |= _family(
    "int",
    INT,
    {"floordiv": "a // b", "mod": "a % b", "neg": "-a"}
    | {"lshift": "a << b", "rshift": "a >> b", "abs": "a if a >= 0 else -a"},
    exits=True,
    adapts=True,
)
INT_OPS |= _family(
    "int", INT, {"add": "a + b", "sub": "a - b", "mul": "a * b"}, exits=True, adapts=True, cause=Reason.OVERFLOW
)
INT_OPS["pow"] = define("int.pow", INT, "a ** b", check="b >= 0", exits=True, adapts=True)
INT_OPS["truediv"] = define("int.truediv", FLOAT, exits=True, adapts=True)
INT_GCD = define("int.gcd", INT, "k(a, b)", exits=True, adapts=True, attr=Function)
INT_OVERFLOWS = define("int.overflows", BOOL, attr=str)  # k names the operation
# The value of an instance of a subclass.
INT_INSIDE = define("int.inside", INT, "k(a)", exits=True, steady=True, adapts=True, attr=Function)
INT_STEP = define("int.step", INT, "a + b")  # of an iterator, which cannot overflow where it matters
INT_TO_FLOAT = define("int.to_float", FLOAT, "float(a)", exits=True, adapts=True)
INT_TO_EXACT_FLOAT = define(
    "int.to_exact_float", FLOAT, "float(a)", check=f"{-(1 << 53)} <= a <= {1 << 53}", exits=True, adapts=True
)
RANGE_LENGTH = define("range.length", INT, "len(range(a, b, c))", exits=True)
# Modulo 2**64.
WORD_OPS = _family("word", UINT, {"add": "", "sub": "", "mul": "", "and": "a & b", "or": "a | b", "xor": "a ^ b"})
WORD_OPS |= _family(
    "word", UINT, {"lshift": "", "rshift": "a >> b", "mod": "a % b", "floordiv": "a // b"}, exits=True, adapts=True
)
MULTIPLY_ADD_MOD = define("word.multiply_add_mod", UINT, "(a * b + c) % d", exits=True, adapts=True)
CHANGE_SIGN = define("word.change_sign", INT, exits=True, adapts=True)  # the same number as the other of INT and UINT
UINT_TO_FLOAT = define("word.to_float", FLOAT, "float(a)")
NOTE_WORD = define("word.note", None, check="-(2**63) <= a < 2**63", is_note=True)  # `a` is within a word
RETYPE = define("retype", ANY, steady=True, takes_numbers=True)  # the same bits as another kind

_RELATIONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}


def _comparisons(prefix: str) -> dict[str, Op]:
    return {symbol: define(f"{prefix}.{name}", BOOL, f"a {symbol} b") for symbol, name in _RELATIONS.items()}


COMPARE = {INT: _comparisons("int"), UINT: _comparisons("word"), FLOAT: _comparisons("float")}

FLOAT_OPS = _family("float", FLOAT, {"add": "a + b", "sub": "a - b", "mul": "a * b", "neg": "-a", "abs": "abs(a)"})
FLOAT_OPS |= _family(
    "float", FLOAT, {"truediv": "a / b", "floordiv": "a // b", "mod": "a % b"}, exits=True, adapts=True
)
FLOAT_OPS["pow"] = define("float.pow", FLOAT, "a ** b", check="type(r) is float", exits=True, adapts=True)
FLOAT_TO_INT = define(
    "float.to_int", INT, "k(a)", exits=True, adapts=True, attr=Function
)  # k is int, round, math.floor or math.ceil
FLOAT_TEST = define("float.test", BOOL, "k(a)", attr=Function)  # k is math.isnan, math.isinf or math.isfinite
FLOAT_MATH = define("float.math", FLOAT, "k(*args)", exits=True, adapts=True, attr=Function)
COMPLEX_OPS = _family("complex", COMPLEX, {"add": "a + b", "sub": "a - b", "neg": "-a", "make": "complex(a, b)"})
COMPLEX_OPS |= _family("complex", COMPLEX, {"mul": "a * b"}, exits=True, adapts=True)
COMPLEX_OPS |= _family("complex", FLOAT, {"real": "a.real", "imag": "a.imag"})
COMPLEX_OPS |= _family("complex", FLOAT, {"abs": "abs(a)"}, exits=True, adapts=True)

# Values that are sometimes an int and sometimes a float, without a path for each case.
NUMBER_OF = define("number.of", NUMBER, exits=True, steady=True, adapts=True)
NUMBER_TO_FLOAT = define("number.to_float", FLOAT, exits=True, steady=True, adapts=True, attr=bool)  # k: it may round
NUMBER_OPS = _family(
    "number", NUMBER, {"add": "a + b", "sub": "a - b", "mul": "a * b"}, exits=True, adapts=True, steady=True
)

# NumPy scalars exit wherever NumPy might warn.
SCALAR_FIT = define(
    "scalar.fit", ANY, "a", check="k[0] <= a <= k[1]", exits=True, takes_numbers=True, attr=tuple[int, int]
)
SCALAR_QUIET = define(
    "scalar.quiet", ANY, "a", check="1e-300 < a < 1e300 or is_quiet(a, b, c, k)", exits=True, adapts=True, attr=str
)
SCALAR_ROUND = define("scalar.round", ANY, "to_single(a)", exits=True)  # to float32

# Sequences.
LIST_NEW = define("list.new", LIST, "[*args]", exits=True, fresh=True, removable=True)
TUPLE_NEW = define("tuple.new", TUPLE, "(*args,)", exits=True, fresh=True, repeatable=True, removable=True)
LIST_LENGTH = define("list.length", INT, "len(a)", reads=Heap.LIST_SIZE, leaves_list=True)
FIXED_LENGTH = define("fixed.length", INT, "len(a)", steady=True, attr=Kind | None)  # of a tuple, str or bytes
# It may be an instance's, to which bytecode can add by setting a field.
DICT_LENGTH = define("dict.length", INT, "dict.__len__(a)", reads=Heap.TABLE | Heap.FIELD)
SIZED_LENGTH = define(
    "sized.length", INT, "k.cls.__len__(a)", reads=Heap.TABLE | Heap.BUFFER_SHAPE | Heap.OTHER, attr=Kind
)
_indexing = functools.partial(define, exits=True, cause=Reason.INDEX)
LIST_GET = _indexing("list.get", ANY, "a[b]", reads=Heap.LIST, never_null=True, leaves_list=True)
TUPLE_GET = _indexing("tuple.get", ANY, "a[b]", never_null=True)
STR_GET = _indexing("str.get", STR, "a[b]", steady=True)
STR_ORD = define("str.ord", INT, "ord(a)", exits=True, steady=True)
STR_CHR = define("str.chr", CHAR, "chr(a)", exits=True)
STR_EQUAL = define("str.equal", BOOL, "a == b", steady=True)
STR_CONTAINS = define("str.contains", BOOL, "b in a", steady=True)
STR_TEST = define("str.test", BOOL, "k(a)", steady=True, attr=Function)  # k is str.isdigit or its like
STR_CONCATENATE = _giving("str.concatenate", STR, lowering="text", repeatable=True)
# `a` is gone after it.
STR_EXTEND = _giving("str.extend", STR, writes=Heap.OTHER, lowering="text")
INT_TO_STR = _giving("int.to_str", STR, "str(a)", lowering="text", repeatable=True, adapts=True)
INT_PARSE = define("int.parse", INT, "int(a)", exits=True, lowering="text", steady=True, adapts=True)
LIST_SET = _giving("list.set", ANY, writes=Heap.LIST_ITEM, stores_item=True, replaces=LIST_GET)  # gives the old item
LIST_SET_NUMBER = define(
    "list.set_number", None, exits=True, writes=Heap.LIST_ITEM, frees="leaves", adapts=True, general=LIST_SET
)
LIST_APPEND = define("list.append", None, "list.append(a, b)", exits=True, writes=Heap.LIST, stores_item=True)
LIST_INSERT = define(
    "list.insert", None, "list.insert(a, b, c)", called_in_bytecode=True, exits=True, writes=Heap.LIST, stores_item=True
)
LIST_POP = _giving(
    "list.pop", ANY, "list.pop(a, b)", called_in_bytecode=True, writes=Heap.LIST, never_null=True, leaves_list=True
)
SLICE_GET = define("slice.get", ANY, "a[b:c:d]", exits=True, reads=Heap.LIST, fresh=True, leaves_list=True, attr=Kind)
LIST_SET_SLICE = define("list.set_slice", None, exits=True, reads=Heap.LIST, writes=Heap.LIST, frees="anything")
# Items, keys, reverse.
LIST_SORT = define("list.sort", None, exits=True, writes=Heap.LIST_ITEM, lowering="sorting", adapts=True)
LIST_VACATE = define("list.vacate", LIST, exits=True, writes=Heap.LIST, fresh=True, lowering="sorting")
LIST_REFILL = define("list.refill", None, exits=True, writes=Heap.LIST, lowering="sorting")
HEAP_MAKE = define("heap.make", None, exits=True, writes=Heap.LIST_ITEM, lowering="heaps", adapts=True, attr=bool)
HEAP_REPLACE = _giving("heap.replace", ANY, writes=Heap.LIST_ITEM, lowering="heaps", adapts=True, attr=bool)
HEAP_PUSH = define("heap.push", None, exits=True, reads=Heap.LIST, writes=Heap.LIST, adapts=True)
HEAP_POP = _giving("heap.pop", ANY, reads=Heap.LIST, writes=Heap.LIST, never_null=True, adapts=True)
BISECT = define("list.bisect", INT, exits=True, reads=Heap.CONTENTS, adapts=True, attr=bool)
LIST_FIND = define(
    "list.find", INT, exits=True, reads=Heap.CONTENTS, adapts=True, attr=Kind
)  # -1 if absent; also of a tuple

# Buffers.
BUFFER_DATA = define(
    "buffer.data", ADDRESS, reads=Heap.BUFFER_SHAPE, attr=Kind
)  # of bytes, a bytearray or an array.array
ARRAY_DATA = define("array.data", ADDRESS, steady=True, skips_elements=True)
ARRAY_SIZE = define("array.size", INT, "a.shape[k]", steady=True, skips_elements=True, keeps_no_array=True, attr=int)
ARRAY_STRIDE = define("array.stride", INT, "a.strides[k]", steady=True, skips_elements=True, attr=int)
ARRAY_WRITEABLE = define("array.writeable", BOOL, "(a.flags.num & 0x80000400) == 0x400", steady=True)  # and silently so
BUFFER_INDEX = _indexing("buffer.index", ADDRESS, steady=True)  # address, index, size, stride
BUFFER_LOAD = define("buffer.load", ANY, reads=Heap.BUFFER, attr=StoredNumber)
BUFFER_STORE = define("buffer.store", None, writes=Heap.BUFFER, attr=StoredNumber)

# Objects. The attribute of a field operation is a `Field`.
INSTANCE_NEW = define(
    "instance.new",
    ANY,
    "new_instance(k, args)",
    exits=True,
    fresh=True,
    removable=True,
    is_statement=True,
    attr=tuple[Kind, tuple[Field, ...]],
)
VALUES_OF = define("instance.values", ADDRESS, exits=True, blames=True, cause=Reason.LAYOUT, attr=bool)
# Where its dict keeps a field; k guesses the index.
ENTRY_OF = define("instance.entry", ADDRESS, exits=True, reads=Heap.TABLE, adapts=True, attr=int)
INSTANCE_DICT = define("instance.dict", ANY, reads=Heap.TABLE, slow_in_bytecode=True)  # unbound until it has been made
FIELD_GET = define("field.get", ANY, exits=True, reads=Heap.FIELD, never_null=True, attr=Field)
FIELD_FIND = define("field.find", ANY, reads=Heap.FIELD, attr=Field)  # unbound if absent
FIELD_SET = _giving("field.set", ANY, writes=Heap.FIELD, adapts=True, replaces=FIELD_GET, attr=Field)
FIELD_SET_NUMBER = define(
    "field.set_number", None, exits=True, writes=Heap.FIELD, frees="leaves", adapts=True, general=FIELD_SET, attr=Field
)
ATTRIBUTE_SET = define("attribute.set", ANY, exits=True, writes=Heap.FIELD | Heap.TABLE, fresh=True)  # through its dict
ATTRIBUTE_DELETE = define(
    "attribute.delete",
    None,
    called_in_bytecode=True,
    exits=True,
    writes=Heap.FIELD | Heap.TABLE | Heap.CELL,
    frees="anything",
)
# The instance `a` has no field named `c`. `b` is the method that it would hide, or None.
GUARD_UNSHADOWED = define("unshadowed.guard", None, exits=True, reads=Heap.TABLE, is_statement=True, attr=Field)
NOTE_NO_FIELD = define(
    "unshadowed.note", None, reads=Heap.TABLE, is_note=True, attr=Field
)  # its layout has shown the same
PART_GET = define("part.get", ANY, attr=Part)  # what never changes in a region; the attribute is a `Part`
PART_WORD = define("part.word", INT, reads=Heap.OTHER, attr=Part)
PART_INCREMENT = define("part.increment", None, writes=Heap.OTHER, attr=Part)
# k is a member or a getter of a C class, and runs no user code.
DESCRIPTOR_GET = define(
    "descriptor.get",
    ANY,
    "k.__get__(a)",
    exits=True,
    reads=Heap.ALL,
    fresh=True,
    never_null=True,
    adapts=True,
    attr=object,
)
# Lookups in objects of any class, as far as no user code runs. `cpython/lookups.py` has their answers.
_lookup = functools.partial(define, lowering="lookups", slow_in_bytecode=True)
LOOKUP_FIND = _lookup("lookup.find", ADDRESS, reads=Heap.ALL)  # of `a`, the attribute named `b`
LOOKUP_IS = _lookup("lookup.is", BOOL, attr=int)  # whether it gave the answer k
LOOKUP_VALUE = _lookup("lookup.value", ANY, reads=Heap.ALL)  # the object that came with its answer, or unbound
LOOKUP_PLACE = _lookup("lookup.place", ADDRESS, reads=Heap.ALL)  # where that attribute would be stored
LOOKUP_HAS_PLACE = _lookup("lookup.has_place", BOOL)
LOOKUP_PUT = _giving("lookup.put", ANY, writes=Heap.FIELD | Heap.TABLE, adapts=True, lowering="lookups")
LOOKUP_INSTANCE = _lookup("lookup.instance", INT, reads=Heap.OTHER)  # these two give -1 where only CPython can tell
LOOKUP_TRUTH = _lookup("lookup.truth", INT, reads=Heap.ALL)
LOOKUP_GUARD = _lookup("lookup.guard", None, check="a", exits=True, adapts=True)
OBJECT_ID = define("object.id", INT, "k(a)", steady=True, attr=Function)
# A hit of the bounded `lru_cache` `a`: it counts it, makes the link `b` the newest, and gives that link's result.
MEMO_RECALL = define("memo.recall", ANY, writes=Heap.OTHER, fresh=True, no_container=True, never_null=True)
CELL_GET = define("cell.get", ANY, "a.cell_contents", exits=True, reads=Heap.CELL, never_null=True)
CELL_SET = _giving("cell.set", ANY, writes=Heap.CELL, replaces=CELL_GET)
CELL_SET_NUMBER = define(
    "cell.set_number", None, exits=True, writes=Heap.CELL, frees="leaves", adapts=True, general=CELL_SET
)
GLOBAL_GET = define("global.get", ANY, reads=Heap.GLOBAL, never_null=True, attr=GlobalName)
GLOBAL_SET = _giving("global.set", ANY, writes=Heap.GLOBAL, replaces=GLOBAL_GET, attr=GlobalName)
GLOBAL_SET_NUMBER = define(
    "global.set_number",
    None,
    exits=True,
    writes=Heap.GLOBAL,
    frees="leaves",
    adapts=True,
    general=GLOBAL_SET,
    attr=GlobalName,
)

# Dicts and sets. They exit before any key could run user code. A probe takes a key, or the items of a tuple.
TABLE_SLOT = define("dict.probe", ADDRESS, exits=True, reads=Heap.TABLE_KEYS)  # of the key's value; 0 if absent
TABLE_FIND = define("dict.find", ANY, reads=Heap.TABLE | Heap.GLOBAL | Heap.FIELD)  # what stands there, or unbound
# The value of the string `b` in a dict that has only strings for keys, even if it shares them; or unbound.
FIND_NAME = define("dict.find_name", ANY, exits=True, reads=TABLE_FIND.reads, adapts=True)
DICT_SET_NUMBER = define("dict.set_number", None, exits=True, writes=Heap.TABLE_VALUES, frees="leaves", adapts=True)
DICT_SET = _giving("dict.set", ANY, writes=Heap.TABLE)
DICT_INSERT = define("dict.insert", None, exits=True, writes=Heap.TABLE)  # after a probe that found nothing
DICT_REPLACE = _giving("dict.replace", ANY, writes=Heap.TABLE_VALUES)  # at the address that one gave
DICT_POP = _giving("dict.pop", ANY, writes=Heap.TABLE, frees="anything", never_null=True)
SET_CONTAINS = define("set.contains", BOOL, exits=True, reads=Heap.TABLE_KEYS)
SET_ADD = define("set.add", None, exits=True, writes=Heap.TABLE)
SET_DISCARD = define("set.discard", None, exits=True, writes=Heap.TABLE, frees="anything")
TABLE_CLEAR = define("table.clear", None, exits=True, writes=Heap.TABLE, frees="anything", attr=type)
PLAIN_HASH = define("plain.hash", INT, exits=True)
TUPLE_HASH = define("tuple.hash", INT)  # from those of its items
# With a hash `b` that the region has worked out, and a key `c` that is the stored one, or is known to be absent.
HASHED_KEY = define("hashed.key", ANY, exits=True, reads=Heap.TABLE, attr=type)  # unbound if absent; k is dict or set
HASHED_EQUAL = define(
    "hashed.equal", ANY, exits=True, reads=Heap.TABLE, attr=type
)  # likewise, where `c` compares plainly
HASHED_VALUE = define("hashed.value", ANY, reads=Heap.TABLE, never_null=True)
HASHED_SET = _giving("hashed.set", ANY, writes=Heap.TABLE)
HASHED_ADD = define("hashed.add", None, exits=True, writes=Heap.TABLE)
HASHED_POP = _giving("hashed.pop", ANY, writes=Heap.TABLE, frees="anything", attr=type)
GUARD_PLAIN = define(
    "plain.guard", None, exits=True, reads=Heap.ALL, attr=Literal["p", "P"]
)  # compares, hashes and prints without user code
PLAIN_COMPARE = define("plain.compare", BOOL, exits=True, reads=Heap.CONTENTS, adapts=True, attr=int)
PLAIN_TRY_COMPARE = define("plain.try_compare", INT, reads=Heap.CONTENTS, attr=int)  # -1 where the other would exit
PLAIN_SHARED = define("plain.shared", INT, reads=Heap.CONTENTS)  # how many items of two tuples are plainly equal
PLAIN_COUNT = define("plain.count", INT, exits=True, reads=Heap.CONTENTS, attr=type)
PLAIN_IS_KEY = define("plain.is_key", BOOL)

_whole = functools.partial(define, exits=True, lowering="whole_tables")
SET_NEW = _whole("keys.new_set", fresh=True, adapts=True)
DICT_NEW = _whole("keys.new_dict", DICT, fresh=True, adapts=True)  # of keys and values in turn
DICT_LIKE = _whole("dict.like", DICT, fresh=True)  # a dict whose keys are strings, and a value for each
KEYS_GUARD = _whole(
    "keys.guard", None, reads=Heap.LIST | Heap.TABLE, adapts=True, attr=type
)  # C code may put them in a new table
SET_COMBINE = _whole(
    "set.combine", reads=Heap.TABLE, fresh=True, attr=tuple[str, Function]
)  # k is the operator, and the function
SET_CHANGE = _whole("set.change", writes=Heap.TABLE, fresh=True, frees="anything", attr=tuple[str, Function])
SET_SIFT = _whole("set.sift", reads=Heap.LIST | Heap.TABLE, fresh=True, attr=Function)  # by a list or a tuple
SET_DISJOINT = _whole("set.disjoint", BOOL, reads=Heap.TABLE)
DICT_MERGE = _whole("dict.merge", None, writes=Heap.TABLE, frees="anything")
DICT_UNION = _whole("dict.union", DICT, reads=Heap.CONTENTS, fresh=True)
# The value of the entry at position k, whose key must be the very object `b`.
DICT_VALUE_AT = _whole("dict.value_at", reads=Heap.CONTENTS, never_null=True, adapts=True, attr=int)
DICT_POP_LAST = _whole("dict.pop_last", TUPLE, writes=Heap.TABLE, fresh=True)
VALUES_CONTAIN = _whole("values.contain", BOOL, reads=Heap.CONTENTS)

_ordered = functools.partial(define, exits=True, lowering="ordered")
ORDERED_SET = _ordered("ordered.set", writes=Heap.TABLE, fresh=True, no_container=True)
ORDERED_POP = _ordered("ordered.pop", writes=Heap.TABLE, fresh=True, frees="anything", no_container=True)
# The key; k says whether it is the last.
ORDERED_END = _ordered("ordered.end", reads=Heap.TABLE | Heap.OTHER, never_null=True, attr=bool)
ORDERED_MOVE = _ordered("ordered.move", None, writes=Heap.OTHER, attr=bool)

_deque = functools.partial(define, exits=True, lowering="deques")
DEQUE_HAS_ROOM = _deque("deque.has_room", None, check="not a", adapts=True)
DEQUE_PUSH = _deque("deque.push", None, called_in_bytecode=True, writes=Heap.OTHER, attr=bool)
DEQUE_SHIFT = _deque("deque.shift", writes=Heap.OTHER, fresh=True, no_container=True, attr=bool)
DEQUE_POP = _deque(
    "deque.pop", called_in_bytecode=True, writes=Heap.OTHER, fresh=True, never_null=True, no_container=True, attr=bool
)
DEQUE_GET = _deque("deque.get", reads=Heap.OTHER, never_null=True)
DEQUE_SET = _deque("deque.set", writes=Heap.OTHER, fresh=True, no_container=True)
DEQUE_CONTAINS = _deque("deque.contains", BOOL, reads=Heap.CONTENTS | Heap.OTHER)
DEQUE_CLEAR = _deque("deque.clear", None, writes=Heap.OTHER, frees="anything")

# Calls of C functions that, with these operands, run no user code and change nothing if they fail.
# Reads nothing mutable.
CALL_CONSTANT = define(
    "call.constant", ANY, "k(*args)", exits=True, fresh=True, never_null=True, repeatable=True, attr=Function
)
CALL_READ = define("call.read", ANY, "k(*args)", exits=True, reads=Heap.ALL, fresh=True, never_null=True, attr=Function)
ATTEMPT = define(
    "attempt", ANY, "k(*args)", exits=True, reads=Heap.ALL, fresh=True, attr=Function
)  # of `a`; gives a ValueError too
CALL_WRITE = define(
    "call.write",
    ANY,
    "k(*args)",
    exits=True,
    reads=Heap.ALL,
    writes=Heap.LIST | Heap.TABLE | Heap.BUFFER | Heap.BUFFER_SHAPE | Heap.OTHER,
    fresh=True,
    called_in_bytecode=True,
    attr=Function,
)
CALL_ADVANCE = define(
    "call.advance",
    ANY,
    "k(*args)",
    called_in_bytecode=True,
    exits=True,
    reads=Heap.OTHER,
    writes=Heap.OTHER,
    fresh=True,
    never_null=True,
    attr=Function,
)
ITERATOR_NEXT = define(
    "iterator.next",
    ANY,
    exits=True,
    reads=Heap.ALL,
    writes=Heap.OTHER,
    fresh=True,
    frees="anything",
    error_stands=True,
    lowering="iterators",
    attr=Kind,
)
