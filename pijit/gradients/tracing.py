"""Applies one operation to the values of a trace, and writes the line that does the same on all passes like it.

Nothing that the program can see is changed meanwhile. A generated function first computes, under guards, and returns
None if one fails or anything is raised. Only then does it write, in at most one place. A back end adds the derivatives.
"""

import operator
import types
from typing import Any

import numpy as np

from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG
from pijit.gradients import remembered, rules
from pijit.gradients.calls import in_python, inherited
from pijit.gradients.guarding import SETTINGS, BackEnd, Guarding, is_array, is_basic, reduced_axes
from pijit.gradients.operators import BINARY, COMPARISONS
from pijit.gradients.recording import NUMBERS
from pijit.gradients.rules import Rule
from pijit.gradients.source import Refused, Source, Value
from pijit.gradients.tape import FLOATS

_STEPWISE = (int, bool, round, range)
_RESHAPING = (np.reshape, np.ravel, np.ndarray.reshape, np.ndarray.ravel, np.ndarray.flatten, np.expand_dims)
RESHAPE = Rule("a", "g.reshape(a_shape)")
TRANSPOSE = Rule("a", "g.T")


class Tracer(Guarding):
    def __init__(self, source: Source, back_end: BackEnd) -> None:
        super().__init__(source, back_end)
        self.write: tuple[str, list[Value]] | None = None  # a store of these objects, as a format for their texts
        self.has_written = False
        self._updated: Value | None = None  # the array that has been changed in place

    def _inline(self, function: Any, args: list[Value], named: dict[str, Value], callee: Value | None = None) -> Value:
        raise NotImplementedError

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
        return self._update(a, result, sign) if in_place and left is np.ndarray else result

    def _update(self, array: Value, result: Value, sign: str) -> Value:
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
        function = COMPARISONS[sign][0]
        if self.typed(a) is self.typed(b) is str:
            return self.computed(f"{a.text} {sign} {b.text}", function(a.example, b.example), is_certain=True)
        text = f"{self._number(a)} {sign} {self._number(b)}"
        return self.computed(text, function(a.example, b.example), not is_array(a) and not is_array(b))

    def truth(self, value: Value) -> Value:
        if self.typed(value) not in (*NUMBERS, *SETTINGS):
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
        if in_python(cls, "__getattribute__") or in_python(cls, "__getattr__") or name in remembered.kept_names(cls):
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
