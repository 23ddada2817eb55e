"""Training, saving and sweeping every run of an experiment."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from robust_agents.experiments.folder import Folder
from robust_agents.experiments.local import Jobs, run_locally
from robust_agents.experiments.runs import Run, list_runs
from robust_agents.experiments.spec import read_experiment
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
    raises `ValueError`.

    Args:
        experiment: A TOML file, or a dict with the same keys. The limit is 10,000 runs.
        output: The folder for the models and the report.
        n_jobs: Local processes; -1 for one per core. It does not change the rows.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        overwrite: Train finished runs again, as you must after changing your own env's code.
        progress: Show a progress bar.

    Returns:
        A report with the further columns `agent`, `train_seed` and `setting.<name>`.
    """
    spec, n_jobs = read_experiment(experiment), check_jobs(n_jobs)
    if scheduler is not None and n_jobs != 1:
        raise ValueError("Give n_jobs for local processes or scheduler for a cluster, not both")
    runs = list_runs(spec)
    folder, by_key = Folder(output, spec, overwrite), {run.training.key: run for run in runs}
    if overwrite:
        for run in runs:
            folder.outdate(run)
    jobs: Jobs = {
        key: partial(folder.job, run) for key, run in by_key.items() if not folder.is_finished(run)
    }
    outcomes, failed = _outcomes(jobs, n_jobs, scheduler), {}
    kept = len(by_key) - len(jobs)
    for outcome in tqdm(
        outcomes, "Runs", len(by_key), initial=kept, unit="run", disable=not progress
    ):
        folder.keep(run := by_key[outcome.key], outcome)
        if outcome.error is not None:
            failed[outcome.key] = f"{run}: {outcome.error.strip().splitlines()[-1]}"
            details = folder.of(run) / "error.txt"
            message = f"A run failed. {failed[outcome.key]} (see {details})"
            warnings.warn(message, stacklevel=2)

    if not (finished := [run for run in runs if run.training.key not in failed]):
        raise ValueError(f"Every run failed. The first was {next(iter(failed.values()))}")
    report = _combine(finished, [folder.report(run) for run in finished])
    report.settings |= {"experiment": spec.model_dump(), "failed": sorted(failed.values())}
    report.save(folder.path, overwrite=True)
    return report


def _outcomes(jobs: Jobs, n_jobs: int, scheduler: str | None) -> Iterable[Outcome]:
    if scheduler is None or not jobs:
        return run_locally(jobs, n_jobs)
    from robust_agents.experiments.cluster import run_on_cluster

    return run_on_cluster(jobs, scheduler)


def _combine(runs: list[Run], reports: list[Report]) -> Report:
    pairs = zip(runs, reports, strict=True)
    episodes = pd.concat([report.episodes.assign(**run.columns) for run, report in pairs])
    found = pd.DataFrame([report.versions for report in reports])
    versions = {str(name): ", ".join(column.dropna().unique()) for name, column in found.items()}
    return Report(episodes, reports[0].settings, versions)
