"""Every sentence and cell of a comparison's first screen is true of the result's own counts."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym.analysis.evidence import Rate
from tests.page import rules as read
from tests.page.drawn import a_comparison
from tests.page.rules import counts, is_percent, parse, rounds, value

TOLD = read.Rules(read.TERMS)


def sign_test(change):
    """1 if the pairs that disagree show the new policy to be worse, -1 if better, and else 0."""
    only_old, only_new, _ = change._paired
    rate, confidence = Rate(only_new, only_old + only_new), (1 + change.confidence) / 2
    is_worse = read.rules_out_less(rate, 0.5, confidence)
    return int(is_worse) - int(read.rules_out_more(rate, 0.5, confidence))


def is_close(change):
    return change.high <= change.margin


TOLD("The new policy fails less often, and no regression was found")(
    lambda c: c.verdict == "better" and sign_test(c) < 0 and not c.regressions
)
TOLD("The new policy fails more often")(lambda c: c.verdict == "worse" and sign_test(c) > 0)
TOLD("The new policy fails more often, (mostly|in part) with (.*)")(
    lambda c, *place: c.verdict == "worse" and read.is_place(*place, c._why)
)
TOLD("The new policy fails (more often|in worlds where the old one passes), such as with (.*)")(
    lambda c, how, shifts: (
        c.verdict == ("worse" if how == "more often" else "mixed")
        and read.are_shifts(shifts, c._regressions[0].shifts, c._space.spans)
    )
)
TOLD("With (.*), the old one failed # of #, and the new one #")(
    lambda c, conditions, old, episodes, new: (
        read.are_conditions(conditions, c._why)
        and counts(c._there[0], old, episodes)
        and counts(c._there[1], new, episodes)
    )
)
TOLD("No parameter was shown to matter, so it may be worse throughout")(
    lambda c: c.verdict == "worse" and c.causes.empty and not c.regressions
)
TOLD(r"The old policy is (\S+), and the new one is (\S+)")(
    lambda c, old, new: old == new == "tests.analysis.cases.idle"
)
TOLD("The new policy is no worse than the margin allows, and no regression was found")(
    lambda c: c.verdict == "same" and is_close(c) and not c.regressions
)
TOLD("These episodes cannot tell whether the new policy is worse")(
    lambda c: c.verdict == "undecided" and not c.regressions and (c.low <= 0 or is_close(c))
)
TOLD("To go on from these, run it again with more episodes and the same seed")(
    lambda c: c.verdict == "undecided"
)
TOLD("The new policy may fail up to # points more often")(lambda c, gap: is_percent(gap, c.margin))
TOLD("The interval has #% confidence")(lambda c, said: is_percent(said, c.confidence))
TOLD("It says nothing of (.*): (.*)")(lambda c, name, why: c.uncovered == {name: why})
TOLD("In # of those worlds, only the new policy failed")(
    lambda c, worlds: value(worlds) == c._paired.only_second_fails
)
TOLD("The cap was too small to try them again")(lambda c: not c._could_confirm)
TOLD("None was confirmed on fresh seeds, which is not proof of none")(
    lambda c: c._could_confirm and not c.regressions
)
TOLD("Of the likeliest, fresh seeds confirmed #")(lambda c, n: value(n) == len(c.regressions))
TOLD("Each world has lost the shifts that its failure was seen not to need")(
    lambda c: c.regressions
)
TOLD("These are means over the episodes that both policies passed")(lambda c: len(c.changes))
TOLD("# of # episodes diverged or gave NaN, and count as failures")(
    lambda c, *said: counts(Rate.of(c.report.episodes["episode_return"].isna()), *said)
)


@TOLD(
    r"On the same worlds and seeds, the old policy failed # of # episodes \((.*)\), "
    r"and the new one # \((.*)\)"
)
def _(c, old, episodes, old_share, new, new_share):
    are_counted = counts(c.old, old, episodes) and counts(c.new, new, episodes)
    return are_counted and read.is_share(old_share, c.old) and read.is_share(new_share, c.new)


@TOLD(r"That is a change of # points \(# to #\)")
def _(c, gap, low, high):
    exact = 100 * (c.new.share - c.old.share)
    assert -1e-6 <= 100 * c.low - value(low) <= 0.1
    assert -1e-6 <= value(high) - 100 * c.high <= 0.1
    assert value(low) <= 0 or sign_test(c) > 0
    assert value(high) >= 0 or sign_test(c) < 0
    return abs(value(gap) - exact) <= 0.0501 and (value(gap) == 0) == (exact == 0)


def check_regressions(change, rows):
    for (world, *cells), each in zip(rows, change._regressions, strict=True):
        assert read.are_shifts(world, each.shifts, change._space.spans)
        for cell, rate in zip(cells, (each.old, each.new), strict=True):
            assert counts(rate, *parse("# of #", cell).groups())


def check_changes(change, rows):
    for (column, *means, gap, worse), row in zip(rows, change.changes.to_numpy(), strict=True):
        assert (column, worse) == (row[0], row[-1] or "not stated")
        assert all(map(rounds, [*means, *parse(r"# \(# to #\)", gap).groups()], row[1:]))


def check(change):
    """Returns the patterns of the sentences that it met."""
    (card,) = change.screen.cards
    texts = [card.headline, *card.facts, *change.screen.terms]
    for block in card.blocks:
        texts += [*block.sentences, block.table and block.table.note]
        check_table = {"failure": check_regressions, "changes": check_changes}[block.kind]
        check_table(change, block.table.rows if block.table else [])
    assert card.verdict == change.verdict
    return {TOLD.check(sentence, change) for sentence in read.sentences_in(texts)}


@given(st.randoms(use_true_random=True))
def test_each_sentence_is_true(random):
    assert check(a_comparison(random))


@pytest.mark.slow
def test_each_rule_meets_its_sentence():
    assert set().union(*(check(a_comparison(Random(seed))) for seed in range(200))) == {*TOLD.rules}
