import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_agents import OPROVI
from robust_agents.episodic.policy import Transition, View
from robust_gym import Uncertainty
from robust_gym.tabular import TabularEnv, TabularMDP, solve
from tests.episodic.test_linear import two_states
from tests.episodic.test_orbit import q_of
from tests.helpers import CARTPOLE
from tests.tabular.cases import CHAIN, random_arrays


def test_the_bonus_and_both_bounds_worked():
    constants = {"delta": 0.5, "episodes": 4, "c1": 2, "c2": 3}
    model = OPROVI("MlpPolicy", two_states(), radius=0.25, bonus_scale=0.01, bonus_kwargs=constants)
    learner, log = model.policy.learner, math.log(8 * 2 * 4 * 8 / 0.5)
    for state in 0, 1:
        learner.restrict(state, [True, False])
    for _ in range(50):  # state 0 pays 0.5 and moves to either state; state 1 pays 0.1 and stays
        for state, reward, following in (0, 0.5, 0), (0, 0.5, 1), (1, 0.1, 1), (1, 0.1, 1):
            learner.record(Transition(0, state, 0, reward, following, False))
    last = 0.01 * (3 * 4 * 2 * log / 100 + 1 / 2)
    assert model.upper[1] == pytest.approx([0.5 + last, 0.1 + last])
    assert model.lower[1] == pytest.approx([0.5 - last, 0.1 - last])
    first = last + 0.01 * (math.sqrt(2 * log * 0.2**2 / 100) + 2 * (2 * last) / 2)
    value = 0.5 + 0.25 * 0.5 + 0.5 * 0.1  # a quarter goes from state 0 to the fail state
    assert model.upper[0, 0] == pytest.approx(value + 0.75 * last + first)
    assert model.lower[0, 0] == pytest.approx(value - 0.75 * last - first)
    assert q_of(learner, View.BEST_GUESS, 0, 0)[0] == pytest.approx(value)


@pytest.mark.parametrize(("radius", "cap"), [(0, 3), (0.1, 3), (0.5, 2)])
def test_the_proofs_bonus_leaves_the_bounds_at_their_caps(radius, cap):
    model = OPROVI("MlpPolicy", CHAIN, radius=radius, bonus_scale=1, bonus_kwargs={"c2": 1})
    model.learn(300)
    assert (model.upper[0, 0], model.lower[0, 0]) == (cap, 0)


@given(st.integers(0, 99), st.booleans())
def test_the_bounds_are_ordered(seed, stationary):
    P, rewards = random_arrays(seed)
    env = TabularEnv(TabularMDP.from_arrays(P, outcome_rewards=abs(np.tanh(rewards))))
    model = OPROVI("MlpPolicy", env, stationary=stationary, seed=seed).learn(200)
    assert ((model.lower >= 0) & (model.lower <= model.upper) & (model.upper <= 4)).all()


def test_the_bounds_close_in_on_the_optimum():
    optimum = solve(TabularMDP.from_env(CHAIN), Uncertainty(radius=0.2, support="full")).value
    model, widths = OPROVI("MlpPolicy", CHAIN, radius=0.2, bonus_scale=0.5, seed=0), []
    for steps in 600, 9000:
        model.learn(steps)
        assert model.lower[0, 0] <= optimum <= model.upper[0, 0]
        widths.append(model.upper[0, 0] - model.lower[0, 0])
    assert widths[1] < widths[0] / 3


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"env": CARTPOLE}, "Discretize"),
        ({"env": two_states(reward=2)}, r"\[0, 1\].*TransformReward"),
        ({"radius": -0.1}, "radius"),
        ({"bonus_kwargs": {"c3": 1}}, "delta, episodes, c1, c2"),
        ({"horizon": 0}, "horizon"),
    ],
)
def test_bad_input(kwargs, message):
    with pytest.raises(ValueError, match=message):
        OPROVI("MlpPolicy", **{"env": CHAIN, **kwargs}).learn(5)
