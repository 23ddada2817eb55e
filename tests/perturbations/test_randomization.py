import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from robust_gym import DomainRandomization, History, Perturb, get_params, usual_ranges
from tests.helpers import CARTPOLE, FIXTURES, Echo, echo, trajectory


def draws(env, count):
    return pd.DataFrame([env.reset(seed=0 if i == 0 else None)[1]["params"] for i in range(count)])


def test_draws_are_reported_at_the_reset_and_the_last_step():
    env = DomainRandomization(
        echo(3), {"obs_bias:*": (1, 2), "obs_bias:1": (5, 6), "obs_delay": (0, 9)}
    )
    observation, info = env.reset(seed=0)
    drawn = info["params"]
    assert observation.tolist() == pytest.approx([drawn["obs_bias:0"], drawn["obs_bias:1"]])
    assert drawn["obs_bias:0"] < 2 < 5 < drawn["obs_bias:1"]
    assert drawn.items() <= get_params(env).items()
    assert [env.step(0)[4].get("params") for _ in range(3)] == [None, None, drawn]


def test_seeded_draws_are_as_they_were_released():
    env = DomainRandomization(gym.make(CARTPOLE), {"length_scale": (0.5, 2), "obs_delay": (0, 9)})
    assert list(env.reset(seed=3)[1]["params"].values()) == pytest.approx([0.91813759, 4])


def test_chance_starts_from_the_env_as_it_was_made():
    ranges = {"length_scale": (2, 3), "force_scale": (2, 3)}
    env = DomainRandomization(gym.make(CARTPOLE, length_scale=1.5), ranges, chance=0.25)
    found = draws(env, 1500)
    moved = found != [1.5, 1]
    assert moved.mean().tolist() == pytest.approx([0.25, 0.25], abs=0.03)
    assert moved.all(axis=1).mean() == pytest.approx(0.0625, abs=0.02)
    assert found[moved].min().min() >= 2


def test_log_draws_scales_alone_evenly_in_logs():
    ranges = {"length_scale": (0.25, 4), "obs_noise": (0.25, 4), "force_scale": (0, 4)}
    found = draws(DomainRandomization(gym.make(CARTPOLE), ranges, log=True), 1500)
    assert found.median().tolist() == pytest.approx([1, 2.125, 2], abs=0.15)


def test_after_keeps_the_first_steps_nominal():
    env = DomainRandomization(echo(4), {"obs_bias": (1, 2)}, after=6)
    assert [trajectory(env)[0][0] > 0 for _ in range(4)] == [False, False, True, True]


def test_the_default_ranges_are_the_usual_ones_and_survive_json():
    env = DomainRandomization(gym.make(CARTPOLE), chance=0.5, log=True, after=2)
    assert env.ranges == usual_ranges(CARTPOLE)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert (rebuilt.ranges, rebuilt.chance, rebuilt.log, rebuilt.after) == (
        env.ranges,
        0.5,
        True,
        2,
    )
    assert list(DomainRandomization(gym.make(CARTPOLE), ["*_delay"]).ranges) == [
        "action_delay",
        "obs_delay",
    ]


def test_a_spec_that_the_first_release_saved_opens():
    spec = EnvSpec.from_json((FIXTURES / "spec-1" / "randomized.json").read_text())
    assert gym.make(spec).ranges == {"length_scale": (0.5, 2)}


@pytest.mark.parametrize("bad", [{"chance": 2}, {"after": -1}, {"after": 0.5}])
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        DomainRandomization(gym.make(CARTPOLE), {"force_scale": (1, 2)}, **bad)


def test_history_holds_what_the_robot_sent_and_saw():
    env = History(Perturb(Echo(action_space=spaces.Box(-9, 9)), obs_gain=2, action_gain=0), steps=2)
    for _ in range(2):
        assert env.reset()[0].tolist() == [0] * 8
        seen = [env.step(np.float32([action]))[0].tolist() for action in (5, 6, 7)]
        assert seen == [
            [2, 2, 5, 2, 2, 0, 0, 0],
            [4, 4, 6, 2, 2, 5, 2, 2],
            [6, 6, 7, 2, 2, 6, 2, 2],
        ]
    assert np.float32(seen[-1]) in env.observation_space


def test_history_makes_a_discrete_action_one_hot_and_needs_a_flat_box():
    env = History(Echo(action_space=spaces.Discrete(3)), steps=1)
    env.reset()
    assert env.step(2)[0].tolist() == [1, 1, 0, 0, 1, 1, 1]
    with pytest.raises(ValueError, match="FlattenObservation"):
        History(Echo(spaces.Discrete(3)))
    with pytest.raises(ValueError, match="steps must be"):
        History(Echo(), steps=0)
