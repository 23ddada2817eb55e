import copy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from pandas.testing import assert_frame_equal
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage

from robust_agents import Policy
from robust_gym import sweep
from tests.helpers import CARTPOLE, echo

IMAGE, VECTOR = spaces.Box(0, 255, (36, 38, 3), np.uint8), spaces.Box(0, 9, (3,))
MATRIX = spaces.Box(0, 9, (2, 4))


@pytest.mark.parametrize(
    ("space", "wrap"),
    [
        (VECTOR, VecNormalize),
        (VECTOR, lambda envs: VecFrameStack(VecNormalize(envs), 3)),
        (VECTOR, lambda envs: VecNormalize(VecFrameStack(envs, 3))),
        (MATRIX, lambda envs: VecFrameStack(envs, 2, "first")),
        (MATRIX, lambda envs: VecFrameStack(envs, 2, "last")),
        (IMAGE, lambda envs: VecFrameStack(envs, 2)),
        (IMAGE, VecNormalize),
        (IMAGE, lambda envs: VecNormalize(envs, norm_obs=False)),
        (IMAGE, lambda envs: VecNormalize(VecTransposeImage(envs))),
        (IMAGE, lambda envs: VecNormalize(VecFrameStack(envs, 2))),
        (IMAGE, lambda envs: VecFrameStack(VecNormalize(envs), 2)),
        (IMAGE, lambda envs: VecNormalize(VecFrameStack(VecTransposeImage(envs), 2))),
        (IMAGE, lambda envs: VecFrameStack(VecNormalize(VecTransposeImage(envs)), 2, "first")),
        (spaces.Box(0, 255, (1, 36, 38), np.uint8), lambda envs: VecFrameStack(envs, 2)),
        (
            spaces.Dict(a=VECTOR, b=IMAGE),
            lambda e: VecFrameStack(VecNormalize(e, norm_obs_keys=["a"]), 2),
        ),
    ],
)
def test_the_model_gets_what_it_saw_in_training(space, wrap, tmp_path):
    def make():
        return make_vec_env(
            lambda: echo(4, observation_space=copy.deepcopy(space), action_space=spaces.Box(-9, 9)),
            2,
            seed=0,
        )

    raw, wrapped = make(), wrap(make())
    name = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    model = A2C(name, wrapped, policy_kwargs={"net_arch": []}).learn(10)
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    Policy(model).save(tmp_path / "model")
    for policy in Policy(model), Policy.load(tmp_path / "model"):
        raw.seed(0)
        wrapped.seed(0)
        state, starts = None, np.ones(2, bool)
        plain, prepared = raw.reset(), wrapped.reset()
        for _ in range(7):
            actions, state = policy.predict(plain, state, starts, deterministic=True)
            assert np.array_equal(actions, model.predict(prepared, deterministic=True)[0])
            (plain, _, starts, _), prepared = raw.step(actions), wrapped.step(actions)[0]
    assert policy.predict(space.sample())[0].shape == (1,)


def test_a_saved_policy_sweeps_the_same_in_workers(tmp_path):
    normalizer = VecNormalize(make_vec_env(CARTPOLE))
    model = A2C("MlpPolicy", VecFrameStack(normalizer, 2), seed=0).learn(200)
    model.save(tmp_path / "model")
    normalizer.save(tmp_path / "stats.pkl")
    loaded = Policy.load(tmp_path / "model", tmp_path / "stats.pkl", n_stack=2)
    grid = {"force_scale": [0.5, 1]}
    ours, theirs = (
        sweep(Policy(model), CARTPOLE, grid, episodes=4),
        sweep(loaded, CARTPOLE, grid, episodes=4, n_jobs=2),
    )
    assert_frame_equal(ours.episodes, theirs.episodes)
    for options, message in (
        ({"n_stack": 3}, "n_stack=3"),
        ({"vec_normalize": normalizer}, "is for"),
    ):
        with pytest.raises(ValueError, match=message):
            Policy.load(tmp_path / "model.zip", **options)
    with pytest.raises(ValueError, match="corrupt"):
        Policy(model, tmp_path / "model.zip")


@pytest.mark.parametrize("cls", [A2C, DDPG, DQN, PPO, SAC, TD3])
def test_load_tells_the_algorithm(cls, tmp_path):
    cls("MlpPolicy", CARTPOLE if cls is DQN else "Pendulum-v1").save(tmp_path / "model")
    assert issubclass(cls, type(Policy.load(tmp_path / "model").model))


def test_a_recurrent_model_from_another_package(tmp_path):
    from sb3_contrib import RecurrentPPO

    RecurrentPPO("MlpLstmPolicy", CARTPOLE, policy_kwargs={"lstm_hidden_size": 8}).save(
        tmp_path / "model"
    )
    with pytest.raises(ValueError, match="Name it with agent"):
        Policy.load(tmp_path / "model")
    policy = Policy.load(tmp_path / "model", agent="sb3_contrib:RecurrentPPO")
    together, alone = (
        sweep(policy, CARTPOLE, {"force_scale": [1]}, episodes=4, batch_size=n) for n in (4, 1)
    )
    assert_frame_equal(together.episodes, alone.episodes)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_zip_without_its_statistics_is_refused(tmp_path):
    envs, arguments = VecNormalize(make_vec_env(CARTPOLE)), (CARTPOLE, {"force_scale": [1]})
    for name, env in ("plain", CARTPOLE), ("normalized", envs):
        A2C("MlpPolicy", env, device="cpu").learn(5).save(tmp_path / name)
    sweep(Policy.load(tmp_path / "plain"), *arguments, episodes=1)
    sweep(Policy.load(tmp_path / "normalized", envs), *arguments, episodes=1)
    with pytest.raises(ValueError, match="raw observations"):
        sweep(Policy.load(tmp_path / "normalized"), *arguments, episodes=1)


def test_a_path_is_no_model():
    with pytest.raises(ValueError, match=r"Policy\.load"):
        Policy("model.zip")


def test_a_plain_zip_is_told_its_stacking_order(tmp_path):
    def make():
        return echo(3, observation_space=copy.deepcopy(MATRIX), action_space=spaces.Box(-9, 9))

    def actions(policy):
        report = sweep(policy, make, {"action_noise": [0]}, episodes=2, info_keys=["action"])
        return list(report.episodes["action"])

    model = A2C("MlpPolicy", VecFrameStack(make_vec_env(make), 2, "first"))
    model.save(path := tmp_path / "model")
    assert actions(Policy.load(path, n_stack=2, channels_order="first")) == actions(Policy(model))
    with pytest.raises(ValueError, match="channels_order"):
        actions(Policy.load(path, n_stack=2))


class Signpost(gym.Env):
    """Pays 1 for the action 1. Its reading is near 100, and near 0 once it is normalised."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(100, 1, 1).astype(np.float32), {}

    def step(self, action):
        return self.reset()[0], float(action), True, False, {}


def signpost_reader(envs):
    """A DQN that takes the action 1 below a reading of 50, and has earned its record so."""
    options = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0}
    model = DQN("MlpPolicy", envs, 0, 20, policy_kwargs={"net_arch": []}, **options)
    layer = model.q_net.q_net[0]
    layer.weight.data, layer.bias.data = th.tensor([[1.0], [0.0]]), th.tensor([0.0, 50.0])
    return model.learn(12)


def signpost_score(policy, env=Signpost):
    return sweep(policy, env, worlds=[{}], episodes=2).summary()["mean"].item()


def test_an_off_policy_zip_that_scores_far_below_its_training_must_say_what_it_needs(tmp_path):
    envs, path = VecNormalize(make_vec_env(Signpost)), tmp_path / "model.zip"
    signpost_reader(envs).save(path)
    for policy in Policy.load(path), DQN.load(path), DQN.load(path, Signpost()):
        with pytest.raises(ValueError, match=r"scores 0 .* far below the 1 .* VecNormalize"):
            signpost_score(policy)
    assert signpost_score(Policy.load(path, envs)) == 1
    assert signpost_score(Policy.load(path, False)) == 0


def test_a_model_that_is_known_to_be_raw_or_scores_as_in_training_is_not_asked(tmp_path):
    def near_zero():
        return gym.wrappers.TransformObservation(Signpost(), lambda seen: seen - 100, None)

    model = signpost_reader(near_zero())
    model.save(tmp_path / "plain")
    Policy(model).save(tmp_path / "ours")
    assert signpost_score(Policy.load(tmp_path / "plain"), near_zero) == 1
    assert signpost_score(model) == signpost_score(Policy.load(tmp_path / "ours")) == 0


def test_the_word_that_a_model_is_raw_does_not_outlive_its_training(tmp_path):
    Policy(signpost_reader(Signpost()), False).save(tmp_path / "old")
    DQN.load(tmp_path / "old", VecNormalize(make_vec_env(Signpost))).learn(12).save(
        tmp_path / "new"
    )
    with pytest.raises(ValueError, match="far below"):
        signpost_score(Policy.load(tmp_path / "new"))
