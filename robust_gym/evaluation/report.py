"""The result of a sweep."""

from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from robust_gym._checks import FINITE, check_choice
from robust_gym._files import PathLike
from robust_gym.evaluation import statistics, storage

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """Episode rows, and the statistics and plots that follow from them.

    Attributes:
        episodes: One row per episode.
        settings: What the sweep ran: the env, `grid`, `nominal` values, seed and so on.
        versions: The libraries that ran it.
    """

    def __init__(
        self,
        episodes: pd.DataFrame,
        settings: dict[str, Any],
        versions: dict[str, str] | None = None,
    ) -> None:
        self.episodes = storage.tidy(episodes)
        self.settings = storage.plain(settings)
        self.versions = storage.library_versions() if versions is None else versions

    @property
    def intervals(self) -> str:
        """A sentence that says what the intervals range over."""
        runs = self.episodes.groupby("policy", sort=False)["run"].nunique()
        single = ", ".join(runs.index[runs == 1])
        if not single:
            return "95% intervals over training runs."
        if (runs == 1).all():
            return "95% intervals over episodes of a single run: they leave out training variance."
        return f"95% intervals over training runs; over episodes for single runs ({single})."

    def summary(
        self, metric: str = "episode_return", *, higher_is_better: bool = True
    ) -> pd.DataFrame:
        """`policy, parameter, value, mean, low, high, cvar`, one row per policy and world.

        A crossed grid adds a column for each parameter. `low` and `high` bound the mean with 95%
        confidence; see `intervals`. `cvar` is the mean of the worst tenth of the episodes, which
        are the highest if `higher_is_better` is false.
        """
        crossed = list(self.settings["grid"]) if self.settings["cross"] else []
        keys = ["policy", "parameter", "value", *crossed]
        table = statistics.summarize(self.episodes, keys, metric, higher_is_better)
        table.attrs["intervals"] = self.intervals
        return table

    def breaking_point(
        self,
        threshold: float,
        on: str = "mean",
        metric: str = "episode_return",
        *,
        higher_is_better: bool = True,
    ) -> pd.DataFrame:
        """`policy, parameter, direction, last_pass, first_fail`, going outward from nominal.

        A level passes if the summary's column `on` is at least `threshold` (at most, if
        `higher_is_better` is false). `first_fail` is NaN if every level passed, and `last_pass` if
        the first failed. A crossed grid is read along the lines where the rest is nominal.
        """
        threshold = FINITE.check("threshold", threshold)
        check_choice("statistic (on)", on, ("mean", "low", "high", "cvar"))
        rows = []
        for policy, name, line in self._lines(
            self.summary(metric, higher_is_better=higher_is_better)
        ):
            if line[on].isna().any():
                raise ValueError(
                    f"{policy!r} has no {on} of {metric} at some levels of {name}. Each level "
                    "needs an episode with that metric, and an interval needs two."
                )
            passed = line[on] >= threshold if higher_is_better else line[on] <= threshold
            nominal = self.settings["nominal"][name]
            start = nominal if isinstance(nominal, Real) else 0.0  # per-dimension noise
            rows += [(policy, name, *side) for side in statistics.breaks(passed, float(start))]
        if not rows:
            raise ValueError(
                "breaking_point moves one parameter at a time, so a crossed grid must include the "
                f"nominal values {self.settings['nominal']}"
            )
        columns = ["policy", "parameter", "direction", "last_pass", "first_fail"]
        return pd.DataFrame(rows, columns=columns)

    def _lines(self, summary: pd.DataFrame) -> Iterator[tuple[Any, str, pd.DataFrame]]:
        """The summary's rows along which one parameter moves, indexed by its level."""
        nominal = self.settings["nominal"]
        for policy, rows in summary.groupby("policy", sort=False):
            for name in nominal:
                if self.settings["cross"]:
                    others = pd.Series({k: v for k, v in nominal.items() if k != name})
                    line = rows[rows[others.index].eq(others).all(axis=1)].set_index(name)
                else:
                    line = rows[rows["parameter"] == name].set_index("value")
                if not line.empty:
                    yield policy, name, line

    def plot(self, path: PathLike | None = None, metric: str = "episode_return") -> "Figure":
        """Draw a panel per parameter, or heat maps for a crossed grid, and save it to `path`."""
        from robust_gym.evaluation import plots

        draw = plots.heat_maps if self.settings["cross"] else plots.curves
        figure = draw(self.summary(metric), self.settings["nominal"], metric)
        if path is not None:
            plots.save(figure, path)
        return figure

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write `episodes.csv` and `report.json` into `folder`."""
        if not overwrite:
            storage.refuse_to_overwrite(Path(folder))
        storage.save(Path(folder), self.episodes, self.settings, self.versions)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Read what `save` wrote."""
        return cls(*storage.load(Path(folder)))

    def __repr__(self) -> str:
        table = self.summary().dropna(axis=1, how="all")
        return f"{table.to_string(index=False, float_format='{:.4g}'.format)}\n{self.intervals}"
