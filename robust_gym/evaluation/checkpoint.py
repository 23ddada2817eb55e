"""What an unfinished sweep keeps on disk, so that it can resume."""

import json
import shutil
from pathlib import Path
from typing import Any

from robust_gym._files import PathLike, read_json, read_versioned, write_json
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.rollouts import Row
from robust_gym.evaluation.storage import refuse_to_overwrite

CHECKPOINT_FORMAT = 1


class Checkpoint:
    """The rows of each finished (run, world) cell, by index. With no folder, only in memory."""

    def __init__(self, output: PathLike | None, settings: dict[str, Any], overwrite: bool) -> None:
        self.rows: dict[int, list[Row]] = {}
        self._parts = None if output is None else Path(output) / "unfinished-sweep"
        if self._parts is None:
            return
        header = self._parts / "settings.json"
        if overwrite:
            shutil.rmtree(self._parts, ignore_errors=True)
        if header.exists():
            self._resume(header, json.loads(json.dumps(settings)))
        else:
            if not overwrite:
                refuse_to_overwrite(self._parts.parent)
            write_json(header, {"format_version": CHECKPOINT_FORMAT, "settings": settings})

    def _resume(self, header: Path, settings: dict[str, Any]) -> None:
        before = read_versioned(header, CHECKPOINT_FORMAT)["settings"]
        # Compared as text, because the order of the grid decides each cell's index.
        changed = [k for k in settings if json.dumps(before.get(k)) != json.dumps(settings[k])]
        parts = list(header.parent.glob("[0-9]*.json"))
        if changed and parts:
            raise FileExistsError(
                f"{header.parent.parent} holds an unfinished sweep with other {', '.join(changed)}"
                ". Choose another folder, or overwrite it."
            )
        write_json(header, {"format_version": CHECKPOINT_FORMAT, "settings": settings})
        self.rows = {int(part.stem): read_json(part) for part in parts}

    def add(self, index: int, rows: list[Row]) -> None:
        self.rows[index] = rows
        if self._parts:
            write_json(self._parts / f"{index}.json", rows)

    def finish(self, report: Report) -> None:
        if self._parts:
            report.save(self._parts.parent, overwrite=True)
            shutil.rmtree(self._parts)
