"""RFL-TV with linear features: least-squares value iteration under a d-rectangular TV ball."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy.linalg.blas import dger
from stable_baselines3.common.type_aliases import GymEnv

from robust_agents.episodic.agent import EpisodicAgent
from robust_agents.episodic.features import EnvObservation, Features, OneHot, checked
from robust_agents.episodic.policy import (
    Learner,
    TabularPolicy,
    Transition,
    View,
    check_unit_reward,
)
from robust_gym.core.checks import POSITIVE, PROBABILITY

MAX_STORED = 200_000_000  # numbers, over the features of all distinct next observations
CACHED_OBSERVATIONS = 256


def robust_weights(fit: np.ndarray, v: np.ndarray, radius: float) -> np.ndarray:
    """For each feature `i`, `max over alpha >= 0 of fit[:, i] . min(v, alpha) - radius alpha`.

    `v` is `(N,)`, and `fit`, `(N, d)`, turns any `(N,)` targets into their ridge weights. The
    objective is piecewise linear, so the best `alpha` is 0 or one of the values.
    """
    order = v.argsort()
    slopes = fit[order[::-1]].cumsum(axis=0)[::-1] - radius
    rises = np.diff(v[order], prepend=0.0)[:, None] * slopes
    return rises.cumsum(axis=0).max(axis=0, initial=0.0)


@dataclass(eq=False)
class LinearLearner(Learner):
    """Pools its data over steps. Next observations with the same features share one row."""

    phi: Features
    n_actions: int
    horizon: int
    radius: float
    ridge: float
    bonus_scale: float

    def __post_init__(self) -> None:
        self._cache: dict[bytes, np.ndarray] = {}
        self._start(0)

    def _start(self, d: int) -> None:
        self.restore(
            {
                "gram": np.zeros((d, d)),
                "reward_sum": np.zeros(d),
                "table": np.zeros((0, self.n_actions, d)),
                "arrivals": np.zeros((0, d)),
                "allowed": np.ones((0, self.n_actions), bool),
            }
        )

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.gram, self.reward_sum = arrays["gram"], arrays["reward_sum"]
        self.table = arrays["table"]  # each distinct observation's features
        self.arrivals = arrays["arrivals"]  # the sum of the features that led to it
        self.allowed = arrays["allowed"]  # its legal actions
        self.inverse = np.linalg.inv(self.gram + self.ridge * np.eye(len(self.gram)))
        self._rows = {phi.tobytes(): row for row, phi in enumerate(self.table)}
        self._plans: dict[View, tuple[np.ndarray, np.ndarray]] = {}
        self._current: set[View] = set()

    def arrays(self) -> dict[str, np.ndarray]:
        stored = {k: getattr(self, k)[: len(self._rows)] for k in ("table", "arrivals", "allowed")}
        return {"gram": self.gram, "reward_sum": self.reward_sum, **stored}

    def _features(self, observation: EnvObservation) -> np.ndarray:
        key = np.asarray(observation, float).tobytes()
        if key not in self._cache:
            if len(self._cache) == CACHED_OBSERVATIONS:
                self._cache.clear()
            d = len(self.gram) or None
            self._cache[key] = checked(self.phi(observation), observation, self.n_actions, d)
            if d is None:
                self._start(self._cache[key].shape[1])
        return self._cache[key]

    def _row(self, phi: np.ndarray) -> int:
        key, row = phi.tobytes(), len(self._rows)
        if key not in self._rows:
            if row * phi.size > MAX_STORED:
                raise ValueError(
                    f"The features of {row:,} distinct observations pass the limit of "
                    f"{MAX_STORED:,} stored numbers. Use fewer or coarser features."
                )
            if row == len(self.table):
                room = [(0, row // 2 + 8), (0, 0), (0, 0)]
                self.table = np.pad(self.table, room)
                self.arrivals = np.pad(self.arrivals, room[:2])
                self.allowed = np.pad(self.allowed, room[:2])
            self._rows[key], self.table[row], self.allowed[row] = row, phi, True
        return self._rows[key]

    def record(self, transition: Transition) -> None:
        check_unit_reward(transition.reward)
        x = self._features(transition.observation)[transition.action]
        if not transition.terminated:
            row = self._row(self._features(transition.following))
            self.arrivals[row] += x
        self.reward_sum += transition.reward * x
        # Rank-one updates in place; the second is Sherman and Morrison's.
        dger(1.0, x, x, a=self.gram.T, overwrite_a=True)
        y = self.inverse @ x
        dger(-1 / (1 + x @ y), y, y, a=self.inverse.T, overwrite_a=True)
        self._current.clear()

    def restrict(self, observation: EnvObservation, mask: ArrayLike) -> None:
        row = self._row(self._features(observation))
        self.allowed[row] = mask
        self._current.clear()

    def _bonus(self, view: View, phi: np.ndarray, inverse: np.ndarray) -> Any:
        if view is View.BEST_GUESS:
            return 0.0
        return self.bonus_scale * np.sqrt(abs(((phi @ inverse) * phi).sum(axis=-1)))

    def plan(self, view: View) -> None:
        if view in self._current:
            return
        seen, d = len(self._rows), len(self.gram)
        table, allowed = self.table[:seen].reshape(seen * self.n_actions, d), self.allowed[:seen]
        fit, reward = self.arrivals[:seen] @ self.inverse, self.inverse @ self.reward_sum
        bonus, weights = self._bonus(view, table, self.inverse), np.tile(reward, (self.horizon, 1))
        for step in range(self.horizon - 1, 0, -1):
            q = (table @ weights[step] + bonus).reshape(allowed.shape)
            v = np.minimum(q.max(axis=1, where=allowed, initial=0.0), self.horizon - step)
            weights[step - 1] += robust_weights(fit, v, self.radius)
        self._plans[view] = weights, self.inverse.copy()
        self._current.add(view)

    def values(self, view: View, step: int, observation: EnvObservation) -> np.ndarray:
        phi = self._features(observation)
        if view not in self._plans:  # the first observation has only now given the length
            self.plan(view)
        weights, inverse = self._plans[view]
        q = (phi @ weights[step] + self._bonus(view, phi, inverse)).clip(0, self.horizon - step)
        row = self._rows.get(phi.tobytes())
        return q if row is None else np.where(self.allowed[row], q, -np.inf)


class LinearRFLTV(EpisodicAgent):
    """The linear case of RFL-TV, run as in Liu and Xu (2024), since the paper gives no algorithm.

    It assumes that rewards lie in [0, 1], that they and the dynamics are linear in the features and
    the same at every step, and that the adversary can reach a fail state worth 0. Each feature's
    share of the dynamics has a TV ball of its own. `predict` behaves as `ORBIT`'s does.

    Args:
        policy: `"TabularPolicy"`, or its alias `"MlpPolicy"`.
        env: An env with Discrete actions, and observations that are numbers or arrays.
        radius: The radius of each ball, in [0, 1].
        features: `features(observation)` returns an `(n_actions, d)` array whose rows lie on the
            simplex, with `d` up to 4,096. One-hot by default; `TileCoding` suits a Box.
        horizon: Steps per episode; the env's time limit by default.
        ridge: The regression's penalty.
        bonus_scale: The bonus is this times `sqrt(phi' inv(Lambda) phi)`.
        **kwargs: SB3's arguments, as for `ORBIT`.
    """

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str,
        *,
        radius: float = 0.1,
        features: Features | None = None,
        horizon: int | None = None,
        ridge: float = 1.0,
        bonus_scale: float = 2.0,
        **kwargs: Any,
    ) -> None:
        self.radius = radius
        self.features = features
        self.ridge = ridge
        self.bonus_scale = bonus_scale
        super().__init__(policy, env, horizon=horizon, **kwargs)

    def _takes(self, observation_space: spaces.Space) -> bool:
        return observation_space.shape is not None

    def _make_learner(self) -> Learner:
        phi, space, n_actions = self.features, self.observation_space, int(self.action_space.n)
        if phi is None and isinstance(space, spaces.Discrete):
            phi = OneHot(space, n_actions)
        if not callable(phi):
            raise ValueError(
                f"features must be a function of an observation in {space}, such as "
                f"robust_agents.TileCoding(env), got {phi!r}"
            )
        radius = PROBABILITY.check("radius", self.radius)
        ridge = POSITIVE.check("ridge", self.ridge)
        return LinearLearner(phi, n_actions, self.horizon, radius, ridge, self.bonus_scale)
