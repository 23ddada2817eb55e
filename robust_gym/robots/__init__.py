"""Robots, from the files that their owners have. This needs the extra `robots`."""

from robust_gym.core.imports import needs_extra

with needs_extra("robots", "robust_gym.robots"):
    import mujoco.batch  # noqa: F401  (an older MuJoCo lacks it)

    from robust_gym.robots.diagnosis.result import Check, check
    from robust_gym.robots.loading import load
    from robust_gym.robots.robot import Robot
    from robust_gym.robots.sim.sensors import Readings, Term
    from robust_gym.robots.tasks.task import Command, Shown, Step, Task

__all__ = [
    "Check",
    "Command",
    "Readings",
    "Robot",
    "Shown",
    "Step",
    "Task",
    "Term",
    "check",
    "load",
]
