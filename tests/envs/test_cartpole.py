import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import CARTPOLE

scales = st.floats(0.1, 5)


@given(st.floats(0, 5), scales, scales, scales, scales, st.sampled_from([0, 1]))
def test_shifted_physics_follows_the_cart_pole_equations(force, length, pole, cart, pull, action):
    env = gym.make(
        CARTPOLE,
        force_scale=force,
        length_scale=length,
        pole_mass_scale=pole,
        cart_mass_scale=cart,
        gravity_scale=pull,
    )
    env.reset(seed=0)
    x, speed, angle, spin = env.unwrapped.state = np.array([0.3, -0.4, 0.1, 0.9])
    push, half, m, g = (2 * action - 1) * 10 * force, 0.5 * length, 0.1 * pole, 9.8 * pull
    total, sin, cos = m + cart, math.sin(angle), math.cos(angle)

    angular = g * sin - cos * (push + m * half * spin**2 * sin) / total
    angular /= half * (4 / 3 - m * cos**2 / total)
    linear = (push + m * half * (spin**2 * sin - angular * cos)) / total
    expected = np.array([x, speed, angle, spin]) + 0.02 * np.array([speed, linear, spin, angular])
    assert env.step(action)[0] == pytest.approx(expected, rel=1e-5, abs=1e-6)
