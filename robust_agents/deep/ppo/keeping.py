"""Ending `learn` with the checkpoint whose worst worlds are best.

The last checkpoints play the same hard worlds from the same seeds, without exploration, in the
training env itself. After each round, the worse half of them drops out.
"""

import math
from collections.abc import Callable

import numpy as np
import torch as th
from stable_baselines3.common.utils import obs_as_tensor

from robust_agents.deep.ppo.policies import RobustPPOPolicy
from robust_agents.deep.ppo.training_env import WorldEnv

CHECKPOINTS_AT = (0.7, 0.8, 0.9)  # shares of the training. The last policy is one too
BUDGET = 0.1  # the most steps that the checks may add, as a share of the training's
FEWEST_EPISODES, MOST_EPISODES = 16, 256  # for each checkpoint in each round
WORST_SHARE = 0.2
LONGEST_EPISODE = 10_000  # where one that might never end is cut

Weights = dict[str, th.Tensor]


def snapshot(policy: RobustPPOPolicy) -> Weights:
    return {name: tensor.clone() for name, tensor in policy.state_dict().items()}


def worst_mean(returns: np.ndarray) -> float:
    """Over the worst fifth. An episode that diverged counts as the worst of all."""
    worst = np.sort(np.nan_to_num(returns, nan=-1e30))
    return float(worst[: math.ceil(WORST_SHARE * len(worst))].mean())


class Contest:
    """Among checkpoints, of which the later wins a tie.

    Attributes:
        steps: The env steps that it has spent.
    """

    def __init__(self, env: WorldEnv, policy: RobustPPOPolicy, rng: np.random.Generator) -> None:
        self._env, self._policy, self._rng = env, policy, rng
        self.steps = 0

    def best(
        self,
        checkpoints: list[Weights],
        draw: Callable[[], np.ndarray],
        budget: float,
        episode_steps: float,
    ) -> Weights:
        """The last, if `budget` steps are too few to tell. It leaves any of them in the policy."""
        lanes = self._env.num_envs
        plays = max(2 * len(checkpoints) - 2, 1)
        waves = int(min(budget / (plays * episode_steps), max(MOST_EPISODES, lanes)) // lanes)
        returns: dict[int, list[np.ndarray]] = {index: [] for index in range(len(checkpoints))}
        while len(returns) > 1 and waves * lanes >= FEWEST_EPISODES:
            for _ in range(waves):
                worlds = [draw() for _ in range(lanes)]
                seed = int(self._rng.integers(2**30, 2**31))  # far from the seeds of a sweep
                for index, played in returns.items():
                    self._policy.load_state_dict(checkpoints[index])
                    played.append(self._play(worlds, seed))
            ranked = sorted(returns, key=lambda i: (worst_mean(np.concatenate(returns[i])), i))
            returns = {index: returns[index] for index in ranked[len(ranked) // 2 :]}
        return checkpoints[max(returns)]

    def _play(self, worlds: list[np.ndarray], seed: int) -> np.ndarray:
        """The return of one episode in each lane's world."""
        env, policy = self._env, self._policy
        env.draw = worlds.__getitem__
        env.seed(seed)
        seen = env.reset()
        returns: dict[int, float] = {}
        for _ in range(LONGEST_EPISODE):
            with th.no_grad():
                actions = policy._predict(obs_as_tensor(seen, policy.device), deterministic=True)
            seen, *_ = env.step(policy.as_env_takes(actions.cpu().numpy()))
            self.steps += env.num_envs
            for episode in env.ended:
                returns.setdefault(episode.lane, episode.episode_return)
            if len(returns) == env.num_envs:
                break
        return np.array([returns.get(lane, env.returns[lane]) for lane in range(env.num_envs)])
