"""Finite MDPs and exact answers about their worst cases."""

from robust_gym.tabular.env import TabularEnv
from robust_gym.tabular.mdp import TabularMDP
from robust_gym.tabular.measures import implied_radius, visitation_ratio
from robust_gym.tabular.planner import Plan, policy_value, solve, worst_case_mdp
from robust_gym.tabular.plots import plot_plan

__all__ = [
    "Plan",
    "TabularEnv",
    "TabularMDP",
    "implied_radius",
    "plot_plan",
    "policy_value",
    "solve",
    "visitation_ratio",
    "worst_case_mdp",
]
