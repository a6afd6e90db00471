"""Names the files of the store: a section for each module, and in it a file for each entry or verdict of a gate."""

import marshal
import os
from types import CodeType, FunctionType

from pijit.cpython.originals import functools
from pijit.options import GROUPS, Options
from pijit.platform import unpatched
from pijit.platform.light_typing import Any, NamedTuple
from pijit.runtime import build
from pijit.runtime.disk import Disk, digest

MAIN = "__main__"
VERDICT = "verdict"  # starts the serial of an item which says that compiling the gate did not pay
_MAINS = (MAIN, "__mp_main__")  # `multiprocessing` runs the program's file again under the second name
_LONGEST_PART = 100
_MOST_ENTRIES = 8  # of a gate
# These do not shape code. The threads of kernels are a matter for the parcel, since most code has none.
_ELSEWHERE = ("cache_dir", "background", "threads", "auto_jit_cell", "auto_jit_func_filter")
# These show the compiler at work, or let it rely on objects that have no name in another process.
_PRIVATE = (*GROUPS["Output"], "pijit_forbidden", "pijit_constexpr", "relax_guard_func", "specialize_tensor")


class Item(NamedTuple):
    section: str
    function: str
    code: str
    pc: int
    setting: str
    serial: str  # a later one sorts after an earlier

    @property
    def is_verdict(self) -> bool:
        return self.serial.startswith(VERDICT)

    @property
    def file(self) -> str:
        return f"{self.section}/{'@'.join(map(str, self[1:]))}"


def _spelt(name: str) -> str:
    """Make a name fit for any file system, and for any encoding of its names."""
    return "".join([each if each.isascii() and (each.isalnum() or each in "._") else "-" for each in name])[
        :_LONGEST_PART
    ]


def section_of(namespace: dict[str, Any]) -> str:
    name, file = dict.get(namespace, "__name__"), dict.get(namespace, "__file__")
    if type(name) is not str or name[:1] in ".":
        return "-"
    if name in _MAINS:
        return f"{MAIN}-{_spelt(file.rpartition(os.sep)[2])}" if type(file) is str else MAIN
    return _spelt(name)


def function_name(code: CodeType) -> str:
    return _spelt(code.co_qualname)


def _portable(constant: Any) -> Any:
    cls = type(constant)
    if cls is CodeType:
        return [constant.co_qualname]  # its own digest counts, where it is taken in
    if cls is slice:
        return [*map(_portable, (constant.start, constant.stop, constant.step))]
    if str((named := constant if cls is FunctionType else cls).__module__).startswith("pijit.gradients."):
        return [named.__qualname__]  # what a twin calls
    if cls is frozenset:
        return {"items": sorted([marshal.dumps(_portable(item), 2) for item in constant])}
    return tuple(map(_portable, constant)) if cls is tuple else constant


def digest_of(value: object) -> str:
    """Digest a constant. It raises ValueError for what no source code could have as one."""
    return digest(marshal.dumps(_portable(value), 2)).hex()  # later versions of the format tell shared objects apart


def code_digest(code: CodeType) -> str:
    """Digest what the code does, but not where it stands."""
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags, code.co_stacksize
    names = code.co_name, code.co_qualname, code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars
    return digest_of((code.co_code, code.co_exceptiontable, code.co_consts, counts, names))


def may_store(options: Options) -> bool:
    """Whether code that is compiled under these options can be a value at all."""
    return options.strict_trace and not any(getattr(options, name) for name in _PRIVATE)


def shaping_values(options: Options) -> list[object]:
    return [value for name, value in vars(options).items() if name not in (*_ELSEWHERE, "key")]


@functools.lru_cache(maxsize=16)
def setting_of(options: Options) -> str:
    """Name all that decides what is compiled, besides the program; "" if that cannot be done."""
    values = shaping_values(options)
    return digest(f"{build.identity()}{values}".encode()).hex()[:16] if may_store(options) and build.identity() else ""


class Catalogue:
    """What one store holds. A section is listed when it is first asked for, and again on request."""

    def __init__(self, folder: str | None) -> None:
        self.disk = Disk(folder)
        self._sections: dict[str, dict[str, list[Item]] | None] = dict.fromkeys(self.disk.sections())

    def sections(self) -> list[str]:
        return [*self._sections]

    def refresh(self, section: str) -> dict[str, list[Item]]:
        found: dict[str, list[Item]] = {}
        for name in sorted(self.disk.names(section), key=lambda name: name.rpartition("@")[2], reverse=True):
            match name.split("@"):
                case function, code, pc, setting, serial if pc.isascii() and pc.isdigit():
                    found.setdefault(function, []).append(Item(section, function, code, int(pc), setting, serial))
        self._sections[section] = found
        return found

    def functions(self, section: str) -> dict[str, list[Item]]:
        """Give the items of each function, newest first."""
        listed = self._sections.get(section, {})
        return self.refresh(section) if listed is None else listed

    def items(self, section: str, code: CodeType, options: Options) -> list[Item]:
        named = self.functions(section).get(function_name(code))
        first = item_for(section, code, 0, options) if named else None
        return [item for item in named or () if first and (item.code, item.setting) == (first.code, first.setting)]

    def add(self, item: Item, data: bytes, replaced: list[Item | None]) -> None:
        """Store the item, and remove those of its gate that it makes needless."""
        if self.disk.write(item.file, data):
            listed = self.refresh(item.section).get(item.function, [])
            others = [other for other in listed if other[:-1] == item[:-1] and other != item]
            kept = [other for other in others if not other.is_verdict and other not in replaced][: _MOST_ENTRIES - 1]
            for other in {*others} - {*kept}:
                self.disk.remove(other.file)
                listed.remove(other)


def item_for(section: str, code: CodeType, pc: int, options: Options) -> Item | None:
    """Name a new item for a gate; None if its code cannot be stored."""
    try:
        parts = function_name(code), code_digest(code)[:16], pc, setting_of(options)
    except ValueError:
        return None
    return Item(section, *parts, f"{unpatched.time_ns():016x}") if parts[-1] else None


@functools.cache
def catalogue_of(folder: str | None) -> Catalogue:
    return Catalogue(folder)
