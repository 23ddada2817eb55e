"""The page of an audit."""

from collections.abc import Mapping
from typing import NamedTuple

from robust_gym.analysis import phrases
from robust_gym.analysis.audit.findings import Findings
from robust_gym.analysis.audit.result import Audit
from robust_gym.analysis.audit.summary import count
from robust_gym.analysis.methods.curves import Curve
from robust_gym.analysis.page import charts, parts
from robust_gym.analysis.page.code import policy_of, replay_code
from robust_gym.analysis.screen import Table
from robust_gym.analysis.study import Setup
from robust_gym.evaluation.play.players import Player

MOST_LIMITS = 8  # rows of the table on the first screen
MOST_PASSING_CURVES, MOST_EFFECTS = 24, 12  # every curve with a limit is shown


class Detail(NamedTuple):
    """What the page has of one policy, below its first screen."""

    name: str
    style: str
    found: Findings
    shown: parts.Shown | None
    shares: Table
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
        details.append(Detail(name, styles[name], found, shown, _shares(found), code))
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
        most_effects=MOST_EFFECTS,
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
    for curves in sorted(of_each, key=lambda curves: min(curve.reach for curve in curves)):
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
        has_limit = any(curve.reach <= 1 for curve in curves)
        (limited if has_limit else passing).append(parts.Figure(title, chart, tuple(captions)))
    return limited, passing


def _caption(curve: Curve) -> str:
    span, said = curve.span, []
    for side in curve.sides:
        (held, beyond), way = curve.limit(side), "up" if side > 0 else "down"
        if beyond and beyond.value != span.nominal:
            holds = ""
            if held is not None and held != span.nominal:
                holds = f"Holds {way} to {phrases.amount(span, held)}. "
            said.append(
                f"{holds}At {phrases.amount(span, beyond.value)}, {count(beyond.rate)} failed."
            )
        elif beyond:
            said.append(f"With nothing shifted, {count(beyond.rate)} failed.")
    return " ".join(dict.fromkeys(said)) or "Holds over the whole range."


def _shares(found: Findings) -> Table:
    allowed, rows = found.decision.claim.failure_rate, []
    for row in found.certificate.table.itertuples():
        failed = f"{row.failures:,} of {row.episodes:,}"
        outcome = "yes" if row.passed else "no"
        rows.append(
            [phrases.percent(row.share), failed, phrases.at_most(row.bound, allowed), outcome]
        )
    return Table(["Share of each range", "Failed", "True rate at most", "Low enough"], rows)
