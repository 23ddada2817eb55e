"""The episodes of an unfinished audit or comparison: a file for each batch that it played."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from robust_gym.core import migration
from robust_gym.core.files import read_versioned, write_json
from robust_gym.core.manifest import MANIFEST, read_manifest
from robust_gym.evaluation.play.grid import LISTED, Point
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.report.rows import table
from robust_gym.evaluation.simulator import Row, Trial

BATCH_FORMAT = 2  # the first had rows alone, under a checksum of their policy and trials
PATTERN = "batch-*.json"
UNRECORDED = "unrecorded"


class Batch(NamedTuple):
    """Trials that one policy was asked for together. `rows` has those that finished, by index."""

    policy: str
    run: int
    trials: list[Trial]
    rows: dict[int, list[Row]]

    def write(self, folder: Path, number: int) -> Path:
        path = folder / PATTERN.replace("*", f"{number:06}")
        write_json(path, {"format_version": BATCH_FORMAT, **self._asdict()})
        return path


def read_batches(folder: Path) -> list[Batch]:
    found = []
    for path in sorted(folder.glob(PATTERN)):
        stored = read_versioned(path, BATCH_FORMAT)
        trials = [Trial(*each) for each in stored["trials"]]
        rows = {int(index): some for index, some in stored["rows"].items()}
        found.append(Batch(stored["policy"], stored["run"], trials, rows))
    return found


def load_unfinished(home: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Every episode in `PAGE.unfinished`, with a world for each trial, and the run's settings."""
    record = (read_manifest(home / MANIFEST) or migration.records_in(home)).get("file")
    trials: list[tuple[str, int, Trial | None, list[Row]]] = []
    for batch in read_batches(home / record.work) if record else ():
        trials += [(*batch[:2], batch.trials[index], rows) for index, rows in batch.rows.items()]
    for rows in migration.unlabelled_trials(home):
        trials.append((UNRECORDED, 0, None, rows))
    if not record or not trials:
        raise FileNotFoundError(f"{home} holds no episodes")
    cells, settings = [], record.settings or {}
    for index, (policy, run, trial, _) in enumerate(trials):
        point = Point(LISTED, float(index), dict(trial.params) if trial else {}, f"trial {index}")
        cells.append((Player(policy, run, None), point))  # type: ignore[arg-type]
    episodes = table(cells, [rows for *_, rows in trials], settings.get("info_keys", ()))
    if not (episodes["policy"] == UNRECORDED).any() and "seed" not in episodes:
        episodes["seed"] = [t.seed + row["episode"] for *_, t, rows in trials if t for row in rows]
    nominal = {name: at for name, at in settings.get("nominal", {}).items() if name in episodes}
    listed = {"grid": {}, "cross": False, "nominal": nominal, "worlds": len(cells)}
    return episodes, settings | listed
