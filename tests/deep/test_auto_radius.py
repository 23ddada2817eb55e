import gymnasium as gym
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents import RFLTV, OptimisticRFLTV
from robust_agents.deep.rfltv import kernels
from robust_agents.deep.rfltv.stakes import ADAPTING, Stakes
from tests.deep.test_rfltv import QUICK, make, weights
from tests.helpers import CARTPOLE, FIXTURES, echo

SEEN = {"learning_starts": 80}  # by when a random policy has dropped the pole
BALL, MIXTURE, SLIGHT = ("action", 0.15), ("mixture", 0.03), ("mixture", 0.001)
DISCRETE = "CartPole Acrobot MountainCar LunarLander FrozenLake Chain RareState CliffWalking"


def stakes_of(steps, endings):
    stakes = Stakes()
    for rewards, terminated in (steps, False), (endings, True):
        for reward in rewards:
            stakes = stakes.after(reward, terminated)
    return stakes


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
    assert stakes_of(steps, endings).only_lasting_counts(gamma) is expected


REWARDS = st.integers(-3, 3)


@given(REWARDS, REWARDS, st.lists(st.tuples(REWARDS, st.booleans())))
def test_a_no_is_for_good_and_ignores_the_rewards_scale(step, ending, later):
    plain, scaled, answers = Stakes(), Stakes(), []
    for reward, terminated in (step, False), (ending, True), *later:
        plain, scaled = plain.after(reward, terminated), scaled.after(64 * reward, terminated)
        answers.append(plain.only_lasting_counts(0.9))
        assert scaled.only_lasting_counts(0.9) == answers[-1]
    assert answers[1:] == sorted(answers[1:], reverse=True)


@pytest.mark.parametrize(
    ("steps", "endings", "expected"),
    [
        pytest.param([1], [1], BALL, id="paid for lasting"),
        pytest.param([-1], [], SLIGHT, id="a race, before its goal"),
        pytest.param([-1], [0], BALL, id="a race"),
        pytest.param([-1, -100], [-1], ("mixture", 0.1 / 99), id="a race beside a cliff"),
        pytest.param([-1], [0, -11], ("mixture", 0.01), id="a race beside a pit"),
        pytest.param([-1, -2], [0], MIXTURE, id="a race through mud"),
        pytest.param([-1e-9, -2], [0], ("mixture", 0.001), id="shaped costs"),
        pytest.param([-3, 2], [-100, 100], MIXTURE, id="shaped rewards"),
        pytest.param([0], [0, 1], MIXTURE, id="a prize"),
        pytest.param([], [], MIXTURE, id="nothing yet"),
    ],
)
def test_the_adversary_for_each_kind_of_task(steps, endings, expected):
    assert stakes_of(steps, endings).adversary(0.99) == pytest.approx(expected)


@given(st.lists(st.floats(-1e9, 1e9)), st.lists(st.floats(-1e9, 1e9)), st.sampled_from(ADAPTING))
def test_the_radius_is_never_0(steps, endings, backup):
    assert stakes_of(steps, endings).adversary(0.99).held_to(backup).radius > 0


def chosen(model):
    return model.current_backup, model.current_radius


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("env", "expected"),
    [(CARTPOLE, BALL), ("Acrobot-v1", SLIGHT), ("RobustLunarLander-v0", MIXTURE)],
)
def test_the_default_trains_exactly_as_what_it_chooses(env, expected, compiled):
    def trained(backup="auto", radius="auto"):
        return make(env, backup=backup, radius=radius, compiled=compiled, **SEEN).learn(100)

    auto, logged = trained(), ("train/backup", "train/radius")
    assert (auto.backup, auto.radius) == ("auto", "auto")
    assert chosen(auto) == tuple(map(auto.logger.name_to_value.get, logged)) == expected
    for backup in "action", "mixture":
        is_same = th.equal(weights(auto.policy), weights(trained(backup, expected[1]).policy))
        assert is_same == (backup == expected[0])


@pytest.mark.parametrize("agent", [RFLTV, OptimisticRFLTV])
def test_a_prize_brings_in_the_mixture_and_a_zip_remembers_it(agent, tmp_path):
    def reloaded(model):
        model.save(tmp_path / "model")
        return agent.load(tmp_path / "model", gym.make(CARTPOLE))

    model = reloaded(agent("MlpPolicy", CARTPOLE, **QUICK | SEEN).learn(80))
    assert chosen(model) == BALL
    model.set_env(gym.wrappers.TransformReward(gym.make(CARTPOLE), lambda reward: 5 * reward))
    assert chosen(reloaded(model.learn(5)).learn(80)) == MIXTURE


def test_the_compiled_update_follows_a_change_in_mid_run():
    model = make(learning_starts=2, compiled=True)
    assert model.learn(5)._update._kind == kernels.MIXTURE
    assert model.learn(80)._update._kind == kernels.ACTION


def test_a_time_limit_is_no_failure():
    assert chosen(make(echo(), **SEEN).learn(80)) == MIXTURE


def test_it_reads_the_envs_own_rewards_in_every_env():
    model = make(VecNormalize(make_vec_env(CARTPOLE, 3)), learning_starts=240).learn(240)
    assert chosen(model) == BALL


@pytest.mark.parametrize(("limit", "expected"), [(500, BALL), (3, MIXTURE)])
def test_preloaded_steps_count(limit, expected):
    model = make()
    source = make(gym.make(CARTPOLE, max_episode_steps=limit), **SEEN).learn(80)
    model.replay_buffer = source.replay_buffer
    assert chosen(model.learn(1)) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [({"radius": 0.05}, ("action", 0.05)), ({"backup": "action"}, ("action", 0.003))],
)
def test_a_radius_or_a_backup_of_the_users_keeps_the_papers_ball(given, expected):
    assert chosen(make(echo(), **given).learn(30)) == expected


@pytest.mark.parametrize("name", DISCRETE.split())
def test_every_discrete_id_is_trained_robustly(name):
    assert make(f"Robust{name}-v0").learn(60).logger.name_to_value["train/radius"] > 0


def test_a_backup_that_was_asked_for_is_never_switched_off():
    assert make(echo(), backup="fail_state").learn(30).current_radius == 0.15


def test_old_zips_keep_their_fixed_radius_and_a_new_one_its_choice():
    for version in 1, 2:
        model = RFLTV.load(FIXTURES / f"models-{version}" / "RFLTV")
        assert model.current_radius == model.radius > 0
    model = RFLTV.load(FIXTURES / "models-3" / "RFLTV")
    assert (model.radius, model.current_radius) == ("auto", 0.15)
    model = RFLTV.load(FIXTURES / "models-4" / "RFLTV")
    assert (model.backup, model.radius, chosen(model)) == ("auto", "auto", MIXTURE)


def test_a_misspelt_radius_is_refused():
    with pytest.raises(ValueError, match=r"radius must be .*'Auto'.*can also be 'auto'"):
        make(radius="Auto")
