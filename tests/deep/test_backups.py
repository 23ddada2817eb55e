import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st

from robust_agents.deep.rfltv.backups import (
    ActionBackup,
    FailStateBackup,
    MixtureBackup,
    SlackBackup,
    Transitions,
)

# z is 4.6, 2 and 0.9; the second transition terminates.
BATCH = Transitions(
    reward=th.tensor([1.0, 2.0, 0.0]),
    discount=th.tensor([0.9, 0.0, 0.9]),
    next_q=th.tensor([[4.0, 2.0], [7.0, 5.0], [-1.0, 1.0]]),
    gamma=0.9,
)
G = th.tensor([3.0, 6.0, 1.5])


def test_dual_loss_masks_termination_inside():
    assert ActionBackup().dual_loss(G, BATCH, 0.2).tolist() == pytest.approx([-2.4, -0.8, -0.6])


@pytest.mark.parametrize(
    ("backup", "expected"),
    [
        (ActionBackup(), [3 - 0.2 * (3 - 2.8), 2 - 0.2 * (6 - 2), 0.9 - 0.2 * (1.5 + 0.9)]),
        (MixtureBackup(), [4.6 - 0.2 * (4.6 - 2.8), 2, 0.9 - 0.2 * (0.9 + 0.9)]),
        (FailStateBackup(), [3 - 0.2 * (3 - 1), 2 - 0.2 * (6 - 2), 0.9 - 0.2 * 1.5]),
        (FailStateBackup(2), [3 - 0.2 * (3 - 2.8), 2 - 0.2 * (6 - 2), 0.9 - 0.2 * (1.5 - 0.9)]),
    ],
)
def test_targets_worked(backup, expected):
    assert backup.target(G, BATCH, 0.2).tolist() == pytest.approx(expected)
    assert backup.target(G, BATCH, 0).tolist() == pytest.approx([4.6, 2, 0.9])


@pytest.mark.parametrize("slack", [0, 0.5])
@pytest.mark.parametrize("radius", [0, 0.5])
def test_slack_is_the_papers_algorithm_2(slack, radius):
    backup = SlackBackup(slack)
    first = th.tensor([[4.0, 9.0], [7.0, 5.0], [-1.0, 3.0]])
    second = th.tensor([[8.0, 2.0], [7.5, 6.0], [0.0, 1.0]])
    batch = BATCH._replace(next_q=backup.combine(first, second))

    v = np.array([4, 7, 1])  # line 12
    term = np.array([0, 0, 0.5]) - (1 - radius) * np.array([3, 6, 1.5])  # line 13
    loss = np.maximum(abs(term) - slack, 0) ** 2  # line 14
    y = np.array([1, 2, 0]) + np.array([1, 0, 1]) * 0.9 * (v + term)  # line 15
    assert backup.dual_loss(G, batch, radius).numpy() == pytest.approx(loss)
    assert backup.target(G, batch, radius).numpy() == pytest.approx(y, abs=1e-6)
    assert backup.dual(th.tensor([-99.0, 0, 99]), G).tolist() == pytest.approx([0, 5, 10])


@given(st.lists(st.floats(0, 10), min_size=10, max_size=10), st.integers(1, 9))
def test_the_best_dual_gives_the_mean_without_the_best_outcomes(values, cut):
    z = th.tensor(values, dtype=th.float64)
    batch, backup = Transitions(th.zeros(10), th.ones(10), z[:, None], 1.0), FailStateBackup()
    g = min(z, key=lambda g: backup.dual_loss(g, batch, cut / 10).mean())
    expected = sum(sorted(values)[: 10 - cut]) / 10
    assert backup.target(g, batch, cut / 10).mean().item() == pytest.approx(expected, abs=1e-9)
