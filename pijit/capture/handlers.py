"""Every module that registers instructions, rules or failures by being imported."""

from pijit.capture.objects import attributes  # noqa: F401
from pijit.capture.opcodes import awaiting, branches, calls, displays, failures, general, imports, keywords, patterns  # noqa: F401
from pijit.capture.stdlib import (  # noqa: F401
    arithmetic,
    dates,
    deques,
    dicts,
    errors,
    functional,
    generators,
    iterables,
    lazy,
    matches,
    methods,
    objects,
    ordering,
    pandas,
    sets,
    special_methods,
    streams,
    wrappers,
)
