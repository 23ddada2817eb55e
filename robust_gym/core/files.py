"""Our files. An interrupted write leaves the old contents or the new, never a part."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block succeeds."""
    scratch = _scratch_beside(Path(path))
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_together(*paths: PathLike) -> Iterator[list[Path]]:
    """As `replacing`, with a scratch path for each. After any error, all the files are the old."""
    targets = [Path(path) for path in paths]
    scratches = [_scratch_beside(target) for target in targets]
    backups = {target: _scratch_beside(target) for target in targets if target.exists()}
    try:
        yield scratches
        for target, backup in backups.items():
            shutil.copy2(target, backup)
        _move_all(dict(zip(targets, scratches, strict=True)), backups)
    finally:
        for leftover in *scratches, *backups.values():
            leftover.unlink(missing_ok=True)


def _move_all(scratches: dict[Path, Path], backups: dict[Path, Path]) -> None:
    """Move each scratch file to its target, or undo the moves. Undoing needs no free space."""
    moved = []
    try:
        for target, scratch in scratches.items():
            scratch.replace(target)
            moved.append(target)
    except BaseException:
        for target in moved:
            if target in backups:
                backups.pop(target).replace(target)  # popped, so that it stays if this fails too
            else:
                target.unlink()
        raise


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.tmp{path.suffix}")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder, or refuse at once. A lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with _holding(folder / ".lock", folder):
        yield


@contextmanager
def claimed(path: PathLike, overwrite: bool) -> Iterator[None]:
    """Find out before any long work whether its file can be written, and keep other writers off."""
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give the name of a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".{path.name}.lock")
    with _holding(lock, path):
        try:
            if path.exists() and not overwrite:
                raise FileExistsError(f"{path} exists. Choose another name, or overwrite it.")
            yield
        finally:
            with suppress(PermissionError):  # on Windows, where filelock removes it
                lock.unlink(missing_ok=True)


@contextmanager
def _holding(lock_file: Path, target: Path) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except (filelock.Timeout, RuntimeError) as error:  # the second, if this very thread holds it
        message = f"Another run is writing {target}. Wait for it, or choose another place."
        raise BlockingIOError(message) from error
    try:
        yield
    finally:
        lock.release()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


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


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def check_version(version: object, newest: int, kind: str) -> None:
    """For the key `version` of a TOML file that users write. `kind` names such a file."""
    if type(version) is not int or version < 1:
        raise ValueError(f"{kind} starts with the line: version = {newest}")
    if version > newest:
        raise ValueError(
            f"It is in version {version}, and this robust-gym reads up to version {newest}. "
            "Upgrade robust-gym to open it."
        )
