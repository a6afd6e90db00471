"""Element-wise operations on vectors, as LLVM IR.

Floating-point operations are "constrained": LLVM neither drops, moves nor invents one, so the processor's flags are
those that NumPy would have raised. A complex vector is one of twice as many floats.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from pijit.arrays import abi, fingerprints
from pijit.arrays.originals import np
from pijit.arrays.steps import Basic, DType, Term, integer_range
from pijit.codegen.native.function import Function, Value, as_value

T = TypeVar("T")
_BOOL, _INT32 = np.dtype(bool), np.dtype(np.int32)
_FLOATS = {4: ("float", "f32"), 8: ("double", "f64")}
_ROUNDS, _RAISES = Value("metadata", '!"round.tonearest"'), Value("metadata", '!"fpexcept.strict"')
_NEVER_ROUND = ("fcmp", "fpext", "fptosi", "fptoui", "floor", "ceil", "trunc", "roundeven")

# One instruction for each kind of dtype.
_INSTRUCTIONS: dict[Any, dict[str, str]] = {
    np.add: {"b": "or", "iu": "add", "fc": "fadd"},
    np.subtract: {"iu": "sub", "fc": "fsub"},
    np.multiply: {"b": "and", "iu": "mul", "f": "fmul"},
    np.true_divide: {"f": "fdiv"},
    **{ufunc: {"f": ufunc.__name__} for ufunc in (np.sqrt, np.floor, np.ceil, np.trunc)},
    np.rint: {"f": "roundeven"},
    **{ufunc: {"biu": "and"} for ufunc in (np.bitwise_and, np.logical_and)},
    **{ufunc: {"biu": "or"} for ufunc in (np.bitwise_or, np.logical_or)},
    **{ufunc: {"biu": "xor"} for ufunc in (np.bitwise_xor, np.logical_xor)},
}
_RELATIONS: dict[Any, str] = {np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge"}
_RELATIONS |= {np.equal: "eq", np.not_equal: "ne"}
_Rule = Callable[..., Value]  # of the vectors, the operands' dtype and the operands
_COMPOSED: dict[Any, dict[str, _Rule]] = {
    np.positive: {"iufc": lambda v, t, a: a},
    np.negative: {
        "iu": lambda v, t, a: v.plain("sub", v.constant(0, t), a),
        "fc": lambda v, t, a: v.negated(a),
    },
    np.absolute: {
        "bu": lambda v, t, a: a,
        "i": lambda v, t, a: v.select(v.compare("lt", t, a, v.constant(0, t)), v.plain("sub", v.constant(0, t), a), a),
        "f": lambda v, t, a: v.magnitude(a),
    },
    np.square: {"iuf": lambda v, t, a: v.apply(np.multiply, t, [a, a])},
    np.reciprocal: {"f": lambda v, t, a: v.strict("fdiv", a.type, v.constant(1, t), a)},
    **{ufunc: {"biu": lambda v, t, a: v.plain("xor", a, v.constant(-1, t))} for ufunc in (np.invert, np.logical_not)},
    np.maximum: {"biu": lambda v, t, a, b: v.select(v.compare("gt", t, a, b), a, b)},
    np.minimum: {"biu": lambda v, t, a, b: v.select(v.compare("lt", t, a, b), a, b)},
    abi.CLIP: {"iu": lambda v, t, a, low, high: v.apply(np.minimum, t, [v.apply(np.maximum, t, [a, low]), high])},
    np.left_shift: {"iu": lambda v, t, a, b: v.shifted("shl", t, a, b, v.constant(0, t))},
    np.right_shift: {
        "u": lambda v, t, a, b: v.shifted("lshr", t, a, b, v.constant(0, t)),
        "i": lambda v, t, a, b: v.shifted("ashr", t, a, b, v.plain("ashr", a, v.constant(8 * t.itemsize - 1, t))),
    },
    np.isnan: {"f": lambda v, t, a: v.compare("ne", t, a, a)},
    np.isinf: {"f": lambda v, t, a: v.compare("eq", t, v.magnitude(a), v.constant(np.inf, t))},
    np.isfinite: {"f": lambda v, t, a: v.compare("lt", t, v.magnitude(a), v.constant(np.inf, t))},
    **{
        ufunc: {"biuf": lambda v, t, a, b, relation=relation: v.compare(relation, t, a, b)}
        for ufunc, relation in _RELATIONS.items()
    },
}


if fingerprints.prefers_second_zero():
    _COMPOSED[np.maximum]["f"] = lambda v, t, a, b: v.extreme("gt", t, a, b)
    _COMPOSED[np.minimum]["f"] = lambda v, t, a, b: v.extreme("lt", t, a, b)


def _row(table: dict[Any, dict[str, T]], function: Any, dtype: DType) -> T | None:
    return next((row for kinds, row in table.get(function, {}).items() if dtype.kind in kinds), None)


def is_direct(term: Term) -> bool:
    """Whether instructions give NumPy's bits. If not, its own loop is called."""
    if isinstance(term.function, Basic):
        return True
    rows = _row(_INSTRUCTIONS, term.function, term.wanted[0]), _row(_COMPOSED, term.function, term.wanted[0])
    return len(set(term.wanted)) == 1 and any(rows)


def _part(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def _suffix(type: str) -> str:
    """How a vector type is spelt in the name of an intrinsic."""
    return "v" + type[1:-1].replace(" x ", "").replace("float", "f32").replace("double", "f64")


class Vectors:
    def __init__(self, out: Function, width: int) -> None:
        self.out, self.width = out, width

    def _lanes(self, dtype: DType) -> int:
        return self.width * (2 if dtype.kind == "c" else 1)

    def type(self, dtype: DType, in_memory: bool = False) -> str:
        bits = 1 if dtype.kind == "b" and not in_memory else 8 * dtype.itemsize
        return f"<{self._lanes(dtype)} x {_FLOATS[_part(dtype).itemsize][0] if dtype.kind in 'fc' else f'i{bits}'}>"

    def constant(self, number: float, dtype: DType) -> Value:
        type = self.type(dtype)
        text = (
            as_value(float(number)).text if dtype.kind in "fc" else str(number).replace("-1", "true", dtype.kind == "b")
        )
        return Value(type, f"splat ({type[:-1].split()[-1]} {text})")

    # Memory.

    def load(self, address: Value, dtype: DType) -> Value:
        """Load a vector. A bool stays a byte, since a copy keeps one that is neither 0 nor 1."""
        stored = self.type(dtype, in_memory=True)
        return self.out.value(stored, f"load {stored}, {address}, align 1")

    def store(self, address: Value, value: Value, dtype: DType) -> None:
        self.out.lines.append(f"store {self.as_stored(value, dtype)}, {address}, align 1")

    def store_where(self, address: Value, value: Value, mask: Value) -> None:
        """Store the lanes that the mask chooses. The memory of the others is neither read nor written."""
        mask = self.as_stored(mask, _BOOL)  # with AVX-512, a draft of LLVM 22 aborts on a comparison's own result here
        if self.width == 1:
            byte = self.out.value("i8", f"extractelement {mask}, i32 0")
            place = self.out.value("ptr", f"select {self.out.value('i1', f'icmp ne {byte}, 0')}, {address}, ptr %call")
            self.out.lines.append(f"store {value}, {place}, align 1")
        else:
            args = [value, address, Value("i32", "1"), self.as_computed(mask, _BOOL)]
            self.out.call(f"llvm.masked.store.{_suffix(value.type)}.p0", "void", args)
            self.out.lines[-1] += " strictfp"

    def as_stored(self, value: Value, dtype: DType) -> Value:
        stored = self.type(dtype, in_memory=True)
        return value if value.type == stored else self.convert("zext", value, stored)

    def as_computed(self, value: Value, dtype: DType) -> Value:
        wanted = self.type(dtype)
        return value if value.type == wanted else self.out.value(wanted, f"icmp ne {value}, zeroinitializer")

    def _shuffle(self, first: Value, second: Value | None, lanes: list[int]) -> Value:
        element = first.type[:-1].split()[-1]
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.out.value(f"<{len(lanes)} x {element}>", f"shufflevector {first}, {second or first}, {mask}")

    def spread(self, single: Value, dtype: DType) -> Value:
        """A vector of one element, repeated."""
        return (
            single
            if self.width == 1
            else self._shuffle(single, None, [*range(self._lanes(dtype) // self.width)] * self.width)
        )

    # Instructions.

    def plain(self, name: str, a: Value, b: Value) -> Value:
        return self.out.value(a.type, f"{name} {a}, {b.text}")

    def convert(self, name: str, value: Value, type: str) -> Value:
        return self.out.value(type, f"{name} {value} to {type}")

    def intrinsic(self, name: str, overloads: list[str], result: str, args: list[Value]) -> Value:
        value: Value = self.out.call(".".join(["llvm", name, *map(_suffix, overloads)]), result, args)
        self.out.lines[-1] += " strictfp"
        return value

    def strict(self, name: str, result: str, *args: Value) -> Value:
        overloads = [args[0].type] if name == "fcmp" else list(dict.fromkeys((result, args[0].type)))
        modes = [_RAISES] if name in _NEVER_ROUND else [_ROUNDS, _RAISES]
        return self.intrinsic(f"experimental.constrained.{name}", overloads, result, [*args, *modes])

    def negated(self, a: Value) -> Value:
        return self.out.value(a.type, f"fneg {a}")

    def magnitude(self, a: Value) -> Value:
        return self.intrinsic("fabs", [a.type], a.type, [a])

    def compare(self, relation: str, dtype: DType, a: Value, b: Value) -> Value:
        if dtype.kind == "f":
            predicate = Value("metadata", f'!"{"u" if relation == "ne" else "o"}{relation}"')
            if self.width > 1:
                return self.strict("fcmp", self.type(_BOOL), a, b, predicate)
            # With AVX-512, LLVM 20 aborts on a constrained comparison of vectors with one lane.
            pairs = [self._shuffle(value, None, [0, 0]) for value in (a, b)]
            return self._shuffle(self.strict("fcmp", "<2 x i1>", *pairs, predicate), None, [0])
        sign = "" if relation in ("eq", "ne") else "s" if dtype.kind == "i" else "u"
        return self.out.value(self.type(_BOOL), f"icmp {sign}{relation} {a}, {b.text}")

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        if not yes.type.startswith(f"<{self.width} "):
            condition = self._shuffle(condition, None, [lane // 2 for lane in range(2 * self.width)])
        return self.out.value(yes.type, f"select {condition}, {yes}, {no}")

    def extreme(self, relation: str, dtype: DType, a: Value, b: Value) -> Value:
        """Give the greater or the lesser of each pair. A NaN wins."""
        return self.select(self.plain("or", self.compare(relation, dtype, a, b), self.compare("ne", dtype, a, a)), a, b)

    def shifted(self, name: str, dtype: DType, a: Value, b: Value, beyond: Value) -> Value:
        """Shift, and give `beyond` for a count that is negative or beyond the width."""
        bits = self.constant(8 * dtype.itemsize, dtype)
        return self.select(self.compare("lt", np.dtype(f"u{dtype.itemsize}"), b, bits), self.plain(name, a, b), beyond)

    def require(self, condition: Value) -> None:
        """Leave the kernel's work to NumPy unless the condition holds in every lane."""
        self._require_flag(self.intrinsic("vector.reduce.and", [condition.type], "i1", [condition]))

    def _require_flag(self, flag: Value) -> None:
        before = self.out.value("i1", "load i1, ptr %fits")
        self.out.lines.append(f"store {self.plain('and', before, flag)}, ptr %fits")

    def require_clear_choice(self, dtype: DType, a: Value, b: Value) -> None:
        """Refuse the floats between which NumPy's loops choose differently: two zeros or two NaNs with other bits, and
        a signalling NaN. It looks only at their bits, and so raises no flag."""
        whole = np.dtype(f"u{dtype.itemsize}")
        infinity, quiet = (int(bits) for bits in np.array([np.inf, np.nan], dtype).view(whole))
        bits = [self.convert("bitcast", value, self.type(whole)) for value in (a, b)]
        sizes = [self.convert("bitcast", self.magnitude(value), self.type(whole)) for value in (a, b)]

        def test(relation: str, value: Value, limit: int) -> Value:
            return self.compare(relation, whole, value, self.constant(limit, whole))

        are_numbers = [test("le", size, infinity) for size in sizes]
        differ_in_value = self.plain("and", test("ne", self.plain("or", *sizes), 0), self.plain("or", *are_numbers))
        is_clear = self.plain("or", differ_in_value, self.compare("eq", whole, *bits))
        for is_number, size in zip(are_numbers, sizes, strict=True):
            is_clear = self.plain("and", is_clear, self.plain("or", is_number, test("ge", size, quiet)))
        self.require(is_clear)

    def apply(self, function: Any, dtype: DType, args: list[Value]) -> Value:
        """`dtype` is that of the operands."""
        if function is Basic.WHERE:
            if args[1].type != args[2].type:
                args = [args[0], *(self.as_stored(arg, _BOOL) for arg in args[1:])]
            return self.select(self.as_computed(args[0], _BOOL), *args[1:])
        if isinstance(function, Basic):
            return args[0]
        args = [self.as_computed(arg, dtype) for arg in args]
        name = _row(_INSTRUCTIONS, function, dtype)
        if name is None:
            compose = _row(_COMPOSED, function, dtype)
            assert compose is not None
            return compose(self, dtype, *args)
        return self.strict(name, args[0].type, *args) if dtype.kind in "fc" else self.plain(name, *args)

    # Casts.

    def cast(self, value: Value, source: DType, target: DType) -> Value:
        type = self.type(target)
        if source == target:
            return value
        value = self.as_computed(value, source)
        if target.kind == "c" and source.kind != "c":
            lanes = [lane // 2 + lane % 2 * self.width for lane in range(2 * self.width)]
            return self._shuffle(self.cast(value, source, _part(target)), self.constant(0, _part(target)), lanes)
        if target.kind == "b":
            return self.compare("ne", source, value, self.constant(0, source))
        if source.kind == "b":
            return self.select(value, self.constant(1, target), self.constant(0, target))
        if source.kind in "fc" and target.kind in "fc":
            return self.strict("fpext" if target.itemsize > source.itemsize else "fptrunc", type, value)
        if source.kind == "f":
            return self._truncated(value, source, target)
        if target.kind == "f":
            return self.strict("sitofp" if source.kind == "i" else "uitofp", type, value)
        if source.itemsize == target.itemsize:
            return value
        widening = "sext" if source.kind == "i" else "zext"
        return self.convert("trunc" if target.itemsize < source.itemsize else widening, value, type)

    def _truncated(self, value: Value, source: DType, target: DType) -> Value:
        """What C makes of a float that does not fit is for NumPy to say, so the kernel refuses it.

        Only the signed words have an instruction of their own, which leaves a compiler no choice.
        """
        low, high = integer_range(target)
        if target.kind == "i" and target.itemsize >= 4:
            return self.strict("fptosi", self.type(target), value)
        if target.itemsize < 4:
            whole = self.strict("fptosi", self.type(_INT32), value)
            offset = self.plain("sub", whole, self.constant(low, _INT32))
            bits = self.intrinsic("vector.reduce.or", [offset.type], "i32", [offset])
            self._require_flag(self.out.value("i1", f"icmp ule {bits}, {high - low}"))
            return self.convert("trunc", whole, self.type(target))
        above = self.compare("gt", source, value, self.constant(-1, source))
        fits = self.plain("and", above, self.compare("lt", source, value, self.constant(high + 1, source)))
        self.require(fits)
        safe = self.select(fits, value, self.constant(0, source))
        return self.strict("fptoui", self.type(target), safe)
