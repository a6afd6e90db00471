"""A generated function with counted loops and the arithmetic of addresses."""

from collections.abc import Callable

from pijit.codegen.native import engine, primitives
from pijit.codegen.native.function import Function, Value, as_value
from pijit.cpython.originals import functools


@functools.cache
def vector_bytes() -> int:
    """Give the width of a vector. The first processors with AVX-512 had no wide instructions for narrow integers."""
    return 64 if "+avx512bw" in engine.features() else 32


class Loops(Function):
    def add(self, *parts: Value | int) -> Value:
        total = as_value(parts[0])
        for part in parts[1:]:
            total = self.value("i64", f"add {total}, {as_value(part).text}")
        return total

    def times(self, a: Value, b: Value | int) -> Value:
        return self.value("i64", f"mul {a}, {as_value(b).text}")

    def word(self, *parts: Value | int) -> Value:
        loaded: Value = primitives.word(self, self.add(*parts), "")
        return loaded

    def pointer(self, *parts: Value | int) -> Value:
        return self.value("ptr", f"inttoptr {self.add(*parts)} to ptr")

    def loop(self, start: Value | int, stop: Value, step: int, body: Callable[[Value], None]) -> None:
        head, inside, after = self.name(), self.name(), self.name()
        before = self.jump(head)
        self.start(head)
        line, index = len(self.lines), self.value("i64", "phi i64 ")
        self.branch(self.value("i1", f"icmp slt {index}, {stop.text}"), inside, after)
        self.start(inside)
        body(index)
        following = self.add(index, step)
        self.lines[line] += f"[{as_value(start).text}, %{before}], [{following.text}, %{self.jump(head)}]"
        self.start(after)

    def when(self, condition: Value, body: Callable[[], None]) -> None:
        inside, after = self.name(), self.name()
        self.branch(condition, inside, after)
        self.start(inside)
        body()
        self.jump(after)
        self.start(after)

    def define(self, name: str, *params: Value) -> None:
        """Add the function to the module, unless that has it already, as it does after a loop was unrolled."""
        if not any(part.startswith(f'define internal i64 @"{name}"') for part in self.module.parts):
            self.finish(f'define internal i64 @"{name}"({", ".join(map(str, params))}) nounwind strictfp')


def address_of(name: str) -> Value:
    return Value("i64", f'ptrtoint (ptr @"{name}" to i64)')
