"""What every analysis does: play one policy in worlds of its choosing, and keep the episodes."""

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.space import Space
from robust_gym.core.checks import INDEX
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.play.grid import LISTED, Point
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.rows import MAX_EPISODES, check_table, table
from robust_gym.evaluation.requirements import check_column, info_keys_for
from robust_gym.evaluation.simulator import OFFERED, EnvSource, Options, Row, Trial
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ranges, read_ranges

SEEDS_IN_A_STAGE = 2**27

Play = Callable[[Player, Sequence[Trial]], list[list[Row]]]


class Stage(enum.IntEnum):
    """Each has seeds and draws of its own, so that none scores the episodes that another chose."""

    BASELINE = 1
    CURVES = 2
    EFFECTS = 3
    SEARCH = 4
    CERTIFICATE = 5
    COVERAGE = 6
    COMPARISON = 7
    REGRESSIONS = 8
    SELECTION = 9
    SIDE_EFFECTS = 10
    UNSEEN = 11
    BOXES = 12
    CAUSES = 13
    SHOWING = 14


class Setup(NamedTuple):
    """The checked arguments that all analyses share. `play` gives each trial's rows."""

    evaluator: Evaluator
    space: Space
    criterion: Criterion
    seed: int
    play: Play
    unseen: set[str]  # the columns that the criterion reads, and that no episode has had yet

    def only_player(self) -> Player:
        if len(self.evaluator.players) > 1:
            raise ValueError(
                f"policy must be one policy, got {len(self.evaluator.players)}. `audit` takes a "
                "dict of them, and shows them side by side."
            )
        return self.evaluator.players[0]

    def check_budget(self, episodes: int) -> None:
        check_table(episodes, self.space.nominal, self.evaluator.options.info_keys)

    def check_columns(self, rows: Sequence[Row]) -> None:
        """Refuse a column that none of the first episodes to end properly has."""
        if self.unseen and (ended := [r for r in rows if not math.isnan(r["episode_return"])]):
            offered = [name for row in ended for name in (*row, *row.get(OFFERED, ()))]
            own = [name for name in offered if name != "episode" and not name.startswith(" ")]
            for column in sorted(self.unseen):
                check_column(column, own)
            self.unseen.clear()

    def settings(self) -> dict[str, Any]:
        """What a report records of it."""
        space = {"nominal": self.space.nominal, "ranges": self.space.ranges}
        scope = self.evaluator.simulator.scope(self.space.ranges)
        rest = {"grid": {}, "cross": False, "seed": self.seed, "scope": scope}
        return self.evaluator.settings() | space | rest | {"metric": self.criterion.metric.name}


@contextmanager
def set_up(
    policies: object,
    env: EnvSource,
    ranges: Ranges,
    criterion: Criterion,
    seed: int,
    options: Options,
    judges: bool = True,
) -> Iterator[Setup]:
    """It plays no episode. If the analysis `judges`, a simulator's requirements are the default."""
    seed = INDEX.check("seed", seed)
    keys = list(dict.fromkeys([*options.info_keys, *info_keys_for(criterion.columns)]))
    with Evaluator(policies, env, replace(options, info_keys=keys)) as evaluator:
        simulator = evaluator.simulator
        if judges and criterion.is_blank and simulator.requirements:
            criterion = Criterion.read(simulator.requirements)
        space = Space(read_ranges(simulator, ranges))
        unseen = set(criterion.columns) - {*simulator.columns, "is_success"}
        yield Setup(evaluator, space, criterion, seed, evaluator.rows, unseen)
        evaluator.finish_progress()


class Study:
    """One stage of one policy's analysis.

    Attributes:
        rng: For the stage's own draws. Every policy meets the same ones, and the same seeds.
        left: The episodes that it may still play.
    """

    def __init__(self, setup: Setup, player: Player, stage: Stage) -> None:
        self.setup, self.player = setup, player
        self.space, self.criterion = setup.space, setup.criterion
        self.rng = np.random.default_rng([setup.seed, stage])
        self._next_seed = stage * SEEDS_IN_A_STAGE + int(self.rng.integers(SEEDS_IN_A_STAGE // 2))
        self.left = MAX_EPISODES
        self._label = stage.name.lower()
        self._points: list[Point] = []
        self._rows: list[list[Row]] = []
        self._seeds: list[int] = []

    def fresh_seeds(self, count: int) -> range:
        """Seeds that no episode has had."""
        self._next_seed += count
        return range(self._next_seed - count, self._next_seed)

    def play(self, worlds: Sequence[Values], seeds: Iterable[int], episodes: int = 1) -> list[Row]:
        """The rows of each world's episodes, world after world."""
        points = [self.listed(world, ahead) for ahead, world in enumerate(worlds)]
        return self.play_points(points, seeds, episodes)

    def fails(
        self, worlds: Sequence[Values], seeds: Iterable[int], episodes: int = 1
    ) -> np.ndarray:
        """Which of those episodes fail."""
        return self.criterion.margins(self.play(worlds, seeds, episodes)) < 0

    def play_points(
        self, points: Sequence[Point], seeds: Iterable[int], episodes: int
    ) -> list[Row]:
        pairs = zip(points, seeds, strict=True)
        trials = [Trial(point.params, seed, episodes) for point, seed in pairs]
        played = self.setup.play(self.player, trials)
        self.left -= episodes * len(trials)
        for point, trial, some in zip(points, trials, played, strict=True):
            self.adopt(point, trial.seed, some)
        rows = [row for some in played for row in some]
        self.setup.check_columns(rows)
        self.criterion.values(rows)  # so that the report has what this adds to them
        return rows

    def adopt(self, point: Point, seed: int, rows: list[Row]) -> None:
        """Put in the report some episodes whose seeds count up from `seed`."""
        self._points.append(point)
        self._rows.append(rows)
        self._seeds += range(seed, seed + len(rows))

    def listed(self, world: Values, ahead: int = 0) -> Point:
        """The next world of the report, or one that many after it."""
        index = len(self._points) + ahead
        return Point(LISTED, float(index), dict(world), f"{self._label} {index}")

    @property
    def is_empty(self) -> bool:
        return not self._points

    def report(self) -> Report:
        """Every episode so far, with the `seed` that it was reset with."""
        cells = [(self.player, point) for point in self._points]
        episodes = table(cells, self._rows, self.setup.evaluator.options.info_keys)
        if "seed" not in episodes:
            episodes["seed"] = self._seeds
        listed = sum(point.name is not None for point in self._points)
        return Report(episodes, self.setup.settings() | {"worlds": listed})


class Cap:
    """Counts the episodes that are played through its `setup`."""

    def __init__(self, setup: Setup, episodes: int) -> None:
        self.left = episodes

        def play(player: Player, trials: Sequence[Trial]) -> list[list[Row]]:
            self.left -= sum(trial.episodes for trial in trials)
            return setup.play(player, trials)

        self.setup = setup._replace(play=play)

    def allow(self, study: Study, share: float) -> Study:
        """Let it play at most this share of what is left."""
        study.left = int(share * self.left)
        return study


def joined(reports: Sequence[Report]) -> Report:
    """Of several stages or policies, with the settings of the last."""
    episodes = pd.concat([report.episodes for report in reports], ignore_index=True)
    episodes["diverged"] = episodes["episode_return"].isna()
    worlds = sum(report.settings["worlds"] for report in reports)
    return Report(episodes, reports[-1].settings | {"worlds": worlds})
