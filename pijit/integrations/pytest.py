"""`pytest --pijit` runs a project's own tests on compiled code. pytest loads this at every start."""

import os
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest rewrites the asserts of any package that has a plugin, which would slow the compiler's loading by seconds.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("pijit")
    group = parser.getgroup("pijit", "running the code under test compiled")
    group.addoption(
        "--pijit",
        action="append",
        nargs="?",
        const="",
        default=[],
        metavar="MODULES",
        help="compile what runs most of the project's packages, or of these: names or patterns, with commas between",
    )
    group.addoption("--pijit-all", action="store_true", help="compile every function, however long that takes")
    group.addoption("--pijit-when-hot", action="store_true", help="compile only what is hot, as in production")
    group.addoption("--pijit-report", metavar="FILE", help="write what was compiled to a .html, .json or .txt file")


def _is_test(file: Path) -> bool:
    return file.match("test*.py") or file.match("*_test.py")


def _names_tests(word: str) -> bool:
    """A path such as `shop/` is a place of tests. A folder such as `shop` is a package, unless it is one of tests."""
    if os.sep in word or "::" in word or word.endswith(".py") or word == ".":
        return True
    files = [*Path(word).rglob("*.py")] if word and os.path.isdir(word) else []
    if not any(map(_is_test, files)):
        return bool(files) and word in ("test", "tests")  # pytest may have been given other patterns
    others = [file for file in files if not _is_test(file) and file.name != "conftest.py"]
    return word.startswith("test") or not any(file.is_file() and file.stat().st_size for file in others)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Keep `pytest --pijit tests/` from taking the tests for the flag's value."""
    for at, following in enumerate(args[1:]):
        if args[at] == "--pijit" and not following.startswith("-") and _names_tests(following):
            args[at] = "--pijit="
            early_config.known_args_namespace.file_or_dir.append(following)


def pytest_configure(config: pytest.Config) -> None:
    given = config.option
    if given.pijit or given.pijit_all or given.pijit_when_hot or given.pijit_report:
        from pijit.integrations.suite import Suite

        names = " ".join(given.pijit).replace(",", " ").split()
        try:
            suite = Suite(config, names, takes_project=not names or "" in given.pijit)
        except ValueError as error:
            raise pytest.UsageError(f"pijit: {error}") from None
        config.pluginmanager.register(suite, "pijit-session")
