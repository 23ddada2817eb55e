"""Every analysis of a policy, on one page."""

import math
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robust_gym._checks import COUNT, FINITE
from robust_gym._files import PathLike, claimed, write_json, write_text
from robust_gym.analysis.budget import CONFIDENCE, Budget, share_out
from robust_gym.analysis.certificate import SHARES, Claim, check_shares
from robust_gym.analysis.failure import search_failure
from robust_gym.analysis.findings import Audit, Findings
from robust_gym.analysis.journal import Journal
from robust_gym.analysis.sensitivity import measure_effects
from robust_gym.analysis.study import Setup, Stage, Study, set_up
from robust_gym.evaluation.envs import EnvSource
from robust_gym.evaluation.episodes import Row
from robust_gym.evaluation.grid import Worlds
from robust_gym.evaluation.jobs import Trial
from robust_gym.evaluation.policies import Run, random_run
from robust_gym.evaluation.report import Report
from robust_gym.parameters.spans import Ranges

TOWARD_RANDOM = 0.2  # where the default threshold lies


def audit(
    policy: Any,
    env: EnvSource,
    ranges: Ranges = None,
    threshold: float | None = None,
    episodes: int = 8000,
    output: PathLike = "audit.html",
    *,
    metric: str = "episode_return",
    higher_is_better: bool = True,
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
        threshold: What passes. By default, a fifth of the way from the first policy's nominal mean
            to a random policy's.
        episodes: The most to play for each policy, over all stages. A small budget certifies a
            failure rate of 10% or 20%, in place of 5%.
        output: The HTML file. The results go beside it as JSON. An interrupted audit resumes from
            a folder that it keeps there.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: False for a cost.
        overwrite: Start afresh, and replace both files.
    """
    from robust_gym.analysis.page import render

    episodes, page = COUNT.check("episodes", episodes), Path(output)
    if threshold is not None:
        threshold = FINITE.check("threshold", threshold)
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"output must name an .html file, got {str(output)!r}")
    data, journal = page.with_suffix(".json"), Journal(page)
    with set_up(
        policy,
        env,
        ranges,
        metric=metric,
        higher_is_better=higher_is_better,
        seed=seed,
        n_jobs=n_jobs,
        deterministic=deterministic,
        max_episode_steps=max_episode_steps,
        info_keys=info_keys,
    ) as setup:
        evaluator = setup.evaluator
        setup.space.check_holds_nominal()
        setup.check_budget(episodes * len(evaluator.runs))
        budget = share_out(episodes, setup.space)
        replace = overwrite or journal.may_replace_the_page()
        with claimed(page, replace), claimed(data, replace):
            if progress:
                each = budget.total - budget.nominal
                random = budget.nominal if threshold is None else 0
                evaluator.show_progress("Nominal", each * len(evaluator.runs) + random)
            found = _run(setup._replace(play=journal.play), budget, threshold, journal, overwrite)
            evaluator.note_progress("Drawing")
            html = render(found, evaluator)
            write_json(data, found.to_dict())
            write_text(page, html)
            journal.discard()
    return found


def _run(
    setup: Setup, budget: Budget, threshold: float | None, journal: Journal, overwrite: bool
) -> Audit:
    runs = setup.evaluator.runs
    seeds = Study(setup, runs[0], Stage.BASELINE).fresh_seeds(budget.nominal)
    first = Trial(setup.space.nominal, seeds.start, len(seeds))
    asked = {"threshold": threshold, "budget": budget._asdict(), "metric": setup.metric}
    baselines = journal.begin(setup.evaluator, first, setup.settings() | asked, overwrite)
    nominal = [_finite_mean(setup, rows) for rows in baselines]
    random = None
    if threshold is None:
        (rows,) = setup.play([random_run(setup.evaluator.probe)], [first])
        random = _finite_mean(setup, rows)
        threshold = _default_threshold(setup, nominal[0], random)

    curves = [_curves(setup, run, budget) for run in runs]
    several = {run.name for run in runs if run.number}
    names = [f"{run.name}, run {run.number}" if run.name in several else run.name for run in runs]
    tables = [each.episodes.assign(policy=name) for each, name in zip(curves, names, strict=True)]
    return Audit(
        policies={
            name: _examine(setup, run, budget, threshold, score)
            for name, run, score in zip(names, runs, nominal, strict=True)
        },
        threshold=threshold,
        random_score=random,
        curves=Report(pd.concat(tables, ignore_index=True), curves[0].settings),
        _metric=setup.metric,
    )


def _finite_mean(setup: Setup, rows: Sequence[Row]) -> float:
    return float(pd.Series([setup.metric.read(row) for row in rows]).mean())


def _default_threshold(setup: Setup, nominal: float, random: float) -> float:
    if math.isnan(random):
        raise ValueError(
            "Give a threshold: a random policy always diverges, so there is no default"
        )
    if not setup.metric.margins(np.array(nominal), random) > 0:
        warnings.warn(
            "The policy does no better than a random one in the nominal world, so the default "
            "threshold says little. Check its preprocessing, or give a threshold.",
            stacklevel=4,
        )
    return random if math.isnan(nominal) else nominal + TOWARD_RANDOM * (random - nominal)


def _curves(setup: Setup, run: Run, budget: Budget) -> Report:
    setup.evaluator.note_progress("Sweeping")
    study, points = (
        Study(setup, run, Stage.CURVES),
        Worlds(setup.evaluator.probe, budget.levels).points,
    )
    seed = study.fresh_seeds(budget.each_level).start
    study.play_points(points, [seed] * len(points), budget.each_level)
    return study.report(grid=budget.levels)


def _examine(setup: Setup, run: Run, budget: Budget, threshold: float, nominal: float) -> Findings:
    note = setup.evaluator.note_progress
    note("Ranking")
    effects = measure_effects(Study(setup, run, Stage.EFFECTS), budget.effect_worlds)
    note("Searching")
    study = Study(setup, run, Stage.SEARCH)
    failure = search_failure(study, threshold, budget.search_worlds, budget.each_search_world)
    note("Certifying", unspent=budget.search - len(failure.report.episodes))
    claim = Claim(threshold, budget.failure_rate, CONFIDENCE)
    study = Study(setup, run, Stage.CERTIFICATE)
    certificate = check_shares(study, claim, budget.each_share, SHARES)
    note("Certifying", unspent=budget.certificate - len(certificate.report.episodes))
    return Findings(nominal, effects, failure, certificate)
