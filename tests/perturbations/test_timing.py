"""Shifts within an episode."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym import DomainRandomization, Param, Perturb, get_params, set_params, set_params_now
from tests.helpers import CARTPOLE, Echo, set_drag

LIVE = {"drag": Param(set_drag, 1.0, live=True)}


def drags(env, steps):
    env.reset(seed=0)
    return [env.step(0)[4]["drag"] for _ in range(steps)]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("onset", "ramp", "expected"),
    [(2, 0, [1, 1, 5, 5, 5, 5]), (1, 4, [1, 2, 3, 4, 5, 5]), (0, 2, [3, 5, 5, 5, 5, 5])],
)
def test_onset_and_ramp_worked(onset, ramp, expected, nested):
    timed = {"onset": onset, "ramp": ramp}
    env = (
        Perturb(Perturb(Echo(), **timed), LIVE, drag=5)
        if nested
        else Perturb(Echo(), LIVE, drag=5, **timed)
    )
    assert drags(env, 6) == drags(env, 6) == expected


def test_whole_numbers_round_down():
    env = Perturb(Echo(), {"drag": Param(set_drag, 4, integer=True, live=True)}, drag=2, ramp=4)
    assert drags(env, 5) == [3, 3, 2, 2, 2]
    env = Perturb(Echo(), action_delay=2, onset=3, ramp=4)
    env.reset()
    assert [env.step(t)[4]["action"] for t in range(8)] == [0, 1, 2, 3, 3, 4, 4, 5]


def test_a_gain_ramps_from_1_and_noise_by_dimension_from_0():
    env = Perturb(Echo(), obs_gain=3, ramp=4, obs_noise=[0, 8])
    env.reset(seed=0)
    seen = np.array([env.step(0)[0] for _ in range(4)])
    assert seen[:, 0].tolist() == [1.5, 4, 7.5, 12]
    assert (seen[:, 1] != seen[:, 0]).all()


@given(st.integers(0, 30), st.integers(1, 30))
def test_a_delay_that_begins_late_remembers_what_came_before(onset, delay):
    env = Perturb(Echo(), action_delay=delay, obs_delay=delay, onset=onset)
    env.reset()
    for t in range(onset + 3):
        observation, *_, info = env.step(t)
        late = delay * (t >= onset)
        assert (info["action"], observation[0]) == (max(t - late, 0), max(t + 1 - late, 0))


def test_set_params_now_acts_on_the_next_step_and_lasts():
    env = Perturb(Echo(), LIVE, onset=50)
    drags(env, 3)
    set_params(env, obs_bias=100)  # which still waits for a reset
    set_params_now(env, {"obs_drop:0": 1}, drag=7, action_delay=2)
    observation, *_, info = env.step(9)
    assert (observation.tolist(), info) == ([3, 4], {"action": 0, "drag": 7})
    set_params(env, onset=0)
    assert drags(env, 1) == [7]


def test_set_params_now_stops_the_draws():
    env = DomainRandomization(gym.make(CARTPOLE), {"force_scale": (2, 3)})
    env.reset(seed=0)
    set_params_now(env, force_scale=0.5)
    assert env.unwrapped.force_mag == 5
    assert (env.reset()[1]["params"], env.unwrapped.force_mag) == ({}, 5)


def state_of(env):
    if hasattr(env, "data"):
        return [*env.data.qpos, *env.data.qvel, *env.data.qacc_warmstart, env.data.time]
    if hasattr(env, "lander"):
        return [[*b.position, b.angle, *b.linearVelocity] for b in (env.lander, *env.legs)]
    return list(env.state)


@pytest.mark.parametrize(
    "name", ["CartPole", "Acrobot", "Pendulum", "LunarLander", "Hopper", "Ant"]
)
def test_changing_physics_never_moves_the_state(name):
    env = gym.make(f"Robust{name}-v0")
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(5):
        env.step(env.action_space.sample())
    before = state_of(env.unwrapped)
    set_params_now(env, {name: 2 for name in get_params(env) if name.endswith("_scale")})
    assert np.array(state_of(env.unwrapped)) == pytest.approx(
        np.array(before), rel=1e-6 * ("Lunar" in name), abs=0
    )


def test_the_landers_mass_and_gravity_change_by_the_right_amount_in_flight():
    env = gym.make("RobustLunarLander-v0", mass_scale=2, gravity_scale=0.5, ramp=3).unwrapped
    env.reset(seed=0)
    mass = env.lander.mass
    for _ in range(5):
        env.step(0)
    assert (env.lander.mass, env.world.gravity[1]) == pytest.approx((2 * mass, -5))


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: gym.make("RobustChain-v0"), "radius"),
        (lambda: Perturb(Echo(), {"drag": Param(set_drag, 1.0)}), "drag"),
        (lambda: Perturb(gym.make(CARTPOLE), {"drag": Param(set_drag, 1.0)}), "drag"),
    ],
)
def test_what_cannot_change_in_mid_episode_refuses_by_name(make, name):
    env = make()
    before = get_params(env)
    for means in "onset", "ramp":
        with pytest.raises(ValueError, match=f"{name} cannot change in mid-episode.*{means}"):
            set_params(env, {name: 0.5, means: 3})
    with pytest.raises(ValueError, match=f"{name} cannot change.*set_params_now"):
        set_params_now(env, {name: 0.5}, action_noise=0.1)
    assert get_params(env) == before
    set_params(env, onset=3)  # fine, while it stays nominal
    with pytest.raises(ValueError, match=f"{name} cannot change"):
        set_params(env, {name: 0.5})


@pytest.mark.parametrize("part", [{}, {"mass_scale:foot": 2.0}])
def test_each_step_of_a_ramp_is_that_shift_made_at_once_and_keeps_an_edit(part):
    scales = {"mass_scale": 3.0, "force_scale": 0.5, "damping_scale": 3.0, "friction_scale": 2.0}
    ramped, direct = (
        gym.make("RobustHopper-v0", ramp=8, **scales, **part),
        gym.make("RobustHopper-v0"),
    )
    for env in ramped, direct:
        env.reset(seed=0)
    for step in range(1, 9):
        now = {name: 1 + (end - 1) * step / 8 for name, end in (scales | part).items()}
        if step == 4:
            for env in ramped, direct:
                env.unwrapped.model.dof_damping[4] = 7
        set_params_now(direct, now)
        first, second = (env.step(np.full(3, 0.2))[0] for env in (ramped, direct))
        assert np.array_equal(first, second)
    assert ramped.unwrapped.model.dof_damping[3:].tolist() == [3, 21, 3]
