"""What the installed hooks want armed, once it turns out to be hot."""

import weakref
from collections.abc import Callable
from types import FunctionType

from pijit.cache.armed import ArmedCode
from pijit.options import Options
from pijit.platform.light_typing import NamedTuple


class Watch(NamedTuple):
    options: Options
    covers: Callable[[FunctionType], bool]
    group: weakref.WeakSet[ArmedCode]  # all that its hook has armed


WATCHES: list[Watch] = []


def may_arm(options: Options, function: FunctionType) -> bool:
    return any(watch.options.key == options.key and watch.covers(function) for watch in WATCHES)
