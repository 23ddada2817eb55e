"""Gains, biases, jitter and drops, whole and by part."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from robust_gym import DomainRandomization, Param, Perturb, get_params, set_params, usual_ranges
from tests.helpers import CARTPOLE, Echo, set_drag, trajectory
from tests.perturbations.models import Model, arm
from tests.perturbations.test_signals import received

COMMANDS = spaces.Box(np.float32([-2, 0]), np.float32([2, 10]))
KEYED = spaces.Dict(
    {"a b": spaces.Box(-99, 99, (2,)), "$c": spaces.Box(-99, 99), "n": spaces.Discrete(99)}
)


def sent(actions, **params):
    return np.array(received(Perturb(Echo(action_space=COMMANDS), **params), np.float32(actions)))


def read(steps, space=None, **params):
    env = Perturb(Echo(space), **params)
    return [env.reset(seed=0)[0], *(env.step(0)[0] for _ in range(steps))]


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"action_gain": 0.5}, [0.5, 2]),
        ({"action_bias": 0.1}, [1.2, 4.5]),
        ({"action_gain": 0.5, "action_bias": 0.1}, [0.7, 2.5]),
        ({"action_gain": 3, "action_bias": -0.6}, [1.8, 9]),  # clipped once, at the end
        ({"action_gain": 9}, [2, 10]),
        ({"action_gain": 0.5, "action_gain:1": 3}, [0.5, 6]),
        ({"action_bias": 0.1, "action_bias:0": 0.2}, [1.6, 4.5]),
        ({"action_gain:0": 0}, [0, 4]),
    ],
)
def test_a_command_worked(params, expected):
    assert sent([[1, 4]], **params)[0] == pytest.approx(expected)


def test_a_command_that_no_gain_bias_or_jitter_touched_is_not_clipped():
    assert sent([[7, 4]], action_delay=1, action_drop=0.5)[0].tolist() == [7, 4]


def test_jitter_is_a_share_of_half_the_range():
    found = sent([[0, 5]] * 3000, action_jitter=0.05, **{"action_jitter:1": 0.05})
    assert found.std(axis=0) == pytest.approx([0.1, 0.5], rel=0.05)
    assert found.mean(axis=0) == pytest.approx([0, 5], abs=0.03)


def test_a_lost_command_repeats_the_last_and_a_parts_chance_adds():
    actions = np.linspace([0, 0], [1, 1], 4000)
    found = sent(actions, action_drop=0.3, **{"action_drop:1": 0.4})
    repeats = found[1:] == found[:-1]
    assert repeats.mean(axis=0) == pytest.approx([0.3, 0.7], abs=0.03)
    assert (repeats | (found[1:] == np.float32(actions[1:]))).all()
    assert received(Perturb(Echo(), action_drop=1), [5, 6, 7]) == [5, 5, 5]


def test_a_reading_passes_gain_bias_drop_and_delay():
    found = read(3, obs_gain=2, obs_bias=1, obs_delay=1, **{"obs_gain:1": 3, "obs_bias:0": 9})
    assert np.array(found).tolist() == [[10, 1], [10, 1], [12, 7], [14, 13]]
    assert np.array(read(2, obs_bias=5, **{"obs_drop:1": 1})).tolist() == [[5, 5], [6, 5], [7, 5]]
    frozen = read(5, obs_noise=1, obs_drop=1)
    assert np.ptp(frozen, axis=0).tolist() == [0, 0]


def test_the_keys_of_a_dict():
    clean = read(3, KEYED)
    faulty = read(3, KEYED, obs_gain=0.5, **{"obs_bias:a b": 2, "obs_drop:n": 1, "obs_noise:$c": 1})
    for before, after in zip(clean, faulty, strict=True):
        assert after["a b"] == pytest.approx(before["a b"] / 2 + 2, abs=1e-5)
        assert 0 < abs(after["$c"] - before["$c"] / 2) < 5
        assert after["n"] == clean[0]["n"]


@given(st.floats(-50, 50, width=32), st.sampled_from(["obs_noise", "obs_bias"]))
def test_a_tiny_fault_moves_a_value_outside_its_box_by_a_tiny_amount(value, name):
    env = Echo(spaces.Box(-1, 1, (2,)))
    env.observe = lambda: np.full(2, value, np.float32)
    assert Perturb(env, **{name: 1e-6}).reset(seed=0)[0] == pytest.approx([value] * 2, abs=1e-4)
    expected = value + 99 if abs(value) > 1 else 1
    assert Perturb(env, obs_bias=99).reset(seed=0)[0] == pytest.approx([expected] * 2)


def test_each_fault_has_its_own_stream():
    def noise(**params):
        return np.array(read(9, obs_noise=1, **params))

    assert np.array_equal(noise(), noise(action_drop=0.5, action_noise=0.5))
    kept = noise(obs_drop=0.5)
    assert {tuple(row) for row in kept} < {tuple(row) for row in noise()}


def test_seeded_noise_and_delay_are_as_they_were_released():
    env = gym.make(CARTPOLE, action_noise=0.4, obs_noise=0.1, action_delay=1, obs_delay=2)
    assert trajectory(env, seed=7, steps=8, action=1)[-1][0] == pytest.approx(RELEASED, abs=1e-6)


RELEASED = [-0.0493416, 0.7708920, 0.1166533, -0.9304520]


def test_only_faults_that_suit_the_spaces_are_offered():
    offered = get_params(Perturb(Echo(spaces.Discrete(3), spaces.Box(-np.inf, np.inf)))).keys()
    assert {"action_gain", "action_bias", "action_jitter", "action_drop", "obs_drop"} <= offered
    assert not {"obs_gain", "obs_bias"} & offered
    assert not {"action_gain", "action_bias", "action_jitter"} & get_params(Perturb(Echo())).keys()


def test_a_part_has_one_value_whatever_it_is_called():
    env = gym.make("RobustHopper-v0", **{"mass_scale:torso": 2})
    nominal = env.unwrapped.model.body_mass[1]
    set_params(env, {"mass_scale:1": 3})
    env.reset()
    assert env.unwrapped.model.body_mass[1] == 3 * nominal
    assert {k: v for k, v in get_params(env).items() if ":" in k} == {"mass_scale:1": 3}


@pytest.mark.parametrize(
    ("make", "bad", "message"),
    [
        ("RobustHopper-v0", {"mass_scale:toe": 2}, "names no body. Valid: torso, thigh, leg, foot"),
        ("Humanoid-v5", {"force_scale:knee": 2}, "Valid: .*right_knee"),
        ("RobustHopper-v0", {"gravity_scale:torso": 2}, "gravity_scale has no parts.*mass_scale"),
        (CARTPOLE, {"action_drop:0": 0.5}, "action_drop has no parts"),
        ("RobustHopper-v0", {"obs_bias:11": 1}, "out of range.*0 to 10"),
        ("RobustHopper-v0", {"obs_bias:-1": 1}, "out of range"),
        ("RobustHopper-v0", {"obs_bias:x": 1}, "Give an index from 0 to 10"),
        ("RobustHopper-v0", {"mass_scale:1": 2, "mass_scale:torso": 3}, "same part"),
        ("RobustHopper-v0", {"mass_scale:torso": 0}, r"mass_scale:torso must be .*\(0, inf\)"),
        ("RobustHopper-v0", {"obs_noise:1": [0.1] * 11}, "obs_noise:1 must be a number"),
        (arm("motor").replace('"pull"', '"elbow"'), {"force_scale:elbow": 2}, "scale:1 or .*:2"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_bad_part_is_named_and_changes_nothing(make, bad, message):
    env = Perturb(Model(make) if "<" in make else gym.make(make))
    before = get_params(env)
    with pytest.raises(ValueError, match=message):
        set_params(env, bad, gravity_scale=2)
    assert get_params(env) == before


def test_a_long_list_of_parts_gives_the_nearest_few():
    keys = spaces.Dict({f"sensor {index}": spaces.Box(0, 1) for index in range(50)})
    with pytest.raises(ValueError, match=r"nearest of 50: sensor 17, (sensor \d+(, |\.$)){4}"):
        Perturb(Echo(keys), **{"obs_bias:sensr 17": 1})


@pytest.mark.parametrize("name", ["push", "obs_bias", "onset"])
@pytest.mark.parametrize("env_id", ["Hopper-v5", "RobustHopper-v0"])
def test_a_users_param_wins_over_a_built_in_one(name, env_id):
    env = Perturb(gym.make(env_id), {name: Param(set_drag, 0.1)}, mass_scale=2, **{name: 7.5})
    expected = trajectory(gym.make("RobustHopper-v0", mass_scale=2))
    assert data_equivalence(trajectory(env), expected, exact=True)
    assert env.unwrapped.drag == get_params(env)[name] == 7.5


def test_usual_ranges_worked():
    ranges = usual_ranges(gym.make("RobustHopper-v0", mass_scale=3, action_delay=4))
    sensors = {name: ranges.pop(name) for name in ("obs_noise", "obs_bias")}
    assert ranges == {
        **dict.fromkeys(
            ["force_scale", "damping_scale", "gravity_scale", "friction_scale"], (0.5, 2)
        ),
        **dict.fromkeys(["action_noise", "action_drop", "obs_drop", "action_jitter"], (0, 0.2)),
        **dict.fromkeys(["action_gain", "obs_gain"], (0.8, 1.25)),
        **{"mass_scale": (0.5, 3), "action_delay": (0, 4), "obs_delay": (0, 2)},
        **{"action_bias": (-0.1, 0.1), "push": (0, 0.5)},
    }
    high = sensors["obs_noise"][1]
    assert sensors == {"obs_noise": (0, high), "obs_bias": (-high, high)}
    assert list(usual_ranges("Hopper-v5", "force_scale:*")) == [
        f"force_scale:{joint}_joint" for joint in ("thigh", "leg", "foot")
    ]
    assert "radius" not in usual_ranges("RobustChain-v0")


def test_sensor_ranges_follow_each_dimensions_spread():
    half_widths = np.float32([1, 10, 100, 0])
    env = Perturb(Echo(spaces.Box(-half_widths, half_widths)), obs_gain=5)
    ranges = usual_ranges(env, "obs_noise*")
    highs = {name: high * np.sqrt(3) for name, (_, high) in ranges.items()}
    expected = {"obs_noise": 0.55, "obs_noise:0": 0.1, "obs_noise:1": 1, "obs_noise:2": 10}
    assert highs == pytest.approx(expected, rel=0.06)


def test_usual_ranges_leave_the_env_alone_and_repeat():
    def run(ask):
        env = DomainRandomization(gym.make(CARTPOLE, obs_noise=0.1), {"length_scale": (3, 4)})
        env.action_space.seed(0)
        env.reset(seed=0)
        answers = [(ask(env), env.step(env.action_space.sample())[0].tolist()) for _ in range(2)]
        return *zip(*answers, strict=True), env.reset()[0].tolist()

    (first, second), *asked = run(usual_ranges)
    assert asked == list(run(lambda env: None)[1:])
    assert first == second == usual_ranges(gym.make(CARTPOLE, obs_noise=0.1))


def test_a_params_usual_range_is_its_bounds():
    own = {"drag": Param(set_drag, 1, 0, 2), "free": Param(set_drag, 1, low=0)}
    with pytest.raises(ValueError, match=r"free has no usual range.*infinite"):
        usual_ranges(Perturb(Echo(), own))
    ranges = usual_ranges(Perturb(Echo(), own), "*r*")
    assert (ranges["drag"], {"free", "ramp"} & ranges.keys()) == ((0, 2), set())
    for pattern, message in ("leg*", "matches nothing"), ("onset", "nothing that has a usual"):
        with pytest.raises(ValueError, match=message):
            usual_ranges(CARTPOLE, pattern)
