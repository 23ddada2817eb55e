"""Walk a Go1 policy in a plain MuJoCo loop that uses none of robust-gym, as deploy code would."""

import argparse

import mujoco
import numpy as np
import onnxruntime

COMMANDS = (0.5, 0, 0), (-0.5, 0, 0), (0, 0.3, 0), (0.5, 0, 0.5)  # m/s ahead, m/s left, rad/s
STEPS, SETTLING_STEPS, SUBSTEPS, SIM_DT, ACTION_SCALE = 500, 50, 5, 0.004, 0.5


def walk(model, network, command):
    """The mean velocity, and whether the robot is upright at the end."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
    home, action, velocities = data.qpos[7:].copy(), np.zeros(model.nu), []
    for _ in range(STEPS):
        mujoco.mj_forward(model, data)
        linear, angular = data.sensor("local_linvel").data, data.sensor("gyro").data
        down = -data.site("imu").xmat[6:]
        joints = data.qpos[7:] - home, data.qvel[6:]
        seen = np.hstack([linear, angular, down, *joints, action, command])
        action = network.run(["continuous_actions"], {"obs": seen[None].astype(np.float32)})[0][0]
        velocities.append([*linear[:2], angular[2]])
        data.ctrl = home + ACTION_SCALE * action
        mujoco.mj_step(model, data, SUBSTEPS)
    return np.mean(velocities[SETTLING_STEPS:], axis=0), down[2] < -0.9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="MuJoCo Playground's scene for the Go1")
    parser.add_argument("policy", help="an ONNX file")
    args = parser.parse_args()
    model = mujoco.MjModel.from_xml_path(args.model)
    model.opt.timestep = SIM_DT
    network = onnxruntime.InferenceSession(args.policy)
    for command in COMMANDS:
        velocity, is_upright = walk(model, network, command)
        print(command, velocity.round(3), "upright" if is_upright else "fallen")


if __name__ == "__main__":
    main()
