"""A task of your own, in one file: an arm on a fixed base holds its tip at a drawn height.

A robot's TOML file names it, as `kind = "own_task:HoldHeight"` under `[task]`. Run this file to see
it audited.
"""

from pathlib import Path

import numpy as np

import robust_gym
from robust_gym import robots


class HoldHeight(robots.Task):
    commands = {"height": robots.Command(-0.2, 0.2, "m")}  # noqa: RUF012
    columns = compared = ("error_m",)
    requirements = ("error_m <= 0.03",)

    def measures(self, step):
        return {"error_m": abs(step.truth.site("tip")[:, 2] - step.command[:, 0])}

    def reward(self, step):
        return np.exp(-step.measures["error_m"] / 0.05)


ARM = """<mujoco><option timestep="0.005"/><worldbody><body name="arm">
  <joint name="shoulder" axis="0 -1 0" armature="0.01"/>
  <geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.02" mass="0.5"/>
  <site name="tip" pos="0.4 0 0"/>
</body></worldbody></mujoco>"""
ROBOT = f"""version = 1
model = "arm.xml"
modules = {str(Path(__file__).resolve().parent)!r}
control_dt = 0.02
action = {{ scale = 0.5, kp = 10, kd = 0.8 }}
observation = {{ terms = ["command", "joint_pos", "joint_vel"] }}
task = {{ kind = "own_task:HoldHeight", seconds = 2 }}
"""


def load_arm():
    Path("arm.xml").write_text(ARM)
    Path("arm.toml").write_text(ROBOT)
    return robots.load("arm.toml")


if __name__ == "__main__":

    def aim(observation):
        """It allows for the sag of the nominal arm, and never looks at its encoder."""
        return (np.arcsin(observation[:1] / 0.4) + 0.1) / 0.5

    ranges = {"mass_scale": (0.5, 3), "latency_ms": (0, 30)}
    print(robust_gym.audit(aim, load_arm(), ranges, episodes=600, overwrite=True))
