"""Fitting a machine's parameters to a log of it. This needs the extra `robots`."""

from robust_gym.core.imports import needs_extra

with needs_extra("robots", "robust_gym.calibrate"):
    import mujoco.batch  # noqa: F401  (an older MuJoCo lacks it)
