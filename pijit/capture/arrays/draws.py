"""Random numbers from the generators of NumPy."""

from pijit.capture.interpreter import Interpreter
from pijit.graph.nodes import Value


def method(cx: Interpreter, owner: Value, name: str) -> Value | None:
    return None
