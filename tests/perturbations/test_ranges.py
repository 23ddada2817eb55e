"""What sizes a fault, and how ranges are asked for."""

import copy
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from robust_agents.cli import terminal
from robust_gym import (
    DomainRandomization,
    Param,
    Perturb,
    get_params,
    set_params,
    sweep,
    usual_ranges,
)
from robust_gym.parameters.spans import read_ranges
from robust_gym.perturbations.ranges import EnvParameters
from tests.helpers import CARTPOLE, Echo, lean, set_drag
from tests.perturbations.test_signals import received

PLACEHOLDERS = [100, 1000, np.finfo(np.float32).max, np.inf]


class Point(gym.Env):
    """Useful actions are about 1 in size, whatever bound is declared."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, bound=1, own_seed=None):
        self.action_space, self.own_seed = spaces.Box(-bound, bound, (1,)), own_seed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=self.own_seed or seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        self.x = self.x + 0.3 * action
        return self.x, 0.0, False, False, {}


def uncopyable():
    env = Point()
    env.handle = threading.Lock()
    return Perturb(env, obs_gain=1.1)


def sent(box, actions, **params):
    return np.array(received(Perturb(Echo(action_space=box), **params), np.float32(actions)))


@pytest.mark.parametrize("bound", PLACEHOLDERS)
def test_a_placeholder_box_sizes_no_fault(bound):
    assert usual_ranges(Point(bound)) == usual_ranges(Point(1))
    for fault in {"action_bias": 0.1}, {"action_jitter": 0.1}, {"action_noise": 0.5}:
        found, expected = (sent(spaces.Box(-b, b), [[0.2]] * 30, **fault) for b in (bound, 1))
        assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("low", "high", "half_ranges"),
    [
        ([-0.4, -3], [0.4, 3], [0.4, 3]),
        ([-139, -88], [139, 88], [139, 88]),
        ([0, 0], [255, 255], [127.5, 127.5]),
        ([-2, -np.inf], [2, np.inf], [2, 1]),
        ([0, -1e9], [np.inf, 3], [0.5, 2]),
    ],
)
def test_real_bounds_size_the_faults(low, high, half_ranges):
    box = spaces.Box(np.float32(low), np.float32(high))
    assert sent(box, [[0, 0]], action_bias=0.1)[0] * 10 == pytest.approx(half_ranges)


def test_a_wide_box_that_the_policy_uses_keeps_large_faults():
    env = Perturb(Echo(action_space=spaces.Box(-100, 100)), action_bias=0.1)
    for each in env, env, copy.deepcopy(env):
        found = received(each, np.float32([[0], [-60], [0], [99]]))
        assert np.ravel(found) == pytest.approx([0.1, -54, 6, 100])
    assert env.action_space == spaces.Box(-100, 100)
    replaced = sent(spaces.Box(-100, 100), [[60]] * 300, action_noise=1)
    assert (replaced.min(), replaced.max()) == pytest.approx((-60, 60), abs=2)


def test_a_placeholder_within_a_dict():
    space = spaces.Dict({"arm": spaces.Box(-np.inf, np.inf), "grip": spaces.Discrete(2)})
    action = {"arm": np.float32([3]), "grip": 1}
    (found,) = received(Perturb(Echo(action_space=space), action_bias=0.1), [action])
    assert (found["arm"][0], found["grip"]) == pytest.approx((3.3, 1))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"action_gain": 1.0001}, [0.9001, 3.0003, 0.9001]),
        ({"action_gain": 1.25}, [1, 3.75, 1.125]),
        ({"action_bias": 0.2}, [1, 3.2, 1.1]),
    ],
)
def test_a_command_outside_its_box_lifts_the_clipping_for_that_episode(fault, expected):
    env = Perturb(Echo(action_space=spaces.Box(-1, 1)), **fault)
    for _ in range(2):
        found = received(env, np.float32([[0.9], [3], [0.9]]))
        assert np.ravel(found) == pytest.approx(expected, abs=2e-5)


def test_a_double_on_the_bound_is_not_outside():
    env = Perturb(Echo(action_space=spaces.Box(-0.7, 0.7)), action_gain=2)
    assert received(env, [np.array([0.7])])[0] == pytest.approx([0.7])


def test_an_env_that_cannot_be_copied_keeps_its_sensor_faults():
    expected, env = usual_ranges(Point()), uncopyable()
    assert usual_ranges(uncopyable) == DomainRandomization(env).ranges == expected
    assert get_params(env)["obs_gain"] == 1.1
    with pytest.raises(ValueError, match=r"copy of env.*Pass a function"):
        usual_ranges(env)


def test_an_env_that_seeds_itself_or_never_varies_keeps_its_sensor_faults():
    seeded, plain = (usual_ranges(Point(own_seed=seed))["obs_noise"] for seed in (7, None))
    assert seeded == pytest.approx(plain, rel=0.3)
    still = Echo()
    still.observe = lambda: np.zeros(2, np.float32)
    assert usual_ranges(still)["obs_bias"] == (-0.1, 0.1)


def test_noise_that_was_set_by_dimension_moves_by_its_parts():
    found = usual_ranges(gym.make(CARTPOLE, obs_noise=[0.1, 0, 0, 0]))
    assert usual_ranges(CARTPOLE, "obs_noise:*").items() <= found.items()


def spans(ranges):
    env = Perturb(Echo(), {"drag": Param(set_drag, 1), "action_lag": Param(set_drag, 0)})
    return {span.name: (span.low, span.high) for span in read_ranges(EnvParameters(env), ranges)}


def test_given_and_usual_ranges_mix():
    usual = {"action_drop": (0, 0.2), "action_delay": (0, 2), "action_noise": (0, 0.2)}
    assert spans(terminal.Ranges(["drag=0.1,2", "action_*"]).read()) == {"drag": (0.1, 2), **usual}
    assert spans({"*_delay": (0, 5), "action_*": None})["action_delay"] == (0, 5)
    assert spans({"action_delay": None, "*_delay": (0, 5)})["action_delay"] == (0, 2)
    with pytest.raises(ValueError, match="'drag' matches nothing that has a usual range"):
        spans({"drag": None})


def test_a_span_has_its_parameters_unit():
    (span,) = read_ranges(EnvParameters(Perturb(Echo())), ["obs_delay"])
    assert span.unit == "steps"


@pytest.mark.parametrize(
    ("name", "limit"),
    [("obs_delay", 10**6), ("action_delay", 10**6), ("onset", 10**9), ("ramp", 10**9)],
)
@pytest.mark.parametrize(
    "ask",
    [
        lambda name: gym.make(CARTPOLE, **{name: 1e30}),
        lambda name: Perturb(Echo(), **{name: 1e30}),
        lambda name: set_params(Perturb(Echo()), {name: 1e30}),
        lambda name: sweep(lean, CARTPOLE, {name: [0, 1e30]}),
        lambda name: spans({name: (0, 1e30)}),
    ],
)
def test_a_huge_count_of_steps_is_refused_with_the_limit(name, limit, ask):
    with pytest.raises(ValueError, match=rf"{name} must be a whole number in \[0, {limit}\]"):
        ask(name)


def test_a_range_too_wide_to_draw_from_is_refused():
    with pytest.raises(ValueError, match=r"must be .* in \[.*1e\+"):
        spans({"obs_bias": (-1e308, 1e308)})
