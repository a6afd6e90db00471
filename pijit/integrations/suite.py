"""One run of pytest under `--pijit`: hooks the code under test, and says how much of it ran compiled."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import pijit
from pijit import options
from pijit.cpython import probe
from pijit.cpython.originals import collections
from pijit.frontends import project, selection
from pijit.frontends.hook import Hook, covers
from pijit.graph.summary import Stages
from pijit.integrations import suite_packages as packages
from pijit.report import check_destination

if TYPE_CHECKING:
    from pijit.cache.armed import ArmedCode
    from pijit.codegen.region import Region
    from pijit.integrations.suite_ration import Ration


def _own_packages(config: pytest.Config) -> list[str]:
    here = config.invocation_params.dir
    arguments = [argument.partition("::")[0] for argument in config.args]
    paths = [here / argument for argument in arguments if (here / argument).exists()]
    if config.option.pyargs and len(paths) < len(arguments):
        return sorted({argument.partition(".")[0] for argument in arguments if not (here / argument).exists()})
    folders = [config.rootpath, *[here] * (config.inipath is None), *config.getini("pythonpath")]
    return packages.of_project(folders, [Path(path).resolve() for path in paths])


class Suite:
    def __init__(self, config: pytest.Config, named: list[str], takes_project: bool) -> None:
        given = config.option
        self._named, self._report = named, given.pijit_report
        if given.pijit_all and given.pijit_when_hot:
            raise ValueError("give --pijit-all or --pijit-when-hot, not both")
        if self._report:
            if getattr(given, "numprocesses", None):
                raise ValueError("--pijit-report needs the tests in one process, so leave out -n")
            self._report, Stages.keep_all = check_destination(self._report), True
        found = project.load(str(config.rootpath))
        self._names = [*dict.fromkeys([*named, *(_own_packages(config) if takes_project else ()), *found.include])]
        if not self._names:
            raise ValueError(f"there is no package in {config.rootpath}; name one, as in --pijit=mypackage")
        tests = [each for each in packages.TESTS_INSIDE if not any(covers([each], name) for name in named)]
        self._excluded = [*found.exclude, *([] if given.pijit_all else tests)]
        # pytest-xdist's workers add theirs to these.
        self._counts: collections.Counter[str] = collections.Counter()
        self._sets: dict[str, set[str]] = {name: set() for name in ("imported", "functions", "called", "compiled")}
        self._memories: list[Any] = []
        self._counted: set[str] = set()  # modules
        self._ration: Ration | None = None
        selection.withdraw()
        resolved = options.resolve({} if given.pijit_when_hot else {"force": True})
        self._is_disabled = resolved.disable
        if not resolved.disable and probe.can_compile():
            self._listen(config, resolved, is_rationed=not (given.pijit_all or given.pijit_when_hot))
        config.add_cleanup(Hook(self._names, resolved, exclude=self._excluded).install().uninstall)

    def _listen(self, config: pytest.Config, resolved: options.Options, is_rationed: bool) -> None:
        from pijit.engine import gates, installing
        from pijit.integrations.suite_ration import Ration

        installing.LISTENERS.append(self._note_region)
        config.add_cleanup(lambda: installing.LISTENERS.remove(self._note_region))
        if resolved.force:  # else only what is hot has gates
            gates.RATIONS.append(self._note_call)
            config.add_cleanup(lambda: gates.RATIONS.remove(self._note_call))
        self._ration = Ration(self._names, resolved) if is_rationed else None

    def _note_call(self, armed: "ArmedCode") -> float | None:
        self._sets["called"].add(packages.place_of(armed.listing.code))
        return self._ration.least_work(armed) if self._ration else None

    def _note_region(self, region: "Region") -> None:
        """A region is installed at a pass of its gate, and runs at once. What it takes in may never be called."""
        from pijit.cache.armed import gate_of
        from pijit.engine import stored

        self._sets["compiled"].add(packages.place_of(gate_of(region).armed.listing.code))
        self._counts["stored"] += bool(region.item) and region.item not in stored.WRITTEN

    def _count_functions(self, files: dict[str, Path]) -> None:
        self._sets["functions"] |= packages.functions_in({name: files[name] for name in files.keys() - self._counted})
        self._counted.update(files)

    def pytest_report_header(self) -> str:
        return f"pijit: compiling {', '.join(self._names)}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._ration is not None:
            files = packages.imported(self._names, self._excluded)
            self._count_functions(files)
            sources = [packages.source_of(files[name]) for name in sorted(files)]
            self._ration.begin_tests([item.nodeid for item in session.items], sources, len(self._sets["functions"]))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._counts.update(pijit.stats()._asdict())
        modules = [module for module in list(sys.modules) if type(module) is str]
        self._sets["imported"].update(name for name in self._names if any(covers([name], each) for each in modules))
        self._count_functions(packages.imported(self._names, self._excluded))
        self._memories += [self._ration.memory()] if self._ration else []
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["pijit"] = dict(self._counts), self._sets, self._memories
        elif self._ration is not None:
            self._ration.remember(self._memories)
        if self._report:
            explanation = pijit.explain()
            explanation.name = ", ".join(self._names)
            explanation.save(self._report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        counts, sets, memories = getattr(node, "workeroutput", {}).get("pijit", ({}, {}, []))
        self._counts.update(counts)
        self._memories += memories
        for name, members in sets.items():
            self._sets[name] |= members

    def _lines(self) -> Iterator[tuple[str, bool]]:
        """Each comes with whether it is a warning."""
        counts, (imported, functions, called, compiled) = self._counts, self._sets.values()
        if missing := [name for name in self._named or ([] if imported else self._names) if name not in imported]:
            yield f"no test imported {', '.join(missing)}", True
        if not counts["compilations"]:
            is_traced = bool(sys.gettrace() or "coverage" in sys.modules)
            cause = "; code runs plainly under coverage and debuggers" * is_traced
            yield "nothing was compiled" + ("; pijit is disabled" if self._is_disabled else cause), True
            return
        runs = f", completed runs {counts['compiled_runs']:,}" * bool(counts["compiled_runs"])
        regions = f"{counts['compilations']:,} ({counts['native_regions']:,} native)"
        stored = f", of which {counts['stored']:,} from the store" * bool(counts["stored"])
        yield f"regions compiled {regions}{stored}{runs}, compiling took {counts['compile_seconds']:.1f} s", False
        ran, names = len(compiled & functions), ", ".join(name for name in self._names if name in imported)
        share = ran / max(1, len(functions))
        percent = f"{share:.1%}" if 0 < share < 0.1 else f"{int(100 * share)}%"
        total = f"{len(functions):,} function{'s' * (len(functions) != 1)}"
        of_called = f" (the tests called {len(called & functions):,})" * bool(called)
        yield f"{percent} of {names} ran compiled: {ran:,} of {total}{of_called}", False

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line, is_warning in self._lines():
            terminalreporter.write_line(f"pijit: {line}", yellow=is_warning)
