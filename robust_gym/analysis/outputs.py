"""The files of an audit or a comparison: its page, JSON and summary, and its episodes so far."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robust_gym.analysis.study import Setup
from robust_gym.core import migration
from robust_gym.core.files import PathLike, write_text
from robust_gym.core.run_folder import RunFolder, run_beside
from robust_gym.evaluation.play.evaluator import spread
from robust_gym.evaluation.play.players import RANDOM_RUN, Player
from robust_gym.evaluation.report.batches import Batch, read_batches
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
                self._refuse_a_fixed_budgets_work()
                self._journal = Journal(self._folder, setup)
                setup = setup._replace(play=self._journal.play)
            yield setup

    @property
    def nominal_episodes(self) -> int:
        """From how many the run that this one resumes derived its threshold; or 0."""
        return self._journal.nominal_episodes if self._journal else 0

    def _refuse_a_fixed_budgets_work(self) -> None:
        home = self._folder.home
        if not self._overwrite and migration.unlabelled_trials(home):
            raise FileExistsError(
                f"{home} holds an unfinished run of an earlier release, which chose its episodes "
                f"by another method, so it cannot resume. Report.load({str(home)!r}) opens those "
                "episodes. Write elsewhere, or overwrite it."
            )

    @contextmanager
    def unless_refused(self) -> Iterator[None]:
        """Leave nothing behind if the block refuses, since the same call would be refused again."""
        try:
            yield
        except ValueError:
            if self._journal:
                self._journal.take_back()
            raise

    def write(self, page: str, data: dict[str, Any], summary: str, may_go_on: bool) -> None:
        """If it `may_go_on`, its episodes stay for a run with a larger cap."""
        texts = {"page": page, "data": json.dumps(data, indent=1) + "\n", "summary": summary}
        for role, path in self._files.items():
            write_text(self._folder.drafts / path.name, texts[role])
            self._folder.keeps_work = may_go_on and self.has_page


class Journal:
    """The rows of every trial that was played.

    An audit's choices follow from its seed and its rows, so it resumes by asking for them again.
    Some of the stored episodes are played again first, and must come out the same.
    """

    def __init__(self, folder: RunFolder, setup: Setup) -> None:
        self._folder, self._evaluator = folder, setup.evaluator
        players = setup.evaluator.players
        folder.resume(setup.settings() | {"policies": sorted(player.name for player in players)})
        batches = read_batches(folder.work)
        for player in players:
            self._check(player, [batch for batch in batches if batch[:2] == player[:2]])
        self._known = {
            _key(*batch[:2], batch.trials[index]): rows
            for batch in batches
            for index, rows in batch.rows.items()
        }
        random = (batch.trials[0].episodes for batch in batches if batch.run == RANDOM_RUN)
        self.nominal_episodes = next(random, 0)
        self._earlier, self._written = len(batches), list[Path]()

    def _check(self, player: Player, batches: Sequence[Batch]) -> None:
        places = [(number, index) for number, batch in enumerate(batches) for index in batch.rows]
        stored: dict[int, dict[int, Row]] = {}
        for number, index in (places[each] for each in spread(range(len(places)))):
            stored.setdefault(number, {})[index] = batches[number].rows[index][0]
        for number, rows in stored.items():
            self._evaluator.check_replay(self._folder, player, batches[number].trials, rows)

    def play(self, player: Player, trials: Sequence[Trial]) -> list[list[Row]]:
        keys = [_key(*player[:2], trial) for trial in trials] if self._known else []
        rows = {index: self._known.pop(key) for index, key in enumerate(keys) if key in self._known}
        batch = Batch(*player[:2], list(trials), rows={})
        try:
            if len(rows) < len(trials):
                batch.rows.update(self._evaluator.stream([player], trials, done=rows))
        finally:
            if batch.rows:
                number = self._earlier + len(self._written)
                self._written.append(batch.write(self._folder.work, number))
        rows |= batch.rows
        return [rows[index] for index in range(len(trials))]

    def take_back(self) -> None:
        """Remove the batches that this call has added."""
        while self._written:
            self._written.pop().unlink()


def _key(policy: str, run: int, trial: Trial) -> str:
    return json.dumps([policy, run, trial])
