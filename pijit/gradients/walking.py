"""Walks the instructions of a stretch with the values of one pass, and on into straight calls of Python functions."""

import builtins
import inspect
import types
from collections.abc import Callable
from typing import Any

from pijit.cpython.layout import NULL_BELOW_CALLABLE
from pijit.cpython.listing import SUSPENDS, VARARGS, VARKEYWORDS, Listing, listing_of, original_of, steps
from pijit.gradients.calls import has_twin
from pijit.gradients.source import Refused, Value
from pijit.gradients.tracing import Tracer

_EMPTY: Any = None  # the slot beside a callee
_DEEPEST, _MOST_STEPS = 6, 3000
_AFTER_WRITING = ("nop", "pop", "store_local", "load_local", "load_const", "copy", "swap")


class Frame:
    def __init__(self, listing: Listing, variables: dict[int, Value], outer: Callable[[str, Any], Value]) -> None:
        self.listing, self.variables = listing, variables
        self.outer = outer  # loads a global or a cell
        self.stack: list[Value] = []

    def take(self, count: int) -> list[Value]:
        taken = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return taken


class Walker(Tracer):
    _depth = _steps = 0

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
