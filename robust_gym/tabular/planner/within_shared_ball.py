"""The adversary of an s-rectangular TV ball: one radius, to share among a state's actions.

Once the radius is shared out, each action has an ordinary ball. An action's value falls in straight
segments as its share grows: each moves one outcome's probability to the worst, the best one first.
"""

import math
from typing import NamedTuple

import numpy as np

from robust_gym.core.jit import kernel
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes
from robust_gym.tabular.planner.backup import BackUp, gather
from robust_gym.tabular.planner.within_ball import WithinBall
from robust_gym.uncertainty.sets import Uncertainty


class Segments(NamedTuple):
    """How the values of one state's actions fall. Each action's segments are steepest first."""

    top: np.ndarray  # (A,), the value with no adversary; minus infinity if the action is left out
    sizes: np.ndarray  # (A,), how many segments it has
    length: np.ndarray  # (A, width), the radius that a segment takes
    slope: np.ndarray  # (A, width), the value lost for each unit of radius
    end: np.ndarray  # (A, width), the value after it


class WithinSharedBall(WithinBall):
    """An ordinary ball for each pair, whose radii are shared out anew before each backup.

    Attributes:
        probabilities: `(H, S, A)`, the best policy at each step that has been planned.
    """

    def __init__(self, mdp: TabularMDP, uncertainty: Uncertainty) -> None:
        self._radii = uncertainty._levels((mdp.n_states,))
        shares = np.repeat(self._radii, mdp.n_actions).reshape(mdp.allowed.shape)
        super().__init__(mdp, Uncertainty(radius=shares, support=uncertainty.support))
        self.probabilities = np.zeros((mdp._rows, *mdp.allowed.shape))

    def prepare(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> BackUp:
        self._share_out(h, future, weights)
        return super().prepare(h, future, weights)

    def worst_step(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> Outcomes:
        self._share_out(h, future, weights)
        return super().worst_step(h, future, weights)

    def _share_out(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> None:
        """Set each pair's radius, against the policy `weights` or else against the best one."""
        policy = self.probabilities[h] if weights is None else np.array(weights, float, order="C")
        _share_radii(
            step=self.mdp._at(h),
            future=future,
            floor=self._floor(h, future),
            radii=self._radii,
            wanted=self.mdp.allowed if weights is None else policy > 0,
            is_given=weights is not None,
            policy=policy,
            shares=self.levels.reshape(policy.shape),
            width=self.width,
        )


@kernel(views=True)
def _share_radii(
    step: Outcomes,
    future: np.ndarray,
    floor: np.ndarray,
    radii: np.ndarray,
    wanted: np.ndarray,
    is_given: bool,
    policy: np.ndarray,
    shares: np.ndarray,
    width: int,
) -> None:
    """Fill `shares`, `(S, A)`, and `policy` too unless it `is_given`. `floor` may be empty."""
    n_actions = wanted.shape[1]
    length, slope, end = np.empty((3, n_actions, width))
    segments = Segments(np.empty(n_actions), np.empty(n_actions, np.int64), length, slope, end)
    p, v, at = np.empty(width), np.empty(width), np.empty(n_actions, np.int64)
    shares[:] = 0.0
    for state in range(len(wanted)):
        for action in range(n_actions):
            pair = state * n_actions + action
            n = gather(step, pair, future, p, v) if wanted[state, action] else 0
            _trace(segments, action, p, v, n, floor[pair] if len(floor) else math.inf)
        at[:] = 0
        if is_given:
            _spend_against(segments, at, radii[state], policy[state], shares[state])
        else:
            _level_off(segments, at, radii[state], policy[state], shares[state])


@kernel(inline="always")
def _trace(
    segments: Segments, action: int, p: np.ndarray, v: np.ndarray, n: int, floor: float
) -> None:
    """Write the segments of an action whose outcomes are the first `n` of `p` and `v`."""
    value = 0.0 if n else -math.inf
    for i in range(n):
        value += p[i] * v[i]
        floor = min(floor, v[i])
    segments.top[action] = value

    length, slope, count = segments.length[action], segments.slope[action], 0
    for i in range(n):  # an insertion sort
        if v[i] > floor:
            k = count
            while k > 0 and slope[k - 1] < v[i] - floor:
                length[k], slope[k] = length[k - 1], slope[k - 1]
                k -= 1
            length[k], slope[k] = p[i], v[i] - floor
            count += 1
    for k in range(count):
        value -= length[k] * slope[k]
        segments.end[action, k] = value
    segments.sizes[action] = count


@kernel(inline="always")
def _spend_against(
    segments: Segments, at: np.ndarray, radius: float, policy: np.ndarray, shares: np.ndarray
) -> None:
    """Buy the segments that cost `policy` most. `at` is each action's next segment."""
    while radius > 0:
        steepest, chosen = 0.0, -1
        for action in range(len(at)):
            if at[action] < segments.sizes[action]:
                slope = policy[action] * segments.slope[action, at[action]]
                if slope > steepest:
                    steepest, chosen = slope, action
        if chosen < 0:
            return
        spent = min(radius, segments.length[chosen, at[chosen]])
        shares[chosen] += spent
        radius -= spent
        at[chosen] += 1


@kernel(inline="always")
def _level_off(
    segments: Segments, at: np.ndarray, radius: float, policy: np.ndarray, shares: np.ndarray
) -> None:
    """Push the best actions down to one level, as far as the radius goes.

    The best policy mixes those actions so that the adversary gains alike from each: in proportion
    to the inverse of their slopes. If one can fall no further, the policy takes that one alone.
    """
    level = segments.top.max()
    while True:
        policy[:] = 0.0
        bend = -math.inf  # the next level at which an action joins in, or changes its slope
        for action in range(len(at)):
            if segments.top[action] < level:
                bend = max(bend, segments.top[action])
            elif at[action] == segments.sizes[action] or radius == 0:
                policy[:] = 0.0
                policy[action] = 1.0
                return
            else:
                policy[action] = 1 / max(segments.slope[action, at[action]], 1e-300)
                bend = max(bend, segments.end[action, at[action]])

        rate = policy.sum()  # the radius that a unit of level takes
        needed = (level - bend) * rate
        for action in range(len(at)):
            policy[action] /= rate
            shares[action] += policy[action] * min(needed, radius)
            if policy[action] > 0 and segments.end[action, at[action]] >= bend:
                at[action] += 1
        if needed >= radius:
            return
        level, radius = bend, radius - needed
