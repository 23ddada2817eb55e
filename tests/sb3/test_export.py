"""An exported file acts as its model does."""

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import robust_gym
from robust_agents import ORBIT, RFLTV, OptimisticRFLTV, Policy, RobustSAC, export
from robust_gym.policies.actor import Interface

SEEN = spaces.Box(np.float32([-9, 0, 100]), np.float32([9, 1, 300]))
UNEVEN = spaces.Box(np.float32([-2, 0]), np.float32([1, 5]))
CHOICE = spaces.Discrete(3)
IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)


class Drawn(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def build(agent, seen, acts, normalize=False, **options):
    envs = make_vec_env(lambda: Drawn(seen, acts), seed=0)
    if normalize:
        keys = ["state"] if isinstance(seen, spaces.Dict) else None
        envs = VecNormalize(envs, clip_obs=1.2, norm_obs_keys=keys)
        for _ in range(30):
            envs.reset()
    kind = "MultiInput" if isinstance(seen, spaces.Dict) else "Cnn" if seen is IMAGE else "Mlp"
    if hasattr(agent, "_store_transition"):
        options["buffer_size"] = 10
    model = agent(f"{kind}Policy", envs, seed=0, **options)
    if issubclass(agent, PPO | A2C):
        model.policy.action_net.weight.data *= 300  # so that actions differ, and some are clipped
    return model


def assert_same_actions(model, path, seen):
    seen.seed(1)
    observations = [seen.sample() for _ in range(50)]
    actor = robust_gym.load_policy(export(model, path))
    actor.fit("file", Interface(seen, model.action_space))
    found, _ = actor.act(observations, actor.start(50, 0), np.ones(50, bool))
    policy = model if isinstance(model, Policy) else Policy(model)
    expected = [policy.predict(each, deterministic=True)[0] for each in observations]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.onnx"


@pytest.mark.parametrize(
    ("agent", "acts", "options"),
    [
        (PPO, UNEVEN, {}),
        (PPO, UNEVEN, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (PPO, spaces.Box(-1, 1, (2, 2)), {"policy_kwargs": {"share_features_extractor": False}}),
        (PPO, spaces.MultiDiscrete([2, 3]), {}),
        (PPO, spaces.MultiBinary(3), {}),
        (A2C, CHOICE, {}),
        (SAC, UNEVEN, {}),
        (SAC, UNEVEN, {"use_sde": True}),
        (TD3, UNEVEN, {}),
        (DDPG, spaces.Box(-1, 1, (1,)), {}),
        (DQN, CHOICE, {}),
        (RFLTV, CHOICE, {}),
        (OptimisticRFLTV, CHOICE, {}),
    ],
)
def test_an_agent_behind_vec_normalize(agent, acts, options, path):
    assert_same_actions(build(agent, SEEN, acts, normalize=True, **options), path, SEEN)


@pytest.mark.parametrize(
    ("name", "acts"), [("TQC", UNEVEN), ("CrossQ", UNEVEN), ("QRDQN", CHOICE), ("ARS", UNEVEN)]
)
def test_an_agent_of_sb3_contrib(name, acts, path):
    agent = getattr(pytest.importorskip("sb3_contrib"), name)
    options = {"zero_policy": False} if name == "ARS" else {}
    assert_same_actions(build(agent, SEEN, acts, normalize=True, **options), path, SEEN)


def test_robust_sacs_own_statistics(path):
    model = build(RobustSAC, SEEN, UNEVEN)
    model.actor.features_extractor.show(np.array([SEEN.low, SEEN.high]))
    assert_same_actions(model, path, SEEN)


@pytest.mark.parametrize(
    "seen",
    [
        spaces.Discrete(5),
        spaces.MultiDiscrete([2, 4]),
        spaces.Box(-1, 1, (2, 3), np.float64),
        spaces.Dict(state=SEEN, mode=spaces.Discrete(3)),
        IMAGE,
    ],
    ids=lambda space: type(space).__name__,
)
def test_an_observation_of_any_kind(seen, path):
    model = build(PPO, seen, UNEVEN, normalize=isinstance(seen, spaces.Dict), n_steps=64)
    assert_same_actions(model, path, seen)


def test_the_graph_is_plain_and_the_export_leaves_no_trace(path):
    model = build(PPO, SEEN, spaces.Box(-1, 1, (2,)), normalize=True)
    draws = torch.get_rng_state()
    graph = onnx.load(export(model, path)).graph
    ports = [*graph.input, *graph.output]
    assert [port.name for port in ports] == ["obs", "actions"]
    assert all(port.type.tensor_type.shape.dim[0].dim_param for port in ports)
    plain = {"Constant", "Identity", "Cast", "Flatten", "Sub", "Div", "Clip", "Gemm", "Tanh"}
    assert {node.op_type for node in graph.node} <= plain
    assert list(path.parent.iterdir()) == [path]
    assert torch.equal(draws, torch.get_rng_state())


def test_a_file_is_replaced_only_with_overwrite(path):
    model = build(PPO, SEEN, CHOICE)
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        export(model, path)
    assert path.read_text() == "mine"
    assert robust_gym.load_policy(export(model, path, overwrite=True)).input_size == 3
    with pytest.raises(ValueError, match=r"must end in \.onnx"):
        export(model, path.with_suffix(".zip"))


def test_a_zip_needs_its_statistics(path, tmp_path):
    model = build(PPO, SEEN, UNEVEN, normalize=True, n_steps=8, batch_size=8, n_epochs=1).learn(8)
    model.save(tmp_path / "bare.zip")
    with pytest.raises(ValueError, match="behind VecNormalize"):
        export(PPO.load(tmp_path / "bare.zip"), path)
    Policy(model).save(tmp_path / "whole.zip")
    assert_same_actions(Policy.load(tmp_path / "whole.zip"), path, SEEN)


class Halved(PPO):
    def predict(self, *arguments, **keywords):
        actions, state = super().predict(*arguments, **keywords)
        return actions / 2, state


def contrib(name, policy):
    return getattr(pytest.importorskip("sb3_contrib"), name)(policy, "CartPole-v1")


def with_history():
    return Policy(PPO("MlpPolicy", robust_gym.History(gym.make("CartPole-v1"), 2)), history=2)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: contrib("RecurrentPPO", "MlpLstmPolicy"), "RecurrentPPO is recurrent"),
        (lambda: contrib("MaskablePPO", "MlpPolicy"), "takes action masks"),
        (lambda: PPO("MlpPolicy", VecFrameStack(make_vec_env("CartPole-v1"), 2)), "n_stack=2"),
        (with_history, "history=2"),
        (lambda: ORBIT("TabularPolicy", "FrozenLake-v1"), "outside a network"),
        (lambda: build(Halved, SEEN, UNEVEN), "differs from Halved.predict"),
    ],
)
def test_what_a_file_cannot_hold_is_refused_and_nothing_is_written(make, cause, path):
    with pytest.raises(ValueError, match=cause):
        export(make(), path)
    assert not list(path.parent.iterdir())
