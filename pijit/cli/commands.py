"""What the command line does besides running programs."""

import contextlib
import importlib.metadata
import platform
import sys

from pijit import options
from pijit.cli.request import Mistake
from pijit.cpython import probe, release
from pijit.frontends.project import Project
from pijit.runtime.disk import Disk

_PACKAGES = ("pijit", "bytecode", "numpy", "llvmlite", "numba")


def _version(package: str) -> str:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return "not installed"


def _describe_cache(cache: Disk) -> str:
    if cache.folder is None:
        return "the disk cache is off"
    sizes = cache.sizes().values()
    return f"{cache.folder}: {len(sizes)} file{'s' * (len(sizes) != 1)}, {sum(sizes) / 2**20:.1f} MiB"


def _runs_as(resolved: options.Options) -> str:
    if resolved.disable or not probe.can_compile():
        return "plain Python"
    from pijit.codegen.native import availability
    from pijit.engine.compiler import is_native

    return "native code" if is_native(resolved) and availability.is_ready() else "bytecode"


def _environment(project: Project, resolved: options.Options) -> dict[str, str]:
    changed = {
        name: value
        for name, option in options.OPTIONS.items()
        if (value := getattr(resolved, name)) != option.type.convert(option.default)
    }
    return {
        "python": f"{release.describe()}, {sys.executable}",
        "platform": platform.platform(),
        **{package: _version(package) for package in _PACKAGES},
        "runs as": _runs_as(resolved),
        "project": project.path or "no [tool.pijit]",
        "options": ", ".join(f"{name}={value!r}" for name, value in changed.items()) or "the defaults",
        "cache": _describe_cache(Disk(resolved.cache_dir)),
    }


def run(command: str, project: Project, resolved: options.Options) -> int:
    cache = Disk(resolved.cache_dir)
    try:
        if command == "version":
            print("pijit", _version("pijit"))
        elif command == "env":
            print("\n".join(f"{name:10}{value}" for name, value in _environment(project, resolved).items()))
        else:
            if command == "cache clear" and cache.folder is not None:
                cache.trim(0)
            print(_describe_cache(cache))
    except OSError as error:
        raise Mistake(f"{error.filename}: {error.strerror}") from None
    return 0
