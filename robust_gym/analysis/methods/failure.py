"""The smallest change, of any mix of parameters, that breaks a policy."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import FEWEST_TO_CONFIRM, world_is_shown_to_fail
from robust_gym.analysis.methods.baseline import Baseline, play_baseline, played_on
from robust_gym.analysis.methods.pruning import needed_shifts
from robust_gym.analysis.methods.search import SIMPLICITY, Box, Search, least_worlds
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Stage, Study, set_up
from robust_gym.core.checks import COUNT
from robust_gym.core.files import PathLike
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.rows import check_table
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options, Row
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_KNOWN, MOST_HINTS = 3, 16  # failures from other stages to confirm, and to start from
PRUNING, FOR_PRUNING = 4, 0.15  # episodes of each world; a share of the search's


@dataclass(frozen=True, repr=False)
class Failure(phrases.Told):
    """What `find_failure` found. A nearer failure may exist, and finding none is no proof.

    Attributes:
        found: Whether a world failed, and was then shown to fail on fresh seeds.
        params: The parameters that had to move, the furthest first.
        distance: From the nominal world. One parameter at the end of its range is 1. It is 0 if
            the nominal world fails, and infinite if no failure was found.
        score: The metric's mean in that world, over the episodes that confirmed it.
        seeds: Those episodes' seeds.
        failed_seeds: Those of them that failed, the worst first.
        nominal_score: The mean in the nominal world.
        threshold: The mean that passes. With `require`, it and the scores are pass rates.
        broken: How many of the confirming episodes broke each requirement that any did.
        report: The episodes of the whole search.
    """

    found: bool
    params: dict[str, float]
    distance: float
    score: float
    seeds: range
    failed_seeds: list[int]
    nominal_score: float
    threshold: float
    broken: dict[str, int]
    report: Report
    _criterion: Criterion
    _space: Space
    _rows: list[Row]

    @property
    def world(self) -> dict[str, float]:
        """What to replay: `params`, and the nominal values of any other ranges that were fitted."""
        return self.params | self._space.fitted | self.params

    def findings(self) -> list[str]:
        """What was found, and how surely."""
        criterion = self._criterion
        if not self.found:
            count = self.report.settings["worlds"]
            margin = criterion.metric.margins(np.array(self.nominal_score), self.threshold)
            if margin < 0 and count == 1:
                return ["The nominal world is itself too near failing for a search to mean much."]
            return [
                f"None of the {count:,} worlds searched was shown to fail on fresh seeds.",
                "That is not proof that there is none.",
            ]
        if not self.params:
            failed = phrases.count((len(self.failed_seeds), len(self.seeds)))
            said = f"It already fails in the nominal world, in {failed} episodes."
            return [said, *self._on_what_broke()]
        outcome = f"There, {len(self.failed_seeds):,} of {len(self.seeds):,} fresh episodes failed"
        if math.isnan(self.score):
            outcome += ", and episodes diverge"
        elif not criterion.requirements:
            mean = phrases.number(self.score, unlike=self.threshold)
            outcome += f", and the mean {criterion.metric.noun} was {mean}"
        return [
            f"It breaks with {phrases.levels(self.params, self._space.spans)}.",
            f"{outcome}.",
            *self._on_what_broke(),
        ]

    def _on_what_broke(self) -> list[str]:
        return [phrases.on_broken(self.broken)] if len(self._criterion.requirements) > 1 else []

    def sentences(self) -> list[str]:
        found = self.findings()
        nominal = phrases.number(self.nominal_score, unlike=self.threshold)
        found.append(f"The nominal world's mean {self._criterion.metric.noun} is {nominal}.")
        if self.params:
            found.append(
                f"The failure's distance is {self.distance:.2g}, where one parameter at the end "
                "of its range is 1."
            )
        return found + phrases.on_divergence(self.report, "count as failures")

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the search and the parameters that moved, and save them to `path`."""
        from robust_gym.analysis.methods import plots

        figure = plots.search(
            self.report, self._space, self._criterion.metric, self.threshold, self.params
        )
        return plots.save(figure, path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for JSON."""
        names = "found", "params", "distance", "score", "nominal_score", "threshold", "broken"
        replay: dict[str, Any] = {"seed": self.seeds.start, "episodes": len(self.seeds)}
        replay |= {"failed_seeds": self.failed_seeds, "text": str(self)}
        return phrases.for_json({name: getattr(self, name) for name in names} | replay)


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
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        player = setup.only_player()
        setup.criterion.check_judges()
        check_search(setup.space, worlds, episodes)
        setup.check_budget(worlds * episodes)
        if progress:
            setup.evaluator.show_progress("Searching", worlds * episodes)
        first = episodes * _repeats(worlds, episodes)
        nominal = played_on(setup, play_baseline(setup, player, first), worlds * episodes // 2)
        study, margins = Study(setup, player, Stage.SEARCH), setup.criterion.margins(nominal.rows)
        if margins.mean() < 0:
            return unshifted_failure(
                study, nominal, world_is_shown_to_fail(setup.criterion, margins)
            )
        return search_failure(study, worlds - len(nominal.rows) // episodes, episodes, nominal)


def check_search(space: Space, worlds: int, episodes: int) -> None:
    space.check_holds_nominal()
    if worlds < (least := least_worlds(len(space))):
        raise ValueError(
            f"worlds must be at least {least} for {len(space)} parameters, got {worlds}"
        )
    check_table(worlds * episodes, space.nominal, info_keys=())


def _repeats(worlds: int, episodes: int) -> int:
    """The worlds' worth of episodes that confirm a failure."""
    return max(4 if worlds >= 256 else 2, math.ceil(FEWEST_TO_CONFIRM / episodes))


class Seen(NamedTuple):
    """A world that another stage saw fail, and the margins of those episodes."""

    world: Values
    margins: np.ndarray


class _Evidence(NamedTuple):
    """A world, and episodes in it whose seeds count up from `seed`."""

    world: Values
    seed: int
    rows: list[Row]


def search_failure(
    study: Study,
    worlds: int,
    episodes: int,
    nominal: Baseline,
    known: Sequence[Seen] = (),
    suspected: Sequence[Values] = (),
    among: Space | None = None,
    is_shown: Callable[[np.ndarray], bool] | None = None,
) -> Failure:
    """The answer is no further than the nearest of the `known` failing worlds that fails again.

    `suspected` are worlds in which one episode failed. It moves only the parameters `among`.
    `is_shown` judges a world by its margins, in place of `world_is_shown_to_fail`.
    """
    space, criterion = study.space, study.criterion
    among, is_shown = among or space, is_shown or partial(world_is_shown_to_fail, criterion)
    study.adopt(study.listed(space.nominal), nominal.seed, nominal.rows)
    study.left = worlds * episodes
    if len(among) > 1 and FOR_PRUNING * study.left >= 2 * FEWEST_TO_CONFIRM:
        worlds = math.ceil((1 - FOR_PRUNING) * worlds)
    repeats, confirmed = _repeats(worlds, episodes), {}

    def play(shifted: Sequence[Values], times: int, earlier: Sequence[float] = ()) -> np.ndarray:
        seeds = study.fresh_seeds(episodes * times)
        rows = study.play(shifted, [seeds.start] * len(shifted), episodes=len(seeds))
        margins = criterion.margins(rows).reshape(len(shifted), -1)
        fails_again = times == repeats and margins.mean() < 0
        if fails_again and is_shown(np.append(earlier, margins)):
            confirmed[space.distance(shifted[0])] = _Evidence(shifted[0], seeds.start, rows)
        return margins

    nearest_first = sorted(known, key=lambda seen: space.distance(seen.world))
    clearest = [seen for seen in nearest_first if is_shown(seen.margins)]
    doubtful = list(takewhile(lambda seen: not clearest or seen is not clearest[0], nearest_first))
    tried = [*doubtful[: min(MOST_KNOWN, worlds // repeats - 1)], *clearest[:MOST_KNOWN]]
    for seen in tried:
        if worlds >= repeats and not confirmed:
            play([space.nominal | dict(seen.world)], repeats, seen.margins.tolist())
            worlds -= repeats
    best_known = min(confirmed, default=math.inf)
    if worlds >= 2 * repeats + len(among):
        hints = [space.nominal | dict(seen.world) for seen in tried]
        hints += [dict(each) for each in sorted(suspected, key=space.distance)[:MOST_HINTS]]
        search = Search(
            lambda positions, times: play(
                [space.nominal | among.world(each) for each in positions], times
            ),
            Box(*among.steps()),
            worlds,
            study.rng,
            repeats,
            is_shown,
        )
        positions = [[span.position(hint[span.name]) for span in among.spans] for hint in hints]
        search.run(np.array(positions) if hints else None)
    nearest = min(confirmed, default=math.inf)
    is_as_near = best_known <= SIMPLICITY * nearest  # and it moves one parameter alone
    found = confirmed.get(best_known if is_as_near else nearest)
    return _result(study, found and _without_needless_shifts(study, found, is_shown), nominal)


def unshifted_failure(study: Study, nominal: Baseline, is_shown: bool) -> Failure:
    """For a nominal world that fails, or is too near that for a search to mean much."""
    world = study.space.nominal
    study.adopt(study.listed(world), nominal.seed, nominal.rows)
    return _result(
        study, _Evidence(world, nominal.seed, nominal.rows) if is_shown else None, nominal
    )


def _without_needless_shifts(
    study: Study, found: _Evidence, is_shown: Callable[[np.ndarray], bool]
) -> _Evidence:
    """On the seeds that confirmed it, a needless shift changes little. Fresh ones then decide."""
    space, criterion, count = study.space, study.criterion, len(found.rows)
    failures = (criterion.margins(found.rows[:PRUNING]) < 0).sum()

    def world_with(names: Sequence[str]) -> Values:
        return space.nominal | {name: found.world[name] for name in names}

    def still_fails(options: list[list[str]]) -> np.ndarray | None:
        if len(options) * PRUNING > study.left - count:
            return None
        rows = study.play([*map(world_with, options)], [found.seed] * len(options), PRUNING)
        margins = criterion.margins(rows).reshape(len(options), -1)
        return (margins.mean(axis=1) < 0) & ((margins < 0).sum(axis=1) >= failures)

    shifts = list(space.positions(found.world))
    if len(shifts) < 2 or (needed := needed_shifts(shifts, still_fails)) in (shifts, []):
        return found
    seed = study.fresh_seeds(count).start
    rows = study.play([world_with(needed)], [seed], count)
    return _Evidence(world_with(needed), seed, rows) if is_shown(criterion.margins(rows)) else found


def _result(study: Study, found: _Evidence | None, nominal: Baseline) -> Failure:
    space, criterion = study.space, study.criterion
    world, seed, rows = found or _Evidence(space.nominal, 0, [])
    margins = criterion.margins(rows) if rows else np.zeros(0)
    worst_first = np.argsort(margins, kind="stable")[: (margins < 0).sum()]
    return Failure(
        found=found is not None,
        params={name: world[name] for name in space.positions(world)},
        distance=space.distance(world) if found else math.inf,
        score=float(criterion.values(rows).mean()) if rows else math.nan,
        seeds=range(seed, seed + len(rows)),
        failed_seeds=(seed + worst_first).tolist(),
        nominal_score=float(criterion.values(nominal.rows).mean()),
        threshold=criterion.line,
        broken=criterion.broken(pd.DataFrame(rows)) if rows else {},
        report=study.report(),
        _criterion=criterion,
        _space=space,
        _rows=rows,
    )
