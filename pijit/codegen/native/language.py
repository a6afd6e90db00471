"""Expands the small subset of Python in which the lowerings are written into LLVM IR.

Run-time values are 64-bit integers (addresses too), doubles and flags, or tuples of them. Everything else is known
while expanding, so `if` on a constant picks a side and `for` unrolls. A function is expanded in place at each call,
unless it is `@shared`: then it is compiled once for the process.
"""

import ast
import builtins
import importlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from pijit.codegen.native.availability import source_of
from pijit.codegen.native.function import Data, Function, Module, Value, as_value
from pijit.cpython.data_stack import in_one_chunk
from pijit.cpython.originals import functools, operator

F = TypeVar("F", bound=Callable[..., Any])
_LOWERING_PACKAGE = "pijit.codegen.native.lowering"
_TYPES = {float: "double", None: "void"}

_BINARY = {
    ast.Add: (operator.add, "add", "fadd"),
    ast.Sub: (operator.sub, "sub", "fsub"),
    ast.Mult: (operator.mul, "mul", "fmul"),
    ast.Div: (operator.truediv, "", "fdiv"),
    ast.BitAnd: (operator.and_, "and", ""),
    ast.BitOr: (operator.or_, "or", ""),
    ast.BitXor: (operator.xor, "xor", ""),
    ast.LShift: (operator.lshift, "shl", ""),
    ast.RShift: (operator.rshift, "ashr", ""),
}
_COMPARE = {
    ast.Eq: (operator.eq, "eq", "oeq"),
    ast.NotEq: (operator.ne, "ne", "une"),
    ast.Lt: (operator.lt, "slt", "olt"),
    ast.LtE: (operator.le, "sle", "ole"),
    ast.Gt: (operator.gt, "sgt", "ogt"),
    ast.GtE: (operator.ge, "sge", "oge"),
    ast.Is: (operator.is_, "", ""),
    ast.IsNot: (operator.is_not, "", ""),
    ast.In: (lambda item, items: item in items, "", ""),
    ast.NotIn: (lambda item, items: item not in items, "", ""),
}


def shared(function: F) -> F:
    function.is_shared = True  # type: ignore[attr-defined]
    return function


def seldom(function: F) -> F:
    """Mark a shared function that is so rarely called that optimising it would take longer than it saves."""
    function.is_seldom = True  # type: ignore[attr-defined]
    return shared(function)


def specialised(function: F) -> F:
    """Mark a shared function that is expanded in place if it is given constant `Data`."""
    function.is_specialised = True  # type: ignore[attr-defined]
    return shared(function)


def primitive(emit: Callable[..., Any]) -> Any:
    """Define a function of the language by the IR it emits; it gets the `Function` first."""
    emit.is_primitive = True  # type: ignore[attr-defined]
    return emit


@functools.cache
def _lines_of(module: str) -> list[bytes]:
    return source_of(module).split(b"\n")


@functools.cache
def definition_of(function: Any) -> ast.FunctionDef:
    """Parse the function's own lines, since a region needs little of each file."""
    lines = _lines_of(function.__module__)
    first = function.__code__.co_firstlineno - 1
    while lines[first].startswith(b"@"):
        first += 1
    end = next((n for n in range(first + 1, len(lines)) if lines[n][:1] not in b" )\r"), len(lines))
    (tree,) = ast.parse(b"\n".join(lines[first:end])).body
    assert isinstance(tree, ast.FunctionDef) and tree.name == function.__name__
    return tree


@functools.cache
def _signature(function: Any) -> tuple[str, list[str]]:
    types = {name: _TYPES.get(note, "i64") for name, note in function.__annotations__.items()}
    return types.pop("return"), list(types.values())


def symbol_of(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}"


def function_of(symbol: str) -> Any:
    module, _, name = symbol.rpartition(".")
    return getattr(importlib.import_module(module), name)


def define_shared(module: Module, function: Any) -> None:
    result, types = _signature(function)
    params = [Value(type, f"%p{n}") for n, type in enumerate(types)]
    out = Function(module)
    answer = in_one_chunk(expand, out, function, tuple(params))
    if out.label is not None:
        out.end("ret void" if result == "void" else f"ret {as_number(out, answer, result)}")
    marks = "nounwind noinline" + " optnone" * hasattr(function, "is_seldom")
    out.finish(f'define dso_local {result} @"{symbol_of(function)}"({", ".join(map(str, params))}) {marks}')


def as_number(out: Function, value: Any, type: str | None = None) -> Value:
    value = as_value(value, type or ("i64" if isinstance(value, bool) else None))
    return out.value("i64", f"zext {value} to i64") if value.type == "i1" else value


def as_flag(out: Function, value: Any) -> Any:
    if not isinstance(value, Value):
        return bool(value)
    return value if value.type == "i1" else out.value("i1", f"icmp ne {value}, 0")


def expecting(flag: Any, expected: bool | None) -> Any:
    return Value("i1", flag.text, expected) if isinstance(flag, Value) else flag


def call(out: Function, function: Any, *args: Any) -> Any:
    if type(function) is not FunctionType:
        return function(*args)
    marks = function.__dict__
    if "is_primitive" in marks:
        return function(out, *args)
    if "is_shared" in marks and not ("is_specialised" in marks and Data in map(type, args)):
        result, types = _signature(function)
        out.module.imports[symbol_of(function)] = function
        return out.call(
            symbol_of(function), result, [as_number(out, arg, type) for arg, type in zip(args, types, strict=True)]
        )
    if function.__module__.startswith(_LOWERING_PACKAGE):
        return out.expand(function, args) if hasattr(out, "expand") else expand(out, function, args)
    return function(*args)


def expand(out: Function, function: Any, args: tuple[Any, ...]) -> Any:
    """Write the function's code in place. An `out` that has a method of this name is asked to do it."""
    return _expander(function)(out, args)


class _Join:
    """Where several paths meet, with the variables that all of them have."""

    def __init__(self, out: Function) -> None:
        self.out, self.label = out, out.name()
        self.incoming: list[tuple[str, dict[str, Any]]] = []

    def add(self, variables: dict[str, Any]) -> None:
        if self.out.label is not None:
            self.incoming.append((self.out.jump(self.label), dict(variables)))

    def close(self) -> dict[str, Any]:
        if not self.incoming:
            return {}
        label, variables = self.incoming[0]
        if len(self.incoming) == 1 and self.out.lines[-1] == f"br label %{self.label}":  # so that block just goes on
            self.out.lines.pop()
            self.out.label = label
            return variables
        self.out.start(self.label)
        if len(self.incoming) == 1:
            return variables
        names = [name for name in self.incoming[0][1] if all(name in variables for _, variables in self.incoming)]
        return {name: self.out.phi([(label, variables[name]) for label, variables in self.incoming]) for name in names}


class _Expansion:
    """One call of a function of the language."""

    __slots__ = ("loops", "out", "returns", "variables")

    def __init__(self, out: Function, variables: dict[str, Any]) -> None:
        self.out, self.variables = out, variables
        self.returns = _Join(out)
        self.loops: list[tuple[_Join, _Join]] = []

    def choose(self, condition: Any, yes: "Step", no: "Step") -> Any:
        if type(condition) is not Value:
            return yes(self) if condition else no(self)
        out = self.out
        condition = as_flag(out, condition)
        labels, join, before = (out.name(), out.name()), _Join(out), self.variables
        source = out.branch(condition, labels[0], join.label if no is _nothing else labels[1])
        for label, side in ((labels[0], yes), (labels[1], no)):
            if side is no is _nothing:
                join.incoming.append((source, {**before, "": None}))
                break
            self.variables = dict(before)
            out.start(label)
            result = side(self)
            self.variables[""] = result
            join.add(self.variables)
        self.variables = join.close()
        return self.variables.pop("", None)


# Syntax is translated once into steps, since walking it at each expansion would take twice as long.
Step = Callable[[_Expansion], Any]


def _nothing(cx: _Expansion) -> None:
    """The step for a block without statements, which needs no block of IR either."""


@functools.cache
def _expander(function: Any) -> Callable[[Function, tuple[Any, ...]], Any]:
    tree = definition_of(function)
    names, rest = [arg.arg for arg in tree.args.args], tree.args.vararg and tree.args.vararg.arg
    defaults, count = function.__defaults__ or (), len(names)
    translator = _Translator(function.__globals__, set(function.__code__.co_varnames))
    *statements, last = tree.body
    body, ending = translator.block(statements), translator.block([last])
    result = translator.step(last.value) if isinstance(last, ast.Return) else None

    def run(out: Function, args: tuple[Any, ...]) -> Any:
        if len(args) < count:
            args += defaults[len(defaults) - (count - len(args)) :]
        cx = _Expansion(out, dict(zip(names, args)))
        if rest:
            cx.variables[rest] = args[count:]
        body(cx)
        if result and out.label is not None and not cx.returns.incoming:
            return result(cx)
        ending(cx)
        if not cx.returns.incoming:
            return None
        cx.returns.add({"": None})
        return cx.returns.close().get("")

    return run


def _assigned(nodes: list[Any]) -> list[str]:
    """Find the variables that these statements or targets bind."""
    names = []
    for node in nodes:
        if type(node) is ast.Name:
            names.append(node.id)
        elif type(node) is ast.Tuple:
            names += _assigned(node.elts)
        elif type(node) is ast.Assign:
            names += _assigned(node.targets)
        elif type(node) in (ast.AnnAssign, ast.AugAssign, ast.For):
            names += _assigned([node.target])
        if type(node) in (ast.If, ast.For, ast.While):
            names += _assigned(node.body + node.orelse)
    return list(dict.fromkeys(names))


def _assign(variables: dict[str, Any], target: Any, value: Any) -> None:
    if type(target) is ast.Name:
        variables[target.id] = value
    else:
        for inner, item in zip(target.elts, value, strict=True):
            _assign(variables, inner, item)


def _operate(out: Function, row: tuple[Any, str, str], left: Any, right: Any, compares: bool) -> Any:
    fold, integer, real = row
    first, second = type(left) is Value and left.type, type(right) is Value and right.type
    if not (first or second) or not (integer or real):
        return fold(left, right)
    if (first or "i1") == (second or "i1") == "i1" and integer in ("and", "or", "xor", "eq", "ne"):
        a, b = as_value(left, "i1"), as_value(right, "i1")
    else:
        wanted = "double" if "double" in (first, second) else "i64"
        a = left if first == wanted else as_number(out, left, wanted)
        b = right if second == wanted else as_number(out, right, wanted)
    name = real if a.type == "double" else integer
    if compares:
        return out.value("i1", f"{'fcmp' if a.type == 'double' else 'icmp'} {name} {a.type} {a.text}, {b.text}")
    return out.value(a.type, f"{name} {a.type} {a.text}, {b.text}")


def _unary(out: Function, op: ast.unaryop, value: Any) -> Any:
    if isinstance(op, ast.Not):
        flag = as_flag(out, value)
        if not isinstance(flag, Value):
            return not flag
        return expecting(out.value("i1", f"xor {flag}, true"), None if flag.expected is None else not flag.expected)
    if not isinstance(value, Value):
        return -value if isinstance(op, ast.USub) else ~value
    if isinstance(op, ast.Invert):
        return out.value("i64", f"xor {value}, -1")
    return out.value(value.type, f"fneg {value}" if value.type == "double" else f"sub i64 0, {value.text}")


def _loop(cx: _Expansion, assigned: list[str], test: Step, body: Step) -> None:
    out = cx.out
    again, done = _Join(out), _Join(out)
    again.add(cx.variables)
    out.start(again.label)
    phis = {name: len(out.lines) + n for n, name in enumerate(name for name in assigned if name in cx.variables)}
    for name in phis:
        cx.variables[name] = out.value(as_value(cx.variables[name]).type, "phi ")
    types = {name: cx.variables[name].type for name in phis}
    cx.loops.append((again, done))
    cx.choose(test(cx), body, lambda cx: done.add(cx.variables))
    again.add(cx.variables)
    cx.loops.pop()
    for name, line in phis.items():
        sources = (f"[{as_value(variables[name], types[name]).text}, %{label}]" for label, variables in again.incoming)
        out.lines[line] += f"{types[name]} {', '.join(sources)}"
    cx.variables = done.close()


@functools.cache
def _may_unroll(loop: ast.While) -> bool:
    """Whether the test does nothing but compute, and is the only way out."""
    has_jumps = any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in ast.walk(loop))
    return not has_jumps and not any(isinstance(node, ast.Call) for node in ast.walk(loop.test))


class _Translator:
    """Has a method for each kind of syntax."""

    def __init__(self, namespace: dict[str, Any], variables: set[Any]) -> None:
        self._namespace, self._variables = namespace, variables

    def step(self, node: Any) -> Step:
        return _nothing if node is None else getattr(self, "_" + type(node).__name__)(node)

    def block(self, statements: list[ast.stmt]) -> Step:
        steps: list[Step] = []  # translated late, since constants rule out most blocks

        def run(cx: _Expansion) -> None:
            if not steps:
                steps[:] = [self.step(statement) for statement in statements]
            for step in steps:
                if cx.out.label is not None:
                    step(cx)

        return run if statements else _nothing

    # Statements.

    def _Expr(self, node: ast.Expr) -> Step:
        return self.step(node.value)

    def _Assign(self, node: ast.Assign) -> Step:
        evaluate = self.step(node.value)

        def run(cx: _Expansion) -> None:
            value = evaluate(cx)
            for target in node.targets:
                _assign(cx.variables, target, value)

        return run

    def _AnnAssign(self, node: Any) -> Step:
        return self._Assign(ast.Assign([node.target], node.value))

    def _AugAssign(self, node: ast.AugAssign) -> Step:
        return self._Assign(ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value)))

    def _Return(self, node: ast.Return) -> Step:
        value = self.step(node.value)
        return lambda cx: cx.returns.add({"": value(cx)})

    def _If(self, node: ast.If) -> Step:
        test, yes, no = self.step(node.test), self.block(node.body), self.block(node.orelse)
        return lambda cx: cx.choose(test(cx), yes, no)

    def _For(self, node: ast.For) -> Step:
        items, body = self.step(node.iter), self.block(node.body)

        def run(cx: _Expansion) -> None:
            for item in items(cx):
                _assign(cx.variables, node.target, item)
                body(cx)

        return run

    def _While(self, node: ast.While) -> Step:
        assigned, test, body = _assigned(node.body), self.step(node.test), self.block(node.body)

        def run(cx: _Expansion) -> None:
            while cx.out.unrolls and _may_unroll(node) and type(goes_on := test(cx)) is not Value:
                if not goes_on:
                    return
                body(cx)
            _loop(cx, assigned, test, body)

        return run

    def _Continue(self, node: ast.Continue) -> Step:
        return lambda cx: cx.loops[-1][0].add(cx.variables)

    def _Break(self, node: ast.Break) -> Step:
        return lambda cx: cx.loops[-1][1].add(cx.variables)

    # Expressions.

    def _Constant(self, node: ast.Constant) -> Step:
        value = node.value
        return lambda cx: value

    def _Name(self, node: ast.Name) -> Step:
        name, scope = node.id, self._namespace if node.id in self._namespace else vars(builtins)
        return (lambda cx: cx.variables[name]) if name in self._variables else (lambda cx: scope[name])

    def _Attribute(self, node: ast.Attribute) -> Step:
        owner, name = self.step(node.value), node.attr
        return lambda cx: getattr(owner(cx), name)

    def _Subscript(self, node: ast.Subscript) -> Step:
        container, index = self.step(node.value), self.step(node.slice)
        return lambda cx: container(cx)[index(cx)]

    def _Tuple(self, node: ast.Tuple) -> Step:
        if not any(isinstance(item, ast.Starred) for item in node.elts):
            steps = list(map(self.step, node.elts))
            return lambda cx: tuple([step(cx) for step in steps])
        groups = [self.step(item.value if isinstance(item, ast.Starred) else ast.Tuple([item])) for item in node.elts]
        return lambda cx: tuple([item for group in groups for item in group(cx)])

    def _Call(self, node: ast.Call) -> Step:
        function = self.step(node.func)
        if len(node.args) not in (1, 2) or any(isinstance(arg, ast.Starred) for arg in node.args):
            args = self._Tuple(ast.Tuple(node.args))
            return lambda cx: call(cx.out, function(cx), *args(cx))
        first, last = self.step(node.args[0]), self.step(node.args[-1])
        if len(node.args) == 1:
            return lambda cx: call(cx.out, function(cx), first(cx))
        return lambda cx: call(cx.out, function(cx), first(cx), last(cx))

    def _IfExp(self, node: ast.IfExp) -> Step:
        test, yes, no = map(self.step, (node.test, node.body, node.orelse))
        return lambda cx: cx.choose(test(cx), yes, no)

    def _BoolOp(self, node: ast.BoolOp) -> Step:
        first = self.step(node.values[0])
        if len(node.values) == 1:
            return lambda cx: as_flag(cx.out, first(cx))
        rest, is_and = self._BoolOp(ast.BoolOp(node.op, node.values[1:])), isinstance(node.op, ast.And)
        decided = self._Constant(ast.Constant(not is_and))
        yes, no = (rest, decided) if is_and else (decided, rest)
        return lambda cx: cx.choose(first(cx), yes, no)

    def _UnaryOp(self, node: ast.UnaryOp) -> Step:
        operand = self.step(node.operand)
        return lambda cx: _unary(cx.out, node.op, operand(cx))

    def _BinOp(self, node: ast.BinOp) -> Step:
        row, left, right = _BINARY[type(node.op)], self.step(node.left), self.step(node.right)
        return lambda cx: _operate(cx.out, row, left(cx), right(cx), False)

    def _Compare(self, node: ast.Compare) -> Step:
        (op,), (other,) = node.ops, node.comparators
        row, left, right = _COMPARE[type(op)], self.step(node.left), self.step(other)
        return lambda cx: _operate(cx.out, row, left(cx), right(cx), True)
