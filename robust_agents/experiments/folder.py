"""An experiment on disk. A run's folder is named after its settings, so none are ever mixed.

experiment.json                 the format, and the experiment as it was last run
episodes.csv, report.json       that experiment's report
.written.json                   checksums of the files that the commands add
runs/<agent>-seed<n>-<digest>/  model.zip, training.json, and error.txt if it failed
    outdated                    there from an overwrite or damage until the new model is saved
    sweep-<digest>/             its report for one sweep

Format 2 adds `format_version`, `origin`, `keep_best` and `check_steps` to training.json, and
`origin` to the settings of a run's report. Format 3 has `trace` and `first_updates` in
training.json, and no `origin`. A run without `model_format` there has a model of format 3 or less.
One folder can hold runs of every format.
"""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from robust_agents.experiments.runs import Run
from robust_agents.experiments.spec import Experiment, SweepTable
from robust_agents.experiments.worker import Job, JobResult
from robust_gym.core.files import (
    PathLike,
    locked,
    read_json,
    read_versioned,
    write_bytes,
    write_json,
    write_text,
)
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


@contextmanager
def open_folder(path: PathLike) -> Iterator["Folder"]:
    """Be the only writer of a folder."""
    path = Path(path)
    with locked(path):
        _refuse_a_later_format(path / HEADER, EXPERIMENT_FORMAT)
        yield Folder(path)


class Folder:
    """The caller holds the lock."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write_header(self, experiment: Experiment) -> None:
        header = {"format_version": EXPERIMENT_FORMAT, **experiment.model_dump()}
        write_json(self.path / HEADER, header)

    def last_experiment(self) -> Experiment | None:
        """The one that was last run here, if its header is whole."""
        with suppress(FileNotFoundError, ValueError):
            header = read_versioned(self.path / HEADER, EXPERIMENT_FORMAT)
            del header["format_version"]
            return Experiment.model_validate(header)
        return None

    def last_sweeps(self) -> list[SweepTable]:
        last = self.last_experiment()
        return [last.sweep, *map(last.sweep_of, last.tasks.values())] if last else []

    def has_runs(self) -> bool:
        return any(self.path.glob(f"runs/*/{RECORD}"))

    def _scores_of(self, run: Run) -> list[Path]:
        """The files of all its sweeps, among which a user may have put others."""
        sweeps = self.of(run).glob("sweep-" + "[0-9a-f]" * 12)
        files = (sweep / name for sweep in sweeps for name in (storage.HEADER, storage.TABLE))
        return [file for file in files if file.exists()]

    def of(self, run: Run) -> Path:
        return self.path / "runs" / run.training.key

    def _report_of(self, run: Run) -> Path:
        return self.path / "runs" / run.key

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
        folder = self._report_of(run)
        if folder not in {file.parent for file in self._scores_of(run)}:
            return None
        _refuse_a_later_format(folder / storage.HEADER, storage.REPORT_FORMAT)
        try:
            return Report.load(folder)
        except (FileNotFoundError, ValueError, TypeError, AttributeError) as error:
            raise DamagedError(str(error)) from error

    def record(self, run: Run) -> dict[str, Any]:
        """What is known of its training. One in format 1 has no `format_version`."""
        path = self.of(run) / RECORD
        _refuse_a_later_format(path, EXPERIMENT_FORMAT)
        with suppress(FileNotFoundError, ValueError):
            if isinstance(record := read_json(path), dict):
                return record
        raise DamagedError(f"{path} is missing or damaged")

    def write_record(self, run: Run, facts: dict[str, Any]) -> None:
        record = {"format_version": EXPERIMENT_FORMAT, **run.training._asdict(), **facts}
        write_json(self.of(run) / RECORD, record)

    def job(self, run: Run) -> Job:
        return Job(run, self.model(run) if self.is_begun(run) else None)

    def keep(self, run: Run, outcome: JobResult) -> None:
        folder = self.of(run)
        if outcome.model is not None:
            self.outdate(run)  # so that a new record never describes an old model
            for stale in self._scores_of(run):  # of the model that this one replaces
                stale.unlink()
                with suppress(OSError):  # it holds more
                    stale.parent.rmdir()
            self.write_record(run, outcome.facts or {})
            write_bytes(folder / MODEL, outcome.model)
            (folder / OUTDATED).unlink(missing_ok=True)
        if (report := outcome.report) is not None:
            storage.save(self._report_of(run), report.episodes, report.settings, report.versions)
            (folder / "error.txt").unlink(missing_ok=True)
        if outcome.error is not None:
            write_text(folder / "error.txt", outcome.error)

    def save(self, report: Report) -> None:
        storage.save(self.path, report.episodes, report.settings, report.versions)


def stated_format(path: Path) -> int | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return int(read_json(path)["format_version"])
    return None


def _refuse_a_later_format(path: Path, newest: int) -> None:
    """A later release's file is not damaged, and must not be replaced."""
    if (stated_format(path) or 0) > newest:
        read_versioned(path, newest)
