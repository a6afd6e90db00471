"""`pytest --pijit`."""

import json
import re

import pytest

from pijit.integrations.pytest import _names_tests
from pijit.strategy import rationing
from pijit.strategy.constants import RATION
from pijit.strategy.facts import Budget, Record, Traits
from tests.harness import SQUARES, python, write_files
from tests.modes import needs_llvmlite

FILES = {
    "pyproject.toml": '[tool.pijit]\njit-level = "O0"\nexclude = ["shop.slow"]',
    "shop/__init__.py": "",
    "shop/sums.py": SQUARES + "def share(n):\n    return run(n) // n",
    "shop/slow.py": SQUARES,
    "conftest.py": "import shop.slow",
    "test_shop.py": """
        import sys, pijit
        from shop import slow, sums
        def test_sums():
            assert sums.run(4) == slow.run(4) == 14
            print("runs", pijit.stats(sums.run).compiled_runs, pijit.stats(slow.run).compiled_runs)
        def test_nothing_to_share():
            assert sums.share(0) == 0
    """,
    "test_light.py": """
        import sys
        def test_light():
            assert not {"numpy", "llvmlite", "pijit.frontends.hook", "pijit.frontends.project"} & set(sys.modules)
    """,
}


@pytest.fixture
def run(tmp_path):
    def run(*flags, tests="test_shop.py"):
        plugins = "-p", "pijit.integrations.pytest", "-p", "xdist.plugin"
        return python("-m", "pytest", *plugins, tests, "-s", *flags, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    write_files(tmp_path, FILES)
    return run


def failures(done):
    return re.search("(?s)= FAILURES =.*ZeroDivisionError\n", done.stdout)[0]


def test_tests_run_compiled_and_fail_as_before(run, tmp_path):
    plain, fast = run(), run("--pijit=shop", "--pijit-report=report.json")
    assert "runs 0 0" in plain.stdout
    assert "pijit:" not in plain.stdout
    assert "runs 1 0" in fast.stdout
    assert re.search(r"pijit: regions compiled [1-9]", fast.stdout)
    assert (fast.returncode, failures(fast)) == (1, failures(plain))
    assert "share" in [part["name"] for part in json.loads((tmp_path / "report.json").read_text())["functions"]]


def test_the_counts_of_xdist_workers_are_added(run):
    output = run("--pijit=shop", "-n", "1").stdout
    assert re.search(r"pijit: regions compiled [1-9]", output)
    assert "100% of shop ran compiled: 2 of 2 functions" in output
    assert "no test imported" not in output


def test_without_a_value_it_takes_the_projects_packages(run, tmp_path):
    files = {"src/till/sums.py": "", "tool.py": "", "setup.py": "", "docs/conf.py": "", "tests/__init__.py": ""}
    write_files(tmp_path, files)
    output = run("--pijit", "test_shop.py::test_sums", tests="-v").stdout
    assert "pijit: compiling shop, till, tool\n" in output
    assert re.search(r"50% of shop ran compiled: 1 of 2 functions \(the tests called 1\)\n=+ 1 passed", output)


@pytest.mark.parametrize(("word", "is_tests"), [("unit", True), ("tests", True), ("testkit", False), ("shop", False)])
def test_a_folder_after_the_flag_is_told_by_what_it_holds(tmp_path, monkeypatch, word, is_tests):
    empty = "unit/__init__.py unit/test_a.py tests/check_a.py shop/__init__.py shop/tests/test_a.py".split()
    code = "unit/conftest.py testkit/__init__.py shop/till/sums.py".split()
    write_files(tmp_path, dict.fromkeys(empty, "") | dict.fromkeys(code, "x = 1"))
    monkeypatch.chdir(tmp_path)
    assert _names_tests(word) == is_tests


def test_it_says_that_it_is_disabled(run, tmp_path):
    write_files(tmp_path, {"pyproject.toml": "[tool.pijit]\ndisable = true"})
    assert "nothing was compiled; pijit is disabled" in run("--pijit=shop").stdout


LARGE = {
    "pyproject.toml": "",
    "large/__init__.py": SQUARES + "".join(f"def cold{n}(x):\n    return x + {n}\n" for n in range(70)),
    "test_large.py": """
        import large, pijit
        def test_large():
            assert (large.cold1(1), large.run(2000)) == (2, sum(i * i for i in range(2000)))
            print("compiled", *[pijit.stats(each).compilations > 0 for each in (large.run, large.cold1)])
    """,
    "test_long.py": "import large\ndef test_long(): assert {*map(large.run, [10**6] * 3)} == {333332833333500000}",
}


@needs_llvmlite
def test_a_large_package_has_what_runs_most_compiled_once(run, tmp_path):
    def counts():
        output = run("--pijit=large", tests="test_large.py").stdout
        assert "compiled True False" in output
        regions, stored = re.search(r"regions compiled (\d+) .*?native.(?:, of which (\d+))?", output).groups(0)
        return int(regions) - int(stored), int(stored)

    write_files(tmp_path, LARGE)
    assert counts() == (1, 0)
    assert counts() == (0, 1)
    source = tmp_path / "large" / "__init__.py"
    source.write_text("# Only another function changes.\n" + source.read_text().replace("x + 2\n", "x - 2\n"))
    assert counts() == (0, 1)
    source.write_text(source.read_text().replace("i * i", "i * i + 0"))
    assert counts() == (1, 0)
    assert run("--pijit=large", "--pijit-report=report.txt", tests="test_long.py").returncode == 0
    assert "long enough for a test" in (tmp_path / "report.txt").read_text()


def test_a_flag_compiles_everything(run, tmp_path):
    write_files(tmp_path, LARGE | {"pyproject.toml": '[tool.pijit]\njit-level = "O0"'})
    assert "compiled True True" in run("--pijit-all", tests="test_large.py").stdout


def test_the_ration_asks_more_as_it_is_used_and_then_ends():
    fresh, now = Record(Traits(least_work=0.0, instructions=10)), 3.0

    def owed(seconds, record=fresh, functions=1000):
        return rationing.passes_owed(record, Budget(forced_seconds=seconds, functions=functions), now)

    assert 0 == owed(0, functions=5) < owed(0) < owed(RATION / 2) / 10 < owed(RATION) / 100
    assert owed(0, functions=None) > 0
    proven = fresh._replace(span=fresh.span._replace(passes=10**9))
    assert owed(RATION, proven) == 0
    assert owed(RATION + 2 * now, proven) > 0
    assert owed(0, proven._replace(traits=Traits(least_work=rationing.NEVER))) > 0


def test_it_says_when_nothing_was_compiled(run):
    output = run("--pijit=shop,shpo", "--pijit-when-hot").stdout
    assert "runs 0 0" in output
    assert "pijit: no test imported shpo\npijit: nothing was compiled\n" in output


def test_it_costs_nothing_when_it_is_off(run):
    assert run(tests="test_light.py").returncode == 0


def test_a_bad_setting_is_a_usage_error(run, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.pijit]\nforce = 2")
    done = run("--pijit=shop")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert re.fullmatch("ERROR: pijit: the option force in .*pyproject.toml takes .*\n+", done.stderr)
