"""Ranges as a TOML file, in which one may bring its own nominal value."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from robust_gym.core.checks import FINITE, Range
from robust_gym.core.files import PathLike, check_version, parse_toml

VERSION = 1
USUAL = "usual"
_FORMS = f'[low, high], {{ low = ..., high = ..., nominal = ... }} or "{USUAL}"'
_MOST_BYTES = 10_000_000


class Fitted(tuple[float, float]):
    """`(low, high)`, around a value that was measured. Analyses take that value as nominal.

    On a robot, a pattern that has such a range is one parameter, shared by the parts that fit it.
    """

    nominal: float

    def __new__(cls, low: float, high: float, nominal: float) -> Self:
        low = FINITE.check("low", low)
        high = Range(low).check("high", high)
        fitted = super().__new__(cls, (low, high))
        fitted.nominal = Range(low, high).check("nominal", nominal)
        return fitted

    def __reduce__(self) -> tuple[type[Self], tuple[float, float, float]]:
        return type(self), (self[0], self[1], self.nominal)

    def __repr__(self) -> str:
        return f"Fitted(low={self[0]!r}, high={self[1]!r}, nominal={self.nominal!r})"


def load_ranges(path: PathLike) -> dict[str, Sequence[float] | None]:
    """Read a ranges file, such as the `ranges.toml` of a calibration.

    Returns:
        `(low, high)` for each parameter or pattern, or None for its usual range. A range that
        has a nominal value in the file is a `Fitted`, which carries it.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(
            f"There is no ranges file {str(path)!r}. Give a TOML file, or the ranges themselves."
        )
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is past the limit of {_MOST_BYTES:,} bytes for a ranges file")
    try:
        return _read(parse_toml(path.read_text(encoding="utf-8-sig")))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"{path} is not TOML: {error}. A name that holds : or * needs quotes round it."
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read(data: dict[str, object]) -> dict[str, Sequence[float] | None]:
    check_version(data.pop("version", None), VERSION, "A ranges file")
    table = data.pop("ranges", None)
    if data:
        raise ValueError(f"{next(iter(data))!r} must come under the line: [ranges]")
    if not isinstance(table, dict) or not table:
        raise ValueError(f"it has no ranges. Under the line [ranges], give each name {_FORMS}.")
    return {name: _range(name, entry) for name, entry in table.items()}


def _range(name: str, entry: object) -> Sequence[float] | None:
    if entry == USUAL:
        return None
    ends, nominal = entry, None
    if isinstance(entry, dict) and entry.keys() - {"nominal"} == {"low", "high"}:
        ends, nominal = [entry["low"], entry["high"]], entry.get("nominal")
    if not (isinstance(ends, list) and len(ends) == 2 and all(end in FINITE for end in ends)):
        raise ValueError(f"{name!r} must be {_FORMS}, got {entry!r}")
    low, high = ends
    if low > high:
        raise ValueError(f"{name!r} must have its low end first, got {entry!r}")
    try:
        return (low, high) if nominal is None else Fitted(low, high, nominal)
    except ValueError as error:
        raise ValueError(f"for {name!r}, {error}") from None


def as_toml(
    ranges: Mapping[str, Sequence[float] | None], remarks: Mapping[str, str] | None = None
) -> str:
    """The text of a ranges file. Each remark is one line, which goes after that name's range."""
    import tomli_w

    lines = [f"version = {VERSION}", "", "[ranges]"]
    for name, ends in ranges.items():
        key = tomli_w.dumps({name: 0}).removesuffix("0\n")
        remark = f"  # {remarks[name]}" if remarks and name in remarks else ""
        lines.append(f"{key}{_entry(ends)}{remark}")
    return "\n".join(lines) + "\n"


def _entry(ends: Sequence[float] | None) -> str:
    if ends is None:
        return f'"{USUAL}"'
    low, high = map(float, ends)
    if isinstance(ends, Fitted):
        return f"{{ low = {low}, nominal = {ends.nominal}, high = {high} }}"
    return f"[{low}, {high}]"
