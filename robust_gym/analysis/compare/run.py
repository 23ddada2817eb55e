"""Is a new policy worse than the old one anywhere?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from robust_gym.analysis.audit.budget import FEWEST_NOMINAL, MOST_NOMINAL, WATCHED
from robust_gym.analysis.compare import regressions
from robust_gym.analysis.compare.comparison import Comparison, Extras
from robust_gym.analysis.compare.regressions import slice_up
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Paired, Rate
from robust_gym.analysis.methods import coverage
from robust_gym.analysis.methods.baseline import settle_the_threshold
from robust_gym.analysis.methods.certificate import CHANCE
from robust_gym.analysis.methods.failing_episode import Case, find_exhibit
from robust_gym.analysis.outputs import Outputs
from robust_gym.analysis.study import Setup, Stage, Study, set_up
from robust_gym.core.checks import PROBABILITY, Range
from robust_gym.core.files import PathLike
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options, Row
from robust_gym.parameters.spans import Ranges

FOR_REGRESSIONS = 0.25  # of the budget
FEWEST_PAIRS = 2
FIRST_BATCH, LATER_BATCHES = 10, 500  # worlds; a mistake shows early, and an interruption loses few


class _Budget(NamedTuple):
    """One policy's episodes. `nominal` are for a default threshold, as are as many random ones."""

    nominal: int
    checks_coverage: bool
    pairs: int
    confirming: int


def compare(
    old: object,
    new: object,
    env: EnvSource,
    ranges: Ranges = None,
    *,
    require: Require = None,
    threshold: float | None = None,
    episodes: int = 2000,
    margin: float = 0.02,
    confidence: float = 0.95,
    output: PathLike | None = None,
    summary: PathLike | None = None,
    metric: str = "episode_return",
    higher_is_better: bool | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
    overwrite: bool = False,
    progress: bool = True,
    extras: Extras | None = None,
) -> Comparison:
    """Play two policies on the same worlds and seeds, and look for regressions.

    Args:
        old: One policy, as for `audit`, whose other arguments these are.
        new: Another.
        env: An id, a function that makes an env, or a robot.
        ranges: Each episode draws its own world from them. They need not hold the nominal one.
        episodes: The most to play for each policy. A quarter are kept for confirming regressions.
        margin: Failure rates that are shown to differ by no more than this are the same.
        confidence: A policy that is nowhere worse is called worse or mixed with a chance of at
            most `1 - confidence`.
        output: An HTML file, with the results beside it as JSON. An interrupted comparison resumes
            from a folder that it keeps there. With none, no page is written.
        summary: A file for the first screen as Markdown.
        extras: What `repair` adds to the page.
    """
    episodes = Range(FEWEST_PAIRS, integer=True).check("episodes", episodes)
    margin, confidence = PROBABILITY.check("margin", margin), CHANCE.check("confidence", confidence)
    criterion = Criterion.read(require, threshold, metric, higher_is_better)
    outputs = Outputs(output, summary, overwrite)
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    policies = {"old": _one("old", old), "new": _one("new", new)}
    with set_up(policies, env, ranges, criterion, seed, options) as setup:
        if len(setup.evaluator.players) > 2:
            raise ValueError("old and new must be one policy each. `audit` ranks any number.")
        setup.check_budget(2 * episodes)
        budget = _share_out(episodes, setup)
        with outputs.resuming(setup) as setup:
            if progress:
                setup.evaluator.show_progress("Comparing", 2 * episodes)
            change = _run(setup, budget, margin, confidence, outputs)
            if extras:
                change = replace(change, _extras=extras.blocks)
            page = ""
            if outputs.has_page:
                from robust_gym.analysis.page.comparison_page import render

                settled = setup._replace(criterion=change._criterion)  # with a default threshold
                is_kept = not extras or extras.keeps_the_new(change)
                page = render(change, settled, policies if is_kept else None, env)
            outputs.write(page, change.to_dict(), change.to_markdown())
    return change


def _one(name: str, policy: object) -> object:
    """The command line gives a policy by its name, as a list of runs."""
    if isinstance(policy, Mapping) and len(policy) != 1:
        raise ValueError(f"{name} must be one policy, got {len(policy)}. `audit` ranks any number.")
    return next(iter(policy.values())) if isinstance(policy, Mapping) else policy


def _share_out(episodes: int, setup: Setup) -> _Budget:
    """It is the same with a page and without, and so are the results."""
    nominal = 0
    if setup.criterion.threshold is None:
        nominal = min(max(episodes // 50, FEWEST_NOMINAL), MOST_NOMINAL)
    if episodes < (least := 2 * nominal + FEWEST_PAIRS):
        raise ValueError(
            f"episodes must be at least {least} to find a default threshold, got {episodes}. With "
            "require or a threshold, fewer will do."
        )
    left = episodes - 2 * nominal
    checks_coverage = coverage.most_episodes(setup) <= left - FEWEST_PAIRS
    left -= coverage.most_episodes(setup) * checks_coverage
    confirming = int(FOR_REGRESSIONS * (left - WATCHED))
    if confirming < regressions.FEWEST_EPISODES:
        return _Budget(nominal, checks_coverage, left, 0)
    return _Budget(nominal, checks_coverage, left - WATCHED - confirming, confirming)


def _run(
    setup: Setup, budget: _Budget, margin: float, confidence: float, outputs: Outputs
) -> Comparison:
    random, players = None, setup.evaluator.players
    with outputs.unless_refused():
        if budget.nominal:
            setup, _, random = settle_the_threshold(setup, budget.nominal)
        studies = [Study(setup, player, Stage.COMPARISON) for player in players]
        worlds = setup.space.draw(studies[0].rng.random((budget.pairs, len(setup.space))))
        first = worlds[:FIRST_BATCH]
        rows = [study.play(first, study.fresh_seeds(len(first))) for study in studies]
    for start, end in pairwise([*range(FIRST_BATCH, len(worlds), LATER_BATCHES), len(worlds)]):
        for study, some in zip(studies, rows, strict=True):
            some += study.play(worlds[start:end], study.fresh_seeds(end - start))
    old, new = (setup.criterion.margins(some) < 0 for some in rows)
    idle = coverage.find_idle(setup, players[1], may_play=budget.checks_coverage)

    setup.evaluator.note_progress("Confirming")
    again = [Study(setup, player, Stage.REGRESSIONS) for player in players]
    suspects = [worlds[index] for index in np.flatnonzero(new & ~old)]
    found = regressions.confirm_regressions(
        again, suspects, budget.confirming, (1 - confidence) / 2
    )
    exhibit = None
    if found and outputs.has_page:
        cases = [Case(player.name, player, found[0].world) for player in players]
        exhibit = find_exhibit(setup, cases, found[0].failed_seeds)

    reports = [study.report() for study in studies]
    episodes = pd.concat([report.episodes for report in reports], ignore_index=True)
    return Comparison(
        old=Rate.of(old),
        new=Rate.of(new),
        margin=margin,
        confidence=confidence,
        changes=_changes(setup, rows, ~old & ~new, confidence),
        uncovered=coverage.uncovered(setup, setup.space, worlds, rows[1], idle),
        report=Report(episodes, reports[0].settings),
        _paired=Paired.of(old, new),
        _regressions=found,
        _could_confirm=budget.confirming > 0,
        _criterion=setup.criterion,
        _space=setup.space,
        _slices=slice_up(setup.space, worlds, old, new),
        _random_score=random,
        _exhibit=exhibit,
    )


def _changes(
    setup: Setup, rows: Sequence[Sequence[Row]], both_passed: np.ndarray, confidence: float
) -> pd.DataFrame:
    """Paired differences, with Student's intervals."""
    old, new = (pd.DataFrame(some)[both_passed] for some in rows)
    named = [*setup.evaluator.simulator.compared, *setup.evaluator.options.info_keys]
    table = []
    for column in dict.fromkeys(named):
        if column not in old or column not in new or old[column].dtype.kind not in "iuf":
            continue
        gaps = (new[column] - old[column]).to_numpy(float)
        if len(gaps) > 1 and np.isfinite(gaps).all():
            half = stats.t.ppf((1 + confidence) / 2, len(gaps) - 1) * stats.sem(gaps)
            means = old[column].mean(), new[column].mean()
            table.append([column, *means, gaps.mean(), gaps.mean() - half, gaps.mean() + half])
    return pd.DataFrame(table, columns=["column", "old", "new", "difference", "low", "high"])
