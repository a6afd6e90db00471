"""Things that happen to a program from outside, each with the statements that are exposed to it.

A hazard has templates as a theme has. Two `exposed` ones run at each pass, and an `upset` runs once in some calls.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hazard:
    templates: dict[str, list[str]]
    setup: str = ""  # at the end of the module
    before: str = ""  # the main loop
    after: str = ""
    meets_first_import: bool = False  # of the compiler


GLOBALS = """
import types
import tests.programs.world as world
class Parcel:
    def __init__(self, value):
        self.value = value
book = {'hits': 0, 7: 0}
# The harness does not compare names with two underscores: a set's order, for one, depends on its history.
__marks = {1, 2}
rows = [[0, 1, 1, 2] * 5, [3, 1]]
crate = Parcel(Parcel(1000.5))
class Letter:
    def __init__(self, value):
        self.value = value
latest = [Letter(0)]
__blank = []
# Large enough for compiled code to give up the GIL.
__samples = np.ones(200_000)
__tiles = np.ones((128, 128))
def churn():
    'Moves and replaces all that the program shares, but in ways that it cannot see, whenever this is interrupted.'
    for job in range(100, 130):
        book[job] = job
        __marks.add(job)
    for job in range(100, 130):
        del book[job]
        __marks.discard(job)
    rows[0], crate.value = rows[0][:], Parcel(crate.value.value + 0.0)
    return [([9] * 20, Parcel(0.25 * job), dict.fromkeys(range(job))) for job in range(12)]
def inspect_heap():
    'Keeps the letters that are blank. Each must be one that is just being made, and so be whole in the end.'
    __blank.extend([letter for letter in world.young_instances(Letter) if not hasattr(letter, 'value')])
def change():
    global LOW
    churn()
    LOW += 1
    book['hits'] += 100
    rows[0], crate.value.value = [*rows[0][1:], LOW % 3], LOW + 0.5
    __marks.symmetric_difference_update({2})
ledger = {'p': 0, 3: 0.5}
ordered = collections.OrderedDict(p=0)
counter_of = collections.Counter(p=0)
account = Parcel(0)
fenced = world.fenced_array()
LOW = 1
HIGH = 2
def tuned(value):
    return value % 5000 + 5100 + LOW
def pause_for(steps):
    yield steps
async def waiter(steps):
    await pause_for(steps)
"""

# Each of these reads or probes before a `$gap`, where others can run, and uses what it found after it.
_ACROSS_A_GAP = [
    "book['hits'] += $gap",
    "a += rows[0].count($gap)",
    "book[7] = book.get(7, 0) + $gap + 1",
    "x += crate.value.value + $gap + crate.value.value",
    "latest[0] = Letter(i)\na += $gap + latest[0].value",
    "a += rows[0][$gap + 2] + len(rows[0]) + rows[0][-1]",
    "if 'hits' in book:\n    b = $gap\n    book['hits'] = book['hits'] + b + 1",
    "a += (2 in __marks) + $gap + (2 in __marks)",
    "for $v in rows[0][:2]:\n    a += $v + $gap + LOW",
    "a += LOW + $gap + LOW",
]
_GAPS = {
    "kernel": [
        "int(np.tanh(__samples).sum() > 0)",
        "int(np.exp(__samples * w).max() > 0)",
        "int((__tiles @ __tiles)[0, 0] > 0)",
    ],
    "poll": ["sum(m & 1 for m in range(3000)) % 2"],
    "audit": ["len(array.array('H'))", "len(array.array('H', [1]))"],
}
_UPSETS = ["a = 2.5", "book[7] = 0.5", "b = 2**70"]


def _others(agent, action, gaps):
    templates = {"exposed": _ACROSS_A_GAP, "gap": gaps, "upset": _UPSETS}
    return Hazard(
        templates,
        f"world.let_run(world.{agent}, {action})",
        after="LOG.append(all([hasattr(letter, 'value') for letter in __blank]))",
    )


_PATCHED = (
    "math.floor math.sqrt math.gcd math.hypot heapq.heappush heapq.heappushpop bisect.bisect operator.add".split()
)
_PATCHED += "numpy.sum numpy.sin numpy.where numpy.dot numpy.maximum".split()
_PATCH_ALL = f"world.patch(*{_PATCHED})"

HAZARDS = {
    "thread": _others("thread", "lambda: (churn(), inspect_heap())", _GAPS["kernel"]),
    "signal": _others("signal_handler", "lambda: (churn(), inspect_heap())", _GAPS["kernel"][:1] + _GAPS["poll"]),
    "audit": _others("audit_hook", "change", _GAPS["audit"]),
    "announcements": Hazard(
        {
            # Each store changes its value, since CPython says nothing of one that does not.
            "exposed": [
                *("ledger['p'] += $digit", "ledger[3] = ledger[3] + 1.0", "COUNT += $digit", "tick($digit)"),
                *("account.value += $digit", "ordered['p'] += 1", "counter_of['p'] += 1"),
                *("ledger['p'] = ledger.get('p') + 1", "ledger.update(p=ledger['p'] + 1)"),
                "ledger[i] = i\ndel ledger[i]\nledger[3] = i + 0.5",
            ],
            "upset": ["a = 2.5", "b = 2**70"],
        },
        # A watched dict may well keep code from being compiled, so the listening starts after the first calls.
        before="tables = [ledger, globals(), vars(account), ordered, counter_of] * (at > 0)\n"
        "listening = list(map(world.listen, tables))",
        after="LOG.append(list(map(world.heard, listening)))",
    ),
    "stray-writes": Hazard(
        {
            "exposed": [
                *("values[allowed] = $float", "values[allowed & (values > $digit)] = 0.5", "values[allowed] += 1.0"),
                *("values[allowed] = values[allowed] * 0.5", "values[values < -1.0] = $float"),
                *("np.copyto(values, 2.5, where=allowed)", "np.putmask(values, allowed, $float)"),
                *("np.add(values, 1.0, out=values, where=allowed)", "values[$digit:page] = $float"),
                *("values[:page:3] *= 0.5", "values[2 * page:-$digit] += w", "values.reshape(3, -1)[::2] = $float"),
            ],
            "upset": ["w = 2", "allowed = allowed & (values > 1.0)"],
        },
        before="values, allowed = fenced\npage = len(values) // 3",
    ),
    "patches": Hazard(
        {
            "exposed": [
                *("a += math.floor(i / 3)", "x += math.sqrt(abs($int))", "a += math.gcd($small, 12)"),
                *("x += math.hypot(w, i)", "heapq.heappush(heap, $small)", "a += heapq.heappushpop(heap, $small)"),
                *("a += bisect.bisect(ranks, $int)", "a = operator.add(a, $small)", "x += np.sum(wave)"),
                *("wave = np.sin(wave)", "wave = np.where(wave > 0.5, -wave, wave)", "x += np.dot(wave, wave)"),
                "samples = np.maximum(samples, w)",
            ],
            "upset": ["world.unpatch_all()", f"world.unpatch_all() if at == 3 else {_PATCH_ALL}"],
        },
        setup=_PATCH_ALL,
        meets_first_import=True,
    ),
    "replaced-code": Hazard(
        {
            "exposed": [
                *("a += 5200", "a += tuned($small)", "b = LOW * 3 + HIGH", "a += (lambda: 5300 + i)()"),
                *("a += sum(5400 for m in range(2))", "a += sum(waiter($digit).__await__())", "note(i)"),
            ],
            "change": ["'constants', 'globals'", "'constants', 'name'", "'globals', 'line'", "'constants', 'file'"],
            "upset": ["for each in (main, tuned):\n    world.retune(each, *$change)"],
        },
        setup="world.compiled(tuned)\ntypes.coroutine(world.compiled(pause_for))",
        after="LOG.append(world.facts_of(main, tuned, pause_for))",
    ),
}
