"""What runs on the program's own time imports little, and the light stand-ins behave like what they replace."""

import collections
import copy
import fnmatch
import itertools
import os
import pickle
import shutil
from pathlib import Path

import pytest

import pijit
from pijit.cache.stats import Stats
from pijit.frontends import patterns, project
from tests.harness import python

HEAVY = {"ast", "bytecode", "dataclasses", "dis", "inspect", "re", "tokenize", "tomllib", "typing"}
WITHOUT_COMPILER = """
    cli.__init__ feedback.* guard.* capture.standins.* graph.forms graph.printer graph.array_ops graph.deferred_ops
    runtime.landing runtime.instructions
"""


def test_observing_and_landing_import_nothing_heavy():
    root = Path(pijit.__file__).parent
    paths = [path for name in WITHOUT_COMPILER.split() for path in root.glob(name.replace(".", os.sep) + ".py")]
    modules = [".".join(path.relative_to(root.parent).with_suffix("").parts) for path in paths]
    modules = [module.removesuffix(".__init__") for module in modules]
    assert {"pijit.cli", "pijit.feedback.observer", "pijit.graph.forms"} <= {*modules}
    done = python("-S", "-c", f"import sys, {', '.join(modules)}; print(*sys.modules)", cwd=root.parent)
    assert done.returncode == 0, done.stderr
    assert HEAVY & {*done.stdout.split()} == set()


def test_a_light_named_tuple_behaves_like_a_real_one():
    real = collections.namedtuple("Stats", Stats.__annotations__, defaults=Stats())

    def uses(cls):
        value = cls(1, exits=2)
        shown = repr(value._replace(entries=3)), value._asdict(), value.exits, cls._make(range(9)), copy.deepcopy(value)
        return shown, cls._fields, cls._field_defaults, cls.__match_args__, hasattr(value, "__dict__")

    assert uses(Stats) == uses(real)
    assert repr(pickle.loads(pickle.dumps(Stats(1, 2)))) == repr(real(1, 2))
    for mistake in (lambda: Stats(unknown=1), lambda: Stats()._replace(unknown=1), lambda: Stats(*range(10))):
        with pytest.raises(TypeError):
            mistake()


def test_patterns_match_as_fnmatch_does():
    tokens = ["a", ".", "*", "?", "[", "]", "[a-c]", "[!a]", "[]a-]", "[!]"]
    for pattern in map("".join, itertools.product(tokens, repeat=3)):
        for name in ("", "a", "b.a", "aaa", "a.d.a", "[a]", "-"):
            assert patterns.fnmatchcase(name, pattern) == fnmatch.fnmatchcase(name, pattern), (name, pattern)


@pytest.mark.parametrize(
    "text",
    ["[tool.pijit]", '[ tool . "pijit" ]', "[tool]\npijit = {}", "[tool]\n'pijit'.force = true", "tool={pijit={}}"],
)
def test_each_spelling_of_the_table_is_read(text, tmp_path):
    (tmp_path / "pyproject.toml").write_text(text)
    assert project._read_table(str(tmp_path / "pyproject.toml")) is not None


def test_a_file_that_only_depends_on_pijit_is_not_parsed(tmp_path):
    (tmp_path / "pyproject.toml").write_text('not TOML ["pijit==1", "pijit[native]>=1", "pijit"]')
    assert project._read_table(str(tmp_path / "pyproject.toml")) is None


COMPILING = """
import sys
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))
import pijit
pijit.install_import_hook([], cache_dir=sys.argv[1])
from pijit.strategy import constants
print(sum("/pijit/engine/" in name for name in compiled), constants.WINDOW)
"""


def test_an_installation_without_bytecode_is_compiled_once_and_again_after_an_edit(tmp_path):
    shutil.copytree(Path(pijit.__file__).parent, tmp_path / "pijit", ignore=shutil.ignore_patterns("__pycache__"))

    def run():
        done = python("-B", "-c", COMPILING, str(tmp_path / "store"), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    compiled, window = run()
    assert int(compiled) > 5
    with (tmp_path / "pijit/strategy/constants.py").open("a") as file:
        file.write(f"WINDOW = {window}1\n")
    assert run() == ["0", f"{window}1"]
    assert not [*tmp_path.rglob("*.pyc")]
