"""Learning tests, on seeds that played no part in choosing the defaults."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch as th
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule

import robust_agents
from robust_agents import RFLTV, OptimisticRFLTV, RobustSAC
from robust_gym import sweep
from tests.helpers import CARTPOLE, ROOT, DeepSea, OneState, few_or_study, first_or_study

pytestmark = pytest.mark.slow

SEEDS = range(10, 20)
GRID = {
    "gravity_scale": [1],  # the nominal world
    "action_noise": np.arange(3, 11) / 10,
    "force_scale": np.arange(9) / 10,
    "length_scale": np.arange(1, 9) / 4,
}


def cartpole_returns(model):
    summary = sweep(model, CARTPOLE, GRID, episodes=20).summary()
    return summary.groupby("parameter", sort=False)["mean"].mean().to_numpy()


@first_or_study("agent", ["RFLTV", "OptimisticRFLTV"])
@pytest.mark.parametrize(
    ("backup", "radius", "exact"),
    [
        ("action", 0, 2.7027),
        ("slack", 0, 2.7027),
        ("action", 0.3, 2.0969),
        ("fail_state", 0.3, 1.5625),
    ],
)
def test_one_state_reaches_the_exact_fixed_point(agent, backup, radius, exact):
    """A target that ignored the dual would give 2.526 and 1.789 at radius 0.3."""
    model = getattr(robust_agents, agent)(
        "MlpPolicy",
        gym.wrappers.TimeLimit(OneState(), 50),
        backup=backup,
        radius=radius,
        gamma=0.9,
        exploration_initial_eps=1,
        exploration_final_eps=1,
        learning_rate=LinearSchedule(1e-3, 1e-5, 1),
        keep_best=False,  # the values are under test, and any snapshot has the best policy
        seed=0,
    ).learn(15_000)
    assert model.q_net(th.ones(1, 1))[0, 0].item() == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    ("agent", "floors"), [(RFLTV, [495, 130, 430, 490]), (OptimisticRFLTV, [420, 110, 360, 410])]
)
@pytest.mark.study
def test_the_defaults_hold_up_on_cartpole(agent, floors):
    """The floors leave room for 20 episodes a level. A mean of 495 allows no run under 475."""
    models = [agent("MlpPolicy", CARTPOLE, seed=seed).learn(50_000) for seed in SEEDS[:5]]
    returns = np.array([cartpole_returns(model) for model in models])
    assert (returns.mean(axis=0) >= floors).all(), returns


def test_one_default_run_beats_dqns_published_means_on_cartpole():
    rows = pd.read_csv(ROOT / "docs/figures/defaults.csv")
    dqn = rows[rows["policy"].str.startswith("DQN")].groupby("parameter")["mean"].mean()
    nominal, *shifted = cartpole_returns(RFLTV("MlpPolicy", CARTPOLE, seed=SEEDS[0]).learn(50_000))
    assert nominal >= 475
    assert (shifted > dqn[list(GRID)[1:]]).all()


@pytest.mark.study
def test_the_defaults_solve_acrobot():
    models = [RFLTV("MlpPolicy", "Acrobot-v1", seed=seed).learn(100_000) for seed in SEEDS[:5]]
    rows = sweep(models, "Acrobot-v1", {"action_noise": [0]}).episodes
    returns = rows.groupby("run")["episode_return"].mean()
    assert returns.mean() >= -110, returns


class GoodPolicyError(Exception):
    """Ends a run that `keep_best` now has a good policy to fall back on."""


class UntilAGoodCheck(Logger):
    def record(self, key, value, exclude=None):
        if key == "check/return" and value >= -120:
            raise GoodPolicyError


@first_or_study("seed", [7003, *range(10, 29)])
def test_the_default_radius_meets_a_good_acrobot_policy(seed):
    model = RFLTV("MlpPolicy", "Acrobot-v1", seed=seed)
    model.set_logger(UntilAGoodCheck(None, []))
    with pytest.raises(GoodPolicyError):
        model.learn(100_000)
    print(f"After {model.num_timesteps:,} steps")


@pytest.mark.parametrize("seed", range(10, 30))
def test_the_default_radius_has_no_ball_on_the_lander_before_any_update(seed):
    model = RFLTV("MlpPolicy", "RobustLunarLander-v0", seed=seed, buffer_size=200).learn(100)
    after_a_crash = model._stakes.after(-100, terminated=True)  # the worst ending that there is
    assert model._n_updates == 0
    assert after_a_crash.adversary(model.gamma).backup == "mixture"


@pytest.mark.parametrize("seed", range(10, 30))
def test_the_default_radius_is_taken_up_on_cartpole_before_any_update(seed):
    model = RFLTV("MlpPolicy", CARTPOLE, seed=seed, buffer_size=200).learn(100)
    assert (model._n_updates, model.current_radius) == (0, 0.15)


def finds_the_treasure(agent, seed):
    sea = DeepSea(14, seed)
    model = agent("MlpPolicy", sea, seed=seed, keep_best=False)  # a check's find is not counted
    model.learn(400 * 14, lambda *_: not sea.found)
    return bool(sea.found)


@pytest.mark.study
@pytest.mark.parametrize(("agent", "least", "most"), [(OptimisticRFLTV, 8, 10), (RFLTV, 0, 2)])
def test_only_optimism_finds_the_treasure_in_the_deep_sea(agent, least, most):
    found = sum(finds_the_treasure(agent, seed) for seed in SEEDS)
    print(f"{found} of {len(SEEDS)}")
    assert least <= found <= most


def test_optimism_finds_it_within_three_runs():
    """The study allows two misses in ten, so one run alone shows nothing."""
    assert any(finds_the_treasure(OptimisticRFLTV, seed) for seed in SEEDS[:3])


@pytest.mark.parametrize(("env", "least"), [("Pendulum-v1", -160), ("InvertedPendulum-v5", 990)])
@few_or_study("seeds", SEEDS[:1], SEEDS[:5])
def test_robust_sacs_defaults_learn(env, least, seeds):
    models = [RobustSAC("MlpPolicy", env, seed=seed).learn(20_000) for seed in seeds]
    returns = sweep(models, env, worlds=[{}]).episodes.groupby("run")["episode_return"].mean()
    assert returns.mean() >= least, returns
