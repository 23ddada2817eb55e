"""Which parameters matter most: Sobol's shares of a metric's variance."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from robust_gym.analysis import phrases
from robust_gym.analysis.criterion import Criterion, Metric
from robust_gym.analysis.study import Stage, Study, set_up
from robust_gym.core.checks import COUNT
from robust_gym.core.files import PathLike
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.parameters.spans import Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_ROWS = 16
RESAMPLES = 500
UNCLEAR = 0.005  # a share whose interval reaches below this, and so rounds to 0%
NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True, repr=False)
class Effects(phrases.Told):
    """What `sensitivity` found.

    Attributes:
        table: `parameter`; `first_order`, the share of the variance that it explains alone; and
            `total`, which adds its interactions with other parameters and with chance. Each has a
            95% interval, as `_low` and `_high`. The largest total comes first.
        varies: False if the metric was the same in every world, so that every share is 0.
        report: The episodes.
    """

    table: pd.DataFrame
    varies: bool
    report: Report
    _metric: Metric

    def sentences(self) -> list[str]:
        noun, count = self._metric.noun, len(self.report.episodes)
        flagged = phrases.on_divergence(self.report, "were given the worst finite value")
        if not self.varies:
            flat = f"The {noun} never varied in the {count:,} worlds played to rank the parameters."
            return [flat, *flagged]
        top, others = self.table.iloc[0], self.table.iloc[1:]
        if top["total_low"] < UNCLEAR:
            return [f"{count:,} worlds are too few to say which parameter matters most.", *flagged]
        rivals = others["parameter"][others["total_high"] >= top["total_low"]]
        ends = f"{top['total_low']:.0%} to {top['total_high']:.0%}"
        size = f"{top['total']:.0%} of the variance ({ends})"
        found = [f"Over {count:,} worlds, the {noun} depends most on {top['parameter']}: {size}."]
        if len(rivals):
            found = [
                f"Over {count:,} worlds, {top['parameter']} had the largest share: {size}.",
                f"The share of {phrases.few(rivals)} may be as large.",
            ]
        return [*found, "Shares include interactions, so they can add up to over 100%.", *flagged]

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the ranked shares, and save them to `path`."""
        from robust_gym.analysis.methods import plots

        return plots.save(plots.effects(self.table, self._metric), path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for JSON."""
        return phrases.for_json({"table": self.table, "varies": self.varies, "text": str(self)})


def sensitivity(
    policy: object,
    env: EnvSource,
    ranges: Ranges = None,
    *,
    worlds: int = 4096,
    metric: str = "episode_return",
    higher_is_better: bool | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
    progress: bool = True,
) -> Effects:
    """Rank parameters by their share of a metric's variance, when all of them move at once.

    Args:
        policy: One policy, as for `sweep`, whose other arguments these are.
        env: An id, or a function that makes an env.
        ranges: `(low, high)` for each parameter or pattern; `usual_ranges` by default. Worlds are
            drawn evenly, and for scales and gains evenly in logs.
        worlds: The most worlds to play, of one episode each. `d` parameters use `n * (d + 2)`,
            where `n` is a power of 2 and at least 16.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: Needed for any metric but the return and `is_success`. An episode that
            diverged is given the worst value.
    """
    worlds = COUNT.check("worlds", worlds)
    criterion = Criterion.read(metric=metric, higher_is_better=higher_is_better)
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    with set_up(policy, env, ranges, criterion, seed, options, judges=False) as setup:
        player, count = setup.only_player(), len(setup.space)
        if worlds < (least := least_worlds(count)):
            raise ValueError(
                f"worlds must be at least {least} for {count} parameters, got {worlds}"
            )
        setup.check_budget(worlds)
        if progress:
            setup.evaluator.show_progress("Ranking", usable_worlds(count, worlds))
        return measure_effects(Study(setup, player, Stage.EFFECTS), worlds)


def least_worlds(parameters: int) -> int:
    return FEWEST_ROWS * (parameters + 2)


def usable_worlds(parameters: int, worlds: int) -> int:
    return (parameters + 2) << ((worlds // (parameters + 2)).bit_length() - 1)


def measure_effects(study: Study, worlds: int) -> Effects:
    """Saltelli's design: `A`, `B`, and for each parameter `A` with that column of `B`.

    The episode's seed is one more input, so `B` has its own and the others share `A`'s.
    """
    count = len(study.space)
    rows = usable_worlds(count, worlds) // (count + 2)
    a, b = np.hsplit(stats.qmc.Sobol(2 * count, seed=study.rng).random(rows), 2)
    mixed = [np.where(np.arange(count) == column, b, a) for column in range(count)]
    seeds_a, seeds_b = list(study.fresh_seeds(rows)), list(study.fresh_seeds(rows))
    drawn = study.space.draw(np.concatenate([a, b, *mixed]))
    values = study.criterion.values(study.play(drawn, seeds_a + seeds_b + seeds_a * count))
    values = _with_the_worst_for_nan(values, study.criterion.metric).reshape(count + 2, rows)

    picks = study.rng.integers(rows, size=(RESAMPLES, rows))
    chunks = np.array_split(
        picks, min(RESAMPLES // 2, 1 + RESAMPLES * values.size // NUMBERS_AT_ONCE)
    )
    resampled = np.concatenate([_indices(values[:, chunk]) for chunk in chunks], axis=1)
    estimates = _indices(np.stack([values] * 2, axis=1))[:, 0]  # scipy fails on a lone index
    lows, highs = np.quantile(resampled, [0.025, 0.975], axis=1)
    table = pd.DataFrame({"parameter": list(study.space.nominal)})
    for row, name in enumerate(("first_order", "total")):
        table[name] = estimates[row]
        table[f"{name}_low"] = lows[row]
        table[f"{name}_high"] = highs[row]
    table = table.sort_values("total", ascending=False, kind="stable", ignore_index=True)
    return Effects(table, bool(np.ptp(values) > 0), study.report(), study.criterion.metric)


def _with_the_worst_for_nan(values: np.ndarray, metric: Metric) -> np.ndarray:
    finite = values[~np.isnan(values)]
    if len(finite) < values.size:
        message = "sensitivity gives each episode that diverged the worst finite value"
        warnings.warn(message, stacklevel=4)
    worst = np.min if metric.higher_is_better else np.max
    return np.nan_to_num(values, nan=worst(finite) if len(finite) else 0.0)


def _indices(values: np.ndarray) -> np.ndarray:
    """From `(parameters + 2, samples, rows)` to `(first order and total, samples, parameters)`."""
    values = (values - values.min()) / (np.ptp(values) or 1)
    designs = {"f_A": values[0], "f_B": values[1], "f_AB": values[2:]}
    with np.errstate(invalid="ignore", divide="ignore"):  # scipy gives 0 where nothing varies
        found = stats.sobol_indices(func=designs, n=values.shape[-1])
    shape = 2, values.shape[1], len(values) - 2
    return np.reshape([found.first_order, found.total_order], shape).clip(0, 1)
