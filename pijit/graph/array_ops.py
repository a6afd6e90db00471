"""The rows of the operation table for whole arrays."""

from pijit.cpython.originals import functools
from pijit.graph import ops
from pijit.graph.kinds import ADDRESS, ANY, FLOAT, INT
from pijit.graph.nodes import ValueNode
from pijit.graph.ops import Heap

_define = functools.partial(ops.define, lowering="arrays")

# Sizes and the places of views. A window is what a kernel needs of a view: root, address, sizes, strides, any shifts.
SAME_SIZE = _define("size.same", None, check="a == b", exits=True)
BROADCAST = _define("size.broadcast", INT, "b if a == 1 else a", check="a == b or a == 1 or b == 1", exits=True)
SLICE_START = _define("slice.start", INT, exits=True)  # size, start, stop, step
SLICE_LENGTH = _define("slice.length", INT, exits=True)
OFFSET = _define("buffer.offset", ADDRESS)  # address, index, stride
WINDOW = _define("buffer.window", ADDRESS)

# Capture emits these, with a `Step` as the attribute. Fusion turns them all into kernels, for either back end.
MAP = _define("array.map", check="True", exits=True, reads=Heap.BUFFER, fresh=True)
REDUCE = _define("array.reduce", check="True", exits=True, reads=Heap.BUFFER, fresh=True)
STORE = _define("array.store", None, check="True", exits=True, reads=Heap.BUFFER, writes=Heap.BUFFER)
STEPS = (MAP, REDUCE, STORE)

# The attribute of a kernel is its `Plan`, and that of a call its `Routine`. Natively they may let other threads run,
# so their last operands are the objects that must outlive that, and SETTLED follows them.
KERNEL = _define("array.kernel", ADDRESS, "k(*args)", exits=True, reads=Heap.BUFFER, pinned=True)
KERNEL_STORE = _define("array.kernel_store", ADDRESS, "k(*args)", exits=True, reads=Heap.BUFFER, writes=Heap.BUFFER)
OUTPUT = _define("array.output", ANY, "a[k]", fresh=True)
RESULT = _define("array.result", ANY, "a[k[0]]", exits=True, pinned=True)  # a scalar; k also has its dtype
UNREPORTED = _define("array.unreported", INT, "0", pinned=True)  # the flags of the store just before; see `Store`
CALL = _define("array.call", ANY, "k(*args)", exits=True, reads=Heap.ALL, fresh=True)
CALL_STORE = _define("array.call_store", ANY, "k(*args)", exits=True, reads=Heap.ALL, writes=Heap.BUFFER, fresh=True)
PRODUCT = ops.define("array.kernel_product", ADDRESS, exits=True, reads=Heap.BUFFER, pinned=True, lowering="products")
PRODUCT_OUTPUT = _define("array.product_output", exits=True, fresh=True)  # it never does, but must not be removed
_draw = functools.partial(ops.define, exits=True, reads=Heap.OTHER, writes=Heap.OTHER, lowering="draws")
DRAW, DRAW_INTEGER = _draw("array.draw", FLOAT), _draw("array.draw_integer", INT)  # k is a `Draw`
SHARING = (KERNEL, KERNEL_STORE, PRODUCT, CALL, CALL_STORE, DRAW, DRAW_INTEGER)
SETTLED = _define("array.settled", None, exits=True, pinned=True)

ALL_OF_KIND = _define("items.all_of_kind", None, exits=True, reads=Heap.LIST)  # the items of a list or tuple
PACK = _define("array.pack", ANY, "k(args)", exits=True, fresh=True)  # a vector of these floats; k is np.array


def may_move(node: ValueNode) -> bool:
    """Whether it is an address that another thread could make stale. That of an array's elements is not."""
    is_other_buffer = node.op is ops.BUFFER_DATA and node.attr.test != "ndarray"
    return is_other_buffer or node.op in (ops.VALUES_OF, ops.ENTRY_OF)
