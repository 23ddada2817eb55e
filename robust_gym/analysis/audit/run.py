"""Every analysis of a policy, on one page."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from robust_gym.analysis.audit.examining import examine
from robust_gym.analysis.audit.findings import ranked
from robust_gym.analysis.audit.result import Audit
from robust_gym.analysis.audit.summary import first_word
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.limits.certificate import CAP
from robust_gym.analysis.limits.inquiry import FEWEST_EPISODES, Inquiry
from robust_gym.analysis.limits.verdict import read_claim
from robust_gym.analysis.methods.baseline import Settled, settle_the_threshold
from robust_gym.analysis.outputs import Outputs
from robust_gym.analysis.study import set_up
from robust_gym.core.files import PathLike
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.parameters.spans import Ranges

FOR_A_RANKING = 400  # episodes, at the least


def audit(
    policy: object,
    env: EnvSource,
    ranges: Ranges = None,
    threshold: float | None = None,
    episodes: int = 8000,
    output: PathLike = "audit.html",
    *,
    require: Require = None,
    failure_rate: float | str = 0.05,
    confidence: float = 0.95,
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
) -> Audit:
    """Write a page with a verdict, the causes of failure, the safe limits and the nearest failure.

    With `progress`, it prints the verdict as soon as it has it.

    Args:
        policy: One policy, or a dict of them to rank on the same worlds; as for `sweep`, whose
            other arguments these are.
        env: An id, a function that makes an env, or a robot.
        ranges: `(low, high)` around nominal for each parameter or pattern; `usual_ranges` by
            default.
        threshold: What passes. By default, a fifth of the way from the best nominal mean to a
            random policy's. That is refused if the two cannot be told apart, or if most nominal
            episodes end in a fall.
        episodes: The most to play for each policy. It stops sooner when it knows. An audit that
            this leaves `"undecided"` goes on from its episodes if you run it with a larger cap.
        output: The HTML file. The results go beside it as JSON. An interrupted audit resumes from
            a folder that it keeps there.
        require: In place of a threshold, what each episode must meet, such as
            `["terminated == 0", "episode_return >= 900"]`. A robot has its own by default.
        failure_rate: The share of episodes that may fail, or a rate in time such as `"1/h"`.
        confidence: A verdict is wrong with a chance of at most `1 - confidence`.
        summary: A file for the first screen as Markdown.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: Needed for any metric but the return and `is_success`.
        overwrite: Start afresh, and replace the files.
    """
    from robust_gym.analysis.page.audit_page import render

    episodes = CAP.check("episodes", episodes)
    criterion = Criterion.read(require, threshold, metric, higher_is_better)
    outputs = Outputs(output, summary, overwrite)
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        scheduler=scheduler,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        players = setup.evaluator.players
        players.sort(key=lambda player: player[:2])  # so that nothing depends on their order
        read_claim(failure_rate, confidence, setup.evaluator.simulator)
        setup.space.check_holds_nominal()
        setup.check_budget(episodes * len(players))
        names = dict(zip(labels(players), players, strict=True))
        with outputs.resuming(setup) as setup:
            if progress:
                setup.evaluator.show_progress("Deciding")
            with outputs.unless_refused():
                settled = settle_the_threshold(
                    setup, episodes, FEWEST_EPISODES, outputs.nominal_episodes
                )
                terms = failure_rate, confidence, episodes - settled.episodes
                inquiries = {name: Inquiry(settled.setup, names[name], *terms) for name in names}
                for inquiry in inquiries.values():
                    inquiry.begin()
            for name, inquiry in inquiries.items():
                inquiry.decide()
                said = first_word(inquiry.decision)
                setup.evaluator.announce(f"{name!r}: {said}" if len(names) > 1 else said)
            found = _examine_all(settled, inquiries)
            page = render(found, settled.setup, names, policy, env)
            may_go_on = any(each.episodes_needed for each in found.policies.values())
            outputs.write(page, found.to_dict(), found.to_markdown(), may_go_on)
    return found


def labels(players: Sequence[Player]) -> list[str]:
    several = {player.name for player in players if player.run}
    return [f"{name}, run {run}" if name in several else name for name, run, _ in players]


def _examine_all(settled: Settled, inquiries: dict[str, Inquiry]) -> Audit:
    setup, policies, tables = settled.setup, {}, []
    if len(inquiries) > 1:
        _level_up(list(inquiries.values()))
    for place, (name, inquiry) in enumerate(inquiries.items()):
        policies[name] = examine(inquiry, settled.baselines[place] if settled.baselines else None)
        curves = inquiry.tracer.study.report()
        tables.append(curves.episodes.assign(policy=name))
    episodes = pd.concat(tables, ignore_index=True)
    grid = {
        name: sorted(set(episodes[name][episodes["parameter"] == name].tolist()))
        for name in setup.space.nominal
    }
    shared = min(len(found.failed) for found in policies.values())
    policies = {name: replace(each, failed=each.failed[:shared]) for name, each in policies.items()}
    curves = Report(episodes, curves.settings | {"grid": grid})
    line, random = setup.criterion.line, settled.random_score
    return Audit(ranked(policies), line, random, curves, setup.criterion)


def _level_up(inquiries: Sequence[Inquiry]) -> None:
    """Policies are ranked on the episodes that all have played."""
    wanted = max(FOR_A_RANKING, *(len(each.whole.rows) for each in inquiries))
    for each in inquiries:
        each.cap.allow(each.whole.study, share=0.4)
        each.whole.grow_until(lambda rate: rate.episodes >= wanted)
