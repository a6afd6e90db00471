"""An explanation as HTML. The templates escape all that they are given; only Pygments' output passes as markup."""

import jinja2
import pygments
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from pijit.report import printable, text
from pijit.report.model import Function, Run

_LANGUAGES = {"LLVM IR": "llvm", "assembly": "gas", "bytecode": "text"}  # a graph reads well as Python
_MOST_STAGED = 20  # entries, the busiest; each adds hundreds of kilobytes
_MOST_HIGHLIGHTED = 30_000  # characters of a stage; highlighting makes them six times as many


def _highlighted(source: str, language: str) -> Markup:
    return Markup(pygments.highlight(source, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True)))


def _stage_text(stage: str, source: str) -> Markup:
    return escape(source) if len(source) > _MOST_HIGHLIGHTED else _highlighted(source, _LANGUAGES.get(stage, "python"))


def _source_lines(function: Function) -> list[Markup]:
    """Highlighted together, since a string may span lines."""
    return _highlighted("".join(line.text + "\n" for line in function.lines), "python").split("\n")


def render(
    template: str, headline: str, functions: list[Function], with_stages: bool, name: str = "", run: Run | None = None
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pijit.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    entries = sorted((entry for function in functions for entry in function.entries), key=lambda e: -e.instructions)
    staged = {id(entry) for entry in entries[:_MOST_STAGED] if with_stages}
    return environment.get_template(template).render(
        headline=headline,
        run=run,
        top=run and text.describe_run(printable(name), run),
        longest=max([text.own_seconds(line) for function in functions for line in function.lines] + [1e-3]),
        anchors={(function.file, line.number) for function in functions for line in function.lines},
        files={file: n for n, file in enumerate(dict.fromkeys(function.file for function in functions))},
        share_names=text.SHARE_NAMES,
        place=text.place,
        own_seconds=text.own_seconds,
        functions=functions,
        with_stages=with_stages,
        stages_of=lambda entry: entry.stages() if id(entry) in staged else {},
        source_lines=_source_lines,
        stage_text=_stage_text,
        describe_entry=text.describe_entry,
        describe_note=text.describe_note,
    )
