"""Every sentence and cell of an audit's first screen is true of the result's own counts."""

import math
import re
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym.analysis.audit.budget import share_out
from robust_gym.analysis.evidence import Rate
from tests.page import rules as read
from tests.page.drawn import an_audit
from tests.page.rules import counts, is_percent, parse, rounds, value

ASKED, TOLD = read.Rules(read.TERMS), read.Rules()
ALONE = "(?:With one change at a time, it|It)"


class Reader:
    """What one policy's counts show. `told` gathers the parameters whose limits were given."""

    def __init__(self, found, criterion):
        self.found, self.criterion, self.told = found, criterion, []
        self.rate, (self.allowed, self.confidence) = found.decision.rate, found.decision.claim
        self.failure, self.certificate = found.failure, found.certificate
        self.curves = {curve.span.name: curve for curve in found.curves}
        self.covered = [name for name in self.curves if name not in found.certificate.idle]
        self.is_low = read.rules_out_more(self.rate, self.allowed, self.confidence)
        self.is_high = self.too_often(self.rate)

    def too_often(self, rate):
        return read.rules_out_less(rate, self.allowed, self.confidence)

    def clearly_fails(self, level):
        return level.rate.share > 0.5 or level.margins.mean() < 0 or self.too_often(level.rate)

    def holds(self, name, low, high):
        """Both ends held, and nothing between them clearly failed, here or in the search."""
        span, levels, _ = self.curves[name]
        inside = [level for level in levels if low <= level.value <= high]
        ends = [level for level in inside if level.value in {low, high} - {span.nominal}]
        return (
            {low, high} <= {level.value for level in inside}
            and all(level.rate.share <= self.allowed for level in ends)
            and not any(map(self.clearly_fails, inside))
            and not (
                list(self.failure.params) == [name] and low <= self.failure.params[name] <= high
            )
        )

    def is_furthest(self, name, low, high):
        further = [each.value for each in self.curves[name].levels if not low <= each.value <= high]
        return not any(self.holds(name, min(low, end), max(high, end)) for end in further)

    def is_free(self, name):
        return self.holds(name, self.curves[name].span.low, self.curves[name].span.high)


@ASKED(r"Up to #% of episodes may fail, and that must be shown with #% confidence")
def _(audit, allowed, confidence):
    claim = next(iter(audit.policies.values())).decision.claim
    return is_percent(allowed, claim.failure_rate) and is_percent(confidence, claim.confidence)


@ASKED(r"That is a default: a fifth of the way from the (best )?nominal mean to a random .* is #")
def _(audit, best, mean):
    return bool(best) == (len(audit.policies) > 1) and rounds(mean, audit.random_score)


@ASKED(r"(\w) fails less often than each of the others")
def _(audit, name):
    best = audit.policies[name].failed
    others = [found.failed for other, found in audit.policies.items() if other != name]
    confidence = audit.policies[name].decision.claim.confidence
    pairs = [((each & ~best).sum(), (each ^ best).sum()) for each in others]
    rates = [Rate(worse, differ) for worse, differ in pairs]
    return all(read.rules_out_less(rate, 0.5, confidence) for rate in rates)


@ASKED(r"None failed less often than (\w), but it cannot be told from (.*)")
def _(audit, name, rivals):
    level = audit.ranking.query("low <= 0 and policy != @name")["policy"].tolist()
    fewest = min(found.failed.sum() for found in audit.policies.values())
    return audit.policies[name].failed.sum() == fewest and read.names_all(rivals, level)


TOLD("It meets the requirement over the whole of the ranges")(
    lambda r: r.is_low and r.covered == list(r.curves)
)
TOLD("It fails too often within these ranges")(lambda r: r.is_high)
TOLD("It fails too often, even with nothing shifted")(
    lambda r: r.is_high and r.too_often(r.found.nominal.rate)
)
TOLD("Few enough episodes failed, but they say nothing of (.*)")(
    lambda r, names: r.is_low and read.names_all(names, r.certificate.idle)
)
TOLD("These episodes cannot tell whether it fails too often")(lambda r: not (r.is_low or r.is_high))
TOLD("Of those, # diverged or gave NaN")(lambda r, n: value(n) == r.found.decision.diverged > 0)
TOLD("It is so near the allowed rate that no budget is likely to decide it")(
    lambda r: abs(r.rate.share - r.allowed) < 0.001 and not (r.is_low or r.is_high)
)


@TOLD(
    r"With every parameter drawn from its range, # of # episodes failed \((.*)\), so the true rate "
    r"(?:is at most #%|is at least #%|could be anywhere from #% to #%)"
)
def _(r, failures, episodes, share, most, least, *both):
    low, high = (value(end) / 100 if end else None for end in (least or both[0], most or both[1]))
    if high is not None and high < 1:  # it is safe, and within a tenth of a point of the tightest
        assert read.rules_out_more(r.rate, high, r.confidence)
        assert not read.rules_out_more(r.rate, max(high - 0.00101, 0), r.confidence)
    if low:
        assert read.rules_out_less(r.rate, low, r.confidence)
        assert not read.rules_out_less(r.rate, low + 0.00101, r.confidence)
    assert (high is not None and high <= r.allowed) == r.is_low
    assert (low is not None and low > r.allowed) == r.is_high
    return counts(r.rate, failures, episodes) and read.is_share(share, r.rate)


@TOLD("A budget of # episodes might decide it")
def _(r, budget):
    episodes = share_out(int(value(budget)), r.failure._space, r.found.decision.claim).verdict
    rng, (failed, played) = np.random.default_rng(0), r.rate
    true_rates = rng.beta(failed + 0.5, played - failed + 0.5, 1000)
    reruns = Rate(rng.binomial(episodes, true_rates), episodes)
    decides = r.too_often(reruns) | read.rules_out_more(reruns, r.allowed, r.confidence)
    return decides.mean() > 0.7 and not (r.is_low or r.is_high)


@TOLD(r"With nothing shifted, # of # failed(?:, and # of those diverged or gave NaN)?")
def _(r, failures, episodes, diverged):
    is_whole = value(diverged or "0") == r.found.nominal_diverged
    return is_whole and counts(r.found.nominal.rate, failures, episodes)


@TOLD(r"With nothing shifted, # of # failed, and the mean (?:return|cost) was #")
def _(r, failures, episodes, mean):
    nominal = r.found.nominal
    is_true = read.is_a_mean(mean, nominal.mean, r.criterion) and not r.found.nominal_diverged
    return is_true and counts(nominal.rate, failures, episodes)


@TOLD(ALONE + r" (?:takes (\w+)|carries) (?:up to #|down to #|from # to #)~")
def _(r, name, most, least, low, high):
    span = r.curves[name or "payload"].span
    low = value(least or low) if least or low else span.low
    high = value(most or high) if most or high else span.high
    r.told.append(span.name)
    return r.holds(span.name, low, high) and r.is_furthest(span.name, low, high)


@TOLD(
    r"(?:With one .*, )?# of # episodes failed with (\w+) at #~, the smallest shift that was tried"
)
def _(r, failures, episodes, name, shift):
    span, levels, _ = r.curves[name]
    tried = {each.value: each for each in levels if each.value != span.nominal}
    r.told.append(name)
    return (
        counts(tried[value(shift)].rate, failures, episodes)
        and tried[value(shift)].rate.share > r.allowed
        and abs(span.position(value(shift))) == min(abs(span.position(each)) for each in tried)
    )


TOLD("The table has the limits of # more")(
    lambda r, more: value(more) == sum(not r.is_free(name) for name in r.covered) - len(r.told)
)
TOLD("It takes the whole range of (?:the other parameter|each of the other # parameters)")(
    lambda r, count: value(count or "1") == sum(map(r.is_free, r.covered))
)
TOLD("It takes the whole range of each parameter( that is covered)?, one at a time")(
    lambda r, covered: all(map(r.is_free, r.covered if covered else r.curves))
)
TOLD("It has no limit to give, since it fails too often with nothing shifted")(
    lambda r: r.found.nominal.rate.share > r.allowed
)
TOLD("It says nothing of (.*): (.*)")(
    lambda r, names, why: read.names_all(
        names, [n for n, w in r.certificate.idle.items() if w == why]
    )
)


@TOLD(
    r"(?:With all of them moving together, )?(?:([Nn]o part)|[Tt]he whole|#%) of (?:its range|each "
    r"range|the ranges) is certified(, but for those that are uncovered)?"
)
def _(r, nothing, share, but):
    assert is_percent(share or ("0" if nothing else "100"), r.certificate.share)
    return bool(nothing) or bool(but) == bool(r.certificate.reasons)


@TOLD(r"It breaks with (.*?)(?:, together with # smaller shifts)?")
def _(r, shifts, more):
    said, params = read.shifts_in(shifts), r.failure.params
    size = {name: abs(r.curves[name].span.position(params[name])) for name in params}
    return (
        all(value(said[name]) == params[name] for name in said)
        and len(said) + value(more or "0") == len(params)
        and all(size[name] <= min(map(size.get, said)) for name in params.keys() - said)
    )


@TOLD(r"There, # of # fresh episodes failed(?:(, and episodes diverge)|, and the mean \w+ was #)?")
def _(r, failures, episodes, diverge, mean):
    assert not mean or read.is_a_mean(mean, r.failure.score, r.criterion)
    is_counted = counts((len(r.failure.failed_seeds), len(r.failure.seeds)), failures, episodes)
    return is_counted and bool(diverge) == math.isnan(r.failure.score)


def counted(rules):
    said = (parse(r"(.*) \(# of them\)", each).groups() for each in rules.split(" and "))
    return {rule: value(count) for rule, count in said}


TOLD(r"They broke (.*)")(lambda r, rules: counted(rules) == r.failure.broken)
TOLD(r"Most often they broke (.*)")(lambda r, rules: counted(rules) == r.found.decision.broken)


@TOLD("That world lies inside the certified ranges, where up to #% of episodes may fail")
def _(r, allowed):
    ends, params = r.certificate.ranges, r.failure.params
    is_inside = all(ends[name][0] <= params[name] <= ends[name][1] for name in params)
    return is_inside and r.certificate.share > 0 and is_percent(allowed, r.allowed)


@TOLD("The curves show (nearer )?levels that failed too, but no fresh episodes confirmed them")
def _(r, nearer):
    pairs = [(curve.span, level) for curve in r.curves.values() for level in curve.levels]
    failing = [abs(span.position(each.value)) for span, each in pairs if each.margins.mean() < 0]
    return bool(nearer) == r.failure.found and 0 < min(failing) < r.failure.distance


TOLD("That is an average, so a rare world can fail every time")(lambda r: r.failure.found)
TOLD("It already fails in the nominal world")(lambda r: r.failure.found and not r.failure.params)
TOLD("That is not proof that there is none")(lambda r: not r.failure.found)
TOLD("The nominal world is itself too near failing for a search to mean much")(
    lambda r: not r.failure.found and r.found.nominal.rate.failures > 0
)
TOLD("None of the # worlds searched was shown to fail on fresh seeds")(
    lambda r, worlds: not r.failure.found and value(worlds) == r.failure.report.settings["worlds"]
)
TOLD("Only the limits together are certified")(lambda r: True)  # `check_limits` holds them to it


TOLD("Alone, a limit is the furthest level at which at most #% of the episodes failed")(
    lambda r, allowed: is_percent(allowed, r.allowed)
)


@TOLD("The true rate there may be as high as #%")
def _(r, bound):
    rates = [
        level.rate
        for row in r.found.limits.itertuples()
        for level in r.curves[row.parameter].levels
        if level.value in {row.alone_low, row.alone_high} - {row.nominal}
    ]
    said, lower = value(bound) / 100, value(bound) / 100 - 0.00101
    is_safe = all(read.rules_out_more(rate, said, r.confidence) for rate in rates)
    return is_safe and not all(read.rules_out_more(rate, lower, r.confidence) for rate in rates)


def check_limits(r, table):
    assert sorted(row[0] for row in table.rows) == sorted(r.curves)
    for name, *cells in table.rows:
        span = r.curves[name].span
        alone, together, audited = (ends_of(cell, span.nominal) for cell in cells)
        assert audited == (span.low, span.high)
        assert (cells[:2] == ["uncovered"] * 2) == (name not in r.covered)
        if name in r.covered:
            assert cells[0] == "no shift held" or r.holds(name, *alone)
            assert r.is_furthest(name, *alone)
            low, high = r.certificate.ranges.get(name, (span.nominal,) * 2)
            assert low - 1e-12 <= together[0] <= together[1] <= high + 1e-12
            assert together[1] - together[0] >= 0.98 * (high - low)


def ends_of(cell, nominal):
    if cell in ("no shift held", "not certified", "uncovered"):
        return nominal, nominal
    return tuple(map(value, parse("# to #~", cell).groups()))


def check_ranking(audit, table):
    assert table.note == "All played the same worlds and seeds."
    rates = [audit.policies[row[0]].decision.rate for row in table.rows]
    assert rates == sorted(rates)
    for (name, verdict, share, more), rate in zip(table.rows, rates, strict=True):
        assert verdict == audit.policies[name].verdict
        assert read.is_share(share, rate)
        if name != table.rows[0][0]:
            gap, low, high = map(value, parse(r"# \(# to #\)", more).groups())
            exact = 100 * (rate.share - rates[0].share)
            assert low <= exact + 1e-9
            assert exact <= high + 1e-9
            assert gap == pytest.approx(exact, abs=0.0501)


def check(audit):
    """Returns the patterns of the sentences that it met."""
    screen = audit.screen
    asked = [*screen.terms, *(screen.lead.sentences if screen.lead else [])]
    met = {ASKED.check(sentence, audit) for sentence in read.sentences_in(asked)}
    if screen.lead:
        check_ranking(audit, screen.lead.table)
    for card, found in zip(screen.cards, audit.policies.values(), strict=True):
        r, (limits, failure) = Reader(found, audit._criterion), card.blocks
        passes = r.is_low and r.covered == list(r.curves)
        assert card.verdict == ("fail" if r.is_high else "pass" if passes else "undecided")
        texts = [
            card.headline,
            *card.facts,
            *limits.sentences,
            limits.table.note,
            *failure.sentences,
        ]
        met |= {TOLD.check(sentence, r) for sentence in read.sentences_in(texts)}
        check_limits(r, limits.table)
        said = " ".join(texts)
        assert ("Of those," in said) == bool(found.decision.diverged)
        assert ("It says nothing of" in said) == (r.covered != list(r.curves))
        assert len(re.findall("With nothing shifted|With every parameter", said)) == 2
    return met


@given(st.randoms(use_true_random=True))
def test_each_sentence_is_true(random):
    assert check(an_audit(random))


@pytest.mark.slow
def test_each_rule_meets_its_sentence():
    met = set().union(*(check(an_audit(Random(seed))) for seed in range(200)))
    assert met == {*ASKED.rules, *TOLD.rules}


def test_a_false_or_an_unknown_sentence_is_caught():
    audit = an_audit(Random(0))
    r = Reader(next(iter(audit.policies.values())), audit._criterion)
    with pytest.raises(pytest.fail.Exception, match="0 rules recognise"):
        TOLD.check("It is very robust.", r)
    with pytest.raises(AssertionError):
        TOLD.check("With nothing shifted, 1 of 7 failed.", r)
