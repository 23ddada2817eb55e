"""A small arm whose truth is known, and logs of it that owe nothing to the calibration's code."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np
import pandas as pd
from mujoco import rollout
from scipy.signal import lfilter

JOINTS = ("shoulder", "elbow")
GAINS = {"kp": 20.0, "kd": 0.5}
EXACT = ("kp", "kd", "motor_strength", "gravity_compensation", "tilt", "sway")
MEASURED = {**GAINS, "exact": EXACT}  # one fit in place of two, for tests of other things
SIM_DT, LOG_DT = 0.005, 0.01
POSE = np.array([0.5, -0.9])
FAST, SLOW = (0.3, 5.0), (0.1, 0.2)  # Hz


@dataclass(frozen=True)
class Arm:
    """The defaults are the model's. The last three are effects that no parameter has."""

    friction: tuple[float, float] = (0.2, 0.2)
    damping: tuple[float, float] = (0.2, 0.2)
    armature: tuple[float, float] = (0.02, 0.02)
    mass: float = 1.0
    latency_ms: float = 0.0
    cable: float = 0.0  # N m/rad
    drag: float = 0.0  # N m s²/rad²
    off_centre: float = 0.0  # m

    def xml(self, actuator='<motor joint="{}"/>', limits='range="-2.5 2.5"'):
        joints = [
            f'<joint name="{name}" axis="0 1 0" {limits} frictionloss="{self.friction[i]}" '
            f'damping="{self.damping[i]} {self.drag}" armature="{self.armature[i]}" '
            f'stiffness="{self.cable}"/>'
            for i, name in enumerate(JOINTS)
        ]
        link = f'diaginertia="{0.008 * self.mass} {0.008 * self.mass} {0.001 * self.mass}"'
        return f"""<mujoco>
          <compiler angle="radian"/><option timestep="{SIM_DT}" integrator="implicitfast"/>
          <worldbody><body name="upper" pos="0 0 1">{joints[0]}
            <inertial pos="0 0 -0.15" mass="{1.2 * self.mass}" {link}/>
            <body name="lower" pos="0 0 -0.3">{joints[1]}
              <inertial pos="{self.off_centre} 0 -0.15" mass="{0.8 * self.mass}" {link}/>
            </body></body></worldbody>
          <actuator>{"".join(actuator.format(name) for name in JOINTS)}</actuator></mujoco>"""

    @property
    def params(self):
        """Under the names of the default fit."""
        params = {"mass_scale": self.mass, "latency_ms": self.latency_ms}
        for i, name in enumerate(JOINTS):
            params[f"joint_friction_nm:{name}"] = self.friction[i]
            params[f"joint_damping:{name}"] = self.damping[i]
            params[f"armature_scale:{name}"] = self.armature[i] / 0.02
        return params

    def log(self, seconds=5.0, hertz=FAST, noise=0.0, seed=0, by_torque=False, gains=GAINS):
        """`noise`, rad, forgets itself in 50 ms. Each command holds until the next row."""
        rng = np.random.default_rng(seed)
        time = np.arange(round(seconds / LOG_DT)) * LOG_DT
        rates = np.geomspace(*hertz, 5)[:, None] * rng.uniform(0.85, 1.15, (5, 2))
        waves = np.sin(2 * np.pi * (rates * time[:, None, None] + rng.random((5, 2))))
        if by_torque:
            commands, actuator = 0.6 * waves.sum(axis=1), '<motor joint="{}"/>'
        else:
            commands = POSE + (0.25 * (hertz[0] / rates) ** 0.6 * waves).sum(axis=1)
            actuator = f'<position joint="{{}}" kp="{gains["kp"]}" kv="{gains["kd"]}"/>'
        model = mujoco.MjModel.from_xml_string(self.xml(actuator))
        stride, late = round(LOG_DT / SIM_DT), round(self.latency_ms / 1000 / SIM_DT)
        held = np.repeat(commands, stride, axis=0)
        controls = held[np.maximum(np.arange(len(held)) - late, 0)]
        stand = np.zeros(model.nq - 2)  # a subclass may put the arm on joints of its own
        start = np.concatenate([[0], stand, POSE if by_torque else commands[0], np.zeros(model.nv)])
        states = rollout.rollout(model, mujoco.MjData(model), start, controls)[0][0]
        positions = np.vstack([start, states])[:-1:stride, model.nq - 1 : model.nq + 1]
        memory = np.exp(-LOG_DT / 0.05)
        shocks = noise * np.sqrt(1 - memory**2) * rng.standard_normal(positions.shape)
        positions = positions + lfilter([1], [1, -memory], shocks, axis=0)
        table = {"time": time}
        for i, name in enumerate(JOINTS):
            table[f"{name}.position"] = positions[:, i]
            table[f"{name}.{'torque' if by_torque else 'target'}"] = commands[:, i]
        return pd.DataFrame(table)


WORN = Arm(friction=(0.3, 0.6), damping=(0.1, 0.3), armature=(0.03, 0.015), mass=1.08)
LACKED = {"cable": 0.05, "drag": 0.003, "off_centre": 0.003}


def drawn(seed):
    """Values from all over the usual ranges, and one small effect that the model lacks."""
    rng = np.random.default_rng([seed, 1])
    arm = Arm(
        friction=tuple(rng.uniform(0.1, 0.4, 2)),
        damping=tuple(rng.uniform(0.1, 0.4, 2)),
        armature=tuple(0.02 * rng.uniform(0.5, 2, 2)),
        mass=rng.uniform(0.9, 1.1),
        latency_ms=5.0 * rng.integers(7),
    )
    effect = list(LACKED)[seed % len(LACKED)]
    return replace(arm, **{effect: LACKED[effect]})
