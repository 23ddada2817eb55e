"""Is a new policy worse than the old one anywhere?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from robust_gym.analysis.compare import regressions
from robust_gym.analysis.compare.comparison import NEARLY_ALWAYS, Comparison, Extras
from robust_gym.analysis.compare.regressions import Rivals, slice_up
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits import coverage
from robust_gym.analysis.limits.causes import Causes, find_causes
from robust_gym.analysis.limits.risk import Risk
from robust_gym.analysis.limits.verdict import Sample
from robust_gym.analysis.methods.baseline import settle_the_threshold
from robust_gym.analysis.methods.failing_episode import WATCHED, Case, Exhibit, find_exhibit
from robust_gym.analysis.outputs import Outputs
from robust_gym.analysis.sequential import Paired, next_batch
from robust_gym.analysis.study import Cap, Setup, Stage, Study, joined, set_up
from robust_gym.core.checks import CHANCE, PROBABILITY, Range
from robust_gym.core.expressions import expression_of
from robust_gym.core.files import PathLike
from robust_gym.evaluation import requirements
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options, Row
from robust_gym.parameters.spans import Ranges

FEWEST_PAIRS = 2
TO_PASS = 500  # pairs, so that a corner which holds 1% of the ranges is seldom missed
TO_SAY_WHERE = 40  # episodes in which only the new policy fails
KEPT_BACK = 160  # episodes, or a quarter of a small cap, for what follows the verdict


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
    scheduler: str | None = None,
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
        episodes: The most to play for each policy. It stops sooner when it knows. With an
            `output`, one that is `"undecided"` goes on from its episodes under a larger cap.
        margin: The new policy passes if its failure rate is shown to be at most this much higher.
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
        scheduler=scheduler,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    policies = {"old": _one("old", old), "new": _one("new", new)}
    with set_up(policies, env, ranges, criterion, seed, options) as setup:
        if len(setup.evaluator.players) > 2:
            raise ValueError("old and new must be one policy each. `audit` ranks any number.")
        setup.check_budget(2 * episodes)
        with outputs.resuming(setup) as setup:
            if progress:
                setup.evaluator.show_progress("Comparing")
            change = _run(setup, episodes, margin, confidence, outputs)
            names = tuple(_name_of(policy) for policy in policies.values())
            change = replace(change, _names=names, _extras=extras)
            page = ""
            if outputs.has_page:
                from robust_gym.analysis.page.comparison_page import render

                settled = setup._replace(criterion=change._criterion)  # with a default threshold
                is_kept = not extras or extras.keeps_the_new(change)
                page = render(change, settled, policies if is_kept else None, env)
            may_go_on = change.verdict == "undecided" and not extras
            outputs.write(page, change.to_dict(), change.to_markdown(), may_go_on)
    return change


def _name_of(policy: object) -> str:
    """Its file or the code that makes it, if that is known."""
    if isinstance(policy, list | tuple):
        (policy,) = policy
    made_by = expression_of(policy)
    return made_by.code if made_by else getattr(policy, "__name__", type(policy).__name__)


def _one(name: str, policy: object) -> object:
    """The command line gives a policy by its name, as a list of runs."""
    if isinstance(policy, Mapping) and len(policy) != 1:
        raise ValueError(f"{name} must be one policy, got {len(policy)}. `audit` ranks any number.")
    return next(iter(policy.values())) if isinstance(policy, Mapping) else policy


def _run(
    setup: Setup, episodes: int, margin: float, confidence: float, outputs: Outputs
) -> Comparison:
    players = setup.evaluator.players
    with outputs.unless_refused():
        settled = settle_the_threshold(setup, episodes, FEWEST_PAIRS, outputs.nominal_episodes)
        setup, cap = settled.setup, Cap(settled.setup, episodes - settled.episodes)
        idle = coverage.find_idle(cap.setup, players[1], cap.left - FEWEST_PAIRS)
        left = cap.left
        kept_back = min(KEPT_BACK, left // 4) * (left // 4 >= regressions.FEWEST_EPISODES + WATCHED)
        samples = [
            Sample(Study(setup, player, Stage.COMPARISON), setup.space) for player in players
        ]
        for sample in samples:
            sample.study.left = left - kept_back
            sample.grow(next_batch(0))
    old, new = samples
    while new.study.left > 0 and not _is_known(old, new, margin, confidence):
        for sample in samples:
            sample.grow(next_batch(len(sample.rows)))

    setup.evaluator.note_progress("Confirming")
    only_new = new.failed & ~old.failed
    risk = Risk(setup.space.centred(), new.worlds, only_new)
    rivals = Rivals(*(Study(setup, player, Stage.REGRESSIONS) for player in players))
    rivals.new.left = max(left - len(new.rows) - WATCHED, 0)
    could_confirm = rivals.left >= regressions.FEWEST_EPISODES
    suspected = [new.worlds[index] for index in np.flatnonzero(only_new)]
    found = regressions.confirm_regressions(rivals, risk, suspected, (1 - confidence) / 2)
    held = {k: v for k, v in risk.space.nominal.items() if v != setup.space.nominal[k]}
    found = [each._replace(shifts=each.shifts | held | each.shifts) for each in found]
    change = Comparison(
        old=old.rate,
        new=new.rate,
        margin=margin,
        confidence=confidence,
        changes=_changes(setup, (old.rows, new.rows), ~old.failed & ~new.failed, confidence),
        uncovered=coverage.uncovered(setup, setup.space, new.worlds, new.rows, idle),
        report=joined([sample.study.report() for sample in samples]),
        _paired=Paired.of(old.failed, new.failed),
        _regressions=found,
        _could_confirm=could_confirm,
        _criterion=setup.criterion,
        _space=setup.space,
        _slices=slice_up(setup.space, new.worlds, old.failed, new.failed),
        _random_score=settled.random_score,
    )
    if change.verdict not in ("worse", "mixed"):
        return change
    why = find_causes(rivals.new, risk, new.worlds, only_new, rivals.only_new_fails, confidence)
    is_there = why.are_in(new.worlds)
    if Paired.of(old.failed[is_there], new.failed[is_there]).chance_if_no_worse() > 1 - confidence:
        why = Causes([])  # both fail there by chance, each in other episodes
    there = Rate.of(old.failed[is_there]), Rate.of(new.failed[is_there])
    change = replace(change, _why=why, _there=there)
    if outputs.has_page and left - len(new.rows) >= WATCHED:
        change = replace(change, _exhibit=_exhibit(setup, change, risk, new, only_new))
    return change


def _is_known(old: Sample, new: Sample, margin: float, confidence: float) -> bool:
    paired = Paired.of(old.failed, new.failed)
    low, high = paired.interval(confidence)
    has_enough = paired.pairs >= TO_PASS
    if low > 0 and paired.difference > margin:
        return has_enough or paired.only_second_fails >= TO_SAY_WHERE
    return has_enough and (high <= margin or min(old.rate.share, new.rate.share) >= NEARLY_ALWAYS)


def _exhibit(
    setup: Setup, change: Comparison, risk: Risk, new: Sample, only_new: np.ndarray
) -> Exhibit | None:
    """The first regression, or else the likeliest episode in which only the new policy failed."""
    if change._regressions:
        world, seeds = change._regressions[0].world, change._regressions[0].failed_seeds
    else:
        chances = risk.chance(risk.space.coordinates(new.worlds))
        index = int(np.where(only_new, chances, -1).argmax())
        world, seeds = new.worlds[index], [new.seeds[index]]
    cases = [Case(player.name, player, world) for player in setup.evaluator.players]
    return find_exhibit(setup, cases, seeds)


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
            ends = gaps.mean() - half, gaps.mean() + half
            table.append([column, *means, gaps.mean(), *ends, _worse_way(setup, column)])
    return pd.DataFrame(
        table, columns=["column", "old", "new", "difference", "low", "high", "worse"]
    )


def _worse_way(setup: Setup, column: str) -> str | None:
    """`"higher"` or `"lower"`, if the simulator or a requirement tells."""
    simulator = setup.evaluator.simulator
    rules = [*requirements.parse(simulator.requirements or None), *setup.criterion.rules]
    ways: dict[str, str | None] = dict.fromkeys(simulator.costs, "higher")
    ways["episode_return"] = "lower"
    ways |= {rule.column: {"<=": "higher", ">=": "lower"}.get(rule.operator) for rule in rules}
    return ways.get(column)
