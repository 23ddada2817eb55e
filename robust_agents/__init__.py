"""Robust agents with Stable-Baselines3's interface. Importing it registers robust_gym's ids."""

from typing import TYPE_CHECKING

from robust_gym._lazy import lazy_getattr

if TYPE_CHECKING:
    from robust_agents.deep.backups import Backup, Transitions
    from robust_agents.deep.rfltv import RFLTV
    from robust_agents.episodic.orbit import ORBIT
    from robust_agents.sb3.callback import RobustEvalCallback
    from robust_agents.sb3.policy import Policy
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "RFLTV": "deep.rfltv",
            "Backup": "deep.backups",
            "Transitions": "deep.backups",
            "ORBIT": "episodic.orbit",
            "Policy": "sb3.policy",
            "RobustEvalCallback": "sb3.callback",
        },
    )

__all__ = ["ORBIT", "RFLTV", "Backup", "Policy", "RobustEvalCallback", "Transitions"]
