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
from robust_gym.analysis.audit.verdict import Decision, Word
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Claim, Rate
from robust_gym.analysis.methods.certificate import Certificate
from robust_gym.analysis.methods.failure import Failure
from robust_gym.analysis.methods.sensitivity import Effects
from robust_gym.analysis.screen import Screen
from robust_gym.core import migration
from robust_gym.core.files import PathLike, read_versioned
from robust_gym.evaluation.report.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AUDIT_FORMAT = 2


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found. It prints as the first screen of its page.

    Attributes:
        policies: Each policy's `Findings` by name, the best first. `verdict`, `limits`,
            `episodes_needed` and the next four can be read here only if there is one policy.
        nominal_score (float): The metric's mean with no parameter changed.
        effects (Effects | None): Which parameters matter most. None if the budget was too small.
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
        """A row for each parameter, the tightest first.

        `low` and `high` are the range audited, in `unit`. `alone_low` and `alone_high` are how far
        it can go with the rest nominal; `together_low` and `together_high` are certified with all
        moving. A limit is NaN where nothing holds. `uncovered` says why a parameter has none.
        """
        return self._only().limits

    @property
    def episodes_needed(self) -> int | None:
        """A budget that might decide an undecided verdict."""
        return self._only().episodes_needed

    @property
    def nominal_score(self) -> float:
        return self._only().nominal_score

    @property
    def effects(self) -> Effects | None:
        return self._only().effects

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
        """The episodes of the curves, the effects, the search and the certificate."""
        parts = [
            (found.effects, found.failure, found.certificate) for found in self.policies.values()
        ]
        stages = [each.report for some in parts for each in some if each]
        episodes = pd.concat([each.episodes for each in (*stages, self.curves)], ignore_index=True)
        episodes["diverged"] = episodes["episode_return"].isna()
        worlds = sum(each.settings["worlds"] for each in stages)
        return Report(episodes, self.curves.settings | {"worlds": worlds})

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
    return migration.audit_from_version_1(found, _decide) if found["format_version"] == 1 else found


def _decide(certificate: dict[str, Any], whole: dict[str, Any]) -> tuple[Word, object]:
    claim = Claim(certificate["failure_rate"], certificate["confidence"])
    decision = Decision(Rate(whole["failures"], whole["episodes"]), claim)
    return decision.verdict, decision.to_dict()
