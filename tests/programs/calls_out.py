"""Templates of operations that have no rule, and of callees that do all that a callee may.

A program with these also has ordinary themes, so that a call out comes in the midst of anything that is compiled.
`world.out(f, arguments)` is a call from C, which is never inlined.
"""

# Each gives a small int. Those that make the region exit act only now and then.
_CALLEES = "idle read_lines read_variables write_variables keep_frames fail warn rebind shake shake shake".split()
_CALLEES += "alter_classes collect come_back switch_threads read_exception forget".split()
_CALLEES += "log trace profile switch_greenlets fork fail_often".split()

THEME = {
    "callee": _CALLEES,
    "out": [
        *("world.out($callee, ())", "world.out($callee, ())", "relay($callee, $small)", "sink($int % 5, $callee)"),
        *("Relayed($callee)", "sum(relayed_steps($callee))", "Courier($small, $callee).value"),
        *("world.out(*[$callee, ()])", "Sent(callee=$callee)"),
        *("catching($small, $callee)", "catching_many($callee)", "sum([catching(j, $callee) for j in (i, 1)])"),
    ],
    # Each raises on many passes.
    "risky": [
        *("world.out(fail_often, ())", "relay(fail_often, i)", "parse(i)", "parse($small)", "checked(i % 3)"),
        *("sum(relayed_steps(fail_often))", "Courier(i, fail_often).value", "passing_on(i, $callee)", "{0: 1}[i % 2]"),
        *("sink(i % 3, fail_often)", "next(re.finditer('a', 'ab'[i % 2])).end()", "len(b'a\\xff'[:i % 3].decode())"),
        *("Fussy(i).value", "sum(Fussy(i))", "max(map(parse, (i, 2)))", "int('1x'[i % 2])", "holding(i)"),
        *("sink(i % 3 + 2, fail_often)", "plunge(3, i, $callee)", "plunge(i % 4 + 2, $small, $callee)"),
    ],
    "errors": ["Exception", "Exception", "(Rejected, ArithmeticError, LookupError, ValueError, StopIteration)"],
    "int": [
        *("$out", "$out", "$out", "$int + $out + $int", "$out + $int", "($int, [$int], $out, $int)[i % 2 * 2]"),
        *("world.out(clamp, ($small,))", "len(re.sub('a+', '-', $str))", "int(decimal.Decimal($small) / 3)"),
        *("(DAY + datetime.timedelta($small)).day", "DAY.replace(day=$int % 28 + 1).weekday()", "eval('i + 1')"),
        *(
            "len(dir())",
            "sum(map(eval, ['i', 'n']))",
            "re.match('(a)(b)?', 'ab'[:i % 2 + 1]).lastindex",
            "len(f'{decimal.Decimal(i):>{i + 1}}')",
        ),
    ],
    "bool": [
        "$out > 1",
        "decimal.Decimal($small) < $int",
        "decimal.Decimal($int % 2) and $bool",
        "re.search('b', $str)",
    ],
    "float": ["$float * $out + $float", "float(fractions.Fraction($small, 4))"],
    "ints": ["relayed_steps($callee)", "map(world.out, [$callee] * 2, [()] * 2)", "io.BytesIO(b'ab').getbuffer()"],
    "statement": [
        *("$out", "a += $out", "b = $out", "a, b = map(world.out, [$callee, $callee], [(), ()])"),
        *("__local.n = $small\na += __local.n", "a, *rest = map(eval, ['i', 'n', 'at'])"),
    ],
    "compound": [
        "with __lock:\n    $body",
        "with decimal.localcontext(prec=$digit), np.errstate(all='raise'):\n    $body",
        "try:\n    $body\n    a += world.out(fail, (3,))\nexcept Rejected as error:\n    LOG.append(history(error))",
        "try:\n    a += relay(fail, 1) + checked(i)\nexcept Rejected:\n    b = $out\nfinally:\n    $body",
        "try:\n    a += $int + $risky\nexcept $errors:\n    $body",
        "try:\n    a += $risky\nexcept $errors:\n    b = $out + world.out(read_exception, ())",
        "try:\n    $body\n    a += $risky\nexcept $errors as error:\n    keep_error(error)",
        "try:\n    b = $risky\nexcept $errors:\n    with Forgiving():\n        a += $risky\n    $body",
        "with Forgiving(), __lock:\n    a += $risky\n    $body",
        "try:\n    try:\n        a += $risky\n    finally:\n        $body\nexcept $errors:\n    b = $out",
        "from os import sep as separator\na += len(separator)",
        "a += len({'own': $small, **Relayer($callee)}) + len(dict(**Relayer($callee)))",
        "match Relayer($callee):\n    case {'first': 1}:\n        $body\n    case Relayer(value=2):\n        b = $out",
        "def annotated(x: int = i, *, y=$small):\n    return x + y\na += annotated()",
        "class Local:\n    value = world.out($callee, ())\na += Local.value",
        "with Unbound():\n    a += $risky",
        "for $v in relayed_steps($callee):\n    $loop",
    ],
    "surprise": ["world.out(checked, (0,))", "a += relay(None, 1)", "decimal.Decimal('?')", "DAY.replace(day=i + 9)"],
}

GLOBALS = """
import datetime
import collections.abc
import decimal
import fractions
import gc
import io
import logging
import re
import threading
import tests.programs.world as world
DAY = datetime.date(2020, 2, 27)
TURNS = [0]
__local = threading.local()
__lock = threading.RLock()
__exposed = []
__kept = []
__errors = world.list_for_errors()
__nested = []
def expose(*values):
    if not __nested:
        __exposed[:] = values
def is_due(every):
    world.note_caller(sys._getframe(2))
    TURNS[0] += 1
    return TURNS[0] % every == 0
def callers():
    frame, found = sys._getframe(2), []
    while frame is not None and frame.f_globals is globals():
        found.append(frame)
        frame = frame.f_back
    return found
def variables_of(frame):
    return {name: repr(v) if type(v) in (int, float) else type(v).__name__ for name, v in frame.f_locals.items()}
def idle():
    return is_due(2) + 1
def read_lines():
    is_due(1)
    LOG.append(' '.join([f'{frame.f_code.co_name}:{frame.f_lineno}' for frame in callers()]))
    return 1
def read_variables():
    if is_due(5):
        LOG.append(repr([sorted(variables_of(frame).items()) for frame in callers()]))
    return 2
def write_variables():
    for frame in callers() if is_due(13) else ():
        for _ in range(2):
            world.add_to_variables(frame, 'b', 'x', 'carried')
    return 0
def keep_frames():
    if is_due(11):
        LOG.append(repr([(frame.f_lineno, variables_of(frame).get('carried')) for frame in __kept]))
        __kept[:] = callers()
    return 3
def fail(every=197):
    if is_due(every):
        raise Rejected(TURNS[0])
    return 1
def warn():
    if is_due(7):
        warnings.warn('careful', stacklevel=2)
    return 2
def read_exception():
    is_due(1)
    LOG.append(story_of(sys.exception()))
    return 0
def story_of(error):
    entries, entry = [], error and error.__traceback__
    while entry:
        frame = entry.tb_frame
        if frame.f_globals is globals():
            place = list(frame.f_code.co_positions())[entry.tb_lasti // 2]
            entries.append((entry.tb_lineno, place, frame.f_lineno, frame.f_back and frame.f_back.f_code.co_name))
        entry = entry.tb_next
    return error and f'{error!r} {entries} after {story_of(error.__context__)}'
def keep_error(error):
    if len(__errors) > 2:
        LOG.extend(map(story_of, __errors))
        __errors.clear()
    __errors.append(error)
def fail_often():
    return fail(3)
def log():
    if is_due(3):
        LOG.append(logging.getLogger().findCaller(stacklevel=2)[1:3])
    return 1
def trace():
    if is_due(37) and not __nested:
        world.watch(sys.settrace, callers(), LOG)
    return 2
def profile():
    if is_due(41) and not __nested:
        world.watch(sys.setprofile, callers(), LOG)
    return 0
def switch_greenlets():
    if is_due(19) and not __nested:
        __nested.append(True)
        world.in_greenlet(run_again)
        __nested.pop()
    return 1
def fork():
    if is_due(97) and not __nested:
        LOG.append(world.fork())
    return 3
def parse(carried):
    return int(decimal.Decimal('1x2'[carried % 3]))
def holding(carried):
    first, second = Mortal(carried), Mortal(-carried)
    return parse(carried)
def catching(carried, callee):
    try:
        return parse(carried)
    except ArithmeticError as error:
        if carried % 5 == 0:
            keep_error(error)
        return world.out(callee, ())
def catching_many(callee):
    total = 0
    for carried in range(TURNS[0] % 4):
        try:
            total += world.out(fail_often, ())
        except Rejected:
            total += 2
        total += world.out(callee, ())
    return total
def passing_on(carried, callee):
    try:
        return parse(carried)
    except ArithmeticError as error:
        if carried % 2:
            raise
        raise Rejected(carried) from error
    finally:
        world.out(callee, ())
class Mortal:
    def __init__(self, name):
        self.name = name
    def __del__(self):
        LOG.append(self.name)
class Fussy:
    def __init__(self, carried):
        self.carried, self.matches = carried, re.finditer('a', 'a' * (carried % 3))
    @property
    def value(self):
        return parse(self.carried)
    def __iter__(self):
        return self
    def __next__(self):
        return next(self.matches).end() + self.value
class Relayer(collections.abc.Mapping):
    def __init__(self, callee):
        self.callee = callee
    def __getitem__(self, key):
        return world.out(self.callee, ())
    def __iter__(self):
        return iter(['first'])
    def __len__(self):
        return 1
    value = property(lambda self: self['first'])
class Unbound:
    __enter__ = staticmethod(lambda: 0)
    __exit__ = staticmethod(lambda cls, error, entry: LOG.append(entry and entry.tb_lineno) or True)
class Forgiving:
    def __enter__(self):
        return self
    def __exit__(self, cls, error, entry):
        LOG.append(entry and entry.tb_lineno)
        return True
def rebind():
    global RATE, abs
    if is_due(17):
        RATE, abs = TURNS[0] % 9, lambda value, real=operator.abs, more=TURNS[0] % 2: real(value) + more
        globals()[f'__name{TURNS[0]}'] = clamp.__defaults__ = (TURNS[0] % 5, 50)
    return 1
def bumped(value):
    return value + 1 if type(value) in (int, float) else value
def shake_one(value):
    'Changes what it holds and where that lies, but not its size.'
    if isinstance(value, (list, bytearray, array.array)):
        items = value[::-1]
        value *= 50
        del value[:]
        value.extend(map(bumped, items) if type(value) is list else items)
    elif isinstance(value, dict):
        items = [(key, bumped(item)) for key, item in value.items()]
        value.clear()
        dict.update(value, items)
    elif type(value) is collections.deque:
        value[0] = bumped(value[0])
    elif type(value) is np.ndarray:
        value[...] = value[::-1].copy()
    elif type(value).__module__ == __name__ and hasattr(value, '__dict__') and not isinstance(value, enum.Enum):
        for name in ('x', 'y', 'side', 'count'):
            if hasattr(value, name):
                setattr(value, name, bumped(getattr(value, name)))
        if TURNS[0] % 19 == 0:
            value.__dict__ = dict(vars(value))
def shake():
    is_due(1)
    for value in __exposed:
        shake_one(value)
    return 2
def alter_classes():
    for value in __exposed if is_due(23) else ():
        if type(value) is Point:
            Point.bias += 1
        elif type(value) is list and value and type(value[-1]) in (Shape, Square):
            value[-1].__class__ = Shape if type(value[-1]) is Square else Square
        elif type(value) is np.ndarray and value.ndim == 2:
            value.resize(value.shape[::-1], refcheck=False)
    return 0
def collect():
    if is_due(5):
        gc.collect(0)
    return 1
def run_again():
    try:
        LOG.append(len(main(2, -1, 3, 0.5, [3, -1, 40, 7], [4, 0, -3, 8])))
    except Exception as error:
        LOG.append(repr(error))
def come_back():
    if is_due(29) and not __nested:
        __nested.append(True)
        run_again()
        __nested.pop()
    return 3
def switch_threads():
    if is_due(31) and not __nested and not __lock._is_owned():
        __nested.append(threading.Thread(target=run_again))
        __nested[0].start()
        __nested[0].join()
        __nested.pop()
    return 2
def forget():
    if is_due(401):
        world.forget(main)
    return 1
def relay(callee, value):
    carried, pair = value * 1.5, [value, callee]
    return world.out(callee, ()) + int(carried) % 3 + len(pair)
def sink(depth, callee):
    carried = depth + 0.5
    return (sink(depth - 1, callee) if depth > 0 else world.out(callee, ())) + int(carried) % 2
def plunge(depth, level, callee):
    carried = [depth, level]
    if depth == 2:
        return world.out(callee, ()) + plunge(1, level, callee)
    if depth == 4:
        try:
            return plunge(3, level, callee)
        except KeyError:
            return world.out(callee, ())
    if depth:
        return len((Mortal(depth) if level % 7 == 0 else carried, plunge(depth - 1, level, callee)))
    if level % 3 == 1:
        raise Rejected(level)
    return {0: 1, 1: 2}[level % 3]
def relayed_steps(callee):
    for carried in range(2):
        yield world.out(callee, ()) + carried
class Courier:
    def __init__(self, carried, callee):
        self.value = carried
        self.value += world.out(callee, ()) + carried
class Relaying(type):
    def __call__(cls, callee):
        return world.out(callee, ())
class Relayed(metaclass=Relaying):
    pass
class Sent:
    def __new__(cls, callee):
        return callee()
"""
