"""What holds for every registered id."""

import copy
import itertools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym
import numpy as np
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
MUJOCO = "force_scale mass_scale damping_scale gravity_scale push"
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
SHORT = "RobustChain-v0", "RobustRareState-v0"  # of three steps
ROBOTS = {  # each has faults of its own, and no generic ones
    "RobustQuadruped-v0": {"torque_scale:FR_*": 0.7},
    "RobustArm-v0": {"torque_scale": 0.7},
}
GENERIC = [env_id for env_id in IDS if env_id not in ROBOTS]
every_id = pytest.mark.parametrize("env_id", IDS)
every_generic_id = pytest.mark.parametrize("env_id", GENERIC)


def same(first, second):
    return data_equivalence(first, second, exact=True)


def episodes(env, count=3):
    return [trajectory(env, seed, steps=60) for seed in range(count)]


def faults(env_id):
    """A level of each fault that suits the id."""
    levels = {"action_noise": 0.3, "action_drop": 0.3, "obs_drop": 0.3}
    levels |= {"action_delay": 1, "obs_delay": 1}
    if env_id in UPSTREAM:
        levels |= {"obs_gain": 0.9, "obs_bias": 0.01, "obs_noise": 0.01}
    if "Pendulum" in env_id or "push" in OWN[env_id]:
        levels |= {"action_gain": 0.9, "action_bias": 0.05, "action_jitter": 0.05}
    return levels


def shifted(env_id):
    if env_id in ROBOTS:
        return {"payload_kg": 1, "latency_ms": 10, "noise_scale": 1, **ROBOTS[env_id]}
    return {**dict.fromkeys(OWN[env_id], 0.7), **faults(env_id), "onset": 2, "ramp": 3}


@every_generic_id
def test_parameters(env_id):
    adversary = [] if env_id in UPSTREAM else ["radius", "divergence", "support"]
    outright = {"push": "mass_kg", "friction_scale": "friction"}  # each comes with that one
    more = [outright[name] for name in OWN[env_id] if name in outright]
    assert set(get_params(gym.make(env_id))) == {*shifted(env_id), *adversary, *more}


@every_id
def test_both_checkers(env_id):
    for params in {}, shifted(env_id):
        env = gym.make(env_id, **params)
        check_env(env.unwrapped, skip_render_check=True)
        sb3_check_env(env)
    assert "rgb_array" in env.metadata["render_modes"]
    assert EnvSpec.from_json(env.spec.to_json()).make(**shifted(env_id)).spec.max_episode_steps


@pytest.mark.parametrize("env_id", [i for i in GENERIC if "damping_scale" not in OWN[i]])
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


@pytest.mark.slow
def test_spawned_workers():
    envs = [gym.make(f"robust_gym:{env_id}", **shifted(env_id)) for env_id in IDS]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert same(list(pool.map(trajectory, envs)), list(map(trajectory, envs)))


@pytest.mark.parametrize(("env_id", "name"), [(i, name) for i in GENERIC for name in OWN[i]])
def test_every_level_of_every_parameter_is_another_world(env_id, name):
    """By more than rounding. The next tests, and `tests/perturbations`, check the directions."""
    env, runs = gym.make(env_id), []
    scales = [0.5, 0.8, 1, 1.2, 2] + [0] * (name == "force_scale")
    count = 30 if env_id not in UPSTREAM else 4 if name == "push" else 1
    still = np.zeros(env.action_space.shape) if name == "push" else None  # to last until a shove
    for level in scales if name.endswith("_scale") else [get_params(env)[name], 0.5, 0.9]:
        set_params(env, **{name: level})
        played = [trajectory(env, seed, steps=100, action=still) for seed in range(count)]
        runs.append([step[0] for run in played for step in run[1:]])
    for first, second in itertools.combinations(runs, 2):
        assert len(first) != len(second) or abs(np.subtract(first, second)).max() > 1e-4


@pytest.mark.parametrize(("env_id", "name"), [(i, name) for i in GENERIC for name in faults(i)])
@pytest.mark.slow
def test_every_fault_acts_more_at_a_higher_level_and_keeps_the_start_state(env_id, name):
    nominal = get_params(gym.make(env_id))[name]
    levels = [0, 1, 2] if "delay" in name else [nominal, nominal + 0.1, nominal + 0.9]
    count = 3 if env_id in UPSTREAM else 100 if env_id in SHORT else 10
    made = {"reach_prob": 1} if "RareState" in env_id else {}  # or actions rarely matter
    errors, starts = [], []
    for level in levels:
        inner = Tap(gym.make(UPSTREAM.get(env_id, env_id), **made))
        env = Tap(Perturb(inner, **{name: level}) if env_id in UPSTREAM else inner)
        registered = gym.make(env_id, **made, **{name: level})
        if env_id in UPSTREAM:
            assert same(episodes(env, count), episodes(registered, count))
            side = "observations" if name.startswith("obs") else "actions"
            errors.append(abs(np.subtract(getattr(env, side), getattr(inner, side))).mean())
        else:
            runs, plain = episodes(registered, count), episodes(inner, count)
            steps = itertools.zip_longest(itertools.chain(*runs), itertools.chain(*plain))
            errors.append(sum(ours != theirs for ours, theirs in steps))
        starts.append(registered.reset(seed=0)[0])
    assert 0 == errors[0] < errors[2]
    assert "delay" in name or errors[1] < errors[2]
    assert name in ("obs_gain", "obs_bias", "obs_noise") or same(starts[0], starts[2])


class Tap(gym.Wrapper):
    """Notes the signals that pass through it."""

    def __init__(self, env):
        super().__init__(env)
        self.actions, self.observations = [], []

    def step(self, action):
        result = self.env.step(action)
        self.actions.append(action)
        self.observations.append(result[0])
        return result


@every_generic_id
def test_an_onset_leaves_the_first_steps_exact(env_id):
    plain = episodes(gym.make(env_id), 20 if env_id not in UPSTREAM else 1)
    for name in [*OWN[env_id], *faults(env_id)]:
        level = 1 if name.endswith(("drop", "action_noise")) else shifted(env_id)[name]
        late = episodes(gym.make(env_id, onset=2, **{name: level}), len(plain))
        assert same([run[:3] for run in late], [run[:3] for run in plain]), name


@pytest.mark.parametrize("env_id", UPSTREAM)
def test_an_onset_changes_the_very_next_step(env_id):
    """Under commands that always pull and never repeat, so that these act on every step."""

    def run(**params):
        env = gym.make(env_id, **params)
        env.reset(seed=0)
        space = env.action_space
        if isinstance(space, gym.spaces.Box):
            return [env.step(space.high * share)[0] for share in (0.1, -0.1, 0.2)]
        return [env.step(action)[0] for action in (0, 0, min(2, space.n - 1))]

    plain = run()
    levels = {**shifted(env_id), "action_drop": 1, "obs_drop": 1}
    for name in levels.keys() - {"push", "friction_scale", "action_noise", "onset", "ramp"}:
        late = run(onset=2, **{name: levels[name]})
        assert same(late[:2], plain[:2]), name
        assert not same(late[2], plain[2]), name


def test_a_missing_extra_names_its_install_command():
    code = """
import sys, gymnasium, robust_gym
sys.modules["mujoco"] = sys.modules["Box2D"] = None
for name in "Hopper", "LunarLander", "Quadruped":
    try:
        gymnasium.make(f"Robust{name}-v0")
    except ImportError as error:
        print(error)
"""
    output = python("-c", code).stdout
    for extra in "mujoco", "box2d", "robots":
        assert f'pip install "robust-gym[{extra}]"' in output
