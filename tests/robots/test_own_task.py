"""A task in one file outside the library, on a fixed base."""

from pathlib import Path

import numpy as np
import pytest
import torch

import robust_agents
import robust_gym
from examples import own_task
from robust_gym import robots
from tests.robots.biped import build, xml

HEAVY = {"mass_scale": (1, 3)}
MINE = """
from robust_gym import robots

class Idle(robots.Task):
    columns = ("angle",)
    requirements = {}

    def measures(self, step):
        return {{"angle": step.motion.angles[:, 0]}}

    def reward(self, step):
        return step.motion.upright
"""


@pytest.fixture
def arm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return own_task.load_arm()


def export_blind_aim(path):
    """A network that is right for the nominal arm, and gives its encoder no weight."""
    network = torch.nn.Linear(3, 1)
    network.weight.data, network.bias.data = torch.tensor([[5.1, 0, 0]]), torch.tensor([0.19])
    torch.onnx.export(network, (torch.zeros(1, 3),), path, dynamo=False)
    return path


def test_it_has_its_own_columns_and_parameters_and_none_of_a_floor(arm):
    assert {"command_height", "kp_scale"} <= arm.parameters.knobs.keys()
    assert not {"slope_deg", "friction", "payload_kg", "imu_roll_deg"} & arm.parameters.knobs.keys()
    worlds = [{"command_height": 0.0}, {"command_height": 0.0, "mass_scale": 3}]
    rows = robust_gym.sweep(lambda _: [0.0], arm, worlds=worlds, episodes=1).episodes
    sag_m = [0.4 * np.sin(mass * 9.81 * 0.2 / 10) for mass in (0.5, 1.5)]
    assert rows["error_m"].tolist() == pytest.approx(sag_m, rel=0.05)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_it_is_audited_and_repaired(arm):
    blind = export_blind_aim("blind.onnx")
    found = robust_gym.audit(blind, arm, HEAVY, episodes=600, progress=False)
    assert found.verdict == "fail"
    assert "error_m &lt;= 0.03" in Path("audit.html").read_text()
    repaired = robust_agents.repair(blind, arm, HEAVY, total_timesteps=150_000, progress=False)
    change = repaired.comparison
    assert change.verdict == "better"
    assert repaired.path.exists()


def test_a_free_base_is_held_still_for_it(tmp_path):
    (tmp_path / "mine.py").write_text(MINE.format('("angle <= 1",)'))
    keyed = xml(more='<keyframe><key name="up" qpos="0 0 0.3 1 0 0 0 0.1 0.2 0.3 0.4"/></keyframe>')
    robot = build(tmp_path, keyed, task={"kind": "mine:Idle"}, modules=tmp_path, keyframe="up")
    assert robot.compiled.start.tolist() == [0.1, 0.2, 0.3, 0.4]
    assert robots.check(robot, lambda _: np.zeros(4)).ok


@pytest.mark.parametrize(
    ("kind", "requirements", "message"),
    [
        ("mine:Idle", "()", "no requirements"),
        ("mine:Idle", '("angel <= 1",)', "Did you mean 'angle'"),
        ("mine:robots", "()", "must be a subclass"),
        ("mine:Absent", "()", "Cannot import"),
        ("walk", "()", "velocity, tracking, reach, module:Class"),
    ],
)
def test_bad_input(kind, requirements, message, tmp_path):
    (tmp_path / "mine.py").write_text(MINE.format(requirements))
    with pytest.raises(ValueError, match=message):
        build(tmp_path, task={"kind": kind}, modules=tmp_path)
