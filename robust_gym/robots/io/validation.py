"""Turning a file's keys and values into a typed record, or into one line on what is wrong."""

import re
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from robust_gym.core.checks import MissingArgumentError, check_choice

Validated = TypeVar("Validated", bound=BaseModel)
_IN_OUR_WORDS = {"a valid tuple": "a list", "a valid dictionary": "a table", "a valid ": "a "}
_OF_A_CAMERA = re.compile("camera|image|depth|rgb|pixel|lidar|point_?cloud", re.IGNORECASE)
MOST_BYTES = 250_000  # of a config; a humanoid's has 5,000
_HEAD, _TAIL = 2000, 500  # the letters that are kept of a message, which may quote any file


def check_size(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"It is past the limit of {MOST_BYTES:,} bytes for a config")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name before any `ValueError` about it, and keep that message short."""
    try:
        yield
    except ValueError as error:
        message = error.cause if isinstance(error, MissingArgumentError) else str(error)
        if len(message) > _HEAD + _TAIL:
            message = f"{message[:_HEAD]} ... {message[-_TAIL:]}"
        if isinstance(error, MissingArgumentError):
            raise MissingArgumentError(f"{path}: {message}", error.advice) from error
        raise ValueError(f"{path}: {message}") from error


def refuse_a_camera(term: str) -> None:
    """For a term that we do not know. No near spelling would help its owner."""
    if _OF_A_CAMERA.search(term):
        raise ValueError(f"The term {term!r} needs a camera or a lidar, which we do not simulate")


def merged(keys: dict[str, object], given: dict[str, object]) -> dict[str, object]:
    """What is `given` takes the place of `keys`, and a table of it only of the keys that it has."""
    found = keys | given
    for key, table in given.items():
        own = keys.get(key)
        if isinstance(table, dict) and isinstance(own, dict):
            found[key] = own | table
    return found


def validated(kind: type[Validated], data: object, within: str = "") -> Validated:
    """`within` is the key that holds `data`, if it is only a part of its file."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problems = error.errors()
    problem = max(problems, key=_weight)
    keys = [*filter(None, [within]), *_keys(data, problem)]
    if problem["type"] == "extra_forbidden":
        place, way = f"{_dotted(keys[:-1])} key".strip(), problem["loc"][:-1]
        kin = (each["loc"] for each in problems if each["type"] == "extra_forbidden")
        unknown = [repr(loc[-1]) for loc in kin if loc[:-1] == way]
        if len(unknown) > 1:
            valid = ", ".join(_valid_keys(kind, way))
            raise ValueError(f"Unknown {place}s {', '.join(unknown)}. Valid: {valid}.")
        check_choice(place, keys[-1], _valid_keys(kind, way))
    if problem["type"] == "missing" and isinstance(problem["loc"][-1], str):
        raise ValueError(f"The key {_dotted([*keys, problem['loc'][-1]])} is missing")
    raise ValueError(f"{_dotted(keys) or 'It'} {_rule(problem)}, got {_short(problem['input'])}")


def _weight(problem: ErrorDetails) -> tuple[bool, bool, int]:
    """A misspelt key explains a missing one. Of a value's forms, the one that got furthest."""
    kind = problem["type"]
    return kind == "extra_forbidden", not kind.endswith("_type"), len(problem["loc"])


def _keys(data: object, problem: ErrorDetails) -> list[str | int]:
    """The way to the problem, without the names that pydantic gives to the forms of a value."""
    keys: list[str | int] = []
    for key in problem["loc"]:
        items = dict(enumerate(data)) if isinstance(data, list | tuple) else data
        if isinstance(items, dict) and key in items:
            data = items[key]
            keys.append(key)
    return keys


def _dotted(keys: Sequence[str | int]) -> str:
    parts = (f".{key}" if isinstance(key, str) else f"[{key}]" for key in keys)
    return "".join(parts).removeprefix(".")


def _valid_keys(kind: type[BaseModel], way: Sequence[str | int]) -> list[str]:
    for key in way:
        if key in kind.model_fields:
            annotation = kind.model_fields[str(key)].annotation
            forms = (annotation, *get_args(annotation))
            kind = next(f for f in forms if isinstance(f, type) and issubclass(f, BaseModel))
    return list(kind.model_fields)


def _rule(problem: ErrorDetails) -> str:
    if problem["type"] in ("missing", "too_short", "too_long"):
        return f"has too {'many' if problem['type'] == 'too_long' else 'few'} items"
    if problem["type"] == "model_type":
        return "must be a table"
    if problem["type"] == "path_type":
        return "must be the name of a file"
    rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    for theirs, ours in _IN_OUR_WORDS.items():
        rule = rule.replace(theirs, ours)
    return rule


def _short(value: object) -> str:
    shortener = reprlib.Repr()
    shortener.maxlevel = 2
    return shortener.repr(value)
