"""What holds for every registered id."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from robust_gym import Perturb, get_params, set_params
from robust_gym.envs import IDS
from tests.helpers import python, trajectory

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
UPSTREAM = {
    f"Robust{name.split('-')[0]}-v0": name
    for name in (
        *("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0", "LunarLander-v3"),
        *("InvertedPendulum-v5", "Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5"),
    )
}
MUJOCO = "force_scale mass_scale damping_scale gravity_scale"
OWN = {
    "CartPole": "force_scale length_scale pole_mass_scale cart_mass_scale gravity_scale",
    "Acrobot": "force_scale length_scale mass_scale",
    "Pendulum": "force_scale length_scale mass_scale gravity_scale",
    "MountainCar": "force_scale gravity_scale",
    "LunarLander": "mass_scale gravity_scale wind",
    "InvertedPendulum": MUJOCO,
    **dict.fromkeys(("Hopper", "Walker2d", "HalfCheetah", "Ant"), f"{MUJOCO} friction_scale"),
    "FrozenLake": "action_reversal slip",
    "Chain": "shift",
    "RareState": "reach_prob",
    "CliffWalking": "slip",
}
OWN = {f"Robust{name}-v0": names.split() for name, names in OWN.items()}
every_id = pytest.mark.parametrize("env_id", IDS)


def same(first, second):
    return data_equivalence(first, second, exact=True)


def episodes(env, count=3):
    return [trajectory(env, seed, steps=60) for seed in range(count)]


def shifted(env_id):
    return {
        **dict.fromkeys(OWN[env_id], 0.7),
        "action_noise": 0.3,
        "action_delay": 1,
        "obs_delay": 1,
    }


@every_id
def test_parameters(env_id):
    rest = ["obs_noise"] if env_id in UPSTREAM else ["radius", "divergence", "support"]
    expected = {*OWN[env_id], "action_noise", "action_delay", "obs_delay", *rest}
    assert set(get_params(gym.make(env_id))) == expected


@every_id
def test_both_checkers(env_id):
    for params in {}, shifted(env_id):
        env = gym.make(env_id, **params)
        check_env(env.unwrapped, skip_render_check=True)
        sb3_check_env(env)
    assert "rgb_array" in env.metadata["render_modes"]
    assert EnvSpec.from_json(env.spec.to_json()).make(action_noise=0).spec.max_episode_steps


@pytest.mark.parametrize("env_id", [i for i in IDS if "damping_scale" not in OWN[i]])
def test_rendering_shows_the_state(env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    trajectory(env, seed=1, steps=12)
    assert first.shape[2] == 3
    assert (first != env.render()).any()


@pytest.mark.parametrize("env_id", UPSTREAM)
def test_nominal_equals_upstream_even_after_a_shift(env_id):
    env, upstream = gym.make(env_id), gym.make(UPSTREAM[env_id])
    for field in "max_episode_steps", "reward_threshold":
        assert getattr(env.spec, field) == getattr(upstream.spec, field)

    def plain(runs):  # upstream's rewards and flags may be numpy's or ints
        return [
            [run[0], *((o, float(r), bool(a), bool(b)) for o, r, a, b in run[1:])] for run in runs
        ]

    expected, nominal = plain(episodes(upstream)), get_params(env)
    assert same(episodes(env), expected)
    set_params(env, **shifted(env_id))
    assert same(episodes(env), episodes(Perturb(upstream, **shifted(env_id))))
    set_params(env, **nominal)
    assert same(episodes(env), expected)
    assert (env.observation_space, env.action_space) == (
        upstream.observation_space,
        upstream.action_space,
    )


@every_id
def test_replay_and_copies_are_the_same_and_nothing_compounds(env_id):
    env = gym.make(env_id)
    set_params(env, **shifted(env_id))
    first = episodes(env)
    for twin in env, copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        assert same(episodes(twin), first)


def test_spawned_workers():
    envs = [gym.make(f"robust_gym:{env_id}", **shifted(env_id)) for env_id in IDS]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert same(list(pool.map(trajectory, envs)), list(map(trajectory, envs)))


@pytest.mark.parametrize(("env_id", "name"), [(i, name) for i in IDS for name in OWN[i]])
def test_every_level_of_every_parameter_is_another_world(env_id, name):
    env, runs = gym.make(env_id), []
    scales = [0.5, 0.8, 1, 1.2, 2] + [0] * (name == "force_scale")
    for level in scales if name.endswith("_scale") else [get_params(env)[name], 0.5, 0.9]:
        set_params(env, **{name: level})
        runs.append(episodes(env, 1 if env_id in UPSTREAM else 30))
    assert not any(same(run, other) for i, run in enumerate(runs) for other in runs[:i])


@every_id
@pytest.mark.parametrize("shift", [{"action_noise": 0.9}, {"action_delay": 1}, {"obs_delay": 1}])
def test_noise_and_delays_act_and_keep_the_start_state(env_id, shift):
    count = 2 if env_id in UPSTREAM else 300 if "Rare" in env_id else 20
    plain, noisy = episodes(gym.make(env_id), count), episodes(gym.make(env_id, **shift), count)
    assert same([run[0] for run in plain], [run[0] for run in noisy])
    assert not same(plain, noisy)


def test_a_missing_extra_names_its_install_command():
    code = """
import sys, gymnasium, robust_gym
sys.modules["mujoco"] = sys.modules["Box2D"] = None
for name in "Hopper", "LunarLander":
    try:
        gymnasium.make(f"Robust{name}-v0")
    except ImportError as error:
        print(error)
"""
    output = python("-c", code).stdout
    assert all(f'pip install "robust-gym[{extra}]"' in output for extra in ("mujoco", "box2d"))
