"""What an unfinished sweep keeps on disk, and how it knows its own work when it resumes."""

import copy
import json
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib

from robust_gym._files import read_json, read_versioned, write_json
from robust_gym.evaluation import storage
from robust_gym.evaluation.episodes import Row
from robust_gym.evaluation.evaluator import Evaluator
from robust_gym.evaluation.identity import Identity, fingerprint, identify, identify_env
from robust_gym.evaluation.jobs import Trial
from robust_gym.evaluation.report import Report

CHECKPOINT_FORMAT = 2
UNFINISHED = "unfinished-sweep"


class Checkpoint:
    """The rows of each finished trial of each run, by index. The caller holds the folder's lock."""

    def __init__(
        self,
        folder: Path,
        evaluator: Evaluator,
        trials: Sequence[Trial],
        settings: dict[str, Any],
        overwrite: bool,
    ) -> None:
        self._folder, self._parts = folder, folder / UNFINISHED
        self._evaluator, self._trials = evaluator, trials
        self.rows: dict[int, list[Row]] = {}
        policies = [[run.name, fingerprint(run.actor.policy)] for run in evaluator.runs]
        self.settings = storage.plain(settings | {"policies": policies})
        report = folder / storage.HEADER
        self._header = {
            "format_version": CHECKPOINT_FORMAT,
            "settings": self.settings,
            "worlds": joblib.hash(json.dumps([trial.params for trial in trials])),
            "env": identify_env(evaluator.make_env, evaluator.probe),
            "policies": [identify(run.actor.policy) for run in evaluator.runs],
            "replaces": joblib.hash(report.read_bytes()) if report.exists() else None,
        }
        path = self._parts / "settings.json"
        if path.exists() and not overwrite:
            self._resume(read_versioned(path, CHECKPOINT_FORMAT))
        elif not overwrite:
            storage.refuse_to_overwrite(folder)
        if not self.rows:  # or it goes on describing the rows that it holds
            shutil.rmtree(self._parts, ignore_errors=True)  # any parts there are another sweep's
            write_json(path, self._header)

    def _resume(self, before: dict[str, Any]) -> None:
        if before.get("replaces", self._header["replaces"]) != self._header["replaces"]:
            storage.refuse_to_overwrite(self._folder)
        self.rows = {int(part.stem): read_json(part) for part in self._parts.glob("[0-9]*.json")}
        if not self.rows:
            return
        # Compared as text, because the order of the grid decides each trial's index.
        old, new = before["settings"], self.settings
        if changed := [key for key in new if json.dumps(old.get(key)) != json.dumps(new[key])]:
            raise self._refusal(", ".join(changed))
        if before["format_version"] == 1:
            warnings.warn(
                f"{self._folder} holds a sweep in format 1, which cannot tell whether the env, or "
                "anything that a policy uses, has changed. It resumes; if one has, overwrite it.",
                stacklevel=4,
            )
        else:
            self._recognise(before)

    def _recognise(self, before: dict[str, Any]) -> None:
        now: dict[str, Any] = self._header
        if before["worlds"] != now["worlds"]:
            raise self._refusal("worlds")
        if Identity(*before["env"]).code != now["env"].code:
            raise self._refusal("code in its env")
        policies = [
            (Identity(*a), b) for a, b in zip(before["policies"], now["policies"], strict=True)
        ]
        if any(old.code != new.code for old, new in policies):
            raise self._refusal("policies")
        same_env = _same_data(Identity(*before["env"]), now["env"])
        for place, (old, new) in enumerate(policies):
            if not (same_env and _same_data(old, new)):
                self._replay(place, blamed="policies" if same_env else "policies or another env")

    def _replay(self, place: int, blamed: str) -> None:
        """Play a run's first finished trial again, and compare what it did at every step."""
        count, run = len(self._trials), self._evaluator.runs[place]
        finished = [index for index in range(count) if place * count + index in self.rows]
        if not finished:
            return
        actor = copy.copy(run.actor)
        actor.policy = copy.copy(actor.policy)  # so that its counters stay as they are
        others = set(range(count)) - {finished[0]}
        ((_, rows),) = self._evaluator.stream(
            [run._replace(actor=actor)], self._trials, others, True
        )
        if json.dumps(rows) != json.dumps(self.rows[place * count + finished[0]]):
            raise self._refusal(blamed)
        warnings.warn(
            f"Values that {run.name!r} or the env can read may have changed since this sweep "
            "began. A world that it had finished plays exactly as before, so it resumes.",
            stacklevel=6,
        )

    def _refusal(self, what: str) -> FileExistsError:
        return FileExistsError(
            f"{self._folder} holds an unfinished sweep with other {what}. Choose another folder, "
            "or overwrite it."
        )

    def add(self, index: int, rows: list[Row]) -> None:
        self.rows[index] = rows
        write_json(self._parts / f"{index}.json", rows)

    def finish(self, report: Report) -> None:
        storage.save(self._folder, report.episodes, report.settings, report.versions)
        shutil.rmtree(self._parts)


def _same_data(old: Identity, new: Identity) -> bool:
    return old.data is not None and old.data == new.data
