"""Robust agents with Stable-Baselines3's interface. Importing it registers robust_gym's ids."""

from typing import TYPE_CHECKING

from robust_gym.core.imports import lazy_getattr

if TYPE_CHECKING:
    from robust_agents.deep.ppo.agent import RobustPPO
    from robust_agents.deep.rfltv.agent import RFLTV
    from robust_agents.deep.rfltv.backups import Backup, Transitions
    from robust_agents.deep.rfltv.optimistic import OptimisticRFLTV
    from robust_agents.deep.sac.agent import RobustSAC
    from robust_agents.episodic.features import TileCoding
    from robust_agents.episodic.linear import LinearRFLTV
    from robust_agents.episodic.oprovi import OPROVI
    from robust_agents.episodic.orbit import ORBIT
    from robust_agents.experiments.hardening import harden
    from robust_agents.experiments.running import run_experiment
    from robust_agents.finetuning.repairing import repair
    from robust_agents.sb3.callback import RobustEvalCallback
    from robust_agents.sb3.exporting import export
    from robust_agents.sb3.policy import Policy
    from robust_agents.sb3.regret import RegretCallback
    from robust_agents.sb3.robot_vec_env import RobotVecEnv
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "RFLTV": "deep.rfltv.agent",
            "Backup": "deep.rfltv.backups",
            "Transitions": "deep.rfltv.backups",
            "RobustPPO": "deep.ppo.agent",
            "RobustSAC": "deep.sac.agent",
            "ORBIT": "episodic.orbit",
            "OptimisticRFLTV": "deep.rfltv.optimistic",
            "LinearRFLTV": "episodic.linear",
            "TileCoding": "episodic.features",
            "OPROVI": "episodic.oprovi",
            "harden": "experiments.hardening",
            "run_experiment": "experiments.running",
            "export": "sb3.exporting",
            "repair": "finetuning.repairing",
            "Policy": "sb3.policy",
            "RegretCallback": "sb3.regret",
            "RobotVecEnv": "sb3.robot_vec_env",
            "RobustEvalCallback": "sb3.callback",
        },
    )

__all__ = [
    "OPROVI",
    "ORBIT",
    "RFLTV",
    "Backup",
    "LinearRFLTV",
    "OptimisticRFLTV",
    "Policy",
    "RegretCallback",
    "RobotVecEnv",
    "RobustEvalCallback",
    "RobustPPO",
    "RobustSAC",
    "TileCoding",
    "Transitions",
    "export",
    "harden",
    "repair",
    "run_experiment",
]
