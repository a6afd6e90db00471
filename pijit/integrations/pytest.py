"""`pytest --pijit=mypackage` runs a project's own tests on compiled code. pytest loads this at every start."""

import fnmatch
import sys
from typing import Any

import pytest

import pijit
from pijit.cpython.originals import collections


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest rewrites the asserts of any package that has a plugin, which would slow the compiler's loading by seconds.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("pijit")
    group = parser.getgroup("pijit", "running the code under test compiled")
    group.addoption(
        "--pijit",
        action="append",
        default=[],
        metavar="MODULES",
        help="compile these packages or modules at their first call: names or patterns, with commas between",
    )
    group.addoption("--pijit-when-hot", action="store_true", help="compile only what is hot, as in production")
    group.addoption("--pijit-report", metavar="FILE", help="write what was compiled to a .html, .json or .txt file")


def pytest_configure(config: pytest.Config) -> None:
    if names := " ".join(config.option.pijit).replace(",", " ").split():
        try:
            config.pluginmanager.register(Plugin(config, names), "pijit-session")
        except ValueError as error:
            raise pytest.UsageError(f"pijit: {error}") from None
    elif config.option.pijit_when_hot or config.option.pijit_report:
        raise pytest.UsageError("pijit: name the code to compile, as in --pijit=mypackage")


class Plugin:
    def __init__(self, config: pytest.Config, names: list[str]) -> None:
        from pijit.frontends import project
        from pijit.graph.summary import Stages
        from pijit.report import check_destination

        self._names, self._report = names, config.option.pijit_report
        self._counts: collections.Counter[str] = collections.Counter()  # pytest-xdist's workers add theirs
        self._imported: set[str] = set()
        if self._report:
            if getattr(config.option, "numprocesses", None):
                raise ValueError("--pijit-report needs the tests in one process, so leave out -n")
            self._report, Stages.keep_all = check_destination(self._report), True
        found = project.load(str(config.rootpath))
        forced = {} if config.option.pijit_when_hot else {"force": True}
        hook = pijit.install_import_hook([*names, *found.include], exclude=found.exclude, **forced)
        config.add_cleanup(hook.uninstall)

    def pytest_report_header(self) -> str:
        return f"pijit: compiling {', '.join(self._names)}"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._counts.update(pijit.stats()._asdict())
        self._imported.update(name for name in self._names if fnmatch.filter(list(sys.modules), name))
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["pijit"] = dict(self._counts), list(self._imported)
        if self._report:
            explanation = pijit.explain()
            explanation.name = ", ".join(self._names)
            explanation.save(self._report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        counts, imported = getattr(node, "workeroutput", {}).get("pijit", ({}, []))
        self._counts.update(counts)
        self._imported.update(imported)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        counts, write = self._counts, terminalreporter.write_line
        if missing := [name for name in self._names if name not in self._imported]:
            write(f"pijit: no test imported {', '.join(missing)}", yellow=True)
        if not counts["compilations"]:
            hint = "; code runs plainly under coverage and debuggers" * bool(
                sys.gettrace() or "coverage" in sys.modules
            )
            write(f"pijit: nothing was compiled{hint}", yellow=True)
            return
        runs = f", completed runs {counts['compiled_runs']:,}" * bool(counts["compiled_runs"])
        write(
            f"pijit: regions compiled {counts['compilations']:,} ({counts['native_regions']:,} native){runs}, "
            f"compiling took {counts['compile_seconds']:.1f} s"
        )
