"""How high a stair a public Go2 policy takes with its height scan, and with that held flat."""

import argparse
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.special import expit

import robust_gym
from benchmarks.wiring import edited
from robust_gym import robots
from robust_gym.evaluation.requirements import met_in, parse

RISES_M, EPISODES = [0, 0.03, 0.06, 0.09, 0.12, 0.15], 20
AHEAD = {"command_x": 0.5, "command_y": 0, "command_yaw": 0}
AS_TRAINED = {"joint_damping": 0.5}  # its code replaces the model's


class Weights(pickle.Unpickler):
    """Brax's checkpoint, as plain arrays. Nothing that the file names is imported."""

    def find_class(self, module, name):
        def jax_array(make, arguments, state, _):
            array = make(*arguments)
            array.__setstate__(state)
            return array

        arrays = {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray}
        known = {**arrays, "dtype": np.dtype, "_reconstruct_array": jax_array}
        return known.get(name) or type(name, (SimpleNamespace,), {})


def read_policy(path):
    with path.open("rb") as file:
        statistics, networks = Weights(file).load()
    *hidden, last = networks.policy["params"].values()

    def policy(observation):
        values = (observation - statistics.mean["state"]) / statistics.std["state"]
        for layer in hidden:
            values = values @ layer["kernel"] + layer["bias"]
            values *= expit(values)
        return np.tanh(values @ last["kernel"] + last["bias"])[:12]

    return policy


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.public.height_scan", description=__doc__)
    parser.add_argument("checkouts", type=Path)
    root = parser.parse_args().checkouts / "phase_guided_terrain_traversal"
    policy = read_policy(root / "policy_folder" / "policy177")
    wiring = Path(__file__).with_name("phase_guided.toml")
    seeing = robots.load(wiring, model=root / "go2" / "xmls" / "scene_mjx_feetonly.xml")
    flat = edited(seeing.description, observation={"scale": {"height_scan": 0}})
    print("Episodes that pass, of", EPISODES, "at each of", RISES_M, "m")
    for name, robot in {"its scan": seeing, "held flat": seeing.with_description(flat)}.items():
        worlds = [AHEAD | AS_TRAINED | {"stairs_m": rise} for rise in RISES_M]
        report = robust_gym.sweep(policy, robot, worlds=worlds, episodes=EPISODES, progress=False)
        passed = met_in(report.episodes, parse(report.settings["require"])).all(axis=1)
        print(name, passed.groupby(report.episodes["stairs_m"]).sum().tolist())


if __name__ == "__main__":
    main()
