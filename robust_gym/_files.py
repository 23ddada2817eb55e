"""Our files. An interrupted write leaves the old contents or the new, never a part."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.tmp{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: PathLike, data: Any) -> None:
    write_text(path, json.dumps(data, indent=1) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read a JSON file that carries a `format_version`, refusing one from a later release."""
    data = read_json(path)
    if not isinstance(data, dict) or not isinstance(data.get("format_version"), int):
        raise ValueError(f"{path} has no format_version, so robust-gym did not write it")
    if data["format_version"] > newest:
        raise ValueError(
            f"{path} is in format {data['format_version']}, and this robust-gym reads up to "
            f"format {newest}. Upgrade robust-gym to open it."
        )
    return data
