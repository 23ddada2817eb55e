"""Scoring checkpoints, on worlds and seeds that are new to training and to the comparison."""

import hashlib
from typing import NamedTuple

import numpy as np

from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.study import Setup, Stage, Study
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.simulator import OUTCOME

WORLDS, NOMINAL_EPISODES = 256, 32
GAIT = ("shake", "power_w")  # which a robot's rows have
LEAST = {"shake": 0.5}  # rad/s, as which less counts: an arm that has arrived has none at all


class Score(NamedTuple):
    """How one policy did.

    Attributes:
        nominal: The mean return and the gait's means, in the nominal world.
        checksum: Of all that its episodes saw and earned.
    """

    failures: int
    nominal: dict[str, float]
    checksum: str

    @property
    def rate(self) -> Rate:
        return Rate(self.failures, WORLDS)

    def drift(self, original: "Score") -> float:
        """By what share its nominal behaviour is worse than the original's, at the most."""
        shares = []
        for name, before in original.nominal.items():
            change = (self.nominal[name] - before) * (1 if name in GAIT else -1)
            shares.append(change / max(abs(before), LEAST.get(name, 1e-12)))
        return float(np.nan_to_num(np.max(shares), nan=np.inf))


def score(setup: Setup, player: Player) -> Score:
    """Every player meets the same worlds and seeds."""
    study, space = Study(setup, player, Stage.SELECTION), setup.space
    worlds = space.draw(study.rng.random((WORLDS, len(space))))
    shifted = study.play(worlds, study.fresh_seeds(WORLDS))
    failed = setup.criterion.margins(shifted) < 0
    rows = study.play(
        [space.nominal], [study.fresh_seeds(NOMINAL_EPISODES).start], NOMINAL_EPISODES
    )
    gait = [name for name in GAIT if name in setup.evaluator.simulator.columns]
    names = ["episode_return", *gait]
    means = {name: float(np.mean([row[name] for row in rows])) for name in names}
    outcomes = " ".join(str(row[OUTCOME]) for row in (*shifted, *rows))
    return Score(int(failed.sum()), means, hashlib.sha256(outcomes.encode()).hexdigest())
