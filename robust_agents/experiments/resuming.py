"""Deciding which stored runs to use again, and refusing those whose env has changed."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from robust_agents.experiments.building import env_factory
from robust_agents.experiments.folder import DamagedError, Folder
from robust_agents.experiments.local import Jobs
from robust_agents.experiments.replaying import Stored
from robust_agents.experiments.runs import Run
from robust_agents.experiments.traces import Trace, same_trace, take_trace
from robust_agents.experiments.worker import Job, JobResult
from robust_gym.evaluation.report.report import Report

MOST_NAMED = 3
RETRAIN = "To train the experiment again, pass --overwrite (in Python, overwrite=True)."


class Review:
    """Reads every stored run before anything trains. It changes no file until it is accepted.

    Attributes:
        finished: The reports that need no more work, by the key of their run.
    """

    def __init__(self, folder: Folder, runs: Iterable[Run]) -> None:
        self.finished: dict[str, Report] = {}
        self._folder = folder
        self._notes: list[str] = []
        self._traces: dict[str, Trace | None] = {}
        self._replays: dict[str, tuple[Run, Stored]] = {}
        self._damaged: list[Run] = []
        self._unrepeatable: list[Run] = []
        self._unchecked: list[Run] = []
        self._earlier_defaults: list[Run] = []
        self._format_1: list[tuple[Run, dict[str, Any]]] = []
        for run in filter(folder.is_begun, runs):
            self._read(run)

    def _read(self, run: Run) -> None:
        report = self._usable_report(run)
        try:
            has_model = self._folder.model(run) is not None
        except DamagedError as error:
            self._train_again(run, str(error))
            return
        record = self._record(run)
        is_traced, trace = "trace" in record, self._trace(run)
        if is_traced and not same_trace(record["trace"], trace):
            raise self._changed(run, "Its env answers the same seeds and actions differently.")
        if not (has_model or (report is not None and is_traced and trace)):
            self._train_again(run, f"{self._folder.of(run)} has lost its model")
            return
        if record and "format_version" not in record:
            self._format_1.append((run, record))
        first_updates = record.get("first_updates")
        if record and record.get("model_format", 3) < run.defaults_since:
            self._earlier_defaults.append(run)
            first_updates = None  # which today's defaults would not repeat
        if report is None:
            if not is_traced and not (trace and self._replay_an_earlier_sweep(run)):
                self._unchecked.append(run)
        elif trace is None:
            self._unrepeatable.append(run)
        else:
            self.finished[run.key] = report
        stored = Stored(report if has_model else None, first_updates)
        if trace and (stored.report is not None or stored.first_updates):
            self._replays[run.key] = run, stored

    def _train_again(self, run: Run, reason: str) -> None:
        self._notes.append(f"Training {run} again. {reason}")
        self._damaged.append(run)

    def _usable_report(self, run: Run) -> Report | None:
        try:
            return self._folder.report(run)
        except DamagedError as error:
            self._notes.append(f"Sweeping {run} again, because its report is damaged. {error}")
            return None

    def _record(self, run: Run) -> dict[str, Any]:
        try:
            return self._folder.record(run)
        except DamagedError as error:
            self._notes.append(f"{error}, so {run} is checked by its scores alone.")
            return {}

    def _trace(self, run: Run) -> Trace | None:
        """Today's. Runs that train in the same worlds share one."""
        training = run.training
        key = json.dumps(
            [training.env, training.params, training.randomize, training.randomize_log]
        )
        if key not in self._traces:
            self._traces[key] = take_trace(training, run.make_env)
        return self._traces[key]

    def _replay_an_earlier_sweep(self, run: Run) -> bool:
        """Is there one? It is all that a run with no trace and a new sweep can be checked by."""
        for sweep in self._folder.last_sweeps():
            make = env_factory(run.training.env, run.training.params, sweep.max_episode_steps)
            earlier = run._replace(sweep=sweep, make_swept_env=make)
            with suppress(DamagedError):
                if report := self._folder.report(earlier):
                    self._replays[earlier.key] = earlier, Stored(report, None)
                    return True
        return False

    def replay(self, start: Callable[[Jobs], Iterator[JobResult]]) -> None:
        """Play stored episodes again where `start` runs its jobs, and refuse if any differs."""
        jobs: Jobs = {key: partial(self._job, *pair) for key, pair in self._replays.items()}
        errors = {outcome.key: outcome.error for outcome in start(jobs) if outcome.error}
        for key, (run, _) in self._replays.items():
            if key in errors:
                raise self._changed(run, errors[key].strip().splitlines()[-1])

    def _job(self, run: Run, stored: Stored) -> Job:
        return Job(run, self._folder.model(run), stored)

    def _changed(self, run: Run, evidence: str) -> ValueError:
        return ValueError(
            f"The env or the agent has changed since {run} was saved in {self._folder.path}. "
            f"{evidence} The files are kept as they are. Undo the change, or choose another "
            f"folder. {RETRAIN}"
        )

    def accept(self) -> None:
        """Warn of all that was found. Of a run in format 1 only once, for it is then migrated."""
        for note in self._notes:
            _warn(note)
        if self._unrepeatable:
            _warn(
                f"Sweeping {_named(self._unrepeatable)} again. The env does not repeat an episode "
                "when it is given the same seed, so the stored scores cannot be checked. If the "
                f"env has changed, the models are still those of the old one. {RETRAIN}"
            )
        if self._unchecked:
            _warn(
                "Nothing is stored that could show whether the env has changed since these were "
                f"trained: {_named(self._unchecked)}. They are scored in today's env. {RETRAIN}"
            )
        if without := [run for run, _ in self._format_1 if run.keeps_best]:
            _warn(
                f"{self._folder.path} holds runs that were trained without keep_best, which is now "
                f"the default, so each holds its last policy: {_named(without)}. {RETRAIN}"
            )
        if self._earlier_defaults:
            _warn(
                f"{self._folder.path} holds runs that were trained with an earlier release's "
                f"defaults, which the changelog gives: {_named(self._earlier_defaults)}. {RETRAIN}"
            )
        for run in self._damaged:
            self._folder.outdate(run)
        for run, record in self._format_1:
            self._folder.write_record(run, record | {"keep_best": False, "check_steps": 0})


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
