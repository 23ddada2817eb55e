"""The smallest change, of any mix of parameters, that breaks a policy."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from robust_gym._checks import COUNT
from robust_gym._files import PathLike
from robust_gym.analysis import words
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.search import Box, Search, least_worlds
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Stage, Study, set_up
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.rows import check_table
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.parameters.spans import Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Failure(words.Told):
    """What `find_failure` found. A nearer failure may exist, and finding none is no proof.

    Attributes:
        found: Whether a world failed, and failed again on fresh seeds.
        params: The parameters that had to move, the furthest first.
        distance: From the nominal world. One parameter at the end of its range is 1. It is 0 if
            the nominal world fails, and infinite if no failure was found.
        score: The metric's mean in that world, over the episodes that confirmed it.
        seeds: Those episodes' seeds.
        nominal_score: The mean in the nominal world.
        threshold: The mean that passes. With `require`, it and the scores are pass rates.
        broken: How many of the confirming episodes broke each requirement that any did.
        report: The episodes of the whole search.
    """

    found: bool
    params: dict[str, Any]
    distance: float
    score: float
    seeds: range
    nominal_score: float
    threshold: float
    broken: dict[str, int]
    report: Report
    _criterion: Criterion
    _space: Space

    def sentences(self) -> list[str]:
        noun, limit = self._criterion.metric.noun, words.number(self.threshold)
        flagged = words.on_divergence(self.report, "failed their worlds")
        failing = f"whose mean {noun} stayed {self._criterion.metric.worse} {limit}"
        if self._criterion.requirements:
            failing = "in which most episodes failed"
            flagged = words.on_divergence(self.report, "count as failures")
            flagged += [words.on_broken(self.broken)] if self.found else []
        if not self.found:
            count = self.report.settings["worlds"]
            return [
                f"A search of {count:,} worlds found none {failing} on fresh seeds.",
                "That is not proof that there is none.",
                *flagged,
            ]
        outcome = (
            f"the mean {noun} is {words.number(self.score)}, {self._criterion.metric.worse} {limit}"
        )
        if self._criterion.requirements:
            outcome = f"the pass rate is {words.percent(self.score)}"
        elif math.isnan(self.score):
            outcome = "episodes diverge"
        if not self.params:
            return [f"The policy already fails in the nominal world, where {outcome}.", *flagged]
        return [
            f"The nearest failure found has {words.levels(self.params)}.",
            f"There, on {len(self.seeds)} fresh episodes, {outcome}; in the nominal world it is "
            f"{words.number(self.nominal_score)}.",
            f"Its distance is {self.distance:.2g}, where one parameter at its range's end is 1.",
            *flagged,
        ]

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the search and the parameters that moved, and save them to `path`."""
        from robust_gym.analysis import plots

        figure = plots.search(
            self.report, self._space, self._criterion.metric, self.threshold, self.params
        )
        return plots.save(figure, path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for JSON."""
        names = "found", "params", "distance", "score", "nominal_score", "threshold", "broken"
        replay = {"seed": self.seeds.start, "episodes": len(self.seeds), "text": str(self)}
        return words.for_json({name: getattr(self, name) for name in names} | replay)


def find_failure(
    policy: object,
    env: EnvSource,
    ranges: Ranges = None,
    *,
    threshold: float | None = None,
    require: Require = None,
    worlds: int = 1024,
    episodes: int = 5,
    metric: str = "episode_return",
    higher_is_better: bool | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
    progress: bool = True,
) -> Failure:
    """Search for the failing world that is nearest the nominal one.

    Distance is the Euclidean norm of each parameter's share of the way from nominal to the end of
    its range, in logs for scales and gains.

    Args:
        policy: One policy, as for `sweep`, whose other arguments these are.
        env: An id, or a function that makes an env.
        ranges: `(low, high)` around nominal for each parameter or pattern; `usual_ranges` by
            default.
        threshold: A world fails if its mean is worse than this, or if an episode diverges.
        require: In place of a threshold, what each episode must meet, such as
            `["terminated == 0", "episode_return >= 900"]`. A robot has its own by default.
            A world then fails if more than half of its episodes do.
        worlds: The budget. It plays at most `worlds * episodes` episodes, confirmation included.
        episodes: In each world.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: Needed for any metric but the return and `is_success`.
    """
    criterion = Criterion.read(require, threshold, metric, higher_is_better)
    worlds, episodes = COUNT.check("worlds", worlds), COUNT.check("episodes", episodes)
    options = Options(deterministic, n_jobs, info_keys, max_episode_steps)
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        player = setup.only_player()
        setup.criterion.check_judges()
        check_search(setup.space, worlds, episodes)
        setup.check_budget(worlds * episodes)
        if progress:
            setup.evaluator.show_progress("Searching", worlds * episodes)
        failure = search_failure(Study(setup, player, Stage.SEARCH), worlds, episodes)
        setup.evaluator.note_progress("Searching", worlds * episodes - setup.evaluator.played)
        return failure


def check_search(space: Space, worlds: int, episodes: int) -> None:
    space.check_holds_nominal()
    if worlds < (least := least_worlds(len(space))):
        raise ValueError(
            f"worlds must be at least {least} for {len(space)} parameters, got {worlds}"
        )
    check_table(worlds * episodes, space.nominal, info_keys=())


class _Outcome(NamedTuple):
    score: float
    seeds: range
    broken: dict[str, int]


def search_failure(study: Study, worlds: int, episodes: int) -> Failure:
    space, criterion = study.space, study.criterion
    thorough: dict[bytes, _Outcome] = {}  # of the positions that were played more than once over

    def oracle(positions: np.ndarray, repeats: int) -> np.ndarray:
        seeds = study.fresh_seeds(episodes * repeats)
        shifted = [space.world(position) for position in positions]
        rows = study.play(shifted, [seeds.start] * len(shifted), episodes=len(seeds))
        margins = criterion.margins(rows).reshape(len(shifted), -1)
        if repeats > 1 and (margins.mean() < 0 or not thorough):
            score = float(criterion.values(rows).mean())
            thorough[positions.tobytes()] = _Outcome(
                score, seeds, criterion.broken(pd.DataFrame(rows))
            )
        return margins

    position = Search(oracle, Box(*space.steps()), worlds, study.rng).run()
    world, outcome = space.nominal, _Outcome(math.nan, range(0), {})
    if position is not None:
        world, outcome = space.world(position), thorough[position.tobytes()]
    moved = space.positions(world)
    return Failure(
        found=position is not None,
        params={name: world[name] for name in moved},
        distance=math.inf if position is None else math.hypot(*moved.values()),
        score=outcome.score,
        seeds=outcome.seeds,
        nominal_score=next(iter(thorough.values())).score,
        threshold=criterion.line,
        broken=outcome.broken,
        report=study.report(),
        _criterion=criterion,
        _space=space,
    )
