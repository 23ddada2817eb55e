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
    "xiaweijiexox/RIEKF_unitree_go2": "c61c02e2184007dd4197a23f529a1fa46337a2c9",
    "DevMarkusLejon/RLonSpot": "43fcf222e74d2367297f7648337b8521de93cd4c",
    "NtagkasAlex/phase_guided_terrain_traversal": "0dc689f551865ec34ef4be0c281bc486657f605e",
}
_PLAYGROUND = "mujoco_playground/mujoco_playground"
_G1 = "unitree_mujoco/unitree_robots/g1/g1_29dof.xml"


class Entry(NamedTuple):
    """Paths start from the folder of checkouts. Where one is None, the config names that file.

    Attributes:
        renamed: Text in the model, and what it was in training. A copy with that lies beside it.
    """

    robot: str
    source: str
    config: str | Path
    model: str | None = None
    policy: str | None = None
    renamed: tuple[str, str] | None = None

    def load(self, checkouts: Path) -> robots.Robot:
        model, policy = (file and checkouts / file for file in (self.model, self.policy))
        if self.renamed:
            text, model = model.read_text(), model.with_stem(f"{model.stem}_as_trained")
            model.write_text(text.replace(*self.renamed))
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


def rl_sar(robot, name, trainer, model=None):
    config = f"rl_sar/policy/{name}/{trainer}/config.yaml"
    model = f"rl_sar_zoo/{name}_description/{model or f'mjcf/{name}.xml'}"
    return Entry(robot, f"rl_sar ({trainer.partition('/')[0]})", config, model)


def dance(name):
    run = f"RIEKF_unitree_go2/deploy/robots/g1_29dof/config/policy/mimic/{name}"
    return Entry(f"G1, dancing `{name}`", "unitree_rl_lab", run, _G1)


CATALOGUE = {
    "playground-go1": playground("Go1", "go1", "go1"),
    "rl_sar-go2-robot_lab": rl_sar("Go2", "go2", "robot_lab"),
    "rl_sar-go2-himloco": rl_sar("Go2", "go2", "himloco"),
    "rl_sar-b2": rl_sar("B2", "b2", "robot_lab"),
    "rl_sar-lite3": rl_sar("Lite3", "lite3", "himloco", "urdf/lite3.urdf"),
    "rl_sar-go2w": rl_sar("Go2-W, on wheels", "go2w", "robot_lab"),
    "isaac_lab-spot": Entry(
        "Spot, with its arm",
        "RLonSpot (Isaac Lab)",
        "RLonSpot/trained_policies/warmstart_locomotion_policy_2026-05-07_15-40-12",
        "RLonSpot/isaaclab_data/spot_with_arm/spot_with_arm.urdf",
        renamed=('joint name="arm_', 'joint name="arm0_'),
    ),
    "playground-g1": playground("G1", "g1", "g1"),
    "rl_gym-g1": rl_gym("G1, legs only", "g1"),
    "rl_lab-g1": unitree_deploy("unitree_rl_lab"),
    "rl_mjlab-g1": unitree_deploy("unitree_rl_mjlab"),
    "rl_sar-g1": rl_sar("G1", "g1", "robomimic/locomotion", "mjcf/g1_29dof.xml"),
    "rl_sar-gr1t1": rl_sar("GR1T1, legs only", "gr1t1", "legged_gym", "urdf/GR1T1_lower_limb.urdf"),
    "rl_gym-h1": rl_gym("H1, legs only", "h1"),
    "rl_gym-h1_2": rl_gym("H1-2, legs only", "h1_2"),
    "playground-t1": playground("Booster T1", "t1", "t1"),
    "playground-berkeley": playground("Berkeley Humanoid", "berkeley_humanoid", "bh"),
    "dance_102": dance("dance_102"),
    "gangnam_style": dance("gangnam_style"),
}
