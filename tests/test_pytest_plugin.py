"""`pytest --pijit=package`."""

import json
import re

import pytest

from tests.harness import SQUARES, python, write_files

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
    assert "no test imported" not in output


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
