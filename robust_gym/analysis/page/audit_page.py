"""The page of an audit."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from robust_gym.analysis import phrases
from robust_gym.analysis.audit.findings import Findings
from robust_gym.analysis.audit.result import Audit
from robust_gym.analysis.limits.curves import Curve, CurvePoint
from robust_gym.analysis.page import charts, parts
from robust_gym.analysis.page.code import policy_of, replay_code
from robust_gym.analysis.phrases import count
from robust_gym.analysis.screen import Table
from robust_gym.analysis.study import Setup
from robust_gym.evaluation.play.players import Player

MOST_LIMITS = 8  # rows of the table on the first screen
MOST_PASSING_CURVES = 24  # every curve with a limit is shown


class Detail(NamedTuple):
    """What the page has of one policy, below its first screen."""

    name: str
    style: str
    found: Findings
    shown: parts.Shown | None
    causes: Table
    boxes: Table
    code: str


def render(
    audit: Audit, setup: Setup, players: Mapping[str, Player], policies: object, env: object
) -> str:
    styles = {name: parts.style(index) for index, name in enumerate(sorted(audit.policies))}
    details = []
    for name, found in audit.policies.items():
        code, failure, exhibit = "", found.failure, found.exhibit
        policy = {"policy": policy_of(players[name], policies)}
        if failure.found:
            world = failure.params | setup.space.nominal | failure.params  # the shifts come first
            seed = exhibit.seed if exhibit else None
            code = replay_code(setup, env, policy, world, failure.seeds, seed, failure.score)
        elif exhibit:
            seeds = range(exhibit.seed, exhibit.seed + 1)
            code = replay_code(setup, env, policy, exhibit.world, seeds, exhibit.seed)
        shown = parts.show(exhibit)
        details.append(
            Detail(name, styles[name], found, shown, _causes(found), _boxes(found), code)
        )
    limited, passing = _curves(audit, styles)
    claim = details[0].found.decision.claim
    return parts.fill(
        "audit.html",
        screen=audit.screen,
        details=details,
        keys=[(style, name) for name, style in styles.items()] if len(styles) > 1 else [],
        limited=limited,
        passing=passing[:MOST_PASSING_CURVES],
        left_out=max(0, len(passing) - MOST_PASSING_CURVES),
        most_limits=MOST_LIMITS,
        allowed=phrases.percent(claim.failure_rate),
        confidence=phrases.percent(claim.confidence),
        seed=setup.seed,
        versions=audit.curves.versions,
    )


def _curves(
    audit: Audit, styles: Mapping[str, str]
) -> tuple[list[parts.Figure], list[parts.Figure]]:
    """Those on which some policy has a limit, the tightest first; and the rest."""
    of_each = zip(*(audit.policies[name].curves for name in styles), strict=True)
    limited: list[parts.Figure] = []
    passing: list[parts.Figure] = []
    for curves in sorted(of_each, key=lambda curves: min(map(_tightness, curves))):
        span, claim = curves[0].span, curves[0].claim
        lines, captions = [], []
        for (name, style), curve in zip(styles.items(), curves, strict=True):
            values = [level.value for level in curve.levels]
            labels = [phrases.amount(span, value) for value in values]
            rates = [level.rate for level in curve.levels]
            lines.append(parts.rate_line(style, values, labels, rates, claim.confidence))
            is_idle = span.name in audit.policies[name].certificate.idle
            captions.append(
                (style * (len(styles) > 1), "Uncovered." if is_idle else _caption(curve))
            )
        chart = charts.chart(lines, claim.failure_rate, span.nominal, True, span.in_logs)
        title = f"{span.name} ({span.unit})" if span.unit else span.name
        has_limit = any(_tightness(curve) <= 1 for curve in curves)
        (limited if has_limit else passing).append(parts.Figure(title, chart, tuple(captions)))
    return limited, passing


def _unsettled(curve: Curve) -> list[CurvePoint]:
    """The levels that failed most of the time, on a side where too few episodes set a limit."""
    sides = (curve.outward(sign) for sign in (-1, 1) if sign not in curve.limited)
    return [level for side in sides for level in side if level.rate.share > 0.5]


def _tightness(curve: Curve) -> float:
    return min(curve.reach, 1) if _unsettled(curve) else curve.reach


def _caption(curve: Curve) -> str:
    span, said = curve.span, []
    if curve.claim.is_refuted(curve.nominal.rate):
        return f"With nothing shifted, {count(curve.nominal.rate)} failed."
    for sign in curve.limited:
        held, failing = curve.limit(sign)
        assert failing
        if held != span.nominal:
            said.append(f"Holds {'up' if sign > 0 else 'down'} to {phrases.amount(span, held)}.")
        said.append(f"At {phrases.amount(span, failing.value)}, {count(failing.rate)} failed.")
    for level in _unsettled(curve):
        said.append(f"At {phrases.amount(span, level.value)}, {count(level.rate)} failed.")
    return " ".join(said) or "No limit was found."


def _causes(found: Findings) -> Table:
    rows = [
        [cause.phrase, f"{cause.removed:.0%}", count(cause.shifted), count(cause.held)]
        for cause in found.why.found
    ]
    return Table(["Cause", "Share of failures", "Failed with it", "Failed without"], rows)


def _boxes(found: Findings) -> Table:
    allowed, rows = found.decision.claim.failure_rate, []
    for row in found.certificate.table.itertuples():
        failed, bound = count((row.failures, row.episodes)), phrases.at_most(row.bound, allowed)
        share = f"{math.floor(100 * row.share)}%"
        rows.append([share, failed, bound, "yes" if row.passed else "no"])
    return Table(["Mean share of the ranges", "Failed", "True rate at most", "Low enough"], rows)
