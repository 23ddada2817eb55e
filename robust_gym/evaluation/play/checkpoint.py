"""What an unfinished sweep keeps on disk, and how it knows its own work when it resumes."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import joblib

from robust_gym.core.files import read_json, read_versioned, write_json
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.report import storage
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.simulator import Row, Trial

CHECKPOINT_FORMAT = 3
UNFINISHED = "unfinished-sweep"
MOST_REPLAYED = 64  # episodes of each policy
Item = TypeVar("Item")


class Checkpoint:
    """The rows of each finished trial of each player, by index. The caller holds the lock."""

    def __init__(
        self,
        folder: Path,
        evaluator: Evaluator,
        trials: Sequence[Trial],
        settings: dict[str, Any],
        overwrite: bool,
    ) -> None:
        self._folder, self._parts = folder, folder / UNFINISHED
        self._evaluator, self._trials = evaluator, trials
        self.rows: dict[int, list[Row]] = {}
        names = [player.name for player in evaluator.players]
        self.settings = storage.plain(settings | {"policies": names})
        report = folder / storage.HEADER
        self._header = {
            "format_version": CHECKPOINT_FORMAT,
            "settings": self.settings,
            "worlds": joblib.hash(json.dumps([trial.params for trial in trials])),
            "replaces": joblib.hash(report.read_bytes()) if report.exists() else None,
        }
        path = self._parts / "settings.json"
        if path.exists() and not overwrite:
            self._resume(read_versioned(path, CHECKPOINT_FORMAT))
        elif not overwrite:
            storage.refuse_to_overwrite(folder)
        if not self.rows:  # or it goes on describing the rows that it holds
            shutil.rmtree(self._parts, ignore_errors=True)  # any parts there are another sweep's
            write_json(path, self._header)

    def _resume(self, before: dict[str, Any]) -> None:
        if before.get("replaces", self._header["replaces"]) != self._header["replaces"]:
            storage.refuse_to_overwrite(self._folder)
        self.rows = {int(part.stem): read_json(part) for part in self._parts.glob("[0-9]*.json")}
        if not self.rows:
            return
        check_settings(self._folder, before, self.settings)
        if before.get("worlds", self._header["worlds"]) != self._header["worlds"]:
            raise refusal(self._folder, "other worlds")
        count = len(self._trials)
        for place, player in enumerate(self._evaluator.players):
            finished = [index for index in range(count) if place * count + index in self.rows]
            stored = {index: self.rows[place * count + index][0] for index in spread(finished)}
            check_replay(self._folder, self._evaluator, player, self._trials, stored)

    def add(self, index: int, rows: list[Row]) -> None:
        self.rows[index] = rows
        write_json(self._parts / f"{index}.json", rows)

    def finish(self, report: Report) -> None:
        storage.save(self._folder, report.episodes, report.settings, report.versions)
        shutil.rmtree(self._parts)


def check_settings(folder: Path, header: dict[str, Any], settings: dict[str, Any]) -> None:
    before = header["settings"]
    if header["format_version"] < 3:  # each name stood beside a digest
        before = before | {"policies": [name for name, _ in before["policies"]]}
    # Compared as text, because the order of the grid decides each trial's index.
    changed = [key for key in settings if json.dumps(before.get(key)) != json.dumps(settings[key])]
    if changed:
        raise refusal(folder, f"other {', '.join(changed)}")


def spread(items: Sequence[Item]) -> list[Item]:
    """All of them, or as many as are replayed, evenly from the first to the last."""
    if len(items) <= MOST_REPLAYED:
        return list(items)
    return [items[i * (len(items) - 1) // (MOST_REPLAYED - 1)] for i in range(MOST_REPLAYED)]


def check_replay(
    folder: Path,
    evaluator: Evaluator,
    player: Player,
    trials: Sequence[Trial],
    stored: Mapping[int, Row],
) -> None:
    """Play the first episode of these trials again, and refuse if one differs from its row."""
    for index, row in evaluator.first_rows(player, trials, list(stored)).items():
        again = {key: row.get(key) for key in stored[index]}  # older formats kept less
        if json.dumps(again) != json.dumps(stored[index]):
            raise refusal(
                folder,
                f"other policies or another env: a stored episode of {player.name!r} now plays "
                "otherwise",
            )


def refusal(folder: Path, what: str) -> FileExistsError:
    return FileExistsError(
        f"{folder} holds an unfinished run with {what}. Choose another place, or overwrite it."
    )
