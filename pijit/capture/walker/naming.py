"""Names the operands of an instruction that has no rule, where their kinds say too little."""

from pijit.arrays import classes
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython import memory
from pijit.graph import kinds
from pijit.graph.nodes import ValueNode
from pijit.graph.printer import describe
from pijit.reasons import Fallback


def by_examples(cx: Interpreter, cause: Fallback) -> Fallback:
    """Put the dtype of an array that has no kind of its own, or a function's name, in the place of its class's."""
    words = cause.subject.split(" ")
    stack = cx.frame.slots[len(cx.frame.listing.names) :]
    examples = [each for value in stack if isinstance(value, ValueNode) for each in cx.hints.live(value)[:1]]
    for example in reversed(examples):  # the operands are on top
        name = memory.name_of(type(example))
        if name in words and kinds.kind_of(example) is kinds.exact(type(example)):
            is_array = type(example) is classes.ndarray
            better = f"{name}[{example.dtype.type.__name__}, {example.ndim}]" if is_array else name
            words[len(words) - 1 - words[::-1].index(name)] = describe(example) if callable(example) else better
    return cause._replace(subject=" ".join(words))
