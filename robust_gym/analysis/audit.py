"""Every analysis of a policy, on one page."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from robust_gym._checks import COUNT
from robust_gym._files import PathLike, claimed, replacing_together, write_json, write_text
from robust_gym.analysis import coverage
from robust_gym.analysis.baseline import default_threshold, play_baseline
from robust_gym.analysis.budget import CONFIDENCE, Budget, share_out
from robust_gym.analysis.certificate import SHARES, Claim, check_shares
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.failure import search_failure
from robust_gym.analysis.findings import Audit, Findings
from robust_gym.analysis.journal import Journal
from robust_gym.analysis.sensitivity import measure_effects
from robust_gym.analysis.study import Setup, Stage, Study, set_up
from robust_gym.evaluation.grid import Worlds
from robust_gym.evaluation.players import Player
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.parameters.spans import Ranges


def audit(
    policy: object,
    env: EnvSource,
    ranges: Ranges = None,
    threshold: float | None = None,
    episodes: int = 8000,
    output: PathLike = "audit.html",
    *,
    require: Require = None,
    metric: str = "episode_return",
    higher_is_better: bool | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
    overwrite: bool = False,
    progress: bool = True,
) -> Audit:
    """Write a page with what matters most, the nearest failure and the certified ranges.

    Args:
        policy: One policy, or a dict of them to show side by side; as for `sweep`, whose other
            arguments these are.
        env: An id, or a function that makes an env.
        ranges: `(low, high)` around nominal for each parameter or pattern; `usual_ranges` by
            default.
        threshold: What passes. By default, a fifth of the way from the best nominal mean to a
            random policy's. That is refused if the two cannot be told apart, or if most nominal
            episodes end in a fall.
        episodes: The most to play for each policy, over all stages. A small budget certifies a
            failure rate of 10% or 20%, in place of 5%.
        output: The HTML file. The results go beside it as JSON. An interrupted audit resumes from
            a folder that it keeps there.
        require: In place of a threshold, what each episode must meet, such as
            `["terminated == 0", "episode_return >= 900"]`. A robot has its own by default.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: Needed for any metric but the return and `is_success`.
        overwrite: Start afresh, and replace both files.
    """
    from robust_gym.analysis.page import render

    episodes, page = COUNT.check("episodes", episodes), Path(output)
    criterion = Criterion.read(require, threshold, metric, higher_is_better)
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"output must name an .html file, got {str(output)!r}")
    data, journal = page.with_suffix(".json"), Journal(page)
    options = Options(deterministic, n_jobs, info_keys, max_episode_steps)
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        evaluator = setup.evaluator
        setup.space.check_holds_nominal()
        setup.check_budget(episodes * len(evaluator.players))
        budget = share_out(episodes, setup.space, coverage.most_episodes(setup))
        may_replace = overwrite or journal.may_replace_the_page()
        with claimed(page, may_replace), claimed(data, may_replace):
            if progress:
                each = budget.total - budget.nominal
                random = budget.nominal if setup.criterion.threshold is None else 0
                evaluator.show_progress("Nominal", each * len(evaluator.players) + random)
            journal.begin(evaluator, setup.settings(), overwrite)
            found = _run(setup._replace(play=journal.play), budget, journal)
            evaluator.note_progress("Drawing")
            html = render(found, evaluator)
            with replacing_together(page, data) as (new_page, new_data):
                write_json(new_data, found.to_dict())
                write_text(new_page, html)
            journal.discard()
    return found


def _run(setup: Setup, budget: Budget, journal: Journal) -> Audit:
    players, random = setup.evaluator.players, None
    try:
        baselines = [play_baseline(setup, player, budget.nominal) for player in players]
        if setup.criterion.threshold is None:
            threshold, random = default_threshold(setup, baselines, budget.nominal)
            setup = setup._replace(criterion=replace(setup.criterion, threshold=threshold))
    except ValueError:
        if not journal.is_resumed:  # the same call would be refused again
            journal.discard()
        raise

    curves = [_curves(setup, player, budget) for player in players]
    several = {player.name for player in players if player.run}
    names = [f"{name}, run {run}" if name in several else name for name, run, _ in players]
    tables = [each.episodes.assign(policy=name) for each, name in zip(curves, names, strict=True)]
    return Audit(
        policies={
            name: _examine(setup, player, budget, float(baseline.values.mean()))
            for name, player, baseline in zip(names, players, baselines, strict=True)
        },
        threshold=setup.criterion.line,
        random_score=random,
        curves=Report(pd.concat(tables, ignore_index=True), curves[0].settings),
        _criterion=setup.criterion,
    )


def _curves(setup: Setup, player: Player, budget: Budget) -> Report:
    setup.evaluator.note_progress("Sweeping")
    study = Study(setup, player, Stage.CURVES)
    points = Worlds(setup.evaluator.simulator, budget.levels).points
    seed = study.fresh_seeds(budget.each_level).start
    study.play_points(points, [seed] * len(points), budget.each_level)
    return study.report(grid=budget.levels)


def _examine(setup: Setup, player: Player, budget: Budget, nominal: float) -> Findings:
    note = setup.evaluator.note_progress
    note("Ranking")
    effects = measure_effects(Study(setup, player, Stage.EFFECTS), budget.effect_worlds)
    note("Searching")
    study = Study(setup, player, Stage.SEARCH)
    failure = search_failure(study, budget.search_worlds, budget.each_search_world)
    note("Certifying", unspent=budget.search - len(failure.report.episodes))
    claim, before = Claim(budget.failure_rate, CONFIDENCE), setup.evaluator.played
    study = Study(setup, player, Stage.CERTIFICATE)
    certificate = check_shares(study, claim, budget.each_share, SHARES)
    note("Certifying", unspent=budget.certificate - (setup.evaluator.played - before))
    return Findings(nominal, effects, failure, certificate)
