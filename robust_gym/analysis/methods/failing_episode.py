"""One failing episode, watched beside the nominal run from the same seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.study import Setup
from robust_gym.evaluation.play import film
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.requirements import Requirement
from robust_gym.evaluation.simulator import Recording, Row
from robust_gym.parameters.knobs import Values

MOST_TRIES, MOST_SIGNALS, MOST_FRAMES = 3, 6, 60
WATCHED = 10  # the most episodes that it plays
LAST_SECONDS = 4.0  # that the film shows, of an episode that ends in a fall
PARTED = 0.1  # of the return that is lost in the end


class Case(NamedTuple):
    """A run to show: what to call it, who plays, and in which world."""

    title: str
    player: Player
    params: Values


@dataclass(frozen=True)
class Exhibit:
    """A failing run, after a reference run from the same seed, unless it is the nominal one itself.

    Attributes:
        world: That of the failing run.
        titles: Of the runs, as `traces` has them.
        row: The failing run's.
        broken: The requirements that it broke, each with the value that did.
        both_fail: The reference run fails too.
        moment: The step at which it ended, or else at which it fell behind the other.
        signals: The columns of the traces that say most about why.
        remark: What the simulator says of the failing run, if anything.
        gif: The film, or nothing; `excuse` then says why.
        still: Its last frame, as a PNG.
    """

    seed: int
    world: Values
    titles: list[str]
    traces: list[pd.DataFrame]
    row: Row
    broken: dict[Requirement, float]
    both_fail: bool
    moment: int
    signals: list[str]
    remark: str = ""
    gif: bytes = b""
    still: bytes = b""
    speed: float = 1.0
    excuse: str = ""

    @property
    def has_ended(self) -> bool:
        return _has_ended(self.row)


def _has_ended(row: Row) -> bool:
    return bool(row["terminated"]) or math.isnan(row["episode_return"])


def find_exhibit(setup: Setup, cases: Sequence[Case], seeds: Sequence[int]) -> Exhibit | None:
    """The first of `seeds` on which only the last case fails, or else one on which both do.

    A batch can change last bits, so an episode may not fail again.
    """
    simulator, criterion = setup.evaluator.simulator, setup.criterion
    best = None
    for seed in seeds[:MOST_TRIES]:
        runs = [simulator.watch(case.player.actor, case.params, seed) for case in cases]
        fails = criterion.margins([run.row for run in runs]) < 0
        if fails[-1] and not (best and fails[:-1].any()):
            best = seed, runs, bool(fails[:-1].any())
        if best and not best[2]:
            break
    if best is None:
        return None
    seed, (*references, failed), both_fail = best
    length = failed.row["length"]
    most_steps = max(round(1.25 * length), length + 10)
    recordings = [*(run._replace(trace=run.trace[:most_steps]) for run in references), failed]
    if any(each.trace.empty for each in recordings):  # it diverged as it was reset
        return None
    broken = criterion.broken(pd.DataFrame([failed.row]))
    exhibit = Exhibit(
        seed=seed,
        world=cases[-1].params,
        titles=[case.title for case in cases],
        traces=[each.trace for each in recordings],
        row=failed.row,
        broken={
            rule: float(failed.row.get(rule.column, math.nan))
            for rule in criterion.rules
            if str(rule) in broken
        },
        both_fail=both_fail,
        moment=length if _has_ended(failed.row) else _parting(recordings[0].trace, failed.trace),
        signals=_telling(criterion, recordings[0], failed),
        remark=failed.remark,
    )
    try:
        return _with_film(exhibit, setup, cases, [run.row for run in recordings])
    except Exception as error:  # whatever a user's env does when it draws, the page is still due
        return replace(exhibit, excuse=" ".join(str(error).split()) or type(error).__name__)


def _with_film(
    exhibit: Exhibit, setup: Setup, cases: Sequence[Case], rows: Sequence[Row]
) -> Exhibit:
    simulator, length = setup.evaluator.simulator, exhibit.row["length"]
    fps = simulator.steps_per_second
    first = max(0, length - round(LAST_SECONDS * fps)) if exhibit.has_ended else 0
    cut, takes = film.cut(first, length, fps, MOST_FRAMES), []
    metric = setup.criterion.metric.name
    for case, row in zip(cases, rows, strict=True):
        recording = simulator.watch(case.player.actor, case.params, exhibit.seed, cut.steps, length)
        fails = (case is cases[-1] or exhibit.both_fail) and row["length"] <= length
        score = metric if metric in recording.trace else "return"
        takes.append(film.Take(case.title, recording, fails, score))
    frames = film.side_by_side(takes, cut.steps)
    return replace(
        exhibit, gif=film.as_animation(frames, cut), still=film.as_png(frames[-1]), speed=cut.speed
    )


def _parting(usual: pd.DataFrame, failed: pd.DataFrame) -> int:
    """The first step by which a tenth of the return that it loses is lost; or else its last."""
    lost = (usual["return"] - failed["return"]).dropna().to_numpy()
    if not len(lost) or lost[-1] <= 0:
        return len(failed)
    return int(np.argmax(lost >= PARTED * lost[-1])) + 1


def _telling(criterion: Criterion, usual: Recording, failed: Recording) -> list[str]:
    """Those that a requirement or the simulator names, and then those that stray furthest."""
    shared = [name for name in failed.trace if name in usual.trace and name != "step"]
    ours, theirs = failed.trace[shared].astype(float), usual.trace[shared].astype(float)
    spread = theirs.std().fillna(0) + 0.05 * (ours.max() - ours.min())
    strayed = np.maximum(ours.max() - theirs.max(), theirs.min() - ours.min()) / spread
    if usual is failed:  # with nothing to compare it to, those that end furthest from their mean
        strayed = (ours.iloc[-1] - ours.mean()).abs() / spread
    others = strayed.dropna().drop("return", errors="ignore").sort_values(ascending=False).index
    named = [*criterion.columns, *(failed.headline or ("return", *others))]
    return [name for name in dict.fromkeys(named) if name in shared][:MOST_SIGNALS]
