"""The result of a sweep."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from robust_gym.core.checks import check_choice
from robust_gym.core.files import PathLike
from robust_gym.core.run_folder import run_folder
from robust_gym.evaluation import requirements
from robust_gym.evaluation.report import breaking, comparing, latex, layout, statistics, storage
from robust_gym.evaluation.report.batches import load_unfinished
from robust_gym.evaluation.report.layout import grid_by_policy, world_keys
from robust_gym.evaluation.requirements import Require, direction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PRINTED = 200  # rows of a summary
OVER_RUNS = "Means over the worlds, with 95% intervals over training runs."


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
        self, metric: str = "episode_return", *, higher_is_better: bool | None = None
    ) -> pd.DataFrame:
        """`policy, parameter, value, mean, low, high, cvar`, one row per policy and world.

        A crossed grid or a list of worlds adds a column for each parameter. `low` and `high` bound
        the mean with 95% confidence; see `intervals`. `cvar` is the mean of the worst tenth of the
        episodes, which are the highest if `higher_is_better` is false.

        A world in which episodes diverged or lack the metric has no statistics, and a column
        `diverged` or `missing` counts them. Episodes that are `identical` give no interval.
        `higher_is_better` must be given for any metric but the return and `is_success`.
        """
        check_choice("metric", metric, self.episodes.columns)
        higher_is_better = direction(metric, higher_is_better)
        if self._tasks:
            return self._of_each_task(
                lambda r: r.summary(metric, higher_is_better=higher_is_better)
            )
        table = statistics.summarize(
            self.episodes, world_keys(self.settings), metric, higher_is_better
        )
        table.attrs["intervals"] = self.intervals
        return table

    @property
    def _tasks(self) -> dict[str, dict[str, Any]]:
        return self.settings.get("tasks", {})

    def task(self, name: str) -> "Report":
        """The part of an experiment's report that is about one task."""
        settings = self._tasks[check_choice("task", name, self._tasks)]
        others = {key for each in self._tasks.values() for key in each["nominal"]}
        rows = self.episodes[self.episodes["task"] == name]
        rows = rows.drop(columns=list(others - settings["nominal"].keys()))
        return Report(rows, settings, self.versions)

    def _of_each_task(
        self, table: Callable[["Report"], pd.DataFrame], needs: str = "env"
    ) -> pd.DataFrame:
        names = [name for name, settings in self._tasks.items() if settings[needs]]
        tables = pd.concat({name: table(self.task(name)) for name in names}, names=["task"])
        return tables.reset_index("task").reset_index(drop=True)

    def breaking_point(
        self,
        threshold: float | None = None,
        on: str = "mean",
        metric: str = "episode_return",
        *,
        higher_is_better: bool | None = None,
        require: Require = None,
    ) -> pd.DataFrame:
        """`policy, parameter, direction, last_pass, first_fail`, going outward from nominal.

        A level passes if the summary's column `on` is at least `threshold` (at most, if
        `higher_is_better` is false) and no episode diverged or lacks the metric. `first_fail` is
        NaN if every level passed, and `last_pass` if the first failed.

        With `require` in place of a threshold, a level fails if more than half of its episodes
        break a requirement. A column `requirement` names the one that broke most often.

        A crossed grid is read along the lines where the rest is nominal, and adds a column for each
        parameter. It also has a row `a x b` for each mildest combination that fails, which reads
        along `a` while the others keep the levels in their columns.
        """
        if require is None and threshold is None:
            require = self.settings.get("require")
        if (require is None) == (threshold is None):
            raise ValueError("Give breaking_point one of threshold and require")
        rules = requirements.parse(require)
        if any(task["grid"] for task in self._tasks.values()):
            way = {"higher_is_better": higher_is_better, "require": [*map(str, rules)] or None}
            return self._of_each_task(
                lambda r: r.breaking_point(threshold, on, metric, **way),  # type: ignore[arg-type]
                needs="grid",
            )
        if not self.settings["grid"]:
            raise ValueError("breaking_point needs a grid. For a list of worlds, read summary().")
        if rules:
            judged = breaking.meeting(self.episodes, world_keys(self.settings), rules)
        else:
            higher_is_better = direction(metric, higher_is_better)
            summary = self.summary(metric, higher_is_better=higher_is_better)
            judged = breaking.reaching(summary, threshold, on, metric, higher_is_better)
        read = breaking.across if self.settings["cross"] else breaking.along_axes
        found = [
            {"policy": policy, **row}
            for policy, rows, nominal in grid_by_policy(judged, self.settings)
            for row in read(rows, nominal)
        ]
        if not found:
            raise ValueError(
                "No world failed, and breaking_point moves one parameter at a time, so a crossed "
                f"grid must include the nominal values {self.settings['nominal']}"
            )
        return pd.DataFrame(found)

    def plot(
        self,
        path: PathLike | None = None,
        metric: str = "episode_return",
        *,
        threshold: float | None = None,
        higher_is_better: bool | None = None,
    ) -> "Figure":
        """Draw the summary, and save it to `path`.

        A grid gives a panel per parameter, a crossed one heat maps, and a list a row per world.
        `threshold` is drawn as a line. Several tasks give a panel each, of means over all worlds.
        """
        from robust_gym.evaluation.report import plots

        if len(self._tasks) == 1:
            only = self.task(next(iter(self._tasks)))
            return only.plot(path, metric, threshold=threshold, higher_is_better=higher_is_better)
        if self._tasks:
            rows = self.episodes.assign(score=statistics.metric_values(self.episodes, metric))
            runs = statistics.over_runs(rows, ["task", "policy", "run"], "score")
            means = statistics.over_runs(runs, ["task", "policy"], "mean")
            return plots.save(plots.by_task(means, f"mean {metric}", OVER_RUNS), path)
        summary = self.summary(metric, higher_is_better=higher_is_better)
        higher_is_better = direction(metric, higher_is_better)
        scale = plots.Scale.of(self.episodes, metric, threshold, higher_is_better)
        if self.settings["grid"]:
            draw = plots.heat_maps if self.settings["cross"] else plots.curves
            figure = draw(list(grid_by_policy(summary, self.settings)), scale, self.intervals)
        else:
            figure = plots.worlds(summary, scale, self.intervals)
        return plots.save(figure, path)

    def aggregate(
        self,
        tasks: Sequence[str] | None = None,
        *,
        worlds: str = "*",
        seed: int = 0,
        skip_failed: bool = False,
    ) -> pd.DataFrame:
        """`policy, iqm, low, high`: the interquartile mean of scores over tasks and runs.

        A run's score is its mean return over the worlds, as a share of its task's `score_range`.
        The 95% interval is a stratified bootstrap's, which is too narrow with few runs and tasks.

        Args:
            tasks: All by default. Only policies that ran on all of them are compared.
            worlds: An `fnmatch` pattern for their names; a grid's are `parameter=value`.
            seed: For the bootstrap.
            skip_failed: Score the runs that finished. Otherwise a failed run is a `ValueError`.
        """
        self._check_no_run_failed(skip_failed)
        return comparing.aggregate(self._run_scores(tasks, worlds, comparable=True), seed)

    def _run_scores(
        self, tasks: Sequence[str] | None, worlds: str, comparable: bool
    ) -> pd.DataFrame:
        names = list(self._tasks) if tasks is None else [tasks] if isinstance(tasks, str) else tasks
        ranges = {
            name: self._tasks[check_choice("task", name, self._tasks)]["score_range"]
            for name in names
        }
        if comparable and len(ranges) > 1 and not all(ranges.values()):
            lacking = [name for name in ranges if not ranges[name]]
            raise ValueError(f"Scores of several tasks need a score_range, which {lacking} lack")
        rows = self.episodes
        if not self._tasks:
            rows, ranges = rows.assign(task="return"), {"return": self.settings.get("score_range")}
        chosen = comparing.in_worlds(rows[rows["task"].isin(list(ranges))], worlds)
        return comparing.run_scores(chosen, ranges)

    def _check_no_run_failed(self, skip_failed: bool) -> None:
        if (failed := self.settings.get("failed")) and not skip_failed:
            raise ValueError(
                f"These runs failed, so the rest may flatter their policies: {'; '.join(failed)}. "
                "Run the experiment again to retry them, or pass skip_failed=True."
            )

    def compare(
        self, first: str, second: str, metric: str = "episode_return", *, skip_failed: bool = False
    ) -> pd.DataFrame:
        """The `difference` of two policies' means in each world, with a 95% interval.

        Episodes share their seeds, so they are paired. Training runs are independent. The interval
        leaves out the training variance of a policy that has a single run. `skip_failed` is as for
        `aggregate`.
        """
        names = self.episodes["policy"].unique()
        chosen = [check_choice("policy", name, names) for name in (first, second)]
        self._check_no_run_failed(skip_failed)
        rows = self.episodes.assign(score=statistics.metric_values(self.episodes, metric))
        keys = ["task"] * bool(self._tasks)
        for report in map(self.task, self._tasks) if self._tasks else [self]:
            keys += [key for key in world_keys(report.settings) if key not in (*keys, "policy")]
        return comparing.compare(rows[rows["policy"].isin(chosen)], keys, first, second)

    def plot_learning(self, path: PathLike | None = None) -> "Figure":
        """Draw an experiment's mean return over its worlds as training went on."""
        from robust_gym.evaluation.report import plots

        if not self.settings.get("learning"):
            raise ValueError("plot_learning needs an experiment whose [sweep] has `every`")
        rows = pd.DataFrame([{"task": "", **row} for row in self.settings["learning"]])
        means = statistics.over_runs(rows, ["task", "policy", "timesteps"], "mean")
        failed = len(self.settings.get("failed", ()))
        note = f"{OVER_RUNS} Failed runs left out: {failed}." if failed else OVER_RUNS
        return plots.save(plots.by_task(means, "mean return", note), path)

    def to_latex(self, tasks: Sequence[str] | None = None, *, worlds: str = "*") -> str:
        """A table of each policy's mean return on each task, for the booktabs package.

        The arguments are `aggregate`'s, whose result is the last column if there are score ranges.
        """
        scores = self._run_scores(tasks, worlds, comparable=False)
        ranged = all(self._tasks.get(name, {}).get("score_range") for name in scores["task"])
        return latex.results(scores, ranged, self.settings.get("failed", []))

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write `episodes.csv` and `report.json` into `folder`."""
        with run_folder(folder, "sweep", overwrite) as results:
            storage.save(results.drafts, self.episodes, self.settings, self.versions)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Read what `save` wrote, or the episodes in an audit's or comparison's `.unfinished`."""
        if Path(folder).suffix == ".unfinished":
            return cls(*load_unfinished(Path(folder)), versions={})
        return cls(*storage.load(Path(folder)))

    def __repr__(self) -> str:
        return self._as_text(MOST_PRINTED)

    def _as_text(self, most_rows: int | None) -> str:
        if self._tasks:
            parts = (f"{name}\n{self.task(name)._as_text(most_rows)}" for name in self._tasks)
            return "\n\n".join(parts)
        summary = self.summary()
        axes = () if self.settings["cross"] else grid_by_policy(summary, self.settings)
        return f"{layout.as_text(summary, axes, most_rows)}\n{self.intervals}"
