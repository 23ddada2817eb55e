"""What only newer versions of MuJoCo have. On an older one, each reads as unused."""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco
import numpy as np

VOLTAGE, FEEDFORWARD = 8, 4  # bits of mjtCtrlInput


@contextmanager
def no_mujoco_log() -> Iterator[None]:
    """Keep MuJoCo's warnings off the console, and out of the file that it would leave."""
    if not hasattr(mujoco, "MjLogConfig"):
        yield
        return
    before, quiet = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    quiet.logto_file = quiet.logto_console = False
    quiet.set()
    try:
        yield
    finally:
        before.set()


def present(model: mujoco.MjModel, *names: str) -> list[str]:
    """Those of these arrays that the model has."""
    return [name for name in names if hasattr(model, name)]


def actuator_inputs(model: mujoco.MjModel) -> np.ndarray:
    return getattr(model, "actuator_ctrlspec", np.zeros_like(model.actuator_trntype))


def compensated_joints(model: mujoco.MjModel) -> np.ndarray:
    """For each joint, whether its actuators deliver its gravity compensation."""
    flags = getattr(model, "jnt_actgravcomp", np.zeros(model.njnt))
    return (flags != 0) & model.body_gravcomp.any()


def friction_rule(model: mujoco.MjModel) -> str:
    """How two geoms' frictions combine: MAX, MIN or GEOMETRIC."""
    if not hasattr(model.opt, "fricmix"):
        return "MAX"
    return mujoco.mjtFricMix(model.opt.fricmix).name.rpartition("_")[2]


def averages_softness(model: mujoco.MjModel) -> bool:
    """Whether a contact's solver settings are a weighted mean of its geoms'."""
    return not getattr(model.opt, "solmix", 0)


def softness_weights(model: mujoco.MjModel) -> np.ndarray:
    return getattr(model, "geom_solmix", np.ones(model.ngeom))


def disables(model: mujoco.MjModel, *flags: str) -> bool:
    """Whether any of these flags, such as CONTACT, is switched off."""
    bits = (int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}", 0)) for flag in flags)
    return any(model.opt.disableflags & bit for bit in bits)


SLEEP = int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))


def wake(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Wake every body, which no edit of the model does."""
    if model.opt.enableflags & SLEEP:
        data.qvel[data.qvel == 0] = -0.0  # MuJoCo's documented signal, which moves nothing
        data.tree_asleep[data.tree_asleep < 0] = -(1 + mujoco.mjMINAWAKE)  # and none dozes off
