"""The code that a test suite tests: a project's packages, and their functions."""

import contextlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType

from pijit.frontends.hook import covers

_NOT_PRODUCT = """
    test tests testing test_* *_test *_tests conftest setup noxfile doc docs example examples benchmarks build dist src
    venv env
""".split()
TESTS_INSIDE = ("*.tests", "*.test_*", "*.conftest")  # of a package


def _is_package(path: Path) -> bool:
    return (path / "__init__.py").is_file()


def _outermost_package(path: Path) -> list[Path]:
    found: list[Path] = []
    for folder in path.parents if path.is_file() else (path, *path.parents):
        if _is_package(folder):
            found = [folder]
        elif found or folder != path:
            break
    return found


def of_project(folders: Iterable[Path], tests: Iterable[Path]) -> list[str]:
    """Name the packages and modules in these folders or their `src`, and the packages in which the tests lie."""
    found = [package for path in tests for package in _outermost_package(path)]
    for folder in folders:
        inside = [*folder.glob("*"), *folder.glob("src/*")]
        sources = [path for path in inside if path.suffix == ".py" or (not path.suffix and any(path.glob("*.py")))]
        found += _outermost_package(folder) if _is_package(folder) else sources
    return sorted({path.stem for path in found if path.stem.isidentifier() and not covers(_NOT_PRODUCT, path.stem)})


def imported(names: Iterable[str], excluded: Iterable[str]) -> dict[str, Path]:
    """Give the source file of each of their modules that has been imported."""
    found = {}
    for name, module in list(sys.modules.items()):
        if type(name) is str and covers(names, name) and not covers(excluded, name):
            file = inspect.getattr_static(module, "__file__", None)  # a lazy module stays lazy
            if type(file) is str and file.endswith(".py"):
                found[name] = Path(file)
    return found


def source_of(file: Path) -> bytes:
    with contextlib.suppress(OSError):
        return file.read_bytes()
    return b""


def is_function(code: CodeType) -> bool:
    """Whether it comes from a `def`."""
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and not code.co_name.startswith("<")


def place_of(code: CodeType) -> str:
    return f"{code.co_filename}:{code.co_firstlineno}"


def _definitions(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield inner
            yield from _definitions(inner)


def functions_in(files: dict[str, Path]) -> set[str]:
    """Give the place of each function."""
    from importlib.machinery import SourceFileLoader

    found: set[str] = set()
    for name, file in files.items():
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # a test may have written the file, or removed it
            code = SourceFileLoader(name, str(file)).get_code(name)
            found.update(map(place_of, filter(is_function, _definitions(code))) if code else ())
    return found
