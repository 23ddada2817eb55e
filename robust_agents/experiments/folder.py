"""An experiment on disk. A run's folder is named after its settings, so none are ever mixed.

experiment.json                 the format, and the experiment as it was last run
episodes.csv, report.json       that experiment's report
runs/<agent>-seed<n>-<digest>/  model.zip, training.json, and error.txt if it failed
    outdated                    there from an overwrite until the new model is saved
    sweep-<digest>/             its report for one sweep
"""

import shutil
from pathlib import Path

from robust_agents.experiments.runs import Run, digest
from robust_agents.experiments.spec import Experiment
from robust_agents.experiments.worker import Job, Outcome
from robust_gym._files import PathLike, read_versioned, replacing, write_json, write_text
from robust_gym.evaluation import storage
from robust_gym.evaluation.report import Report

EXPERIMENT_FORMAT = 1
OUTDATED = "outdated"


class Folder:
    def __init__(self, path: PathLike, experiment: Experiment, overwrite: bool) -> None:
        self.path, self._sweep = Path(path), experiment.sweep.model_dump()
        self._sweep_name = f"sweep-{digest(self._sweep, ordered=experiment.sweep.grid)}"
        header = self.path / "experiment.json"
        if header.exists():
            read_versioned(header, EXPERIMENT_FORMAT)
        elif not overwrite:
            storage.refuse_to_overwrite(self.path)
        write_json(header, {"format_version": EXPERIMENT_FORMAT, **experiment.model_dump()})

    def of(self, run: Run) -> Path:
        return self.path / "runs" / run.training.key

    def outdate(self, run: Run) -> None:
        """Keep what the run has made, but do not use it again."""
        if self.of(run).exists():
            (self.of(run) / OUTDATED).touch()

    def is_finished(self, run: Run) -> bool:
        swept = (self.of(run) / self._sweep_name / storage.HEADER).exists()  # written last
        return swept and not (self.of(run) / OUTDATED).exists()

    def job(self, run: Run) -> Job:
        model = self.of(run) / "model.zip"
        trained = model.exists() and not (self.of(run) / OUTDATED).exists()
        return Job(run, self._sweep, model.read_bytes() if trained else None)

    def keep(self, run: Run, outcome: Outcome) -> None:
        folder = self.of(run)
        if outcome.model is not None:
            for stale in folder.glob("sweep-*"):  # of the model that this one replaces
                shutil.rmtree(stale)
            write_json(folder / "training.json", run.training._asdict() | (outcome.facts or {}))
            with replacing(folder / "model.zip") as scratch:
                scratch.write_bytes(outcome.model)
            (folder / OUTDATED).unlink(missing_ok=True)
        if outcome.report is not None:
            outcome.report.save(folder / self._sweep_name, overwrite=True)
            (folder / "error.txt").unlink(missing_ok=True)
        if outcome.error is not None:
            write_text(folder / "error.txt", outcome.error)

    def report(self, run: Run) -> Report:
        return Report.load(self.of(run) / self._sweep_name)
