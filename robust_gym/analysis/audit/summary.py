"""The first screen of an audit, in an engineer's words. It works out no figure."""

import math
from collections.abc import Mapping, Sequence

from robust_gym.analysis import phrases
from robust_gym.analysis.audit.findings import Findings, ranking, tightest_first
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.methods import coverage
from robust_gym.analysis.methods.curves import Curve
from robust_gym.analysis.screen import Block, Card, Screen, Table
from robust_gym.parameters.spans import Span

MOST_LIMITS_TOLD, MOST_SHIFTS_TOLD = 4, 3
MOST_CAUSES_TOLD = 3
MOST_LETTERS = 200  # of the limits that are told, unless there is only one


def audit_screen(
    env: str,
    scope: Sequence[str],
    policies: Mapping[str, Findings],
    criterion: Criterion,
    random_score: float | None,
) -> Screen:
    claim = next(iter(policies.values())).decision.claim
    several = len(policies) > 1
    terms = [
        *scope,
        *on_what_passes(criterion, random_score, "the best" if several else "the"),
        f"Up to {phrases.percent(claim.failure_rate)} of episodes may fail, and that must be shown "
        f"with {phrases.percent(claim.confidence)} confidence.",
    ]
    cards = [_card(name * several, found, criterion) for name, found in policies.items()]
    who = "a policy" if list(policies) == ["lambda"] else phrases.listed(sorted(policies))
    title = f"Audit of {who}{on_env(env) * (who != env)}"
    return Screen(title, terms, cards, _ranking(policies) if several else None)


def on_env(env: str) -> str:
    """For a title. A lambda goes by the function that made it, if one did."""
    name = env.partition(".<locals>")[0]
    return "" if name.endswith("<lambda>") else f" on {name}"


def on_what_passes(criterion: Criterion, random_score: float | None, whose: str) -> list[str]:
    """A default threshold rests on `whose` nominal mean."""
    side = "at least" if criterion.metric.higher_is_better else "at most"
    rule = f"its {criterion.metric.noun} is {side} {criterion.shown_line}"
    if criterion.requirements:
        rule = phrases.listed(map(str, criterion.requirements))
    said = [f"An episode passes if {rule}."]
    if random_score is not None:
        said.append(
            f"That is a default: a fifth of the way from {whose} nominal mean to a random "
            f"policy's, which is {phrases.number(random_score)}."
        )
    return said


def count(rate: Rate) -> str:
    return f"{rate.failures:,} of {rate.episodes:,}"


def _card(name: str, found: Findings, criterion: Criterion) -> Card:
    facts = [*_on_the_rate(found, criterion), _on_nominal(found, criterion), *found.diagnosis]
    blocks = [_limits(found), _failure(found)]
    return Card(name, found.verdict, _headline(found), facts, blocks)


def _headline(found: Findings) -> str:
    decision = found.decision
    if found.verdict == "pass":
        return "It meets the requirement over the whole of the ranges."
    if found.verdict == "fail":
        if decision.claim.is_refuted(found.nominal.rate):
            return "It fails too often, even with nothing shifted."
        return "It fails too often within these ranges."
    if decision.claim.is_shown(decision.rate):
        uncovered = phrases.few(decision.uncovered)
        return f"Few enough episodes failed, but they say nothing of {uncovered}."
    return "These episodes cannot tell whether it fails too often."


def _on_the_rate(found: Findings, criterion: Criterion) -> list[str]:
    decision, allowed = found.decision, found.decision.claim.failure_rate
    low, high = phrases.at_least(decision.low, allowed), phrases.at_most(decision.high, allowed)
    limit = f"could be anywhere from {low} to {high}"
    if decision.claim.is_shown(decision.rate):
        limit = f"is at most {high}"
    elif decision.claim.is_refuted(decision.rate):
        limit = f"is at least {low}"
    found_so = [
        f"With every parameter drawn from its range, {count(decision.rate)} episodes failed "
        f"({phrases.share(decision.rate.share)}), so the true rate {limit}."
    ]
    if decision.diverged:
        found_so.append(f"Of those, {decision.diverged:,} diverged or gave NaN.")
    if len(criterion.requirements) > 1 and decision.broken and found.verdict != "pass":
        commonest = list(decision.broken.items())[:MOST_CAUSES_TOLD]
        causes = (f"{rule} ({episodes:,} of them)" for rule, episodes in commonest)
        found_so.append(f"Most often they broke {phrases.listed(causes)}.")
    if found.episodes_needed:
        found_so.append(f"A budget of {found.episodes_needed:,} episodes might decide it.")
    elif found.verdict == "undecided" and not decision.claim.is_shown(decision.rate):
        found_so.append("It is so near the allowed rate that no budget is likely to decide it.")
    return found_so


def _on_nominal(found: Findings, criterion: Criterion) -> str:
    failed = f"With nothing shifted, {count(found.nominal.rate)} failed"
    if found.nominal_diverged:
        return f"{failed}, and {found.nominal_diverged:,} of those diverged or gave NaN."
    if criterion.requirements:
        return f"{failed}."
    mean = phrases.number(found.nominal_score, unlike=criterion.line)
    return f"{failed}, and the mean {criterion.metric.noun} was {mean}."


def _limits(found: Findings) -> Block:
    curves = [c for c in tightest_first(found.curves) if c.span.name not in found.certificate.idle]
    limited = [curve for curve in curves if curve.reach <= 1]
    sentences = [_on_a_limit(curve) for curve in limited[:MOST_LIMITS_TOLD]]
    while len(sentences) > 1 and sum(map(len, sentences)) > MOST_LETTERS:
        sentences.pop()
    more = len(limited) - len(sentences)
    if sentences and len(found.curves) > 1:
        sentences[0] = f"With one change at a time, {sentences[0][0].lower()}{sentences[0][1:]}"
    if more:
        sentences.append(f"The table has the limits of {more} more.")
    if (free := len(curves) - len(limited)) and limited:
        others = "the other parameter" if free == 1 else f"each of the other {free} parameters"
        sentences.append(f"It takes the whole range of {others}.")
    elif free:
        covered = " that is covered" * (free < len(found.curves))
        sentences.append(f"It takes the whole range of each parameter{covered}, one at a time.")
    if curves and all(c.limit(side).value is None for c in curves for side in (-1, 1)):
        sentences = ["It has no limit to give, since it fails too often with nothing shifted."]
    sentences.append(_on_together(found))
    sentences += coverage.sentences(found.certificate.idle)
    return Block("limits", "Limits", sentences, _limits_table(found))


def _on_a_limit(curve: Curve) -> str:
    span = curve.span
    low, high = (curve.limit(side).value for side in (-1, 1))
    low, high = (span.nominal if end is None else end for end in (low, high))
    if low == high:
        tried = min(curve.levels, key=lambda level: abs(span.position(level.value)) or math.inf)
        return (
            f"{count(tried.rate)} episodes failed with {span.name} at "
            f"{phrases.amount(span, tried.value)}, the smallest shift that was tried."
        )
    reach = phrases.stretch(span, low, high)
    return f"It {span.phrase.format(reach)}." if span.phrase else f"It takes {span.name} {reach}."


def _on_together(found: Findings) -> str:
    share = found.certificate.share
    part = {0.0: "no part", 1.0: "the whole"}.get(share, phrases.percent(share))
    if len(found.curves) == 1:
        return f"{part.capitalize()} of its range is certified."
    if not share:
        return "With all of them moving together, no part of the ranges is certified."
    but = ", but for those that are uncovered" if found.certificate.reasons else ""
    return f"With all of them moving together, {part} of each range is certified{but}."


def _limits_table(found: Findings) -> Table:
    spans, rows = {curve.span.name: curve.span for curve in found.curves}, []
    for row in found.limits.itertuples():
        span = spans[row.parameter]
        alone = _between(span, row.alone_low, row.alone_high, "no shift held")
        together = _between(span, row.together_low, row.together_high, "not certified")
        audited = _between(span, row.low, row.high)
        rows.append(
            [span.name, *(["uncovered"] * 2 if row.uncovered else [alone, together]), audited]
        )
    allowed = found.decision.claim.failure_rate
    note = (
        f"Alone, a limit is the furthest level at which at most {phrases.percent(allowed)} of the "
        "episodes failed. "
    )
    if (bound := found.rate_at_the_limits) is not None:
        note += f"The true rate there may be as high as {phrases.at_most(bound, allowed)}. "
    note += "Only the limits together are certified."
    return Table(["Parameter", "Alone", "All together", "Audited"], rows, note)


def _between(span: Span, low: float, high: float, otherwise: str = "") -> str:
    held_nowhere = math.isnan(low) and math.isnan(high)
    low, high = (span.nominal if math.isnan(end) else end for end in (low, high))
    if held_nowhere or (low == high and span.low < span.high):
        return otherwise
    if low == high:
        return f"only {phrases.amount(span, low)}"
    return f"{phrases.value(span, low)} to {phrases.amount(span, high)}"


def _failure(found: Findings) -> Block:
    sentences, shifts = found.failure.findings(), list(found.failure.params.items())
    if (more := len(shifts) - MOST_SHIFTS_TOLD) > 1:
        spans = [curve.span for curve in found.curves]
        largest = phrases.levels(dict(shifts[:MOST_SHIFTS_TOLD]), spans)
        sentences[0] = f"It breaks with {largest}, together with {more} smaller shifts."
    if found.exhibit and not found.failure.found:
        sentences.append("The page shows the least shifted of the single episodes that failed.")
    if found.failure_is_certified:
        allowed = phrases.percent(found.decision.claim.failure_rate)
        sentences.append(
            f"That world lies inside the certified ranges, where up to {allowed} of episodes may "
            "fail. That is an average, so a rare world can fail every time."
        )
    if found.unconfirmed and not found.nominal.fails:
        nearer = "nearer " * found.failure.found
        sentences.append(
            f"The curves show {nearer}levels that failed too, but no fresh episodes confirmed them."
        )
    return Block("failure", "The nearest failure", sentences)


def _ranking(policies: Mapping[str, Findings]) -> Block:
    table = ranking(policies)
    best, others = table["policy"][0], table[1:]
    level = others["policy"][others["low"] <= 0].tolist()
    sentence = f"{best} fails less often than each of the others."
    if level:
        rivals = phrases.listed(level, "or")
        sentence = f"None failed less often than {best}, but it cannot be told from {rivals}."
    rows = [[best, table["verdict"][0], phrases.share(table["failure_rate"][0]), "-"]]
    for row in others.itertuples():
        more = f"{phrases.points(row.difference)} ({phrases.interval(row.low, row.high)})"
        rows.append([row.policy, row.verdict, phrases.share(row.failure_rate), more])
    headings = ["Policy", "Verdict", "Episodes that failed", "Points behind the best"]
    note = "All played the same worlds and seeds."
    return Block("ranking", "Ranking", [sentence], Table(headings, rows, note))
