"""What an unfinished audit or comparison keeps on disk."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robust_gym.analysis.audit.budget import MOST_NOMINAL
from robust_gym.core.files import read_json, read_versioned, write_json
from robust_gym.evaluation.play import checkpoint
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.report import storage
from robust_gym.evaluation.simulator import Row, Trial


class Journal:
    """The rows of every batch of trials, in a folder beside the page.

    An audit's choices follow from its seed and its rows, so it resumes by asking for them again.
    Some of the episodes that it gets back are played again first, and must come out the same.
    """

    def __init__(self, page: Path) -> None:
        self._page = page
        self._folder = page.with_name(f"{page.name}.unfinished")
        self._header = self._folder / checkpoint.UNFINISHED / "settings.json"
        self._batches, self._replaces = self._folder / "batches", self._folder / "replaces.json"
        self._recalled: Counter[tuple[str, int]] = Counter()  # worlds, by player
        self._stride = 1
        self._written: list[Path] = []
        self.is_resumed = False

    def may_replace_the_page(self) -> bool:
        """Was the unfinished audit allowed to overwrite the page that is there?"""
        return self._replaces.exists() and read_json(self._replaces) == self._page_digest()

    def _page_digest(self) -> str | None:
        files = [path for path in (self._page, self._page.with_suffix(".json")) if path.exists()]
        return _digest(files[0].read_bytes()) if files else None

    def begin(self, evaluator: Evaluator, settings: dict[str, Any], overwrite: bool) -> None:
        self._evaluator = evaluator
        settings = storage.plain(settings | {"policies": sorted(p.name for p in evaluator.players)})
        stored = [] if overwrite else list(self._batches.glob("*.json"))
        if stored and self._header.exists():
            before = read_versioned(self._header, checkpoint.CHECKPOINT_FORMAT)
            if before["format_version"] < 3:  # the metric's name stood beside its direction
                before["settings"]["metric"] = before["settings"]["metric"][0]
                before["settings"]["scope"] = []  # only a robot has one
            before["settings"]["policies"].sort()  # their order does not matter
            checkpoint.check_settings(self._folder, before, settings)
            worlds = sum(len(read_json(path)) for path in stored)
            self._stride = max(1, worlds // (checkpoint.MOST_REPLAYED * len(evaluator.players)))
            self.is_resumed = True
            return
        self.discard()
        header = {"format_version": checkpoint.CHECKPOINT_FORMAT, "settings": settings}
        write_json(self._header, header)
        write_json(self._replaces, self._page_digest())

    def play(self, player: Player, trials: Sequence[Trial]) -> list[list[Row]]:
        path = self._path(player, trials)
        if not path.exists():
            if self.is_resumed and not self._recalled:
                self._check_ownership(player, trials)
            rows = self._evaluator.rows([player], trials)
            write_json(path, rows)
            self._written.append(path)
            return rows
        rows = read_json(path)
        first = -self._recalled[player[:2]] % self._stride
        self._recalled[player[:2]] += len(trials)
        stored = {index: rows[index][0] for index in range(first, len(trials), self._stride)}
        try:
            checkpoint.check_replay(self._folder, self._evaluator, player, trials, stored)
        except FileExistsError:
            for added in self._written:  # they would stop the audit's own policy from resuming
                added.unlink()
            raise
        self._evaluator.skip_progress(sum(trial.episodes for trial in trials))
        return rows

    def _path(self, player: Player, trials: Sequence[Trial]) -> Path:
        asked = json.dumps([[player[:2]], trials])
        return self._batches / f"{_digest(asked.encode())}.json"

    def _check_ownership(self, player: Player, first: Sequence[Trial]) -> None:
        """Under another budget, the same run began with another number of nominal episodes."""
        for episodes in range(1, MOST_NOMINAL + 1):
            trials = [trial._replace(episodes=episodes) for trial in first]
            if self._path(player, trials).exists():
                self.play(player, trials)
                return
        raise checkpoint.refusal(self._folder, "other settings, or from an earlier release")

    def discard(self) -> None:
        """Whatever else a user has put in the folder stays."""
        for folder in self._batches, self._header.parent:
            shutil.rmtree(folder, ignore_errors=True)
        self._replaces.unlink(missing_ok=True)
        if self._folder.is_dir() and not any(self._folder.iterdir()):
            self._folder.rmdir()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
