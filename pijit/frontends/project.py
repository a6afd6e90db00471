"""Reads `[tool.pijit]` from `pyproject.toml`, for the command line, `PIJIT_AUTO` and the pytest plugin."""

import os

from pijit import options
from pijit.platform.light_typing import Any, NamedTuple


class Project(NamedTuple):
    path: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


def _nearest_file(folder: str) -> str | None:
    path, parent = os.path.join(folder, "pyproject.toml"), os.path.dirname(folder)
    return path if os.path.isfile(path) else _nearest_file(parent) if parent != folder else None


def _may_have_table(data: bytes) -> bool:
    """Whether "pijit" may be a key, and not just a dependency. Importing `tomllib` is slow."""
    parts = data.translate(None, b"\0 \t\"'").split(b"pijit")
    return any(
        before.endswith(b".") or (after.startswith((b".", b"=")) and not after.startswith(b"=="))
        for before, after in zip(parts, parts[1:])  # noqa: RUF007
    )


def _read_table(path: str) -> dict[str, Any] | None:
    try:
        with open(path, "rb") as file:
            data = file.read()
        if not _may_have_table(data):  # other tools' mistakes are not ours to report
            return None
        import tomllib

        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {path} as TOML in UTF-8: {error}") from None
    table = tools.get("pijit") if isinstance(tools, dict) else None
    if not isinstance(table, dict | None):
        raise ValueError(f"tool.pijit in {path} must be a table, not {table!r}")
    return table


def _module_names(table: dict[str, Any], key: str, path: str) -> tuple[str, ...]:
    value = table.pop(key, [])
    if not isinstance(value, list) or not all(isinstance(name, str) and name for name in value):
        raise ValueError(f"{key} in {path} takes a list of module names, not {value!r}")
    return tuple(value)


def _apply_first(folders: tuple[str, ...]) -> Project:
    for path in filter(None, dict.fromkeys(_nearest_file(os.path.abspath(folder)) for folder in folders)):
        if (table := _read_table(path)) is None:
            continue
        project = Project(path, _module_names(table, "include", path), _module_names(table, "exclude", path))
        for key in table.keys() & {"cache_dir", "cache-dir"}:
            if isinstance(folder := table[key], str):  # TOML has no None, so "" stands for it
                table[key] = os.path.join(os.path.dirname(path), os.path.expanduser(folder)) if folder else None
        options.set_project(table, path)
        return project
    return Project()


def _named_in(variable: str) -> tuple[str, ...]:
    return tuple(os.environ.get(variable, "").replace(",", " ").split())


def load(*folders: str) -> Project:
    """Apply the settings of the first of these folders whose nearest `pyproject.toml` has any. Raises ValueError.

    The environment adds to its lists of modules.
    """
    path, include, exclude = _apply_first(folders)
    return Project(path, include + _named_in("PIJIT_INCLUDE"), exclude + _named_in("PIJIT_EXCLUDE"))
