"""Every module that registers instructions, rules or failures by being imported."""

from pijit.capture.objects import attributes  # noqa: F401
from pijit.capture.opcodes import branches, calls, displays, failures, general, imports, patterns  # noqa: F401
from pijit.capture.stdlib import (  # noqa: F401
    arithmetic,
    deques,
    dicts,
    errors,
    functional,
    iterables,
    lazy,
    methods,
    objects,
    ordering,
    sets,
    streams,
    wrappers,
)
