"""A wheel, a git URL and an editable folder each install, away from the checkout, and run the README's example.

These need a package index and a minute or two, so they run only when asked for: `pytest -m installs`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import SQUARES, write_files

pytestmark = pytest.mark.installs
ROOT = Path(__file__).parent.parent


def call(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def as_wheel(clone):
    call(sys.executable, "-m", "build", cwd=clone)  # by way of the source archive
    (wheel,) = clone.glob("dist/*-py3-none-any.whl")
    return wheel.as_uri()


def as_repository(clone):
    for command in ("init -q", "add -A", "-c user.name=tests -c user.email=tests@localhost commit -qm all"):
        call("git", *command.split(), cwd=clone)
    return f"git+file://localhost{clone}"  # older pips insist on a host


def copy_project(clone):
    shutil.copytree(ROOT / "pijit", clone / "pijit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "setup.py"):
        shutil.copy(ROOT / name, clone)


def assert_switch_works(interpreter, home):
    look = interpreter, "-c", "import sys; print('pijit.frontends.hook' in sys.modules, 'pijit' in sys.modules)"
    assert call(*look, cwd=home).stdout == "False False\n"
    assert call(*look, cwd=home, PIJIT_AUTO="1").stdout == "True True\n"


def test_an_editable_install_has_the_switch(tmp_path):
    copy_project(tmp_path / "clone")
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = sys.executable, "-m", "pip", "--python", "venv/bin/python"
    call(*pip, "install", "--no-deps", "-e", "./clone", cwd=tmp_path)
    assert_switch_works("venv/bin/python", tmp_path)
    call(*pip, "uninstall", "-y", "pijit", cwd=tmp_path)
    assert list(tmp_path.glob("venv/lib/*/site-packages/*.pth")) == []


@pytest.mark.parametrize("publish", [as_wheel, as_repository])
def test_installing(tmp_path, publish):
    clone, home, tools = tmp_path / "clone", tmp_path / "home", tmp_path / "venv" / "bin"
    copy_project(clone)
    url = publish(clone)
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
    test = "import sums, pijit.engine.driver as late\n"
    test += "def test(): assert sums.run(4) == 14 and '@pytest_ar' not in vars(late)"
    write_files(home, {"example.py": example, "sums.py": SQUARES, "test_sums.py": test})
    call(sys.executable, "-m", "venv", "--without-pip", tools.parent, cwd=home)
    pip = sys.executable, "-m", "pip", "--python", tools / "python", "install", "--no-compile"

    call(*pip, f"pijit @ {url}", cwd=home)
    without = call(tools / "python", "example.py", cwd=home)
    assert (without.stderr, "native code runs" in without.stdout) == ("", False)
    assert re.fullmatch("pijit: .*pip install llvmlite.*\n", call(tools / "pijit", "example.py", cwd=home).stderr)
    assert call(tools / "pijit", "--jit-level", "O0", "sums.py", cwd=home).stderr == ""
    assert_switch_works(tools / "python", home)

    call(*pip, f"pijit[native] @ {url}", "pytest", cwd=home)
    native = call(tools / "pijit", "--report", "report.html", "example.py", cwd=home)
    assert (native.stderr, "native code runs" in native.stdout) == ("", True)
    assert native.stdout.splitlines()[0] == without.stdout.splitlines()[0]
    assert "LLVM IR" in (home / "report.html").read_text()
    assert "(1 native)" in call(tools / "pytest", "-W", "error", "--pijit=sums", cwd=home).stdout
    call(tools / "pijit", "pytest", "-W", "error", cwd=home)
    assert list(tools.parent.glob("lib/*/site-packages/pijit/py.typed"))
