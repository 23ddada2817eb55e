"""An experiment's stored runs. A run's folder is named after its settings, so none are mixed.

runs/<agent>-seed<n>-<digest>/  model.zip, training.json, and error.txt if it failed
    outdated                    there from an overwrite or damage until the new model is saved
    sweep-<digest>/             its report for one sweep
"""

import io
import lzma
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from robust_agents.experiments.runs import Run
from robust_agents.experiments.spec import Experiment, SweepTable
from robust_agents.experiments.workers import Job, JobResult
from robust_gym.core import migration
from robust_gym.core.files import read_json, read_versioned, replacing, write_json, write_text
from robust_gym.evaluation.report import storage
from robust_gym.evaluation.report.report import Report

EXPERIMENT_FORMAT = 3
HEADER, MODEL, RECORD, OUTDATED = "experiment.json", "model.zip", "training.json", "outdated"
# Which of these `zipfile` raises depends on the byte that is wrong.
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, KeyError, EOFError),
    *(OSError, OverflowError, RuntimeError, ValueError),
)


class DamagedError(ValueError):
    """A stored file is not as it was written."""


class Folder:
    """The runs in an open run folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        _refuse_a_later_format(path / HEADER, EXPERIMENT_FORMAT)

    def last_sweeps(self) -> list[SweepTable]:
        """Those of the experiment that last ended here."""
        with suppress(FileNotFoundError, ValueError):
            header = read_versioned(self.path / HEADER, EXPERIMENT_FORMAT)
            del header["format_version"]
            last = Experiment.model_validate(header)
            return [last.sweep, *map(last.sweep_of, last.tasks.values())]
        return []

    def _scores_of(self, run: Run) -> list[Path]:
        """The files of all its sweeps, among which a user may have put others."""
        sweeps = self.of(run).glob("sweep-" + "[0-9a-f]" * 12)
        files = (sweep / name for sweep in sweeps for name in (storage.HEADER, storage.TABLE))
        return [file for file in files if file.exists()]

    def of(self, run: Run) -> Path:
        return self.path / "runs" / run.training.key

    def outdate(self, run: Run) -> None:
        """Keep what the run has made, but do not use it again."""
        if self.of(run).exists():
            (self.of(run) / OUTDATED).touch()

    def is_begun(self, run: Run) -> bool:
        """Does it hold a model or scores that may be used again?"""
        folder = self.of(run)
        holds = (folder / MODEL).exists() or bool(self._scores_of(run))
        return holds and not (folder / OUTDATED).exists()

    def model(self, run: Run) -> bytes | None:
        """Its zip, every member of which passes its checksum, or None if there is none."""
        path = self.of(run) / MODEL
        if not path.exists():
            return None
        content = path.read_bytes()
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                for member in "data", *archive.namelist():
                    archive.read(member)
        except _ZIP_ERRORS as error:
            raise DamagedError(f"{path} is damaged: {error}") from error
        return content

    def report(self, run: Run) -> Report | None:
        """Its scores in its sweep, or None if that was never saved."""
        folder = self.path / "runs" / run.key
        if folder not in {file.parent for file in self._scores_of(run)}:
            return None
        _refuse_a_later_format(folder / storage.HEADER, storage.REPORT_FORMAT)
        try:
            return Report.load(folder)
        except (FileNotFoundError, ValueError, TypeError, AttributeError) as error:
            raise DamagedError(str(error)) from error

    def record(self, run: Run) -> dict[str, Any]:
        """What is known of its training."""
        path = self.of(run) / RECORD
        _refuse_a_later_format(path, EXPERIMENT_FORMAT)
        with suppress(FileNotFoundError, ValueError):
            record = read_json(path)
            if isinstance(record, dict):
                return migration.training_record(record)
        raise DamagedError(f"{path} is missing or damaged")

    def job(self, run: Run) -> Job:
        return Job(run, self.model(run) if self.is_begun(run) else None)

    def keep(self, run: Run, outcome: JobResult) -> None:
        folder = self.of(run)
        if outcome.model is not None:
            self._keep_model(run, outcome.model, outcome.facts or {})
        if outcome.report is not None:
            report, place = outcome.report, self.path / "runs" / run.key
            storage.save(place, report.episodes, report.settings, report.versions)
            (folder / "error.txt").unlink(missing_ok=True)
        if outcome.error is not None:
            write_text(folder / "error.txt", outcome.error)

    def _keep_model(self, run: Run, model: bytes, facts: dict[str, Any]) -> None:
        folder = self.of(run)
        with replacing(folder / MODEL) as scratch:
            scratch.write_bytes(model)  # first, so that a full disk costs nothing
            self.outdate(run)  # so that a new record never describes an old model
            record = {"format_version": EXPERIMENT_FORMAT, **run.training._asdict(), **facts}
            write_json(folder / RECORD, record)
            for stale in self._scores_of(run):  # of the model that this one replaces
                stale.unlink()
                with suppress(OSError):  # it holds more
                    stale.parent.rmdir()
        (folder / OUTDATED).unlink()


def _refuse_a_later_format(path: Path, newest: int) -> None:
    """A later release's file is not damaged, and must not be replaced."""
    is_later = False
    with suppress(OSError, ValueError, KeyError, TypeError):
        is_later = read_json(path)["format_version"] > newest
    if is_later:
        read_versioned(path, newest)
