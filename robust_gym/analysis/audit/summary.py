"""The first screen of an audit, in an engineer's words. It works out no figure."""

import math
from collections.abc import Mapping, Sequence

from robust_gym.analysis import phrases
from robust_gym.analysis.audit.findings import Findings, ranking
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.limits import coverage
from robust_gym.analysis.limits.curves import Curve
from robust_gym.analysis.limits.verdict import Decision
from robust_gym.analysis.phrases import count
from robust_gym.analysis.screen import Block, Card, Screen, Table
from robust_gym.parameters.spans import Span

MOST_LIMITS_TOLD, MOST_RULES_TOLD = 2, 3
NEARLY_ALL = 0.8  # of the episodes. If more fail, they say little of the time between failures


def audit_screen(
    env: str,
    scope: Sequence[str],
    policies: Mapping[str, Findings],
    criterion: Criterion,
    random_score: float | None,
) -> Screen:
    best = next(iter(policies.values()))
    claim = best.decision.claim
    several = len(policies) > 1
    terms = [
        *scope,
        *on_what_passes(criterion, random_score, "the best" if several else "the"),
        f"Up to {phrases.percent(claim.failure_rate)} of episodes may fail, and that must be shown "
        f"with {phrases.percent(claim.confidence)} confidence.",
    ]
    if best.episode_seconds:
        gap = phrases.between_failures(claim.failure_rate, best.episode_seconds)
        terms.append(f"That is one failure in about {gap}.")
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


def first_word(decision: Decision) -> str:
    """The verdict, for as soon as it is known."""
    return f"{decision.verdict.upper()}. {_on_the_test(decision)}"


def _card(name: str, found: Findings, criterion: Criterion) -> Card:
    facts = [*_on_the_rate(found, criterion), *_on_where(found)]
    facts += [_on_nominal(found, criterion), *found.diagnosis]
    blocks = [_limits(found), _failure(found)]
    return Card(name, found.verdict, _headline(found), facts, blocks)


def _headline(found: Findings) -> str:
    decision = found.decision
    if found.verdict == "pass":
        return "It meets the requirement over the whole of the ranges."
    if found.verdict == "fail":
        if decision.claim.is_refuted(found.nominal.rate):
            return "It fails too often, even with nothing shifted."
        if found.why.found:
            return f"It fails too often, {found.why.place}."
        return "It fails too often within these ranges."
    if decision.claim.is_shown(decision.rate):
        uncovered = phrases.few(decision.uncovered)
        return f"Few enough episodes failed, but they say nothing of {uncovered}."
    return "These episodes cannot tell whether it fails too often."


def _on_the_test(decision: Decision) -> str:
    allowed = decision.claim.failure_rate
    low, high = phrases.at_least(decision.low, allowed), phrases.at_most(decision.high, allowed)
    limit = f"could be anywhere from {low} to {high}"
    if decision.claim.is_shown(decision.rate):
        limit = f"is at most {high}"
    elif decision.claim.is_refuted(decision.rate):
        limit = f"is at least {low}"
    return (
        f"With every parameter drawn from its range, {count(decision.rate)} episodes failed "
        f"({phrases.share(decision.rate.share)}), so the true rate {limit}."
    )


def _on_the_rate(found: Findings, criterion: Criterion) -> list[str]:
    decision, found_so = found.decision, [_on_the_test(found.decision)]
    if decision.diverged:
        found_so.append(f"Of those, {decision.diverged:,} diverged or gave NaN.")
    if len(criterion.requirements) > 1 and decision.broken and found.verdict != "pass":
        commonest = list(decision.broken.items())[:MOST_RULES_TOLD]
        causes = (f"{rule} ({episodes:,} of them)" for rule, episodes in commonest)
        found_so.append(f"Most often they broke {phrases.listed(causes)}.")
    if found.episodes_needed:
        found_so.append(
            f"To go on from these, run it again with episodes={found.episodes_needed}, which "
            "might decide it."
        )
    elif found.verdict == "undecided" and not decision.claim.is_shown(decision.rate):
        found_so.append("It is so near the allowed rate that no cap is likely to decide it.")
    return found_so


def _on_where(found: Findings) -> list[str]:
    """From all the episodes over the whole ranges, of which the verdict needed only the first."""
    if found.verdict != "fail":
        return []
    rate, seconds = found.rate, found.episode_seconds
    said = []
    if rate != found.decision.rate:
        said.append(
            f"Counting those played since, {count(rate)} failed ({phrases.share(rate.share)})."
        )
    if seconds and rate.share < NEARLY_ALL:
        said.append(f"It fails about once in {phrases.between_failures(rate.share, seconds)}.")
    if found.why.found:
        there, elsewhere = count(found.why.there), count(found.why.elsewhere)
        place = f"Of the episodes with {found.why.conditions}, {there} failed"
        return [*said, f"{place}, against {elsewhere} of the others."]
    if found.decision.claim.is_refuted(found.nominal.rate):
        return said
    return [*said, "No parameter was shown to cause the failures."]


def _on_nominal(found: Findings, criterion: Criterion) -> str:
    failed = f"With nothing shifted, {count(found.nominal.rate)} failed"
    if found.nominal_diverged:
        return f"{failed}, and {found.nominal_diverged:,} of those diverged or gave NaN."
    if criterion.requirements:
        return f"{failed}."
    mean = phrases.number(found.nominal_score, unlike=criterion.line)
    return f"{failed}, and the mean {criterion.metric.noun} was {mean}."


def _limits(found: Findings) -> Block:
    idle = found.certificate.idle
    curves = [curve for curve in found.worst_first if curve.span.name not in idle]
    limits = [(curve, sign) for curve in curves for sign in curve.limited]
    sentences = [_on_together(found), *(_on_a_limit(*each) for each in limits[:MOST_LIMITS_TOLD])]
    if found.decision.claim.is_refuted(found.nominal.rate):
        sentences.append("It has no limit to give, since it fails too often with nothing shifted.")
    elif curves and not limits:
        sentences.append("With one change at a time, no limit was found.")
    return Block("limits", "Limits", sentences + coverage.sentences(idle), _limits_table(found))


def _on_a_limit(curve: Curve, sign: int) -> str:
    span, (held, failing) = curve.span, curve.limit(sign)
    assert failing
    claim, rate = curve.claim, failing.rate
    ends = (
        phrases.at_least(claim.low(rate), claim.failure_rate),
        phrases.at_most(claim.high(rate), 1),
    )
    outcome = f"{count(rate)} episodes failed ({ends[0]} to {ends[1]})"
    if held == span.nominal:
        return f"With {span.name} alone at {phrases.amount(span, failing.value)}, {outcome}."
    reach = f"{'up' if sign > 0 else 'down'} to {phrases.amount(span, held)}"
    takes = span.phrase.format(reach) if span.phrase else f"takes {span.name} {reach}"
    return (
        f"With that change alone, it {takes}: at {phrases.amount(span, failing.value)}, {outcome}."
    )


def _on_together(found: Findings) -> str:
    kept = found.certificate.kept
    if not found.certificate.share:
        return "No part of the ranges is certified."
    whole = sum(share == 1 for share in kept.values())
    if whole == len(kept):
        return "The whole of the ranges is certified."
    share = f"{math.floor(100 * found.certificate.share)}%"
    if len(kept) == 1:
        return f"{share} of its range is certified."
    said = f"With all of them moving together, {share} of the ranges is certified on average"
    return f"{said}, with {whole} of the {len(kept)} whole."


def _limits_table(found: Findings) -> Table:
    spans, rows = {curve.span.name: curve.span for curve in found.curves}, []
    for row in found.limits.itertuples():
        span = spans[row.parameter]
        alone = _between(span, row.alone_low, row.alone_high, "not known")
        if (row.alone_low, row.alone_high) == (span.low, span.high):
            alone = "no limit found"
        together = _between(span, row.together_low, row.together_high, "not certified")
        audited = _between(span, row.low, row.high)
        rows.append(
            [span.name, *(["uncovered"] * 2 if row.uncovered else [together, alone]), audited]
        )
    is_certified = found.limits["together_low"].notna().any()
    note = "Only the limits together are certified." if is_certified else "No limit is certified."
    if (bound := found.rate_at_the_limits) is not None:
        most = phrases.at_most(bound, found.decision.claim.failure_rate)
        note += (
            f" One alone rests on few episodes, so the true rate there may be as high as {most}."
        )
    return Table(["Parameter", "All together", "Alone", "Audited"], rows, note)


def _between(span: Span, low: float, high: float, otherwise: str = "") -> str:
    if math.isnan(low) or math.isnan(high):
        return otherwise
    if low == high:
        return f"only {phrases.amount(span, low)}"
    return f"{phrases.value(span, low)} to {phrases.amount(span, high)}"


def _failure(found: Findings) -> Block:
    sentences, spans = found.failure.findings(), [curve.span for curve in found.curves]
    if found.failure.params:
        sentences[0] = f"It breaks with {phrases.largest_levels(found.failure.params, spans)}."
    if found.shown and not found.failure.found:
        shifts = phrases.largest_levels(found.shown["params"], spans)
        sentences.append(f"The page shows one episode that failed with {shifts}.")
    if found.failure_is_certified:
        allowed = phrases.percent(found.decision.claim.failure_rate)
        sentences.append(
            f"That world lies inside the certified ranges, where up to {allowed} of episodes may "
            "fail. That is an average, so a rare world can fail every time."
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
