"""The reports of an experiment's runs, as one."""

from typing import Any

import pandas as pd

from robust_agents.experiments.runs import Run
from robust_agents.experiments.spec import Experiment
from robust_gym.evaluation.report.report import Report

RunReports = list[tuple[Run, Report]]
OF_ONE_RUN = ("origin", "learning", "failure")


def combine(spec: Experiment, pairs: RunReports) -> Report:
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
