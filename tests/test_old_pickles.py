"""Functions that the first release pickled still load, and are compiled. `pickles/make.py` has written them."""

import gzip
import pickle
import sys
from pathlib import Path

import pytest

import pijit
from pijit.cache import registry
from tests.harness import isolated, output_of
from tests.modes import needs_llvmlite, users_policy

FILE = Path(__file__).parent / "pickles" / f"{sys.implementation.cache_tag}.pickle.gz"
PICKLES = pickle.loads(gzip.decompress(FILE.read_bytes()))


@needs_llvmlite
@pytest.mark.parametrize("name", PICKLES)
@isolated
def test_an_old_pickle_runs_compiled(name):
    calls = 0
    with users_policy(lambda: calls * 1e-4) as has_run:
        function = pickle.loads(PICKLES[name])
        while calls < 20_000 and not has_run():
            assert function(1000) == 332_833_500
            calls += 1
        assert has_run(), pijit.explain(function)
    assert "a fault in pijit" not in str(pijit.explain(function))


def test_it_keeps_its_options():
    function = pickle.loads(PICKLES["with options, warm"])
    assert function(10) == 285
    options = registry.armed_of(function).options
    assert (options.max_inline_depth, options.pijit_forbidden) == (3, (pijit.Cell, len))


def test_an_old_error_and_an_old_hook_load():
    """A worker's error comes back as a pickle, and a pickled namespace may hold a hook."""
    error, hook = (pickle.loads(b"cpijit.%s\n." % name) for name in (b"faults\nGraphBreakError", b"hook\nHook"))
    with pytest.raises(error):
        pijit.compile(lambda: locals(), force=True, compile_without_capture=True)()
    with pijit.install_import_hook("no_such_module") as installed:
        assert type(installed) is hook


def test_it_loads_in_a_process_that_has_not_imported_pijit():
    source = f"""
        import gzip, pickle
        pickles = pickle.loads(gzip.open({str(FILE)!r}).read())
        print({{pickle.loads(pickles[name])(10) for name in ("hooked, cold", "timed, warm")}})
    """
    assert output_of(source) == "{285}"
