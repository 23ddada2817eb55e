import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from robust_agents import ORBIT
from robust_agents.episodic.bonuses import theory_bonus
from robust_agents.episodic.policy import Transition, View
from robust_gym import Discretize, Uncertainty, sweep
from robust_gym.tabular import TabularEnv, TabularMDP, policy_value, solve
from tests.helpers import CARTPOLE, TOY_TEXT, Echo, echo
from tests.tabular.cases import CHAIN, LAKE, SETTINGS, random_arrays
from tests.weights import weights


def two_states(**kwargs):
    env = echo(2, observation_space=spaces.Discrete(2), action_space=spaces.Discrete(2))
    return ORBIT("TabularPolicy", env, **kwargs).policy.learner


def q_of(learner, view, step, state):
    learner.plan(view)
    return learner.values(view, step, state).tolist()


def test_bonuses_caps_and_untried_pairs_worked():
    learner = two_states(radius=0.25, bonus_scale=0.5, gamma=0.5)
    for _ in range(2):  # action 0 in state 0 stays and pays 2, or terminates and pays -1
        learner.record(Transition(0, 0, 0, 2.0, 0, False))
        learner.record(Transition(0, 0, 0, -1.0, 1, True))
    last = 0.25 * 2 + 0.75 * -1
    assert q_of(learner, View.BEST_GUESS, 1, 0) == [last, -1]
    assert q_of(learner, View.BEST_GUESS, 0, 0) == [0.25 * (2 + 0.5 * last) - 0.75, -2]
    assert q_of(learner, View.OPTIMISTIC, 1, 0) == [last + 0.5 * 3 / 2, 3]
    assert q_of(learner, View.OPTIMISTIC, 0, 0) == [0.25 * (2 + 0.5 * 3) - 0.75 + 0.75, 6]
    learner.exploration = learner.exploration._replace(bonus_scale=100)
    assert q_of(learner, View.LEARNING, 0, 0) == [6, 6]


@pytest.mark.parametrize("stationary", [True, False])
def test_rewards_are_per_step_and_counts_may_be(stationary):
    learner = two_states(radius=0, stationary=stationary)
    learner.record(Transition(0, 0, 0, 3.0, 0, True))
    learner.record(Transition(1, 0, 0, 1.0, 0, True))
    learner.record(Transition(0, 0, 1, 5.0, 0, True))
    assert [q_of(learner, View.BEST_GUESS, step, 0)[0] for step in (0, 1)] == [3, 1]
    assert q_of(learner, View.BEST_GUESS, 1, 0)[1] == (5 if stationary else 1)


@given(st.integers(0, 99), st.sampled_from(SETTINGS[CHAIN]), st.booleans())
def test_replanning_what_changed_equals_planning_afresh(seed, settings, stationary):
    P, rewards = random_arrays(seed)
    mdp = TabularMDP.from_arrays(P, outcome_rewards=rewards, terminal=np.arange(5) == 4)
    options = {"bonus_scale": 0.1, "stationary": stationary, "seed": seed, **settings}
    learner = ORBIT("MlpPolicy", TabularEnv(mdp), **options).learn(150).policy.learner
    learner.plan(View.LEARNING)
    learner.plan(View.OPTIMISTIC)
    assert learner.tables[View.LEARNING].q == pytest.approx(
        learner.tables[View.OPTIMISTIC].q, abs=1e-9
    )


def test_unchanged_pairs_are_not_backed_up_again():
    learner = ORBIT("MlpPolicy", CHAIN, seed=0).learn(900).policy.learner
    learner.plan(View.LEARNING)
    before = learner.backups
    learner.record(Transition(0, 0, 0, 0.0, 1, False))  # nothing leads to state 0
    learner.plan(View.LEARNING)
    assert learner.backups - before == 3


def test_the_theory_bonuses_worked():
    def bonus(*args, **kwargs):
        return theory_bonus(
            Uncertainty(*args, **kwargs), 4, 2, 3, delta=0.1, episodes=10, min_prob=0.5
        )

    short = math.sqrt(2 * math.log(4800))
    assert bonus("tv", 0.1) == pytest.approx((6 * math.sqrt(32 * math.log(864_000)), 0.1))
    assert bonus("kl", 0.1) == pytest.approx((241 * short, 0))
    assert bonus("chi2", 0.1) == pytest.approx((9 * math.sqrt(32 * math.log(414_720_000)), 0.2))
    assert bonus("tv", penalty=1) == pytest.approx((12 * short, 0))
    assert bonus("kl", penalty=0.5) == pytest.approx(((1 + math.exp(6)) * short, 0))
    assert bonus("chi2", penalty=1) == pytest.approx(
        (45 * math.sqrt(32 * math.log(10_368_000)), 0.2)
    )
    assert math.isfinite(bonus("kl", penalty=1e-4)[0])


def test_the_theory_bonus_reaches_the_plan():
    learner = two_states(bonus="theory", bonus_scale=1e-3, bonus_kwargs={"episodes": 10})
    learner.record(Transition(1, 0, 0, 0.0, 0, True))
    expected = sum(theory_bonus(Uncertainty(radius=0.1), 2, 2, 2, 0.05, 10, 0.01)) * 1e-3
    assert q_of(learner, View.OPTIMISTIC, 1, 0)[0] == pytest.approx(expected)


@pytest.mark.parametrize("settings", [*SETTINGS[CHAIN], {"radius": 0.2, "support": "full"}])
@pytest.mark.slow
def test_it_finds_the_robust_optimum_on_chain(settings):
    mdp, ball = TabularMDP.from_env(CHAIN), Uncertainty(**settings)
    model = ORBIT("MlpPolicy", CHAIN, seed=0, **settings).learn(9_000)
    assert policy_value(mdp, model, ball) >= 0.95 * solve(mdp, ball).value


def test_evaluating_in_mid_episode_changes_nothing():
    def learned(callback):
        return weights(ORBIT("MlpPolicy", LAKE, divergence="kl", seed=0).learn(1500, callback))

    judges = [
        EvalCallback(make_vec_env(LAKE), eval_freq=61, n_eval_episodes=1, deterministic=d)
        for d in (True, False)
    ]
    assert learned(None) == learned(judges)


def test_it_obeys_action_masks():
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return self.env.step(action)

    model = ORBIT("MlpPolicy", Strict(TOY_TEXT["Taxi"]()), horizon=20, radius=0, seed=0).learn(2000)
    assert not model.policy.learner.counts.allowed.all()


def test_a_time_out_is_not_a_termination_and_keeps_its_true_next_state():
    mdp = TabularMDP.from_arrays(np.eye(2)[[[1], [1]]], [[0], [1]], horizon=1)
    counts = ORBIT("MlpPolicy", TabularEnv(mdp)).learn(5).policy.learner.arrays()
    assert (counts["next_state"].tolist(), counts["terminated"].tolist()) == ([1], [False])


@pytest.mark.parametrize("vector", [False, True])
def test_a_horizon_cuts_an_endless_env_whose_spaces_start_anywhere(vector):
    env = Echo(spaces.Discrete(3, start=-1), spaces.Discrete(2, start=5))
    model = ORBIT("MlpPolicy", DummyVecEnv([lambda: env]) if vector else env, horizon=4).learn(42)
    assert (env.time, model.radius) == (2, 0.1)
    assert model.predict(-1)[0] in env.action_space


@pytest.mark.slow
def test_it_runs_on_discretized_envs():
    def blackjack():
        return Discretize(gym.make("Blackjack-v1"))

    model = ORBIT("MlpPolicy", blackjack(), horizon=10, radius=0, seed=0).learn(10_000)
    assert (
        sweep(model, blackjack, {"action_noise": [0]}, episodes=2000).summary()["mean"][0] > -0.16
    )
    car = ORBIT("MlpPolicy", Discretize(gym.make("MountainCar-v0"), bins=8), seed=0).learn(600)
    assert car.policy.learner.size > 10


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"env": CARTPOLE}, "Discretize"),
        ({"env": echo(action_space=spaces.Box(0, 1))}, "discrete actions"),
        ({"env": TOY_TEXT["CliffWalking"]()}, "no time limit"),
        ({"radius": 0.1, "penalty": 0.1}, "one of radius and penalty"),
        ({"divergence": "kl", "support": "full"}, "needs divergence='tv'"),
        ({"bonus": "ucb"}, "auto, count, theory"),
        ({"bonus_scale": -1}, "bonus_scale"),
        ({"bonus": "theory", "bonus_kwargs": {"detla": 0.1}}, "Did you mean 'delta'"),
        ({"bonus_kwargs": {"delta": 0.1}}, "needs bonus='theory'"),
        ({"gamma": 2}, "gamma"),
        ({"horizon": 10**9}, "limit is 200,000,000"),
        ({"env": echo(observation_space=spaces.Discrete(2), reward=math.nan)}, "reward nan"),
    ],
)
def test_bad_input(kwargs, message):
    with pytest.raises(ValueError, match=message):
        ORBIT("MlpPolicy", **{"env": CHAIN, **kwargs}).learn(5)


def test_states_out_of_range_never_reach_a_kernel():
    env = gym.wrappers.TransformObservation(gym.make(CHAIN), lambda s: s * 9, spaces.Discrete(5))
    with pytest.raises(ValueError, match="observation must lie"):
        ORBIT("MlpPolicy", env).learn(5)
    with pytest.raises(ValueError, match="observation must lie"):
        ORBIT("MlpPolicy", CHAIN).predict(-1)


def test_loading_can_change_the_adversary_but_not_the_horizon(tmp_path):
    ORBIT("MlpPolicy", CHAIN, radius=0, support="full", seed=0).learn(3000).save(tmp_path / "model")
    first_actions = [
        ORBIT.load(tmp_path / "model", radius=r).predict(0, deterministic=True)[0] for r in (0, 0.6)
    ]
    assert first_actions == [0, 4]
    with pytest.raises(RuntimeError, match="another horizon"):
        ORBIT.load(tmp_path / "model", horizon=5)


@pytest.mark.parametrize("prize", [0, 1])
def test_a_loop_that_drops_the_state_is_refused_where_the_step_matters(prize):
    """Staying pays 0.1. Leaving pays the prize from the next step on, so never at the last."""
    P, rewards = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[0.1, 0], [prize, prize]]
    env = TabularEnv(TabularMDP.from_arrays(P, rewards, 0, 3))
    model = ORBIT("MlpPolicy", env, radius=0, horizon=3, seed=0).learn(600)
    assert model.predict(0, deterministic=True)[0] == prize
    if prize:
        with pytest.raises(ValueError, match="Pass back the state"):
            model.predict(0, deterministic=True)
    else:
        assert model.predict(0, deterministic=True)[0] == 0
    assert model.predict(0, episode_start=np.array([True]), deterministic=True)[0] == prize
