"""The models of builtins and of the standard library. Importing a module registers its models with `builtins`."""

from pijit.capture.modelled import (  # noqa: F401
    arithmetic,
    deques,
    dicts,
    errors,
    functional,
    iterables,
    methods,
    objects,
    ordering,
    sets,
    streams,
    wrappers,
)
