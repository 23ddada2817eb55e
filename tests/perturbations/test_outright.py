"""`mass_kg` and `friction` do what editing the model by hand does."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.worst_worlds import TASKS, edit
from robust_gym import get_params, set_params, usual_ranges
from robust_gym.perturbations.ranges import nominal_values
from tests.helpers import trajectory

HOPPER = "RobustHopper-v0"


def model_with(params, env=None):
    env = env or gym.make(HOPPER)
    set_params(env, params)
    env.reset(seed=0)
    return env.unwrapped.model


def seen(env):
    return [(step[0].tolist(), step[1]) for step in trajectory(env, steps=60)[1:]]


@pytest.mark.parametrize("task", TASKS)
def test_they_match_a_plain_env_that_was_edited_by_hand(task):
    ours, plain = gym.make(f"Robust{task}-v0"), gym.make(f"{task}-v5")
    before = seen(ours)
    for end in 0, 1:
        world = {name: ends[end] for name, ends in TASKS[task].ranges.items()}
        set_params(ours, world)
        for name, value in world.items():
            edit(plain.unwrapped.model, name, value)
        assert seen(ours) == seen(plain) != before
    set_params(ours, nominal_values(gym.make(f"Robust{task}-v0"), world))
    assert seen(ours) == before


def test_the_whole_mass_is_a_total_and_a_scale_multiplies_what_was_set():
    nominal = model_with({})
    assert get_params(gym.make(HOPPER))["mass_kg"] == nominal.body_mass.sum()
    assert model_with({"mass_kg": 10}).body_mass.sum() == pytest.approx(10)
    both = model_with({"mass_kg:torso": 1, "mass_scale": 2})
    assert both.body("torso").mass == 2
    np.testing.assert_array_equal(both.body_inertia, 2 * nominal.body_inertia)


def test_what_mujoco_derives_follows_the_scale_alone_in_any_order():
    env = gym.make(HOPPER)
    for scale in 1, 2, 1:
        found = model_with({"mass_kg:torso": 1, "mass_scale": scale}, env)
        expected = model_with({"mass_scale": scale})
        np.testing.assert_array_equal(found.dof_invweight0, expected.dof_invweight0)


def test_a_geoms_friction_holds_against_the_whole_even_at_its_own_value():
    model = model_with({"friction": 3, "friction:floor": 1, "friction_scale": 0.5})
    assert model.geom_friction[:, 0].tolist() == [0.5, 1.5, 1.5, 1.5, 1.5]


def test_a_ramp_starts_from_the_parts_own_value():
    env = gym.make(HOPPER)
    model = model_with({"friction:foot_geom": 4, "ramp": 4}, env)
    env.step(np.zeros(3))
    assert model.geom("foot_geom").friction[0] == 2.5


def test_they_have_no_usual_range_and_refuse_what_would_do_nothing():
    assert not {"mass_kg", "friction"} & usual_ranges(HOPPER).keys()
    with pytest.raises(ValueError, match="mass_kg:world would do nothing"):
        model_with({"mass_kg:world": 1})
    with pytest.raises(ValueError, match="mass_kg:torso"):
        model_with({"mass_kg:torso": 0})
