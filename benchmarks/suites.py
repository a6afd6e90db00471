"""Two projects' own tests, plainly and twice under `pytest --pijit`: `python -m benchmarks.suites`.

It installs them from the package index, into a temporary folder. With the plain time `t`, a first run should take at
most `3 t + 20` seconds, and a second `1.5 t + 5`.
"""

import argparse
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

_PIP = sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"
_RUNS = (("first", 3, 20), ("second", 1.5, 5))  # with the factor and the seconds that each may take


def _more_itertools(folder):
    """Only the source archive has its tests."""
    wanted = "--no-deps", "--no-binary", "more-itertools", "more-itertools==10.8.0"
    subprocess.run([*_PIP, "download", "--dest", folder, *wanted], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.glob("*/pyproject.toml")).parent, []


def _networkx(folder):
    subprocess.run([*_PIP, "install", "--no-deps", "--target", folder, "networkx==3.2.1"], check=True)
    return folder, ["--pyargs", "networkx.algorithms.shortest_paths"]


SUITES = {"more-itertools": _more_itertools, "networkx": _networkx}


def _run(home, arguments, store):
    """Give the seconds by the clock and of the processor, and the output. Other plugins would pad the plain time."""
    variables = os.environ | {"PIJIT_CACHE_DIR": str(store), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    variables["PYTHONPATH"] = str(Path(__file__).resolve().parent.parent)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "pijit.integrations.pytest", *arguments]
    started, before = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started, sum(os.times()[2:4]) - before, done.stdout


def measure(name):
    with tempfile.TemporaryDirectory() as folder:
        home, arguments = SUITES[name](Path(folder))
        store = Path(folder, "store")
        _run(home, [*arguments, "--collect-only"], store)  # which writes the bytecode files
        plain, processor, output = _run(home, arguments, store)
        print(f"{name}\n  plain  {plain:6.1f} s, CPU {processor:6.1f} s: {output.splitlines()[-1]}", flush=True)
        for title, factor, extra in _RUNS:
            seconds, processor, output = _run(home, [*arguments, "--pijit"], store)
            print(f"  {title:7}{seconds:6.1f} s, CPU {processor:6.1f} s; the limit is {factor * plain + extra:.1f} s")
            for line in [*re.findall("(?m)^pijit: .*", output), output.splitlines()[-1]]:
                print(f"{'':9}{line}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SUITES)
    only = parser.parse_args().only
    for each in [only] if only else SUITES:
        measure(each)
