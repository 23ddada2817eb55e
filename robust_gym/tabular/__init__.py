"""Finite MDPs and exact answers about their worst cases."""

from typing import TYPE_CHECKING

from robust_gym.core.imports import lazy_getattr
from robust_gym.tabular.model.env import TabularEnv
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.plan import Plan
from robust_gym.tabular.planner.measures import implied_radius, visitation_ratio
from robust_gym.tabular.planner.solving import policy_value, solve, worst_case_mdp
from robust_gym.tabular.plots import plot_plan
from robust_gym.uncertainty.intervals import Intervals

if TYPE_CHECKING:
    from robust_gym.tabular.logs.guarantee import from_log
else:
    __getattr__ = lazy_getattr(__name__, {"from_log": "logs.guarantee"})

__all__ = [
    "Intervals",
    "Plan",
    "TabularEnv",
    "TabularMDP",
    "from_log",
    "implied_radius",
    "plot_plan",
    "policy_value",
    "solve",
    "visitation_ratio",
    "worst_case_mdp",
]
