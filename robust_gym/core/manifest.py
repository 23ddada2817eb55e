"""A run folder's manifest: which files each kind of command wrote, and which run is unfinished."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robust_gym.core.files import read_versioned, write_json

MANIFEST, MANIFEST_FORMAT = ".written.json", 2


@dataclass
class Record:
    """The entry of one kind of command.

    Attributes:
        files: The checksum of each result, by its name. One that was edited is the user's.
        replaces: The checksums of the files that the unfinished run may replace.
        settings: Those of the unfinished run, if there is one.
        work: The name of its folder of work.
    """

    files: dict[str, str | None] = field(default_factory=dict)
    replaces: list[str | None] = field(default_factory=list)
    settings: dict[str, Any] | None = None
    work: str = "work"

    @property
    def is_old(self) -> bool:
        """Was the run left by a release that kept its work elsewhere?"""
        return self.work != Record.work


def read_manifest(path: Path) -> dict[str, Record]:
    """The records by kind. There are none in format 1, which is for the migration to read."""
    runs = read_versioned(path, MANIFEST_FORMAT).get("runs", {}) if path.exists() else {}
    try:
        return {kind: Record(**record) for kind, record in runs.items()}
    except (AttributeError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def write_manifest(path: Path, records: dict[str, Record]) -> Path | None:
    """Return the file, or None if there is nothing to record."""
    runs = {kind: vars(record) for kind, record in records.items() if record != Record()}
    if not runs:
        return None
    write_json(path, {"format_version": MANIFEST_FORMAT, "runs": runs})
    return path
