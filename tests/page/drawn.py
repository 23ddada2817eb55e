"""Results with drawn figures. Each is a real result, whose figures are then replaced."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from robust_gym import Report, audit, compare
from robust_gym.analysis.audit.findings import ranked
from robust_gym.analysis.compare.regressions import Regression
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits import coverage
from robust_gym.analysis.limits.causes import Cause, Causes
from robust_gym.analysis.limits.curves import Curve, CurvePoint
from robust_gym.analysis.limits.verdict import Decision
from robust_gym.analysis.sequential import Claim, Paired
from robust_gym.analysis.space import Space, level
from robust_gym.parameters.spans import Span
from tests.analysis.cases import formula, idle

SPANS = [
    Span("payload", 0.0, 14.0, 0.0, False, False, "kg", "carries {}"),
    Span("slope", -10.0, 20.0, 0.0, False, False, "°"),
    Span("delay", 0, 8, 0, True, False, "steps"),
    Span("gain", 0.9995, 1.0005, 1.0, False, False),
    Span("mass", 0.25, 4.0, 1.0, False, True),
    Span("battery", 0.3, 1.0, 1.0, False, False),
    Span("height", 1200.0, 3000.0, 2000.0, False, False, "m"),
]
WAYS = ["higher", "lower", None]
CRITERIA = [
    Criterion.read(threshold=1234.5),
    Criterion.read(threshold=0.25, metric="cost", higher_is_better=False),
    Criterion.read(["fell == 0", "error <= 0.4"]),
]


@cache
def _real():
    env, ranges = formula(lambda x, rng: x[0], size=1)
    options = {"threshold": 0, "episodes": 120, "progress": False}
    with TemporaryDirectory() as folder:
        audited = audit(idle, env, ranges, output=Path(folder) / "a.html", **options)
    return audited, compare(idle, idle, env, ranges, **options)


def _rate(random, episodes, chances):
    chance = random.choice(chances)
    return Rate(min(episodes, round(episodes * chance * random.uniform(0.7, 1.3))), episodes)


def _mean(random, criterion, fails):
    """Often so near the threshold that careless rounding would cross it."""
    gap = criterion.line * random.choice([1e-7, 1e-3, 0.4]) * (-1 if fails else 1)
    return criterion.line + (gap if criterion.metric.higher_is_better else -gap)


def _level(random, criterion, value, chances):
    rate = _rate(random, random.choice([8, 30, 100]), chances)
    fails = rate.share > 0.5
    return CurvePoint(
        value, rate, _mean(random, criterion, fails), np.array([-1.0 if fails else 1.0])
    )


def _curve(random, criterion, claim, span, nominal):
    values = {level(span, share) for share in (-1, -0.5, 0.3, 0.5, 1)} - {span.nominal}
    chances = random.choice([[0], [0, 0, 0.07, 2], [0, 0.3], [2]])
    levels = [_level(random, criterion, value, chances) for value in sorted(values)]
    return Curve(span, sorted([*levels, nominal._replace(value=span.nominal)]), claim)


def _failure(random, real, criterion, space, nominal):
    moved = (
        [] if nominal.fails else random.sample(space.spans, random.choice([0, 1, 1, len(space)]))
    )
    world = {span.name: level(span, random.choice([0.2, 0.7]) * _way(span)) for span in moved}
    is_found = bool(moved) or (nominal.fails and random.random() < 0.7)
    failed, searched = random.randint(7, 10), {"worlds": random.choice([1, 120])}
    return replace(
        real,
        found=is_found,
        params={name: world[name] for name in space.positions(world)},
        distance=space.distance(world) if is_found else math.inf,
        score=random.choice([math.nan, *[_mean(random, criterion, fails=True)] * 3]),
        seeds=range(10),
        failed_seeds=list(range(failed)),
        nominal_score=nominal.mean,
        threshold=criterion.line,
        broken={"fell == 0": failed, "error <= 0.4": 2},
        _criterion=criterion,
        _space=space,
        report=Report(real.report.episodes, real.report.settings | searched),
    )


def _way(span):
    return 1 if span.high > span.nominal else -1


def _causes(random, space, pool):
    sides = random.sample(space.sides, min(random.choice([0, 1, 4]), len(space.sides)))
    counts = Rate(11, 12), Rate(1, 12)
    found = [Cause(space[s], s.sign, level(space[s], s.sign / 2), 0.4, *counts) for s in sides]
    there = Rate(round(pool.failures * random.choice([0.3, 0.9])), pool.failures)
    return Causes(found, there, Rate(*np.subtract(pool, there).tolist()))


def _findings(random, criterion, claim, space, episodes):
    (real,) = _real()[0].policies.values()
    allowed = claim.failure_rate
    rate = _rate(random, episodes, [0, 0.0005, allowed / 2, allowed, 2 * allowed, 0.7])
    if random.random() < 0.1:
        rate = Rate(round(allowed * episodes), episodes)
    unused = random.sample(list(space.nominal), random.choice([0, 0, 0, len(space) // 2]))
    reasons = dict.fromkeys(unused, coverage.NO_EFFECT)
    share = 1.0 if claim.is_shown(rate) else random.choice([0.0, 0.3, 0.75])
    box = space.cut({side: random.choice([share, 1]) for side in space.sides})
    ranges = box.ranges | {name: (space.nominal[name],) * 2 for name in unused}
    nominal = _level(random, criterion, None, [0, 0, 0, 0, 0.07, 0.9])
    diverged = random.choice([0, nominal.rate.failures])
    nominal = nominal._replace(mean=math.nan) if diverged else nominal
    failure = _failure(random, real.failure, criterion, space, nominal)
    curves = [_curve(random, criterion, claim, span, nominal) for span in space.spans]
    certificate = replace(
        real.certificate,
        reasons=reasons,
        idle=reasons,
        ranges=ranges if share else {},
        _space=space,
    )
    pool = Rate(*np.add(rate, random.choice([(0, 0), (30, 100)])).tolist())
    shown = random.choice([None, space.nominal, space.world(np.full(len(space), 0.5))])
    return replace(
        real,
        decision=Decision(
            rate,
            claim,
            diverged=random.choice([0, rate.failures // 2]),
            uncovered=tuple(unused),
            broken={"error <= 0.4": rate.failures, "fell == 0": 1} if rate.failures else {},
        ),
        failed=np.roll(np.arange(episodes) < rate.failures, random.choice([0, 3, episodes // 2])),
        nominal=nominal,
        nominal_diverged=diverged,
        rate=pool,
        curves=curves,
        why=_causes(random, space, pool),
        episode_seconds=random.choice([None, 0.3, 10.0]),
        failure=failure,
        certificate=replace(certificate, share=float(np.mean([*certificate.kept.values()]))),
        exhibit=shown and replace(real.exhibit, world=shown),
    )


def _space(random):
    return Space(random.sample(SPANS, random.choice([1, 2, 3, 7])))


def an_audit(random):
    claim = Claim(random.choice([0.05, 0.05, 0.001, 0.2]), random.choice([0.95, 0.8, 0.999]))
    criterion, space = random.choice(CRITERIA), _space(random)
    episodes, names = (
        random.choice([20, 300, 4000, 500_000]),
        random.choice(["A", "A", "A", "AB", "ABC"]),
    )
    policies = {name: _findings(random, criterion, claim, space, episodes) for name in names}
    derived = None if criterion.requirements else random.choice([None, 17.123456])
    return replace(
        _real()[0], policies=ranked(policies), random_score=derived, _criterion=criterion
    )


def a_comparison(random):
    real, pairs, space = _real()[1], random.choice([12, 300, 5000]), _space(random)
    both, only_old, only_new = (_rate(random, pairs, [0, 0.003, 0.05, 0.2])[0] for _ in range(3))
    could_confirm = random.random() < 0.8
    confirmed = min(only_new, random.choice([0, 0, 1, 3])) * could_confirm
    worlds = space.draw(np.array([[random.random() for _ in space.spans] for _ in range(3)]))
    counts = [(Rate(random.randint(0, 3), 24), Rate(random.randint(18, 24), 24)) for _ in worlds]
    old, gap, half = (random.uniform(-1, 1) * 10 ** random.randint(-3, 4) for _ in range(3))
    changes = [
        ["shake", old, old + gap, gap, gap - abs(half), gap + abs(half), random.choice(WAYS)]
    ]
    returns = [math.nan] * random.choice([0, both]) + [1.0] * 2 * pairs
    return replace(
        real,
        old=Rate(both + only_old, pairs),
        new=Rate(both + only_new, pairs),
        margin=random.choice([0.02, 0.005, 0.1]),
        confidence=random.choice([0.95, 0.8]),
        changes=pd.DataFrame(changes * random.randint(0, 1), columns=real.changes.columns),
        uncovered=random.choice([{}, {}, {}, {space.spans[0].name: coverage.NO_EFFECT}]),
        report=_with_returns(real.report, returns[: 2 * pairs]),
        _paired=Paired(only_old, only_new, pairs),
        _regressions=[
            Regression(world, _some_of(random, world, space), range(24), *rates, [0])
            for world, rates in zip(worlds[:confirmed], counts, strict=False)
        ],
        _could_confirm=could_confirm,
        _why=_causes(random, space, Rate(only_new, pairs))
        if only_new > 5 * only_old
        else Causes([]),
        _there=(Rate(only_old, pairs), Rate(only_new, pairs)),
        _criterion=random.choice(CRITERIA),
        _space=space,
    )


def _some_of(random, world, space):
    return {name: world[name] for name in space.positions(world) if random.random() < 0.8}


def _with_returns(report, returns):
    episodes = report.episodes.iloc[[0] * len(returns)].reset_index(drop=True)
    return Report(
        episodes.assign(episode_return=returns, diverged=np.isnan(returns)), report.settings
    )
