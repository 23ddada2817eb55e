"""A dance for our quadruped, and a network that follows it, in each trainer's kind of file."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.wiring import edited
from robust_gym import robots
from robust_gym.robots.loading import BUILT_IN
from robust_gym.robots.model.rotations import UP, about, as_matrix
from tests.robots.biped import started

MODEL, FPS, STEPS, SCALE = BUILT_IN["quadruped"].with_name("model.xml"), 50, 200, 0.25
KP, KD = 100, 2
LEAD_S = KD / KP  # by which a target must run ahead, for the servos' lag
TERMS = ["command", "motion_anchor_ori", "joint_pos_rel"]
INPUTS = 24 + 6 + 12


def script(step):
    """It leans to one side and bows, at rates that do not repeat."""
    seconds = step / FPS
    lean = 0.18 * np.sin(2.1 * seconds) * np.ones(4)
    bow = 0.16 * np.sin(3.3 * seconds) * np.array([1, 1, -1, -1])
    return np.column_stack([lean, bow, -2 * bow]).ravel() / SCALE


@cache
def recorded():
    """The robot's `qpos` at each step of the script."""
    robot = robots.load("quadruped")
    sim = started(robot.with_description(edited(robot.description, action={"kp": KP, "kd": KD})))
    for _ in range(FPS):
        sim.step(np.zeros((1, 12)))
    poses = []
    for step in range(STEPS + 1):
        poses.append(sim.physics.batch.qpos[0].copy())
        sim.step(script(step)[None])
    return np.array(poses)


def rows(yaw=1.0):
    """As a CSV has them, with the dancer somewhere else in its hall and facing another way."""
    poses, (c, _, _, s) = recorded(), about(UP, yaw)
    w, x, y, z = poses[:, 3:7].T
    quats = np.column_stack([c * x - s * y, c * y + s * x, c * z + s * w, c * w - s * z])
    places = poses[:, :3] @ as_matrix(about(UP, yaw)).T + [3, -2, 0]
    return np.column_stack([places, quats, poses[:, 7:]])


def arrays():
    """As mjlab's `.npz` has them."""
    table = rows()
    return {
        "joint_pos": table[:, 7:],
        "joint_vel": np.diff(table[:, 7:], axis=0, append=2 * table[-1:, 7:] - table[-2:-1, 7:])
        * FPS,
        "body_pos_w": table[:, None, :3],
        "body_quat_w": table[:, None, [6, 3, 4, 5]],
    }


def write_follower(path, metadata=None):
    """It aims at the clip. With `metadata`, it holds the clip too, as mjlab's export does."""
    weights = np.zeros((INPUTS, 12))
    weights[:12], weights[12:24] = np.eye(12) / SCALE, LEAD_S * np.eye(12) / SCALE
    stored = {"weights": weights, "bias": -recorded()[0, 7:] / SCALE}
    nodes = [helper.make_node("Gemm", ["obs", "weights", "bias"], ["actions"])]
    inputs, outputs = {"obs": [1, INPUTS]}, {"actions": [1, 12]}
    if metadata:
        stored |= {f"all {name}": values for name, values in arrays().items()} | {"last": STEPS}
        inputs["time_step"] = [1, 1]
        nodes.append(helper.make_node("Min", ["time_step", "last"], ["clamped"]))
        nodes.append(helper.make_node("Cast", ["clamped"], ["whole"], to=TensorProto.INT64))
        for name, values in arrays().items():
            nodes.append(helper.make_node("GatherND", [f"all {name}", "whole"], [name]))
            outputs[name] = [1, *values.shape[1:]]
    ports = (
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in each.items()
        ]
        for each in (inputs, outputs)
    )
    tensors = [numpy_helper.from_array(np.array(v, np.float32), k) for k, v in stored.items()]
    graph = helper.make_graph(nodes, "follower", *ports, tensors)
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(network, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(network, path)
    return path


def write_dancer(folder, task="fps = 50", motion="dance.csv", terms=TERMS):
    """Returns its TOML file. A clip that is already there is kept."""
    if not (folder / motion).exists():
        np.savetxt(folder / motion, rows(), delimiter=",")
    policy = f'policy = "{write_follower(folder / "follower.onnx").name}"' if terms == TERMS else ""
    (folder / "dancer.toml").write_text(
        f'version = 1\nmodel = {str(MODEL)!r}\n{policy}\ncontrol_dt = 0.02\nkeyframe = "home"\n'
        f"[action]\nscale = {SCALE}\nkp = {KP}\nkd = {KD}\n[observation]\nterms = {terms}\n"
        f'[task]\nkind = "tracking"\nmotion = "{motion}"\n{task}\n'
    )
    return folder / "dancer.toml"


@cache
def dancer():
    folder = tempfile.TemporaryDirectory()
    robot = robots.load(write_dancer(Path(folder.name)))
    robot.folder = folder  # which lasts as long as the robot does
    return robot
