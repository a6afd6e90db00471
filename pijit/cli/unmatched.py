"""Warns of an `include` that matches no module. Only at exit is that certain, since a program may add to its path."""

import os
import sys
from importlib.machinery import PathFinder

from pijit.cli.ending import at_exit
from pijit.cli.request import Request, say
from pijit.cpython import release
from pijit.frontends.hook import covers


def warn_at_exit(request: Request, names: list[str]) -> None:
    process, search_path = os.getpid(), sys.path[not sys.flags.safe_path :]
    at_exit(request, lambda: _warn(names, process, search_path))


def _warn(names: list[str], process: int, search_path: list[str]) -> None:
    imported = [name for name in list(sys.modules) if type(name) is str]
    unused = [name for name in dict.fromkeys(names) if not any(covers([name], module) for module in imported)]
    if not unused or os.getpid() != process:
        return
    own_path, sys.path[:] = sys.path[:], search_path  # the program's files must not pass for these libraries
    try:
        for message in filter(None, [_describe(name, own_path) for name in unused]):
            say(message)
    finally:
        sys.path[:] = own_path


def _modules_near(name: str, path: list[str]) -> list[str]:
    """List the modules at each level of a dotted name, as far as it leads, without importing any."""
    import pkgutil

    found, prefix = [*sys.builtin_module_names], ""
    for part in name.split("."):
        found += [module.name for module in pkgutil.iter_modules(path, prefix)]
        if not part.isidentifier() or (spec := PathFinder.find_spec(part, path)) is None:
            break
        found.append(prefix + part)
        path, prefix = list(vars(spec).get("submodule_search_locations") or ()), f"{prefix}{part}."
    return found


def _plain(distribution: str) -> str:
    return distribution.lower().replace("_", "-").replace(".", "-")


def _modules_of(distribution: str) -> list[str]:
    from importlib.metadata import packages_distributions

    owners = packages_distributions().items()
    found = [module for module, names in owners if _plain(distribution) in [_plain(name or "") for name in names]]
    return sorted(module for module in found if module.isidentifier() and not module.startswith("_"))


def _describe(name: str, path: list[str]) -> str | None:
    """None if it does match a module, which another run or a worker may import."""
    if name.isidentifier() and release.is_importable(name):
        return None
    import difflib

    dotted = name.removesuffix(".py").strip("./").replace(os.sep, ".")
    known = [*_modules_near(dotted, path), *[module for module in list(sys.modules) if type(module) is str]]
    if any(covers([name], module) for module in known):
        return None
    nearest = _modules_of(name) or difflib.get_close_matches(dotted, known, n=1, cutoff=0.75)
    return f"include: no module matches {name}" + f"; did you mean {', '.join(nearest)}?" * bool(nearest)
