"""Deciding which stored runs to use again, and refusing those whose env has changed."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from robust_agents.experiments.building import env_factory
from robust_agents.experiments.folder import DamagedError, Folder
from robust_agents.experiments.replaying import Stored, Trace, same_trace, take_trace
from robust_agents.experiments.runs import Run
from robust_agents.experiments.workers import Job, JobResult, Jobs
from robust_gym.evaluation.report.report import Report

MOST_NAMED = 3
RETRAIN = "To train the experiment again, pass --overwrite (in Python, overwrite=True)."
UNREPEATABLE = (
    "Sweeping {} again. The env does not repeat an episode when it is given the same seed, so the "
    "stored scores cannot be checked. If the env has changed, the models are still those of the "
    "old one."
)
UNCHECKED = (
    "Nothing is stored that could show whether the env has changed since these were trained: {}. "
    "They are scored in today's env."
)
EARLIER_DEFAULTS = (
    "These were trained with an earlier release's defaults, which the changelog gives: {}."
)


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
        self._doubts: defaultdict[str, list[Run]] = defaultdict(list)  # by the warning
        for run in filter(folder.is_begun, runs):
            self._read(run)

    def _read(self, run: Run) -> None:
        report, record = None, {}
        try:
            report = self._folder.report(run)
        except DamagedError as error:
            self._notes.append(f"Sweeping {run} again, because its report is damaged. {error}")
        try:
            has_model = self._folder.model(run) is not None
        except DamagedError as error:
            self._train_again(run, str(error))
            return
        try:
            record = self._folder.record(run)
        except DamagedError as error:
            self._notes.append(f"{error}, so {run} is checked by its scores alone.")
        is_traced, trace = "trace" in record, self._trace(run)
        if is_traced and not same_trace(record["trace"], trace):
            raise self._changed(run, "Its env answers the same seeds and actions differently.")
        if not (has_model or (report is not None and is_traced and trace)):
            self._train_again(run, f"{self._folder.of(run)} has lost its model")
            return
        first_updates = record.get("first_updates")
        if record and run.had_other_defaults(record):
            self._doubts[EARLIER_DEFAULTS].append(run)
            first_updates = None  # which today's defaults would not repeat
        if report is None:
            if not is_traced and not (trace and self._replay_an_earlier_sweep(run)):
                self._doubts[UNCHECKED].append(run)
        elif trace is None:
            self._doubts[UNREPEATABLE].append(run)
        else:
            self.finished[run.key] = report
        stored = Stored(report if has_model else None, first_updates)
        if trace and (stored.report is not None or stored.first_updates):
            self._replays[run.key] = run, stored

    def _train_again(self, run: Run, reason: str) -> None:
        self._notes.append(f"Training {run} again. {reason}")
        self._damaged.append(run)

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
        """Warn of all that was found, and mark the runs that must be trained again."""
        for warning, runs in self._doubts.items():
            names = "; ".join(map(str, runs[:MOST_NAMED]))
            if len(runs) > MOST_NAMED:
                names += f" and {len(runs) - MOST_NAMED} more"
            self._notes.append(f"{warning.format(names)} {RETRAIN}")
        for note in self._notes:
            warnings.warn(note, stacklevel=3)  # at the caller of run_experiment
        for run in self._damaged:
            self._folder.outdate(run)
