"""What the command line does besides running programs."""

import contextlib
import importlib.metadata
import importlib.util
import platform
import sys

from pijit import options
from pijit.cli.request import Mistake
from pijit.cpython import probe, release
from pijit.frontends.project import Project

_PACKAGES = ("pijit", "bytecode", "numpy", "llvmlite", "numba")


def _version(package: str) -> str:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return "not installed"


def _describe_store(resolved: options.Options, clears: bool = False) -> list[str]:
    if importlib.util.find_spec("_ctypes") is None:
        return ["there is no store without ctypes"]
    from pijit.cli import store

    return store.report(resolved.cache_dir, clears)


def _runs_as(resolved: options.Options) -> dict[str, str]:
    if resolved.disable or not probe.can_compile():
        return {"runs as": "plain Python"}
    from pijit.codegen.native import availability
    from pijit.engine import self_test
    from pijit.engine.back_ends import is_native

    if not (is_native(resolved) and availability.is_ready()):
        return {"runs as": "bytecode"}
    verdict = self_test.verdict(resolved.cache_dir, doubts_failure=True)
    return {"self-test": verdict, "runs as": "native code" if self_test.is_ready(resolved.cache_dir) else "bytecode"}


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
        **_runs_as(resolved),
        "project": project.path or "no [tool.pijit]",
        "options": ", ".join(f"{name}={value!r}" for name, value in changed.items()) or "the defaults",
        "cache": _describe_store(resolved)[0],
    }


def run(command: str, project: Project, resolved: options.Options) -> int:
    try:
        if command == "version":
            print("pijit", _version("pijit"))
        elif command == "env":
            print("\n".join(f"{name:10}{value}" for name, value in _environment(project, resolved).items()))
        else:
            print(*_describe_store(resolved, clears=command == "cache clear"), sep="\n")
    except OSError as error:
        raise Mistake(f"{error.filename}: {error.strerror}") from None
    return 0
