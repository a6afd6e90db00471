"""The manual's table of options is the declaration's."""

from pathlib import Path

from pijit.options import GROUPS

ROOT = Path(__file__).parent.parent
OPTIONS_PAGE = ROOT / "docs" / "options.md"
MARK = "<!-- The tables are written from pijit/options.py by `python -m tests.test_docs`. -->\n"


def table_of_options():
    described = {"cache_dir": "`~/.cache/pijit` [on Linux](platforms.md#what-differs)", "limit_graph_size": "256 MiB"}
    lines = []
    for title, group in GROUPS.items():
        lines += ["", f"## {title}", "", "| Option | Default | Meaning |", "|---|---|---|"]
        for name, option in group.items():
            names = ", ".join(f"`{spelling}`" for spelling in (name, option.alias) if spelling)
            lines.append(f"| {names} | {described.get(name, f'`{option.default!r}`')} | {option.meaning} |")
    return "\n".join(lines) + "\n"


def test_the_table_of_options_is_current():
    assert OPTIONS_PAGE.read_text().endswith(MARK + table_of_options()), "run python -m tests.test_docs"


if __name__ == "__main__":
    OPTIONS_PAGE.write_text(OPTIONS_PAGE.read_text().partition(MARK)[0] + MARK + table_of_options())
