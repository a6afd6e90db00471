"""Each way of starting `python` gives the same under `pijit`, and under `PIJIT_AUTO=1`."""

import ast
import os
import pty
import re
import select
import shlex
import site
import subprocess
import venv
import zipapp
from pathlib import Path

import pytest

import pijit
from tests.harness import SQUARES, TIMEOUT, write_files
from tests.modes import needs_llvmlite

ROOT = Path(pijit.__file__).parent.parent
PORTRAIT = """
"The docstring."
import sys
print(sys.argv, repr(sys.path[0]), sys.path[1:], sys.flags, sys.warnoptions, sys._xoptions, __debug__, __doc__)
print(sys.stdout.write_through, sys.dont_write_bytecode, sys.gettrace(), vars(sys.modules["__main__"]) is globals())
print([(name, getattr(value, "__name__", type(value))) for name, value in globals().items()])
print(globals().get("__file__"), __package__, __spec__ and __spec__.name)
"""
FAILING = "def divide(n):\n    for i in (n, 0):\n        print(1 // i)\ndivide(1)\n"
RUNS = SQUARES + "_ = run(9); import pijit; print('runs', pijit.stats(run).compiled_runs)\n"
FILES = {
    "portrait.py": PORTRAIT,
    "package/__init__.py": "",
    "package/__main__.py": PORTRAIT,
    "failing.py": FAILING,
    "status.py": "kept = 5; raise SystemExit(7)",
    "warning.py": "import warnings; warnings.warn('old', DeprecationWarning); print(b'' == '')",
    "batch.py": "@python -x batch.py\n" + FAILING,
    "runs.py": RUNS,
    "runnable/__main__.py": RUNS,
    "startup.py": "greeting = __file__; 1 / 0",
    "sums.py": SQUARES,
    "portray/notes.txt": "",
}
COMMANDS = {
    "pijit": "import sys\nfrom pijit.cli import main\nsys.exit(main())",
    "portray": PORTRAIT,
    "fail": FAILING,
    "serve": """
import multiprocessing, os, subprocess, sys
sys.path.insert(0, "")
def work():
    import pijit, sums
    sums.run(9)
    print(pijit.stats(sums.run).compiled_runs, flush=True)
if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(work())
    subprocess.run([sys.executable, __file__, "worker"])
    for method in ("fork", "spawn"):
        (worker := multiprocessing.get_context(method).Process(target=work)).start()
        worker.join()
""",
}
FORCED = {"PIJIT_FORCE": "1", "PIJIT_JIT_LEVEL": "O0", "PIJIT_COMPILE_WITH_TRY": "0"}


class Shell:
    """A folder of programs, and a virtual environment that has pijit."""

    def __init__(self, home):
        self.home, self.tools = home, home / "venv" / "bin"
        venv.create(self.tools.parent, symlinks=True)
        (packages,) = self.tools.parent.glob("lib/*/site-packages")
        (packages / "a.pth").write_text("\n".join([str(ROOT), *site.getsitepackages()]))
        line = re.search(r"(?ms)^LINE = (.*?^\))", (ROOT / "setup.py").read_text())[1]
        (packages / "pijit.pth").write_text(ast.literal_eval(line))
        write_files(home, FILES)
        zipapp.create_archive(home / "package", home / "archive.pyz")
        for name, source in COMMANDS.items():
            self.install(name, f"#!{self.tools / 'python'}\n{source}")
        self.environment = {name: os.environ[name] for name in ("PATH", "PIJIT_CACHE_DIR")} | {"HOME": str(home)}

    def install(self, name, text):
        (self.tools / name).write_text(text)
        (self.tools / name).chmod(0o755)

    def start(self, command, variables, **streams):
        tool, *words = shlex.split(command)
        environment = self.environment | variables
        return subprocess.Popen([self.tools / tool, *words], cwd=self.home, env=environment, text=True, **streams)

    def run(self, command, given="", **variables):
        child = self.start(command, variables, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE))
        return *child.communicate(given, TIMEOUT), child.returncode

    def type(self, command, lines, **variables):
        """Type each line at a terminal once there is a prompt for it. Give all that is shown, and the exit status."""
        ours, theirs = pty.openpty()
        child = self.start(command, variables, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        shown, lines, latest = b"", [*lines], b""
        with child, open(ours, "r+b", 0) as terminal:
            try:
                while select.select([terminal], [], [], TIMEOUT)[0] and (more := terminal.read(4096)):
                    shown, latest = shown + more, latest + more
                    if lines and re.search(rb"(?:^|\n)(?:>>>|\.\.\.) $", re.sub(rb"\x1b[^a-zA-Z=>]*.|\r", b"", latest)):
                        terminal.write(lines.pop(0).encode())
                        latest = b"typed"
                child.kill()
            except OSError:  # the other end has closed
                pass
        return shown.decode(), child.returncode


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    return Shell(tmp_path_factory.mktemp("drop-in"))


def code(source):
    return "-c " + shlex.quote(source)


FORMS = [
    ("portrait.py one -u", ""),
    ("-m package -c", ""),
    ("package", ""),
    ("archive.pyz one", ""),
    (code(PORTRAIT) + " one --force", ""),
    (code(FAILING), ""),
    ("- one -u", PORTRAIT),
    ("", FAILING),
    ("failing.py", ""),
    ("status.py", ""),
    ("-m batch", ""),
    ("-m missing", ""),
]
MORE_FORMS = [
    *[(f"{flags} portrait.py -O", "") for flags in "-u -O -OO -B -E -I -s -S -P -q -b -d -R -IS -uBsWerror".split()],
    ("-W error -Wignore::UserWarning -X utf8 -Xdev --check-hash-based-pycs always portrait.py", ""),
    ("-Werror warning.py", ""),
    ("-bb warning.py", ""),
    ("-x batch.py", ""),
    ("-um package one", ""),
    ("-Pmportrait", ""),
    ("-I archive.pyz", ""),
    ("-u ./package/", ""),
    ("-uc" + shlex.quote(PORTRAIT), ""),
    ("-P " + code(PORTRAIT), ""),
    ("-u failing.py", ""),
    ("-u status.py", ""),
    ("-u " + code("raise KeyboardInterrupt"), ""),
    (code("def ("), ""),
    (code("  print(1)\n  print(2)"), ""),
    (code("print(input())"), "typed"),
    ("-c ''", ""),
    ("", PORTRAIT),
    ("-u -", PORTRAIT),
    ("-", "print(1)\ndef ("),
    ("-", "raise SystemExit(3)"),
    ("-V", ""),
    ("-VV portrait.py", ""),
    ("-i", PORTRAIT + "1 / 0\nexit(3)\n"),
    ("-iqS - one", PORTRAIT),
    ("-i portrait.py", PORTRAIT),
    ("-i -m package", PORTRAIT),
    ("-i status.py", "kept\n"),
    ("-i failing.py", "import sys, traceback; traceback.print_tb(sys.last_traceback)\n"),
    ("-i " + code("kept = 5"), "kept\n"),
]


def title(value):
    return " ".join(value.split())[:30]


@pytest.mark.parametrize(("words", "given"), FORMS + MORE_FORMS, ids=title)
def test_as_python(shell, words, given):
    assert shell.run(f"pijit {words}", given) == shell.run(f"python {words}", given)


@pytest.mark.parametrize(("words", "given"), FORMS, ids=title)
def test_the_switch_changes_nothing(shell, words, given):
    assert shell.run(f"python {words}", given, PIJIT_AUTO="1") == shell.run(f"python {words}", given)


def test_flags_from_several_places(shell):
    assert shell.run("python -Oum pijit -B --no-force -O portrait.py") == shell.run("python -OuBO portrait.py")
    assert shell.run("pijit portrait.py", PYTHONINSPECT="1") == shell.run("python portrait.py", PYTHONINSPECT="1")
    assert shell.run("pijit -v portrait.py")[::2] == shell.run("python -v portrait.py")[::2]


@pytest.mark.parametrize(
    ("command", "given"),
    [
        ("pijit " + code(RUNS), ""),
        ("pijit", RUNS),
        ("pijit -i", SQUARES + "\n" + RUNS.splitlines()[-1] + "\n"),
        ("pijit -i status.py", SQUARES + "\n" + RUNS.splitlines()[-1] + "\n"),
        ("pijit -IS -bb -Werror runs.py", ""),
        *[(f"python {words}", "") for words in ("runs.py", "-m runs", "runnable", code(RUNS))],
        ("pijit runs.py", ""),
    ],
    ids=title,
)
def test_compiled_code_runs(shell, command, given):
    is_switched = command.startswith("python") or command == "pijit runs.py"
    assert shell.run(command, given, **FORCED, PIJIT_AUTO=str(int(is_switched)))[::2] == ("runs 1\n", 0)


@needs_llvmlite
def test_native_code_without_site_or_docstrings(shell):
    source = RUNS.replace("compiled_runs", "native_runs")
    assert shell.run(f"pijit -S -OO --force {code(source)}") == ("runs 1\n", "", 0)


@pytest.mark.parametrize("words", ["", "-i", "-I -q - one", "-i status.py"])
def test_the_prompt(shell, words):
    """From 3.13 on, a dumb terminal gets the basic prompt."""
    lines = ["import sys\n", "sys.argv, sys.path[0], sys.flags, sys.ps1, __loader__.__class__\n", "1 / 0\n"]
    lines += ["greeting\n", "for i in 1, 2: i\n", "\n", "sorted(globals())\n", "\x04" if words else "exit(3)\n"]
    variables = {"PYTHONSTARTUP": "startup.py", "TERM": "dumb"}
    expected = shell.type(f"python {words}", lines, **variables)
    assert "ZeroDivisionError" in expected[0]
    assert shell.type(f"pijit {words}", lines, **variables) == expected


@pytest.mark.parametrize("terminal", ["dumb", "xterm"])
def test_what_is_typed_at_the_prompt_is_compiled(shell, terminal):
    lines = ["f = lambda x: x * x + 1\n", "f(2); import pijit; exit(4 + pijit.stats(f).compiled_runs)\n"]
    assert shell.type("pijit", lines, TERM=terminal, **FORCED)[1] == 5


@pytest.mark.parametrize("command", ["portray one -u", "fail"])
def test_an_installed_command(shell, command):
    assert shell.run(f"pijit {command}") == shell.run(command)


@pytest.mark.parametrize(("flags", "runs"), [("", "1\n1\n1\n"), ("--exclude sums", "0\n0\n0\n")])
def test_the_workers_of_a_command_have_its_flags(shell, flags, runs):
    assert shell.run(f"pijit --force --jit-level O0 {flags} serve") == (runs, "", 0)


def test_commands_by_their_first_lines(shell):
    shell.install("long", f"#!/bin/sh\n'''exec' \"{shell.tools / 'python'}\" \"$0\" \"$@\"\n' '''\nprint('ran')")
    assert shell.run("pijit long") == ("ran\n", "", 0)
    shell.install("foreign", "#!/elsewhere/bin/python3\nprint('ran')")
    output, errors, status = shell.run("pijit foreign")
    assert (output, status) == ("", 2)
    assert "belongs to another Python, /elsewhere/bin/python3" in errors


@pytest.mark.parametrize(("words", "given"), [("-O " + code("print(__debug__)"), ""), ("", "print(False)")])
def test_compare_takes_each_form(shell, words, given):
    assert shell.run(f"pijit --compare {words}", given)[::2] == ("False\n", 0)


@pytest.mark.parametrize(
    ("flag", "variables"), [("", {}), ("", {"PIJIT_AUTO": "0"}), ("-I", {"PIJIT_AUTO": "1"})], ids=str
)
def test_the_switch_loads_nothing_while_it_is_off(shell, flag, variables):
    look = code("import sys; print('pijit' in sys.modules)")
    assert shell.run(f"python {flag} {look}", **variables) == ("False\n", "", 0)


@pytest.mark.parametrize("variables", [{"PIJIT_AUTO": "maybe"}, {"PIJIT_AUTO": "1", "PIJIT_FORCE": "maybe"}])
def test_a_bad_setting_does_not_stop_a_switched_program(shell, variables):
    output, errors, status = shell.run("python runs.py", **variables)
    assert (output, status) == ("runs 0\n", 0)
    assert re.fullmatch("pijit: PIJIT_.* not 'maybe'; the program runs plainly\n", errors)


def test_a_script_loads_no_other_forms_modules(shell):
    write_files(shell.home, {"modules.py": "import sys; print(*sys.modules)"})
    loaded = set(shell.run("pijit modules.py")[0].split()) - set(shell.run("python modules.py")[0].split())
    assert loaded & {"argparse", "runpy", "tomllib", "importlib.util"} == set()
    ours = {name.removeprefix("pijit.cli.") for name in loaded if name.startswith("pijit.cli.")}
    assert ours == {"parsing", "program", "request"}


def test_a_quiet_run_speaks_only_for_a_program_with_a_file(shell):
    source = "from pijit import options; from pijit.engine import quiet_runs as runs\n"
    source += "runs.recall(options.resolve({})); print(len(runs._mark))"
    write_files(shell.home, {"recalling.py": source})
    assert [shell.run(f"pijit {words}", source)[0] for words in ("recalling.py", code(source), "-")] == [
        "1\n",
        "0\n",
        "0\n",
    ]
