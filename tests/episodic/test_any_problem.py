"""ORBIT beyond the paper: any scale of reward, any uncertainty set, and what it has learned."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env

from examples.papers.hard_to_explore import deep_sea, random_mdp, river_swim
from robust_agents import OPROVI, ORBIT, LinearRFLTV
from robust_agents.episodic.policy import View
from robust_gym import Uncertainty
from robust_gym.tabular import TabularEnv, TabularMDP, policy_value, solve
from tests.helpers import FIXTURES
from tests.tabular.cases import CHAIN, SETTINGS, Cvar, Wrapped, line, random_arrays

BALL = Uncertainty(radius=0.1)
HARD = {
    "river": river_swim(),
    "river, large": river_swim(5, 10_000),
    "river, tiny": river_swim(5e-9, 1e-6),
    "sea": deep_sea(),
}


def share(mdp, model, ball=BALL):
    return policy_value(mdp, model, ball) / solve(mdp, ball).value


@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_the_default_finds_the_far_reward_and_the_papers_bonus_does_not(name):
    mdp = HARD[name]
    default, papers = (
        ORBIT("MlpPolicy", TabularEnv(mdp), seed=0, bonus=bonus).learn(6_000)
        for bonus in ("auto", "count")
    )
    assert share(mdp, default) > 0.9
    assert share(mdp, papers) < 0.2


def test_it_explores_with_several_envs():
    envs = make_vec_env(lambda: TabularEnv(HARD["sea"]), 4)
    assert share(HARD["sea"], ORBIT("MlpPolicy", envs, seed=0).learn(8_000)) > 0.9


@given(st.integers(0, 99), st.sampled_from([2.0**-10, 2.0**10]))
@settings(max_examples=5)
def test_the_scale_of_the_rewards_changes_no_step(seed, scale):
    models = [
        ORBIT("MlpPolicy", TabularEnv(random_mdp(seed, each)), seed=seed).learn(500)
        for each in (1, scale)
    ]
    assert models[1].q == pytest.approx(scale * models[0].q)


@pytest.mark.parametrize("agent", [OPROVI, LinearRFLTV])
@pytest.mark.parametrize("name", ["river", "river, tiny"])
def test_the_agents_for_unit_rewards_find_it_too(agent, name):
    model = agent("MlpPolicy", TabularEnv(HARD[name]), radius=0.05, seed=0).learn(4_000)
    assert share(HARD[name], model, Uncertainty(radius=0.05)) > 0.9


def test_a_declared_range_sizes_the_bonus_from_the_start():
    mdp = HARD["river, large"]
    model = ORBIT("MlpPolicy", TabularEnv(mdp), bonus="count", reward_range=(0, 10_000), seed=0)
    assert share(mdp, model.learn(2_000)) > 0.9


def test_a_reward_at_an_end_of_the_range_is_inside_it():
    env = TabularEnv(TabularMDP.from_arrays(np.ones((1, 2, 1)), [[0.1, 0.7]], horizon=2))
    model = ORBIT("MlpPolicy", env, radius=0, reward_range=(0.1, 0.7)).learn(20)
    assert model.value == pytest.approx(1.4)


def test_it_warns_when_its_ball_can_change_nothing():
    still = gym.make("FrozenLake-v1", is_slippery=False)
    with pytest.warns(UserWarning, match='changes nothing.*support="full"') as caught:
        ORBIT("MlpPolicy", still, seed=0).learn(300)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error", category=UserWarning):
        ORBIT("MlpPolicy", still, support="full", seed=0).learn(300)
        ORBIT("MlpPolicy", still, radius=0, seed=0).learn(300)
        ORBIT("MlpPolicy", "FrozenLake-v1", seed=0).learn(300)


def ending_mdp(seed):
    P, rewards = random_arrays(seed)
    terminal = np.arange(5) == 4
    return TabularMDP.from_arrays(
        P, None, [0.5, 0.5, 0, 0, 0], outcome_rewards=rewards, terminal=terminal
    )


@given(st.integers(0, 99), st.sampled_from([3, 40, 400]), st.booleans())
def test_q_and_value_are_the_plan_for_its_own_model(seed, steps, stationary):
    env = TabularEnv(ending_mdp(seed))
    model = ORBIT("MlpPolicy", env, gamma=0.9, stationary=stationary, seed=seed).learn(steps)
    with warnings.catch_warnings(action="ignore"):  # after three steps, the ball is idle
        plan = solve(model.mdp, BALL)
    assert model.q == pytest.approx(plan.q)
    assert model.value == pytest.approx(plan.value)


@pytest.mark.parametrize("agent", [ORBIT, OPROVI])
def test_the_results_near_the_truth_and_survive_a_zip(agent, tmp_path):
    truth, ball = TabularMDP.from_env(CHAIN), Uncertainty(radius=0.2, support="full")
    options = {"support": "full"} if agent is ORBIT else {}
    agent("MlpPolicy", CHAIN, radius=0.2, seed=0, **options).learn(9_000).save(tmp_path / "model")
    model = agent.load(tmp_path / "model")
    assert model.value == pytest.approx(solve(truth, ball).value, abs=0.05)
    assert solve(model.mdp).value == pytest.approx(solve(truth).value, abs=0.1)
    assert model.q[0, 0].argmax() == model.predict(0, deterministic=True)[0]


def test_a_format_4_zip_opens():
    model = ORBIT.load(FIXTURES / "models-4" / "ORBIT")
    assert (model.bonus, list(model.reward_range)) == ("auto", [0, 1])
    assert model.uncertainty.distance.tolist() == line(5).tolist()
    assert model.value == pytest.approx(solve(model.mdp, model.uncertainty).value)


def test_an_old_zip_has_results_too_and_keeps_its_bonus():
    model = ORBIT.load(FIXTURES / "models-1" / "ORBIT")
    assert model.bonus == "count"
    assert model.value == pytest.approx(solve(model.mdp, Uncertainty("kl", penalty=0.5)).value)


@given(st.integers(0, 99), st.sampled_from(SETTINGS[CHAIN]), st.booleans())
def test_a_subclass_that_asks_its_parent_plans_as_its_parent(seed, options, stationary):
    env, shared = TabularEnv(ending_mdp(seed)), {"stationary": stationary, "bonus_scale": 0.1}
    plain = ORBIT("MlpPolicy", env, seed=seed, **shared, **options).learn(60).policy.learner
    own = ORBIT("MlpPolicy", env, uncertainty=Wrapped(**options), **shared).policy.learner
    own.restore(plain.arrays())
    seen = np.flatnonzero(plain.counts.status)
    for view in View.OPTIMISTIC, View.BEST_GUESS:
        plain.plan(view)
        own.plan(view)
        assert own.value_table(view, seen) == pytest.approx(plain.value_table(view, seen))


@pytest.mark.parametrize(
    "ball", [Cvar(radius=0.6), Uncertainty("wasserstein", radius=0.6, distance=line(5))]
)
def test_it_learns_the_optimum_of_a_set_with_no_kernel(ball, tmp_path):
    mdp = TabularMDP.from_env(CHAIN)
    ORBIT("MlpPolicy", CHAIN, uncertainty=ball, seed=0).learn(1_500).save(tmp_path / "model")
    model = ORBIT.load(tmp_path / "model")
    assert model.value == pytest.approx(solve(model.mdp, ball).value)
    assert share(mdp, model, ball) > 0.95 > share(mdp, solve(mdp), ball)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"reward_range": (0, 0.5)}, "reward 1, which is outside reward_range, 0 to 0.5"),
        ({"reward_range": (1, 0)}, "reward_range must be"),
        ({"reward_range": (0, np.inf)}, "reward_range must be"),
        ({"reward_range": 1}, "reward_range must be"),
        ({"uncertainty": "tv"}, "must be an Uncertainty"),
        ({"uncertainty": BALL, "radius": 0.2}, "takes the place of"),
        ({"divergence": "wasserstein"}, "as uncertainty="),
        ({"uncertainty": Uncertainty(radius=0.1, rectangular="s")}, "mixes several"),
        ({"uncertainty": Cvar(radius=0.1), "bonus": "theory"}, "no theory bonus"),
        ({"uncertainty": Uncertainty("wasserstein", 1, distance=line(3))}, "each of the 5"),
    ],
)
def test_bad_input(kwargs, message):
    with pytest.raises(ValueError, match=message):
        ORBIT("MlpPolicy", CHAIN, seed=0, **kwargs).learn(200)


def test_an_untrained_agent_has_no_results():
    with pytest.raises(ValueError, match="seen nothing yet"):
        _ = ORBIT("MlpPolicy", CHAIN).value
