"""The results of an audit, as data and in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from robust_gym._files import PathLike
from robust_gym.analysis import words
from robust_gym.analysis.certificate import Certificate
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.failure import Failure
from robust_gym.analysis.sensitivity import Effects
from robust_gym.evaluation.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AUDIT_FORMAT = 1


class Findings(NamedTuple):
    """One policy's results."""

    nominal_score: float
    effects: Effects
    failure: Failure
    certificate: Certificate

    def verdict(self) -> str:
        failure, share = self.failure, self.certificate.share
        if failure.found and not failure.params:
            return "It already fails in the nominal world."
        holds = "No share of the ranges is certified."
        if share:
            holds = f"It is certified over {words.part_of_the_ranges(share)}."
            if uncovered := self.certificate.uncovered:
                holds = f"{holds[:-1]}, but for {words.listed(uncovered)}."
        if failure.found:
            return f"It breaks with {words.levels(failure.params)}. {holds}"
        return f"The search found no failure, which is not proof that there is none. {holds}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict(),
            "nominal_score": self.nominal_score,
            "effects": self.effects.to_dict(),
            "failure": self.failure.to_dict(),
            "certificate": self.certificate.to_dict(),
        }


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found.

    Attributes:
        policies: Each policy's `nominal_score`, `effects`, `failure` and `certificate`, by name.
            With one policy, the last three are attributes here too.
        threshold: What passes.
        random_score: A random policy's mean, if the threshold was derived from it.
        curves: A sweep of each parameter alone.
    """

    policies: Mapping[str, Findings]
    threshold: float
    random_score: float | None
    curves: Report
    _criterion: Criterion

    @property
    def effects(self) -> Effects:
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
        stages = [each.report for found in self.policies.values() for each in found[1:]]  # type: ignore[attr-defined]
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

    def on_the_threshold(self) -> str:
        metric = self._criterion.metric
        rule = f"A {metric.noun} {metric.worse} {words.number(self.threshold)} counts as failure."
        if self._criterion.requirements:
            return f"Episodes fail if they {self._criterion.failing()}."
        if self.random_score is None:
            return rule
        sign = 1 if metric.higher_is_better else -1
        scored = {k: v for k, v in self.policies.items() if not math.isnan(v.nominal_score)}
        name, first = max(scored.items(), key=lambda item: sign * item[1].nominal_score)
        whose = "the" if len(self.policies) == 1 else f"{name}'s"
        return (
            f"{rule} That is a default: a fifth of the way from {whose} nominal mean, "
            f"{words.number(first.nominal_score)}, to a random policy's, "
            f"{words.number(self.random_score)}."
        )

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, as the JSON file holds them."""
        name, higher_is_better = self._criterion.metric
        kept = "env", "max_episode_steps", "deterministic", "seed", "metric", "nominal", "ranges"
        found = {
            "format_version": AUDIT_FORMAT,
            **{key: self.curves.settings[key] for key in kept},
            **self._criterion.to_dict(),
            "random_score": self.random_score,
            "policies": {name: each.to_dict() for name, each in self.policies.items()},
            "curves": self.curves.summary(name, higher_is_better=higher_is_better),
            "breaking_points": self.breaking_points,
            "versions": self.curves.versions,
        }
        return words.for_json(found)

    def __repr__(self) -> str:
        parts = [[self.on_the_threshold()]]
        for name, found in self.policies.items():
            parts.append([f"{name}: {found.verdict()}"])
            parts += [
                each.sentences() for each in (found.effects, found.failure, found.certificate)
            ]
        return "\n\n".join(map(words.paragraph, parts))
