"""Shoves: their size, their times and the body that takes them."""

import gymnasium as gym
import numpy as np
import pytest

from robust_gym import Perturb, get_params, set_params, usual_ranges
from tests.perturbations.models import Model
from tests.perturbations.test_mujoco import newest_mujoco

SPACE = """<mujoco><option timestep=".001"/><worldbody>
<body name="crate" gravcomp="1"><freejoint/>
  <geom size="1" mass="90" contype="0" conaffinity="0"/></body>
<body name="robot" gravcomp="1">{joints}<geom size=".1" mass="2"/><site name="s"/></body>
</worldbody><actuator><motor site="s" gear="1 0 0 0 0 0"/></actuator></mujoco>"""
FREE, PLANAR = (
    "<freejoint/>",
    '<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>',
)


def accelerations(env, steps):
    """Of the robot, at each step of 10 ms."""
    env.reset(seed=0)
    speeds = []
    for _ in range(steps):
        env.step([0])
        speeds.append(env.unwrapped.data.qvel[6:9].copy())
    assert not env.unwrapped.data.qvel[:6].any()
    return np.diff(speeds, axis=0) / 0.01


@pytest.mark.parametrize(("joints", "level"), [(FREE, 2), (PLANAR, 1)])
def test_push_has_its_size_length_rate_and_directions(joints, level):
    felt = accelerations(Perturb(Model(SPACE.format(joints=joints)), push=0.3), 10_000)
    sizes = np.linalg.norm(felt, axis=1)
    shoved = felt[sizes > 1e-6]
    assert sizes[sizes > 1e-6] == pytest.approx(0.3 * 9.81)
    assert abs(shoved[:, level:]).max() < 1e-9
    assert (shoved[:, :level].min(axis=0) < -2).all()
    assert (shoved[:, :level].max(axis=0) > 2).all()
    shoves = (np.diff((sizes > 1e-6).astype(int)) == 1).sum()
    assert 35 <= shoves <= 65
    assert len(shoved) / shoves == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("inside", [False, True])
def test_push_adds_to_a_force_that_the_user_applies(inside):
    class Windy(Model):
        def reset(self, **kwargs):
            result = super().reset(**kwargs)
            self.data.xfrc_applied[2, 2] = 4
            return result

        def step(self, action):
            if inside:
                self.data.xfrc_applied[2] = 0, 0, 4, 0, 0, 0
            return super().step(action)

    env = Perturb(Windy(SPACE.format(joints=FREE)), push=0.3)
    felt = accelerations(env, 2000)
    assert felt[:, 2] == pytest.approx(2)
    assert np.linalg.norm(felt[:, :2], axis=1).max() == pytest.approx(0.3 * 9.81)
    assert env.unwrapped.data.xfrc_applied[2].tolist() == [0, 0, 4, 0, 0, 0]


def speeds(env, steps=201, seed=0):
    """Of the crate and of the robot, in m/s, after a little over one period."""
    env.reset(seed=seed)
    for _ in range(steps):
        env.step(np.zeros(env.action_space.shape))
    qvel = env.unwrapped.data.qvel
    return np.linalg.norm(qvel[:3]), np.linalg.norm(qvel[6:9])


@pytest.mark.parametrize(("timestep", "steps"), [(".005", 41), (".03", 7), (".15", 2)])
def test_every_episode_that_outlasts_the_period_is_pushed(timestep, steps):
    env = Perturb(Model(SPACE.format(joints=FREE).replace(".001", timestep)), push=0.3)
    felt = np.array([speeds(env, steps, seed)[1] for seed in range(40)])
    assert felt.min() > 0
    assert np.isclose(felt, 0.3 * 9.81 * 0.1).mean() > 0.3  # one whole shove, however long a step


@pytest.mark.parametrize("name", ["Ant-v5", "Humanoid-v5"])
def test_a_push_in_mid_air_is_no_contact_force(name):
    env = Perturb(gym.make(name, terminate_when_unhealthy=False), push=0.5)
    env.reset(seed=1)
    robot, drift = env.unwrapped, 0
    while robot.data.time < 2:
        robot.set_state(robot.init_qpos + 5 * np.eye(robot.model.nq)[2], robot.init_qvel)
        info = env.step(np.zeros(env.action_space.shape))[4]
        drift = max(drift, np.linalg.norm(robot.data.qvel[:2]))
        assert (info["reward_contact"], robot.data.cfrc_ext.any()) == (0, False)
    assert drift > 0.05


@newest_mujoco
def test_a_delayed_actuator_still_tells_the_robot_from_a_crate():
    xml = SPACE.format(joints=FREE).replace("<motor", '<motor nsample="8" delay=".005"')
    crate, robot = speeds(Perturb(Model(xml), push=0.3))
    assert (crate, robot > 0.1) == (0, True)


def test_a_named_body_takes_the_push_and_adds_to_the_whole():
    xml = SPACE.format(joints=FREE)
    _, whole = speeds(Perturb(Model(xml), push=0.3))
    assert speeds(Perturb(Model(xml), **{"push:crate": 0.3})) == pytest.approx((whole, 0))
    both = Perturb(Model(xml), push=0.3, **{"push:robot": 0.3, "push:crate": 0.15})
    assert speeds(both) == pytest.approx((whole / 2, 2 * whole))
    with pytest.raises(ValueError, match="push:world would do nothing"):
        set_params(both, {"push:world": 0.1})


def test_with_no_actuator_to_tell_the_robot_it_must_be_named():
    env = Perturb(Model(SPACE.format(joints=FREE).partition("<actuator>")[0] + "</mujoco>"))
    assert "push" not in usual_ranges(env)
    with pytest.raises(ValueError, match="push:BODY"):
        set_params(env, push=0.3)
    set_params(env, {"push:robot": 0.3})
    crate, robot = speeds(env)
    assert (crate, robot > 0.1) == (0, True)


def test_a_fixed_arm_beside_a_crate_has_no_push():
    xml = SPACE.format(joints='<joint axis="0 1 0"/>')
    assert "push" not in get_params(Perturb(Model(xml)))


@pytest.mark.parametrize("both", [False, True])
def test_a_step_that_clears_the_applied_forces(both):
    class Clears(Model):
        def step(self, action):
            self.data.qfrc_applied[:] = 0
            if both:
                self.data.xfrc_applied[:] = 0
            return super().step(action)

    env = Perturb(Clears(SPACE.format(joints=FREE)), push=0.3)
    if both:
        with pytest.raises(ValueError, match="push cannot act"):
            speeds(env)
    else:
        assert speeds(env)[1] > 0.1
