"""The models of builtins and of the standard library. Importing a module registers its models with `builtins`."""

from pijit.capture.modelled import arithmetic, errors, functional, iterables, methods, objects, streams, wrappers  # noqa: F401
