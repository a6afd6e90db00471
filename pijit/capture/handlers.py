"""Every module that registers instructions, models or failures by being imported."""

from pijit.capture import attributes, branches, calls, displays, failures, imports, modelled, patterns  # noqa: F401
from pijit.capture.arrays import functions  # noqa: F401
