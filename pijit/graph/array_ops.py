"""The rows of the operation table for whole arrays."""

from pijit.cpython.originals import functools
from pijit.graph import ops
from pijit.graph.attributes import ArrayStep, ArrayWork, Function, StoredNumber
from pijit.graph.kinds import ADDRESS, ANY, BOOL, COMPLEX, FLOAT, INT, Kind
from pijit.graph.ops import Heap

_define = functools.partial(ops.define, lowering="arrays", on_arrays=True)

# Sizes and the places of views. A window is what a kernel needs of a view: root, address, sizes, strides, any shifts.
SAME_SIZE = _define("size.same", None, check="a == b", exits=True, adapts=True)
BROADCAST = _define(
    "size.broadcast", INT, "b if a == 1 else a", check="a == b or a == 1 or b == 1", exits=True, adapts=True
)
SLICE_START = _define("slice.start", INT, "range(a)[b:c:d].start", exits=True)  # size, start, stop, step
SLICE_LENGTH = _define("slice.length", INT, "len(range(a)[b:c:d])", exits=True)
OFFSET = _define("buffer.offset", ADDRESS, steady=True)  # address, index, stride
WINDOW = _define("buffer.window", ADDRESS, steady=True, skips_elements=True)
HAS_FLAG = _define("array.has_flag", BOOL, "a.flags.num & k != 0", steady=True, skips_elements=True, attr=int)
# Its operands are sizes and then strides: those of an array in C order that is not empty. k is the size of an element.
DENSE = _define("size.dense", None, exits=True, adapts=True, slow_in_bytecode=True, attr=int)

_sharing = functools.partial(_define, exits=True, others_run=True, attr=ArrayWork)

# Capture emits these, with a `Step` as the attribute. Fusion turns them all into kernels, for either back end.
_step = functools.partial(_sharing, check="True", reads=Heap.BUFFER, fuses=True, attr=ArrayStep)
MAP = _step("array.map", fresh=True, no_container=True)
REDUCE = _step("array.reduce", fresh=True, no_container=True)
# In bytecode, to store a whole array costs more than to store a few of its elements.
STORE = _step("array.store", None, slow_in_bytecode=True, writes=Heap.BUFFER)

# The attribute of a kernel is its `Plan`, and that of a call its `Routine`. Natively they may let other threads run,
# so their last operands are the objects that must outlive that, and SETTLED follows them.
_kernel = functools.partial(_sharing, result=ADDRESS, reads=Heap.BUFFER, is_kernel=True)
KERNEL = _kernel("array.kernel", pinned=True)
KERNEL_STORE = _kernel("array.kernel_store", writes=Heap.BUFFER, adapts=True)
PRODUCT = _kernel("array.kernel_product", pinned=True, keeps_no_array=True, lowering="products")
OUTPUT = _define("array.output", ANY, "a[k]", fresh=True, no_container=True, is_output=True, attr=int)
RESULT = _define(
    "array.result", ANY, "a[k[0]]", exits=True, pinned=True, is_output=True, attr=tuple[int, StoredNumber]
)  # a scalar; k has its dtype
# It never exits, but must not be removed.
PRODUCT_OUTPUT = _define("array.product_output", ANY, "a[0]", exits=True, fresh=True, no_container=True, is_output=True)
UNREPORTED = _define("array.unreported", INT, "0", pinned=True)  # the flags of the store just before; see `Store`
CALL = _sharing("array.call", ANY, reads=Heap.ALL, fresh=True)
CALL_STORE = _sharing("array.call_store", ANY, called_in_bytecode=True, reads=Heap.ALL, writes=Heap.BUFFER, fresh=True)
# k is a `Draw`. The methods that stand for the last two run Python code, which bytecode cannot keep from seeing frames.
_draw = functools.partial(_sharing, reads=Heap.OTHER | Heap.BUFFER, writes=Heap.OTHER, lowering="draws", adapts=True)
DRAW = _draw("array.draw", FLOAT, called_in_bytecode=True)
DRAW_INTEGER = _draw("array.draw_integer", INT, called_in_bytecode=True)
DRAW_ARRAY = _draw("array.draw_array", ANY, slow_in_bytecode=True, fresh=True, no_container=True)
SHUFFLE = _draw("array.shuffle", None, slow_in_bytecode=True, writes=Heap.OTHER | Heap.BUFFER)
# What a call out calls with a ufunc and floats or arrays. It does as k does, which is `operator.call`.
LOOP_CALLER = ops.define(
    "array.loop_caller", ANY, "k", exits=True, never_null=True, lowering="ufunc_loops", attr=Function
)
LOOP = ops.define(  # k is a `Loop`
    "array.loop", ANY, exits=True, reads=Heap.OTHER, slow_in_bytecode=True, lowering="ufunc_loops", attr=object
)
# As `scalar.quiet`, but it lets an underflow pass if NumPy is to ignore that.
UNDERFLOWING = ops.define(
    "scalar.underflowing",
    ANY,
    "a",
    check=ops.SCALAR_QUIET.check,
    exits=True,
    reads=Heap.OTHER,
    slow_in_bytecode=True,
    lowering="ufunc_loops",
    attr=str,
)
SETTLED = _define("array.settled", None, check="True", exits=True, pinned=True)

ALL_OF_KIND = _define("items.all_of_kind", None, exits=True, reads=Heap.LIST, attr=Kind)  # the items of a list or tuple
# An array of these floats; k is its `Rows`.
PACK = _define(
    "array.pack", ANY, "k(args)", slow_in_bytecode=True, exits=True, fresh=True, no_container=True, attr=Function
)

# Single elements. None of those that give an address has a form in bytecode.
_item = functools.partial(ops.define, lowering="array_items")
PART = _item("buffer.part", ADDRESS, steady=True, attr=int)  # of an element, at this offset
RECORD_DATA = _item("record.data", ADDRESS, exits=True, steady=True, attr=bool)  # k says whether it is to be written
TICKS = _item("time.ticks", INT, "a.astype(int).item()", steady=True)
COMPLEX_VALUE = _item("complex.value", COMPLEX, "complex(a)", steady=True)
# An instance of a subclass as an array of the kind k, of which only the geometry may be asked.
AS_BASE = _item("array.as_base", ANY, exits=True, never_null=True, reads=Heap.BUFFER_SHAPE, attr=Kind)
# Of a `flat` iterator over so many axes: its element, its step, and its coordinate along one of them.
FLAT_DATA = _item("flat.data", ADDRESS, exits=True, reads=Heap.OTHER, attr=int)
FLAT_STEP = _item("flat.step", None, slow_in_bytecode=True, writes=Heap.OTHER, attr=int)
FLAT_COORD = _item("flat.coordinate", INT, exits=True, reads=Heap.OTHER, attr=tuple[int, int])

_picking = functools.partial(_define, exits=True, adapts=True, slow_in_bytecode=True, lowering="scattering")
APART = _picking("array.apart", None, skips_elements=True)  # two real arrays do not overlap
# The attribute of these is a `Picking`.
GATHER = _picking(
    "array.gather", ANY, reads=Heap.BUFFER, fresh=True, no_container=True, keeps_no_array=True, attr=object
)
SCATTER = _picking("array.scatter", None, reads=Heap.BUFFER, writes=Heap.BUFFER, attr=object)
