"""pijit's own threads, locks and clocks are the system's, whatever gevent, eventlet or a mock has patched."""

import pytest

from tests.harness import SQUARES, output_of

PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all()",
    "eventlet": "import warnings; warnings.simplefilter('ignore'); import eventlet; eventlet.monkey_patch()",
    "freezegun": "import freezegun; freezegun.freeze_time('2001-01-01').start()",
    "unittest.mock": """
import _thread, threading, time, unittest.mock
for name in "monotonic perf_counter process_time thread_time".split():
    unittest.mock.patch.object(time, name, side_effect=AssertionError(name)).start()
unittest.mock.patch.object(_thread, "start_new_thread", side_effect=AssertionError).start()
""",
}

LOADED = "import pijit, pijit.engine.driver"

SHUTS_A_GATE = """
import signal, time
from pijit.cache import registry
from pijit.runtime import alarm

fast = pijit.compile(run, force=True, compile_with_try=False)
assert fast(1000) == run(1000) and pijit.stats(fast).compiled_runs
gate = next(iter(registry.armed_of(fast).gates.values()))
alarm.shut_for(gate, 0.01)
assert gate.is_shut
time.sleep(0.001)
while gate.is_shut:  # no greenlet could open it
    pass
print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("tool", PATCHES)
def test_patches_do_not_reach_pijit(tool, order):
    pytest.importorskip(tool)
    steps = [PATCHES[tool], LOADED] if order == "before" else [LOADED, PATCHES[tool]]
    assert output_of(*steps, SQUARES, SHUTS_A_GATE) == "set()"
