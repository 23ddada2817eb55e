"""A log of our quadruped on a stand, with stiff knees and heavy links, from plain MuJoCo."""

from functools import cache

import mujoco
import numpy as np
import pandas as pd
from mujoco import rollout

from tests.helpers import ROOT

KNEE_FRICTION, MASS_SCALE = 0.8, 1.15
RATE = 100


@cache
def _model():
    spec = mujoco.MjSpec.from_file(str(ROOT / "robust_gym/robots/quadruped/model.xml"))
    for element in *spec.keys, *spec.sensors, spec.joints[0]:  # the first joint is the free one
        spec.delete(element)
    for joint in spec.joints:
        if "calf" in joint.name:
            joint.frictionloss = KNEE_FRICTION
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    model = spec.compile()
    model.body_mass[:] *= MASS_SCALE
    model.body_inertia[:] *= MASS_SCALE
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def played(targets):
    """`targets` has `RATE` rows a second. It gains the positions, with a sensor's noise."""
    model = _model()
    joints = [model.joint(index).name for index in range(model.njnt)]
    commands = targets[[f"{joint}.target" for joint in joints]].to_numpy()
    stride = round(1 / RATE / model.opt.timestep)
    start = np.concatenate([[0], commands[0], np.zeros(model.nv)])
    controls = np.repeat(commands, stride, axis=0)
    states = rollout.rollout(model, mujoco.MjData(model), start, controls)[0][0]
    positions = np.vstack([start, states])[:-1:stride, 1 : 1 + model.nq]
    positions += np.random.default_rng(0).normal(0, 1e-4, positions.shape)
    return targets.join(pd.DataFrame(positions, columns=[f"{j}.position" for j in joints]))


def hanging_log(seconds):
    time, model = np.arange(round(seconds * RATE)) / RATE, _model()
    waves = 0.3 * np.sin(2 * np.pi * np.outer(time, np.linspace(0.7, 2.5, model.njnt)))
    names = [f"{model.joint(index).name}.target" for index in range(model.njnt)]
    return played(pd.DataFrame(waves + [0, 0.8, -1.6] * 4, columns=names).assign(time=time))
