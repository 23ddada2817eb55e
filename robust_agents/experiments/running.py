"""Training, saving and sweeping every run of an experiment."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from robust_agents.experiments.folder import open_folder
from robust_agents.experiments.local import Jobs, run_locally
from robust_agents.experiments.resuming import Review, warn_of_mixed_training
from robust_agents.experiments.runs import Run, list_runs
from robust_agents.experiments.spec import Experiment, read_experiment
from robust_agents.experiments.worker import Outcome
from robust_gym._checks import check_jobs
from robust_gym._files import PathLike
from robust_gym.evaluation.report import Report


def run_experiment(
    experiment: PathLike | Mapping[str, Any],
    output: PathLike,
    *,
    n_jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Report:
    """Train and sweep agents x settings x seeds, doing only what `output` does not yet hold.

    The whole experiment is checked before anything trains. A run that fails gives a warning and an
    entry in `report.settings["failed"]`, and is tried again next time. If every run fails, it
    raises `ValueError`. A damaged run is redone with a warning. One that was made with other code
    of yours is kept, with a warning and an entry in `report.settings["other_code"]`.

    Args:
        experiment: A TOML file, or a dict with the same keys. The limit is 10,000 runs.
        output: The folder for the models and the report. A second writer gets `BlockingIOError`.
        n_jobs: Local processes; -1 for one per core. It does not change the rows.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        overwrite: Train finished runs again, as you must after changing your env or agent.
        progress: Show a progress bar.

    Returns:
        A report with the further columns `agent`, `train_seed` and `setting.<name>`.
    """
    spec, n_jobs = read_experiment(experiment), check_jobs(n_jobs)
    if scheduler is not None and n_jobs != 1:
        raise ValueError("Give n_jobs for local processes or scheduler for a cluster, not both")
    runs = list_runs(spec)
    by_key = {run.training.key: run for run in runs}
    with open_folder(output, spec, overwrite) as folder:
        if overwrite:
            for run in runs:
                folder.outdate(run)
        review = Review(folder, by_key.values())
        review.tell()
        reports, failed = review.finished, {}
        jobs: Jobs = {k: partial(folder.job, run) for k, run in by_key.items() if k not in reports}
        outcomes = _outcomes(jobs, n_jobs, scheduler)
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

        if not (finished := [run for run in runs if run.training.key not in failed]):
            raise ValueError(f"Every run failed. The first was {next(iter(failed.values()))}")
        warn_of_mixed_training(folder, finished)
        report = _combine(spec, [(run, reports[run.training.key]) for run in finished])
        report.settings |= {"failed": sorted(failed.values()), "other_code": review.other_code}
        folder.save(report)
    return report


def _outcomes(jobs: Jobs, n_jobs: int, scheduler: str | None) -> Iterable[Outcome]:
    if scheduler is None or not jobs:
        return run_locally(jobs, n_jobs)
    from robust_agents.experiments.cluster import run_on_cluster

    return run_on_cluster(jobs, scheduler)


def _combine(spec: Experiment, pairs: list[tuple[Run, Report]]) -> Report:
    """An agent can have an env of its own, so each policy keeps its own nominal values."""
    episodes = pd.concat([report.episodes.assign(**run.columns) for run, report in pairs])
    found = pd.DataFrame([report.versions for _, report in pairs])
    versions = {str(name): ", ".join(column.dropna().unique()) for name, column in found.items()}
    shared = next((report for run, report in pairs if run.training.env == spec.env), pairs[0][1])
    settings = {name: value for name, value in shared.settings.items() if name != "origin"}
    nominals = {run.columns["policy"]: report.settings["nominal"] for run, report in pairs}
    settings |= {"nominals": nominals, "experiment": spec.model_dump()}
    return Report(episodes, settings, versions)
