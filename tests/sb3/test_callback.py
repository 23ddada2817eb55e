import pandas as pd
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents import Policy, RobustEvalCallback
from robust_gym import sweep
from robust_gym.evaluation.policies import fingerprint
from tests.helpers import CARTPOLE

GRID = {"force_scale": [0.5, 1], "action_noise": [0.3]}


def model():
    return A2C("MlpPolicy", VecNormalize(make_vec_env(CARTPOLE)), seed=0)


def test_it_logs_each_shift_keeps_the_best_and_does_not_disturb_training(tmp_path):
    watched = model()
    watched.set_logger(configure(str(tmp_path), ["csv", "log"]))
    watched.learn(400, RobustEvalCallback(CARTPOLE, GRID, 100, 3, tmp_path, seed=5))
    log = pd.read_csv(tmp_path / "progress.csv").dropna(subset="robust/worst_case")
    shifts = log[["robust/force_scale=0.5", "robust/force_scale=1", "robust/action_noise=0.3"]]
    assert list(log["robust/worst_case"]) == list(shifts.min(axis=1))
    assert list(log["time/total_timesteps"]) == [100, 200, 300, 400]

    best = Policy.load(tmp_path / "best_model.zip", tmp_path / "best_vecnormalize.pkl")
    worst = sweep(best, CARTPOLE, GRID, episodes=3, seed=5).summary()["mean"].min()
    assert worst == pytest.approx(log["robust/worst_case"].max())
    assert fingerprint(watched) == fingerprint(model().learn(400))


def test_bad_input_fails_before_training():
    with pytest.raises(ValueError, match="Did you mean 'max_episode_steps'"):
        RobustEvalCallback(CARTPOLE, GRID, max_steps=5)
    with pytest.raises(ValueError, match="wind"):
        RobustEvalCallback(CARTPOLE, {"wind": [1]})
