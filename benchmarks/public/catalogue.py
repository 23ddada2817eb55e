"""The public policies, and where each one's files lie in its makers' repositories."""

from pathlib import Path
from typing import NamedTuple

from robust_gym import robots

# Each repository on GitHub, and the commit that was audited.
COMMITS = {
    "google-deepmind/mujoco_playground": "d5e6b47531328468da1eec33b8b304a00bb0873c",
    "unitreerobotics/unitree_rl_gym": "276801e46c5d433564f24658bac64f254b7d2d4b",
    "unitreerobotics/unitree_rl_lab": "e72a072c4db68b79a816b3b89bf3b6a0525d113e",
    "unitreerobotics/unitree_rl_mjlab": "5b7e39658e33ec63b9283688ef23b38434c9d5c5",
    "unitreerobotics/unitree_mujoco": "c598f103acb87a5fd3de7c9037f4dab6aa7f232b",
    "fan-ziqi/rl_sar": "e384912fb4b24cb09bfe190686b113b7348019c9",
    "fan-ziqi/rl_sar_zoo": "2b977198bf4cf9801503f2ab89e3e1148967c318",
}
_PLAYGROUND = "mujoco_playground/mujoco_playground"
_G1 = "unitree_mujoco/unitree_robots/g1/g1_29dof.xml"


class Entry(NamedTuple):
    """Paths start from the folder of checkouts. Where one is None, the config names that file."""

    robot: str
    source: str
    config: str | Path
    model: str | None = None
    policy: str | None = None

    def load(self, checkouts: Path) -> robots.Robot:
        model, policy = (file and checkouts / file for file in (self.model, self.policy))
        return robots.load(checkouts / self.config, model=model, policy=policy)


def playground(robot, folder, policy):
    """Playground wires its policies in code, so a TOML file of ours says the same."""
    return Entry(
        robot,
        "MuJoCo Playground",
        Path(__file__).resolve().parent / "playground" / f"{folder}.toml",
        f"{_PLAYGROUND}/_src/locomotion/{folder}/xmls/scene_mjx_feetonly_flat_terrain.xml",
        f"{_PLAYGROUND}/experimental/sim2sim/onnx/{policy}_policy.onnx",
    )


def rl_gym(robot, name):
    config = f"unitree_rl_gym/deploy/deploy_mujoco/configs/{name}.yaml"
    return Entry(robot, "unitree_rl_gym", config)


def unitree_deploy(source):
    config = f"{source}/deploy/robots/g1/config/policy/velocity/v0/params/deploy.yaml"
    return Entry("G1", source, config, _G1)


def rl_sar(robot, name, trainer):
    config = f"rl_sar/policy/{name}/{trainer}/config.yaml"
    model = f"rl_sar_zoo/{name}_description/mjcf/{name}.xml"
    return Entry(robot, f"rl_sar ({trainer})", config, model)


CATALOGUE = {
    "playground-go1": playground("Go1", "go1", "go1"),
    "rl_sar-go2-robot_lab": rl_sar("Go2", "go2", "robot_lab"),
    "rl_sar-go2-himloco": rl_sar("Go2", "go2", "himloco"),
    "rl_sar-b2": rl_sar("B2", "b2", "robot_lab"),
    "playground-g1": playground("G1", "g1", "g1"),
    "rl_gym-g1": rl_gym("G1, legs only", "g1"),
    "rl_lab-g1": unitree_deploy("unitree_rl_lab"),
    "rl_mjlab-g1": unitree_deploy("unitree_rl_mjlab"),
    "rl_gym-h1": rl_gym("H1, legs only", "h1"),
    "rl_gym-h1_2": rl_gym("H1-2, legs only", "h1_2"),
    "playground-t1": playground("Booster T1", "t1", "t1"),
    "playground-berkeley": playground("Berkeley Humanoid", "berkeley_humanoid", "bh"),
}
