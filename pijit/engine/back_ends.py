"""Says which back end some options ask for, without loading it."""

from pijit.codegen.native import availability
from pijit.options import Options
from pijit.platform import IS_LINUX
from pijit.store import catalogue


def is_evaluated(options: Options) -> bool:
    return bool(options.interpret_captured_code)


def is_native(options: Options) -> bool:
    return options.jit_level != "O0" and not is_evaluated(options) and availability.seems_possible()


def may_go_aside(options: Options) -> bool:
    """Whether a snapshot may do the compiling. That gives only native code as a value, and raises nothing here."""
    is_wanted = options.background and options.compile_with_try and not options.force
    return IS_LINUX and is_wanted and catalogue.may_store(options) and is_native(options)
