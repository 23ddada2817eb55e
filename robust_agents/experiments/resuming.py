"""Deciding which stored runs to use again, and saying what is doubtful about them."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from robust_agents.experiments.folder import DamagedError, Folder
from robust_agents.experiments.runs import Run
from robust_gym.evaluation.report import Report

MOST_NAMED = 3
RETRAIN = "To train the experiment again, pass --overwrite (in Python, overwrite=True)."


class Review:
    """Reads every stored run before anything trains. Only damage makes it redo one.

    Attributes:
        finished: The reports that need no more work, by the key of their run.
        other_code: The runs that are kept though their env or agent has changed.
    """

    def __init__(self, folder: Folder, runs: Iterable[Run]) -> None:
        self.finished: dict[str, Report] = {}
        self.other_code: list[str] = []
        self._folder = folder
        self._notes: list[str] = []
        self._changed: defaultdict[str, list[Run]] = defaultdict(list)
        self._format_1: list[tuple[Run, dict[str, Any]]] = []
        for run in filter(folder.is_begun, runs):
            self._read(run)

    def _read(self, run: Run) -> None:
        report = self._usable_report(run)
        try:
            if self._folder.model(run) is None and report is None:
                raise DamagedError(f"{self._folder.of(run)} has lost its model")
        except DamagedError as error:
            self._notes.append(f"Training {run} again. {error}")
            self._folder.outdate(run)
            return
        if report is not None:
            self.finished[run.key] = report
        trained_with = self._record(run).get("origin")
        swept_with = report.settings.get("origin") if report else None
        changes = [*run.origin.changes_since(trained_with), *run.origin.changes_since(swept_with)]
        if changes:
            self._changed[" and ".join(dict.fromkeys(changes))].append(run)
            self.other_code.append(str(run))

    def _usable_report(self, run: Run) -> Report | None:
        try:
            return self._folder.report(run)
        except DamagedError as error:
            self._notes.append(f"Sweeping {run} again, because its report is damaged. {error}")
            return None

    def _record(self, run: Run) -> dict[str, Any]:
        try:
            record = self._folder.record(run)
        except DamagedError as error:
            self._notes.append(f"{error}, so {run} is kept with no check of its code. {RETRAIN}")
            return {}
        if "format_version" not in record:
            self._format_1.append((run, record))
        return record

    def tell(self) -> None:
        """Warn of all that was found. Of a run in format 1 only once, for it is then migrated."""
        for note in self._notes:
            _warn(note)
        for change, runs in self._changed.items():
            _warn(
                f"{self._folder.path} holds runs that were trained or swept with {change}: "
                f"{_named(runs)}. They are used as they are. {RETRAIN}"
            )
        if self._format_1:
            _warn(self._of_format_1([run for run, _ in self._format_1]))
        for run, record in self._format_1:
            added = {"keep_best": False, "check_steps": 0, "origin": None}
            self._folder.write_record(run, record | added)

    def _of_format_1(self, runs: list[Run]) -> str:
        message = (
            f"{self._folder.path} holds runs in format 1, which cannot tell whether your env or "
            "agent has changed. They resume, with the scores that an earlier release gave them."
        )
        if without := [run for run in runs if run.keeps_best]:
            message += (
                f" These were trained without keep_best, which is now the default, so each holds "
                f"its last policy and not its best: {_named(without)}."
            )
        return f"{message} {RETRAIN}"


def warn_of_mixed_training(folder: Folder, runs: Iterable[Run]) -> None:
    """Seeds that were added to a format 1 policy train otherwise than its first ones did."""
    kinds: defaultdict[str, set[bool]] = defaultdict(set)
    for run in runs:
        try:
            kinds[run.columns["policy"]].add(bool(folder.record(run).get("keep_best")))
        except DamagedError:
            continue  # the review has said so
    if mixed := [policy for policy, found in kinds.items() if len(found) > 1]:
        _warn(f"{_named(mixed)}: some seeds were trained with keep_best, some without. {RETRAIN}")


def _named(things: list[Run] | list[str]) -> str:
    names = "; ".join(map(str, things[:MOST_NAMED]))
    return names if len(things) <= MOST_NAMED else f"{names} and {len(things) - MOST_NAMED} more"


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)  # at the caller of run_experiment
