import shutil
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from pandas.testing import assert_frame_equal
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_gym import DomainRandomization, Param, Perturb, Report, sweep
from robust_gym.evaluation.play import sweep as sweeping
from tests.helpers import CARTPOLE, FIXTURES, Echo, balance, echo, lean, set_drag

GRID = {"action_noise": [0, 0.5], "force_scale": [0.2]}


def plain_loop(act, env, seed):
    observation, total, length, over = env.reset(seed=seed)[0], 0.0, 0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(act(observation, length))
        total, length, over = total + reward, length + 1, terminated or truncated
    return total, length, terminated


class Clock:
    """A recurrent policy, whose action depends on the step that it carries in `state`."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        step = np.where(episode_start, 0, -1 if state is None else state[0])
        return np.where(step % 5 == 4, 0, observation[:, 2] > 0).astype(int), (step + 1,)


@pytest.mark.parametrize(
    ("policy", "act"),
    [(lean, lambda o, t: lean(o)), (Clock(), lambda o, t: 0 if t % 5 == 4 else lean(o))],
)
def test_rows_equal_a_plain_loop(policy, act):
    rows = sweep(policy, CARTPOLE, GRID, episodes=7, seed=3, batch_size=3).episodes
    assert list(rows) == [
        *("policy", "run", "parameter", "value", "action_noise", "force_scale"),
        *("episode", "episode_return", "length", "terminated"),
    ]
    assert rows[["action_noise", "force_scale"]][::7].to_numpy().tolist() == [
        [0, 1],
        [0.5, 1],
        [0, 0.2],
    ]
    for row in rows.itertuples():
        env = gym.make(CARTPOLE, **{row.parameter: row.value})
        assert plain_loop(act, env, 3 + row.episode) == row[-3:]


def test_rows_do_not_depend_on_n_jobs():
    dqn = DQN("MlpPolicy", CARTPOLE, seed=0, exploration_final_eps=0.5).learn(200)
    policies = {"dqn": dqn, "ppo": PPO("MlpPolicy", CARTPOLE, seed=0), "f": lambda o: lean(o)}
    one, two, greedy = (
        sweep(policies, CARTPOLE, GRID, episodes=8, deterministic=greedy, n_jobs=jobs).episodes
        for greedy, jobs in [(False, 1), (False, 2), (True, 1)]
    )
    assert_frame_equal(one, two)
    assert not one.equals(greedy)
    assert dqn.get_env() is not None


def test_the_callers_random_numbers_are_left_alone():
    model = PPO("MlpPolicy", CARTPOLE)

    def draws(interrupt):
        model.set_random_seed(0)
        interrupt()
        return np.random.random(), th.rand(1), [model.action_space.sample() for _ in range(20)]

    assert draws(list) == draws(
        lambda: sweep(model, CARTPOLE, GRID, episodes=2, deterministic=False)
    )


def test_runs_names_and_a_crossed_grid():
    grid = {"action_noise": [0.5, 1], "force_scale": [0.1, 0.2, 0.3]}
    rows = sweep({"a": [lean, balance], "b": lean}, CARTPOLE, grid, episodes=1, cross=True).episodes
    assert rows.groupby(["policy", "run"]).size().to_dict() == {
        ("a", 0): 6,
        ("a", 1): 6,
        ("b", 0): 6,
    }
    assert len(rows.groupby(list(grid))) == 6
    assert set(sweep([lean, lean], CARTPOLE, GRID, episodes=1).episodes["policy"]) == {"lean"}


def test_a_plain_env_gains_parameters():
    ours, plain = (sweep(lean, env, GRID, episodes=3) for env in (CARTPOLE, "CartPole-v1"))
    assert_frame_equal(ours.episodes, plain.episodes)


def test_randomization_stops_for_swept_parameters_only():
    def make():
        env = Perturb(echo(), {"drag": Param(set_drag, 0.1)})
        return DomainRandomization(env, {"drag": (1, 2)})

    def drags(grid):
        rows = sweep(lambda o: 0, lambda: Rename(make()), grid, episodes=4, info_keys=["felt"])
        return rows.episodes["felt"]

    assert set(drags({"drag": [0.5]})) == {0.5}
    assert drags({"action_noise": [0]}).nunique() == 4


class Rename(gym.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, {"felt": info["drag"], "is_success": np.float32(action == 0), "raw": [1, 2]}


def test_dict_observations_and_is_success():
    def make():
        return Rename(echo(observation_space=spaces.Dict(a=spaces.Box(0, 1), n=spaces.Discrete(3))))

    report = sweep(PPO("MultiInputPolicy", make()), make, {"obs_noise": [0, 1]}, episodes=3)
    assert report.episodes["is_success"].dtype == bool
    assert list(report.summary("length", higher_is_better=True)["mean"]) == [10, 10]


def test_info_keys_that_cannot_be_columns():
    arguments = lambda o: 0, lambda: Rename(echo()), {"action_noise": [0]}
    with pytest.raises(ValueError, match=r"info\['raw'\]"):
        sweep(*arguments, info_keys=["raw"])
    with pytest.warns(UserWarning, match="absent"):
        sweep(*arguments, info_keys=["absent"])


def test_max_episode_steps():
    def lengths(policy, env, steps):
        report = sweep(policy, env, {"action_noise": [0]}, episodes=1, max_episode_steps=steps)
        return report.episodes["length"].item()

    assert (lengths(balance, CARTPOLE, 600), lengths(lambda o: 0, Echo, 7)) == (600, 7)
    with pytest.raises(ValueError, match=r"not ended.*max_episode_steps"):
        lengths(lambda o: 0, Echo, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {}}, "grid must map"),
        ({"grid": {"action_noise": []}}, "one or more numbers"),
        ({"grid": {"action_noise": 0.1}}, "list of"),
        ({"grid": {"action_noise": [0, 2]}}, r"\[0, 1\]"),
        ({"grid": {"wind": [1]}}, "Unknown parameter 'wind'.*force_scale.*Perturb"),
        ({"grid": {"obs_delay": range(10**12)}}, "limit is 100,000"),
        ({"episodes": 10**9}, "limit is 20,000,000"),
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"info_keys": ["length"]}, "two columns"),
        ({"policies": {}}, "policies"),
        ({"policies": "model.zip"}, "predict"),
        ({"policies": lambda observation: (0, None)}, "one action"),
        ({"policies": SimpleNamespace(predict=lean)}, "SB3's arguments"),
        ({"env": "RobustCartpole-v0"}, "RobustCartPole"),
        ({"env": Echo()}, "id or a function"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        sweep(**{"policies": lean, "env": CARTPOLE, "grid": GRID, **change})


def test_models_that_do_not_fit():
    with pytest.raises(ValueError, match="observation_space"):
        sweep(PPO("MlpPolicy", "Acrobot-v1"), CARTPOLE, GRID)
    with pytest.raises(ValueError, match="VecNormalize"):
        sweep(PPO("MlpPolicy", VecNormalize(make_vec_env(CARTPOLE))), CARTPOLE, GRID, episodes=1)


def test_a_shared_env_is_refused_and_left_alone():
    shared = gym.make("CartPole-v1")
    with pytest.raises(ValueError, match="same instance"):
        sweep(lean, lambda: shared, GRID)
    assert shared.unwrapped.force_mag == 10


def interrupt(observation):
    raise KeyboardInterrupt


@pytest.fixture
def added(monkeypatch):
    """The indices of the trials that are stored. Storing the third is interrupted, once."""
    indices, add = [], sweeping.write_json

    def note(path, rows):
        indices.append(int(path.stem))
        if indices == [0, 1, 2]:
            raise KeyboardInterrupt
        add(path, rows)

    monkeypatch.setattr(sweeping, "write_json", note)
    return indices


def test_an_interrupted_sweep_resumes(tmp_path, added):
    whole = sweep(lean, CARTPOLE, GRID, episodes=3)
    with pytest.raises(KeyboardInterrupt):
        sweep(lean, CARTPOLE, GRID, episodes=3, output=tmp_path)
    with pytest.raises(FileExistsError, match="other seed"):
        sweep(lean, CARTPOLE, GRID, episodes=3, seed=1, output=tmp_path)

    sweep(lean, CARTPOLE, GRID, episodes=3, output=tmp_path)
    assert added == [0, 1, 2, 2]
    assert_frame_equal(Report.load(tmp_path).episodes, whole.episodes)
    with pytest.raises(FileExistsError, match=r"episodes\.csv exists"):
        sweep(lean, CARTPOLE, GRID, output=tmp_path)
    sweep(lean, CARTPOLE, GRID, episodes=1, output=tmp_path, overwrite=True)
    assert len(Report.load(tmp_path).episodes) == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: [PPO("MlpPolicy", CARTPOLE, seed=seed) for seed in (0, 1)],
        lambda: [lambda o: int(o[2] > 0.1), lambda o: int(o[2] > 0.2)],
    ],
)
def test_a_changed_policy_does_not_resume(make, tmp_path):
    first, second = make()
    with pytest.raises(KeyboardInterrupt):
        sweep({"m": first, "f": interrupt}, CARTPOLE, GRID, episodes=1, output=tmp_path)
    with pytest.raises(FileExistsError, match="other policies"):
        sweep({"m": second, "f": lean}, CARTPOLE, GRID, episodes=1, output=tmp_path)
    sweep({"m": first, "f": lean}, CARTPOLE, GRID, episodes=1, output=tmp_path)


def test_a_format_1_unfinished_sweep_resumes(tmp_path, added):
    shutil.copytree(FIXTURES / "unfinished-sweep-1", tmp_path, dirs_exist_ok=True)
    with pytest.raises(FileExistsError, match="other policies"):
        sweep({"Counted": balance}, CARTPOLE, GRID, episodes=3, output=tmp_path)
    rows = sweep({"Counted": lean}, CARTPOLE, GRID, episodes=3, output=tmp_path).episodes
    assert added == [2]
    assert_frame_equal(rows, sweep({"Counted": lean}, CARTPOLE, GRID, episodes=3).episodes)


def test_one_episode_has_no_interval_to_break_on():
    with pytest.raises(ValueError, match="an interval needs two"):
        sweep(lean, CARTPOLE, GRID, episodes=1).breaking_point(1, on="low")
