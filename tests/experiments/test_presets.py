import pytest
from gymnasium import spaces
from stable_baselines3 import DQN

from robust_agents import RFLTV
from robust_agents.experiments.runs import list_runs
from robust_agents.experiments.spec import read_experiment
from robust_agents.experiments.training import PRESETS, learn
from tests.experiments.cases import tiny
from tests.helpers import echo


@pytest.mark.parametrize("agent", [RFLTV, DQN])
@pytest.mark.parametrize(("cap", "steps", "epsilon"), [(None, 1000, 0.05), (200, 200, 0.525)])
def test_the_paper_counts_epsilon_and_the_end_in_episodes(agent, cap, steps, epsilon):
    settings = {**PRESETS["paper"].settings, "learning_starts": 995}
    model = agent("MlpPolicy", echo(2, action_space=spaces.Discrete(2)), **settings)
    learn(model, cap, "paper")
    assert (model.num_timesteps, model.exploration_rate) == pytest.approx((steps, epsilon))


@pytest.mark.parametrize(
    ("agent", "settings", "keep_best"),
    [
        ("RFLTV", {}, False),
        ("OptimisticRFLTV", {}, False),
        ("RFLTV", {"keep_best": True}, True),
        ("DQN", {}, None),
    ],
)
def test_the_paper_keeps_the_last_policy(agent, settings, keep_best):
    table = {"agent": agent, "preset": "paper", "settings": settings}
    (run,) = list_runs(read_experiment(tiny(agents={"a": table}, seeds=1)))
    assert getattr(run.build(run.make_env()), "keep_best", None) is keep_best
    assert run.keeps_best is bool(keep_best)
    assert run.defaults_since == 1
