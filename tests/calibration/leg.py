"""A leg on a stand that is not quite what its model states, and logs of it from plain MuJoCo."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np
import pandas as pd

JOINTS = ("roll", "hip", "knee")
KP, KD, ARMATURE = 20.0, 0.8, 0.02
SIM_DT, LOG_DT = 0.005, 0.01
POSE = np.array([0.0, 0.6, -1.2])
BASE_KG, BASE_KG_M2 = 6.0, 0.15
KINDS = ("gains", "motor strength", "gravity compensation", "tilt", "swaying stand")

Three = tuple[float, float, float]


@dataclass(frozen=True)
class Leg:
    """The defaults are the model's. From `kp_scale` on, the default fit reports none of them."""

    friction: Three = (0.2, 0.2, 0.2)
    damping: Three = (0.2, 0.2, 0.2)
    armature_scale: Three = (1.0, 1.0, 1.0)
    mass: float = 1.0
    latency_ms: float = 0.0
    kp_scale: Three = (1.0, 1.0, 1.0)
    kd_scale: Three = (1.0, 1.0, 1.0)
    strength: Three = (1.0, 1.0, 1.0)
    gravity_compensation: float = 0.0
    tilt_deg: Three = (0.0, 0.0, 0.0)  # about x, y and z
    sway_hz: float = 0.0  # the base is on springs, along x and y and about both
    rocking_deg: float = 0.0  # how far it has been pushed when the log starts

    def xml(self):
        links = [
            f'<body pos="{place}" gravcomp="{self.gravity_compensation}">'
            f'<joint name="{name}" axis="{axis}" range="-2.6 2.6" damping="{self.damping[i]}" '
            f'frictionloss="{self.friction[i]}" armature="{ARMATURE * self.armature_scale[i]}"/>'
            f'<geom type="capsule" size="0.02" fromto="0 0 0 {end}" mass="{kg * self.mass}"/>'
            for i, (name, axis, place, end, kg) in enumerate(
                [
                    ("roll", "1 0 0", "0.15 0.05 -0.1", "0 0.08 0", 0.6),
                    ("hip", "0 1 0", "0 0.08 0", "0 0 -0.25", 1.0),
                    ("knee", "0 1 0", "0 0 -0.25", "0 0 -0.25", 0.5),
                ]
            )
        ]
        servos = [
            f'<position joint="{name}" kp="{KP * self.kp_scale[i] * self.strength[i]}" '
            f'kv="{KD * self.kd_scale[i] * self.strength[i]}"/>'
            for i, name in enumerate(JOINTS)
        ]
        pose = " ".join(map(str, POSE))
        return f"""<mujoco><compiler angle="radian"/>
          <option timestep="{SIM_DT}" integrator="implicitfast"><flag contact="disable"/></option>
          <worldbody><body euler="{" ".join(map(str, np.radians(self.tilt_deg)))}">{self._springs()}
            <inertial pos="0 0 0" mass="{BASE_KG}" diaginertia="{f"{BASE_KG_M2} " * 3}"/>
            {"".join(links)}{"</body>" * 4}</worldbody>
          <actuator>{"".join(servos)}</actuator>
          <keyframe><key qpos="{"0 0 0 0" if self.sway_hz else ""} {pose}"/></keyframe>
        </mujoco>"""

    def _springs(self):
        rate, damping_ratio = 2 * np.pi * self.sway_hz, 0.03
        return "".join(
            f'<joint type="{kind}" axis="{axis}" stiffness="{inertia * rate**2}" '
            f'damping="{2 * damping_ratio * inertia * rate}"/>'
            for kind, inertia in (("slide", BASE_KG), ("hinge", BASE_KG_M2))
            for axis in ("1 0 0", "0 1 0")
            if self.sway_hz
        )

    @property
    def params(self):
        """Under the names of the default fit."""
        params = {"mass_scale": self.mass, "latency_ms": self.latency_ms}
        for i, name in enumerate(JOINTS):
            params[f"joint_friction_nm:{name}"] = self.friction[i]
            params[f"joint_damping:{name}"] = self.damping[i]
            params[f"armature_scale:{name}"] = self.armature_scale[i]
        return params

    def log(self, targets, noise=3e-4, seed=0):
        """`targets` is a table from `excite`, with a row every `LOG_DT`. `noise` is in rad."""
        model = mujoco.MjModel.from_xml_string(self.xml())
        data = mujoco.MjData(model)
        commands = targets[[f"{name}.target" for name in JOINTS]].to_numpy()
        data.qpos[-3:] = commands[0]
        if self.sway_hz:
            data.qpos[2:4] = np.radians(self.rocking_deg)
        stride, late = round(LOG_DT / SIM_DT), round(self.latency_ms / 1000 / SIM_DT)
        positions = []
        for step in range(stride * len(commands)):
            if step % stride == 0:
                positions.append(data.qpos[-3:].copy())
            data.ctrl = commands[max(step - late, 0) // stride]
            mujoco.mj_step(model, data)
        measured = positions + np.random.default_rng(seed).normal(0, noise, commands.shape)
        return targets.join(pd.DataFrame(measured, columns=[f"{j}.position" for j in JOINTS]))


def drawn(seed, kind=None):
    """Values from all over the usual ranges, and one of `KINDS` that is not as stated."""
    rng = np.random.default_rng([seed, 2])

    def factors(low, high):
        """In one case of three, each joint has its own."""
        each = np.exp(rng.uniform(np.log(low), np.log(high), 3))
        return tuple(each) if rng.random() < 1 / 3 else (each[0],) * 3

    leg = Leg(
        friction=tuple(rng.uniform(0.1, 0.4, 3)),
        damping=tuple(rng.uniform(0.1, 0.4, 3)),
        armature_scale=tuple(rng.uniform(0.5, 2, 3)),
        mass=rng.uniform(0.9, 1.1),
        latency_ms=5.0 * rng.integers(5),
    )
    heading, tilt_deg = rng.uniform(0, 2 * np.pi), rng.uniform(3, 25)
    wrong = {
        None: {},
        "gains": {"kp_scale": factors(0.7, 1.4), "kd_scale": factors(0.5, 2)},
        "motor strength": {"strength": factors(0.65, 1.25)},
        "gravity compensation": {"gravity_compensation": min(rng.uniform(0.1, 1.3), 1)},
        "tilt": {"tilt_deg": (tilt_deg * np.cos(heading), tilt_deg * np.sin(heading), 0)},
        "swaying stand": {"sway_hz": 12 ** rng.random(), "rocking_deg": rng.uniform(0, 5)},
    }
    return replace(leg, **wrong[kind])
