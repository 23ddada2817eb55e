"""Every analysis of a policy, on one page."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from robust_gym.analysis.audit.budget import WATCHED, Budget, search_size, share_out
from robust_gym.analysis.audit.findings import Findings, ranked, reconciled, tightest_first
from robust_gym.analysis.audit.result import Audit
from robust_gym.analysis.audit.verdict import Decision
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Claim, Rate
from robust_gym.analysis.methods import coverage
from robust_gym.analysis.methods.baseline import Baseline, played_on, settle_the_threshold
from robust_gym.analysis.methods.certificate import Certifier, Tested, read_claim
from robust_gym.analysis.methods.curves import Curve, trace_curves
from robust_gym.analysis.methods.failing_episode import Case, Exhibit, find_exhibit
from robust_gym.analysis.methods.failure import Failure, Seen, search_failure
from robust_gym.analysis.methods.sensitivity import measure_effects
from robust_gym.analysis.outputs import Outputs
from robust_gym.analysis.retraining import RangesToRetrain
from robust_gym.analysis.study import Setup, Stage, Study, set_up
from robust_gym.core.checks import COUNT
from robust_gym.core.files import PathLike
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options, Row, Trial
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
    failure_rate: float = 0.05,
    confidence: float = 0.95,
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
) -> Audit:
    """Write a page with a verdict, the limits of each parameter and the nearest failure.

    Args:
        policy: One policy, or a dict of them to rank on the same worlds; as for `sweep`, whose
            other arguments these are.
        env: An id, a function that makes an env, or a robot.
        ranges: `(low, high)` around nominal for each parameter or pattern; `usual_ranges` by
            default.
        threshold: What passes. By default, a fifth of the way from the best nominal mean to a
            random policy's. That is refused if the two cannot be told apart, or if most nominal
            episodes end in a fall.
        episodes: The most to play for each policy, over all stages. A fifth go to the verdict. A
            small budget gives coarser limits, and perhaps the verdict `"undecided"`.
        output: The HTML file. The results go beside it as JSON. An interrupted audit resumes from
            a folder that it keeps there.
        require: In place of a threshold, what each episode must meet, such as
            `["terminated == 0", "episode_return >= 900"]`. A robot has its own by default.
        failure_rate: The share of episodes that may fail.
        confidence: A verdict is wrong with a chance of at most `1 - confidence`.
        summary: A file for the first screen as Markdown.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: Needed for any metric but the return and `is_success`.
        overwrite: Start afresh, and replace the files.
    """
    from robust_gym.analysis.page.audit_page import render

    episodes, claim = COUNT.check("episodes", episodes), read_claim(failure_rate, confidence)
    criterion = Criterion.read(require, threshold, metric, higher_is_better)
    outputs = Outputs(output, summary, overwrite)
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        players = setup.evaluator.players
        players.sort(key=lambda player: player[:2])  # so that nothing depends on their order
        setup.space.check_holds_nominal()
        setup.check_budget(episodes * len(players))
        budget = share_out(episodes, setup.space, claim, coverage.most_episodes(setup))
        with outputs.resuming(setup) as setup:
            if progress:
                setup.evaluator.show_progress("Nominal", episodes * len(players))
            with outputs.unless_refused():
                setup, baselines, random = settle_the_threshold(setup, budget.nominal)
            found = _run(setup, baselines, random, claim, budget)
            names = dict(zip(labels(players), players, strict=True))
            page = render(found, setup, names, policy, env)
            outputs.write(page, found.to_dict(), found.to_markdown())
    return found


def labels(players: Sequence[Player]) -> list[str]:
    several = {player.name for player in players if player.run}
    return [f"{name}, run {run}" if name in several else name for name, run, _ in players]


def _run(
    setup: Setup, baselines: list[Baseline], random: float | None, claim: Claim, budget: Budget
) -> Audit:
    policies, tables = {}, []
    for name, baseline in zip(labels(setup.evaluator.players), baselines, strict=True):
        policies[name], curves = _Examiner(setup, baseline, claim, budget).examine()
        tables.append(curves.episodes.assign(policy=name))
    episodes = pd.concat(tables, ignore_index=True)
    grid = {
        name: sorted(set(episodes[name][episodes["parameter"] == name].tolist()))
        for name in budget.levels
    }
    curves = Report(episodes, curves.settings | {"grid": grid})
    return Audit(ranked(policies), setup.criterion.line, random, curves, setup.criterion)


class _Examiner:
    """Takes one policy through every stage, and counts what it spends."""

    def __init__(self, setup: Setup, baseline: Baseline, claim: Claim, budget: Budget) -> None:
        self._left = budget.total - 2 * budget.nominal - WATCHED

        def play(player: Player, trials: Sequence[Trial]) -> list[list[Row]]:
            self._left -= sum(trial.episodes for trial in trials)
            return setup.play(player, trials)

        self._setup, self._baseline = setup._replace(play=play), baseline
        self._claim, self._budget = claim, budget

    def _study(self, stage: Stage, label: str) -> Study:
        self._setup.evaluator.note_progress(label)
        return Study(self._setup, self._baseline.player, stage)

    def examine(self) -> tuple[Findings, Report]:
        setup, budget, claim = self._setup, self._budget, self._claim
        baseline = played_on(setup, self._baseline, budget.spare)
        certifier = Certifier(self._study(Stage.CERTIFICATE, "Certifying"), claim)
        whole = certifier.test(1.0, budget.verdict)
        if not whole.passed:
            certifier.test_in_turn(budget.shares, budget.each_share)
        certificate = certifier.certificate()

        study = self._study(Stage.CURVES, "Sweeping")
        curves = trace_curves(
            study, baseline, claim, budget.levels, budget.each_level, budget.spare_levels
        )
        effects = None
        if budget.effect_worlds:
            effects = measure_effects(self._study(Stage.EFFECTS, "Ranking"), budget.effect_worlds)
        worlds, each = search_size(self._left, len(setup.space))
        seen = [world for world, failed in zip(whole.worlds, whole.failed, strict=True) if failed]
        failure = search_failure(
            self._study(Stage.SEARCH, "Searching"), worlds, each, baseline, _failing(curves), seen
        )

        setup.evaluator.note_progress("Watching")
        nominal = next(each for each in curves[0].levels if each.value == curves[0].span.nominal)
        diagnosis: Sequence[str] = ()
        if nominal.fails:
            diagnosis = setup.evaluator.simulator.diagnose(baseline.player.actor)
        found = Findings(
            decision=Decision(
                Rate.of(whole.failed),
                claim,
                diverged=_diverged(whole.rows),
                uncovered=tuple(whole.reasons),
                broken=setup.criterion.broken(pd.DataFrame(whole.rows)),
            ),
            failed=whole.failed,
            nominal=nominal,
            nominal_diverged=_diverged(baseline.rows),
            curves=reconciled(curves, failure, setup.criterion),
            effects=effects,
            failure=failure,
            certificate=certificate,
            exhibit=self._exhibit(failure, whole),
            diagnosis=tuple(diagnosis),
        )
        if found.verdict == "fail":
            spans = [curve.span for curve in tightest_first(found.curves)]
            found = replace(found, retrain=RangesToRetrain.of(setup.evaluator.simulator, spans))
        return found, study.report()

    def _exhibit(self, failure: Failure, whole: Tested) -> Exhibit | None:
        """A policy can fail too often with no world in which most episodes fail."""
        player, space = self._baseline.player, self._setup.space
        if failure.found:
            world, seeds = space.nominal | failure.params, failure.failed_seeds
        elif self._claim.is_refuted(Rate.of(whole.failed)):
            failed = np.flatnonzero(whole.failed).tolist()
            nearest = min(failed, key=lambda index: space.distance(whole.worlds[index]))
            world, seeds = dict(whole.worlds[nearest]), [whole.seeds[nearest]]
        else:
            return None
        cases = [Case("nominal", player, space.nominal)]
        if space.distance(world):
            cases.append(Case("shifted", player, world))
        return find_exhibit(self._setup, cases, seeds)


def _failing(curves: Sequence[Curve]) -> list[Seen]:
    levels = [(curve.span.name, level) for curve in curves for level in curve.levels]
    return [Seen({name: level.value}, level.margins) for name, level in levels if level.fails]


def _diverged(rows: Sequence[Row]) -> int:
    return int(np.isnan([row["episode_return"] for row in rows]).sum())
