"""pijit's own threads, locks and clocks are the system's, whatever gevent, eventlet or a mock has patched."""

import contextlib
import functools
import gc
import http.client
import importlib.util
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pijit
from tests.harness import SQUARES, TIMEOUT, assert_ran, compiled, isolated, load, output_of, write_files
from tests.modes import each_mode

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
alarm.shut_for(gate, gate.armed.land, 0.01, None, 0.0)
assert gate.is_shut
time.sleep(0.001)
while gate.is_shut:  # no greenlet could open it
    pass
print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""


def needs(package):
    """Without importing it: eventlet would warn at every later fork."""
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("tool", PATCHES)
def test_patches_do_not_reach_pijit(tool, order):
    needs(tool)
    steps = [PATCHES[tool], LOADED] if order == "before" else [LOADED, PATCHES[tool]]
    assert output_of(*steps, SQUARES, SHUTS_A_GATE) == "set()"


APPLICATION = """
import time
import pijit

def checksum(n):
    x = 1
    for i in range(n):
        x = (x * 31 + i) % 1_000_003
    return x

def answer(n):
    total = 0
    for part in range(4):
        total += checksum(n + part)
        time.sleep(0)  # other requests run here, while this one is observed or has just left a region
    return total

def application(environment, start_response):
    start_response("200 OK", [])
    stats = pijit.stats()
    return [f"{answer(int(environment['QUERY_STRING']))} {stats.entries} {stats.compiled_runs}".encode()]
"""

SERVERS = {
    "gevent": """
        from gevent.pywsgi import WSGIServer
        server = WSGIServer(("127.0.0.1", 0), application, log=None)
        server.start()
        print(server.server_port, flush=True)
        server.serve_forever()
    """,
    "eventlet": """
        import eventlet.wsgi
        listener = eventlet.listen(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        eventlet.wsgi.server(listener, application, log_output=False, log=io.StringIO())
    """,
}

CLIENTS, MOST_ROUNDS, SIZE = 4, 300, 10_000


def ask(port, n):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)) as connection:
        connection.request("GET", f"/?{n}")
        return list(map(int, connection.getresponse().read().split()))


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("tool", SERVERS)
def test_a_server_answers_and_stops(tool, force, tmp_path):
    """Runs are counted only under `force`; the usual policy also observes, and uses pijit's own thread."""
    needs(tool)
    if not force:
        needs("llvmlite")  # or the loop would gain too little
    start = f"""
        import io, signal, sys, pijit
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        pijit.install_import_hook("service", force={force}, compile_with_try=False)
        from service import application
    """
    program = "\n".join(map(textwrap.dedent, [PATCHES[tool], start, SERVERS[tool]]))
    write_files(tmp_path, {"service.py": APPLICATION, "server.py": program})
    sizes = range(SIZE, SIZE + CLIENTS)
    want = list(map(load(APPLICATION).answer, sizes))
    environment = os.environ | {"PYTHONPATH": str(Path(pijit.__file__).parent.parent)}
    command = [sys.executable, tmp_path / "server.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        try:
            port, compiled_rounds = int(server.stdout.readline()), 0
            with ThreadPoolExecutor(CLIENTS) as clients:
                for _ in range(MOST_ROUNDS):
                    totals, entries, runs = zip(*clients.map(functools.partial(ask, port), sizes))
                    assert list(totals) == want
                    compiled_rounds += all(runs if force else entries)
                    if compiled_rounds == 20:
                        break
            assert compiled_rounds == 20
            server.terminate()
            assert server.wait(TIMEOUT) == 0
        finally:
            server.kill()


needs_greenlet = pytest.mark.skipif(importlib.util.find_spec("greenlet") is None, reason="greenlet is not installed")

RING = """
import greenlet

others = []

def pass_on(*_):
    here = greenlet.getcurrent()
    if here in others:
        others.remove(here)
        others.append(here)
        others[0].switch()

def run_all(function, *args):
    results = []
    others[:] = [greenlet.greenlet(lambda *_, k=k: results.append((k, function(k, *args)))) for k in range(3)]
    while others:
        others[0].switch()
        others[:] = [other for other in others if not other.dead]
    return sorted(results)
"""

SWITCHERS = """
class Noted:
    def __init__(self, log):
        self.log = log
    def __del__(self):
        self.log.append("freed")

class Switching:
    def __del__(self):
        pass_on()

def step(x, log):
    held = Noted(log)
    pass_on()
    return x % 7

def inner(x, boxes):
    if x % 9 == 0:
        boxes[0] = Switching()
    return x * 2 if x % 50 else x / 2

def run(k, n):
    total, log, boxes = 0, [], [None]
    for i in range(n):
        for j in range(20):
            total += inner(i + j + k, boxes)
        total += step(i, log)
        log.append(i)
    return total, log
"""


@needs_greenlet
@each_mode("default", "O0", "O1")
@isolated
def test_greenlets_switch_in_callees_and_finalisers(mode):
    """Under the usual policy they do so while the observer traces, which must not keep their variables alive."""
    plain, module = load(RING, SWITCHERS), compiled(mode, RING, SWITCHERS)
    assert module.run_all(module.run, 300) == plain.run_all(plain.run, 300)
    assert sys.gettrace() is None
    if mode != "default":
        assert_ran(module.run, mode)


@needs_greenlet
@each_mode("O0", "O1")
@isolated
def test_greenlets_switch_in_the_midst_of_exits(mode):
    """The collector runs at nearly every allocation, pijit's included, and each time it passes the thread on."""
    plain, module = load(RING, SWITCHERS), compiled(mode, RING, SWITCHERS)
    want = plain.run_all(plain.run, 100)
    module.run_all(module.run, 100)
    before = pijit.stats(module.run)
    gc.freeze()
    gc.set_threshold(1)
    gc.callbacks.append(module.pass_on)
    assert module.run_all(module.run, 100) == want
    assert pijit.stats(module.run).compiled_runs > before.compiled_runs  # these also end at an exit
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with none
    with pytest.raises(KeyboardInterrupt):  # handlers are not left waiting
        signal.raise_signal(signal.SIGINT)
