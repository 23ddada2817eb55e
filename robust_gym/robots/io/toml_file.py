"""Our own file for a robot: a `Description`, as TOML."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from robust_gym.core.files import check_version, parse_toml
from robust_gym.robots.io.description import VERSION, Description
from robust_gym.robots.io.own_code import is_own_function
from robust_gym.robots.io.validation import check_size, merged, validated

PATHS = ("model", "policy", "modules", "task.motion", "observation.encoder.file")
_WIDTH = 100


def read_toml(path: Path, given: dict[str, object]) -> Description:
    """What is `given` takes the place of the file's own keys."""
    check_size(path)
    data = parse_toml(path.read_text(encoding="utf-8-sig"))
    check_version(data.pop("version", None), VERSION, "A robot's file")
    data.setdefault("modules", ".")
    for table, key in _paths_in(data):
        if isinstance(table[key], str):
            # Path's own raises a RuntimeError for a user who does not exist.
            name = os.path.expanduser(table[key].replace("\\", "/"))  # noqa: PTH111
            table[key] = (path.parent / name).resolve()
    description = validated(Description, merged(data, given))
    if any(map(is_own_function, [*description.observation.all_terms, description.task.kind])):
        return description
    return description.model_copy(update={"modules": None})


def _paths_in(data: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """The table and the key of each file's name that is there."""
    for *way, key in (dotted.split(".") for dotted in PATHS):
        table: Any = data
        for step in way:
            table = table.get(step) if isinstance(table, dict) else None
        if isinstance(table, dict) and key in table:
            yield table, key


def as_toml(description: Description, folder: Path) -> str:
    """The text of a file in `folder`. It leaves out what is as by default."""
    data = description.model_dump(exclude_defaults=True)
    for table, key in _paths_in(data):
        table[key] = _relative(table[key], folder)
    if data.get("modules") == ".":
        del data["modules"]
    lines = [f"version = {VERSION}"]
    lines += [_line(key, value) for key, value in data.items() if not isinstance(value, dict)]
    for name, table in data.items():
        if isinstance(table, dict):
            lines += ["", f"[{name}]", *(_line(key, value) for key, value in table.items())]
    return "\n".join(lines) + "\n"


def _relative(path: Path, folder: Path) -> str:
    path, folder = path.resolve(), folder.resolve()
    on_one_drive = path.anchor == folder.anchor
    return Path(os.path.relpath(path, folder) if on_one_drive else path).as_posix()


def _line(key: str, value: object) -> str:
    """A list that is too long for one line fills several."""
    line = f"{key} = {_inline(value)}"
    if len(line) <= _WIDTH or not isinstance(value, tuple):
        return line
    rows = ["   "]
    for item in map(_inline, value):
        if len(rows[-1]) + len(item) + 2 > _WIDTH:
            rows.append("   ")
        rows[-1] += f" {item},"
    return "\n".join([f"{key} = [", *rows, "]"])


def _inline(value: object) -> str:
    """tomli-w spells each key and value. Left to itself, it gives every number its own line."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, dict):
        keys = (tomli_w.dumps({key: 0}).removesuffix("0\n") for key in value)
        pairs = (key + _inline(item) for key, item in zip(keys, value.values(), strict=True))
        return f"{{ {', '.join(pairs)} }}"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")
