import pandas as pd
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from robust_agents import Policy, RobustEvalCallback
from robust_gym import sweep
from robust_gym.history import History
from tests.helpers import CARTPOLE
from tests.weights import weights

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
    assert weights(watched) == weights(model().learn(400))


def test_bad_input_fails_before_training():
    with pytest.raises(ValueError, match="Did you mean 'max_episode_steps'"):
        RobustEvalCallback(CARTPOLE, GRID, max_steps=5)
    with pytest.raises(ValueError, match="wind"):
        RobustEvalCallback(CARTPOLE, {"wind": [1]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eval_freq": 0}, "eval_freq"),
        ({"n_eval_episodes": 0}, "n_eval_episodes"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"batch_size": 0}, "batch_size"),
        ({"info_keys": ["length"]}, "two columns"),
        ({"worlds": [{}]}, "not both"),
        ({"output": "sweeps"}, "overwrite=True"),
    ],
)
def test_every_argument_is_checked_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        RobustEvalCallback(CARTPOLE, GRID, **arguments)


def test_an_env_that_the_model_does_not_fit_fails_before_the_first_step():
    watched = model()
    with pytest.raises(ValueError, match="observation_space"):
        watched.learn(5, RobustEvalCallback("Acrobot-v1", GRID))
    assert watched.num_timesteps == 0


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        ({"worlds": {"weak": {"force_scale": 0.5}}}, "robust/weak"),
        ({"grid": {"force_scale": [0.5]}, "worlds": None}, "robust/force_scale=0.5"),
    ],
)
def test_it_follows_history_and_stacking_and_its_best_zip_holds_them(arguments, key, tmp_path):
    envs = make_vec_env(CARTPOLE, wrapper_class=History, wrapper_kwargs={"steps": 2})
    watched = A2C("MlpPolicy", VecFrameStack(VecNormalize(envs), 2), seed=0)
    watched.set_logger(configure(str(tmp_path), ["csv"]))
    options = {"seed": 0, "output": tmp_path / "last", "overwrite": True, **arguments}
    callback = RobustEvalCallback(
        CARTPOLE, eval_freq=5, n_eval_episodes=2, best_model_save_path=tmp_path, **options
    )
    watched.learn(10, callback)
    best = sweep(Policy.load(tmp_path / "best_model"), CARTPOLE, episodes=2, **arguments)
    assert best.summary()["mean"].item() == pd.read_csv(tmp_path / "progress.csv")[key].max()


@pytest.mark.parametrize(
    "arguments",
    [
        {"grid": {"force_scale": [1, 0.5], "action_delay": [0, 1]}, "cross": True},
        {"grid": {"force_scale": [1, 1 + 1e-12, 2, 3]}},
        {"worlds": {"a,b": {}, 'a"b': {}, "a\r\n\u2028'b": {}, "worst_case": {}}},
    ],
)
def test_each_world_has_a_column_of_its_own_whatever_it_is_called(arguments, tmp_path):
    watched = model()
    watched.set_logger(configure(str(tmp_path), ["csv"]))
    watched.learn(10, RobustEvalCallback(CARTPOLE, eval_freq=5, n_eval_episodes=1, **arguments))
    text = (tmp_path / "progress.csv").read_text()
    assert len({line.count(",") for line in text.splitlines()}) == 1
    assert not {'"', "'"} & set(text)
    log = pd.read_csv(tmp_path / "progress.csv")
    assert log["time/total_timesteps"].tolist() == [5, 10]
    assert log.filter(like="robust/").shape == (2, 5)


def keep_best_in(folder, **options):
    return model().learn(5, RobustEvalCallback(CARTPOLE, GRID, 5, 1, folder, **options))


@pytest.mark.parametrize("name", ["best_model.zip", "best_vecnormalize.pkl"])
def test_it_replaces_its_own_files_and_no_others(name, tmp_path):
    keep_best_in(tmp_path)
    (tmp_path / ".written.json").unlink()  # as a release left the folder
    keep_best_in(tmp_path)
    keep_best_in(tmp_path)
    (tmp_path / name).write_bytes(b"mine")
    watched = model()
    with pytest.raises(FileExistsError, match=f"{name} has been edited.*overwrite"):
        watched.learn(5, RobustEvalCallback(CARTPOLE, GRID, 5, 1, tmp_path))
    assert (watched.num_timesteps, (tmp_path / name).read_bytes()) == (0, b"mine")
    keep_best_in(tmp_path, overwrite=True)
    assert (tmp_path / name).read_bytes() != b"mine"


def test_a_policy_that_the_user_saved_is_not_taken_for_its_own(tmp_path):
    Policy(model().learn(5)).save(tmp_path / "best_model.zip")
    with pytest.raises(FileExistsError, match="best_model"):
        keep_best_in(tmp_path)
