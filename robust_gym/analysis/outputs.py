"""The files of an audit or a comparison: its page, JSON and summary, and its episodes so far."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robust_gym.analysis.audit.budget import MOST_NOMINAL
from robust_gym.analysis.study import Setup
from robust_gym.core.files import PathLike, read_json, write_json, write_text
from robust_gym.core.run_folder import RunFolder, run_beside
from robust_gym.evaluation.play.evaluator import MOST_REPLAYED
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.simulator import Row, Trial


class Outputs:
    """They are claimed before any episode, and replaced together or not at all."""

    def __init__(self, page: PathLike | None, summary: PathLike | None, overwrite: bool) -> None:
        self.has_page, self._overwrite = page is not None, overwrite
        self._files: dict[str, Path] = {}
        if page is not None:
            if Path(page).suffix.lower() not in (".html", ".htm"):
                raise ValueError(f"output must name an .html file, got {str(page)!r}")
            self._files = {"page": Path(page), "data": Path(page).with_suffix(".json")}
        if summary is not None:
            self._files["summary"] = Path(summary)
        self._journal: Journal | None = None

    @contextmanager
    def resuming(self, setup: Setup) -> Iterator[Setup]:
        """Yields a setup that keeps what it plays beside the page, until the block has ended."""
        if not self._files:
            yield setup
            return
        with run_beside(*self._files.values(), overwrite=self._overwrite) as self._folder:
            if self.has_page:
                self._journal = Journal(self._folder, setup)
                setup = setup._replace(play=self._journal.play)
            yield setup

    @contextmanager
    def unless_refused(self) -> Iterator[None]:
        """Leave nothing behind if the block refuses, since the same call would be refused again."""
        try:
            yield
        except ValueError:
            if self._journal:
                self._journal.take_back()
            raise

    def write(self, page: str, data: dict[str, Any], summary: str) -> None:
        texts = {"page": page, "data": json.dumps(data, indent=1) + "\n", "summary": summary}
        for role, path in self._files.items():
            write_text(self._folder.drafts / path.name, texts[role])


class Journal:
    """The rows of every batch of trials that was played.

    An audit's choices follow from its seed and its rows, so it resumes by asking for them again.
    Some of the episodes that it gets back are played again first, and must come out the same.
    """

    def __init__(self, folder: RunFolder, setup: Setup) -> None:
        self._folder, self._evaluator = folder, setup.evaluator
        names = sorted(player.name for player in setup.evaluator.players)
        self._is_resumed = folder.resume(setup.settings() | {"policies": names})
        worlds = sum(len(read_json(path)) for path in folder.work.glob("[!.]*.json"))
        self._stride = max(1, worlds // (MOST_REPLAYED * len(names)))
        self._recalled: Counter[tuple[str, int]] = Counter()  # worlds, by player
        self._written: list[Path] = []

    def play(self, player: Player, trials: Sequence[Trial]) -> list[list[Row]]:
        path = self._path(player, trials)
        if not path.exists():
            if self._is_resumed and not self._recalled:
                self._check_ownership(player, trials)
            rows = self._evaluator.rows(player, trials)
            write_json(path, rows)
            self._written.append(path)
            return rows
        rows = read_json(path)
        first = -self._recalled[player[:2]] % self._stride
        self._recalled[player[:2]] += len(trials)
        stored = {index: rows[index][0] for index in range(first, len(trials), self._stride)}
        try:
            self._evaluator.check_replay(self._folder, player, trials, stored)
        except FileExistsError:
            self.take_back()  # or the audit's own policy could not resume
            raise
        self._evaluator.skip_progress(sum(trial.episodes for trial in trials))
        return rows

    def take_back(self) -> None:
        """Remove the batches that this call has added."""
        while self._written:
            self._written.pop().unlink()

    def _path(self, player: Player, trials: Sequence[Trial]) -> Path:
        asked = json.dumps([[player[:2]], trials])
        return self._folder.work / f"{hashlib.sha256(asked.encode()).hexdigest()[:24]}.json"

    def _check_ownership(self, player: Player, first: Sequence[Trial]) -> None:
        """Under another budget, the same run began with another number of nominal episodes."""
        for episodes in range(1, MOST_NOMINAL + 1):
            trials = [trial._replace(episodes=episodes) for trial in first]
            if self._path(player, trials).exists():
                self.play(player, trials)
                return
        raise self._folder.refusal("other settings")
