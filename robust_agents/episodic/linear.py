"""RFL-TV with linear features."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from robust_agents.episodic.agent import EpisodicAgent
from robust_agents.episodic.features import Features, OneHot
from robust_agents.episodic.policy import Learner, TabularPolicy
from robust_agents.episodic.regression import LinearLearner
from robust_gym.core.checks import POSITIVE, PROBABILITY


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
        self.radius, self.features, self.ridge, self.bonus_scale = (
            radius,
            features,
            ridge,
            bonus_scale,
        )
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
        radius, ridge = (
            PROBABILITY.check("radius", self.radius),
            POSITIVE.check("ridge", self.ridge),
        )
        return LinearLearner(phi, n_actions, self.horizon, radius, ridge, self.bonus_scale)
