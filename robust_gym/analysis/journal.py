"""What an unfinished audit keeps on disk."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robust_gym._files import read_json, write_json
from robust_gym.evaluation.checkpoint import Checkpoint
from robust_gym.evaluation.episodes import TRACE, Row
from robust_gym.evaluation.evaluator import Evaluator
from robust_gym.evaluation.jobs import Trial
from robust_gym.evaluation.policies import Run


class Journal:
    """The rows of every batch of trials, in a folder beside the page.

    An audit's choices follow from its seed and its rows, so it resumes by asking for them again.
    """

    def __init__(self, page: Path) -> None:
        self._page = page
        self._folder = page.with_name(f"{page.name}.unfinished")
        self._batches, self._replaces = self._folder / "batches", self._folder / "replaces.json"

    def may_replace_the_page(self) -> bool:
        """Was the unfinished audit allowed to overwrite the page that is there?"""
        return self._replaces.exists() and read_json(self._replaces) == self._page_digest()

    def _page_digest(self) -> str | None:
        return _digest(self._page.read_bytes()) if self._page.exists() else None

    def begin(
        self, evaluator: Evaluator, first: Trial, settings: dict[str, Any], overwrite: bool
    ) -> list[list[Row]]:
        """Each run's rows in the first trial, which is a sweep, and so knows its own work."""
        self._evaluator = evaluator
        saved = Checkpoint(self._folder, evaluator, [first], settings, overwrite)
        if not saved.rows:
            shutil.rmtree(self._batches, ignore_errors=True)
            write_json(self._replaces, self._page_digest())
        evaluator.skip_progress(len(saved.rows) * first.episodes)
        for index, rows in evaluator.stream(evaluator.runs, [first], saved.rows, traced=True):
            saved.add(index, rows)
        return [
            [{key: row[key] for key in row if key != TRACE} for row in saved.rows[index]]
            for index in range(len(evaluator.runs))
        ]

    def play(self, runs: Sequence[Run], trials: Sequence[Trial]) -> list[list[Row]]:
        asked = json.dumps([[run[:2] for run in runs], trials])
        path = self._batches / f"{_digest(asked.encode())}.json"
        if path.exists():
            self._evaluator.skip_progress(len(runs) * sum(trial.episodes for trial in trials))
            return read_json(path)
        rows = self._evaluator.rows(runs, trials)
        write_json(path, rows)
        return rows

    def discard(self) -> None:
        shutil.rmtree(self._folder)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
