"""`pijit.explain`, as text, JSON and a page."""

import io
import itertools
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import textwrap
from html.parser import HTMLParser

import pytest

import pijit
from pijit.cache import registry
from pijit.capture.walker.interpreter import Interpreter
from pijit.engine import gates
from pijit.platform import unpatched
from pijit.reasons import Fallback, Reason
from pijit.report import gain
from pijit.store.catalogue import Item
from pijit.store.writing import Unstorable
from pijit.strategy import verdicts
from tests.harness import SQUARES, compiled, isolated, load, output_of
from tests.modes import MODES, each_mode, needs_llvmlite

PROGRAM = """\
SCALE = 3
def scaled(x):
    return x * SCALE
def run(values):
    total = 0
    for value in values:  # a comment
        total += scaled(value)

        if total < 0:
            print(end="")
    return sum([n for n in range(total)])
"""


def lines(function):
    return {line["number"]: line for part in pijit.explain(function).to_dict()["functions"] for line in part["lines"]}


def notes(function, kind=None):
    found = [(number, note) for number, line in lines(function).items() for note in line["notes"]]
    return [(number, note) for number, note in found if kind in (None, note["kind"])]


@each_mode("O0", "O1")
def test_each_line_has_its_mode(mode):
    run = compiled(mode, PROGRAM).run
    run([1, 2])
    fast = "native" if mode == "O1" else "bytecode"
    modes = {number: line["mode"] for number, line in lines(run).items()}
    printing = "native" if mode == "O1" else "plain"  # only native code calls out
    assert modes == {2: "", 3: fast, 4: "", 5: fast, 6: fast, 7: fast, 8: "", 9: fast, 10: printing, 11: fast}
    assert [line["text"] for _, line in sorted(lines(run).items())] == PROGRAM.splitlines()[1:]
    assert [part["name"] for part in pijit.explain(run).to_dict()["functions"]] == ["run", "scaled"]
    (entry,) = lines(run)[5]["entries"]
    assert "values is list" in entry["guards"]
    assert {"scaled", "sum"} <= set(entry["bindings"])


def test_a_break_has_its_line_count_and_remedy():
    run = compiled("O0", "def run(n):\n    for i in range(n):\n        print(end='')").run
    run(3)
    assert (
        "    3  plain             print(end='')\n"
        "                 ^ break: the call of print is not compiled, 3 times\n"
        f"                   remedy: {Reason.CALL.value[1]}"
    ) in str(pijit.explain(run))


@needs_llvmlite
def test_recompilations_name_their_causes():
    module = compiled("O1", "SCALE = 3\ndef run(xs):\n    total = 0\n    total += xs[0].real * SCALE\n    return total")
    module.run([1])
    module.SCALE = 4
    for argument in ([1], [1], [1j], [1j], (1,)):
        module.run(argument)
    assert {(number, note["text"]) for number, note in notes(module.run, "recompile")} == {
        (3, "global SCALE has changed"),
        (4, "a value here has changed type (complex)"),
        (3, "the variables have other types than before"),
    }


def test_a_summary_ranks_and_is_short():
    source = "def run(n):\n" + "".join(f"    for i in range({k}):\n        print(end='')\n" for k in range(1, 13))
    run, text = compiled("O0", source).run, io.StringIO()
    run(0)
    pijit.explain(run).show(brief=True, file=text)
    counts = list(map(int, re.findall(r"print is not compiled, (\d+) times", text.getvalue())))
    assert counts == list(range(12, 2, -1))
    assert "recompilations (10 of 12)" in text.getvalue()


def test_when_nothing_is_compiled():
    assert str(pijit.explain(load(SQUARES).run)) == "run was not given to pijit, or pijit is disabled"
    assert str(pijit.explain(compiled("O0", SQUARES).run)).startswith("run has not run enough to be compiled\n")


def test_a_function_that_is_compiled_only_inside_its_caller():
    module = compiled("O0", PROGRAM)
    pijit.compile(module.scaled, inplace=True, **MODES["O0"])
    module.run([1])
    assert str(pijit.explain(module.scaled)).startswith(
        "scaled: 1 line (1 bytecode); compiled as a part of its callers"
    )


def test_a_function_without_source():
    namespace = {}
    exec(SQUARES, namespace)
    run = pijit.compile(namespace["run"], **MODES["O0"])
    run(3)
    assert [(line["text"], line["mode"]) for line in lines(run).values()] == [("", ""), *[("", "bytecode")] * 4]


@needs_llvmlite
def test_measuring_runs_the_original_code_too(monkeypatch):
    source = "def run(n, *, step=1):\n    return n if n < 2 else run(n - step) + run(n - 2)"
    module, timed = compiled("O1", source), []
    fast = module.run

    def seconds(call):
        before = pijit.stats(fast).native_runs
        assert call() == 55
        timed.append(pijit.stats(fast).native_runs > before)
        return 0.002 if timed[-1] else 0.1

    monkeypatch.setattr(gain, "_seconds", seconds)
    explanation = pijit.explain(fast).measure(10, step=1)
    assert (timed[-3:], module.run) == ([True, False, False], fast)
    assert "measured at 50x the plain speed (0.10 s plainly, 2.00 ms compiled)" in str(explanation)
    assert explanation.to_dict()["measured"] == {"plain_seconds": 0.1, "compiled_seconds": 0.002}
    with pytest.raises(TypeError, match="one function"):
        pijit.explain().measure()


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier releases do not keep the source of -c")
def test_source_that_is_in_no_file():
    assert "total += i * i" in output_of(SQUARES, "import pijit; print(pijit.explain(pijit.compile(run)))")


def test_pijits_own_timings_are_shown_whether_it_wins_or_loses():
    winner, loser = compiled("O0", SQUARES).run, compiled("default", "def run(x): return x").run
    assert (winner(3), [loser(i) for i in range(5000)][-1]) == (5, 4999)
    for function, ratio in ((winner, 2.5), (loser, 0.8)):
        armed = registry.armed_of(function)
        armed.journal.gains[armed.listing.start] = ratio
    assert "bytecode runs from the start; measured at 2.5x the plain speed" in str(pijit.explain(winner))
    assert "declined: compiled code ran at 0.80x the plain speed" in str(pijit.explain(loser))


@pytest.mark.parametrize(
    ("ratio", "text"), [(1.05, "ran at 1.05x the plain speed, too little to keep it"), (1.32, "its exits cost more")]
)
def test_a_gain_is_not_given_as_the_reason_for_giving_up(ratio, text):
    run = compiled("default", "def run(x): return x").run
    assert [run(i) for i in range(5000)]
    armed = registry.armed_of(run)
    armed.journal.gains[armed.listing.start] = ratio
    ((_, note),) = notes(run, "declined")
    assert (text in note["text"], note["remedy"]) == (True, "")  # there are no breaks to remove


@each_mode("O0", "O1")
def test_a_loop_that_was_declined_is_plain_unless_a_region_runs_it(mode):
    source = """
        def run(n):
            for i in range(n):
                n += i
            for i in range(n):
                n += 1
                try: raise KeyError
                except* KeyError: pass
    """
    run = compiled(mode, textwrap.dedent(source).strip()).run
    for _ in range(8):
        run(3)
    armed = registry.armed_of(run)
    for pc in armed.listing.loop_gates:
        if pc in armed.gates:
            gates.give_up(armed.gates[pc], Fallback(Reason.NO_GAIN))
    modes = [lines(run)[number]["mode"] for number in (3, 5)]
    assert modes == ["native" if mode == "O1" else "bytecode", "plain"]
    assert 2 not in dict(notes(run, "declined"))


@needs_llvmlite
@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("np.unravel_index(1, a.shape)", "the call of numpy.unravel_index is"),
        ("halves * halves", "* of ndarray[float16, 1] and ndarray[float16, 1] is"),
        ("np.sum(single, axis=0)", "axis 0 of a value that is taken to have 0 axes"),
    ],
)
def test_numpy_is_named_as_its_users_know_it(expression, text):
    np = pytest.importorskip("numpy")
    run = compiled("O1", f"import numpy as np\ndef run(a, halves, single): return {expression}").run
    for _ in range(3):
        run(np.ones(3), np.ones(3, np.float16), np.array(1.0))
    assert text in str(pijit.explain(run))


@needs_llvmlite
@pytest.mark.stores
def test_why_code_was_not_stored(monkeypatch):
    def refuse(*arguments):
        raise Unstorable("no path leads to this")

    monkeypatch.setattr("pijit.store.packing.pack", refuse)
    monkeypatch.setattr("pijit.engine.stored.new_item", lambda gate: Item("app", "run", "", gate.pc, "", ""))
    run = compiled("O1", SQUARES).run
    run(3)
    assert "store: compiled code could not be stored: no path leads to this" in str(pijit.explain(run))


def test_compiling_is_timed_by_the_cpu(monkeypatch):
    monkeypatch.setattr(unpatched, "perf_counter", itertools.count(step=1000.0).__next__)
    run = compiled("O0", SQUARES).run
    run(3)
    assert 0 < pijit.stats(run).compile_seconds < 1000


def test_files(tmp_path):
    run = compiled("O0", PROGRAM).run
    run([1])
    explanation = pijit.explain(run)
    for name in ("a.txt", "a.json", "a.HTML"):
        explanation.save(tmp_path / name)
    assert (tmp_path / "a.txt").read_text() == f"{explanation}\n"
    assert json.loads((tmp_path / "a.json").read_text()) == explanation.to_dict()
    assert (tmp_path / "a.HTML").read_text().startswith("<!DOCTYPE html>")
    with pytest.raises(ValueError, match=r"\.html, \.json, \.txt, unlike .*a\.pdf"):
        explanation.save(tmp_path / "a.pdf")


# Markup for a browser and for rich, a template, and a terminal's escape.
AWKWARD = "</pre><script>document.title='run'</script><img src=x> &amp; [bold]é[/bold] {{ 1 + 1 }} \x1b[2J"
SHOWN = AWKWARD.replace("\x1b", "\\x1b")


def explain_awkward(mode):
    source = f'def run(text):\n    return text == """{AWKWARD}""" or text == "<b>constant</b>"'
    run = compiled(mode, source).run
    run("other")
    explanation = pijit.explain(run)
    explanation.name = "<i>name</i>"
    return explanation


def test_the_terminal_gets_colour_and_the_same_text(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    explanation, terminal = explain_awkward("O0"), io.StringIO()
    explanation.show(file=terminal)
    assert "\x1b[36mbytecode" in terminal.getvalue()
    assert re.sub("\x1b\\[[0-9;]*m", "", terminal.getvalue()) == f"{explanation}\n"
    assert SHOWN in str(explanation)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.attributes = "", set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def assert_is_text(page):
    assert SHOWN in page.text
    assert "<i>name</i>" in page.text
    assert page.tags.isdisjoint({"script", "img", "i", "link"})
    assert page.attributes.isdisjoint({"src", "href"})


@each_mode("O0", "O1")
def test_the_page_has_the_stages_and_source_stays_text(mode):
    explanation = explain_awkward(mode)
    page = Page(explanation.to_html())
    assert_is_text(page)
    assert_is_text(Page(explanation._repr_html_()))
    assert re.search("(?s)capture.*str.equal.*remove_unused.*str.equal", page.text)
    assert ("define i64" if mode == "O1" else "RETURN_VALUE") in page.text


def test_the_page_in_a_browser(tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        pytest.skip("chromium does not start under a limit on address space")
    explain_awkward("O0").save(tmp_path / "page.html")
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update".split()
    flags += [
        "--disable-quic",
        "--disable-sync",
        f"--user-data-dir={tmp_path}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [browser, *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
    assert_is_text(Page(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout))


# Each program's `main` brings about its reason in `run`.
REASONS = {
    Reason.INSTRUCTION: """
        def run(x):
            try: raise KeyError(x)
            except* KeyError: x += 1
            return int(x)
        def main(): assert [run(1.5) for _ in range(5)] == [2] * 5
    """,
    Reason.CALL: """
        def run(x): return eval("x") + 1
        def main(): assert run(1) == 2
    """,
    Reason.OPERATION: """
        from decimal import Decimal
        def run(x): return x + x
        def main(): assert run(Decimal(1)) == 2
    """,
    Reason.MANY_TYPES: """
        def run(items):
            total = 0
            for item in items:
                total += item[0]
            return total
        def main(): assert run([type("Any", (list,), {})([1]) for _ in range(30)] * 3000) == 90_000
    """,
    Reason.UNKNOWN_TYPE: """
        def run(items):
            total = 0
            for item in items:
                total += item.real
            return total
        def main(): assert run([]) + run([1]) == 1
    """,
    Reason.RAISES: """
        import contextlib
        def run(x):
            raise ValueError(x * x + 1)
        def main():
            with contextlib.suppress(ValueError):
                run(1)
    """,
    Reason.SUSPENDS: """
        def run(n):
            for i in range(n):
                yield i * i
        def main(): assert list(run(3)) == [0, 1, 4]
    """,
    Reason.GUARD: """
        import contextlib
        def run(x): return 1 // x
        def main():
            with contextlib.suppress(ZeroDivisionError):
                run(1), run(0)
    """,
    Reason.OVERFLOW: """
        def run(x): return x * x
        def main(): assert run(2) + run(2**40) == 4 + 2**80
    """,
    Reason.LAYOUT: """
        class Box:
            def __init__(self): self.size = 1
        def run(box): return box.size + 1
        def main():
            odd = Box()
            odd.__dict__ = {"other": 0, "size": 2}
            assert (run(Box()), run(odd)) == (2, 3)
    """,
    Reason.INDEX: """
        def run(xs, i): return xs[i] + 1
        def main():
            assert run([1], 0) == 2
            try:
                run([1], 1)
            except IndexError:
                pass
    """,
    Reason.FINALISER: """
        class Mortal:
            def __del__(self): pass
        def run(items):
            for i in range(len(items)):
                items[i] = None
        def main(): run([Mortal(), Mortal()])
    """,
    Reason.TOO_LARGE: f"""
        def run(x):
            {"x = x * x % 7; " * 15_000}
            return x
        def main(): assert run(1) == 1
    """,
    Reason.UNSTEADY: """
        def run(x): return step(x) + 1
        def main():
            for i in range(40):
                exec(f"def step(x): return x + {i}", globals())
                assert run(1) == i + 2
    """,
    Reason.NO_GAIN: """
        def run(x): return x
        def main(): assert [run(i) for i in range(5000)]
    """,
}
REASONS[Reason.CALLS_OUT] = REASONS[Reason.CALL]
UNFORCED = Reason.MANY_TYPES, Reason.NO_GAIN
IN_BYTECODE = Reason.CALL, Reason.OPERATION  # native code calls out for these
ELSEWHERE = {Reason.CHANGED, Reason.OTHER_TYPE, Reason.OTHER_ENTRY, Reason.COLD, Reason.FAULT, Reason.MEASURED}
ELSEWHERE |= {
    Reason.APART,
    Reason.NO_GAIN_BEFORE,
    Reason.TRIED,
    Reason.SLIM_GAIN,
    Reason.COSTLY_EXITS,
    Reason.UNSTORABLE,
    Reason.MISMATCH,
}


def test_every_reason_has_a_test():
    assert set(Reason) == {*REASONS, *ELSEWHERE}


@needs_llvmlite
@pytest.mark.parametrize("reason", REASONS, ids=lambda reason: reason.name)
@isolated
def test_reason(reason):
    if reason is Reason.MANY_TYPES:
        Interpreter.calls_out = False  # as where the frames cannot stand
    level = "O0" if reason in IN_BYTECODE else "O1"
    module = compiled("default" if reason in UNFORCED else level, REASONS[reason], jit_level=level)
    if reason is Reason.UNKNOWN_TYPE:
        verdicts.wants_recompiling = lambda gate, region: False
    module.main()
    assert reason.name in {note["reason"] for _, note in notes(module.run)}, str(pijit.explain(module.run))[-2000:]
