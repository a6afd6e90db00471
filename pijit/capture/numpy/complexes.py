"""`complex128` scalars. One that the region computes is virtual, around a pair of floats. Whatever might warn exits."""

from pijit.arrays.originals import np
from pijit.capture.numpy import scalars
from pijit.capture.objects import conversions, numbers, virtuals
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Opaque
from pijit.cpython import memory
from pijit.cpython.originals import functools
from pijit.graph import array_ops, forms, ops
from pijit.graph.kinds import BOOL, COMPLEX, FLOAT, INT
from pijit.graph.nodes import Value, ValueNode

DTYPE, _DOUBLE = np.dtype(np.complex128), np.dtype(np.float64)
Parts = tuple[ValueNode, ValueNode]


def is_complex(cx: Interpreter, value: Value) -> bool:
    """Say whether a narrowed value is a `complex128`."""
    return virtuals.class_of(cx, value) is np.complex128


def wrapped(cx: Interpreter, number: ValueNode) -> Value:
    cx.state.block.work += scalars.WORK
    return cx.virtual(forms.COMPLEX_SCALAR, None, number)


def typed(cx: Interpreter, result: ValueNode) -> Value:
    """Give what a kernel's result stands for."""
    return wrapped(cx, result) if result.kind is COMPLEX else result


def make(cx: Interpreter, real: ValueNode, imag: ValueNode) -> Value:
    return wrapped(cx, cx.emit(ops.COMPLEX_OPS["make"], real, imag))


def plain(cx: Interpreter, value: Value) -> ValueNode:
    """The Python number with the value of a `complex128`."""
    shape = cx.shape(value, forms.COMPLEX_SCALAR)
    return cx.emit(array_ops.COMPLEX_VALUE, cx.node(value)) if shape is None else cx.node(shape.fields[0])


def parts(cx: Interpreter, value: Value) -> Parts:
    """Give those of any number, as a `complex128`."""
    narrowed = cx.narrow(value)
    node = plain(cx, narrowed) if is_complex(cx, narrowed) else cx.node(narrowed)
    if node.kind is not COMPLEX:
        return conversions.convert(cx, node, _DOUBLE), cx.const(0.0)
    if node.op is ops.COMPLEX_OPS["make"]:
        return node.args[0], node.args[1]
    return cx.emit(ops.COMPLEX_OPS["real"], node), cx.emit(ops.COMPLEX_OPS["imag"], node)


@functools.cache
def _rounds_each_step() -> bool:
    """Whether this build of NumPy multiplies and divides by the formulas below, with no fused multiply-add."""
    for n in range(1, 40):
        a, b = complex(1 / n, n / 7), complex(n / 3, -1 / (n + 6))
        ratio = b.imag / b.real
        scale = 1.0 / (b.real + b.imag * ratio)
        product = complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
        quotient = complex((a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale)
        if (np.complex128(a) * b, np.complex128(a) / b) != (product, quotient):
            return False
    return True


def _step(cx: Interpreter, symbol: str, a: ValueNode, b: ValueNode) -> ValueNode:
    name = numbers.NAMES[symbol]
    return cx.emit(ops.SCALAR_QUIET, cx.emit(ops.FLOAT_OPS[name], a, b), a, b, attr=name, kind=FLOAT)


def _quotient(cx: Interpreter, a: Parts, b: Parts) -> Parts:
    """Divide by Smith's method."""
    step = functools.partial(_step, cx)
    is_wide = cx.choose(numbers.compare(cx, ">=", *(cx.emit(ops.FLOAT_OPS["abs"], part) for part in b)))
    larger, smaller = b if is_wide else b[::-1]
    ratio = step("/", smaller, larger)
    scale = step("/", cx.const(1.0), step("+", larger, step("*", smaller, ratio)))
    real, imag = (step("*", part, ratio) for part in a)
    sums = (step("+", a[0], imag), step("-", a[1], real)) if is_wide else (step("+", real, a[1]), step("-", imag, a[0]))
    return step("*", sums[0], scale), step("*", sums[1], scale)


def _is_number(cx: Interpreter, value: Value) -> bool:
    is_pythons = numbers.kind_of(cx, value) in (BOOL, INT, FLOAT, COMPLEX)
    return is_pythons or conversions.is_scalar(value) or is_complex(cx, value)


def binary(cx: Interpreter, symbol: str, left: Value, right: Value) -> Value | None:
    """Apply an operator whose result is a `complex128`. The operands have been narrowed."""
    if symbol not in ("+", "-", "*", "/") or not (_is_number(cx, left) and _is_number(cx, right)):
        return None
    if not _rounds_each_step():
        raise Opaque("complex arithmetic in this build of NumPy")
    a, b, step = parts(cx, left), parts(cx, right), functools.partial(_step, cx)
    for part in (*a, *b):  # which NaN comes out would depend on the order of the operands
        cx.guard(numbers.compare(cx, "==", part, part))
    if symbol == "/":
        return make(cx, *_quotient(cx, a, b))
    if symbol == "*":
        real = step("-", step("*", a[0], b[0]), step("*", a[1], b[1]))
        return make(cx, real, step("+", step("*", a[0], b[1]), step("*", a[1], b[0])))
    return make(cx, step(symbol, a[0], b[0]), step(symbol, a[1], b[1]))


def unary(cx: Interpreter, symbol: str, value: Value) -> Value | None:
    if symbol == "-":
        return wrapped(cx, cx.emit(ops.COMPLEX_OPS["neg"], plain(cx, value)))
    if symbol != "abs" or cx.failed(ops.COMPLEX_OPS["abs"]):
        return None
    size = cx.emit(ops.COMPLEX_OPS["abs"], plain(cx, value))
    return scalars.typed(cx, _step(cx, "*", size, cx.const(1.0)), scalars.FLOAT64)  # which exits on underflow


def attribute(cx: Interpreter, owner: Value, name: str) -> Value | None:
    if name not in ("real", "imag") or not is_complex(cx, owner):
        return None
    return scalars.typed(cx, parts(cx, owner)[name == "imag"], scalars.FLOAT64)


@builtins.rule(*{memory.lookup(np.complex128, name) for name in ("conj", "conjugate")})
def _conjugate(cx: Interpreter, value: Value, /) -> Value | None:
    if not is_complex(cx, cx.narrow(value)):
        return value if numbers.kind_of(cx, cx.narrow(value)) is scalars.FLOAT64 else None
    real, imag = parts(cx, value)
    return make(cx, real, cx.emit(ops.FLOAT_OPS["neg"], imag))


builtins.rule(np.complex128)(lambda cx, x, /: make(cx, *parts(cx, x)) if _is_number(cx, cx.narrow(x)) else None)
