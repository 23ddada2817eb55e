"""Reading and writing files. An interrupted write leaves the old contents or the new."""

import hashlib
import json
import os
import re
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]
MOST_KEY_PARTS = 32
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{MOST_KEY_PARTS}}}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.tmp{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, output: Path) -> Iterator[None]:
    """Be the only writer of a folder, or refuse at once. A lock ends with its process.

    A folder that was made for it goes again if it stays empty. `output` is for the message.
    """
    import filelock

    path = folder / ".lock"
    is_ours = folder != output or not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=0)
    except (filelock.Timeout, RuntimeError) as error:  # the second, if this very thread holds it
        message = f"Another run is writing {output}. Wait for it, or write elsewhere."
        raise BlockingIOError(message) from error
    try:
        yield
    finally:
        with suppress(PermissionError):  # on Windows, where filelock removes it
            path.unlink(missing_ok=True)
        lock.release()
        if is_ours:
            with suppress(OSError):
                folder.rmdir()


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: PathLike, data: object) -> None:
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


def checksum(path: Path) -> str | None:
    """The file's SHA-256, or None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def parse_toml(text: str) -> dict[str, Any]:
    """As `tomllib.loads`, but absurd nesting is a `ValueError`.

    tomllib recurses into lists, and its memory grows as the square of a dotted key's length.
    """
    if _DEEP_KEY.search(text):
        raise ValueError(f"It has a dotted key that is past the limit of {MOST_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("Its lists or tables are nested too deeply") from None


def check_version(version: object, newest: int, kind: str) -> None:
    """For the key `version` of a TOML file that users write. `kind` names such a file."""
    if type(version) is not int or version < 1:
        raise ValueError(f"{kind} starts with the line: version = {newest}")
    if version > newest:
        raise ValueError(
            f"It is in version {version}, and this robust-gym reads up to version {newest}. "
            "Upgrade robust-gym to open it."
        )
