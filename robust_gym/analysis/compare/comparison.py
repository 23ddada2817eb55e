"""What `compare` returns. Every figure is worked out here, and other modules only show it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.analysis.audit.summary import on_env, on_what_passes
from robust_gym.analysis.compare.regressions import Regression, Slices
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits import coverage
from robust_gym.analysis.limits.causes import Causes
from robust_gym.analysis.methods.failing_episode import Exhibit
from robust_gym.analysis.phrases import count
from robust_gym.analysis.screen import Block, Card, Screen, Table
from robust_gym.analysis.sequential import Paired
from robust_gym.analysis.space import Space
from robust_gym.evaluation.report.report import Report

COMPARISON_FORMAT = 2
Change = Literal["better", "worse", "mixed", "same", "undecided"]
NEARLY_ALWAYS = 0.9  # a share of the episodes
_HEADLINES = {
    "better": "The new policy fails less often, and no regression was found.",
    "worse": "The new policy fails more often.",
    "mixed": "The new policy fails in worlds where the old one passes.",
    "same": "The new policy is no worse than the margin allows, and no regression was found.",
    "undecided": "These episodes cannot tell whether the new policy is worse.",
}


class Extras(NamedTuple):
    """What a repair adds to a comparison.

    Attributes:
        blocks: For the end of the first screen.
        keeps_the_new: Will the new policy be kept, given this result? If not, no code can play it.
        file: Where it is kept.
    """

    blocks: tuple[Block, ...]
    keeps_the_new: Callable[["Comparison"], bool]
    file: str


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. It prints as the first screen of its page.

    Attributes:
        old: The old policy's `failures` in `episodes` over the ranges, and their `share`.
        new: The new one's, on the same worlds and seeds.
        margin: The new policy passes if its failure rate is shown to be at most this much higher.
        low (float): The lower end of the interval on `difference`.
        high (float): Its upper end.
        confidence: The confidence of that interval.
        changes: `column, old, new, difference, low, high, worse`: the means of the other columns,
            over the episodes that both policies passed, and which way is worse if that is known.
        causes (DataFrame): As an audit's, of the episodes in which only the new policy fails.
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
    _extras: Extras | None = None
    _names: tuple[str, ...] = ("old", "new")
    _why: Causes = field(default_factory=lambda: Causes([]))
    _there: tuple[Rate, ...] = ()  # each policy's episodes with those causes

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
    def causes(self) -> pd.DataFrame:
        return self._why.table

    @property
    def verdict(self) -> Change:
        """`"better"`, `"worse"`, `"mixed"`, `"same"` or `"undecided"`."""
        is_within_margin = self.high <= self.margin
        if self.low > 0 and (self._regressions or not is_within_margin):
            return "worse"
        if self._regressions:
            return "mixed"
        if self._has_idle_shifts or self._both_nearly_always_fail:
            return "undecided"
        if self._paired.only_second_fails and not self._could_confirm:
            return "undecided"
        if self.high < 0:
            return "better"
        return "same" if is_within_margin else "undecided"

    @property
    def _both_nearly_always_fail(self) -> bool:
        """Equal rates then say nothing: the new policy could be anything."""
        return min(self.old.share, self.new.share) >= NEARLY_ALWAYS

    @property
    def _has_idle_shifts(self) -> bool:
        """A range that holds the nominal value alone asks for no shift."""
        return bool(set(self.uncovered.values()) - {coverage.NOMINAL_ONLY})

    @property
    def _might_be_decided(self) -> bool:
        return set(self.uncovered.values()) <= {coverage.NOMINAL_ONLY, coverage.UNCHECKED}

    @cached_property
    def screen(self) -> Screen:
        """The first screen's text, which the page, the terminal and the Markdown share."""
        terms = [
            "The old policy is {}, and the new one is {}.".format(*self._names),
            *self.report.settings["scope"],
            *on_what_passes(self._criterion, self._random_score, "the better"),
        ]
        if self.margin:
            margin = phrases.points(self.margin, signed=False)
            terms.append(f"The new policy may fail up to {margin} points more often.")
        terms.append(f"The interval has {phrases.percent(self.confidence)} confidence.")
        blocks = [self._on_regressions(), *self._on_changes()]
        card = Card("", self.verdict, self._headline(), self._facts(), blocks)
        if self._extras:
            card = self._as_a_repairs(card, self._extras)
        title = f"The new policy against the old{on_env(self.report.settings['env'])}"
        return Screen(title, terms, [card])

    def _as_a_repairs(self, card: Card, extras: Extras) -> Card:
        """Its word is whether there is a file, as the command's exit status is."""
        word, headline = "not repaired", "No policy was written."
        facts = ["The failure rate was not shown to be lower."]
        if extras.keeps_the_new(self):
            word, headline, facts = "repaired", f"Deploy {extras.file}.", ["It fails less often."]
            if self._regressions:
                facts.append("First read the regressions, where the old one did better.")
        return Card("", word, headline, facts + card.facts, [*card.blocks, *extras.blocks])

    def _headline(self) -> str:
        plain = _HEADLINES[self.verdict]
        if self.verdict == "mixed":
            return f"{plain[:-1]}, such as with {self._named(self._regressions[0])}."
        if self.verdict == "worse" and self._why.found:
            return f"{plain[:-1]}, {self._why.place}."
        if self.verdict == "worse" and self._regressions:
            return f"{plain[:-1]}, such as with {self._named(self._regressions[0])}."
        return plain

    def _facts(self) -> list[str]:
        facts = [
            f"On the same worlds and seeds, the old policy failed {count(self.old)} episodes "
            f"({phrases.share(self.old.share)}), and the new one {self.new.failures:,} "
            f"({phrases.share(self.new.share)}).",
            f"That is a change of {phrases.points(self.difference)} points "
            f"({phrases.interval(self.low, self.high)}).",
        ]
        if self._why.found:
            old, new = self._there
            facts.append(
                f"With {self._why.conditions}, the old one failed {count(old)}, and the new one "
                f"{new.failures:,}."
            )
        elif self.verdict == "worse" and not self._regressions:
            facts.append("No parameter was shown to matter, so it may be worse throughout.")
        if self.verdict == "undecided" and self._both_nearly_always_fail:
            facts.append("Both nearly always fail, so narrow the ranges or ease the requirement.")
        elif self.verdict == "undecided" and self._might_be_decided:
            facts.append("To go on from these, run it again with more episodes and the same seed.")
        facts += phrases.on_divergence(self.report, "count as failures")
        return facts + coverage.sentences(self.uncovered)

    def _on_regressions(self) -> Block:
        suspects = self._paired.only_second_fails
        sentences = [f"In {suspects:,} of those worlds, only the new policy failed."]
        if not self._regressions:
            if suspects and not self._could_confirm:
                sentences.append("The cap was too small to try them again.")
            elif suspects:
                sentences.append("None was confirmed on fresh seeds, which is not proof of none.")
            return Block("failure", "Regressions", sentences)
        sentences.append(f"Of the likeliest, fresh seeds confirmed {len(self._regressions)}.")
        rows = [[self._named(each), count(each.old), count(each.new)] for each in self._regressions]
        note = "Each world has lost the shifts that its failure was seen not to need."
        table = Table(["World", "The old failed", "The new failed"], rows, note)
        return Block("failure", "Regressions", sentences, table)

    def _named(self, regression: Regression) -> str:
        return phrases.largest_levels(regression.shifts, self._space.spans)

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
                row.worse if isinstance(row.worse, str) else "not stated",
            ]
            for row in self.changes.itertuples()
        ]
        sentence = "These are means over the episodes that both policies passed."
        table = Table(["Column", "Old", "New", "Change", "Worse is"], rows)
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
                    "shifts": each.shifts,
                    "seed": each.seeds.start,
                    "old": each.old._asdict(),
                    "new": each.new._asdict(),
                }
                for each in self._regressions
            ],
            "causes": self.causes,
            "shown": self._exhibit and {"world": self._exhibit.world, "seed": self._exhibit.seed},
            "policies": dict(zip(("old", "new"), self._names, strict=True)),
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
