"""What is measured of an episode, and what passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.core.checks import FINITE
from robust_gym.evaluation import requirements
from robust_gym.evaluation.requirements import Require, Requirement
from robust_gym.evaluation.simulator import Row

PASSES = "passes"  # the column that says whether an episode met every requirement
_SLOPE = 1e-6  # too little to outweigh one episode, in any world that could be played


class Metric(NamedTuple):
    name: str
    higher_is_better: bool

    @property
    def noun(self) -> str:
        return {"episode_return": "return", PASSES: "pass rate"}.get(self.name, self.name)

    @property
    def worse(self) -> str:
        return "below" if self.higher_is_better else "above"

    def margins(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """How far each value is on the good side of `threshold`. NaN is infinitely bad."""
        margins = values - threshold if self.higher_is_better else threshold - values
        return np.where(np.isnan(margins), -np.inf, margins)


@dataclass(frozen=True)
class Criterion:
    """A threshold on a metric, or requirements. Those make `PASSES` the metric, and half the line.

    Attributes:
        threshold: None where nothing is judged, or until a default has been found.
    """

    metric: Metric
    threshold: float | None
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def read(
        cls,
        require: Require = None,
        threshold: float | None = None,
        metric: str = "episode_return",
        higher_is_better: bool | None = None,
    ) -> "Criterion":
        """From the arguments that the analyses share."""
        if require is None:
            measured = Metric(metric, requirements.direction(metric, higher_is_better))
            return cls(
                measured, None if threshold is None else FINITE.check("threshold", threshold)
            )
        if threshold is not None or metric != "episode_return" or higher_is_better is not None:
            raise ValueError(
                "require takes the place of threshold, metric and higher_is_better. Write those as "
                "one more requirement, such as 'episode_return >= 900'."
            )
        return cls(Metric(PASSES, True), 0.5, requirements.parse(require))

    @property
    def is_blank(self) -> bool:
        """The user has said nothing of what passes."""
        return self == Criterion(Metric("episode_return", True), None)

    def check_judges(self) -> None:
        if self.threshold is None:
            raise ValueError(
                "Say what must hold: pass require='episode_return >= 900' or threshold=900, or "
                "--require or --threshold to the command."
            )

    @property
    def line(self) -> float:
        assert self.threshold is not None
        return self.threshold

    @property
    def shown_line(self) -> str:
        return f"{self.line:,.15g}"

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        named = [requirement.column for requirement in self.requirements]
        return list(dict.fromkeys(named or [self.metric.name]))

    @property
    def rules(self) -> list[Requirement]:
        """What one episode must meet."""
        sign = ">=" if self.metric.higher_is_better else "<="
        return list(self.requirements) or [Requirement(self.metric.name, sign, self.line)]

    def values(self, rows: Sequence[Row]) -> np.ndarray:
        """The metric of each row, which gains `PASSES` if there are requirements.

        A metric that is not finite marks its episode as diverged, and is NaN.
        """
        if self.requirements:
            met = [rule.met(_column(rows, rule.column)) for rule in self.requirements]
            passes = np.all(met, axis=0)
            for row, flag in zip(rows, passes.tolist(), strict=True):
                row[PASSES] = flag
            return passes.astype(float)
        name = self.metric.name
        for row in rows:
            if name == "is_success":
                row.setdefault(name, False)
            if name not in row and not math.isnan(row["episode_return"]):
                raise ValueError(
                    f"metric is {name!r}, and an episode ended without it in its last info. If "
                    "that is a failure, use require, where a missing value fails."
                )
            if isinstance(row.get(name), float) and not math.isfinite(row[name]):
                row["episode_return"] = math.nan
        return _column(rows, name)

    def margins(self, rows: Sequence[Row]) -> np.ndarray:
        """An episode fails if its margin is below 0, and a world if their mean is.

        Under requirements a margin is 1 or -1, with a trace of the slack for a search to follow.
        """
        margins = self.metric.margins(self.values(rows), self.line)
        if not self.requirements:
            return margins
        slack = [rule.slack(_column(rows, rule.column)) for rule in self.requirements]
        return 2 * margins + _SLOPE * np.mean(slack, axis=0)

    def broken(self, episodes: pd.DataFrame) -> dict[str, int]:
        """How many of these episodes break each requirement that any does, the most first."""
        absent = {rule.column: math.nan for rule in self.rules if rule.column not in episodes}
        counts = (~requirements.met_in(episodes.assign(**absent), self.rules)).sum()
        return counts[counts > 0].sort_values(ascending=False, kind="stable").to_dict()

    def failing(self) -> str:
        """What an episode that fails does: "5% of episodes ..."."""
        if self.requirements:
            return f"break {phrases.listed(map(str, self.requirements), 'or')}"
        return f"have {self.metric.noun} {self.metric.worse} {self.shown_line}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric.name,
            "higher_is_better": self.metric.higher_is_better,
            "threshold": self.threshold,
            "require": [str(requirement) for requirement in self.requirements],
        }


def _column(rows: Sequence[Row], name: str) -> np.ndarray:
    """NaN where an episode lacks it, or has diverged."""
    cells = [None if math.isnan(row["episode_return"]) else row.get(name) for row in rows]
    return requirements.as_numbers(name, cells)
