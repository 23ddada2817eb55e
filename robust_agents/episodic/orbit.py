"""ORBIT: Online Robust Bellman Iteration (He, Liu, Wang and Xu)."""

from typing import Any

from stable_baselines3.common.type_aliases import GymEnv

from robust_agents.episodic import bonuses
from robust_agents.episodic.agent import EpisodicAgent
from robust_agents.episodic.policy import Learner, TabularPolicy
from robust_agents.episodic.replanning import OrbitLearner
from robust_gym._checks import PROBABILITY, check_choice
from robust_gym.uncertainty.sets import Uncertainty


class ORBIT(EpisodicAgent):
    """Learns a robust tabular policy from nominal experience alone.

    Before each episode it runs robust backward induction on its empirical model, with a bonus for
    what it has seldom tried. `predict(deterministic=True)` acts on the same plan without bonuses.
    The step of the episode travels in `predict`'s `state`. It obeys `info["action_mask"]`.

    Args:
        policy: `"TabularPolicy"`, or its alias `"MlpPolicy"`.
        env: An env with Discrete spaces. Horizon x states x actions can reach 200 million.
        divergence: `"tv"`, `"kl"` or `"chi2"`.
        radius: The size of the uncertainty set; 0.1 if there is no `penalty` either.
        penalty: The adversary's price per unit of divergence, in place of a radius.
        support: `"nominal"`, or for TV `"full"`, which is the paper's.
        horizon: Steps per episode; the env's time limit by default. Longer episodes are cut.
        gamma: The discount.
        bonus: `"count"` is the span of the rewards seen over `sqrt(visits)`. `"theory"` is the
            paper's bound for the chosen setting, which needs a very small `bonus_scale`.
        bonus_scale: Multiplies the bonus. Try 2 where seeds disagree.
        bonus_kwargs: For `"theory"`: `delta` (0.05), `episodes` (1000) and `min_prob` (0.01), the
            smallest probability of any outcome.
        stationary: Pool transition counts over the steps of an episode.
        **kwargs: SB3's `seed`, `verbose`, `tensorboard_log` and `stats_window_size`. Its `device`,
            `learning_rate` and `policy_kwargs` are accepted and unused.
    """

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str,
        *,
        divergence: str = "tv",
        radius: float | None = None,
        penalty: float | None = None,
        support: str = "nominal",
        horizon: int | None = None,
        gamma: float = 1.0,
        bonus: str = "count",
        bonus_scale: float = 1.0,
        bonus_kwargs: dict[str, float] | None = None,
        stationary: bool = True,
        **kwargs: Any,
    ) -> None:
        self.divergence, self.support = divergence, support
        self.radius, self.penalty = 0.1 if radius is None and penalty is None else radius, penalty
        self.bonus, self.bonus_scale, self.bonus_kwargs = bonus, bonus_scale, bonus_kwargs
        self.gamma, self.stationary = gamma, stationary
        super().__init__(policy, env, horizon=horizon, **kwargs)

    def _make_learner(self) -> Learner:
        ball = Uncertainty(self.divergence, self.radius, self.penalty, self.support)
        gamma = PROBABILITY.check("gamma", self.gamma)
        constants, theory = bonuses.checked_kwargs(self.bonus_kwargs, bonuses.THEORY), None
        states: Any = self.observation_space
        if check_choice("bonus", self.bonus, ("count", "theory")) == "theory":
            sizes = int(states.n), int(self.action_space.n), self.horizon
            theory = bonuses.theory_bonus(ball, *sizes, **constants)
        elif self.bonus_kwargs:
            raise ValueError(
                "bonus_kwargs needs bonus='theory'; bonus='count' has only bonus_scale"
            )
        pooled = bool(self.stationary)
        return OrbitLearner(
            states, self.action_space, self.horizon, ball, gamma, pooled, self.bonus_scale, theory
        )
