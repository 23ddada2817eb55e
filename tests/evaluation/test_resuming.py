"""A folder holds the results of one policy in one env, from one writer."""

import functools
import json
import operator
import shutil

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from pandas.testing import assert_frame_equal
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents import Policy
from robust_gym import Report, sweep
from robust_gym.evaluation.play import sweep as sweeping
from tests.helpers import CARTPOLE, FIXTURES, echo, lean

GRID = {"action_noise": [0, 0.5, 1]}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Sweeps into one folder, and returns the trials that it played. `stop` ends it after one."""
    add = sweeping.write_json

    def run(policy, env=echo, grid=GRID, stop=False, **options):
        played = []

        def note(path, rows):
            add(path, rows)
            played.append(int(path.stem))
            if stop:
                raise KeyboardInterrupt

        monkeypatch.setattr(sweeping, "write_json", note)
        try:
            sweep({"p": policy}, env, grid, **{"episodes": 2, "output": tmp_path, **options})
        except KeyboardInterrupt:
            assert stop
        return played

    return run


def constant(observation, action=0):
    return action


class Table:
    def __init__(self, action):
        self.actions = np.array([action])

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return self.actions.repeat(len(observation)), None


class Network(th.nn.Module):
    """Its weights are always the same, and what it does is set beside them."""

    def __init__(self, action):
        super().__init__()
        self.gain, self.actions = th.nn.Parameter(th.ones(1)), [action]

    def forward(self, observation):
        return self.actions[0]


def reading_a_global(action):
    return eval("lambda observation: ACTION", {"ACTION": action, "__name__": "__main__"})


def calling_a_helper(action):
    helper = [lambda: 0, lambda: 1][action]
    return lambda observation: helper()


POLICIES = {
    "closure": lambda action: lambda observation: action,
    "default": lambda action: lambda observation, action=action: action,
    "partial": lambda action: functools.partial(constant, action=action),
    "global": reading_a_global,
    "helper": calling_a_helper,
    "object": Table,
    "module": Network,
    "weights": lambda seed: A2C("MlpPolicy", echo(), seed=seed).policy,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", POLICIES)
def test_only_the_same_policy_resumes(run, kind):
    make = POLICIES[kind]
    assert run(make(0), stop=True) == [0]
    with pytest.raises(FileExistsError, match="other policies"):
        run(make(1))
    assert run(make(0)) == [1, 2]


def test_the_same_weights_with_other_exploration_do_not_resume(run):
    model = DQN("MlpPolicy", echo(), buffer_size=1, seed=0)
    run(Policy(model), deterministic=False, stop=True)
    model.exploration_rate = 0.9
    with pytest.raises(FileExistsError, match="other policies"):
        run(Policy(model), deterministic=False)


def test_the_same_statistics_with_other_clipping_do_not_resume(run):
    def make():
        return echo(action_space=spaces.Box(-9, 9))

    envs = VecNormalize(make_vec_env(make))
    model = A2C("MlpPolicy", envs, seed=0)
    run(Policy(model), make, stop=True)
    envs.clip_obs = 1.0
    with pytest.raises(FileExistsError, match="other policies"):
        run(Policy(model), make)


def paying(reward):
    return lambda: echo(reward=reward)


def test_only_the_same_env_resumes(run):
    run(constant, paying(1.0), stop=True)
    with pytest.raises(FileExistsError, match="another env"):
        run(constant, paying(2.0))
    assert run(constant, paying(1.0)) == [1, 2]


def test_an_edited_env_does_not_resume(run):
    before, after = lambda: echo(5), lambda: echo(6)
    run(constant, before, stop=True)
    with pytest.raises(FileExistsError, match="another env"):
        run(constant, after)
    assert run(constant, after, overwrite=True) == [0, 1, 2]


def test_other_worlds_under_the_same_names_do_not_resume(run):
    def worlds(noise):
        return {"calm": {}, "noisy": {"action_noise": noise}}

    run(constant, grid=None, worlds=worlds(0.5), stop=True)
    with pytest.raises(FileExistsError, match="other worlds"):
        run(constant, grid=None, worlds=worlds(0.6))
    assert run(constant, grid=None, worlds=worlds(0.5)) == [1]


def test_a_value_that_changes_no_step_resumes(run):
    calls = []

    def policy(observation):
        calls.append(1)
        return 0

    run(policy, stop=True)
    assert run(policy) == [1, 2]


def test_parts_without_their_settings_are_never_adopted(run, tmp_path):
    run(constant, stop=True)
    parts = tmp_path / "unfinished-sweep" / "work"
    (parts / "0.json").rename(parts / "2.json")
    (tmp_path / ".written.json").unlink()
    run(constant, seed=5, stop=True)
    assert run(constant, seed=5) == [1, 2]


def test_a_second_writer_is_refused_and_the_first_finishes(tmp_path):
    other, refusals = sweep(lean, CARTPOLE, GRID, episodes=1), []

    def intruding(observation):
        for write in (
            lambda: other.save(tmp_path, overwrite=True),
            lambda: sweep(lean, CARTPOLE, GRID, episodes=1, output=tmp_path, overwrite=True),
        ):
            with pytest.raises(BlockingIOError, match="Another run is writing") as refusal:
                write()
            refusals.append(refusal)
        return 0

    sweep(intruding, lambda: echo(1), {"obs_delay": [0]}, episodes=1, output=tmp_path)
    assert refusals
    assert Report.load(tmp_path).settings["grid"] == {"obs_delay": [0]}
    other.save(tmp_path, overwrite=True)  # the lock is free again


def test_a_format_2_unfinished_sweep_resumes(run, tmp_path):
    shutil.copytree(FIXTURES / "unfinished-sweep-2", tmp_path, dirs_exist_ok=True)
    header = json.loads((tmp_path / "unfinished-sweep" / "settings.json").read_text())
    assert header["format_version"] == 2
    policy = functools.partial(operator.and_, 3)
    with pytest.raises(FileExistsError, match="other policies"):
        run(functools.partial(operator.pow, 1), "FrozenLake-v1")
    assert run(policy, "FrozenLake-v1") == [1, 2]
    whole = sweep({"p": policy}, "FrozenLake-v1", GRID, episodes=2)
    assert_frame_equal(Report.load(tmp_path).episodes, whole.episodes)
