"""Walks a stretch with the values of one pass, and writes a function that does the same on all passes like it.

Nothing that the program can see is changed meanwhile. The function first computes, under guards, and returns None if
one fails or anything is raised. Only then does it write, in at most one place. Straight calls of Python functions are
taken in. A back end adds the derivatives.
"""

import builtins
import inspect
import operator
import types
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG, NULL_BELOW_CALLABLE
from pijit.cpython.listing import SUSPENDS, VARARGS, VARKEYWORDS, Listing, listing_of, original_of, steps
from pijit.gradients import rules
from pijit.gradients.calls import has_twin, in_python, inherited
from pijit.gradients.operators import BINARY
from pijit.gradients.recording import NUMBERS
from pijit.gradients.rules import Rule
from pijit.gradients.source import Refused, Source, Value
from pijit.gradients.tape import FLOATS

_EMPTY: Any = None  # the slot beside a callee
_DEEPEST, _MOST_STEPS = 6, 3000
_COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
_SETTINGS = (str, type(None), type(...))
_STEPWISE = (int, bool, round, range)
_RESHAPING = (np.reshape, np.ravel, np.ndarray.reshape, np.ndarray.ravel, np.ndarray.flatten, np.expand_dims)
_AFTER_WRITING = ("nop", "pop", "store_local", "load_local", "load_const", "copy", "swap")
RESHAPE = Rule("a", "g.reshape(a_shape)")
TRANSPOSE = Rule("a", "g.T")


class BackEnd(Protocol):
    """Each method is told of an operation whose value has been computed, and gives the result its `slope`."""

    def ask(self, value: Value) -> None: ...
    def apply(self, rule: Rule, given: dict[str, Value], result: Value) -> None: ...
    def subscript(self, owner: Value, key: list[Value], text: str, result: Value) -> None: ...
    def pack(self, items: list[Value], result: Value) -> None: ...
    def store(self, owner: Value, key: list[Value], text: str, value: Value) -> None: ...


def is_array(value: Value) -> bool:
    return type(value.example) is np.ndarray


def is_basic(key: list[Value]) -> bool:
    return all(type(part.example) in (slice, *_SETTINGS) or _is_index(part) for part in key)


def _is_index(value: Value) -> bool:
    return type(value.example) is int or isinstance(value.example, np.integer)


def reduced_axes(given: dict[str, Value]) -> tuple[int, ...]:
    """List the axes that a reduction takes out, counted from the last, which is -1."""
    rank, axis = np.ndim(given["a"].example), given["axis"].example
    axes = range(rank) if axis is None or not rank else axis if type(axis) is tuple else (axis,)
    return tuple(int(axis) % rank - rank for axis in axes)


class Frame:
    def __init__(self, listing: Listing, variables: dict[int, Value], outer: Callable[[str, Any], Value]) -> None:
        self.listing, self.variables = listing, variables
        self.outer = outer  # loads a global or a cell
        self.stack: list[Value] = []

    def take(self, count: int) -> list[Value]:
        taken = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return taken


class Tracer:
    def __init__(self, source: Source, back_end: BackEnd) -> None:
        self.source, self.back_end = source, back_end
        self.premises: list[Callable[[], bool]] = []  # on classes and functions; checked before each gradient
        self.write: tuple[str, list[Value]] | None = None  # a store of these objects, as a format for their texts
        self._updated: Value | None = None  # the array that has been changed in place
        self.has_written = False
        self._loaded: dict[str, Value] = {}
        self._depth = self._steps = 0

    # Values.

    def constant(self, example: Any) -> Value:
        value = Value(self.source.name(example), example, is_constant=True)
        if type(example) is tuple or type(example) is slice:
            parts = (example.start, example.stop, example.step) if isinstance(example, slice) else example
            value.items = [self.constant(part) for part in parts]
        return value

    def load(self, text: str, example: Any) -> Value:
        """Read something that was there before the stretch."""
        if text not in self._loaded:
            self._loaded[text] = Value(self.source.assign(text), example, is_outer=True)
        return self._loaded[text]

    def typed(self, value: Value) -> Any:
        """Guard the value's class, and return it."""
        example, text = value.example, value.text
        if not value.is_typed:
            value.is_typed = True
            self.source.guard(f"type({text}) is {self.source.name(type(example))}")
            if is_array(value):
                if example.dtype.kind not in "biuf" or not example.ndim:
                    raise Refused
                usual = np.dtype(example.dtype.type)  # an equal one, as from a pickle, is dearer to compare
                test = f"is {self.source.name(usual)}" if example.dtype is usual else f"== {example.dtype.str!r}"
                self.source.guard(f"{text}.dtype {test} and {text}.ndim == {example.ndim}")
                self._measure(value)
        return type(example)

    def _measure(self, value: Value) -> None:
        """Guard which axes have the size 1, since that decides what is broadcast."""
        value.sizes = [self.source.once(f"{value.text}.shape[{axis}]", "i") for axis in range(value.example.ndim)]
        for text, size in zip(value.sizes, value.example.shape):
            self.source.guard(f"{text} {'==' if size == 1 else '!='} 1")

    def fixed(self, value: Value) -> Any:
        """Guard that the value is what it is now, and return that."""
        if value.items is not None:
            for item in value.items:
                self.fixed(item)
        elif not value.is_constant:
            if self.typed(value) is tuple:
                value.items = self._unpack(value, len(value.example))
                return self.fixed(value)
            if value.fields is not None or value.method or isinstance(value.example, (np.ndarray, list, *FLOATS)):
                raise Refused
            name = self.source.name(value.example)
            self.source.guard(f"{value.text} {'==' if type(value.example) in (int, str) else 'is'} {name}")
            value.text, value.is_constant = name, True
        return value.example

    def text(self, value: Value) -> str:
        """Give the expression for an argument of NumPy's, and guard all that its behaviour depends on."""
        if value.items is None and self.typed(value) is tuple:
            value.items = self._unpack(value, len(value.example))
        if value.items is not None:
            inner = "".join(f"{self.text(item)}, " for item in value.items)
            return {tuple: "({})", list: "[{}]", slice: "slice({})"}[type(value.example)].format(inner)
        if isinstance(value.example, (*_SETTINGS, type, np.dtype)):
            self.fixed(value)
        elif not is_array(value) and type(value.example) not in NUMBERS:
            raise Refused
        return value.text

    def is_active(self, value: Value) -> bool:
        if value.items is not None:
            return any([self.is_active(item) for item in value.items])  # noqa: C419
        if value.is_outer and not value.is_asked:
            value.is_asked = True
            self.typed(value)
            if isinstance(value.example, FLOATS) or (is_array(value) and value.example.dtype.kind == "f"):
                self.back_end.ask(value)
        return value.slope is not None

    def computed(self, text: str, example: Any, is_certain: bool = False) -> Value:
        """Make a result. Unless the operands' types make its own `is_certain`, that is guarded."""
        if type(example) not in (*NUMBERS, np.ndarray, range):
            raise Refused
        value = Value(self.source.assign(text, may_move=is_certain and type(example) is np.ndarray), example)
        value.is_typed = is_certain
        self.typed(value)
        return value

    def _presume(self, cls: type, name: str) -> Any:
        found = inherited(cls, name)
        self.premises.append(lambda: inherited(cls, name) is found)
        return found

    # Arithmetic.

    def _operate(
        self, rule: Rule | None, function: Any, text: str, args: list[Value], named: dict[str, Value]
    ) -> Value:
        """Apply a function of numbers and arrays that has no effect."""
        operands = [*args, *named.values()]
        given = self._bind(rule, args, named)
        example = function(*[arg.example for arg in args], **{name: arg.example for name, arg in named.items()})
        is_elementwise = given is not None and rule is not None and rule.is_elementwise
        if type(example) is np.ndarray and is_elementwise and not any(arg.items for arg in args):
            if any(example is arg.example for arg in args):
                raise Refused
            result = self.computed(text, example, is_certain=True)
            arrays = [arg for arg in args if is_array(arg)]
            for axis in range(-example.ndim, 0):
                spanning = [arg for arg in arrays if arg.example.ndim >= -axis and arg.example.shape[axis] != 1]
                result.sizes.append(spanning[0].sizes[axis] if spanning else "1")
        elif given is not None and rule in rules.REDUCTIONS and is_array(given["a"]):
            result = self.computed(text, example, is_certain=True)
            axes, stay = reduced_axes(given), given["keepdims"].example
            sizes = enumerate(given["a"].sizes, -given["a"].example.ndim)
            result.sizes = ["1" if axis in axes else size for axis, size in sizes if stay or axis not in axes]
        else:
            result = self.computed(text, example, function in (operator.add, operator.sub, operator.mul))
        if is_array(result):
            arrays = [arg for arg in operands if is_array(arg)]
            if rule is TRANSPOSE:
                self._view(args[0], result)
            elif rule is RESHAPE or "copy" in named or function in rules.ARRANGING or function in (np.einsum, np.diag):
                for array in arrays:  # whether it is a view may differ from pass to pass
                    array.is_private = False
            elif any(np.may_share_memory(array.example, example) for array in arrays):
                raise Refused
            else:
                result.is_private = result.is_new = True
        is_inexact = isinstance(example, FLOATS) or (is_array(result) and example.dtype.kind == "f")
        if is_inexact and function not in rules.STEPWISE and function not in _STEPWISE:
            active = [arg for arg in operands if self.is_active(arg)]
            if active and (rule is None or given is None or any(arg.items is not None for arg in active)):
                raise Refused
            if active and rule and given:
                if any(given[name].slope is not None for name in given if name not in rule.formulas):
                    raise Refused
                self.back_end.apply(rule, given, result)
        return result

    def _view(self, owner: Value, view: Value) -> None:
        owner.is_private, view.viewed = False, owner

    def _bind(self, rule: Rule | None, args: list[Value], named: dict[str, Value]) -> dict[str, Value] | None:
        if rule is RESHAPE:
            return {"a": args[0]}
        try:
            bound = rule.bind(*args, **named) if rule else None
        except TypeError:
            raise Refused from None  # it may have been given a place for its result
        if rule is None or bound is None:
            return None
        given = {name: value if type(value) is Value else self.constant(value) for name, value in bound.items()}
        for name, value in given.items():
            if rule.formulas and name not in (*rule.formulas, "test", "shape") and not is_array(value):
                self.fixed(value)
        return given

    def _special(self, owner: Value, name: str, *others: Value) -> Value:
        result = self._inline(self._presume(type(owner.example), name), [owner, *others], {})
        if self.typed(result) is type(NotImplemented):
            raise Refused
        return result

    def binary(self, a: Value, b: Value, sign: str, in_place: bool) -> Value:
        found, left, right = BINARY[sign, False], self.typed(a), self.typed(b)
        own, forward, reflected = found.names
        if in_python(left, forward) and (left is right or not issubclass(right, left)):
            return self._special(a, own if in_place and hasattr(left, own) else forward, b)
        if left in (int, float) and in_python(right, reflected) and not issubclass(right, left):
            return self._special(b, reflected, a)
        if not {left, right} <= {*NUMBERS, np.ndarray}:
            raise Refused
        text = f"{a.text} {sign} {b.text}"
        if sign == "**" and b.is_constant and b.example == 2:
            result = self._operate(rules.RULES[np.square], lambda base: base**b.example, text, [a], {})
        else:
            result = self._operate(found.rule, found.key, text, [a, b], {})
        return self._update(a, result, sign, b) if in_place and left is np.ndarray else result

    def _update(self, array: Value, result: Value, sign: str, operand: Value) -> Value:
        """Finish an operator in place, whose result has been computed apart."""
        old, new = array.example, result.example
        if not is_array(result) or old.shape != new.shape or old.dtype != new.dtype or sign == "@":
            raise Refused
        if not array.is_private:
            self._store_in_array(array, [self.constant(...)], result)
            self._updated = array
            return array
        if old.ndim > 1:  # the layout of the result must be that of the array
            self.source.guard(f"{array.text}.strides == {result.text}.strides")
            if old.strides != new.strides:
                raise Refused
        vars(array).update(vars(result))
        return array

    def unary(self, value: Value, sign: str) -> Value:
        function = rules.UNARY[sign]
        if in_python(self.typed(value), name := f"__{function.__name__}__"):
            return self._special(value, name)
        return self._operate(rules.RULES.get(function), function, sign + self._number(value), [value], {})

    def _number(self, value: Value) -> str:
        if self.typed(value) not in (*NUMBERS, np.ndarray):
            raise Refused
        return value.text

    def compare(self, a: Value, b: Value, sign: str) -> Value:
        function = getattr(operator, _COMPARISONS[sign])
        if self.typed(a) is self.typed(b) is str:
            return self.computed(f"{a.text} {sign} {b.text}", function(a.example, b.example), is_certain=True)
        text = f"{self._number(a)} {sign} {self._number(b)}"
        return self.computed(text, function(a.example, b.example), not is_array(a) and not is_array(b))

    def truth(self, value: Value) -> Value:
        if self.typed(value) not in (*NUMBERS, *_SETTINGS):
            raise Refused
        if type(value.example) is bool:
            return value
        return self.computed(f"True if {value.text} else False", bool(value.example), is_certain=True)

    # Items and attributes.

    def _key(self, key: Value) -> tuple[list[Value], str]:
        self.text(key)
        parts = key.items if type(key.example) is tuple and key.items is not None else [key]
        texts = []
        for part in parts:
            if type(part.example) is slice and part.items is not None:
                texts.append(":".join("" if end.example is None else end.text for end in part.items))
            elif type(part.example) in (bool, np.bool) or self.is_active(part):
                raise Refused
            else:
                texts.append(self.text(part))
        if not parts:
            raise Refused
        return parts, ", ".join(texts) + "," * (type(key.example) is tuple)

    def get_item(self, owner: Value, key: Value) -> Value:
        if owner.items is not None:
            if type(self.fixed(key)) is not int:
                raise Refused
            return owner.items[key.example]  # type: ignore[no-any-return]
        cls = self.typed(owner)
        if in_python(cls, "__getitem__"):
            return self._special(owner, "__getitem__", key)
        if cls is dict and self.typed(key) is str:
            return self.load(f"{owner.text}[{key.text}]", owner.example[key.example])
        if cls not in (np.ndarray, list, dict, range) and not issubclass(cls, tuple):
            raise Refused
        parts, text = self._key(key)
        whole, example = f"{owner.text}[{text}]", owner.example[key.example]
        if cls is not np.ndarray:
            if type(key.example) is slice:
                return Value(self.source.assign(whole), example, is_outer=True)
            return self.load(whole, example)
        if is_basic(parts) and whole in self._loaded:
            return self._loaded[whole]
        result = self._loaded[whole] = self.computed(whole, example, is_certain=type(example) is not np.ndarray)
        if is_array(result) and is_basic(parts):
            self._view(owner, result)
        elif is_array(result):
            result.is_private = result.is_new = True
        if self.is_active(owner):
            self.back_end.subscript(owner, parts, text, result)
        return result

    def _store_in_array(self, owner: Value, key: list[Value], value: Value, text: str = "...") -> None:
        self._number(value)
        self.is_active(owner)
        self.is_active(value)
        self.has_written = True
        self.back_end.store(owner, key, text, value)

    def set_item(self, value: Value, owner: Value, key: Value) -> None:
        cls = self.typed(owner)
        if owner.items is not None or cls not in (np.ndarray, list, dict):
            raise Refused
        if cls is dict and self.typed(key) is str:
            return self._write(f"{owner.text}[{key.text}] = {{}}", value)
        parts, text = self._key(key)
        if not is_basic(parts):
            raise Refused
        if cls is not np.ndarray:
            if type(key.example) is slice:
                raise Refused
            self._write(f"{owner.text}[{text}] = {{}}", value)
        elif value is not self._updated or self._loaded.get(f"{owner.text}[{text}]") is not value:
            if self.has_written:
                raise Refused
            self._store_in_array(owner, parts, value, text)

    def _write(self, text: str, value: Value) -> None:
        if self.has_written or text.count("{") > 1 or text.count("}") > 1:
            raise Refused
        self.write, self.has_written = (text, [value]), True

    def get_attribute(self, owner: Value, name: str) -> Value:
        if owner.method:
            raise Refused
        cls = self.typed(owner)
        if cls is types.ModuleType and name in vars(self.fixed(owner)):
            return self.load(f"{owner.text}.{name}", getattr(owner.example, name))
        if cls is np.ndarray and name == "shape":
            shape = Value("", owner.example.shape)
            shape.items = [Value(text, size) for text, size in zip(owner.sizes, owner.example.shape)]
            return shape
        if cls is np.ndarray and name in ("size", "ndim", "dtype"):
            return self.load(f"{owner.text}.{name}", getattr(owner.example, name))
        if cls is np.ndarray and name == "T":
            return self._operate(TRANSPOSE, np.transpose, f"{owner.text}.T", [owner], {})
        if cls is np.ndarray or (cls is list and name == "append" and owner.items is None):
            return self._bound(inherited(cls, name), owner)
        if cls is types.SimpleNamespace:
            return self.load(f"{owner.text}.{name}", vars(owner.example)[name])
        if cls.__flags__ & IMMUTABLE_TYPE_FLAG or isinstance(owner.example, (type, np.ndarray, *FLOATS)):
            raise Refused
        if in_python(cls, "__getattribute__") or in_python(cls, "__getattr__"):
            raise Refused
        descriptor = self._presume(cls, name)
        if type(descriptor) is property:
            return self._inline(descriptor.fget, [owner], {})
        if owner.fields is not None and name in owner.fields:
            return owner.fields[name]
        if type(descriptor) is types.FunctionType:
            if owner.fields is None:
                if name in getattr(owner.example, "__dict__", ()):
                    raise Refused
                self.source.guard(f"{owner.text}.{name}.__func__ is {self.source.name(descriptor)}")
            return self._bound(descriptor, owner)
        is_field = type(descriptor) is types.MemberDescriptorType or type(descriptor).__name__ == "_tuplegetter"
        if owner.fields is not None or (hasattr(type(descriptor), "__get__") and not is_field):
            raise Refused
        return self.load(f"{owner.text}.{name}", getattr(owner.example, name))

    def _bound(self, function: Any, owner: Value) -> Value:
        if not callable(function):
            raise Refused
        method = Value("", function)
        method.method = function, owner
        return method

    def set_attribute(self, value: Value, owner: Value, name: str) -> None:
        cls = self.typed(owner)
        descriptor = self._presume(cls, name)
        if self._presume(cls, "__setattr__") is not object.__setattr__ or cls.__flags__ & IMMUTABLE_TYPE_FLAG:
            raise Refused
        if hasattr(type(descriptor), "__set__") and type(descriptor) is not types.MemberDescriptorType:
            raise Refused
        if owner.fields is None:
            self._write(f"{owner.text}.{name} = {{}}", value)
        else:
            setattr(owner.example, name, value.example)
            owner.fields[name] = value

    def _unpack(self, value: Value, count: int) -> list[Value]:
        cls = self.typed(value)
        is_sequence = cls in (list, np.ndarray) or (issubclass(cls, tuple) and not in_python(cls, "__iter__"))
        if not is_sequence or len(value.example) != count:
            raise Refused
        if value.items is not None:
            return value.items
        self.source.guard(f"len({value.text}) == {count}")
        return [self.get_item(value, self.constant(index)) for index in range(count)]

    # Calls.

    def call(self, callee: Value, args: list[Value], named: dict[str, Value]) -> Value:
        if callee.method:
            function, args = callee.method[0], [callee.method[1], *args]
        elif type(callee.example) is types.FunctionType and not rules.has_rule(callee.example):
            return self._inline(callee.example, args, named, callee)
        elif in_python(self.typed(callee), "__call__"):
            return self._inline(self._presume(type(callee.example), "__call__"), [callee, *args], named)
        else:
            function = self.fixed(callee)
        if function is list.append and len(args) == 2 and self.typed(args[0]) is list and args[0].items is None:
            self._write(f"{args[0].text}.append({{}})", args[1])
            return self.constant(None)
        if function is len and len(args) == 1:
            if args[0].items is not None:
                return self.constant(len(args[0].example))
            if self.typed(args[0]) not in (list, tuple, dict, str, range, np.ndarray):
                raise Refused
            return self.computed(f"len({args[0].text})", len(args[0].example), is_certain=True)
        if rules.has_rule(function) or function in _STEPWISE or function in rules.CHOICES:
            return self._call_numeric(function, args, named, bool(callee.method))
        if type(function) is type and in_python(function, "__init__"):
            return self._construct(function, args, named)
        return self._inline(function, args, named)

    def _call_numeric(self, function: Any, args: list[Value], named: dict[str, Value], is_method: bool) -> Value:
        rule = RESHAPE if function in _RESHAPING else rules.CHOICES.get(function)
        if rule is not RESHAPE or named or any(type(arg.example) is str for arg in args):
            rule = rules.CHOICES.get(function) or rules.rule_for(function, tuple(arg.example for arg in args))
        if function in rules.CHOICES and any(self.typed(arg) not in NUMBERS for arg in args):
            raise Refused
        first_out = function.nin if isinstance(function, np.ufunc) else 2
        if "out" in named or (rule is None and any(map(is_array, args[first_out:]))) or "save" in function.__name__:
            raise Refused
        texts = [*map(self.text, args), *(f"{name}={self.text(value)}" for name, value in named.items())]
        head = f"{texts.pop(0)}.{function.__name__}" if is_method else self.source.name(function)
        text = f"{head}({', '.join(texts)})"
        if function is np.array and len(args) == 1 and not named and (items := args[0].items):
            are_numbers = all(type(item.example) in (float, int, np.float64) for item in items)
            if are_numbers and self.is_active(args[0]):
                result = self.computed(text, np.array(args[0].example), is_certain=True)
                result.sizes, result.is_private, result.is_new = [str(len(items))], True, True
                self.back_end.pack(items, result)
                return result
        return self._operate(rule, function, text, args, named)

    def _construct(self, cls: Any, args: list[Value], named: dict[str, Value]) -> Value:
        if self._presume(cls, "__new__") is not object.__new__ or hasattr(cls, "__del__"):
            raise Refused
        made = Value("", object.__new__(cls))
        made.fields = {}
        if self.fixed(self._inline(self._presume(cls, "__init__"), [made, *args], named)) is not None:
            raise Refused
        return made

    def _inline(self, function: Any, args: list[Value], named: dict[str, Value], callee: Value | None = None) -> Value:
        if type(function) is not types.FunctionType or self._depth == _DEEPEST or not has_twin(function):
            raise Refused
        listing, name = listing_of(function.__code__), self.source.name
        if listing.code.co_flags & (SUSPENDS | VARARGS | VARKEYWORDS) or listing.code.co_cellvars:
            raise Refused
        if callee is not None and function.__closure__:  # each call of the function around it makes another
            self.typed(callee)
            code = self.source.once(f"tape.codes.get(id({callee.text})) or tape.code_of({callee.text})")
            self.source.guard(f"{code} is {name(listing.code)}")
            owner, scope = callee.text, self.source.once(f"{callee.text}.__globals__")
        else:
            if callee is not None:
                self.fixed(callee)
            self.premises.append(lambda: original_of(function.__code__) is listing.code)
            owner, scope = name(function), name(function.__globals__)

        def outer(kind: str, key: Any) -> Value:
            if kind == "load_deref":
                index = listing.code.co_freevars.index(listing.names[key])
                cell = function.__closure__[index]  # type: ignore[index]
                return self.load(f"{owner}.__closure__[{index}].cell_contents", cell.cell_contents)
            if key in function.__globals__:
                return self.load(f"{scope}[{key!r}]", function.__globals__[key])
            self.source.guard(f"{key!r} not in {scope}")
            return self.load(f"{name(vars(builtins))}[{key!r}]", vars(builtins)[key])

        frame = Frame(listing, self._parameters(function, listing, owner, args, named), outer)
        self._depth += 1
        result = self._walk(frame)
        self._depth -= 1
        return result

    def _parameters(
        self, function: Any, listing: Listing, owner: str, args: list[Value], named: dict[str, Value]
    ) -> dict[int, Value]:
        bare = types.FunctionType(listing.code, {}, None, function.__defaults__, function.__closure__)
        given, code = inspect.signature(bare).bind(*args, **named).arguments, listing.code
        for index, default in enumerate(reversed(function.__defaults__ or ()), 1):
            if (name := code.co_varnames[code.co_argcount - index]) not in given:
                given[name] = self.load(f"{owner}.__defaults__[{-index}]", default)
        return {code.co_varnames.index(name): value for name, value in given.items()}

    def _walk(self, frame: Frame) -> Value:
        """Follow the path that this pass takes through a callee. A loop in it is left to its twin."""
        listing, pc = frame.listing, frame.listing.start
        while not listing.is_in_loop(pc) and not listing.handlers[pc]:
            instruction = listing.instructions[pc]
            pc += 1
            if instruction.name in ("return", "return_const"):
                return frame.stack.pop() if instruction.name == "return" else self.constant(instruction.arg)
            if instruction.name == "branch":
                value = frame.stack.pop()
                if "none" in instruction.arg:
                    is_taken = (self.typed(value) is type(None)) == (instruction.arg == "none")
                else:
                    is_taken = self.fixed(self.truth(value)) == (instruction.arg == "true")
                pc = instruction.target if is_taken else pc
            elif instruction.name == "jump":
                pc = instruction.target
            else:
                for name, arg in steps(instruction):
                    self.step(frame, name, arg)
        raise Refused

    def step(self, frame: Frame, name: str, arg: Any) -> None:
        self._steps += 1
        is_end_of_update = self._updated is not None and name in ("set_item", "set_slice")
        if self._steps > _MOST_STEPS or (self.has_written and name not in _AFTER_WRITING and not is_end_of_update):
            raise Refused
        stack, take = frame.stack, frame.take
        match name:
            case "nop":
                pass
            case "load_local":
                stack.append(frame.variables[arg])
            case "store_local":
                frame.variables[arg] = stack.pop()
            case "load_const":
                stack.append(self.constant(arg))
            case "load_global" | "load_deref":
                stack.append(frame.outer(name, arg))
            case "load_callee":
                stack += (_EMPTY, frame.outer(name, arg))[:: 1 if NULL_BELOW_CALLABLE else -1]
            case "push_null":
                stack.append(_EMPTY)
            case "load_attr":
                stack.append(self.get_attribute(stack.pop(), arg))
            case "load_method":
                stack += self.get_attribute(stack.pop(), arg), _EMPTY
            case "store_attr":
                value, owner = take(2)
                self.set_attribute(value, owner, arg)
            case "binary":
                a, b = take(2)
                stack.append(self.binary(a, b, *arg))
            case "unary":
                stack.append(self.unary(stack.pop(), arg))
            case "compare":
                a, b = take(2)
                result = self.compare(a, b, arg[0])
                stack.append(self.truth(result) if arg[1] else result)
            case "is":
                a, b = take(2)
                if not (b.is_constant and b.example is None):
                    raise Refused
                stack.append(self.constant((self.typed(a) is type(None)) != bool(arg)))
            case "to_bool":
                stack.append(self.truth(stack.pop()))
            case "not":
                value = self.truth(stack.pop())
                stack.append(self.computed(f"not {value.text}", not value.example, is_certain=True))
            case "get_item" | "get_slice":
                key = _display(slice, take(2)) if name == "get_slice" else stack.pop()
                stack.append(self.get_item(stack.pop(), key))
            case "set_item" | "set_slice":
                key = _display(slice, take(2)) if name == "set_slice" else stack.pop()
                value, owner = take(2)
                self.set_item(value, owner, key)
            case "build_tuple" | "build_list" | "build_slice":
                stack.append(_display({"build_tuple": tuple, "build_list": list}.get(name, slice), take(arg)))
            case "list_extend":
                more, target = stack.pop(), stack[-arg]
                if type(more.example) is not tuple or more.items is None or target.items is None:
                    raise Refused
                stack[-arg] = _display(list, target.items + more.items)
            case "unpack":
                stack += reversed(self._unpack(stack.pop(), arg))
            case "copy":
                stack.append(stack[-arg])
            case "swap":
                stack[-1], stack[-arg] = stack[-arg], stack[-1]
            case "pop":
                take(arg)
            case "call" | "call_kw":
                count, keywords = arg if name == "call" else (arg, stack.pop().example)
                args, slots = take(count), take(2)
                if _EMPTY not in slots:
                    raise Refused
                split = count - len(keywords)
                stack.append(self.call(slots[0] or slots[1], args[:split], dict(zip(keywords, args[split:]))))
            case _:
                raise Refused


def _display(cls: type, items: list[Value]) -> Value:
    examples = [item.example for item in items]
    value = Value("", slice(*examples) if cls is slice else cls(examples))
    value.items = items
    return value
