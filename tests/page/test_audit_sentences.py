"""Every sentence and cell of an audit's first screen is true of the result's own counts."""

import math
import re
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from robust_gym.analysis.evidence import Rate
from tests.page import rules as read
from tests.page.drawn import an_audit
from tests.page.rules import counts, is_percent, parse, rounds, value

ASKED, TOLD = read.Rules(read.TERMS), read.Rules()


class Reader:
    """What one policy's counts show."""

    def __init__(self, found, criterion):
        self.found, self.criterion = found, criterion
        self.rate, (self.allowed, self.confidence) = found.decision.rate, found.decision.claim
        self.failure, self.certificate = found.failure, found.certificate
        self.curves = {curve.span.name: curve for curve in found.curves}
        self.covered = [name for name in self.curves if name not in found.certificate.idle]
        self.is_low = read.ever_rules_out_more(self.rate, self.allowed, self.confidence)
        self.is_high = self.too_often(self.rate)

    def too_often(self, rate):
        return read.ever_rules_out_less(rate, self.allowed, self.confidence)

    def is_shown_to_fail(self, level):
        """More often than is allowed, and than with nothing shifted."""
        rates = level.rate, self.found.nominal.rate
        table = [[rate.failures, rate.episodes - rate.failures] for rate in rates]
        return self.too_often(level.rate) and stats.fisher_exact(table, "greater").pvalue <= 0.01

    def levels(self, name):
        return {level.value: level for level in self.curves[name].levels}

    def holds_up_to(self, name, end):
        """No level from nominal to there fails most of the time, or was shown to fail."""
        low, high = sorted([self.curves[name].span.nominal, end])
        inside = [each for at, each in self.levels(name).items() if low <= at <= high]
        inside = [each for each in inside if each.value != self.curves[name].span.nominal]
        return not any(each.rate.share > 0.5 or self.is_shown_to_fail(each) for each in inside)

    def bounds(self, rate, low, high):
        """They are safe, and within a tenth of a point of the tightest."""
        if high is not None and high < 1:
            assert read.ever_rules_out_more(rate, high, self.confidence)
            assert high < 0.002 or not read.ever_rules_out_more(
                rate, high - 0.00101, self.confidence
            )
        if low:
            assert read.ever_rules_out_less(rate, low, self.confidence)
            assert low > 0.998 or not read.ever_rules_out_less(rate, low + 0.00101, self.confidence)
        return True


def is_the_gap(text, unit, share, episode_seconds):
    seconds = value(text) * {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}[unit]
    return seconds == pytest.approx(-episode_seconds / math.log(1 - share), rel=0.051)


@ASKED(r"That is one failure in about # (\w+)")
def _(audit, *gap):
    best = next(iter(audit.policies.values()))
    return is_the_gap(*gap, best.decision.claim.failure_rate, best.episode_seconds)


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
TOLD("It fails too often, (mostly|in part) with (.*)")(
    lambda r, *place: r.is_high and read.is_place(*place, r.found.why)
)
TOLD(r"Counting those played since, # of # failed \((.*)\)")(
    lambda r, *said: counts(r.found.rate, *said[:2]) and read.is_share(said[2], r.found.rate)
)
TOLD(r"It fails about once in # (\w+)")(
    lambda r, *gap: is_the_gap(*gap, r.found.rate.share, r.found.episode_seconds)
)
TOLD("Of the episodes with (.*), # of # failed, against # of # of the others")(
    lambda r, conditions, *said: (
        read.are_conditions(conditions, r.found.why)
        and counts(r.found.why.there, *said[:2])
        and counts(r.found.why.elsewhere, *said[2:])
    )
)
TOLD("No parameter was shown to cause the failures")(lambda r: r.found.causes.empty)
TOLD("It fails too often, even with nothing shifted")(
    lambda r: r.is_high and r.too_often(r.found.nominal.rate)
)
TOLD("Few enough episodes failed, but they say nothing of (.*)")(
    lambda r, names: r.is_low and read.names_all(names, r.certificate.idle)
)
TOLD("These episodes cannot tell whether it fails too often")(lambda r: not (r.is_low or r.is_high))
TOLD("Of those, # diverged or gave NaN")(lambda r, n: value(n) == r.found.decision.diverged > 0)
TOLD("It is so near the allowed rate that no cap is likely to decide it")(
    lambda r: abs(r.rate.share - r.allowed) < 0.001 and not (r.is_low or r.is_high)
)


@TOLD(
    r"With every parameter drawn from its range, # of # episodes failed \((.*)\), so the true rate "
    r"(?:is at most #%|is at least #%|could be anywhere from #% to #%)"
)
def _(r, failures, episodes, share, most, least, *both):
    low, high = (value(end) / 100 if end else None for end in (least or both[0], most or both[1]))
    assert r.bounds(r.rate, low, high)
    assert (high is not None and high <= r.allowed) == r.is_low
    assert (low is not None and low > r.allowed) == r.is_high
    return counts(r.rate, failures, episodes) and read.is_share(share, r.rate)


@TOLD(r"To go on from these, run it again with episodes=(\d+), which might decide it")
def _(r, cap):
    rng, (failed, played), episodes = np.random.default_rng(0), r.rate, int(cap) // 2
    true_rates = rng.beta(failed + 0.5, played - failed + 0.5, 200)
    reruns = [Rate(failed + n, episodes) for n in rng.binomial(episodes - played, true_rates)]
    decides = [
        r.too_often(n) or read.ever_rules_out_more(n, r.allowed, r.confidence) for n in reruns
    ]
    return np.mean(decides) > 0.7 and not (r.is_low or r.is_high)


@TOLD(r"With nothing shifted, # of # failed(?:, and # of those diverged or gave NaN)?")
def _(r, failures, episodes, diverged):
    is_whole = value(diverged or "0") == r.found.nominal_diverged
    return is_whole and counts(r.found.nominal.rate, failures, episodes)


@TOLD(r"With nothing shifted, # of # failed, and the mean (?:return|cost) was #")
def _(r, failures, episodes, mean):
    nominal = r.found.nominal
    is_true = read.is_a_mean(mean, nominal.mean, r.criterion) and not r.found.nominal_diverged
    return is_true and counts(nominal.rate, failures, episodes)


def is_a_limit(r, name, at, failures, episodes, low, high):
    failing = r.levels(name)[value(at)]
    is_counted = counts(failing.rate, failures, episodes)
    is_bounded = r.bounds(failing.rate, value(low) / 100, value(high) / 100)
    return is_counted and is_bounded and r.is_shown_to_fail(failing)


OUTCOME = r"# of # episodes failed \(#% to #%\)"
TOLD(r"With (\w+) alone at #~, " + OUTCOME)(is_a_limit)


@TOLD(r"With that change alone, it (?:takes (\w+)|carries) (?:up|down) to #~: at #~, " + OUTCOME)
def _(r, name, held, *failing):
    name = name or "payload"
    share = r.levels(name)[value(held)].rate.share
    is_held = share <= max(r.allowed, r.found.nominal.rate.share) and r.holds_up_to(
        name, value(held)
    )
    return is_held and is_a_limit(r, name, *failing)


TOLD("With one change at a time, no limit was found")(
    lambda r: not any(r.is_shown_to_fail(each) for n in r.covered for each in r.curves[n].levels)
)
TOLD("It has no limit to give, since it fails too often with nothing shifted")(
    lambda r: r.too_often(r.found.nominal.rate)
)
TOLD("It says nothing of (.*): (.*)")(
    lambda r, names, why: read.names_all(
        names, [n for n, w in r.certificate.idle.items() if w == why]
    )
)


def kept(r):
    for name, (span, *_) in r.curves.items():
        warp = math.log if span.in_logs else float
        low, high = map(warp, r.certificate.ranges[name])
        yield (high - low) / (warp(span.high) - warp(span.low))


TOLD("No part of the ranges is certified")(lambda r: not r.certificate.share)
TOLD("The whole of the ranges is certified")(lambda r: min(kept(r)) == pytest.approx(1))


@TOLD(
    "(?:With all of them moving together, )?#% of (?:its range|the ranges) is certified"
    "(?: on average, with # of the # whole)?"
)
def _(r, share, whole, of):
    assert not whole or counts((np.isclose([*kept(r)], 1).sum(), len(r.curves)), whole, of)
    return -1e-6 <= 100 * np.mean([*kept(r)]) - value(share) <= 1


def spans(r):
    return [curve.span for curve in r.curves.values()]


TOLD("It breaks with (.*)")(lambda r, said: read.are_shifts(said, r.failure.params, spans(r)))
TOLD("The page shows one episode that failed with (.*)")(
    lambda r, said: read.are_shifts(said, r.found.to_dict()["shown"]["params"], spans(r))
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


TOLD("That is an average, so a rare world can fail every time")(lambda r: r.failure.found)
TOLD("It already fails in the nominal world, in # of # episodes")(
    lambda r, *said: (
        not r.failure.params and counts((len(r.failure.failed_seeds), len(r.failure.seeds)), *said)
    )
)
TOLD("That is not proof that there is none")(lambda r: not r.failure.found)
TOLD("The nominal world is itself too near failing for a search to mean much")(
    lambda r: not r.failure.found and r.found.nominal.rate.failures > 0
)
TOLD("None of the # worlds searched was shown to fail on fresh seeds")(
    lambda r, worlds: not r.failure.found and value(worlds) == r.failure.report.settings["worlds"]
)
TOLD("Only the limits together are certified")(
    lambda r: r.found.limits["together_low"].notna().any()
)
TOLD("No limit is certified")(lambda r: r.found.limits["together_low"].isna().all())


@TOLD("One alone rests on few episodes, so the true rate there may be as high as #%")
def _(r, bound):
    rates = [
        level.rate
        for row in r.found.limits.itertuples()
        for level in r.curves[row.parameter].levels
        for held, fails in ((row.alone_low, row.fails_low), (row.alone_high, row.fails_high))
        if level.value == held != row.nominal and not math.isnan(fails)
    ]
    said, lower = value(bound) / 100, value(bound) / 100 - 0.00101
    is_safe = all(read.rules_out_more(rate, said, r.confidence) for rate in rates)
    return is_safe and not all(read.rules_out_more(rate, lower, r.confidence) for rate in rates)


def check_limits(r, table):
    """The cells are the JSON's, and the causes come first."""
    blamed = list(dict.fromkeys(r.found.causes["parameter"]))
    assert [row[0] for row in table.rows][: len(blamed)] == blamed
    assert sorted(row[0] for row in table.rows) == sorted(r.curves)
    for (name, together, alone, audited), row in zip(
        table.rows, r.found.limits.itertuples(), strict=True
    ):
        span = r.curves[name].span
        assert ends_of(audited) == (span.low, span.high)
        assert (together == alone == "uncovered") == (name not in r.covered)
        if name not in r.covered:
            continue
        assert ends_of(together) == r.certificate.ranges.get(name)
        ends = (span.low, span.high) if alone == "no limit found" else ends_of(alone)
        if ends is None:
            assert np.isnan([row.alone_low, row.alone_high]).any()
            continue
        assert ends == (row.alone_low, row.alone_high)
        assert all(r.holds_up_to(name, end) for end in ends)
        for end, audited_end, fails in zip(
            ends, span.ends, (row.fails_low, row.fails_high), strict=True
        ):
            assert end == audited_end or r.is_shown_to_fail(r.levels(name)[fails])


def ends_of(cell):
    if cell in ("not known", "not certified"):
        return None
    only = parse("only #~", cell)
    return tuple(map(value, only.groups() * 2 if only else parse("# to #~", cell).groups()))


def check_ranking(audit, table):
    assert table.note == "All played the same worlds and seeds."
    rates = [Rate.of(audit.policies[row[0]].failed) for row in table.rows]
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
