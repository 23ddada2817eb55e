"""What every analysis does: play one policy in worlds of its choosing, and keep the episodes."""

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from robust_gym._checks import INDEX
from robust_gym.analysis.space import Space
from robust_gym.evaluation.envs import EnvSource
from robust_gym.evaluation.episodes import Row
from robust_gym.evaluation.evaluator import Evaluator
from robust_gym.evaluation.grid import LISTED, Point
from robust_gym.evaluation.jobs import Trial
from robust_gym.evaluation.policies import Run
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.rows import check_table, table
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ranges, read_ranges
from robust_gym.perturbations.ranges import EnvParameters

OWN_METRICS = ("episode_return", "length", "terminated", "is_success")
SEEDS_IN_A_STAGE = 2**27

Play = Callable[[Sequence[Run], Sequence[Trial]], list[list[Row]]]


class Stage(enum.IntEnum):
    """Each has seeds and draws of its own, so that none scores the episodes that another chose."""

    BASELINE = 1
    CURVES = 2
    EFFECTS = 3
    SEARCH = 4
    CERTIFICATE = 5


class Metric(NamedTuple):
    name: str
    higher_is_better: bool

    def margins(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """How far each value is on the good side of `threshold`. NaN is infinitely bad."""
        margins = values - threshold if self.higher_is_better else threshold - values
        return np.where(np.isnan(margins), -np.inf, margins)

    @property
    def noun(self) -> str:
        return "return" if self.name == "episode_return" else self.name

    @property
    def worse(self) -> str:
        return "below" if self.higher_is_better else "above"

    def read(self, row: Row) -> float:
        """An episode whose metric is not finite is marked as diverged."""
        if math.isnan(row["episode_return"]):
            return math.nan
        if not isinstance(value := row.get(self.name), Real):
            found = "without it" if value is None else f"with {value!r}"
            raise ValueError(
                f"metric must be one of {', '.join(OWN_METRICS[:3])}, or a number in the last "
                f"info of every episode. It is {self.name!r}, and an episode ended {found}."
            )
        if not math.isfinite(value):
            row["episode_return"] = value = math.nan
        return float(value)


class Setup(NamedTuple):
    """The checked arguments that all analyses share. `play` gives each trial's rows."""

    evaluator: Evaluator
    space: Space
    metric: Metric
    seed: int
    play: Play

    def only_run(self) -> Run:
        if len(self.evaluator.runs) > 1:
            raise ValueError(
                f"policy must be one policy, got {len(self.evaluator.runs)}. `audit` takes a dict "
                "of them, and shows them side by side."
            )
        return self.evaluator.runs[0]

    def check_budget(self, episodes: int) -> None:
        check_table(episodes, self.space.nominal, self.evaluator.rules.info_keys)

    def settings(self) -> dict[str, Any]:
        """What a report records of it."""
        space = {"nominal": self.space.nominal, "ranges": self.space.ranges}
        rest = {"grid": {}, "cross": False, "seed": self.seed, "metric": self.metric.name}
        return self.evaluator.settings() | space | rest


@contextmanager
def set_up(
    policies: Any,
    env: EnvSource,
    ranges: Ranges,
    *,
    metric: str,
    higher_is_better: bool,
    seed: int,
    info_keys: Iterable[str],
    **options: Any,
) -> Iterator[Setup]:
    """`options` are the `Evaluator`'s. It plays no episode."""
    seed = INDEX.check("seed", seed)
    keys = [info_keys] if isinstance(info_keys, str) else list(info_keys)
    if metric not in (*OWN_METRICS, *keys):
        keys.append(metric)
    with Evaluator(policies, env, info_keys=keys, **options) as evaluator:
        space = Space(read_ranges(EnvParameters(evaluator.probe), ranges))
        yield Setup(evaluator, space, Metric(metric, bool(higher_is_better)), seed, evaluator.rows)


class Study:
    """One stage of one policy's analysis.

    Attributes:
        rng: For the stage's own draws. Every policy meets the same ones, and the same seeds.
    """

    def __init__(self, setup: Setup, run: Run, stage: Stage) -> None:
        self.setup, self.run = setup, run
        self.space, self.metric = setup.space, setup.metric
        self.rng = np.random.default_rng([setup.seed, stage])
        self._next_seed = stage * SEEDS_IN_A_STAGE + int(self.rng.integers(SEEDS_IN_A_STAGE // 2))
        self._label = stage.name.lower()
        self._points: list[Point] = []
        self._rows: list[list[Row]] = []
        self._seeds: list[int] = []

    def fresh_seeds(self, count: int) -> range:
        """Seeds that no episode has had."""
        self._next_seed += count
        return range(self._next_seed - count, self._next_seed)

    def play(self, worlds: Sequence[Values], seeds: Iterable[int], episodes: int = 1) -> np.ndarray:
        """The metric, as `(worlds, episodes)`, with NaN where an episode diverged."""
        numbered = enumerate(worlds, start=len(self._points))
        points = [Point(LISTED, float(i), dict(each), f"{self._label} {i}") for i, each in numbered]
        return self.play_points(points, seeds, episodes)

    def play_points(
        self, points: Sequence[Point], seeds: Iterable[int], episodes: int
    ) -> np.ndarray:
        pairs = zip(points, seeds, strict=True)
        trials = [Trial(point.params, seed, episodes) for point, seed in pairs]
        rows = self.setup.play([self.run], trials)
        self._points += points
        self._rows += rows
        self._seeds += [trial.seed + number for trial in trials for number in range(episodes)]
        values = [self.metric.read(row) for some in rows for row in some]
        return np.reshape(values, (len(points), episodes))

    def report(self, **settings: Any) -> Report:
        """Every episode so far, with the `seed` that it was reset with."""
        cells = [(self.run, point) for point in self._points]
        episodes = table(cells, self._rows, self.setup.evaluator.rules.info_keys)
        if "seed" not in episodes:
            episodes["seed"] = self._seeds
        listed = sum(point.name is not None for point in self._points)
        return Report(episodes, self.setup.settings() | {"worlds": listed} | settings)
