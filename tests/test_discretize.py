import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from robust_gym import Discretize
from tests.helpers import Echo


def test_a_box_is_binned_and_its_outside_joins_the_edges():
    env = Discretize(Echo(), bins=[2, 4], low=0, high=[2, 8])
    points = [0.5, 0], [0.5, 2], [1, 7.9], [-9, 99], [2, 8]
    assert env.observation_space == spaces.Discrete(8)
    assert [env.observation(np.array(point)) for point in points] == [0, 1, 7, 3, 7]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Tuple([spaces.Discrete(2, start=-1), spaces.Discrete(3)]),
        spaces.MultiDiscrete([2, 3], start=[-1, 0]),
    ],
)
def test_cells_are_numbered_in_order(space):
    env = Discretize(Echo(space))
    assert list(map(env.observation, itertools.product([-1, 0], range(3)))) == list(range(6))


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        (gym.make("CartPole-v1"), {}, "finite bounds"),
        (Echo(), {"bins": 0}, "bins"),
        (Echo(), {"bins": [2, 2, 2]}, "shape"),
        (Echo(), {"bins": 10**6}, "limit"),
        (Echo(spaces.Dict(a=spaces.Discrete(2))), {}, "FlattenObservation"),
    ],
)
def test_bad_input(env, kwargs, message):
    with pytest.raises(ValueError, match=message):
        Discretize(env, **kwargs)
