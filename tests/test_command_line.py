"""`python -m pijit` runs a program as `python` does."""

import json
import os
import py_compile
import re
import signal
import subprocess
import sys
import zipapp
from pathlib import Path

import pytest

import pijit
from tests.harness import SQUARES, python, write_files
from tests.modes import needs_llvmlite

SELF_PORTRAIT = """
import sys
print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name, __doc__)
print(sorted(globals()), type(__loader__), type(__builtins__), vars(sys.modules["__main__"]) is globals())
"""

FILES = {
    "portrait.py": SELF_PORTRAIT,
    "package/__init__.py": "",
    "package/__main__.py": SELF_PORTRAIT,
    "package/portrait.py": SELF_PORTRAIT,
    "status.py": "import sys; sys.exit(7)",
    "message.py": "raise SystemExit('giving up')",
    "misspelt.py": "def (",
    "unusual.py": "raise GeneratorExit('no Exception')",
    "hooking.py": """
        import sys, traceback
        sys.excepthook = lambda kind, error, trace: print(kind, [f.name for f in traceback.extract_tb(trace)])
        1 / 0
    """,
    "broken/__init__.py": "import missing",
    "broken/module.py": "",
    "interrupted.py": "raise KeyboardInterrupt",
    "failing.py": """
        def divide(x):
            return 1 // x
        for i in (2, 1, 0):
            print(divide(i))
    """,
    "farewell.py": """
        import atexit
        class Last:
            def __del__(self): print("finalised")
        last = Last()
        atexit.register(print, "at exit")
    """,
    "hot.py": """
        import pijit
        total = i = 0
        while i < 10**9 and not pijit.stats().native_regions:
            for i in range(i + 1, i + 200_001):
                total += i
        print(total == i * (i + 1) // 2, pijit.stats().native_regions > 0)
    """,
    "neighbour.py": SQUARES,
    "importing.py": """
        import colorsys, neighbour, pijit
        neighbour.run(10), colorsys.rgb_to_yiq(0.1, 0.2, 0.3)
        print(pijit.stats(neighbour.run).compiled_runs, pijit.stats(colorsys.rgb_to_yiq).compiled_runs)
    """,
}
FORCED = ["--force", "--jit-level", "O0", "--no-compile-with-try"]


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **variables):
        done = python(*arguments, cwd=tmp_path, **variables)
        return done.returncode, done.stdout, done.stderr

    write_files(tmp_path, FILES)
    return run


@pytest.mark.parametrize(
    "command",
    [
        "portrait.py one --force -m -- -h",
        "package/portrait.py",
        "package one",
        "-m portrait one --force -m -- -h",
        "-m package.portrait",
        "-m package",
        "-mportrait --report",
        "-- ./portrait.py",
        "-m failing",
        "-m misspelt",
        "-m broken.module",
        "-m missing",
        "broken",
        "unusual.py",
        "hooking.py",
        "status.py",
        "message.py",
        "misspelt.py",
        "interrupted.py",
        "failing.py",
        "farewell.py",
    ],
)
def test_as_plain_python(run, command):
    assert run("-m", "pijit", *command.split()) == run(*command.split())


def test_a_traceback_through_compiled_code(run):
    assert run("-m", "pijit", *FORCED, "failing.py") == run("failing.py")


def test_other_forms_of_program(run, tmp_path):
    zipapp.create_archive(tmp_path / "package", tmp_path / "archive.pyz")
    py_compile.compile(tmp_path / "portrait.py", tmp_path / "compiled.pyc")
    (tmp_path / "saved on Windows.py").write_bytes("print('é')\r\n1 / 0\r\n".encode("utf-8-sig"))
    (tmp_path / "latin.py").write_bytes("# coding: latin-1\nprint('é')".encode("latin-1"))
    for program in ("archive.pyz", "compiled.pyc", "saved on Windows.py", "latin.py"):
        assert run("-m", "pijit", program) == run(program)


def test_a_safe_path_stays_safe(run):
    assert run("-P", "-m", "pijit", "portrait.py") == run("-P", "portrait.py")


def test_a_short_program_loads_nothing_heavy(run, tmp_path):
    heavy = set("numpy llvmlite rich jinja2 pygments tomllib subprocess argparse importlib.metadata".split())
    write_files(tmp_path, {"loaded.py": f"import sys; print(sorted({heavy} & set(sys.modules)))"})
    assert run("-m", "pijit", "loaded.py") == run("loaded.py")


@needs_llvmlite
def test_a_hot_top_level_loop_is_compiled(run):
    assert run("-m", "pijit", "hot.py") == (0, "True True\n", "")


@pytest.mark.parametrize(
    ("flags", "output"),
    [
        ("", "1 0\n"),
        ("--include colorsys", "1 1\n"),
        ("--include=this,color*", "1 1\n"),
        ("--include colorsys --exclude neighbour", "0 1\n"),
        ("--disable", "0 0\n"),
    ],
)
def test_which_modules_are_hooked(run, flags, output):
    assert run("-m", "pijit", *FORCED, *flags.split(), "importing.py") == (0, output, "")


def test_the_program_itself_can_be_excluded(run, tmp_path):
    write_files(tmp_path, {"own.py": SQUARES + "import pijit; run(3); print(pijit.stats(run).compiled_runs)"})
    assert run("-m", "pijit", *FORCED, "own.py")[1] == "1\n"
    assert run("-m", "pijit", *FORCED, "--exclude", "__main__", "own.py")[1] == "0\n"


def test_flags_reach_decorated_functions(run, tmp_path):
    source = "import pijit; f = pijit.compile(lambda x: x * x + 1); f(2); print(pijit.stats(f).compiled_runs)"
    write_files(tmp_path, {"decorated.py": source})
    assert run("-m", "pijit", *FORCED, "--exclude", "__main__", "decorated.py") == (0, "1\n", "")


def assert_one_line(done, *subjects):
    status, output, errors = done
    assert (status, output, errors.count("\n")) == (2, "", 1), errors
    assert errors.startswith("pijit: ")
    assert [subject for subject in subjects if subject not in errors] == []


@pytest.mark.parametrize(
    ("command", "subject"),
    [
        ("missing.py", "missing.py"),
        ("--compare missing.py", "missing.py"),
        ("pytset -q", "pytset is no file or installed command"),
        ("sh status.py", "sh is not a Python script"),
        ("-z status.py", "no flag -z"),
        ("-u -W", "-W needs a value"),
        ("--inlcude x status.py", "did you mean --include?"),
        ("--report out.md status.py", ".html, .json, .txt"),
        ("--report out status.py", ".html, .json, .txt"),
        ("--jit-level O9 status.py", "--jit-level: takes 'O0', 'O1' or 'O2', not 'O9'"),
        ("--max-inline-depth deep status.py", "--max-inline-depth: takes an integer"),
        ("--forse status.py", "did you mean --force?"),
        ("--pijit-forbidden=f status.py", "pijit.configure"),
        ("--report=page.pdf status.py", "page.pdf"),
        ("--report nowhere/page.html status.py", "nowhere/page.html"),
        ("cache burn", "'cache burn'"),
    ],
)
def test_a_mistake_gives_one_line(run, command, subject):
    assert_one_line(run("-m", "pijit", *command.split()), subject)


def test_a_bad_variable_gives_one_line(run):
    assert_one_line(run("-m", "pijit", "status.py", PIJIT_FORCE="maybe"), "PIJIT_FORCE", "maybe")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("PyYAML", "PyYAML; did you mean yaml?"),
        ("neighbor", "neighbor; did you mean neighbour?"),
        ("package/portrait.py", "package/portrait.py; did you mean package.portrait?"),
        ("package.protrait", "package.protrait; did you mean package.portrait?"),
        ("zzz*", "zzz*"),
        ("package.portrait,neigh*,colorsys,later", None),
    ],
)
def test_an_include_that_matches_nothing(run, tmp_path, name, message):
    about = "lib/PyYAML-6.0.dist-info"
    files = {f"{about}/METADATA": "Name: PyYAML\nVersion: 6.0", f"{about}/top_level.txt": "_yaml\nyaml"}
    write_files(tmp_path, files | {"more/later.py": "", "late.py": "import sys; sys.path += ['more']; import later"})
    path = os.pathsep.join([str(Path(pijit.__file__).parent.parent), str(tmp_path / "lib")])
    expected = f"pijit: include: no module matches {message}\n" if message else ""
    assert run("-m", "pijit", "--include", name, "late.py", PYTHONPATH=path) == (0, "", expected)


def test_help(run):
    status, output, errors = run("-m", "pijit", "--help", COLUMNS="80")
    assert (status, errors, output[:12]) == (0, "", "usage: pijit")
    assert len(output.splitlines()) < 24
    assert max(map(len, output.splitlines())) < 80
    status, output, errors = run("-m", "pijit", "--help-all")
    assert (status, errors) == (0, "")
    textual = [name for name, option in pijit.options.OPTIONS.items() if option.type.from_text]
    assert [name for name in textual if f"--{name.replace('_', '-')}" not in output] == []


SETTINGS = '[tool.pijit]\nforce = true\njit-level = "O0"\ninclude = ["colorsys"]\n'


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_settings(run, tmp_path, encoding, newline):
    (tmp_path / "pyproject.toml").write_text(SETTINGS, encoding, newline=newline)
    assert run("-m", "pijit", "importing.py") == (0, "1 1\n", "")


def test_settings_are_found_above_the_script_and_yield_to_later_sources(run, tmp_path):
    files = {"pyproject.toml": SETTINGS + 'exclude = ["neighbour"]', "src/main.py": FILES["importing.py"]}
    write_files(tmp_path / "project", files | {"src/neighbour.py": SQUARES})
    assert run("-m", "pijit", "project/src/main.py")[1] == "0 1\n"
    assert run("-m", "pijit", "project/src/main.py", PIJIT_FORCE="0")[1] == "0 0\n"
    assert run("-m", "pijit", "--force", "project/src/main.py", PIJIT_FORCE="0")[1] == "0 1\n"


@pytest.mark.parametrize(
    ("content", "subject"),
    [
        (b'[tool.pijit]\nforce = "yes"', "force"),
        (b'[tool.pijit]\ninclude = "one"', "include"),
        (b"[tool.pijit]\nforce = True", "line 2"),
        (b"[tool]\npijit = 1", "must be a table"),
        (SETTINGS.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_setting_gives_one_line(run, tmp_path, content, subject):
    (tmp_path / "pyproject.toml").write_bytes(content)
    assert_one_line(run("-m", "pijit", "status.py"), "pyproject.toml", subject)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("forse", "did you mean 'force'?"), ("inlcude", "did you mean 'include'?"), ("zzz", "`pijit --help-all` lists")],
)
def test_an_unknown_setting_warns_in_one_line(run, tmp_path, name, advice):
    (tmp_path / "pyproject.toml").write_text(f"[tool.pijit]\n{name} = true")
    status, _, errors = run("-m", "pijit", "status.py")
    assert status == 7
    assert re.fullmatch(f"pijit: .*'{name}'.*pyproject.toml; {re.escape(advice)}.*\n", errors)


def test_a_summary_at_exit(run):
    status, output, errors = run("-m", "pijit", *FORCED, "--report", "failing.py")
    assert (status, output) == (1, "0\n1\n")
    assert re.search(r"ZeroDivisionError(?s:.*)\nfailing.py ran for [\d.]+ s; plain Python would take", errors)


def test_a_report_in_a_file(run, tmp_path):
    moving = "import neighbour, os, sys; neighbour.run(9); os.chdir('package'); sys.exit(3)"
    write_files(tmp_path, {"tool/main.py": moving, "tool/neighbour.py": SQUARES, "tool/jinja2.py": ""})
    for flags in (["--report", "report.json"], ["--report=report.html"]):
        assert run("-m", "pijit", *FORCED, *flags, "tool/main.py") == (3, "", "")
    (function,) = [f for f in json.loads((tmp_path / "report.json").read_text())["functions"] if f["name"] == "run"]
    assert [line["mode"] for line in function["lines"]] == ["", *["bytecode"] * 4]
    assert "int.mul" in re.sub("<.*?>", "", (tmp_path / "report.html").read_text())


@pytest.mark.parametrize("flags", ["--report", "--include nowhere"])
def test_an_interrupted_program_ends_by_the_signal_whatever_is_said_at_exit(flags):
    assert python("-m", "pijit", *flags.split(), "-c", "raise KeyboardInterrupt").returncode == -signal.SIGINT


def compare(folder, source, **streams):
    write_files(folder, {"compared.py": source})
    environment = os.environ | {"PYTHONPATH": str(Path(pijit.__file__).parent.parent)}
    command = [sys.executable, "-m", "pijit", "--compare", *FORCED, "compared.py", "--flag"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60, **streams)


def test_compare_gives_both_runs_the_same_input(tmp_path):
    source = "import sys; print(sys.argv[1], sum(map(int, sys.stdin))); print(set('abcdefgh'), file=sys.stderr)"
    done = compare(tmp_path, source, input="1\n" * 100_000)
    assert (done.returncode, done.stdout) == (0, "--flag 100000\n")
    assert re.search(r"plain +[\d.]+ s\npijit +[\d.]+ s +[\d.]+x.*\nthe output .* the same\n$", done.stderr)


@pytest.mark.parametrize("errors", ["", "no line end"])
def test_compare_passes_on_a_warning_at_exit_and_takes_it_for_no_difference(errors):
    done = python("-m", "pijit", "--compare", "--include", "nowhere", "-c", f"import sys; sys.stderr.write({errors!r})")
    assert done.returncode == 0
    assert done.stderr.startswith(f"{errors}pijit: include: no module matches nowhere")


def test_compare_runs_an_installed_command_as_one(tmp_path):
    write_files(tmp_path, {"bin/serve": "#!/usr/bin/env python\nimport os; print(os.environ['PIJIT_JIT_LEVEL'])"})
    (tmp_path / "bin/serve").chmod(0o755)
    variables = {"PATH": str(tmp_path / "bin"), "PIJIT_JIT_LEVEL": "O1"}
    assert "-O1\n+O0\n" in python("-m", "pijit", "--compare", "--jit-level", "O0", "serve", **variables).stderr


def test_compare_shows_a_difference_and_does_not_wait_for_input(tmp_path):
    source = "import pijit, sys\nfor i in range(3): print('same')\nran = pijit.stats().compilations > 0\n"
    reader, writer = os.pipe()
    with open(reader) as never_closed, open(writer):
        done = compare(tmp_path, SQUARES + "run(3)\n" + source + "print(ran); sys.exit(ran)", stdin=never_closed)
    assert done.returncode == 1
    assert "standard output differs from line 4:\n--- plain\n+++ pijit\n same\n same\n-False\n+True\n" in done.stderr
    assert "the exit status differs: 0 plainly, 1 with pijit" in done.stderr


@needs_llvmlite
def test_showing_and_clearing_the_cache(run, tmp_path):
    cache = ["-m", "pijit", "--cache-dir", str(tmp_path / "kept")]
    empty = 0, f"{tmp_path / 'kept'}: 0 files, 0.0 MiB\n", ""
    assert run(*cache, "cache") == empty
    run(*cache, "--force", "importing.py")
    (tmp_path / "kept" / "notes.txt").write_text("not ours")
    assert re.search(r": [1-9]\d* file", run(*cache, "cache")[1])
    assert run(*cache, "cache", "clear") == empty
    assert os.listdir(tmp_path / "kept") == ["notes.txt"]
    assert run("-m", "pijit", "cache", "clear", "--cache-dir", "") == (0, "the disk cache is off\n", "")


def test_the_environment_for_a_bug_report(run):
    status, output, errors = run("-m", "pijit", "env", PIJIT_JIT_LEVEL="O0")
    assert (status, errors) == (0, "")
    assert re.search(r"(?s)CPython 3\.\d+.*numpy +2\..*runs as +bytecode.*jit_level='O0'", output)
