"""The smallest change, of any mix of parameters, that breaks a policy."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robust_gym._checks import COUNT, FINITE
from robust_gym._files import PathLike
from robust_gym.analysis import words
from robust_gym.analysis.search import Box, Search, least_worlds
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Metric, Stage, Study, set_up
from robust_gym.evaluation.envs import EnvSource
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.rows import check_table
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
        threshold: The mean that passes.
        report: The episodes of the whole search.
    """

    found: bool
    params: dict[str, Any]
    distance: float
    score: float
    seeds: range
    nominal_score: float
    threshold: float
    report: Report
    _metric: Metric
    _space: Space

    def sentences(self) -> list[str]:
        noun, limit = self._metric.noun, words.number(self.threshold)
        flagged = words.on_divergence(self.report, "failed their worlds")
        if not self.found:
            count = self.report.settings["worlds"]
            return [
                f"A search of {count:,} worlds found none whose mean {noun} stayed "
                f"{self._metric.worse} {limit} on fresh seeds.",
                "That is not proof that there is none.",
                *flagged,
            ]
        outcome = f"the mean {noun} is {words.number(self.score)}, {self._metric.worse} {limit}"
        if math.isnan(self.score):
            outcome = "episodes diverge"
        if not self.params:
            return [f"The policy already fails in the nominal world, where {outcome}.", *flagged]
        return [
            f"The nearest failure found has {words.levels(self.params)}.",
            f"There, on {len(self.seeds)} fresh episodes, {outcome}; the nominal mean is "
            f"{words.number(self.nominal_score)}.",
            f"Its distance is {self.distance:.2g}, where one parameter at its range's end is 1.",
            *flagged,
        ]

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the search and the parameters that moved, and save them to `path`."""
        from robust_gym.analysis import plots

        figure = plots.search(self.report, self._space, self._metric, self.threshold, self.params)
        return plots.save(figure, path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for JSON."""
        names = "found", "params", "distance", "score", "nominal_score", "threshold"
        replay = {"seed": self.seeds.start, "episodes": len(self.seeds), "text": str(self)}
        return words.for_json({name: getattr(self, name) for name in names} | replay)


def find_failure(
    policy: Any,
    env: EnvSource,
    ranges: Ranges = None,
    *,
    threshold: float,
    worlds: int = 1024,
    episodes: int = 5,
    metric: str = "episode_return",
    higher_is_better: bool = True,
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
        worlds: The budget. It plays at most `worlds * episodes` episodes, confirmation included.
        episodes: In each world.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: False for a cost.
    """
    threshold = FINITE.check("threshold", threshold)
    worlds, episodes = COUNT.check("worlds", worlds), COUNT.check("episodes", episodes)
    with set_up(
        policy,
        env,
        ranges,
        metric=metric,
        higher_is_better=higher_is_better,
        seed=seed,
        n_jobs=n_jobs,
        deterministic=deterministic,
        max_episode_steps=max_episode_steps,
        info_keys=info_keys,
    ) as setup:
        run = setup.only_run()
        check_search(setup.space, worlds, episodes)
        setup.check_budget(worlds * episodes)
        if progress:
            setup.evaluator.show_progress("Searching", worlds * episodes)
        failure = search_failure(Study(setup, run, Stage.SEARCH), threshold, worlds, episodes)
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


def search_failure(study: Study, threshold: float, worlds: int, episodes: int) -> Failure:
    space = study.space
    thorough: dict[bytes, _Outcome] = {}  # of the positions that were played more than once over

    def oracle(positions: np.ndarray, repeats: int) -> np.ndarray:
        seeds = study.fresh_seeds(episodes * repeats)
        shifted = [space.world(position) for position in positions]
        values = study.play(shifted, [seeds.start] * len(shifted), episodes=len(seeds))
        margins = study.metric.margins(values, threshold)
        if repeats > 1 and (margins.mean() < 0 or not thorough):
            thorough[positions.tobytes()] = _Outcome(float(values.mean()), seeds)
        return margins

    position = Search(oracle, Box(*space.steps()), worlds, study.rng).run()
    world, outcome = space.nominal, _Outcome(math.nan, range(0))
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
        threshold=threshold,
        report=study.report(),
        _metric=study.metric,
        _space=space,
    )
