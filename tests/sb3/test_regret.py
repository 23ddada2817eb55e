import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

from examples.papers.hard_to_explore import river_swim
from robust_agents import OPROVI, ORBIT, RFLTV, LinearRFLTV, OptimisticRFLTV, RegretCallback
from robust_gym import Uncertainty
from robust_gym.tabular import TabularEnv, TabularMDP, policy_value, solve
from tests.helpers import CARTPOLE
from tests.tabular.cases import CHAIN, LAKE

PLAIN = Uncertainty(radius=0)
SMALL = {"learning_starts": 30, "policy_kwargs": {"net_arch": [8]}}


class Recorded(RegretCallback):
    """Also keeps each episode's return."""

    def __init__(self, *args):
        super().__init__(*args)
        self.returns = []

    def _on_step(self):
        self.returns += [info["episode"]["r"] for info in self.locals["infos"] if "episode" in info]
        return super()._on_step()


def test_a_bandit_worked():
    """Two untried arms tie. The first try is of the worse one, and the second of the other."""
    mdp = TabularMDP.from_arrays(np.ones((1, 2, 1)), [[1, 0]], horizon=1)
    regret = RegretCallback(mdp, PLAIN)
    model = ORBIT("MlpPolicy", TabularEnv(mdp), radius=0, bonus="count", bonus_scale=0, seed=1)
    model.set_logger(Logger(None, []))
    model.learn(30, regret, log_interval=None)
    assert regret.regrets[0] == 0.5
    assert set(regret.regrets) == {0.5, 0}
    assert regret.regrets[-1] == 0
    assert (
        model.logger.name_to_value["regret/cumulative"] == regret.curve[-1] == sum(regret.regrets)
    )


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        (ORBIT, {"radius": 0}),
        (OPROVI, {}),
        (LinearRFLTV, {}),
        (RFLTV, {**SMALL, "exploration_final_eps": 0.5}),
        (OptimisticRFLTV, {**SMALL, "n_candidates": 3}),
        (DQN, SMALL),
        (PPO, {"n_steps": 256, "n_epochs": 1}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
@pytest.mark.slow
def test_with_no_adversary_it_is_what_the_episodes_lost(agent, settings):
    mdp = TabularMDP.from_arrays(np.ones((1, 3, 1)), [[0.0, 0.4, 0.5]], horizon=1)
    regret, envs = Recorded(mdp, PLAIN), make_vec_env(lambda: TabularEnv(mdp), 2)
    agent("MlpPolicy", envs, seed=0, **settings).learn(1024, regret)
    lost = 0.5 - np.array(regret.returns)
    assert len(regret.regrets) == len(lost) == 1024
    assert regret.curve[-1] == pytest.approx(lost.sum(), abs=3 * np.sqrt(0.5 * lost.sum()) / 2)


def test_it_counts_the_episodes_that_scout():
    mdp = river_swim()
    regret = Recorded(mdp)
    ORBIT("MlpPolicy", TabularEnv(mdp), radius=0, seed=0).learn(8_000, regret)
    lost = solve(mdp).value - np.array(regret.returns)
    assert regret.curve[-1] == pytest.approx(lost.sum(), abs=3 * lost.std() * np.sqrt(len(lost)))


@pytest.mark.parametrize(
    ("agent", "settings", "ball"),
    [
        (ORBIT, {"divergence": "kl", "radius": 0.5}, Uncertainty("kl", 0.5)),
        (OPROVI, {"radius": 0.2}, Uncertainty(radius=0.2, support="full")),
        (RFLTV, {**SMALL, "radius": 0.2}, Uncertainty(radius=0.2, support="full")),
    ],
)
def test_the_default_adversary_is_the_agents_and_watching_changes_nothing(agent, settings, ball):
    mdp = TabularMDP.from_env(CHAIN)
    both = [RegretCallback(mdp), RegretCallback(mdp, ball)]
    watched = agent("MlpPolicy", CHAIN, seed=0, **settings).learn(150, both)
    assert both[0].regrets == both[1].regrets
    alone = agent("MlpPolicy", CHAIN, seed=0, **settings).learn(150)
    assert [x["r"] for x in alone.ep_info_buffer] == [x["r"] for x in watched.ep_info_buffer]


def test_it_can_score_the_deterministic_policy():
    mdp, ball = TabularMDP.from_env(CHAIN), Uncertainty(radius=0.1)
    model = ORBIT("MlpPolicy", CHAIN, seed=0).learn(30)
    regret = RegretCallback(mdp, deterministic=True)
    model.learn(1, regret, reset_num_timesteps=False)
    gap = solve(mdp, ball).value - policy_value(mdp, model, ball)
    model.learn(2, regret, reset_num_timesteps=False)
    assert regret.regrets == pytest.approx([gap])


@pytest.mark.parametrize(
    ("agent", "env", "settings", "message"),
    [
        (ORBIT, LAKE, {}, "the agent's spaces"),
        (RFLTV, CARTPOLE, {}, "the agent's spaces"),
        (ORBIT, CHAIN, {"horizon": 2}, "horizon 3, but the agent has 2"),
        (DQN, CHAIN, {}, "needs an uncertainty"),
    ],
)
def test_bad_input(agent, env, settings, message):
    with pytest.raises(ValueError, match=message):
        agent("MlpPolicy", env, **settings).learn(5, RegretCallback(TabularMDP.from_env(CHAIN)))
