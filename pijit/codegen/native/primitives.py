"""The operations of the lowering language that are not Python syntax."""

from typing import Any, NamedTuple

from pijit.codegen.native.function import ALIASES, Data, Function, Value, as_value, constant_data
from pijit.codegen.native.language import as_flag, as_number, expecting, primitive, symbol_of
from pijit.cpython.originals import functools
from pijit.platform import processor
from pijit.platform.signatures import SIGNATURES

# How a lowering wants an operand. A number is boxed first where an object is wanted.
Object = int  # borrowed
Stolen = int  # a reference that the operation keeps if it succeeds
Operand = Any  # as it is, with `.kind`, `.value` and `.is_const`
Pair = tuple[float, float]
Mixed = tuple[int, int, float]  # an object or a tag; an integer payload; a real payload


class Constants(NamedTuple):
    """Words that each module which reads them has a copy of."""

    name: str
    words: list[int]


def _pointer(out: Function, address: Any) -> Value:
    return out.value("ptr", f"inttoptr {as_value(address)} to ptr")


def _tag(alias: str) -> str:
    return f", !tbaa !{11 + 2 * ALIASES.index(alias)}" if alias else ""


_MEMORY = {"u8": "i8", "u16": "i16", "u32": "i32", "u64": "i64", "f32": "float", "f64": "double"}


@primitive
def load(out: Function, type: str, address: Any, alias: str = "fixed") -> Value:
    """Load a value from an address.

    Loads with different aliases never overlap. Integers are widened by their sign, and reals to doubles.
    """
    stored = _MEMORY.get(type, type)
    if alias == "volatile":
        value = out.value(stored, f"load volatile {stored}, {_pointer(out, address)}{_tag('state')}")
    else:
        value = out.value(stored, f"load {stored}, {_pointer(out, address)}, align 1{_tag(alias)}")
    if stored == "float":
        return out.value("double", f"fpext {value} to double")
    return (
        value
        if stored in ("i64", "double")
        else out.value("i64", f"{'zext' if type[0] == 'u' else 'sext'} {value} to i64")
    )


@primitive
def store(out: Function, type: str, address: Any, value: Any, alias: str) -> None:
    stored = _MEMORY.get(type, type)
    value = as_number(out, value, "double" if type[0] == "f" else "i64")
    if stored != value.type:
        value = out.value(stored, f"{'fptrunc' if stored == 'float' else 'trunc'} {value} to {stored}")
    out.lines.append(f"store {value}, {_pointer(out, address)}, align 1{_tag(alias)}")


@primitive
def word(out: Function, address: Any, alias: str = "fixed") -> Any:
    return address.word if type(address) is Data else load(out, "i64", address, alias)


set_word = primitive(lambda out, address, value, alias: store(out, "i64", address, value, alias))
address = primitive(lambda out, value: out.address_of(value))
require = primitive(lambda out, condition: out.fail_unless(as_flag(out, condition)))
is_known = primitive(lambda out, value: not isinstance(value, Value))  # while expanding
ask = primitive(lambda out, name, *args: getattr(out, name)(*args))  # something that only a region knows


unlikely = primitive(lambda out, condition: expecting(as_flag(out, condition), False))
likely = primitive(lambda out, condition: expecting(as_flag(out, condition), True))


@primitive
def select(out: Function, condition: Any, yes: Any, no: Any) -> Any:
    if isinstance(yes, tuple):
        return tuple(select(out, condition, a, b) for a, b in zip(yes, no, strict=True))
    if not isinstance(condition, Value):
        return yes if condition else no
    type = as_value(yes if isinstance(yes, Value) else no).type
    return out.value(type, f"select {as_value(as_flag(out, condition))}, {as_value(yes, type)}, {as_value(no, type)}")


def _instruction(name: str, result: str = "i64") -> Any:
    return primitive(lambda out, a, b: out.value(result, f"{name} {as_value(a)}, {as_value(b).text}"))


def _conversion(name: str, result: str) -> Any:
    return primitive(lambda out, a: out.value(result, f"{name} {as_value(a)} to {result}"))


below = _instruction("icmp ult", "i1")  # unsigned
quotient, remainder = _instruction("sdiv"), _instruction("srem")
unsigned_quotient, unsigned_remainder, shift_down = _instruction("udiv"), _instruction("urem"), _instruction("lshr")
to_real, unsigned_to_real, truncate = (
    _conversion("sitofp", "double"),
    _conversion("uitofp", "double"),
    _conversion("fptosi", "i64"),
)
bits_of, real_of = _conversion("bitcast", "i64"), _conversion("bitcast", "double")
to_word = primitive(lambda out, flag: as_number(out, flag) if isinstance(flag, Value) else int(flag))
to_single = primitive(
    lambda out, a: out.value("double", f"fpext {out.value('float', f'fptrunc {as_value(a)} to float')} to double")
)
leading_zeros = primitive(lambda out, a: out.call("llvm.ctlz.i64", "i64", [as_value(a), as_value(False)]))
trailing_zeros = primitive(lambda out, a: out.call("llvm.cttz.i64", "i64", [as_value(a), as_value(False)]))
count_of_ones = primitive(lambda out, a: out.call("llvm.ctpop.i64", "i64", [as_value(a)]))
real_function = primitive(
    lambda out, name, *args: out.call(f"llvm.{name}.f64", "double", [as_value(arg, "double") for arg in args])
)


@primitive
def stack_pointer(out: Function) -> Value:
    return out.value("i64", f"ptrtoint {out.call('llvm.stacksave.p0', 'ptr', [])} to i64")


@primitive
def overflowing(out: Function, name: str, a: Any, b: Any) -> tuple[Value, Value]:
    both = out.call(f"llvm.s{name}.with.overflow.i64", "{i64, i1}", [as_value(a), as_value(b)])
    return out.value("i64", f"extractvalue {both}, 0"), out.value("i1", f"extractvalue {both}, 1")


@primitive
def high_product(out: Function, a: Any, b: Any) -> Value:
    """The upper word of an unsigned product."""
    x, y = (out.value("i128", f"zext {as_value(value)} to i128") for value in (a, b))
    upper = out.value("i128", f"lshr {out.value('i128', f'mul {x}, {y.text}')}, 64")
    return out.value("i64", f"trunc {upper} to i64")


@primitive
def wide_division_instruction(out: Function, high: Any, low: Any, divisor: Any) -> tuple[Value, Value]:
    operands = ", ".join(str(as_value(value)) for value in (low, high, divisor))
    both = out.value("{i64, i64}", f"call {{i64, i64}} asm sideeffect {processor.WIDE_DIVISION}({operands})")
    return out.value("i64", f"extractvalue {both}, 0"), out.value("i64", f"extractvalue {both}, 1")


exported_data = primitive(lambda out, name: out.symbol(f"data.{name}"))


@primitive
def c_math(out: Function, name: str, *args: Any) -> Value:
    """A function of the C library, under a name that LLVM will not fold or rewrite."""
    reals = [as_value(arg, "double") for arg in args]
    result: Value = out.call(f"libm.{name}", "double", reals, "nounwind willreturn memory(none)")
    return result


@primitive
def cpythons_product(out: Function, a: Any, b: Any) -> tuple[Value, ...]:
    """Multiply complex numbers. Only Windows would not pass their parts in registers."""
    both = out.call("c._Py_c_prod", "{double, double}", [as_value(part, "double") for part in (*a, *b)])
    return tuple(out.value("double", f"extractvalue {both}, {index}") for index in range(2))


@primitive
def on_stack(out: Function, words: int) -> Value:
    return out.value("i64", f"ptrtoint {out.value('ptr', f'alloca i64, i64 {words}')} to i64")


def _result(out: Function, value: Any) -> Any:
    return out.value("i64", f"sext {value} to i64") if value is not None and value.type == "i32" else value


_RESULTS = {"w": "i64", "i": "i32", "u": "i32", "v": "void"}


class _CApi:
    """`c.PyList_New(0)` calls a function that has a row in `platform/signatures.py`."""

    @functools.cache
    def __getattr__(self, name: str) -> Any:
        if name not in SIGNATURES:
            raise AttributeError(f"{name} has no row in pijit/platform/signatures.py")
        result, params = SIGNATURES[name][0], SIGNATURES[name][2:-1]

        def emit(out: Function, *args: Any) -> Any:
            assert len(args) == len(params), f"{name} is {SIGNATURES[name]}"
            value = out.call(f"c.{name}", _RESULTS[result], [as_number(out, arg) for arg in args])
            return out.value("i64", f"zext {value} to i64") if result == "u" else _result(out, value)

        return primitive(emit)


c: Any = _CApi()


@primitive
def call_at(out: Function, result: str, target: Any, *args: Any) -> Any:
    pointer = _pointer(out, target)
    return _result(
        out, out.value(result, f"call {result} {pointer.text}({', '.join(str(as_number(out, arg)) for arg in args)})")
    )


@primitive
def entry_of(out: Function, function: Any) -> Value:
    """The address of a shared function whose parameters and result are words."""
    name, params = symbol_of(function), ", ".join(["i64"] * function.__code__.co_argcount)
    out.module.imports[name] = function
    out.module.declarations.setdefault(name, f'declare i64 @"{name}"({params}) nounwind')
    return Value("i64", f'ptrtoint (ptr @"{name}" to i64)')


@primitive
def memory_of(out: Function, words: str | Constants) -> Value:
    """The address of constants, or of the memory that has this name in `symbols.py`."""
    if isinstance(words, str):
        return out.symbol(words)
    if (name := f"@constants.{words.name}") not in out.module.declarations:
        out.module.declarations[name] = constant_data(name, words.words)
    return Value("i64", f"ptrtoint (ptr {name} to i64)")
