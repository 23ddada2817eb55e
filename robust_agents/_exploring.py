"""The policy that a Q-learner follows while it trains."""

from typing import Any

import numpy as np
from stable_baselines3 import DQN


def epsilon_greedy(model: DQN, best_actions: np.ndarray) -> np.ndarray:
    """`(states, A)`: the chance of each action at the step that `model` has just taken."""
    actions: Any = model.action_space
    is_warming_up = model.num_timesteps - model.n_envs < model.learning_starts
    epsilon = 1.0 if is_warming_up else model.exploration_rate
    return epsilon / actions.n + (1 - epsilon) * np.eye(actions.n)[best_actions]
