"""A Simulator of our own, with known failure rates. It plays a whole batch in one call."""

import numpy as np
import pandas as pd
from gymnasium import spaces

from robust_gym.core.checks import Range
from robust_gym.evaluation.simulator import Finished, Recording, Retraining
from robust_gym.parameters.knobs import Knobs
from robust_gym.parameters.param import Knob
from robust_gym.policies.actor import Actor, Interface

DICE = 2
LUCK = np.random.default_rng(0).random((2**20, DICE))  # by seed


class Gambler(Actor):
    """Fails with the chance `risk`, or `risk(worlds)`. One with another `die` has other luck."""

    name, takes_batches, is_pure = "gambler", True, True

    def __init__(self, risk, die=0):
        self.risk, self.die = risk, die

    def fit(self, name, interface):
        pass

    def start(self, lanes, seed):
        return None

    def act(self, observations, memory, starts, masks=None):
        risk = self.risk(observations[:, DICE:]) if callable(self.risk) else self.risk
        return observations[:, self.die] < risk, memory


class Wagers:
    """One step shows the dice and the world. A failure terminates, and returns 0 in place of 1.

    Attributes:
        played: The episodes so far, of all policies.
        most: Playing more is interrupted.
    """

    name, requirements, steps_per_second = "wagers", ("terminated == 0",), 1.0
    columns, compared = ("episode_return", "length", "terminated"), ("episode_return",)
    clock, costs = None, ()

    def __init__(self, size=1, most=np.inf):
        knob = Knob(0.0, Range(-1, 1), usual=(-1.0, 1.0))
        self.knobs = Knobs({f"x{index}": knob for index in range(size)})
        self.interface = Interface(spaces.Box(-1, 1, (DICE + size,)), spaces.Discrete(2))
        self.played, self.most = 0, most

    def simulator(self, options):
        return self

    def nominal(self, names):
        return dict.fromkeys(names, 0.0)

    def usual_ranges(self, *patterns):
        return {name: knob.usual for name, knob in self.knobs.items()}

    def check(self, params):
        self.knobs.check(params)

    def play(self, requests):
        for place, (actor, trials, wanted, _) in enumerate(requests):
            each = [(trials[index], n) for index, count in wanted.items() for n in range(count)]
            rows = iter(
                self._rows(actor, [t.params for t, _ in each], [t.seed + n for t, n in each])
            )
            for index, count in wanted.items():
                yield Finished(place, index, [next(rows) | {"episode": n} for n in range(count)])

    def _rows(self, actor, worlds, seeds):
        if self.played + len(seeds) > self.most:
            raise KeyboardInterrupt
        self.played += len(seeds)
        values = [[world.get(name, 0.0) for name in self.knobs] for world in worlds]
        values = np.reshape(values, (len(seeds), len(self.knobs)))
        luck = LUCK[np.array(seeds, int) % len(LUCK)]
        failed, _ = actor.act(np.hstack([luck, values]), None, np.ones(len(seeds), bool))
        return [{"episode_return": 1.0 - f, "length": 1, "terminated": f} for f in failed.tolist()]

    def watch(self, actor, params, seed, frames=None, most_steps=None):
        if frames is not None:
            raise OSError("There is nothing to draw")
        (row,) = self._rows(actor, [params], [seed])
        paid = row["episode_return"]
        return Recording(row, pd.DataFrame({"step": [1], "reward": paid, "return": paid}), {})

    def steps_to_shift(self, name, params):
        return 1

    def may_be_idle(self, name):
        return False

    def unreached(self, actor, spans):
        return {}

    def interface_for(self, actor):
        return self.interface

    def scope(self, ranges):
        return []

    def diagnose(self, actor):
        return []

    def retraining(self, spans):
        return Retraining({})

    def close(self):
        pass


def in_the_corner(worlds):
    """It holds 2% of the ranges."""
    return (worlds[:, 0] > 0.6) & (worlds[:, 1] > 0.8)


CORNERED = Gambler(lambda worlds: np.where(in_the_corner(worlds), 1, 0.03), die=1)
