"""The page of a comparison."""

from collections.abc import Mapping

from robust_gym.analysis import phrases
from robust_gym.analysis.compare.comparison import Comparison
from robust_gym.analysis.compare.regressions import Slices
from robust_gym.analysis.page import charts, parts
from robust_gym.analysis.page.code import policy_of, replay_code
from robust_gym.analysis.screen import Table
from robust_gym.analysis.study import Setup

MOST_FIGURES = 24
KEYS = [(parts.style(0), "old"), (parts.style(1), "new")]


def render(
    change: Comparison, setup: Setup, policies: Mapping[str, object] | None, env: object
) -> str:
    """With no `policies`, the page has no code."""
    code, exhibit = "", change._exhibit
    if policies and (change._regressions or exhibit):
        given = {each.name: policy_of(each, policies) for each in setup.evaluator.players}
        if change._regressions:
            world, seeds = change._regressions[0].world, change._regressions[0].seeds
        elif exhibit:
            world, seeds = exhibit.world, range(exhibit.seed, exhibit.seed + 1)
        code = replay_code(setup, env, given, world, seeds, exhibit.seed if exhibit else None)
    ranges = [[span.name, phrases.stretch(span, span.low, span.high)] for span in setup.space.spans]
    figures = [_figure(each, change.confidence) for each in change._slices[:MOST_FIGURES]]
    return parts.fill(
        "comparison.html",
        screen=change.screen,
        shown=parts.show(exhibit),
        keys=KEYS,
        figures=figures,
        left_out=len(change._slices) - len(figures),
        confidence=phrases.percent(change.confidence),
        code=code,
        ranges=Table(["Parameter", "Range"], ranges),
        seed=setup.seed,
        versions=change.report.versions,
    )


def _figure(slices: Slices, confidence: float) -> parts.Figure:
    span = slices.span
    labels = [f"around {phrases.amount(span, middle)}" for middle in slices.middles]
    lines = [
        parts.rate_line(style, slices.middles, labels, rates, confidence)
        for (style, _), rates in zip(KEYS, (slices.old, slices.new), strict=True)
    ]
    ends = (span.low, span.high) if span.low < span.high else None
    chart = charts.chart(lines, of_shares=True, in_logs=span.in_logs, x_ends=ends)
    return parts.Figure(f"{span.name} ({span.unit})" if span.unit else span.name, chart)
