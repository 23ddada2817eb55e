import gymnasium as gym
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents import RFLTV, OptimisticRFLTV
from robust_agents.deep.rfltv.stakes import Stakes
from tests.deep.test_rfltv import QUICK, make, weights
from tests.helpers import CARTPOLE, FIXTURES, echo

SEEN = {"learning_starts": 80}  # by when a random policy has dropped the pole


@pytest.mark.parametrize(
    ("steps", "endings", "gamma", "expected"),
    [
        pytest.param([1], [1], 0.99, True, id="paid for lasting"),
        pytest.param([1], [1], 1, True, id="undiscounted"),
        pytest.param([0], [-1], 0.99, True, id="fined for failing"),
        pytest.param([-1], [-200], 0.99, True, id="failing costs more than all the steps"),
        pytest.param([0.95, 1], [0], 0.99, True, id="a small bonus"),
        pytest.param([0.85, 1], [0], 0.99, False, id="a large bonus"),
        pytest.param([-1], [-50], 0.99, False, id="failing is a way out"),
        pytest.param([-1], [0], 0.99, False, id="a race"),
        pytest.param([0], [-1, 1], 0.99, False, id="a goal among pits"),
        pytest.param([0, 1], [-1], 0.99, False, id="prizes on the way"),
        pytest.param([0], [0], 0.99, False, id="no reward yet"),
        pytest.param([1], [], 0.99, False, id="no ending yet"),
        pytest.param([], [-1], 0.99, False, id="a bandit"),
    ],
)
def test_which_tasks_ask_only_for_lasting(steps, endings, gamma, expected):
    stakes = Stakes()
    for rewards, terminated in (steps, False), (endings, True):
        for reward in rewards:
            stakes = stakes.after(reward, terminated)
    assert stakes.only_lasting_counts(gamma) is expected


REWARDS = st.integers(-3, 3)


@given(REWARDS, REWARDS, st.lists(st.tuples(REWARDS, st.booleans())))
def test_the_radius_never_comes_back_and_ignores_the_rewards_scale(step, ending, later):
    plain, scaled, answers = Stakes(), Stakes(), []
    for reward, terminated in (step, False), (ending, True), *later:
        plain, scaled = plain.after(reward, terminated), scaled.after(64 * reward, terminated)
        answers.append(plain.only_lasting_counts(0.9))
        assert scaled.only_lasting_counts(0.9) == answers[-1]
    assert answers[1:] == sorted(answers[1:], reverse=True)


@pytest.mark.parametrize(
    ("env", "radius", "other"),
    [(CARTPOLE, 0.15, 0), ("Acrobot-v1", 0, 0.15), ("RobustLunarLander-v0", 0, 0.15)],
)
def test_the_default_trains_exactly_as_the_radius_that_it_chooses(env, radius, other):
    auto = make(env, **SEEN).learn(200)
    assert auto.radius == "auto"
    assert auto.current_radius == auto.logger.name_to_value["train/radius"] == radius
    same, different = (make(env, radius=each, **SEEN).learn(200) for each in (radius, other))
    assert th.equal(weights(auto.policy), weights(same.policy))
    assert not th.equal(weights(auto.policy), weights(different.policy))


@pytest.mark.parametrize("agent", [RFLTV, OptimisticRFLTV])
def test_a_prize_ends_the_caution_and_a_zip_remembers_it(agent, tmp_path):
    def reloaded(model):
        model.save(tmp_path / "model")
        return agent.load(tmp_path / "model", gym.make(CARTPOLE))

    model = reloaded(agent("MlpPolicy", CARTPOLE, **QUICK | SEEN))
    assert model.current_radius == 0
    model = reloaded(model.learn(80))
    assert model.current_radius == 0.15
    model.set_env(gym.wrappers.TransformReward(gym.make(CARTPOLE), lambda reward: 5 * reward))
    assert reloaded(model.learn(5)).learn(80).current_radius == 0


def test_a_time_limit_is_no_failure():
    assert make(echo(), **SEEN).learn(80).current_radius == 0


def test_it_reads_the_envs_own_rewards_in_every_env():
    model = make(VecNormalize(make_vec_env(CARTPOLE, 3)), learning_starts=240).learn(240)
    assert model.current_radius == 0.15


@pytest.mark.parametrize(("limit", "radius"), [(500, 0.15), (3, 0)])
def test_preloaded_steps_count(limit, radius):
    model = make()
    source = make(gym.make(CARTPOLE, max_episode_steps=limit), **SEEN).learn(80)
    model.replay_buffer = source.replay_buffer
    assert model.learn(1).current_radius == radius


def test_a_backup_that_was_asked_for_is_never_switched_off():
    assert make(echo(), backup="fail_state").learn(30).current_radius == 0.15


def test_old_zips_keep_their_fixed_radius_and_a_new_one_its_choice():
    for version in 1, 2:
        model = RFLTV.load(FIXTURES / f"models-{version}" / "RFLTV")
        assert model.current_radius == model.radius > 0
    model = RFLTV.load(FIXTURES / "models-3" / "RFLTV")
    assert (model.radius, model.current_radius) == ("auto", 0.15)


def test_a_misspelt_radius_is_refused():
    with pytest.raises(ValueError, match=r"radius must be .*'Auto'.*can also be 'auto'"):
        make(radius="Auto")
