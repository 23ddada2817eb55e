"""What a log says of the states in which episodes start."""

from typing import Any, NamedTuple

import numpy as np

from robust_gym.tabular.labels import OTHER, Names, initial_of
from robust_gym.tabular.logs.confidence import interval

SHARE = 0.1  # of the risk, for a start distribution that has to be estimated


class Starts(NamedTuple):
    """The chance of starting in each state, `(S,)`, and its limits."""

    plain: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    assumed: str
    risk: float = 0.0  # that the limits are wrong

    def worst(self, v: np.ndarray) -> np.ndarray:
        """The distribution within the limits under which `v` has the lowest mean."""
        order = np.argsort(v, kind="stable")
        room = (self.upper - self.lower)[order]
        chances = self.lower.copy()
        chances[order] += np.clip(1 - self.lower.sum() - (room.cumsum() - room), 0, room)
        return chances


def declared_starts(start: Any, states: Names) -> Starts:
    chances = initial_of(start, states)
    return Starts(chances, chances, chances, "episodes start as declared")


def logged_starts(firsts: np.ndarray, are_known: bool, states: Names, risk: float) -> Starts:
    """`firsts` holds each episode's first state, or if those are unknown, each that may be one."""
    seen = np.bincount(firsts, minlength=len(states)).astype(float)
    plain = seen / len(firsts)
    if len(firsts) == 1 or (not are_known and plain.max() == 1):
        return Starts(plain, plain, plain, f"the start is state {states.labels[firsts[0]]!r}")
    if not are_known:
        assumed = (
            f"the start is one of the {np.count_nonzero(seen):,} states in which a run of rows "
            "begins (the worst counts, unless you declare start)"
        )
        return Starts(plain, np.zeros(len(states)), (seen > 0).astype(float), assumed)
    episodes, each = np.full(len(states), len(firsts)), SHARE * risk / len(states)
    lower, upper = interval(seen, episodes, each)
    if (other := states.find([OTHER])[0]) >= 0:  # as likely as a start that was new
        upper[other] = interval(np.array([np.count_nonzero(seen)]), episodes[:1], each)[1][0]
    assumed = f"episodes start at random as the log's {len(firsts):,} did"
    return Starts(plain, lower, upper, assumed, SHARE * risk)
