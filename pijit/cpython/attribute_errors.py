"""Does what CPython does to an AttributeError that comes out of a getter written in Python."""

from pijit.cpython.host import hidden
from pijit.cpython.memory import WORDS


@hidden
def after_getter(answer: object, owner: object, name: str) -> object:
    """Give the result of a property, a descriptor or `__getattr__`. A call that ends in this also needs `explain`."""
    return answer


@hidden
def explain(error: AttributeError, owner: object, name: str) -> None:
    """Tell the error which attribute of which object was asked for, unless it has been told of either."""
    end = (id(error) + AttributeError.__basicsize__) >> 3
    if not (WORDS[end - 2] or WORDS[end - 1]):  # Python code cannot tell a member that is unset from one that is None
        error.name, error.obj = name, owner
