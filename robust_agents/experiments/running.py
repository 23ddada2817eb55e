"""Training, saving and sweeping every run of an experiment."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from robust_agents.experiments.folder import EXPERIMENT_FORMAT, HEADER, Folder
from robust_agents.experiments.resuming import Review
from robust_agents.experiments.runs import Run, list_runs
from robust_agents.experiments.spec import Experiment, read_experiment
from robust_agents.experiments.workers import JobResult, Jobs, run_locally
from robust_gym.core.checks import check_jobs
from robust_gym.core.files import PathLike, write_json
from robust_gym.core.run_folder import run_folder
from robust_gym.evaluation.report import storage
from robust_gym.evaluation.report.report import Report

RunReports = list[tuple[Run, Report]]
OF_ONE_RUN = ("origin", "learning", "failure")


def run_experiment(
    experiment: PathLike | Mapping[str, Any],
    output: PathLike,
    *,
    tasks: Collection[str] | None = None,
    n_jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Report:
    """Train and sweep tasks x agents x settings x seeds, doing only what `output` lacks.

    The whole experiment is checked before anything trains. A run that fails gives a warning and an
    entry in `report.settings["failed"]`, and is tried again next time. If every run fails, it
    raises `ValueError`. A damaged run is redone with a warning. Stored runs are checked by playing
    some of their episodes again. If the env has changed, it refuses and keeps the files.

    Args:
        experiment: A TOML file, or a dict with the same keys. The limit is 10,000 runs.
        output: The folder for the models and the report. A second writer gets `BlockingIOError`.
        tasks: Run only these of its tasks.
        n_jobs: Local processes; -1 for one per core. It does not change the rows.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        overwrite: Train finished runs again, as you must after changing your env or agent, and
            replace a report in `output` that no experiment wrote.
        progress: Show a progress bar.

    Returns:
        A report with the further columns `agent`, `train_seed` and `setting.<name>`, and
        where the experiment has them `task` and `distance`.
    """
    spec, n_jobs = read_experiment(experiment), check_jobs(n_jobs)
    if scheduler is not None and n_jobs != 1:
        raise ValueError("Give n_jobs for local processes or scheduler for a cluster, not both")
    if tasks is not None:
        spec = spec.only([tasks] if isinstance(tasks, str) else tasks)
    runs = list_runs(spec)
    by_key = {run.key: run for run in runs}
    start = partial(_start, n_jobs=n_jobs, scheduler=scheduler)
    with run_folder(output, "experiment", overwrite) as results:
        folder = Folder(results.path)
        results.claim(HEADER, storage.TABLE, storage.HEADER, rebuild=True)
        for run in runs if overwrite else ():
            folder.outdate(run)
        review = Review(folder, by_key.values())
        review.replay(start)
        review.accept()
        reports, failed = review.finished, {}
        waiting = [run for key, run in by_key.items() if key not in reports]
        outcomes = _outcomes(folder, waiting, start)
        for outcome in tqdm(
            outcomes, "Runs", len(by_key), initial=len(reports), unit="run", disable=not progress
        ):
            run = by_key[outcome.key]
            folder.keep(run, outcome)
            if outcome.error is not None:
                failed[outcome.key] = f"{run}: {outcome.error.strip().splitlines()[-1]}"
                details = folder.of(run) / "error.txt"
                message = f"A run failed. {failed[outcome.key]} (see {details})"
                warnings.warn(message, stacklevel=2)
            elif saved := folder.report(run):  # as a later rerun will read it
                reports[outcome.key] = saved

        finished = [run for run in runs if run.key not in failed]
        if not finished:
            raise ValueError(f"Every run failed. The first was {next(iter(failed.values()))}")
        report = _combine(spec, [(run, reports[run.key]) for run in finished])
        report.settings["failed"] = sorted(failed.values())
        report.save(results)
        header = {"format_version": EXPERIMENT_FORMAT, **spec.model_dump()}
        write_json(results.drafts / HEADER, header)
    return report


def _outcomes(
    folder: Folder, runs: list[Run], start: Callable[[Jobs], Iterator[JobResult]]
) -> Iterator[JobResult]:
    """Runs that share a training wait for the first of them, and use its model."""
    first = {run.training.key: run.key for run in reversed(runs)}
    for leading in True, False:
        wave = [run for run in runs if (first[run.training.key] == run.key) == leading]
        yield from start({run.key: partial(folder.job, run) for run in wave})


def _start(jobs: Jobs, n_jobs: int, scheduler: str | None) -> Iterator[JobResult]:
    if scheduler is None or not jobs:
        return run_locally(jobs, n_jobs)
    from robust_agents.experiments.cluster import run_on_cluster

    return run_on_cluster(jobs, scheduler)


def _combine(spec: Experiment, pairs: RunReports) -> Report:
    episodes = pd.concat([report.episodes.assign(**run.columns) for run, report in pairs])
    found = pd.DataFrame([report.versions for _, report in pairs])
    versions = {str(name): ", ".join(column.dropna().unique()) for name, column in found.items()}
    settings = _of_tasks(spec, pairs) if spec.tasks else _of_one_task(spec.env, pairs)
    for name in "learning", "failure":
        if records := _records(name, pairs):
            settings[name] = records
    return Report(episodes, settings | {"experiment": spec.model_dump()}, versions)


def _of_one_task(env: str | None, pairs: RunReports) -> dict[str, Any]:
    """An agent can have an env of its own, so each policy keeps its own nominal values."""
    shared = next((report for run, report in pairs if run.training.env == env), pairs[0][1])
    settings = {name: value for name, value in shared.settings.items() if name not in OF_ONE_RUN}
    nominals = {run.columns["policy"]: report.settings["nominal"] for run, report in pairs}
    return settings | {"nominals": nominals}


def _of_tasks(spec: Experiment, pairs: RunReports) -> dict[str, Any]:
    tasks = {}
    for name, task in spec.tasks.items():
        if own := [pair for pair in pairs if pair[0].columns["task"] == name]:
            tasks[name] = _of_one_task(task.env, own) | {"score_range": task.score_range}
    return {"grid": {}, "nominal": {}, "cross": False, "tasks": tasks}


def _records(name: str, pairs: RunReports) -> list[dict[str, Any]]:
    """What each run's report holds under this name, labelled with the run."""
    records = []
    for run, report in pairs:
        labels = {key: run.columns[key] for key in ("task", "policy", "run") if key in run.columns}
        held = report.settings.get(name, [])
        records += [labels | each for each in (held if isinstance(held, list) else [held])]
    return records
