"""Make a program from a seed, by filling in templates."""

import ast
import random
import re
import textwrap
from dataclasses import dataclass, replace

from tests.programs import calls_out, deferred_writes, hazards, library, suspending
from tests.programs.themes import CORE, THEMES

_LOCALS = library.Definitions(library.LOCALS)
_GLOBALS = library.Definitions(library.GLOBALS + hazards.GLOBALS + calls_out.GLOBALS + suspending.GLOBALS)

_HOLE = re.compile(r"( *)\$([a-z]+)")
_DEEPEST_LOOP = 2  # below the main loop; bounds the running time
_WIDEST_LINE = 130
_ODD_INTS = ["2**62", "-2**63", "2**64 + 1", "2**30", "0", "True", "1.5", "-7"]
_ODD_FLOATS = ["float('nan')", "float('inf')", "-0.0", "1e308", "2"]


@dataclass(frozen=True)
class Size:
    themes: tuple[int, ...]  # how many, to choose from
    statements: range  # of the main loop
    lines: range
    deepest_block: int
    expression: int  # the depth of one
    themed: float  # the share of templates that come from the themes
    warm_calls: int
    odd_calls: int


SIZES = {
    "large": Size((1, 1, 2, 2, 3), range(3, 9), range(10, 31), 2, 2, 0.6, 3, 3),
    "small": Size((2, 3), range(2, 4), range(4, 11), 1, 1, 0.85, 1, 2),
}


@dataclass(frozen=True)
class Program:
    source: str
    calls: tuple[str, ...]  # each an expression for a tuple of arguments to `main`

    def __str__(self):
        return self.source + "".join(f"\nmain(*{call})" for call in self.calls)


def generate(seed, size="large"):
    rng, size = random.Random(seed), SIZES[size]
    themes = rng.sample(sorted(THEMES), rng.choice(size.themes))
    loop = _Writer(rng, size, [THEMES[name] for name in themes]).main_loop()
    return Program(f"# seed {seed}: {', '.join(themes)}\n{_module(loop)}\n", _calls(rng, size))


def generate_with_calls_out(seed, size="large"):
    """A program that calls out on each pass, to callees that can reach its containers and objects."""
    rng, size = random.Random(f"calls out {seed}"), SIZES[size]
    themes = rng.sample(sorted(THEMES), rng.choice(size.themes))
    own = {kind: calls_out.THEME[kind] for kind in ("callee", "out", "risky", "errors")}
    writer = _Writer(rng, size, [*(THEMES[name] for name in themes), calls_out.THEME], own)
    loop = writer.main_loop(writer.fill("a += $out", 0, 1))
    exposure = f"expose({', '.join(['xs', 'ys', *_LOCALS.needed_by(loop)])})\n"
    return Program(f"# seed {seed}: calls out, {', '.join(themes)}\n{_module(exposure + loop)}\n", _calls(rng, size))


def generate_suspending(seed, size="large"):
    """A program whose main loop yields or awaits on each pass."""
    rng, size = random.Random(f"suspending {seed}"), SIZES[size]
    themes, (keyword, templates) = rng.sample(sorted(THEMES), rng.choice(size.themes)), rng.choice(suspending.SORTS)
    writer = _Writer(rng, replace(size, lines=range(40)), [*(THEMES[name] for name in themes), suspending.THEME])
    loop = writer.main_loop(templates=rng.sample(templates, 2))
    ending = "yield" if keyword != "def" and "yield" in loop else "return"
    if ending == "yield":  # an asynchronous generator cannot return a value
        loop = re.sub(r"(?m)^( *return) .*", r"\1", loop)
    source = _module(loop, suspending.MAIN, f"{keyword} body", ending)
    return Program(f"# seed {seed}: suspending, {', '.join(themes)}\n{source}\n", _calls(rng, size))


def generate_with_hazard(seed, name):
    """A small program that is sure to meet one of `hazards.HAZARDS`. It makes few passes, since some are slow."""
    rng, hazard = random.Random(f"{name} {seed}"), hazards.HAZARDS[name]
    theme = rng.choice(sorted(THEMES))
    writer = _Writer(rng, SIZES["small"], [THEMES[theme]], hazard.templates)
    exposed = hazard.templates["exposed"]
    # Consecutive seeds go through all of these, so a short run leaves none out.
    templates = [exposed[(2 * seed + step) % len(exposed)] for step in range(2)]
    statements = [writer.fill(template, 1, 1) for template in templates]
    statements += [writer.statement(depth=0, may_jump=False) for _ in range(rng.randint(0, 1))]
    statements.append("if i == at:\n" + textwrap.indent(writer.fill(writer.pick("upset"), 1, 1), "    "))
    rng.shuffle(statements)
    loop = "for i in range(n):\n" + textwrap.indent("\n".join(statements), "    ")
    body = ast.unparse(ast.parse("\n".join([hazard.before, loop, hazard.after])))
    calls = (f"(8, {at}, {rng.randint(1, 9)}, 0.5, [3, -1, 40, 7], [4, 0, -3, 8])" for at in (-1, -1, 3, -1, 5, -1))
    return Program(f"# seed {seed}: {name}, {theme}\n{_module(body, hazard.setup)}\n", tuple(calls))


def generate_with_deferred_writes(seed):
    """A small loop that writes numbers to a few places. For each write, a call exits just after it in a later pass."""
    rng = random.Random(f"deferred writes {seed}")
    theme = rng.choice(sorted(THEMES))
    writer = _Writer(rng, SIZES["small"], [THEMES[theme]])
    places = rng.sample(deferred_writes.PLACES, rng.randint(1, 3))

    def one_of(templates, place):
        return writer.fill(rng.choice(templates).format(place), 1, 1)

    written = [*places, rng.choice(places)]
    statements = [
        f"{one_of(deferred_writes.WRITES, place)}\nclock += 1\n{one_of(deferred_writes.EXITS, place)}"
        for place in written
    ]
    for _ in range(rng.choice([0, 1, 1, 2])):
        other = (
            one_of(deferred_writes.ONLOOKERS, rng.choice(places)) if rng.random() < 0.7 else writer.statement(1, False)
        )
        statements.append("if i % 4 == 3:\n" + textwrap.indent(other, "    "))
    rng.shuffle(statements)
    header = rng.choice(["for i in range(n):", "i = -1\nwhile i < n - 1:\n    i += 1"])
    loop = f"clock = 0\n{header}\n" + textwrap.indent("\n".join(statements), "    ")
    loop = (
        f"LOG.append([{', '.join(_LOCALS.needed_by(loop) | {'bump': ''})}])\n{loop}"  # so that none of them is virtual
    )
    ticks = [rng.choice([2, 6, 9]) * len(written) + step + 1 for step in range(len(written))]
    lists = ["[3, -1, 40, 7], [4, 0, -3, 8]"] * 3 + ["*[[5, 300, 2]] * 2"]
    calls = [f"(12, -1, 1, 0.5, {lists[0]})"] * 2
    calls += [
        f"({rng.choice([12, 13, 100])}, {at}, {rng.randint(1, 9)}, 0.5, {rng.choice(lists)})" for at in (*ticks, -1)
    ]
    return Program(f"# seed {seed}: deferred writes, {theme}\n{_module(ast.unparse(ast.parse(loop)))}\n", tuple(calls))


def _module(loop, setup="", head="def main", ending="return"):
    variables = _LOCALS.needed_by(loop)
    rebound = sorted(library.names_in(loop).intersection(library.GLOBAL_VARIABLES))
    lines = [f"global {name}" for name in rebound]
    lines += [*variables.values(), loop, f"{ending} [{', '.join(['xs', 'ys', *variables])}]"]
    main = f"{head}(n, at, k, w, xs, ys):\n" + textwrap.indent("\n".join(lines), "    ")
    return "\n".join(_GLOBALS.needed_by(f"{main}\n{setup}").values()) + f"\n\n{main}\n{setup}".rstrip()


def _calls(rng, size):
    """Ordinary calls to get hot; then a surprise at pass `at`, odd arguments, and ordinary ones again."""

    def call(n=None, at=-1, k=None, w=None, last=None, aliased=False):
        k, w = k or rng.randint(1, 9), w or rng.choice([0.5, 1.75, -0.3])
        items = [*(rng.randint(-9, 40) for _ in range(rng.randint(4, 7))), last or 1]
        lists = (
            f"*[[{', '.join(map(str, items))}]] * 2" if aliased else f"[{', '.join(map(str, items))}], [4, 0, -3, 8]"
        )
        return f"({rng.randint(20, 40) if n is None else n}, {at}, {k}, {w}, {lists})"

    odd = [call(k=rng.choice(_ODD_INTS)), call(w=rng.choice(_ODD_FLOATS)), call(last=rng.choice(_ODD_INTS)), call(n=0)]
    others = rng.sample([call(aliased=True), rng.choice(odd)], size.odd_calls - 1)
    later = [call(n=40, at=rng.randint(25, 39)), *others]
    rng.shuffle(later)
    return (*(call() for _ in range(size.warm_calls)), *later, call())


class _Writer:
    def __init__(self, rng, size, themes, own=None):
        """`own` has templates of further kinds."""
        self.own = own or {}
        self.rng = rng
        self.size = size
        self.themes = themes
        self.loop_variables = []
        self.variables_made = 0

    def main_loop(self, *certain, templates=()):
        """The `certain` statements are among those of its body, and so is one from each of the `templates`."""
        header = self.rng.choice(["for i in range(n):"] * 3 + ["i = -1\nwhile i < n - 1:\n    i += 1"])
        while True:
            statements = [self.statement(depth=0, may_jump=False) for _ in range(self.rng.choice(self.size.statements))]
            for statement in (*certain, *(self.fill(template, 1, 1) for template in templates)):
                statements.insert(self.rng.randint(0, len(statements)), statement)
            if self.rng.random() < 0.8:
                surprise = "if i == at:\n" + textwrap.indent(self.pick("surprise"), "    ")
                statements.insert(self.rng.randint(0, len(statements)), surprise)
            # Unparsing drops the parentheses that are not needed.
            loop = ast.unparse(ast.parse(header + "\n" + textwrap.indent("\n".join(statements), "    ")))
            lines = loop.splitlines()
            if len(lines) in self.size.lines and max(map(len, lines)) <= _WIDEST_LINE:
                return loop

    def pick(self, kind):
        if kind in self.own:
            return self.rng.choice(self.own[kind])
        themed = [template for theme in self.themes for template in theme.get(kind, ())]
        return self.rng.choice(themed if themed and self.rng.random() < self.size.themed else CORE[kind])

    def statement(self, depth, may_jump):
        if may_jump and self.rng.random() < 0.12:
            return self.fill(f"if $bool:\n    {self.rng.choice(['break', 'continue'])}", depth, 1)
        compound = depth < self.size.deepest_block and self.rng.random() < 0.4 / (1 + depth)
        return self.fill(self.pick("compound" if compound else "statement"), depth, self.size.expression, may_jump)

    def block(self, depth, may_jump):
        return "\n".join(self.statement(depth + 1, may_jump) for _ in range(self.rng.choice([1, 1, 2])))

    def expression(self, kind, size):
        if kind in ("out", "risky"):  # they have few forms without holes
            return f"({self.fill(self.pick(kind), 0, 0)})"
        if kind == "int" and self.loop_variables and self.rng.random() < 0.3:
            return self.rng.choice(self.loop_variables)
        for _ in range(8):
            template = self.pick(kind)
            iterates = "$ints" in template or "$v" in template
            too_deep = iterates and len(self.loop_variables) >= _DEEPEST_LOOP
            if not too_deep and (size > 0 or "$" not in template):
                # These two only wrap an int, so they do not count towards the size.
                return f"({self.fill(template, 0, size if kind in ('small', 'divisor') else size - 1)})"
        return f"({(CORE | self.own)[kind][0]})"

    def fill(self, template, depth, size, may_jump=False):
        variable = None
        if "$v" in template:
            self.variables_made += 1
            variable = f"v{self.variables_made}"
        # A jump out of `finally` is a SyntaxWarning from 3.14.
        may_jump = may_jump and "finally" not in template

        def filled(hole):
            indent, kind = hole.groups()
            if kind == "v":
                return indent + variable
            if kind == "surprise":
                return textwrap.indent(self.pick(kind), indent)
            bound = variable is not None and _binds(template, hole)
            self.loop_variables += [variable] * bound
            if kind in ("body", "loop"):
                text = textwrap.indent(self.block(depth, may_jump or kind == "loop"), indent)
            else:
                text = indent + self.expression(kind, size)
            if bound:
                self.loop_variables.pop()
            return text

        text = _HOLE.sub(filled, template)
        # `:=` is not allowed everywhere in a comprehension, and means something else in a lambda.
        return text.replace("b := ", "") if variable and "\n" not in template else text


def _binds(template, hole):
    """Whether `$v` has a value at this hole: in a statement's loop, or in an expression outside its iterable."""
    if "\n" in template:
        return hole[2] == "loop"
    return hole[2] != "ints"
