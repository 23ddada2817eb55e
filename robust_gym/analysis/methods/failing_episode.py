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
from robust_gym.evaluation.simulator import Recording, Row
from robust_gym.parameters.knobs import Values

MOST_TRIES, MOST_SIGNALS, MOST_FRAMES = 3, 6, 60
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
        broken: The requirements that it broke.
        moment: The step at which it ended, or else at which it fell behind the other.
        signals: The columns of the traces that say most about why.
        gif: The film, or nothing; `excuse` then says why.
        still: Its last frame, as a PNG.
    """

    seed: int
    world: Values
    titles: list[str]
    traces: list[pd.DataFrame]
    row: Row
    broken: list[str]
    moment: int
    signals: list[str]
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
    """The first of `seeds` on which the last case fails again. A batch can change last bits."""
    simulator, criterion = setup.evaluator.simulator, setup.criterion
    for seed in seeds[:MOST_TRIES]:
        failed = simulator.watch(cases[-1].player.actor, cases[-1].params, seed)
        if criterion.margins([failed.row])[0] < 0:
            break
    else:
        return None
    length = failed.row["length"]
    most_steps = max(round(1.25 * length), length + 10)
    recordings = [
        simulator.watch(c.player.actor, c.params, seed, None, most_steps) for c in cases[:-1]
    ]
    recordings.append(failed)
    if any(each.trace.empty for each in recordings):  # it diverged as it was reset
        return None
    exhibit = Exhibit(
        seed=seed,
        world=cases[-1].params,
        titles=[case.title for case in cases],
        traces=[each.trace for each in recordings],
        row=failed.row,
        broken=list(criterion.broken(pd.DataFrame([failed.row]))),
        moment=length if _has_ended(failed.row) else _parting(recordings[0].trace, failed.trace),
        signals=_telling(criterion, recordings[0], failed),
    )
    try:
        return _with_film(exhibit, setup, cases)
    except Exception as error:  # whatever a user's env does when it draws, the page is still due
        return replace(exhibit, excuse=" ".join(str(error).split()) or type(error).__name__)


def _with_film(exhibit: Exhibit, setup: Setup, cases: Sequence[Case]) -> Exhibit:
    simulator, length = setup.evaluator.simulator, exhibit.row["length"]
    fps = simulator.steps_per_second
    first = max(0, length - round(LAST_SECONDS * fps)) if exhibit.has_ended else 0
    cut, takes = film.cut(first, length, fps, MOST_FRAMES), []
    for case in cases:
        recording = simulator.watch(case.player.actor, case.params, exhibit.seed, cut.steps, length)
        takes.append(film.Take(case.title, recording, fails=case is cases[-1]))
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
