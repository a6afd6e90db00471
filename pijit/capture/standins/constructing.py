"""What the call of a class does once its `__new__` has returned."""

from pijit.capture.standins import after_init, register
from pijit.cpython.memory import MISSING, inherits, lookup


def after_new(instance: object, cls: type, args: tuple[object, ...], named: dict[str, object], held: object) -> object:
    """Initialise the instance. `held` has the arguments too, and releases them in the order that the caller would."""
    after_init(initialise(instance, cls, args, named), None)
    del args, named, held
    return instance


def initialise(instance: object, cls: type, args: tuple[object, ...], named: dict[str, object]) -> object:
    if not inherits(type(instance), cls):
        return None
    method = lookup(type(instance), "__init__")
    bind = lookup(type(method), "__get__")
    return (method if bind is MISSING else bind(method, instance, type(instance)))(*args, **named)


register(globals())
