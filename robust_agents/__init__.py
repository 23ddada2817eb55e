"""Robust agents with Stable-Baselines3's interface. Importing it registers robust_gym's ids."""

from typing import TYPE_CHECKING

from robust_gym._lazy import lazy_getattr

if TYPE_CHECKING:
    from robust_agents.deep.backups import Backup, Transitions
    from robust_agents.deep.rfltv import RFLTV
    from robust_agents.episodic.orbit import ORBIT
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "RFLTV": "deep.rfltv",
            "ORBIT": "episodic.orbit",
            "Backup": "deep.backups",
            "Transitions": "deep.backups",
        },
    )

__all__ = ["ORBIT", "RFLTV", "Backup", "Transitions"]
