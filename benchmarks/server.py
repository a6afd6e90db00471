"""The longest that a request to a Flask app waits, plainly and under the command: `python -m benchmarks.server`.

One client sends 100 requests a second over the loopback interface.
"""

import argparse
import http.client
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_APP = """
import logging, flask, pijit, werkzeug.serving

app = flask.Flask(__name__)

def instalments(amount, months):
    rate, rows = 0.004, []
    payment = amount * rate / (1 - (1 + rate) ** -months)
    for month in range(months):
        interest = round(amount * rate, 2)
        amount -= payment - interest
        rows.append({"month": month, "interest": interest, "left": max(amount, 0.0)})
    return rows

@app.get("/loan/<int:amount>")
def loan(amount):
    costs = {months: sum(row["interest"] for row in instalments(amount, months)) for months in range(60, 400, 20)}
    return flask.render_template_string("{% for m, c in costs.items() %}{{ m }}: {{ c }}{% endfor %}", costs=costs)

@app.get("/regions")
def regions():
    return str(pijit.stats().native_regions)

logging.disable()
server = werkzeug.serving.make_server("127.0.0.1", 0, app, threaded=True)
print(server.port, flush=True)
server.serve_forever()
"""
_GAP_SECONDS = 0.01


def _get(port, path):
    started, connection = time.perf_counter(), http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    body = connection.getresponse().read()
    connection.close()
    return 1000 * (time.perf_counter() - started), body.decode()


def measure(launcher, seconds):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(_APP)
        variables = os.environ | {"PIJIT_CACHE_DIR": str(Path(folder, "store"))}
        command = [sys.executable, *launcher, Path(folder, "app.py")]
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as server:
            try:
                port, waits = int(server.stdout.readline()), []
                for n in range(int(seconds / _GAP_SECONDS)):
                    waits.append(_get(port, f"/loan/{1000 + n}")[0])
                    time.sleep(max(0.0, _GAP_SECONDS - waits[-1] / 1000))
                regions = _get(port, "/regions")[1]
            finally:
                server.kill()
    late = statistics.median(waits[-len(waits) // 4 :])
    return f"the slowest request took {max(waits):.0f} ms, a late one {late:.1f} ms; {regions} regions"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.server", description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    seconds = parser.parse_args().seconds
    for name, launcher in ("plain", []), ("pijit", ["-m", "pijit"]):
        print(f"{name}: {measure(launcher, seconds)}", flush=True)


if __name__ == "__main__":
    main()
