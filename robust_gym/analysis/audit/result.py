"""What `audit` returns, and the JSON file that holds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.analysis.audit.findings import Findings, ranking
from robust_gym.analysis.audit.summary import audit_screen
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits.certificate import Certificate
from robust_gym.analysis.limits.verdict import Word
from robust_gym.analysis.methods.failure import Failure
from robust_gym.analysis.screen import Screen
from robust_gym.analysis.study import joined
from robust_gym.core import migration
from robust_gym.core.files import PathLike, read_versioned
from robust_gym.evaluation.report.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AUDIT_FORMAT = 3


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found. It prints as the first screen of its page.

    Attributes:
        policies: Each policy's `Findings` by name, the best first. `verdict`, `limits`,
            `causes`, `episodes_needed` and the next three can be read here if there is one policy.
        nominal_score (float): The metric's mean with no parameter changed.
        failure (Failure): The nearest failure that was found.
        certificate (Certificate): The ranges that hold with all the parameters moving at once.
        threshold: The value of the metric that passes. With `require`, it is a pass rate of a half.
        random_score: A random policy's mean, if the threshold was derived from it.
        curves: A sweep of each parameter alone.
    """

    policies: Mapping[str, Findings]
    threshold: float
    random_score: float | None
    curves: Report
    _criterion: Criterion

    @property
    def verdict(self) -> Word:
        """`"pass"`, `"fail"` or `"undecided"`, of the failure rate over the whole ranges."""
        return self._only().verdict

    @property
    def limits(self) -> pd.DataFrame:
        """A row for each parameter, with those that matter most first.

        `low` and `high` are the range audited, in `unit`. `together_low` and `together_high` are
        certified with all the parameters moving. With the rest nominal, a limit lies between
        `alone_high`, which held, and `fails_high`, which was shown to fail too often; and likewise
        below. With no limit found, the first is the range's end and the second is NaN. NaN
        otherwise means that nothing is known to hold. `uncovered` says why a parameter has none.
        """
        return self._only().limits

    @property
    def episodes_needed(self) -> int | None:
        """A cap that might decide an undecided verdict."""
        return self._only().episodes_needed

    @property
    def nominal_score(self) -> float:
        return self._only().nominal_score

    @property
    def causes(self) -> pd.DataFrame:
        """The sides of the ranges that fresh episodes confirmed as causes, the largest first.

        `side` is `"low"` or `"high"`, and failures gather `beyond` a level. `removed` estimates the
        share of all failures that holding it at nominal would remove. Of the `episodes` that
        confirmed it, `failures` failed, and `failures_if_held` did with it at nominal.
        """
        return self._only().causes

    @property
    def failure(self) -> Failure:
        return self._only().failure

    @property
    def certificate(self) -> Certificate:
        return self._only().certificate

    def _only(self) -> Findings:
        if len(self.policies) > 1:
            raise AttributeError(f"Choose one of .policies first: {list(self.policies)}")
        return next(iter(self.policies.values()))

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Each policy's `failure_rate`, and its `difference` from the best's, `low` to `high`."""
        return ranking(self.policies)

    @cached_property
    def breaking_points(self) -> pd.DataFrame:
        """Of the curves, as `Report.breaking_point` gives them."""
        if rules := self._criterion.requirements:
            return self.curves.breaking_point(require=map(str, rules))
        name, higher_is_better = self._criterion.metric
        return self.curves.breaking_point(
            self.threshold, metric=name, higher_is_better=higher_is_better
        )

    @cached_property
    def report(self) -> Report:
        """The episodes over the whole ranges, and of the boxes, the search and the curves."""
        parts = [(found.failure, found.certificate) for found in self.policies.values()]
        return joined([*(each.report for some in parts for each in some), self.curves])

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the curves, and save them to `path`."""
        name, higher_is_better = self._criterion.metric
        return self.curves.plot(
            path, name, threshold=self.threshold, higher_is_better=higher_is_better
        )

    @cached_property
    def screen(self) -> Screen:
        """The first screen's text, which the page, the terminal and the Markdown share."""
        env, scope = self.curves.settings["env"], self.curves.settings["scope"]
        return audit_screen(env, scope, self.policies, self._criterion, self.random_score)

    def to_markdown(self) -> str:
        """The first screen, for a pull request."""
        return self.screen.as_markdown()

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, as the JSON file holds them."""
        name, higher_is_better = self._criterion.metric
        kept = "env", "max_episode_steps", "deterministic", "seed", "metric", "nominal", "ranges"
        best = next(iter(self.policies.values()))
        found = {
            "format_version": AUDIT_FORMAT,
            "verdict": best.verdict if len(self.policies) == 1 else None,
            **{key: self.curves.settings[key] for key in kept},
            **self._criterion.to_dict(),
            **best.decision.claim._asdict(),
            "random_score": self.random_score,
            "policies": {name: each.to_dict() for name, each in self.policies.items()},
            "ranking": self.ranking,
            "curves": self.curves.summary(name, higher_is_better=higher_is_better),
            "breaking_points": self.breaking_points,
            "text": str(self),
            "versions": self.curves.versions,
        }
        return phrases.for_json(found)

    def __repr__(self) -> str:
        return self.screen.as_text()


def read_audit(path: PathLike) -> dict[str, Any]:
    """An audit's JSON file of any version, with the keys of today's.

    What an older file did not record is None. Its own sentence for each policy is kept as `text`.
    """
    found = read_versioned(Path(path), AUDIT_FORMAT)
    if "policies" not in found:
        raise ValueError(f"{path} is not the JSON file of an audit")
    if found["format_version"] == 1:
        found = migration.audit_from_version_1(found, _decide)
    return migration.audit_from_version_2(found) if found["format_version"] == 2 else found


def _decide(certificate: dict[str, Any], whole: dict[str, Any]) -> tuple[Word, object]:
    """Version 1 played a fixed number of episodes."""
    rate, allowed = Rate(whole["failures"], whole["episodes"]), certificate["failure_rate"]
    low, high = rate.low(certificate["confidence"]), rate.high(certificate["confidence"])
    verdict: Word = "fail" if low > allowed else "pass" if high <= allowed else "undecided"
    return verdict, {**rate._asdict(), "diverged": 0, "rate": rate.share, "low": low, "high": high}
