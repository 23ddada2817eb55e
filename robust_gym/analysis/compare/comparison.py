"""What `compare` returns. Every figure is worked out here, and other modules only show it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.analysis.audit.summary import count, on_env, on_what_passes
from robust_gym.analysis.compare.regressions import Regression, Slices
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Paired, Rate
from robust_gym.analysis.methods import coverage
from robust_gym.analysis.methods.failing_episode import Exhibit
from robust_gym.analysis.screen import Block, Card, Screen, Table
from robust_gym.analysis.space import Space
from robust_gym.evaluation.report.report import Report

COMPARISON_FORMAT = 1
MOST_NAMED = 3  # parameters of a regression
Change = Literal["better", "worse", "mixed", "same", "undecided"]
NEARLY_ALWAYS = 0.9  # a share of the episodes
_HEADLINES = {
    "better": "The new policy fails less often, and no regression was found.",
    "worse": "The new policy fails more often.",
    "mixed": "The new policy fails in worlds where the old one passes.",
    "same": "The two fail about as often, and no regression was found.",
    "undecided": "These episodes cannot tell whether the new policy is worse.",
}


class Extras(NamedTuple):
    """What a repair adds to a comparison.

    Attributes:
        blocks: For the end of the first screen.
        keeps_the_new: Will the new policy be kept, given this result? If not, no code can play it.
    """

    blocks: tuple[Block, ...]
    keeps_the_new: Callable[["Comparison"], bool]


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. It prints as the first screen of its page.

    Attributes:
        old: The old policy's `failures` in `episodes` over the ranges, and their `share`.
        new: The new one's, on the same worlds and seeds.
        margin: Failure rates that are shown to differ by no more than this are the same.
        low (float): The lower end of the interval on `difference`.
        high (float): Its upper end.
        confidence: The confidence of that interval.
        changes: `column, old, new, difference, low, high`: the means of the other columns, over
            the episodes that both policies passed.
        uncovered: The parameters that were not seen to act, each with why. While a shift may
            never have been played, the verdict is not `"better"` or `"same"`.
        report: The episodes.
    """

    old: Rate
    new: Rate
    margin: float
    confidence: float
    changes: pd.DataFrame
    uncovered: dict[str, str]
    report: Report
    _paired: Paired
    _regressions: list[Regression]
    _could_confirm: bool
    _criterion: Criterion
    _space: Space
    _slices: list[Slices]
    _random_score: float | None = None
    _exhibit: Exhibit | None = None
    _extras: tuple[Block, ...] = ()

    @property
    def difference(self) -> float:
        """The new failure rate less the old."""
        return self._paired.difference

    @property
    def low(self) -> float:
        return self._paired.interval(self.confidence)[0]

    @property
    def high(self) -> float:
        return self._paired.interval(self.confidence)[1]

    @property
    def regressions(self) -> list[dict[str, Any]]:
        """Worlds, confirmed on fresh seeds, in which the old policy passes and the new fails."""
        return [dict(regression.world) for regression in self._regressions]

    @property
    def verdict(self) -> Change:
        """`"better"`, `"worse"`, `"mixed"`, `"same"` or `"undecided"`."""
        is_within_margin = -self.margin <= self.low and self.high <= self.margin
        if self.low > 0 and (self._regressions or not is_within_margin):
            return "worse"
        if self._regressions:
            return "mixed"
        if self._has_idle_shifts or self._both_nearly_always_fail:
            return "undecided"
        if self._paired.only_second_fails and not self._could_confirm:
            return "undecided"
        if is_within_margin:
            return "same"
        return "better" if self.high < 0 else "undecided"

    @property
    def _both_nearly_always_fail(self) -> bool:
        """Equal rates then say nothing: the new policy could be anything."""
        return min(self.old.share, self.new.share) >= NEARLY_ALWAYS

    @property
    def _has_idle_shifts(self) -> bool:
        """A range that holds the nominal value alone asks for no shift."""
        return bool(set(self.uncovered.values()) - {coverage.NOMINAL_ONLY})

    @cached_property
    def screen(self) -> Screen:
        """The first screen's text, which the page, the terminal and the Markdown share."""
        terms = [
            *self.report.settings["scope"],
            *on_what_passes(self._criterion, self._random_score, "the better"),
            f"Failure rates within {phrases.points(self.margin, signed=False)} points count as the "
            f"same. The interval has {phrases.percent(self.confidence)} confidence.",
        ]
        blocks = [self._on_regressions(), *self._on_changes(), *self._extras]
        card = Card("", self.verdict, _HEADLINES[self.verdict], self._facts(), blocks)
        return Screen(
            f"The new policy against the old{on_env(self.report.settings['env'])}", terms, [card]
        )

    def _facts(self) -> list[str]:
        facts = [
            f"On the same worlds and seeds, the old policy failed {count(self.old)} episodes "
            f"({phrases.share(self.old.share)}), and the new one {self.new.failures:,} "
            f"({phrases.share(self.new.share)}).",
            f"That is a change of {phrases.points(self.difference)} points "
            f"({phrases.interval(self.low, self.high)}).",
        ]
        if self.verdict == "undecided" and self._both_nearly_always_fail:
            facts.append("Both nearly always fail, so narrow the ranges or ease the requirement.")
        elif self.verdict == "undecided" and not self._has_idle_shifts:
            facts.append("More episodes, or a wider margin, might decide it.")
        facts += phrases.on_divergence(self.report, "count as failures")
        return facts + coverage.sentences(self.uncovered)

    def _on_regressions(self) -> Block:
        suspects = self._paired.only_second_fails
        sentences = [f"In {suspects:,} of those worlds, only the new policy failed."]
        if not self._regressions:
            if suspects and not self._could_confirm:
                sentences.append("The budget was too small to try them again.")
            elif suspects:
                sentences.append("None was confirmed on fresh seeds, which is not proof of none.")
            return Block("failure", "Regressions", sentences)
        sentences.append(f"Of the likeliest, fresh seeds confirmed {len(self._regressions)}.")
        rows = [
            [self._furthest(each), count(each.old), count(each.new)] for each in self._regressions
        ]
        note = ""
        if len(self._space) > MOST_NAMED:
            note = "Each world is given by its largest shifts. The JSON file has the rest."
        table = Table(["World", "The old failed", "The new failed"], rows, note)
        return Block("failure", "Regressions", sentences, table)

    def _furthest(self, regression: Regression) -> str:
        names = list(self._space.nominal)
        if len(names) > MOST_NAMED:
            names = list(self._space.positions(regression.world))[:MOST_NAMED]
        return phrases.levels({name: regression.world[name] for name in names}, self._space.spans)

    def _on_changes(self) -> list[Block]:
        if self.changes.empty:
            return []
        rows = [
            [
                row.column,
                phrases.number(row.old),
                phrases.number(row.new),
                f"{row.difference:+.3g} ({row.low:+.3g} to {row.high:+.3g})"
                if row.low or row.high
                else "none",
            ]
            for row in self.changes.itertuples()
        ]
        sentence = "These are means over the episodes that both policies passed."
        table = Table(["Column", "Old", "New", "Change"], rows)
        return [Block("changes", "What else changed", [sentence], table)]

    def to_markdown(self) -> str:
        """The first screen, for a pull request."""
        return self.screen.as_markdown()

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, as the JSON file holds them."""
        kept = "env", "max_episode_steps", "deterministic", "seed", "nominal", "ranges"
        figures = {"difference": self.difference, "low": self.low, "high": self.high}
        found = {
            "format_version": COMPARISON_FORMAT,
            "verdict": self.verdict,
            **figures,
            "margin": self.margin,
            "confidence": self.confidence,
            "old": self.old._asdict(),
            "new": self.new._asdict(),
            "regressions": [
                {
                    "world": each.world,
                    "seed": each.seeds.start,
                    "old": each.old._asdict(),
                    "new": each.new._asdict(),
                }
                for each in self._regressions
            ],
            "changes": self.changes,
            "uncovered": self.uncovered,
            **{key: self.report.settings[key] for key in kept},
            **self._criterion.to_dict(),
            "text": str(self),
            "versions": self.report.versions,
        }
        return phrases.for_json(found)

    def __repr__(self) -> str:
        return self.screen.as_text()
