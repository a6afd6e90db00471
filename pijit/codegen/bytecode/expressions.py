"""Turns a node's meaning, which is a small Python expression, into instructions."""

import ast
import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from pijit.codegen.bytecode.meanings import OPERANDS, TO_FLOAT, parsed
from pijit.codegen.bytecode.schedule import Schedule
from pijit.codegen.python_region import needs_box
from pijit.codegen.support import NAMES
from pijit.cpython import memory
from pijit.cpython.emit import Assembler, Label
from pijit.cpython.originals import functools
from pijit.graph import ops
from pijit.graph.kinds import Rep
from pijit.graph.nodes import ValueNode
from pijit.graph.scope import Scope
from pijit.guard.holding import hold

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//"}
_SYMBOLS |= {ast.Mod: "%", ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>"}
_SYMBOLS |= {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_SYMBOLS |= {ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!=", ast.Gt: ">", ast.GtE: ">="}
_UNARY = {ast.USub: "UNARY_NEGATIVE", ast.Invert: "UNARY_INVERT", ast.Not: "UNARY_NOT"}
_VARIABLES = (*OPERANDS, "args", "r", "t", "frame", "namespace", "deferred")
_OURS = frozenset(map(id, NAMES.values()))
_CONVERTING = [ops.FLOAT_OPS[name] for name in ("add", "sub", "mul", "truediv")]  # an int, just as `float` does

# In instructions, besides those that make the call.
_FREE_CALLS = (type, len)
_CALL_COST = 4
_PYTHON_CALL_COST = 60


@functools.cache
def _constant_code(tree: Any) -> CodeType | None:
    """Compile an expression if it mentions no operand."""
    if any(isinstance(part, ast.Name) and part.id in _VARIABLES for part in ast.walk(tree)):
        return None
    return compile(ast.Expression(tree), "", "eval")


def _is_ours(value: Any) -> bool:
    """Whether it cannot keep anything of the user's alive."""
    if type(value) is BuiltinFunctionType:
        return type(value.__self__) is type or type(value.__self__) is ModuleType
    module = value.__module__ if type(value) is FunctionType else memory.lookup(type(value), "__module__")
    return id(value) in _OURS or (type(module) is str and module.startswith("pijit."))


class ExpressionWriter:
    def __init__(self, schedule: Schedule, out: Assembler, names: dict[ValueNode, str]) -> None:
        self.schedule, self.out, self.names = schedule, out, names
        self.node: Any = None  # whose meaning is being written

    def load_held(self, value: Any, getter: Callable[[], Any]) -> None:
        """Load an object that must not be among the constants, where the collector cannot see it."""
        raise NotImplementedError

    def load_from_run(self, name: str) -> None:
        raise NotImplementedError

    def constant(self, value: Any) -> None:
        held = value if type(value) is Scope else hold(value)
        if held is value or (type(held) is weakref.ref and not memory.is_static(value) and not _is_ours(value)):
            self.load_held(value, held)
        else:
            self.out.constant(value)

    def variable(self, node: ValueNode) -> str:
        return self.names.setdefault(node, f"v{len(self.names)}")

    def push(self, node: ValueNode, boxed: bool = False) -> None:
        source = self.schedule.source(node)
        if boxed:
            with self.calling(node.kind.cls, 1):
                self.push(node)
                if self.node is not None and node.kind.rep is Rep.REAL:
                    self._exit_if_nan()
        elif source.is_const:
            self.constant(source.attr)
        elif source in self.schedule.postponed:
            self.value_of(source)
        else:
            self.out.load(self.variable(source))

    def _exit_if_nan(self) -> None:
        """Emit an exit for the case that the top of the stack is a NaN.

        Containers know a NaN by its identity. So it is boxed only at an exit, where all its uses get one object.
        """
        out, is_number = self.out, Label()
        out.simple("COPY", 1)
        out.simple("COPY", 1)
        out.compare("==")
        out.jump_if(True, is_number)
        out.constant(None)
        out.binary("+")  # it raises
        out.place(is_number)

    def value_of(self, node: ValueNode) -> None:
        outer, self.node = self.node, node
        self.expression(parsed(self.schedule.meanings[node].value))
        self.node = outer

    @contextlib.contextmanager
    def calling(self, function: Any, count: int) -> Iterator[None]:
        """Emit a call of the function. The `with` block pushes the arguments."""
        self.out.before_callee()
        self.constant(function)
        self.out.after_callee()
        yield
        self.out.call(count)
        if not any(function is free for free in _FREE_CALLS):
            self.out.cost += _PYTHON_CALL_COST if type(function) is FunctionType else _CALL_COST

    def _known(self, tree: Any) -> tuple[Any] | None:
        code = _constant_code(tree)
        names = self.schedule.meanings[self.node].names or {}
        return code and (eval(code, NAMES, {"k": self.node.attr, **names}),)

    def items(self, trees: Sequence[Any]) -> int:
        if trees and isinstance(trees[0], ast.Starred):
            for arg in self.node.args:
                self.push(arg, needs_box(arg, self.node))
            return len(self.node.args)
        for tree in trees:
            self.expression(tree)
        return len(trees)

    def attribute_name(self, name: str) -> str:
        return self.node.attr.name if name == "k" else name

    def _operand(self, index: int) -> None:
        node, arg = self.node, self.node.args[index]
        if node.op in _CONVERTING and arg.op in TO_FLOAT and arg in self.schedule.postponed:
            other = self.schedule.source(node.args[1 - index])
            if other.op not in TO_FLOAT and other.kind.cls is not int:
                return self.push(arg.args[0])
        self.push(arg, needs_box(arg, node))

    def expression(self, tree: Any) -> None:
        out, node = self.out, self.node
        if (value := self._known(tree)) is not None:
            return self.constant(value[0])
        match tree:
            case ast.Name("r"):
                out.load(self.variable(node))
            case ast.Name("deferred"):
                out.load(self.variable(self.schedule.deferred_in[node]))
            case ast.Name("t"):
                out.load("t")
            case ast.NamedExpr(_, inner):
                self.expression(inner)
                out.store("t")
                out.load("t")
            case ast.Name("frame"):
                self.load_from_run("frame")
            case ast.Name("namespace"):
                self.load_held(node.attr.namespace(), node.attr.namespace)
            case ast.Name("args"):
                out.simple("BUILD_TUPLE", self.items([ast.Starred(tree)]))
            case ast.Name(name):
                self._operand(OPERANDS.index(name))
            case ast.BinOp(left, op, right):
                self.items([left, right])
                out.binary(_SYMBOLS[type(op)])
            case ast.UnaryOp(op, operand):
                self.expression(operand)
                out.simple(_UNARY[type(op)])
            case ast.Compare(left, [op], [right]):
                self.items([left, right])
                self._compare(op)
            case ast.Attribute(owner, name):
                self.expression(owner)
                out.get_attribute(self.attribute_name(name))
            case ast.Subscript(owner, index):
                self.items([owner, index])
                out.get_item()
            case ast.Slice(lower, upper, step) | ast.Call(ast.Name("slice"), [lower, upper, step]):
                out.simple("BUILD_SLICE", self.items([lower, upper, step]))
            case ast.Tuple(items) | ast.List(items):
                out.simple("BUILD_TUPLE" if isinstance(tree, ast.Tuple) else "BUILD_LIST", self.items(items))
            case ast.Call(ast.Attribute(owner, name) as function, args) if self._known(function) is None:
                self.expression(owner)
                out.get_method(name)
                out.call(self.items(args))
            case ast.Call(ast.Name(name) as function, args) if name in OPERANDS:
                out.before_callee()
                self.expression(function)
                out.after_callee()
                out.call(self.items(args))
                out.cost += _PYTHON_CALL_COST
            case ast.Call(function, args):
                count = len(node.args) if args and isinstance(args[0], ast.Starred) else len(args)
                with self.calling(self._known(function)[0], count):  # type: ignore[index]
                    self.items(args)
            case ast.IfExp(test, yes, no):
                self._conditional(test, yes, no)
            case _:
                self._conditional(tree, parsed("True"), parsed("False"))

    def _compare(self, op: Any) -> None:
        if isinstance(op, ast.Is | ast.IsNot | ast.In):
            self.out.simple("CONTAINS_OP" if isinstance(op, ast.In) else "IS_OP", int(isinstance(op, ast.IsNot)))
        else:
            self.out.compare(_SYMBOLS[type(op)])

    def _conditional(self, test: Any, yes: Any, no: Any) -> None:
        out = self.out
        otherwise, done = out.new_label(), out.new_label()
        self.jump_if(False, test, otherwise)
        cost = out.cost
        self.expression(yes)
        out.jump(done)
        out.cost = cost
        out.place(otherwise)
        self.expression(no)
        out.place(done)

    def jump_if_value(self, expected: bool, condition: ValueNode, label: Any) -> None:
        source = self.schedule.source(condition)
        if source in self.schedule.postponed:
            outer, self.node = self.node, source
            self.jump_if(expected, parsed(self.schedule.meanings[source].value), label)
            self.node = outer
        else:
            self.push(source)
            self.out.jump_if(expected, label)

    def jump_if(self, expected: bool, tree: Any, label: Any) -> None:
        out = self.out
        match tree:
            case ast.Name(name) if name in OPERANDS:
                self.jump_if_value(expected, self.node.args[OPERANDS.index(name)], label)
            case ast.UnaryOp(ast.Not(), operand):
                self.jump_if(not expected, operand, label)
            case ast.Compare(_, [_, _]):
                self.jump_if(expected, _unchained(tree), label)
            case ast.BoolOp(op, [*others, last]):
                decisive, past, usual = isinstance(op, ast.Or), out.new_label(), None
                for other in others:
                    self.jump_if(decisive, other, label if decisive == expected else past)
                    usual = usual or out.cost
                self.jump_if(expected, last, label)
                out.place(past)
                out.cost = usual if decisive and usual else out.cost
            case _:
                self.expression(tree)
                out.jump_if(expected, label)


@functools.cache
def _unchained(tree: Any) -> Any:
    (first, second), (middle, right) = tree.ops, tree.comparators
    return ast.BoolOp(ast.And(), [ast.Compare(tree.left, [first], [middle]), ast.Compare(middle, [second], [right])])
