"""How a policy does in the nominal world, and the default threshold that follows from that."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from robust_gym.analysis import phrases
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import world_is_shown_to_fail
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Setup, Stage, Study
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.play.players import Player, random_player
from robust_gym.evaluation.report.rows import MAX_EPISODES
from robust_gym.evaluation.simulator import EnvSource, Options, Row, Trial

TOWARD_RANDOM = 0.2  # where the default threshold lies
SURE_OF_A_GAIN = 0.99
FOR_A_THRESHOLD, FEWEST_FOR_A_THRESHOLD = 50, 10  # nominal episodes, and as many random ones
_SAY_IT = "say what must hold, with require or a threshold."


class Baseline(NamedTuple):
    """Nominal episodes, whose seeds count up from `seed`, and the metric of each."""

    player: Player
    seed: int
    rows: list[Row]
    values: np.ndarray

    @property
    def mean_length(self) -> float:
        return float(np.mean([row["length"] for row in self.rows]))


def play_baseline(setup: Setup, player: Player, episodes: int) -> Baseline:
    study = Study(setup, player, Stage.BASELINE)
    seed = study.fresh_seeds(episodes).start
    rows = study.play([setup.space.nominal], [seed], episodes)
    return Baseline(player, seed, rows, setup.criterion.values(rows))


def more_of(setup: Setup, baseline: Baseline, episodes: int) -> Baseline:
    player, seed, rows, _ = baseline
    (more,) = setup.play(player, [Trial(setup.space.nominal, seed + len(rows), episodes)])
    rows = rows + [row | {"episode": len(rows) + row["episode"]} for row in more]
    return Baseline(player, seed, rows, setup.criterion.values(rows))


def played_on(setup: Setup, baseline: Baseline, spare: int) -> Baseline:
    """Double the episodes, within `spare`, while the nominal world seems to fail but may not."""
    while len(baseline.rows) <= spare:
        margins = setup.criterion.margins(baseline.rows)
        if margins.mean() >= 0 or world_is_shown_to_fail(setup.criterion, margins):
            break
        spare -= len(baseline.rows)
        baseline = more_of(setup, baseline, len(baseline.rows))
    return baseline


class Settled(NamedTuple):
    """A setup that has a threshold, and what it took to derive one, if anything.

    Attributes:
        baselines: Each player's.
        random_score: A random policy's mean.
        episodes: Those that count against each player's cap.
    """

    setup: Setup
    baselines: list[Baseline]
    random_score: float | None = None
    episodes: int = 0


def settle_the_threshold(
    setup: Setup, cap: int = MAX_EPISODES, rest: int = 0, earlier: int = 0
) -> Settled:
    """`cap` must also hold the `rest` of an analysis.

    A run that goes on keeps its threshold, by playing as many episodes as it did `earlier`.
    """
    if setup.criterion.threshold is not None:
        return Settled(setup, [])
    each = FOR_A_THRESHOLD if cap >= 8 * FOR_A_THRESHOLD else FEWEST_FOR_A_THRESHOLD
    each = earlier or each
    if cap < 2 * each + rest:
        raise ValueError(
            f"episodes must be at least {2 * each + rest} to find a default threshold, got {cap}. "
            "With require or a threshold, fewer will do."
        )
    baselines = [play_baseline(setup, player, each) for player in setup.evaluator.players]
    threshold, random = _default_threshold(setup, baselines, each)
    criterion = replace(setup.criterion, threshold=threshold)
    return Settled(setup._replace(criterion=criterion), baselines, random, 2 * each)


def default_threshold(policies: object, env: EnvSource, seed: int, options: Options) -> float:
    """On the return, as an audit with these arguments and its usual cap would derive it."""
    with Evaluator(policies, env, options) as evaluator:
        setup = Setup(evaluator, Space([]), Criterion.read(), seed, evaluator.rows, unseen=set())
        return settle_the_threshold(setup).setup.criterion.line


def _default_threshold(
    setup: Setup, baselines: Sequence[Baseline], episodes: int
) -> tuple[float, float]:
    metric = setup.criterion.metric
    random = play_baseline(setup, random_player(setup.evaluator.simulator.interface), episodes)
    chance = random.values[np.isfinite(random.values)]
    whole = [baseline for baseline in baselines if np.isfinite(baseline.values).all()]
    if len(chance) < 2 or not whole:
        whose = "a random policy's episodes diverge" if whole else "nominal episodes diverge"
        raise ValueError(f"Give require or a threshold: {whose}, so there is no default")
    best = max(whole, key=lambda baseline: metric.margins(baseline.values, 0).mean())
    mean = best.values.mean()
    if not _beats(metric.margins(best.values, 0), metric.margins(chance, 0)):
        raise ValueError(
            f"The policy cannot be told from a random one: its nominal mean {metric.noun} is "
            f"{phrases.number(mean)}, against {phrases.number(chance.mean())}. A default threshold "
            f"would certify nothing of worth. Check the policy and its preprocessing, or {_SAY_IT}"
        )
    if _mostly_falls(setup, best, random):
        raise ValueError(
            f"Most nominal episodes terminate, after {phrases.number(best.mean_length)} steps on "
            "average, with no sign of success. A default threshold would certify a policy that "
            f"falls. If that is meant, {_SAY_IT}"
        )
    step = TOWARD_RANDOM * (chance.mean() - mean)
    digits = 2 - math.floor(math.log10(abs(step) or 1))  # so that the page can give it exactly
    return round(float(mean + step), digits), float(chance.mean())


def _beats(first: np.ndarray, second: np.ndarray) -> bool:
    """Is the first mean the higher? Welch's test, with the fewer degrees of freedom."""
    error = math.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    needed = stats.t.ppf(SURE_OF_A_GAIN, min(len(first), len(second)) - 1) * error
    is_rounding = np.isclose(first.mean(), second.mean(), atol=0)
    return first.mean() - second.mean() > needed and not is_rounding


def _mostly_falls(setup: Setup, best: Baseline, random: Baseline) -> bool:
    """An end is no fall if it is called a success, comes sooner than by chance, or pays a prize."""
    ended = [row["terminated"] and not row.get("is_success") for row in best.rows]
    if np.mean(ended) <= 0.5 or best.mean_length <= random.mean_length:
        return False
    returns = np.where(ended, [row["episode_return"] for row in best.rows], -np.inf)
    seed = best.seed + int(returns.argmax())
    simulator = setup.evaluator.simulator
    *earlier, last = simulator.watch(best.player.actor, setup.space.nominal, seed).trace["reward"]
    return last <= 2 * max([0.0, *earlier])
