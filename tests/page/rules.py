"""A reader who believes nothing: each form of sentence has a rule that checks it.

The rules parse the text, and go back to the counts. They use none of the code that wrote it.
"""

import math
import re
from decimal import Decimal

import pytest
from scipy import special, stats

from robust_gym.analysis.sequential import ODDS, ODDS_WEIGHTS

NUMBER = r"([-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?)"
UNIT = r"(?: kg|°| steps?| m)?"


class Rules:
    """In a pattern, `#` is a number and `~` a unit. A rule gets the result, and then the groups."""

    def __init__(self, *inherited):
        self.rules = {key: rule for each in inherited for key, rule in each.rules.items()}

    def __call__(self, pattern):
        def add(rule):
            self.rules[pattern] = rule
            return rule

        return add

    def check(self, sentence, result):
        """Returns the pattern that it has."""
        matches = {p: found for p in self.rules if (found := parse(p + r"\.", sentence))}
        if len(matches) != 1:
            pytest.fail(f"{len(matches)} rules recognise {sentence!r}")
        ((pattern, found),) = matches.items()
        assert self.rules[pattern](result, *found.groups()), sentence
        return pattern


def parse(pattern, text):
    return re.fullmatch(pattern.replace("#", NUMBER).replace("~", UNIT), text)


def sentences_in(texts):
    return [each for text in texts if text for each in re.split(r"(?<=\.) ", text)]


def value(text):
    return float(text.replace(",", ""))


def rounds(text, exact):
    """Is the text within half of its own last digit?"""
    digit = 10.0 ** Decimal(text.replace(",", "")).as_tuple().exponent
    return abs(value(text) - exact) <= 0.5001 * digit


def counts(rate, failures, episodes):
    return tuple(rate) == (value(failures), value(episodes))


def is_share(text, rate):
    share = 100 * rate.failures / rate.episodes
    if text in ("under 0.1%", "over 99.9%"):
        return 0 < share < 0.1 if text.startswith("under") else 99.9 < share < 100
    said = value(text.removesuffix("%"))
    return abs(said - share) <= 0.0501 and (said in (0, 100)) == (share in (0, 100))


def rules_out_more(rate, limit, confidence):
    return stats.binom.cdf(rate.failures, rate.episodes, limit) <= 1 - confidence + 1e-9


def rules_out_less(rate, limit, confidence):
    return stats.binom.sf(rate.failures - 1, rate.episodes, limit) <= 1 - confidence + 1e-9


def wealth_against(failures, episodes, share):
    """Of the bets that fewer than this share fail, as a log. It is worked out from the rates."""
    odds = share / (1 - share) * ODDS
    gains = stats.binom.logpmf(failures, episodes, odds / (1 + odds))
    gains -= stats.binom.logpmf(failures, episodes, share)
    return special.logsumexp(gains, b=ODDS_WEIGHTS)


def ever_rules_out_more(rate, limit, confidence):
    return wealth_against(*rate, limit) >= math.log(2 / (1 - confidence)) - 1e-6


def ever_rules_out_less(rate, limit, confidence):
    failures, episodes = rate
    return ever_rules_out_more((episodes - failures, episodes), 1 - limit, confidence)


def are_conditions(text, causes):
    said = [parse(r"(\w+) (above|below) #~", each).groups() for each in re.split(", | or ", text)]
    return [(name, way == "above", value(level)) for name, way, level in said] == [
        (cause.span.name, cause.sign > 0, cause.beyond) for cause in causes.found[:3]
    ]


def is_place(how, text, causes):
    is_most = causes.there.failures > causes.elsewhere.failures
    return (how == "mostly") == is_most and are_conditions(text, causes)


def are_shifts(text, shifts, spans):
    """The first of them, with a count of the rest."""
    if text == "nothing shifted":
        return not shifts
    listed, more = parse(r"(.*?)(?:, together with # smaller shifts)?", text).groups()
    said = shifts_in(listed)
    size = {
        span.name: abs(span.position(shifts[span.name])) for span in spans if span.name in shifts
    }
    return (
        all(
            is_level(said[span.name], shifts[span.name], span)
            for span in spans
            if span.name in said
        )
        and len(said) + value(more or "0") == len(shifts)
        and all(size[name] <= min(map(size.get, said)) for name in shifts.keys() - said)
    )


def names_all(text, names):
    """As in "a, b or 3 more"."""
    *said, last = re.split(", | or | and ", text)
    more = parse("# more", last)
    said += [] if more else [last]
    return set(said) <= set(names) and len(set(said)) + (int(more[1]) if more else 0) == len(names)


def shifts_in(text):
    return dict(parse(r"(\w+) at #~", each).groups() for each in re.split(", | and ", text))


def is_level(text, exact, span):
    """Rounded by no more than a hundredth of its shift from nominal."""
    return rounds(text, exact) and abs(value(text) - exact) <= 0.01 * abs(exact - span.nominal)


def is_a_mean(text, exact, criterion):
    return rounds(text, exact) and (value(text) - criterion.line) * (exact - criterion.line) > 0


TERMS = Rules()


@TERMS(r"An episode passes if its (return|cost) is at (least|most) #")
def _(result, noun, side, line):
    (name, higher_is_better), threshold = result._criterion.metric, result._criterion.threshold
    return (
        name.endswith(noun) and (side == "least") == higher_is_better and value(line) == threshold
    )


@TERMS(r"An episode passes if (\w+ [<>=]= .*)")
def _(result, rules):
    said = [rule.split() for rule in rules.split(" and ")]
    return [(a, b, float(c)) for a, b, c in said] == list(result._criterion.requirements)


def is_percent(text, share):
    return math.isclose(value(text), 100 * share)
