"""A quadruped holds its stance while one leg's motors fade, a payload arrives and it is pushed.

`--model` takes any robot with position servos, whose first keyframe is its stance.
"""

import argparse
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

import robust_gym

STEP_SECONDS = 0.02
CAMERA = {"distance": 1.2, "azimuth": -120, "elevation": -15, "lookat": np.array([0, 0, 0.15])}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("steps", nargs="?", type=int, default=500, help="of 20 ms, in an episode")
parser.add_argument("--model", type=Path, default=Path(__file__).with_suffix(".xml"))
parser.add_argument("--leg", default="*front_left*", help="a pattern for the motors that fade")
args = parser.parse_args()
model = mujoco.MjModel.from_xml_path(str(args.model))


class Stance(MujocoEnv):
    """The return is the seconds until the torso has sunk by a third, or tilted by 25 degrees."""

    def __init__(self):
        self.metadata = {"render_modes": ["rgb_array"], "reusable": True}
        super().__init__(
            str(args.model.resolve()),
            frame_skip=round(STEP_SECONDS / model.opt.timestep),
            observation_space=gym.spaces.Box(-np.inf, np.inf, (model.nq,), np.float64),
            render_mode="rgb_array",
            default_camera_config=CAMERA,
        )
        self.metadata["render_fps"] = round(1 / self.dt)

    def reset_model(self):
        self.set_state(model.key_qpos[0], self.np_random.normal(0, 0.05, model.nv))
        return self.data.qpos.copy()

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        sunk = self.data.qpos[2] < model.key_qpos[0, 2] * 2 / 3
        tilted = self.data.xmat[1, 8] < np.cos(np.radians(25))
        return self.data.qpos.copy(), self.dt, bool(sunk or tilted), False, {}


def hold(observation):
    return model.key_ctrl[0]


motors = robust_gym.usual_ranges(Stance(), f"force_scale:{args.leg}")
payload = {f"mass_scale:{model.body(1).name}": 2.0}
loads = {"": {}, ", payload": payload, ", payload, pushed": {**payload, "push": 0.5}}
timing = {"onset": args.steps // 10, "ramp": args.steps // 5}
worlds = {
    f"leg at {strength:.0%}{label}": {**dict.fromkeys(motors, strength), **load, **timing}
    for strength in (1.0, 0.5, 0.2, 0.05)
    for label, load in loads.items()
}
report = robust_gym.sweep(hold, Stance, worlds=worlds, episodes=8, max_episode_steps=args.steps)
summary = report.summary()
print(summary[["world", "mean", "low", "high"]].to_string(index=False, float_format="%.1f"))
figure = report.plot()
figure.axes[0].set_xlabel("seconds on its feet")
figure.savefig("quadruped.png", dpi=100)

try:
    worst = worlds["leg at 20%, payload, pushed"]
    robust_gym.record(hold, Stance, worst, "quadruped.gif", steps=args.steps, overwrite=True)
except OSError as error:
    print(f"No GIF. {error}")
