"""Templates for programs whose main loop stands in a generator or a coroutine, which `main` drives from outside."""

THEME = {
    "int": [
        "talked($small)",
        "finished(nested($int % 4, $small))",
        "next(held_open($int % 3))",
        "started(passed_on(listener())).send($small)",
    ],
    "ints": ["held_open($int % 4)", "passed_on(guarded($int % 3))", "passed_on($ints)"],
    "statement": [
        *("other = held_open(2)\na += next(other)", "other = steps(3)\nnext(passed_on(other))\na += next(other, 5)"),
        *("other = started(listener())\na += other.send($small)\nLOG.append(other.close())", "halved(i).close()"),
    ],
    "compound": ["with section(i):\n    $body", "for $v in held_open(3):\n    $loop"],
    "surprise": ["halved(i); note(i)", "started(listener()).throw(Rejected(i))", "finished(stopping())"],
}

_AWAITS = [
    *("a += await halved($small)", "a += $small + await nested($int % 4, $small)", "b = await paused($small)"),
    *("a += max($small, await dozing(i))", "a += await Later($small)", "b = sum([await dozing(m) for m in range(3)])"),
    *("async for m in Ticking($int % 4):\n    $body", "async for m in produced($int % 3):\n    $loop"),
    *("async with Entered($small) as b:\n    $body", "try:\n    a += await dozing(i)\nfinally:\n    $body"),
]
_YIELDS = [
    *("yield $small", "a += $small + ((yield a) or 0)", "b = max($small, (yield $float) or 0)", "yield (i, [b])"),
    *("for $v in $ints:\n    yield $v\n    $loop", "with section(i):\n    yield $small\n    $body"),
    *("try:\n    yield i\nexcept Rejected:\n    yield repr(sys.exception())\n    $body", "if $bool:\n    yield x"),
]

# How the loop's function is defined, and the statements that suspend it.
SORTS = [
    ("def", [*_YIELDS, "yield from map(abs, $ints)", "b = (yield from steps($int % 3))", "yield from held_open(2)"]),
    ("async def", _AWAITS),
    ("async def", _AWAITS + _YIELDS),
]

MAIN = """
world.collect_only_on_request()
body = world.compiled(body)
def main(n, at, k, w, xs, ys):
    return world.out(driven, (body(n, at, k, w, xs, ys), at))
"""

GLOBALS = """
import types
import tests.programs.world as world
def listener():
    heard = 0
    try:
        while True:
            try:
                heard += yield heard
            except KeyError:
                heard = -heard
    except GeneratorExit:
        return heard
    finally:
        LOG.append(('heard', heard))
def talked(value):
    other = started(listener())
    return other.send(value) + other.throw(KeyError) + other.send(1)
def held_open(count):
    with section(count):
        yield count
        for step in range(count):
            yield step
def passed_on(source):
    yield from source
@types.coroutine
def paused(value):
    return value + ((yield value) or 0)
async def dozing(value):
    return await paused(value) if value % 9 == 8 else value
async def nested(depth, value):
    return await nested(depth - 1, value) + depth if depth > 0 else value
async def stopping():
    raise StopIteration
async def produced(count):
    for step in range(count):
        yield await dozing(step + 7)
class Later:
    def __init__(self, value):
        self.value = value
    def __await__(self):
        yield self.value
        return self.value
class Ticking:
    def __init__(self, left):
        self.left = left
    def __aiter__(self):
        return self
    async def __anext__(self):
        if self.left <= 0:
            raise StopAsyncIteration
        self.left -= 1
        return await dozing(self.left + 6)
class Entered(Later):
    async def __aenter__(self):
        return await halved(self.value)
    async def __aexit__(self, kind, error, trace):
        LOG.append(('async exit', kind))
def waiting_frames(source):
    found = []
    while (frame := next(filter(None, (getattr(source, f'{x}_frame', 0) for x in ('gi', 'cr', 'ag'))), None)):
        numbers = {name: value for name, value in frame.f_locals.items() if type(value) in (int, float)}
        found.append(repr((frame.f_code.co_name, frame.f_lineno, sorted(numbers.items()))))
        source = next(filter(None, (getattr(source, x, 0) for x in ('gi_yieldfrom', 'cr_await', 'ag_await'))), None)
    return found
def driven(source, at):
    'Runs it to its end. It looks at its frames now and then, and throws an error in once.'
    is_both = isinstance(source, types.AsyncGeneratorType)
    step, count = source.asend(None) if is_both else source, 0
    while True:
        try:
            takes_values = not is_both and hasattr(getattr(source, 'gi_yieldfrom', None) or source, 'send')
            sent = count % 3 or None if takes_values else None
            LOG.append(step.throw(Rejected(at)) if count == 2 * at else step.send(sent))
        except StopIteration as stop:
            if not is_both:
                return stop.value
            LOG.append(stop.value)
            step = source.asend(count % 3)
        except StopAsyncIteration:
            return None
        count += 1
        if count % 23 == 0:
            LOG.append(waiting_frames(source))
"""
