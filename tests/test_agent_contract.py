"""What every agent owes to an SB3 script. A new agent joins by adding a line to `AGENTS`."""

import inspect
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import (
    CheckpointCallback,
    EvalCallback,
    StopTrainingOnMaxEpisodes,
)
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

import robust_agents
from robust_gym import get_params, set_params
from tests.helpers import CARTPOLE, FIXTURES, python
from tests.weights import weights

STEPS = 120
DEEP = {"learning_starts": 40, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}, "radius": 0.3}
PPO = {"n_steps": 20, "batch_size": 20, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
SAC_KWARGS = {"net_arch": [8], "use_sde": False}  # SB3 would add the second


class Agent(NamedTuple):
    name: str
    env: str
    settings: dict

    @property
    def cls(self):
        return getattr(robust_agents, self.name)

    def make(self, env=None, **kwargs):
        lanes = {"n_envs": 1} if self.name == "RobustPPO" and env is None else {}
        options = {"seed": 0, **self.settings, **lanes, **kwargs}
        return self.cls("MlpPolicy", env or self.env, **options)


AGENTS = [
    Agent("RFLTV", CARTPOLE, {**DEEP, "backup": "fail_state", "fail_value": -1.0}),
    Agent("ORBIT", "RobustChain-v0", {"divergence": "kl", "penalty": 0.5, "stationary": False}),
    Agent(
        "OptimisticRFLTV", CARTPOLE, {**DEEP, "n_candidates": 3, "confidence": 2, "prior_scale": 3}
    ),
    Agent("LinearRFLTV", "RobustChain-v0", {"radius": 0.3, "ridge": 0.5, "bonus_scale": 0.1}),
    Agent("OPROVI", "RobustChain-v0", {"radius": 0.3, "bonus_kwargs": {"c1": 2}}),
    Agent("RobustSAC", "RobustPendulum-v0", {**DEEP, "shake": 0.1, "policy_kwargs": SAC_KWARGS}),
    Agent("RobustPPO", "RobustPendulum-v0", {**PPO, "ranges": {"mass_scale": (0.5, 2)}}),
]


@pytest.fixture(params=AGENTS, ids=lambda agent: agent.name)
def agent(request):
    return request.param


def behaviour(model):
    model.observation_space.seed(0)
    observations = np.array([model.observation_space.sample() for _ in range(30)])
    starts = np.ones(30, bool)
    return model.predict(observations, episode_start=starts, deterministic=True)[0].tolist()


def test_arguments_are_kept_as_attributes(agent):
    model = agent.make(device="cpu")
    assert isinstance(model, BaseAlgorithm)
    names = set(inspect.signature(agent.cls).parameters) - {"_init_setup_model", "args", "kwargs"}
    assert all(hasattr(model, name) for name in names)
    assert {name: getattr(model, name) for name in agent.settings} == agent.settings


def test_the_same_seed_gives_the_same_weights(agent):
    first, again, other = (weights(agent.make(seed=s).learn(STEPS)) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.slow
def test_spawned_workers_learn_what_local_envs_do(agent):
    local = agent.make(make_vec_env(agent.env, 2, seed=0)).learn(STEPS)
    spawn = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "spawn"}}
    envs = make_vec_env(f"robust_gym:{agent.env}", 2, seed=0, **spawn)
    try:
        assert weights(agent.make(envs).learn(STEPS)) == weights(local)
        with pytest.raises(ValueError, match="action_noise"):
            set_params(envs, action_noise=2)
        assert get_params(envs)["action_noise"] == 0  # the workers survived
    finally:
        envs.close()


def test_vec_normalize(agent):
    envs = VecNormalize(make_vec_env(agent.env, 2), norm_obs=agent.env != "RobustChain-v0")
    model = agent.make(envs)
    before = weights(model)
    assert weights(model.learn(STEPS)) != before
    assert model.get_vec_normalize_env() is envs


def test_callbacks_and_evaluate_policy(agent, tmp_path):
    judge = make_vec_env(agent.env)
    callbacks = [
        EvalCallback(judge, n_eval_episodes=2, eval_freq=50, best_model_save_path=tmp_path),
        CheckpointCallback(50, tmp_path),
    ]
    model = agent.make().learn(STEPS, callbacks, log_interval=None)
    assert agent.cls.load(tmp_path / "rl_model_100_steps").num_timesteps == 100
    assert agent.cls.load(tmp_path / "best_model").num_timesteps in (50, 100)
    assert np.isfinite(evaluate_policy(model, judge, n_eval_episodes=3)).all()
    assert len(agent.make().learn(10**6, StopTrainingOnMaxEpisodes(3)).ep_info_buffer) in (2, 3)


def test_tensorboard_and_the_progress_bar(agent, tmp_path, capsys):
    steps = 2 * STEPS  # past Pendulum's first episode
    agent.make(tensorboard_log=str(tmp_path)).learn(steps, log_interval=1, progress_bar=True)
    (events,) = tmp_path.glob(f"{agent.name}_1/events*")
    assert b"rollout/ep_rew_mean" in events.read_bytes()
    assert f"{steps}/{steps}" in "".join(capsys.readouterr())


def check_in_a_new_process(folder):
    for agent in AGENTS:
        model = agent.cls.load(folder / agent.name, make_vec_env(agent.env))
        expected = pickle.loads((folder / f"{agent.name}.pickle").read_bytes())
        assert (weights(model), behaviour(model)) == expected  # weights and all optimizers
        assert {name: getattr(model, name) for name in agent.settings} == agent.settings
        model.learn(STEPS, reset_num_timesteps=False)
        assert model.num_timesteps == 2 * STEPS
        assert weights(model) != expected[0]
        for name, saved in model.get_parameters().items():
            if "optimizer" in name:
                assert {int(s["step"]) for s in saved["state"].values()} == {model._n_updates}


@pytest.mark.slow
def test_save_load_and_resume(tmp_path):
    for agent in AGENTS:
        model = agent.make().learn(STEPS)
        model.save(tmp_path / agent.name)
        expected = pickle.dumps((weights(model), behaviour(model)))
        (tmp_path / f"{agent.name}.pickle").write_bytes(expected)
    code = f"import pathlib, {__name__} as t; t.check_in_a_new_process(pathlib.Path())"
    python("-c", code, cwd=tmp_path)


def test_a_failed_save_keeps_the_old_file(agent, tmp_path):
    model = agent.make()
    model.save(tmp_path / "model.zip")
    before = (tmp_path / "model.zip").read_bytes()
    model.unpicklable = (step for step in ())
    with pytest.raises(TypeError):
        model.save(tmp_path / "model.zip")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_newer_format_is_refused(agent, tmp_path):
    model = agent.make()
    model.format_version = 99
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        agent.cls.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("folder", "agent"),
    [
        *(("models-1", agent) for agent in AGENTS[:5]),
        *(("models-3", agent) for agent in AGENTS[1:6]),
        ("models-4", AGENTS[6]),
    ],
    ids=lambda given: getattr(given, "name", given),
)
def test_a_released_model_opens(folder, agent):
    model = agent.cls.load(FIXTURES / folder / agent.name, make_vec_env(agent.env))
    expected = np.load(FIXTURES / folder / f"{agent.name}.npz")
    starts = np.ones(len(expected["actions"]), bool)
    actions = model.predict(expected["observations"], episode_start=starts, deterministic=True)[0]
    assert actions == pytest.approx(expected["actions"], abs=1e-5)
    assert model.learn(STEPS, reset_num_timesteps=False).num_timesteps == 2 * STEPS
